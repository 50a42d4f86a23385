"""One run, from wherever its journal stands to its verdict."""

import asyncio
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.values import well_formed
from ...evaluators.run.judge import judge_scenario
from ...evaluators.run.outcome import nothing_to_sweep, state_view, unmet
from ...evidence.events import (
    CallStatus,
    EndCause,
    Ended,
    Event,
    FiredFault,
    ReferenceOutcome,
    Restarted,
    Snapshot,
    UserTurn,
)
from ...evidence.findings import Code, Finding
from ...evidence.record import RunRecord
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.store.runlog import Fenced, RunLog
from ...evidence.telemetry.settings import sampling
from ...evidence.verdicts import RunResult
from ...gateway.clock import RunClock
from ...gateway.journal import Diverged
from ...gateway.refusal import Halt
from ...scenarios.formats.scenario import Case
from ...scenarios.simulation.fault_schedule import FaultSchedule
from ...scenarios.sweeps import sweep
from ...scenarios.sweeps.learned_outcome import learns_from_rows
from ..connections import Connections
from ..models.metering import Meter
from ..models.reading import consult_reader
from ..plan import StoredCase, load_case
from .attempt import Attempt
from .grading.checks import consult_checks, outcome_of
from .grading.judging import consult_judge, leave_unjudged
from .monitor import RunSuspended
from .preflight import obstacle, variables_named
from .recorded import RecordedRun, as_played, hidden_by_masks, recorded_run
from .reference.stored import reference_of_first_trial, with_stored_reference
from .telemetry import spans_of
from .trials.sweep import has_cases, own_faults, tools_of_the_clean_run, with_outcome_of_the_original
from .world.afresh import may_begin_afresh
from .world.shared_world import SharedWorldSession

if TYPE_CHECKING:
    from .world.real_state import RealState

MAX_RESTARTS = 2
MAX_AIMS = 10
"""How often a sweep's case is played before its fault is given up as out of reach."""
STATE_READS = 3
NO_DEADLINE = 1e9
UNTIED = "some calls could not be tied to a turn of the model, so what it had seen when it chose them is not known"
NO_OUTCOME = "{} states no outcome, so what its clean run changed is taken as the right outcome; nothing checked that"
NO_ROWS = (
    "{} states no outcome, and its runs do not each start from the same rows, so a case must only make its clean "
    "run's writes with the arguments that the request names; clone the source to have the rows compared"
)
NO_REFERENCE = "this run did not keep what today's calls under same_state_as change, or only masks of it; run it again"
MISSED = "the agent went another way than in its clean run, and never came to this case's fault; sweep it again"
NEVER_SWEPT = "no fault was tried on this scenario when the sweep was run; sweep it again"
REAL_WRITES = (
    "no copy of the state takes in these writes, and the sweep would really run {}; to agree, give --allow-real-writes"
)
INSIDE_KEPT_TOOLS = (
    "the agent keeps its tools, so only its model met the faults; delays, stale reads, repeated deliveries and "
    "retries in a tool's own code were not tried"
)
NEW_REAL_WRITES = (
    "under a fault the agent ran {}, which no copy of the state takes in, and any other case may really run it too; "
    "to agree, sweep again with --allow-real-writes"
)
UNGUARDED = "no fault could be tried on {}, since that is not `kept`"
NOT_SHOWN = "no model was shown the result of {}, so only faults before that call could be tried"
AROUND_THE_PROXY = (
    "no model call came through the proxy, so tokens, cost, caps, model faults and what the model had seen "
    "are not judged, and a restart repeats the agent's model calls"
)


@dataclass(frozen=True)
class RunExecution:
    """A run that this worker has claimed. `play` runs the agent, and `close` judges it and stores the verdict."""

    log: RunLog
    meter: Meter
    connections: Connections
    session: SharedWorldSession | None = None
    clocks: list[RunClock] = field(default_factory=list, init=False, compare=False)
    """The clock of each attempt that it has played."""

    @property
    def case(self) -> Case:
        """The case, with the outcome of its reference calls once those have been made on a real source."""
        return with_stored_reference(self._stored_case, self.log.events)

    @cached_property
    def _stored_case(self) -> Case:
        case = load_case(self._store, self.log.row.document)
        case = with_outcome_of_the_original(self._store, self.log.run.evaluation, case)
        case = self.session.case(case) if self.session else case
        if self.meter.plan.debug:
            limits = case.scenario.limits.model_copy(update={"deadline": NO_DEADLINE})
            case = replace(case, scenario=case.scenario.model_copy(update={"limits": limits}))
        self.log.redactor.protect_variables(variables_named(self.meter.plan, case))
        self.log.protect(case.setting)
        return case

    async def play(self) -> None:
        """Plays, replays or copies the run unless it has ended, and then consults its checks, judge and reader.

        It raises `RunSuspended`, `Fenced` and database errors. Whatever else goes wrong is recorded as evidence.
        """
        plan, expect = self.meter.plan, self.case.scenario.expect
        try:
            self._require_no_obstacle()
            if plan.rejudged and not self.log.events:
                self.log.append(*as_played(self._recorded.events, self.case))
            elif not self._record.ended:
                await (self._replay() if plan.replay else self._play())
            await consult_checks(self.log, self._record, expect, plan, self.case.world.shapes)
            await consult_judge(self.log, self._record, expect, self.meter)
            recorded = self._recorded.events if plan.rejudged or plan.replay else ()
            await consult_reader(self.log, self._record, expect, self.meter, recorded)
        except RunSuspended:
            await self._discard_the_copy()
            raise
        except Exception as error:
            self.abandon(_ending_for(error))

    async def _discard_the_copy(self) -> None:
        """A run starts afresh on a new copy in place, and this one might never be resumed."""
        if self._real and self._real.copy:
            with suppress(OSError, DatabaseError):
                await self._real.discard_copies()

    def abandon(self, ending: Ended) -> None:
        """Ends a run from outside. If its agent had already finished, the questions for its judge go unanswered."""
        self._end(ending)
        leave_unjudged(self.log, self._record, self.case.scenario.expect, self.meter, ending.detail)

    def _end(self, ending: Ended, *, at: float = 0.0, final: Snapshot | None = None) -> None:
        if not self._record.ended:
            self._append(*filter(None, [final]), ending, at=at)

    def _require_no_obstacle(self) -> None:
        if problem := obstacle(self.meter.plan, self.case):
            if not self.meter.can_stop:
                raise Halt(EndCause.HARNESS, problem)
            self.meter.budget.stop(self.log.redactor.text(problem))
            raise RunSuspended

    async def close(self) -> RunResult:
        """Judge the run while its exact payloads are still at hand, since leaks show only in those."""
        record, plan = self._record, self.meter.plan
        notes = [AROUND_THE_PROXY] if plan.agent.outside and record.answer and not record.steps else []
        notes += [UNTIED] if record.steps and any(call.operation is None for call in record.calls) else []
        if self._real and record.snapshot("initial"):
            try:
                await self._real.clean_up()
            except (OSError, DatabaseError, Halt) as error:
                notes.append(f"its clean-up failed: {error}")
        if plan.sweep and sweep.sets_the_outcome(record, self.case):
            by_rows = not self.case.world.source or learns_from_rows(record.attempts()[-1], self.case)
            notes.append((NO_OUTCOME if by_rows else NO_ROWS).format(self.case.scenario.id))
        if plan.sweep and not sweep.is_variant(self.case.scenario):
            notes += [INSIDE_KEPT_TOOLS] if self.case.world.kept_tools else []
            for tool in dict.fromkeys(call.tool for call in record.calls if call.unguarded):
                notes.append((NOT_SHOWN if tool in self.case.world.kept_tools else UNGUARDED).format(tool))
        earlier = self._recorded.result if plan.rejudged and not record.cut_off else None
        known = hidden_by_masks(earlier, record, self.case) if earlier else []
        known += self._untested_by_sweep(record.attempts()[-1])
        if self.case.scenario.expect.same_state_as and not record.cut_off:
            known.append(Code.UNDECIDABLE_RULE.found(NO_REFERENCE))
        identity = (self.case.scenario, str(self.log.run), self.log.row.trial)
        try:
            result = await asyncio.to_thread(judge_scenario, record, *identity, known)
        except Exception as error:
            failed = Ended(seq=len(record.events), cause=EndCause.HARNESS, detail=f"an evaluator raised {error!r}")
            result = judge_scenario(RunRecord([failed], record.setting), *identity)
            notes.append(traceback.format_exc())
        began = time.time() - (record.events[-1].at if not plan.mode.virtual else 0)
        told: dict[str, object] = {"notes": tuple(notes)}
        told |= {"began": earlier.began} if earlier else {"began": round(began, 3), "traced": sampling(result)}
        if plan.sweep:
            told["cluster"] = self._store.get(StoredCase, self.log.row.document).swept_from or result.scenario
        result = self.log.close(result.model_copy(update=told), keep_exact=plan.record or result.retriable)
        if result.traced in ("failure", "sampled"):
            self.connections.exporter.add(result, spans_of(self._store, plan, result))
        return result

    def _untested_by_sweep(self, run: RunRecord) -> list[Finding]:
        """Returns what keeps a run of a sweep from passing, because it did not put the agent to the test."""
        plan, scenario = self.meter.plan, self.case.scenario
        if self._missed_its_fault(run):
            return [Code.FAULT_NOT_FIRED.found(MISSED, severity="indeterminate")]
        if not plan.sweep or run.cut_off or self._store.get(StoredCase, self.log.row.document).swept_from:
            return []
        found = list(nothing_to_sweep(run)) if sweep.rests_on_checks(run, self.case) else []
        if not plan.allow_real_writes and (repeats := sweep.real_repeats(run, self.case, pairs=plan.sweep == "pairs")):
            tools = ", ".join(f"{tool} about {times:,} times" for tool, times in repeats.items())
            found.append(Code.FAULT_NOT_FIRED.found(REAL_WRITES.format(tools), severity="indeterminate"))
        to_sweep = plan.rejudged and sweep.sites(self.case, run.calls)
        if to_sweep and not has_cases(self._store, self.log.run.evaluation, scenario.id):
            found.append(Code.FAULT_NOT_FIRED.found(NEVER_SWEPT, severity="indeterminate"))
        return found

    def _missed_its_fault(self, run: RunRecord) -> bool:
        if not sweep.is_variant(self.case.scenario):
            return False
        return sweep.missed(run, self.case.scenario.faults, self._own_faults)

    async def _should_aim_again(self, ending: Ended) -> bool:
        """Whether to play a sweep's case afresh: the agent went another way than its fault, and did nothing wrong."""
        if ending.cause is not EndCause.ANSWERED or not sweep.is_variant(self.case.scenario):
            return False
        if not may_begin_afresh(self.log.events, self.case):
            return False
        # Shrinking a failure can drop the very fault that led the agent to the other.
        if any(fault not in self.case.scenario.faults for fault in self._own_faults):
            return False
        record, expect = self._record, self.case.scenario.expect
        seq, at = len(record.events), record.events[-1].at
        final = Snapshot(when="final", source="journal", seq=seq + 1, at=at)
        if self._real:
            final = (await self._real.settle(lambda state: True)).model_copy(update={"seq": seq + 1, "at": at})
        ended = replace(record, events=[*record.events, final, ending.model_copy(update={"seq": seq + 2, "at": at})])
        attempts = ended.attempts()
        if len(attempts) >= MAX_AIMS or not self._missed_its_fault(attempts[-1]):
            return False
        for check in expect.checks:
            outcome = await outcome_of(check, attempts[-1], self.meter.plan, self.case.world.shapes)
            if outcome.found or outcome.error:
                return False
        result = await asyncio.to_thread(judge_scenario, ended, self.case.scenario, "", self.log.row.trial)
        return all(finding.severity != "fail" for finding in result.findings)

    async def _play(self) -> None:
        if self._real and self.case.scenario.expect.same_state_as and not self.meter.plan.shadow:
            self._append(await self._reference_outcome(self._real))
        if self._cannot_go_on_from_its_journal:
            await self._begin_afresh("it was cut off, and its agent must make its own calls again")
        await self._set_up()
        most_restarts = MAX_RESTARTS + (MAX_AIMS if sweep.is_variant(self.case.scenario) else 0)
        while True:
            attempt = Attempt(self.case, self.log, self.meter, self.connections, session=self.session)
            ending = await self._ending_of(attempt)
            self.clocks.append(attempt.journal.clock)
            if await self._should_aim_again(ending):
                await self._begin_afresh("the agent never came to this case's fault")
                continue
            afresh = ending.cause is EndCause.DIVERGED and may_begin_afresh(self.log.events, self.case)
            if not afresh or len(self._record.attempts()) > most_restarts:
                break
            await self._begin_afresh(Restarted().reason)
        # The agent's files may have been edited while it ran.
        self._require_no_obstacle()
        if ending.cause in (EndCause.PROVIDER, EndCause.HARNESS) and self.meter.budget.read().stopped:
            raise RunSuspended
        self._end(ending, at=attempt.journal.clock.time(), final=await self._final_state(attempt.schedule))
        self._stop_at_new_real_writes()

    def _stop_at_new_real_writes(self) -> None:
        """The clean run cannot show a write that only a fault brings about, such as a mail about the trouble."""
        plan, document = self.meter.plan, self.log.row.document
        if plan.allow_real_writes or not (plan.sweep and self._store.get(StoredCase, document).swept_from):
            return
        tools = set(sweep.real_writes(self._record.attempts()[-1], self.case))
        if new := tools and tools - tools_of_the_clean_run(self._store, self.log.run, document):
            self.meter.keep_real_runs_open(NEW_REAL_WRITES.format(", ".join(sorted(new))))

    @property
    def _cannot_go_on_from_its_journal(self) -> bool:
        """An agent that keeps its tools would have to be kept from them, and a copy in place may be gone or changed."""
        source = self.case.world.source
        is_its_own = self.case.world.kept_tools or (source and source.is_copied_in_place)
        return bool(is_its_own) and any(isinstance(e, UserTurn | Snapshot) for e in self._record.attempts()[-1].events)

    async def _begin_afresh(self, reason: str) -> None:
        if self.case.world.real and not may_begin_afresh(self.log.events, self.case):
            raise Halt(
                EndCause.INTERRUPTED, "it was cut off after a write that no copy took in, which is not sent twice"
            )
        if self._real:
            with suppress(OSError, DatabaseError):
                await self._real.clean_up()
        self._append(Restarted(reason=reason))
        await self._set_up()

    async def _set_up(self) -> None:
        # A state in the agent's process is first read when that has started.
        if self._real is None or self._real.source.python:
            return
        if self._record.attempts()[-1].snapshot("initial"):
            return
        try:
            self._append(await self._real.set_up())
        except Halt:
            with suppress(OSError, DatabaseError, Halt):
                await self._real.clean_up()
            raise

    async def _reference_outcome(self, real: "RealState") -> ReferenceOutcome:
        from .reference.calls import RealReference

        made = await reference_of_first_trial(self._store, self.log, self.case)
        return made or await RealReference(self.case, self.meter.plan, real, self.log.redactor).outcome()

    async def _replay(self) -> None:
        """Replays a recorded run.

        The recording is the journal, so the agent's every call is answered from it, or is a divergence.
        """
        recorded = self._recorded.events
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
            if self._real is None:
                await attempt.play({"id": self._name}, None)
            else:
                await self._play_on(self._real, attempt)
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
        record, expect = self._record.attempts()[-1], self.case.scenario.expect
        snapshot = Snapshot(when="final", source="journal", revision=str(len(self._record.events)), attempts=attempts)
        if self._real:
            # A write that is queued or of unknown fate may yet land, so it gets all the time that the source allows.
            in_flight = any(call.status in (CallStatus.COMMIT_UNKNOWN, CallStatus.ACCEPTED) for call in record.calls)
            snapshot = await self._real.settle(
                lambda state: not (in_flight or unmet(expect, state_view(record, state)))
            )
        return snapshot.model_copy(update={"faults": tuple(fired)})

    def _append(self, *events: Event, at: float = 0.0) -> None:
        earlier: Sequence[Event] = self.log.events
        at = round(max(at, earlier[-1].at if earlier else 0), 6)
        self.log.append(
            *(e.model_copy(update={"seq": seq, "at": at}) for seq, e in enumerate(events, len(earlier) + 1))
        )

    @property
    def _store(self) -> Store:
        return self.meter.budget.store

    @property
    def _record(self) -> RunRecord:
        return RunRecord(self.log.events, replace(self.case.setting, reader=self.meter.plan.reader))

    @cached_property
    def _own_faults(self) -> sweep.Faults:
        return own_faults(self._store, self.log.run, self.log.row.document)

    @cached_property
    def _recorded(self) -> RecordedRun:
        plan, row = self.meter.plan, self.log.row
        source = plan.replay or plan.rejudged or ""
        if found := recorded_run(self._store, source, row.scenario, row.trial, row.document):
            return found
        raise Halt(EndCause.DIVERGED, "the recording has no such scenario and trial; record it again")

    @property
    def _name(self) -> str:
        return f"seatrial_{self._store.keys.sign('name', str(self.log.run))[:16]}"

    @cached_property
    def _real(self) -> "RealState | None":
        if self.case.world.source is None or not self.meter.plan.makes_calls:
            return None
        from ..agents.process_state import ProcessState
        from .world.real_state import RealState

        directory = Path(self.case.world_file).parent
        source, home = self.case.world.source, self._store.home
        return (ProcessState if source.python else RealState)(
            source,
            directory,
            self._name,
            home,
            self.connections.http,
            self._runs_overlap,
            Path(self.meter.plan.directory),
        )

    @property
    def _runs_overlap(self) -> bool:
        plan = self.meter.plan
        return bool(plan.load) or (plan.concurrency > 1 and bool(plan.runs != 1 or plan.sweep))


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
