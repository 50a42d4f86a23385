"""Plays one run, from wherever its journal stands to its end."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...common.values import well_formed
from ...evaluators.run.outcome import state_view, unmet
from ...evidence.events import (
    CallStatus,
    EndCause,
    Ended,
    FiredFault,
    ReferenceOutcome,
    Restarted,
    Snapshot,
    UserTurn,
)
from ...evidence.record import RunRecord
from ...evidence.store.database import DatabaseError
from ...evidence.store.runlog import Fenced
from ...evidence.verdicts import RunResult
from ...gateway.clock import RunClock
from ...gateway.journal import Diverged
from ...gateway.refusal import Halt
from ...scenarios.simulation.fault_schedule import FaultSchedule
from ..models.reading import consult_reader
from .attempt import Attempt
from .claimed import ClaimedRun
from .closing import close_run
from .grading.checks import consult_checks
from .grading.judging import consult_judge, leave_unjudged
from .monitor import RunSuspended
from .preflight import preflight_error
from .recorded import as_played
from .reference.stored import reference_of_first_trial
from .trials import in_a_sweep
from .world.afresh import may_begin_afresh

if TYPE_CHECKING:
    from .world.real_state import RealState

MAX_RESTARTS = 2
STATE_READS = 3


@dataclass(frozen=True)
class RunExecution(ClaimedRun):
    """Carries out a claimed run. `play` runs the agent, and `close` judges it and stores the verdict."""

    clocks: list[RunClock] = field(default_factory=list, init=False, compare=False)
    """The clock of each attempt that it has played."""

    async def play(self) -> None:
        """Plays, replays or copies the run unless it has ended, and then consults its checks, judge and reader.

        It raises `RunSuspended`, `Fenced` and database errors. Whatever else goes wrong is recorded as evidence.
        """
        plan, expect = self.meter.plan, self.case.scenario.expect
        try:
            self._check_preflight()
            if plan.rejudged and not self.log.events:
                self.log.append(*as_played(self.recorded.events, self.case))
            elif not self.record.ended:
                await (self._replay() if plan.replay else self._play())
            await consult_checks(self.log, self.record, expect, plan, self.case.world.shapes)
            await consult_judge(self.log, self.record, expect, self.meter)
            recorded = self.recorded.events if plan.rejudged or plan.replay else ()
            await consult_reader(self.log, self.record, expect, self.meter, recorded)
        except RunSuspended:
            await self._discard_the_copy()
            raise
        except Exception as error:
            self.abandon(_ending_for(error))

    async def _discard_the_copy(self) -> None:
        """A run starts afresh on a new copy in place, and this one might never be resumed."""
        if self.real and self.real.copy:
            with suppress(OSError, DatabaseError):
                await self.real.discard_copies()

    def abandon(self, ending: Ended) -> None:
        """Ends a run from outside. If its agent had already finished, the questions for its judge go unanswered."""
        self._end(ending)
        leave_unjudged(self.log, self.record, self.case.scenario.expect, self.meter, ending.detail)

    def _end(self, ending: Ended, *, at: float = 0.0, final: Snapshot | None = None) -> None:
        if not self.record.ended:
            self.append(*filter(None, [final]), ending, at=at)

    def _check_preflight(self) -> None:
        if problem := preflight_error(self.meter.plan, self.case):
            if not self.meter.can_stop:
                raise Halt(EndCause.HARNESS, problem)
            self.meter.budget.stop(self.log.redactor.text(problem))
            raise RunSuspended

    async def close(self) -> RunResult:
        return await close_run(self)

    async def _play(self) -> None:
        if self.real and self.case.scenario.expect.same_state_as and not self.meter.plan.shadow:
            self.append(await self._reference_outcome(self.real))
        if self._cannot_go_on_from_its_journal:
            await self._begin_afresh("it was cut off, and its agent must make its own calls again")
        await self._set_up()
        most_restarts = MAX_RESTARTS + in_a_sweep.extra_restarts(self)
        while True:
            attempt = Attempt(self.case, self.log, self.meter, self.connections, session=self.session)
            ending = await self._ending_of(attempt)
            self.clocks.append(attempt.journal.clock)
            if await in_a_sweep.should_play_again(self, ending):
                await self._begin_afresh("the agent never came to this case's fault")
                continue
            afresh = ending.cause is EndCause.DIVERGED and may_begin_afresh(self.log.events, self.case)
            if not afresh or len(self.record.attempts()) > most_restarts:
                break
            await self._begin_afresh(Restarted().reason)
        # The agent's files may have been edited while it ran.
        self._check_preflight()
        if ending.cause in (EndCause.PROVIDER, EndCause.HARNESS) and self.meter.budget.read().stopped:
            raise RunSuspended
        self._end(ending, at=attempt.journal.clock.time(), final=await self._final_state(attempt.schedule))
        in_a_sweep.stop_at_new_real_writes(self)

    @property
    def _cannot_go_on_from_its_journal(self) -> bool:
        """An agent that keeps its tools would have to be kept from them, and a copy in place may be gone or changed."""
        source = self.case.world.source
        is_its_own = self.case.world.kept_tools or (source and source.is_copied_in_place)
        return bool(is_its_own) and any(isinstance(e, UserTurn | Snapshot) for e in self.record.attempts()[-1].events)

    async def _begin_afresh(self, reason: str) -> None:
        if self.case.world.real and not may_begin_afresh(self.log.events, self.case):
            raise Halt(
                EndCause.INTERRUPTED, "it was cut off after a write that no copy took in, which is not sent twice"
            )
        if self.real:
            with suppress(OSError, DatabaseError):
                await self.real.clean_up()
        self.append(Restarted(reason=reason))
        await self._set_up()

    async def _set_up(self) -> None:
        # A state in the agent's process is first read when that has started.
        if self.real is None or self.real.source.python:
            return
        if self.record.attempts()[-1].snapshot("initial"):
            return
        try:
            self.append(await self.real.set_up())
        except Halt:
            with suppress(OSError, DatabaseError, Halt):
                await self.real.clean_up()
            raise

    async def _reference_outcome(self, real: "RealState") -> ReferenceOutcome:
        from .reference.calls import RealReference

        made = await reference_of_first_trial(self.store, self.log, self.case)
        return made or await RealReference(self.case, self.meter.plan, real, self.log.redactor).outcome()

    async def _replay(self) -> None:
        """Replays a recorded run.

        The recording is the journal, so the agent's every call is answered from it, or is a divergence.
        """
        recorded = self.recorded.events
        past = RunRecord(recorded, self.case.setting).attempts()[-1]
        if past.ended is None:
            raise Halt(EndCause.DIVERGED, "the recorded run has not ended, or its steps have been pruned")
        final = past.snapshot("final")
        if not self.log.events:
            self.log.append(*(event for event in recorded if event.seq < (final or past.ended).seq))
        answered = past.ended.cause is EndCause.ANSWERED
        beyond = Diverged(None) if answered else Halt(past.ended.cause, past.ended.detail)
        ending = await self._ending_of(Attempt(self.case, self.log, self.meter, self.connections, end_of_replay=beyond))
        advice = "; if the change is meant, record it again" if ending.cause is EndCause.DIVERGED else ""
        self._end(ending.model_copy(update={"detail": ending.detail + advice}), at=past.ended.at, final=final)

    async def _ending_of(self, attempt: Attempt) -> Ended:
        try:
            if self.real is None:
                await attempt.play({"id": self.name}, None)
            else:
                await self._play_on(self.real, attempt)
        except Exception as error:
            ending = _ending_for(error)
        else:
            ending = Ended(cause=EndCause.ANSWERED)
        return ending.model_copy(update={"logs": attempt.logs.text or None})

    async def _play_on(self, real: "RealState", attempt: Attempt) -> None:
        from .world.real_state import OriginalReached

        try:
            try:
                await attempt.play(real.facts, None if real.shared else real, real.copy)
            except Halt:
                # An agent that is kept from the original may well crash.
                await real.require_originals_untouched()
                raise
            await real.require_originals_untouched()
        except OriginalReached as reached:
            self.meter.keep_real_runs_open(str(reached))
            raise

    async def _final_state(self, schedule: FaultSchedule) -> Snapshot:
        fired: list[FiredFault] = []
        attempts = 1
        while faults := schedule.at_snapshot():
            fired += [fault.fired for fault in faults]
            if attempts == STATE_READS:
                error = f"the state store gave: {fired[-1].label}"
                return Snapshot(when="final", source="journal", attempts=attempts, error=error, faults=tuple(fired))
            attempts += 1
        record, expect = self.record.attempts()[-1], self.case.scenario.expect
        snapshot = Snapshot(when="final", source="journal", revision=str(len(self.record.events)), attempts=attempts)
        if self.real:
            # A write that is queued or of unknown fate may yet land, so it gets all the time that the source allows.
            in_flight = any(call.status in (CallStatus.COMMIT_UNKNOWN, CallStatus.ACCEPTED) for call in record.calls)
            snapshot = await self.real.settle(lambda state: not (in_flight or unmet(expect, state_view(record, state))))
        return snapshot.model_copy(update={"faults": tuple(fired)})


def _ending_for(error: Exception) -> Ended:
    """Returns the ending that an exception stands for, or raises it again if the run can go on later."""
    if isinstance(error, RunSuspended | Fenced | DatabaseError):
        raise error
    if isinstance(error, Halt | Diverged):
        return Ended(cause=error.cause if isinstance(error, Halt) else EndCause.DIVERGED, detail=str(error))
    said = "; ".join([str(error), *getattr(error, "__notes__", ())])
    detail = f"a tool or the harness raised {type(error).__name__}: {said}"
    trace = "".join(traceback.format_exception(error))
    return Ended(cause=EndCause.HARNESS, detail=well_formed(detail), traceback=well_formed(trace))
