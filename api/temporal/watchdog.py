"""The watchdog, which does for rollouts and routes what a workflow cannot do for itself.

It runs beside every worker of rollouts. It wakes a workflow for news and starts one that was lost. It also owns the
duties that must go on without Temporal: judging traces, finishing a rollback and checking a route's live version.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ...activities.rollout import notices, outage, safety, traffic
from ...activities.rollout.messages import Chore
from ...activities.rollout.sources import intake, rounds, traces
from ...activities.rollout.stored import StoredRollout
from ...activities.rollout.troubles import ChoreFailed, reporting_trouble
from ...activities.route.stored import StoredRoute
from ...activities.threads import in_thread
from ...common.logs import log_event
from ...evidence.store.database import DatabaseError, trouble_with_database
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import inbox, news
from ...workflows.rollout import RolloutWorkflow
from . import connection
from .rollout_workflow import ensure_workflow
from .route_watch import RouteWatch

log = logging.getLogger("seatrial")

IDLE_REST, BUSY_REST = 3.0, 0.25
"""The time between two reads of the store. A change that this process makes cuts the longer one short."""
STUCK_AFTER = 30.0
CHECK_EVERY = 3.0
"""How often Temporal is asked whether it is up and a workflow is running. These questions are not billed."""
LEFT_TO_ITS_RELEASE = 10.0
"""How long a release has to start its rollout's workflow as a child, before the watchdog starts it."""
PATIENCE = timedelta(seconds=3)
SHORTEST_GAP, LONGEST_GAP = 0.5, 10.0
"""The time between two signals for new evidence is a fifth of the stage's age, within these bounds."""


class Watchdog:
    """Keeps a watch on every route and every rollout that has work left, and knows whether Temporal answers."""

    def __init__(self, client: Client, store: Store) -> None:
        self.client, self._store = client, store
        self.temporal_answers = self._database_answers = True
        self.temporal_refusal: str | None = None
        self.last_span: float | None = None
        self.listeners: list[Callable[[], object]] = []
        """Each is called when the unfinished evaluations are not those of the last read."""
        self._evaluations: float | None = None
        self._version: object = None
        self._ticked = self._last_read = time.monotonic()
        self._watches: dict[tuple[str, float], RolloutWatch] = {}
        self._route_watches: dict[str, RouteWatch] = {}
        self._busy: set[object] = set()

    @property
    def is_ticking(self) -> bool:
        """Whether the event loop that it shares with the workers still turns."""
        return time.monotonic() - self._ticked < STUCK_AFTER

    @property
    def can_use_temporal(self) -> bool:
        return self.temporal_answers and self.temporal_refusal is None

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
            tasks.create_task(self._follow_the_store(tasks))
            # These must go on while a read of the store hangs.
            while True:
                self._ticked = time.monotonic()
                for duty in (self._check_temporal, self._roll_back_in_an_outage, self._store_rollbacks):
                    self._begin(tasks, duty)
                await asyncio.sleep(1)

    async def _follow_the_store(self, tasks: asyncio.TaskGroup) -> None:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()
        with news.listening(self._store, lambda: loop.call_soon_threadsafe(changed.set)):
            while True:
                changed.clear()
                await self._read_the_store()
                watches: list[RolloutWatch | RouteWatch] = [*self._watches.values(), *self._route_watches.values()]
                for watch in watches:
                    for duty in watch.duties:
                        self._begin(tasks, duty)
                await asyncio.sleep(BUSY_REST)
                if not (self._expects_a_trace or any(watch.is_busy for watch in watches)):
                    # Python 3.11's `wait_for` would lose a cancellation that comes together with a change.
                    with suppress(TimeoutError):
                        async with asyncio.timeout(IDLE_REST - BUSY_REST):
                            await changed.wait()

    @property
    def _expects_a_trace(self) -> bool:
        """Whether a trace may become ready to be judged at any moment."""
        return self.last_span is not None and time.time() - self.last_span < max(inbox.QUIET.values()) + IDLE_REST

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
        error = await connection.probe(self.client)
        answers = error is None or error.status not in connection.TRANSIENT_CODES
        if answers != self.temporal_answers:
            log_event("recovered" if answers else "outage", project=self._store.project, of="Temporal")
        refusal = (error.message or error.status.name) if error and error.status in connection.REFUSALS else None
        if refusal and not self.temporal_refusal:
            log.warning("Temporal refuses this process: %s", refusal)
        self.temporal_answers, self.temporal_refusal = answers, refusal
        await asyncio.sleep(CHECK_EVERY / 2)

    async def _read_the_store(self) -> None:
        try:
            summary = await in_thread(news.summary, self._store)
            self.last_span = summary.last_span
            if summary.evaluations != self._evaluations:
                self._evaluations = summary.evaluations
                for listener in self.listeners:
                    listener()
            if summary.version != self._version:
                await self._find_rollouts()
                await self._find_routes()
                self._version = summary.version
        except DatabaseError as error:
            if self._database_answers:
                log_event("outage", project=self._store.project, of="the database", error=trouble_with_database(error))
            # The workflows get their chance to evaluate again once the database is back.
            self._watches, self._route_watches, self._database_answers = {}, {}, False
            self._version = self.last_span = None
        except Exception as error:
            log.warning("the watchdog could not read the store: %s", error)
            self._last_read = time.monotonic()
        else:
            if not self._database_answers:
                log_event("recovered", project=self._store.project, of="the database")
            self._database_answers, self._last_read = True, time.monotonic()

    async def _find_rollouts(self) -> None:
        found = {(r.id, r.state.began): r for r in await in_thread(StoredRollout.unfinalized, self._store)}
        self._watches = {key: self._watches.get(key) or RolloutWatch(self, found[key]) for key in found}
        for key, watch in self._watches.items():
            watch.rollout = found[key]

    async def _find_routes(self) -> None:
        found = {route.name: route for route in await in_thread(StoredRoute.all, self._store)}
        self._route_watches = {name: self._route_watches.get(name) or RouteWatch(self, found[name]) for name in found}
        for name, watch in self._route_watches.items():
            watch.route = found[name]

    async def _roll_back_in_an_outage(self) -> None:
        if time.monotonic() - self._last_read > 2 * IDLE_REST:
            for rollout in StoredRollout.last_read(self._store):
                await in_thread(safety.check_outage, rollout, self._last_read)
            await asyncio.sleep(CHECK_EVERY)

    async def _store_rollbacks(self) -> None:
        if outage.unsaved(self._store):
            with suppress(DatabaseError):
                await in_thread(intake.catch_up, self._store)


class RolloutWatch:
    """The watchdog's duties towards one rollout."""

    def __init__(self, watchdog: Watchdog, rollout: StoredRollout) -> None:
        self.rollout = rollout
        self._watchdog, self._began = watchdog, time.time()
        self._checked = self._signalled = 0.0
        self._batches, self._shape = -1, _shape(rollout)
        self._outage_reported = False
        self._found_safe: StoredRollout | None = None

    @property
    def duties(self) -> tuple[Callable[[], Awaitable[None]], ...]:
        return self.keep_safe, self.finish_rollback, self.judge_traces, self.tend_workflow, self.report_silence

    @property
    def is_busy(self) -> bool:
        """Whether probes are under way, the router has yet to follow its end, or its workflow has yet to be woken."""
        rollout = self.rollout
        has_news = (rollout.batches, _shape(rollout)) != (self._batches, self._shape)
        has_work = not rollout.settled if rollout.state.ending else bool(rollout.state.unchecked)
        return has_work or (has_news and self._watchdog.can_use_temporal)

    async def keep_safe(self) -> None:
        """A ban comes with a change of some rollout, so the bans are read only when the rollouts have been."""
        rollout = self.rollout
        if rollout is not self._found_safe:
            self._found_safe = await in_thread(safety.check_safety, rollout)
        await in_thread(safety.check_evaluated_lately, rollout, self._began)
        await in_thread(rounds.note_violations, rollout)

    async def finish_rollback(self) -> None:
        """Sets the last weight of a rollout that has ended. Until then the weight is the workflow's."""
        if self.rollout.state.ending and traffic.out_of_step(self.rollout):
            await in_thread(traffic.move_traffic, self.rollout)
            await asyncio.sleep(1)

    async def judge_traces(self) -> None:
        """A trace may hold a violation, which must not wait for Temporal."""
        rollout = self.rollout
        is_due = self._watchdog.last_span is not None or Chore.TRACES in rollout.state.troubles
        if is_due and rollout.policy.traces and not rollout.state.ending:
            try:
                await in_thread(reporting_trouble, rollout, Chore.TRACES, traces.judge_traces)
            except ChoreFailed:
                await asyncio.sleep(CHECK_EVERY)

    async def tend_workflow(self) -> None:
        rollout, now = self.rollout, time.time()
        if not self._watchdog.can_use_temporal:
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

    async def report_silence(self) -> None:
        """Alerts on an outage of Temporal. While the workflow is silent, the notices are posted here in its place."""
        rollout, down = self.rollout, not self._watchdog.temporal_answers
        if down and not self._outage_reported and not rollout.state.ending:
            await in_thread(
                rollout.troubled, safety.EVALUATING, safety.not_evaluated_alert(rollout, "Temporal does not answer")
            )
        self._outage_reported = down
        if not self._watchdog.can_use_temporal or safety.EVALUATING in rollout.state.troubles:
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
