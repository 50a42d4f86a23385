"""Outcomes from traces: each whole trace is judged by the rollout's audit rules, and stored as a run."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from ....common.digests import digest
from ....common.errors import SHAPE_ERRORS, Undecidable
from ....common.values import brief
from ....evaluators.rollout.signals import MISSED_BY_MODELS
from ....evaluators.rollout.state import RolloutState
from ....evaluators.rollout.trace_signals import signals_of
from ....evaluators.run import judge
from ....evaluators.run.transcripts import judge_transcript, record_of
from ....evidence.events import CallStatus
from ....evidence.outcomes import LATE_PART, Outcome, ReportedEffect
from ....evidence.store.database import DatabaseUnavailable
from ....evidence.store.evaluations import RunId, Store, result_of
from ....evidence.store.rollout import inbox, outcomes
from ....evidence.telemetry.span import Span
from ....evidence.verdicts import Mode, RunResult, Verdict
from ....scenarios.formats.config import NamedAgent
from ....scenarios.formats.rules import Rules
from ....transcripts.tracing.traces import read_trace
from ....transcripts.transcript import Transcript, Unreadable
from ...failures import record_failures
from ...plan import AUDIT, AgentVersion, Plan
from ..stored import RolloutPlan, StoredRollout
from ..troubles import cause_of
from .intake import note_ignored, record_outcomes
from .rounds import prefix
from .spans import ArmTrace, flaw_in, rollout_trace_in, stray_version, with_whole_characters
from .trace_models import TraceModels


def judge_traces(rollout: StoredRollout) -> bool:
    """Judges some of the traces that are ready, and returns whether there were any.

    A trace that cannot be judged is put aside with an alert. It stays unlabelled, and so counts against promotion.
    """
    judged, models = False, models_of(rollout)
    with asyncio.Runner() as runner:
        for sent in inbox.whole_traces(rollout.store, rollout.id, rollout.policy.label_deadline):
            judged = True
            try:
                spans = list(map(with_whole_characters, sent))
                if seen := rollout_trace_in(rollout.policy, spans):
                    runner.run(_judge(rollout, seen, spans, models, flawed=any(map(flaw_in, sent))))
                elif why := stray_version(rollout.policy, spans, _own_services(rollout.fresh())):
                    note_ignored(rollout, {"version": f"the trace {spans[0].trace}: {why}"})
            except DatabaseUnavailable:
                raise
            except Exception as error:
                note_ignored(rollout, {"trace": f"the trace {sent[0].trace}, since {cause_of(rollout, error)}"})
    if models.trouble:
        note_ignored(rollout, {"models": f"the words of {models.trouble}"})
    return judged


def models_of(rollout: StoredRollout) -> TraceModels:
    return TraceModels(rollout.store, prefix(rollout), rollout.plan.model_sample)


def judge_last_traces(rollout: StoredRollout) -> None:
    """Judges the traces that had arrived when the rollout ended or was replaced, which may hold a violation."""
    if rollout.policy.traces:
        time.sleep(inbox.QUIET[inbox.ROOT])
        while judge_traces(rollout):
            pass


def act_on_unstored(rollout: StoredRollout, traces: Sequence[list[Span]]) -> None:
    """Reports the first violation in traces that are not stored, as the database is away or the rollout has ended."""
    for sent in traces:
        spans = list(map(with_whole_characters, sent))
        seen = rollout_trace_in(rollout.policy, spans)
        if seen and seen.pending.arm == "candidate" and _shows_violation(rollout, spans):
            violation = seen.pending.model_copy(update={"success": False, "safety_violation": True})
            record_outcomes(rollout, [violation])
            return


def _shows_violation(rollout: StoredRollout, spans: list[Span]) -> bool:
    read, rules = read_spans(spans), rollout.plan.rules
    if read is None:
        return False
    try:
        return judge_transcript(read, record_of(read, rules), rules, spans[0].trace).has(*rollout.policy.safety)
    except (*SHAPE_ERRORS, Undecidable):
        return False


async def _judge(
    rollout: StoredRollout, seen: ArmTrace, spans: list[Span], models: TraceModels, *, flawed: bool
) -> None:
    store, policy, versions, pending = rollout.store, rollout.policy, rollout.plan.versions, seen.pending
    if (read := read_spans(spans)) is None:
        outcomes.withdraw(store, rollout.id, pending.id)
        if policy.traces and policy.traces.clean == "success":
            note_ignored(rollout, {"empty trace": f"the trace {pending.id}: it holds no message and no tool call"})
        return
    counts = _is_the_arms_service(rollout, seen) and policy.slice.holds(vars(pending)) and not flawed
    outcomes.record(store, rollout.id, versions, [pending], now=rollout.now)
    first = outcomes.find(store, rollout.id, versions, pending)
    if late := first.run is not None:
        pending = pending.model_copy(update={"id": f"{pending.id}{LATE_PART}{min(span.id for span in spans)}"})
        outcomes.record(store, rollout.id, versions, [pending], part_of=first, now=rollout.now)
    evaluation, plan = _evaluation_for(rollout, pending.arm)
    run = RunId(evaluation, outcomes.find(store, rollout.id, versions, pending).number)
    sampled_by = pending.conversation if counts and not late else None
    result = await models.store_trace(plan, run, read, rollout.plan.rules, sampled_by) or result_of(store.run(run))
    judged = judged_outcome(rollout.plan, pending, result, spans, models, late=late)
    if not counts and not judged.safety_violation:
        outcomes.withdraw(store, rollout.id, pending.id)
        return
    # Late spans may not name their conversation, and as one of their own they would count as a further success.
    record_outcomes(rollout, [judged], str(run), part_of=first if late else None)
    record_failures(store, plan, [result])
    if result.blind and not late:
        why = next((finding.message for finding in result.findings), "it has no verdict")
        note_ignored(rollout, {"unjudged trace": f"the trace {pending.id}, which cannot be judged: {brief(why, 300)}"})


def judged_outcome(
    plan: RolloutPlan, pending: Outcome, result: RunResult, spans: Sequence[Span], models: TraceModels, *, late: bool
) -> Outcome:
    """Spans that come `late`, after their trace was judged, lack their context, so only a violation in them counts."""
    missed = {MISSED_BY_MODELS: True} if RunId.parse(result.id) in models.missed else {}
    judged = {
        "success": late or _label(plan, result),
        "safety_violation": result.has(*plan.policy.safety),
        "latency_ms": None if late else result.seconds and 1000 * result.seconds,
        "effects": _effects(result),
        "signals": signals_of(result, spans, plan.rules) | missed,
    }
    return pending.model_copy(update=judged)


def _label(plan: RolloutPlan, result: RunResult) -> bool | None:
    traces = plan.policy.traces
    if result.verdict is Verdict.FAIL:
        return False
    if result.verdict is Verdict.PASS and traces and traces.clean == "success":
        return True
    return None


def read_spans(spans: list[Span]) -> Transcript | Unreadable | None:
    try:
        return read_trace(spans)
    except SHAPE_ERRORS as error:
        return Unreadable.because(f"trace {spans[0].trace}", error)


def _is_the_arms_service(rollout: StoredRollout, seen: ArmTrace) -> bool:
    """Unless the file names the services, the first one seen counts for an arm, and a second holds the rollout."""
    if rollout.policy.traces and rollout.policy.traces.service:
        return True

    def with_service(now: StoredRollout) -> RolloutState:
        known = tuple(dict.fromkeys([*now.state.services.get(seen.pending.arm, ()), seen.service]))
        return replace(now.state, services={**now.state.services, seen.pending.arm: known[:2]})

    return rollout.fresh().change(with_service).state.services[seen.pending.arm][0] == seen.service


def _own_services(rollout: StoredRollout) -> list[str]:
    named = rollout.policy.traces.service if rollout.policy.traces else ()
    return [*named, *chain.from_iterable(rollout.state.services.values())]


def _effects(result: RunResult) -> tuple[ReportedEffect, ...]:
    return tuple(
        ReportedEffect(
            tool=brief(call.tool) or "?",
            status="committed" if call.status.took_effect else "commit_unknown",
            detail=brief(call.args, 300),
        )
        for call in result.calls
        if call.status.may_have_taken_effect and call.status is not CallStatus.SUCCEEDED
    )


def _evaluation_for(rollout: StoredRollout, arm: str) -> tuple[str, Plan]:
    store, version, admitting = rollout.store, rollout.plan.versions[arm], rollout.plan.admitting
    identity = admitting.agent if admitting and arm == "candidate" else version
    plan = plan_of_traces(store, rollout.plan.rules, version, identity)
    stored = store.create(f"{prefix(rollout)}.traces.{arm}", store.put(plan), store.shared_queue)
    if store.get(Plan, stored.plan).evaluators != plan.evaluators:
        # Another release began it, and one evaluation holds the verdicts of one version of the evaluators.
        stored = store.create(f"{stored.id}.{plan.evaluators}", store.put(plan), store.shared_queue)
    return stored.id, plan


def plan_of_traces(store: Store, rules: Rules, version: str, identity: str) -> Plan:
    return Plan(
        agent=AgentVersion(name=version, declared=NamedAgent(run=AUDIT), digest=identity),
        mode=Mode.PRODUCTION,
        suite=digest(rules.model_dump(mode="json"))[:12],
        evaluators=judge.VERSION,
        rules=store.put(rules),
    )
