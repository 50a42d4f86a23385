"""Each environment has a task queue for its runs, which a shared worker polls only if it can make them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from temporalio import activity
from temporalio.worker import Worker

from ...activities.load.stages import LoadPlan
from ...activities.messages import run_queue
from ...activities.plan import Plan, PlanKind, load_case, plan_of
from ...activities.run.preflight import preflight_error
from ...activities.threads import in_thread
from ...common.errors import BadInput
from ...evidence.store.evaluations import EvaluationState, Store

log = logging.getLogger("seatrial")

LOOK_EVERY, CHECKED_FOR = 3.0, 30.0
IDLE_LOOK_EVERY = 60.0
"""With no evaluation to follow, it is the watchdog that says when there is a new one."""
LINGER = 600.0
"""A queue is polled for a while after its last evaluation, since probes and pipelines come round again."""
WAIT_FOR_A_FIRST_WORKER, WAIT_FOR_A_LOST_WORKER = 10.0, 120.0
"""After this, a worker that cannot make the runs takes one all the same, which stops the evaluation and says why."""
BEFORE_RUNS = ("next_batch", "next_trials")


class Environments:
    """Keeps a worker on the run queue of each evaluation that this process can make runs of."""

    def __init__(self, store: Store, queue: str, worker_on: Callable[[str], Worker]) -> None:
        self._store, self._queue, self._worker_on = store, queue, worker_on
        self._news = asyncio.Event()
        self._polling: dict[str, asyncio.Task[None]] = {}
        self._wanted_until: dict[str, float] = {}
        self._checked_until: dict[str, float] = {}
        self._unable_since: dict[str, float] = {}

    def look_now(self) -> None:
        self._news.set()

    @asynccontextmanager
    async def noticing_new_work(self) -> AsyncIterator[None]:
        """Wraps an activity. The worker that hands out an evaluation's runs need not wait for its next look."""
        if activity.info().activity_type in BEFORE_RUNS:
            self.look_now()
        yield

    @asynccontextmanager
    async def served(self) -> AsyncIterator[None]:
        """Polls the run queues while the block lasts, and then waits for their workers to shut down."""
        looking = asyncio.create_task(self._keep_looking())
        try:
            yield
        finally:
            looking.cancel()
            # A second cancellation would cut short a worker's grace.
            for task in self._polling.values():
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(looking, *self._polling.values(), return_exceptions=True)

    async def _keep_looking(self) -> None:
        while True:
            self._news.clear()
            try:
                is_idle = not (await in_thread(self._look) or self._polling)
            except Exception as error:
                log.warning("could not look for runs to make: %s", getattr(error, "orig", error))
                # The other workers could not say that they are there either, so the wait for them begins again.
                is_idle, self._unable_since = False, {}
            self._start_and_stop_workers()
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_LOOK_EVERY if is_idle else LOOK_EVERY):
                    await self._news.wait()

    def _look(self) -> bool:
        """Decides how long each queue is to be polled, and returns whether any evaluation has runs to make."""
        store, now = self._store, time.time()
        unable_since: dict[str, float] = {}
        wanted_until: dict[str, float] = {}
        for name in store.unfinished(queue=self._queue):
            if not store.can_read(Plan, store.evaluation(name).plan):
                continue
            plan = plan_of(store, name)
            if plan.kind in (PlanKind.AUDIT, PlanKind.IMPORT):
                continue
            queue = run_queue(self._queue, plan)
            if self._can_make_runs(name, plan, queue):
                store.mark_attended(name)
                until = now + LINGER
            else:
                unable_since[name] = self._unable_since.get(name, now)
                is_abandoned = self._is_abandoned(name, unable_since[name])
                until = now + 2 * LOOK_EVERY if is_abandoned else 0
            # Evaluations share a queue, and one that is paused must not keep it from another.
            wanted_until[queue] = max(until, wanted_until.get(queue, 0))
        self._unable_since = unable_since
        self._wanted_until |= wanted_until
        return bool(wanted_until)

    def _can_make_runs(self, evaluation: str, plan: Plan, queue: str) -> bool:
        if time.time() < self._checked_until.get(queue, 0):
            return True
        store = self._store
        documents = store.get(LoadPlan, plan.load).mix if plan.load else store.documents_of(evaluation)
        try:
            cases = (load_case(store, document) for document in documents)
            kinds = {(case.world_file, repr(case.scenario.expect.checks)): case for case in cases}
            if any(preflight_error(plan, case) for case in kinds.values()):
                return False
        except (BadInput, ValueError):
            # A scenario that this release cannot read must not keep it from the other evaluations.
            return False
        self._checked_until[queue] = time.time() + CHECKED_FOR
        return True

    def _is_abandoned(self, evaluation: str, unable_since: float) -> bool:
        stored = self._store.evaluation(evaluation)
        patience = WAIT_FOR_A_LOST_WORKER if stored.attended else WAIT_FOR_A_FIRST_WORKER
        is_unattended = time.time() - max(stored.attended, unable_since) > patience
        return stored.state != EvaluationState.PAUSED and is_unattended

    def _start_and_stop_workers(self) -> None:
        self._polling = {queue: task for queue, task in self._polling.items() if not task.done()}
        for queue, until in list(self._wanted_until.items()):
            if until > time.time():
                if queue not in self._polling:
                    self._polling[queue] = asyncio.create_task(self._poll(queue))
                continue
            del self._wanted_until[queue]
            self._checked_until.pop(queue, None)
            if queue in self._polling and not self._polling[queue].cancelling():
                self._polling[queue].cancel()

    async def _poll(self, queue: str) -> None:
        try:
            async with self._worker_on(queue):
                await asyncio.Future()
        except Exception as error:
            log.warning("could not poll %s: %s", queue, error)
