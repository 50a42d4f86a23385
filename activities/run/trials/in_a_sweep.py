"""What a sweep adds to the playing and the closing of one run."""

import asyncio
from dataclasses import replace

from ....evaluators.run.judge import judge_scenario
from ....evaluators.run.outcome import nothing_to_sweep
from ....evidence.events import (
    EndCause,
    Ended,
    Snapshot,
)
from ....evidence.findings import Code, Finding
from ....evidence.plugins import PluginError
from ....evidence.record import RunRecord
from ....scenarios.sweeps import sweep
from ....scenarios.sweeps.learned_outcome import learns_from_rows
from ...plan import StoredCase
from ...plugins import swept_faults
from ..claimed import ClaimedRun
from ..grading.checks import outcome_of
from ..world.afresh import may_begin_afresh
from .sweep import has_cases, tools_of_the_clean_run

MAX_PLAYS = 10
"""How often a sweep's case is played before its fault is given up as out of reach."""
NO_OUTCOME = "{} states no outcome, so what its clean run changed is taken as the right outcome; nothing checked that"
NO_ROWS = (
    "{} states no outcome, and its runs do not each start from the same rows, so a case must only make its clean "
    "run's writes with the arguments that the request names; clone the source to have the rows compared"
)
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


def swept_from(run: ClaimedRun) -> str | None:
    """Returns the scenario from which the sweep derived this run's case, or None for a clean run."""
    return run.store.get(StoredCase, run.log.row.document).swept_from


def extra_restarts(run: ClaimedRun) -> int:
    return MAX_PLAYS if sweep.is_variant(run.case.scenario) else 0


async def should_play_again(run: ClaimedRun, ending: Ended) -> bool:
    """Whether to play a sweep's case afresh: the agent went another way than its fault, and did nothing wrong."""
    case = run.case
    if ending.cause is not EndCause.ANSWERED or not sweep.is_variant(case.scenario):
        return False
    if not may_begin_afresh(run.log.events, case):
        return False
    # Shrinking a failure can drop the very fault that led the agent to the other.
    if any(fault not in case.scenario.faults for fault in run.own_faults):
        return False
    ended = await _as_if_ended(run, ending)
    attempts = ended.attempts()
    if len(attempts) >= MAX_PLAYS or not _missed_its_fault(run, attempts[-1]):
        return False
    for check in case.scenario.expect.checks:
        outcome = await outcome_of(check, attempts[-1], run.meter.plan, case.world.shapes)
        if outcome.found or outcome.error:
            return False
    result = await asyncio.to_thread(judge_scenario, ended, case.scenario, "", run.log.row.trial)
    return all(finding.severity != "fail" for finding in result.findings)


async def _as_if_ended(run: ClaimedRun, ending: Ended) -> RunRecord:
    """Returns the record with a final state and this ending, neither of which is stored."""
    record = run.record
    seq, at = len(record.events), record.events[-1].at
    final = Snapshot(when="final", source="journal")
    if run.real:
        final = await run.real.settle(lambda state: True)
    final = final.model_copy(update={"seq": seq + 1, "at": at})
    ending = ending.model_copy(update={"seq": seq + 2, "at": at})
    return replace(record, events=[*record.events, final, ending])


def _missed_its_fault(run: ClaimedRun, attempt: RunRecord) -> bool:
    if not sweep.is_variant(run.case.scenario):
        return False
    return sweep.missed(attempt, run.case.scenario.faults, run.own_faults)


def stop_at_new_real_writes(run: ClaimedRun) -> None:
    """The clean run cannot show a write that only a fault brings about, such as a mail about the trouble."""
    plan = run.meter.plan
    if plan.allow_real_writes or not (plan.sweep and swept_from(run)):
        return
    tools = set(sweep.real_writes(run.record.attempts()[-1], run.case))
    if not tools:
        return
    new = tools - tools_of_the_clean_run(run.store, run.log.run, run.log.row.document)
    if new:
        run.meter.keep_real_runs_open(NEW_REAL_WRITES.format(", ".join(sorted(new))))


def notes_on(run: ClaimedRun, record: RunRecord) -> list[str]:
    """Returns what the sweep of this scenario assumes, and what it cannot try."""
    if not run.meter.plan.sweep:
        return []
    case, notes = run.case, []
    if sweep.sets_the_outcome(record, case):
        by_rows = not case.world.source or learns_from_rows(record.attempts()[-1], case)
        note = NO_OUTCOME if by_rows else NO_ROWS
        notes.append(note.format(case.scenario.id))
    if sweep.is_variant(case.scenario):
        return notes
    if case.world.kept_tools:
        notes.append(INSIDE_KEPT_TOOLS)
    for tool in dict.fromkeys(call.tool for call in record.calls if call.unguarded):
        note = NOT_SHOWN if tool in case.world.kept_tools else UNGUARDED
        notes.append(note.format(tool))
    return notes


def why_untested(run: ClaimedRun, attempt: RunRecord) -> list[Finding]:
    """Returns what keeps a run of a sweep from passing, because it did not put the agent to the test."""
    plan, case = run.meter.plan, run.case
    if _missed_its_fault(run, attempt):
        return [_not_fired(MISSED)]
    if not plan.sweep or attempt.cut_off or swept_from(run):
        return []
    found: list[Finding] = []
    if sweep.rests_on_checks(attempt, case):
        found += nothing_to_sweep(attempt)
    declaring = [] if plan.rejudged else swept_faults(plan)
    try:
        # This also asks each fault where it fits, so one that is broken keeps the clean run from passing.
        repeats = sweep.real_repeats(attempt, case, declaring, pairs=plan.sweep == "pairs")
    except PluginError as error:
        return [*found, _not_fired(f"it cannot be swept: {error}")]
    if repeats and not plan.allow_real_writes:
        tools = ", ".join(f"{tool} about {times:,} times" for tool, times in repeats.items())
        found.append(_not_fired(REAL_WRITES.format(tools)))
    could_be_swept = plan.rejudged and sweep.sites(case, attempt.calls)
    if could_be_swept and not has_cases(run.store, run.log.run.evaluation, case.scenario.id):
        found.append(_not_fired(NEVER_SWEPT))
    return found


def _not_fired(message: str) -> Finding:
    return Code.FAULT_NOT_FIRED.found(message, severity="indeterminate")
