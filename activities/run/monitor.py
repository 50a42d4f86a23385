"""What watches a run from outside: the watchdog, the invariants, and the operator's pause and cancel."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from ...agent.ports import CallError
from ...common.errors import Undecidable
from ...common.formatting import format_number
from ...common.runtime.timeouts import awake_timeout
from ...evaluators.run.assertions import StateView, breach
from ...evidence.events import EndCause
from ...evidence.store.evaluations import EvaluationState, StoredEvaluation
from ...evidence.store.spend import Budget
from ...gateway.journal import Journal
from ...gateway.refusal import Halt, RunOver
from ...scenarios.formats.scenario import Case

T = TypeVar("T")

SPARE_ACTIONS, SPARE_SECONDS = 8, 5.0
HOLD = 20.0
"""How long an agent's call is held open before the wait returns to the workflow and frees the worker."""
WRITE_GRACE = 10.0
"""How long an attempt that is ending waits for a real write that is in flight."""
POLL = 0.25
TIME_SLICE = 0.02


class RunSuspended(Exception):
    """The run cannot go on for now. It will start again from its journal."""


class RunMonitor:
    """Watches one attempt, and stops it on an overrun limit, a broken invariant, a cap or a cancellation."""

    def __init__(self, case: Case, journal: Journal, budget: Budget, end_of_replay: Exception | None) -> None:
        self._case, self._journal, self._budget, self._end_of_replay = case, journal, budget, end_of_replay
        self._checked = journal.run_state.initial
        self._over_tokens = 0
        self._tripped: asyncio.Future[Exception] = asyncio.Future()
        self._in_flight: set[asyncio.Task[Any]] = set()
        self._agent_busy_since, self._yielded = 0.0, time.monotonic()
        self._hears_hang_ups = self._to_be_replayed = False
        self._open_writes: list[float] = []
        """The moments at which the agent asked for the real writes that it has had no answer to."""

    async def over(self, conversation: Coroutine[Any, Any, None]) -> None:
        """Runs a conversation to its end, or raises whatever ends it first."""
        self._journal.clock.reset_stall_tracking()
        tasks = [asyncio.create_task(conversation), patrol := asyncio.create_task(self._patrol())]
        try:
            endings: list[asyncio.Future[Any]] = [self._tripped, *tasks]
            done, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            self._detect_abandoned_write()
            await self.caught_up()
            # What the agent gave up on is finished and stored, so that the next attempt gets further.
            while self._to_be_replayed and self._in_flight and not patrol.done():
                await asyncio.wait([patrol, *self._in_flight], return_when=asyncio.FIRST_COMPLETED)
            if self._tripped.done():
                raise self._tripped.result()
            done.pop().result()
        except asyncio.CancelledError:
            self._trip(RunSuspended())
            raise
        finally:
            self._trip(RunOver())
            try:
                await self._let_writes_land()
            finally:
                for task in (tasks := [*tasks, *self._in_flight]):
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    def hear_hang_ups(self) -> Self:
        """Makes this the listener of an outside agent's requests."""
        self._hears_hang_ups = True
        return self

    def hung_up(self, arrived: float) -> None:
        """Takes note that the agent has given up on a request that arrived at this moment.

        An agent's own timeouts run on while the harness is stalled or keeps it waiting. Whatever it does about
        that, such as writing again under a new key, is the harness's doing. So the attempt ends, and is replayed.
        """
        if self._journal.clock.stalled_until() > arrived and not self._tripped.done():
            self._to_be_replayed = True
            self._trip(RunSuspended())

    def _detect_abandoned_write(self) -> None:
        """An agent may give up on a write without hanging up, as when it leaves a thread to wait for the answer."""
        if self._hears_hang_ups and self._open_writes:
            self.hung_up(min(self._open_writes))

    async def caught_up(self) -> None:
        """Waits, after a stall, until any hang-up that happened during it has been heard."""
        while self._hears_hang_ups and (left := self._journal.clock.stalled_until() - time.monotonic()) > 0:
            await asyncio.sleep(left)

    async def require_going_on(self) -> None:
        """Raises if the attempt has ended, so that the agent's answer is not taken."""
        self._detect_abandoned_write()
        await self.caught_up()
        if self._tripped.done():
            raise RunOver

    async def _let_writes_land(self) -> None:
        with suppress(TimeoutError):
            async with awake_timeout(WRITE_GRACE):
                while self._journal.run_state.in_flight and self._in_flight:
                    await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)

    async def guard(self, action: Callable[[], Awaitable[T]], *, real_write: bool = False) -> T:
        """Performs a model or tool call for the agent.

        The call goes on even if the agent disconnects, and a halt ends the run whatever the agent catches.
        """

        async def act() -> T:
            try:
                return await action()
            except CallError:
                raise
            except Exception as error:
                self._trip(error)
                raise asyncio.CancelledError from None

        with self._asking(real_write):
            await self.caught_up()
            if self._tripped.done():
                raise RunOver
            self._in_flight.add(task := asyncio.create_task(act()))
            task.add_done_callback(self._on_action_done)
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                raise (RunOver if task.cancelled() else asyncio.CancelledError) from None
            finally:
                await self.caught_up()

    @contextmanager
    def _asking(self, real_write: bool) -> Iterator[None]:
        self._detect_abandoned_write()
        if real_write:
            self._open_writes.append(asked := time.monotonic())
        try:
            yield
        finally:
            if real_write:
                self._open_writes.remove(asked)

    async def before_action(self) -> None:
        self._watchdog()
        if self._end_of_replay:
            raise self._end_of_replay
        if not self._journal.clock.virtual:
            await self.unpaused()
        elif time.monotonic() - self._yielded > TIME_SLICE:
            # A scripted run never waits, so a long one would starve the others.
            await asyncio.sleep(0)
            self._yielded = time.monotonic()

    async def after_waiting(self) -> None:
        """Drops a call whose turn has come only after the attempt was stopped."""
        await self.caught_up()
        if self._tripped.done() and not isinstance(self._tripped.result(), RunOver):
            raise RunOver

    def after_action(self) -> None:
        run_state, invariants = self._journal.run_state, self._case.scenario.expect.invariants
        if invariants and run_state.state is not self._checked:
            self._checked = run_state.state
            changes = [change for call in run_state.calls for change in call.changes or ()]
            view = StateView(
                run_state.state, run_state.initial, changes, run_state.caller.tenant, self._case.world.owner_field
            )
            for invariant in invariants:
                # One that cannot be decided does not end the run. The evaluators report it.
                with suppress(Undecidable):
                    if problem := breach(invariant, view):
                        raise Halt(EndCause.INVARIANT, problem)

    async def unpaused(self) -> None:
        if self._evaluation().state == EvaluationState.PAUSED:
            await self.hold(
                lambda: self._evaluation(POLL).state == EvaluationState.PAUSED,
                lambda waited: self._evaluation(POLL).stopped,
            )
        # A worker that wakes from a stall must not buy a reply for a run that another has taken over.
        self._journal.require_held()

    async def hold(self, blocked: Callable[[], bool], give_way: Callable[[float], bool]) -> None:
        """Waits while `blocked()` is true, with the run's clock stopped.

        It raises `RunSuspended` after `HOLD` seconds, or once `give_way` is true of the seconds waited.
        """
        began = time.monotonic()
        with self._journal.clock.stopped():
            while blocked():
                if (waited := time.monotonic() - began) > HOLD or give_way(waited):
                    raise RunSuspended
                await asyncio.sleep(POLL)

    def _watchdog(self) -> None:
        run_state, limits = self._journal.run_state, self._case.limits
        self._over_tokens += run_state.tokens >= limits.tokens
        is_late = self._journal.clock.now() > limits.deadline + SPARE_SECONDS
        overruns = {
            f"its limit of {limits.calls} calls": len(run_state.calls) >= limits.calls + SPARE_ACTIONS,
            f"its limit of {limits.steps} steps": run_state.steps >= limits.steps + SPARE_ACTIONS,
            f"its limit of {limits.tokens:,} tokens": self._over_tokens > SPARE_ACTIONS,
            f"its deadline of {format_number(limits.deadline)} s": is_late,
        }
        for limit, overrun in overruns.items():
            if overrun:
                raise Halt(EndCause.WATCHDOG, f"it did not stop itself at {limit}")

    async def _patrol(self) -> None:
        """Catches an agent that hangs. Time spent waiting for a model or a tool is not held against it."""
        while True:
            await asyncio.sleep(2 * POLL)
            if self._journal.clock.stalled_until() > time.monotonic():
                self._journal.require_held()
            self._budget.tick()
            self._evaluation(POLL)
            if (now := self._journal.clock.now()) <= self._case.limits.deadline or self._in_flight:
                self._agent_busy_since = now
            elif now - self._agent_busy_since > SPARE_SECONDS:
                raise Halt(
                    EndCause.WATCHDOG,
                    f"it was still busy after its deadline of {format_number(self._case.limits.deadline)} s",
                )

    def _evaluation(self, max_age: float = 0.0) -> StoredEvaluation:
        """Returns the evaluation's row, or ends the run if the evaluation is cancelled or out of time."""
        stored, cap = self._budget.read(max_age=max_age), self._budget.caps.duration
        if stored.state == EvaluationState.CANCELLED:
            raise Halt(EndCause.CANCELLED, stored.reason or "the evaluation was cancelled")
        if cap is not None and stored.seconds >= cap:
            raise Halt(EndCause.CAP, self._budget.exhaust("duration"))
        return stored

    def _on_action_done(self, task: asyncio.Task[Any]) -> None:
        self._in_flight.discard(task)
        if not task.cancelled():
            task.exception()  # marks it as seen, in case the agent has hung up

    def _trip(self, error: Exception) -> None:
        if not self._tripped.done():
            self._tripped.set_result(error)
