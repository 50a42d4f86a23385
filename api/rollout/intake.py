"""Takes in the evidence of rollouts and routes: outcomes, spans and copies of requests."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ...activities.rollout.sources import rounds
from ...activities.rollout.sources.intake import IgnoredOutcome, note_ignored, record_outcomes
from ...activities.rollout.sources.rounds import CopiedRequest
from ...activities.rollout.sources.spans import can_be_stored, flaw_in, rollout_trace_in
from ...activities.rollout.sources.traces import act_on_unstored
from ...activities.rollout.stored import StoredRollout
from ...activities.route.intake import record_route_outcomes
from ...activities.route.stored import StoredRoute
from ...common.inputs.declared import added_field
from ...common.models import Frozen
from ...evidence.outcomes import Outcome, RouteOutcome
from ...evidence.store import register
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import inbox, news, outcomes, rollouts
from ...evidence.telemetry.span import Span
from ...transcripts.tracing.spans import spans_in
from ...transcripts.tracing.traces import awaits_content

__all__ = [
    "CopiedRequest", "Outcome", "Receipt", "RouteOutcome", "SpanReceipt",
    "take_copies", "take_outcomes", "take_route_outcomes", "take_spans",
]  # fmt: skip


class Receipt(Frozen):
    """What became of a batch of outcomes."""

    stored: int
    """How many count, or were counted when they were first sent."""
    outside_the_slice: int
    ignored: tuple[IgnoredOutcome, ...] = added_field(())


def take_outcomes(rollout: StoredRollout, batch: Sequence[Outcome]) -> Receipt:
    """A violation counts wherever it happened, and has taken the candidate's traffic away before this returns."""
    inside = [each for each in batch if each.safety_violation or rollout.policy.slice.holds(vars(each))]
    ignored = tuple(record_outcomes(rollout, inside))
    return Receipt(stored=len(inside) - len(ignored), outside_the_slice=len(batch) - len(inside), ignored=ignored)


def take_route_outcomes(store: Store, route: str, batch: Sequence[RouteOutcome]) -> Receipt:
    """They count for the rollout that is under way, if their version is in it, and always for the route."""
    ignored = tuple(record_route_outcomes(StoredRoute.get(store, route), batch))
    return Receipt(stored=len(batch) - len(ignored), outside_the_slice=0, ignored=ignored)


class SpanReceipt(NamedTuple):
    """How many spans or events were read, and what is wrong with each one that was put aside."""

    read: int
    flaws: list[str]


def take_spans(store: Store, export: Any) -> SpanReceipt:
    """Takes the spans of an OTLP export, given as JSON."""
    unreadable: list[Any] = []
    spans = list(spans_in(export, unreadable=unreadable))
    flaws = [*filter(None, map(flaw_in, spans)), *("its fields are not those of a span" for _ in unreadable)]
    by_trace = defaultdict(list)
    for span in filter(can_be_stored, spans):
        by_trace[span.trace].append(span)
    traces = list(by_trace.values())
    try:
        for rollout in filter(_takes_traces, StoredRollout.unfinalized(store)):
            _take_traces(rollout, traces)
            note_ignored(rollout, {"span": f"a span: {flaws[0]}"} if flaws else {})
        routes = [route for route in StoredRoute.all(store) if route.settings.rollout.policy.traces]
        for route in routes:
            inbox.receive(store, route.owner, traces, awaits_content)
        news.tell(store)
        judged_on = {route.row.traffic for route in routes}
        for rollout in StoredRollout.just_ended(store):
            if rollout.policy.traces and rollout.route not in judged_on:
                act_on_unstored(rollout, traces)
    except DatabaseError:
        for rollout in filter(_takes_traces, StoredRollout.last_read(store)):
            with suppress(DatabaseError):
                act_on_unstored(rollout, traces)
        raise
    return SpanReceipt(len(spans), flaws)


def _takes_traces(rollout: StoredRollout) -> bool:
    return rollout.policy.traces is not None and not rollout.settled


def _take_traces(rollout: StoredRollout, traces: Sequence[list[Span]]) -> None:
    """Registers each trace of either arm as pending, so that the evidence waits until it has been judged."""
    policy = rollout.policy
    of_an_arm = filter(None, (rollout_trace_in(policy, trace) for trace in traces))
    pending = [seen.pending for seen in of_an_arm if policy.slice.holds(vars(seen.pending))]
    outcomes.record(rollout.store, rollout.id, rollout.plan.versions, pending, now=rollout.now)
    inbox.receive(rollout.store, rollout.id, traces, awaits_content)


def take_copies(rollout: StoredRollout, copies: Sequence[CopiedRequest]) -> int:
    """Returns how many will be run: none once the shadow stage is over."""
    if not rollout.plan.shadow or rollout.state.stage != 0 or rollout.state.ending:
        return 0
    for copy in copies:
        register.add_entry(rollout.store, rounds.prefix(rollout), copy)
    rollouts.note_batch(rollout.store, rollout.id)
    news.tell(rollout.store)
    return len(copies)
