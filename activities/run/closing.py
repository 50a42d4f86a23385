"""Closes a run that has ended: it cleans up, judges the run and stores the verdict."""

import asyncio
import time
import traceback

from ...evaluators.run.judge import judge_scenario
from ...evidence.events import (
    EndCause,
    Ended,
)
from ...evidence.findings import Code, Finding
from ...evidence.record import RunRecord
from ...evidence.store.database import DatabaseError
from ...evidence.telemetry.settings import sampling
from ...evidence.verdicts import RunResult
from ...gateway.refusal import Halt
from .claimed import ClaimedRun
from .recorded import hidden_by_masks
from .telemetry import spans_of
from .trials import in_a_sweep

UNTIED = "some calls could not be tied to a turn of the model, so what it had seen when it chose them is not known"
NO_REFERENCE = "this run did not keep what today's calls under same_state_as change, or only masks of it; run it again"
AROUND_THE_PROXY = (
    "no model call came through the proxy, so tokens, cost, caps, model faults and what the model had seen "
    "are not judged, and a restart repeats the agent's model calls"
)


async def close_run(run: ClaimedRun) -> RunResult:
    """Judges the run while its exact payloads are still at hand, since leaks show only in those."""
    record, plan = run.record, run.meter.plan
    notes = _notes_on_the_proxy(run, record)
    notes += await _clean_up(run, record)
    notes += in_a_sweep.notes_on(run, record)
    earlier = None
    if plan.rejudged and not record.cut_off:
        earlier = run.recorded.result
    known = _known_findings(run, record, earlier)

    identity = (run.case.scenario, str(run.log.run), run.log.row.trial)
    try:
        result = await asyncio.to_thread(judge_scenario, record, *identity, known)
    except Exception as error:
        failed = Ended(seq=len(record.events), cause=EndCause.HARNESS, detail=f"an evaluator raised {error!r}")
        result = judge_scenario(RunRecord([failed], record.setting), *identity)
        notes.append(traceback.format_exc())

    added: dict[str, object] = {"notes": tuple(notes)}
    if earlier:
        added["began"] = earlier.began
    else:
        duration = 0 if plan.mode.virtual else record.events[-1].at
        added["began"] = round(time.time() - duration, 3)
        added["traced"] = sampling(result)
    if plan.sweep:
        added["cluster"] = in_a_sweep.swept_from(run) or result.scenario
    result = run.log.close(result.model_copy(update=added), keep_exact=plan.record or result.retriable)
    if result.traced in ("failure", "sampled"):
        run.connections.exporter.add(result, spans_of(run.store, plan, result))
    return result


def _notes_on_the_proxy(run: ClaimedRun, record: RunRecord) -> list[str]:
    if run.meter.plan.agent.outside and record.answer and not record.steps:
        return [AROUND_THE_PROXY]
    if record.steps and any(call.operation is None for call in record.calls):
        return [UNTIED]
    return []


async def _clean_up(run: ClaimedRun, record: RunRecord) -> list[str]:
    """Cleans up the real state that the run set up. Returns a note if that fails."""
    if run.real and record.snapshot("initial"):
        try:
            await run.real.clean_up()
        except (OSError, DatabaseError, Halt) as error:
            return [f"its clean-up failed: {error}"]
    return []


def _known_findings(run: ClaimedRun, record: RunRecord, earlier: RunResult | None) -> list[Finding]:
    """Returns the findings that no evaluator can read from the record."""
    known = []
    if earlier:
        known += hidden_by_masks(earlier, record, run.case)
    known += in_a_sweep.why_untested(run, record.attempts()[-1])
    if run.case.scenario.expect.same_state_as and not record.cut_off:
        known.append(Code.UNDECIDABLE_RULE.found(NO_REFERENCE))
    return known
