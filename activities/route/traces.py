"""Judges a route's traces between rollouts. It keeps every one that shows a fault, and a sample of the rest."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from ...common.digests import digest
from ...evidence.outcomes import LATE_PART, Outcome, RouteOutcome
from ...evidence.store import retention
from ...evidence.store.database import DatabaseUnavailable
from ...evidence.store.evaluations import RunId, result_of
from ...evidence.store.rollout import inbox, outcomes, production
from ...evidence.telemetry.span import Span
from ...evidence.verdicts import Verdict
from ..failures import record_failures
from ..rollout.sources.spans import arm_trace_in, flaw_in, with_whole_characters
from ..rollout.sources.trace_models import TraceModels
from ..rollout.sources.traces import judged_outcome, plan_of_traces, read_spans
from .intake import note_ignored, record_route_outcomes
from .stored import StoredRoute

LAST_TRACES = 10.0
"""How long a rollout that has ended is left to judge the traces that it has."""
STILL_IN_USE = 600.0


def judge_traces(route: StoredRoute) -> bool:
    """Judges some of the traces that are ready, and returns whether there were any."""
    settings, judged = route.settings.rollout, False
    unfinalized = (each for each in route.rollouts if not each.finalized)
    if not settings.policy.traces or any(time.time() - (each.state.ended or 0) < LAST_TRACES for each in unfinalized):
        return False
    models = TraceModels(route.store, _prefix(route, time.time(), "%Y-%m"), settings.model_sample)
    with asyncio.Runner() as runner:
        for sent in inbox.whole_traces(route.store, route.owner, settings.policy.label_deadline):
            judged = True
            try:
                spans = list(map(with_whole_characters, sent))
                if pending := _to_be_judged(route, spans):
                    runner.run(_judge(route, pending, spans, models, flawed=any(map(flaw_in, sent))))
            except DatabaseUnavailable:
                raise
            except Exception as error:
                note_ignored(route, f"the trace {sent[0].trace}, since that fails with {type(error).__name__}: {error}")
    if models.trouble:
        note_ignored(route, f"the words of {models.trouble}")
    return judged


def past_evaluations(route: StoredRoute) -> list[str]:
    """Returns those of earlier days and months that are not sealed yet. `prune` can remove a sealed one."""
    moments = (time.time() - STILL_IN_USE, time.time())
    in_use = tuple(f"{_prefix(route, moment, period)}." for moment in moments for period in ("%Y-%m", "%Y-%m-%d"))
    return [name for name in route.store.unfinished(f"{route.name}.live.") if not name.startswith(in_use)]


def _prefix(route: StoredRoute, moment: float, period: str) -> str:
    return f"{route.name}.live.{datetime.fromtimestamp(moment, UTC):{period}}"


def _to_be_judged(route: StoredRoute, spans: Sequence[Span]) -> Outcome | None:
    """Returns a trace's outcome with no label, unless it is another agent's, or the rollout under way judges it."""
    seen = arm_trace_in(dict.fromkeys(route.known_versions, "control"), _own_services(route), spans)
    if seen is None:
        return None
    pending, under_way = seen.pending.model_copy(update={"version": seen.version}), route.under_way
    if under_way and under_way.policy.traces and seen.version in under_way.plan.versions.values():
        is_of_its_time = (pending.started or 0) >= under_way.state.began
        return None if is_of_its_time and under_way.policy.slice.holds(vars(pending)) else pending
    return pending


def _own_services(route: StoredRoute) -> Sequence[str]:
    """Another agent may have versions of the same names. Unless the file names the service, the last canary does."""
    traces = route.settings.rollout.policy.traces
    if traces and traces.service:
        return traces.service
    seen = route.promotion.state.services.values() if route.promotion else ()
    return [services[0] for services in seen]


async def _judge(route: StoredRoute, pending: Outcome, spans: list[Span], models: TraceModels, *, flawed: bool) -> None:
    store, settings = route.store, route.settings.rollout
    if (read := read_spans(spans)) is None:
        return
    row = _registered(route, pending)
    if late := row.run is not None:
        pending = pending.model_copy(update={"id": f"{pending.id}{LATE_PART}{min(span.id for span in spans)}"})
        row = _registered(route, pending)
    version = row.version
    plan = plan_of_traces(store, settings.rules, version, _digest_of(route, version))
    judged_as = digest([version, plan.agent.digest, plan.suite, plan.evaluators])
    name = f"{_prefix(route, time.time(), '%Y-%m-%d')}.{judged_as[:6]}"
    run = RunId(store.create(name, store.put(plan), store.shared_queue).id, row.number)
    sampled_by = None if late or flawed else pending.conversation
    result = await models.store_trace(plan, run, read, settings.rules, sampled_by) or result_of(store.run(run))

    outcome = judged_outcome(settings, pending, result, spans, models, late=False)
    if (late or flawed) and not outcome.safety_violation:
        # Such spans lack their context, so only a violation in them counts.
        outcomes.withdraw(store, route.owner, pending.id)
        retention.remove_run(store, run)
        return
    is_kept = result.verdict is Verdict.FAIL or bool(outcome.safety_violation)
    is_kept = is_kept or production.is_in_sample(row.conversation, route.settings.monitor.sample)
    record_failures(store, plan, [result] if is_kept else [])
    reported = RouteOutcome.model_construct(**{key: value for key, value in outcome if key != "arm"})
    record_route_outcomes(route, [reported], str(run) if is_kept else outcomes.NOT_KEPT)
    if not is_kept:
        retention.remove_run(store, run)
    if result.blind:
        why = next((finding.message for finding in result.findings), "it has no verdict")
        note_ignored(route, f"the trace {pending.id}, which cannot be judged: {why[:300]}")


def _registered(route: StoredRoute, pending: Outcome) -> outcomes.StoredOutcome:
    """Returns the stored outcome of a trace, whose number its run takes. It stores one if there is none yet."""
    key = (pending.id, pending.version or "")
    stored = production.stored_under(route.store, route.owners, [pending.id])
    if key not in stored:
        outcomes.record(route.store, route.owner, {}, [pending])
        stored = production.stored_under(route.store, [route.owner], [pending.id])
    return stored[key]


def _digest_of(route: StoredRoute, version: str) -> str:
    """The failure registry knows a version by the digest that it was evaluated under, if it was."""
    admissions = (each.plan.admitting for each in route.rollouts if each.policy.candidate == version)
    return next((admitting.agent for admitting in admissions if admitting), version)
