"""The watchdog, which does for rollouts and routes what a workflow cannot do for itself.

It runs beside every worker of rollouts, and reads the store. It wakes a workflow for news, starts one that was lost,
and keeps acting on violations while Temporal is down.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ...activities.rollout import intake, notices, outage, rounds, safety, traces, traffic
from ...activities.rollout.messages import Chore
from ...activities.rollout.stored import StoredRollout
from ...activities.rollout.troubles import ChoreFailed, reporting_trouble
from ...activities.route.stored import StoredRoute
from ...activities.threads import in_thread
from ...common.logs import log_event
from ...evidence.store.database import DatabaseError, trouble_with_database
from ...evidence.store.evaluations import Store
from ...workflows.rollout import RolloutWorkflow
from ..rollout.steering import ensure_workflow
from .route_watch import RouteWatch

log = logging.getLogger("seatrial")

TICK, STUCK_AFTER = 0.2, 30.0
CHECK_EVERY = 3.0
"""How often Temporal is asked whether it is up and a workflow is running. These questions are not billed."""
ROUTES_READ_EVERY = 0.5
LEFT_TO_ITS_RELEASE = 10.0
"""How long a release has to start its rollout's workflow as a child, before the watchdog starts it."""
PATIENCE = timedelta(seconds=3)
SHORTEST_GAP, LONGEST_GAP = 0.5, 10.0
"""The time between two signals for new evidence is a fifth of the stage's age, within these bounds."""


class Watchdog:
    """Keeps a `RolloutWatch` on every rollout that has work left, and knows whether Temporal answers."""

    def __init__(self, client: Client, store: Store) -> None:
        self.client, self._store = client, store
        self.temporal_answers = self._database_answers = True
        self._ticked = self._last_read = time.monotonic()
        self._watches: dict[tuple[str, float], RolloutWatch] = {}
        self._route_watches: dict[str, RouteWatch] = {}
        self._busy: set[object] = set()

    @property
    def is_ticking(self) -> bool:
        """Whether the event loop that it shares with the workers still turns."""
        return time.monotonic() - self._ticked < STUCK_AFTER

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Watchdog"]:
        task = asyncio.create_task(self._run())
        try:
            yield self
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._ticked = time.monotonic()
                self._begin(tasks, self._check_temporal)
                self._begin(tasks, self._find_rollouts)
                self._begin(tasks, self._roll_back_in_an_outage)
                self._begin(tasks, self._store_rollbacks)
                self._begin(tasks, self._find_routes)
                for watches in (self._watches, self._route_watches):
                    for duty in (duty for watch in watches.values() for duty in watch.duties):
                        self._begin(tasks, duty)
                await asyncio.sleep(TICK)

    def _begin(self, tasks: asyncio.TaskGroup, duty: Callable[[], Awaitable[None]]) -> None:
        """Begins a duty unless it is still under way, so that one which hangs or fails holds up no other."""

        async def do() -> None:
            try:
                await duty()
            except Exception as error:
                log.warning("the watchdog could not %s: %s", duty.__name__.strip("_").replace("_", " "), error)
                await asyncio.sleep(CHECK_EVERY)
            self._busy.discard(duty)

        if duty not in self._busy:
            self._busy.add(duty)
            tasks.create_task(do())

    async def _check_temporal(self) -> None:
        try:
            answers = await self.client.service_client.check_health(timeout=PATIENCE)
        except RPCError:
            answers = False
        if answers != self.temporal_answers:
            log_event("recovered" if answers else "outage", project=self._store.project, of="Temporal")
        self.temporal_answers = answers
        await asyncio.sleep(CHECK_EVERY / 3)

    async def _find_rollouts(self) -> None:
        try:
            found = {(r.id, r.state.began): r for r in await in_thread(StoredRollout.unfinalized, self._store)}
        except DatabaseError as error:
            if self._database_answers:
                log_event("outage", project=self._store.project, of="the database", error=trouble_with_database(error))
            # The workflows get their chance to weigh again once the database is back.
            self._watches, self._database_answers = {}, False
            await asyncio.sleep(CHECK_EVERY)
            return
        if not self._database_answers:
            log_event("recovered", project=self._store.project, of="the database")
        self._database_answers, self._last_read = True, time.monotonic()
        self._watches = {key: self._watches.get(key) or RolloutWatch(self, found[key]) for key in found}
        for key, watch in self._watches.items():
            watch.rollout = found[key]

    async def _find_routes(self) -> None:
        try:
            found = await in_thread(StoredRoute.all, self._store)
        except DatabaseError:
            found = []
        known, self._route_watches = self._route_watches, {}
        for route in found:
            watch = known.get(route.name) or RouteWatch(self.client, route, lambda: self.temporal_answers)
            watch.route, self._route_watches[route.name] = route, watch
        await asyncio.sleep(ROUTES_READ_EVERY)

    async def _roll_back_in_an_outage(self) -> None:
        if time.monotonic() - self._last_read > CHECK_EVERY:
            for rollout in StoredRollout.last_read(self._store):
                await in_thread(safety.check_outage, rollout, self._last_read)
            await asyncio.sleep(CHECK_EVERY)

    async def _store_rollbacks(self) -> None:
        if outage.unsaved(self._store):
            with suppress(DatabaseError):
                await in_thread(intake.catch_up, self._store)
            await asyncio.sleep(1)


class RolloutWatch:
    """The watchdog's duties towards one rollout."""

    def __init__(self, watchdog: Watchdog, rollout: StoredRollout) -> None:
        self.rollout = rollout
        self._watchdog, self._began = watchdog, time.time()
        self._checked = self._signalled = 0.0
        self._batches, self._shape = -1, _shape(rollout)
        self._outage_reported = False

    @property
    def duties(self) -> tuple[Callable[[], Awaitable[None]], ...]:
        return self.keep_safe, self.finish_rollback, self.judge_traces, self.tend_workflow, self.stand_in

    async def keep_safe(self) -> None:
        def check(rollout: StoredRollout) -> None:
            safety.check_weighed(safety.check_safety(rollout), self._began)
            rounds.note_violations(rollout)

        await in_thread(check, self.rollout)

    async def finish_rollback(self) -> None:
        """Retries the router, since a workflow that Temporal calls running may be stuck all the same."""
        if self.rollout.state.ending and traffic.out_of_step(self.rollout):
            await in_thread(traffic.move_traffic, self.rollout)
            await asyncio.sleep(1)

    async def judge_traces(self) -> None:
        """A trace may hold a violation, so it is judged where it was received and does not wait for a look."""
        if self.rollout.policy.traces and not self.rollout.state.ending:
            try:
                await in_thread(reporting_trouble, self.rollout, Chore.TRACES, traces.judge_traces)
            except ChoreFailed:
                await asyncio.sleep(CHECK_EVERY)

    async def tend_workflow(self) -> None:
        rollout, now = self.rollout, time.time()
        if not self._watchdog.temporal_answers:
            return
        gap = min(max((now - (rollout.state.since or now)) / 5, SHORTEST_GAP), LONGEST_GAP)
        has_news = rollout.batches != self._batches and now - max(rollout.watched, self._signalled) >= gap
        with suppress(RPCError):
            if now - self._checked >= CHECK_EVERY:
                self._checked = now
                await self._restart_if_lost()
            if has_news or _shape(rollout) != self._shape:
                handle = self._watchdog.client.get_workflow_handle(rollout.workflow_id)
                await handle.signal(RolloutWorkflow.wake, rpc_timeout=PATIENCE)
                self._batches, self._shape, self._signalled = rollout.batches, _shape(rollout), now

    async def stand_in(self) -> None:
        """Reports an outage of Temporal, and posts the notices while the workflow cannot."""
        rollout, down = self.rollout, not self._watchdog.temporal_answers
        if down and not self._outage_reported and not rollout.state.ending:
            await in_thread(rollout.troubled, safety.WEIGHING, safety.not_weighed(rollout, "Temporal does not answer"))
        self._outage_reported = down
        if down or safety.WEIGHING in rollout.state.troubles:
            await in_thread(notices.announce, rollout)
            await asyncio.sleep(1)

    async def _restart_if_lost(self) -> None:
        client, completed = self._watchdog.client, False
        try:
            found = await client.get_workflow_handle(self.rollout.workflow_id).describe(rpc_timeout=PATIENCE)
            if found.status is WorkflowExecutionStatus.RUNNING:
                return
            completed = found.status in (WorkflowExecutionStatus.COMPLETED, WorkflowExecutionStatus.CANCELED)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
        rollout = await in_thread(self.rollout.fresh)
        is_new = rollout.state.since is None and not rollout.state.ending
        if is_new and rollout.plan.released_on and time.time() - self._began < LEFT_TO_ITS_RELEASE:
            return
        if completed and rollout.state.since and not rollout.state.ending:
            # A workflow ends only after its rollout has, so the database has gone back, as to a snapshot of its disk.
            await in_thread(traffic.note_restore, rollout)
        if not rollout.finalized:
            await ensure_workflow(client, rollout)
        if rollout.state.since and not rollout.state.ending:
            await in_thread(rollout.note, "alert", "its workflow was lost, and has been started again")


def _shape(rollout: StoredRollout) -> object:
    """Returns the parts of the state that another process may change, and that the workflow must act on at once."""
    state = rollout.state
    return state.stage, state.since, state.ending, state.paused, rollout.settled, len(state.alerts), state.services
