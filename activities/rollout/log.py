"""A rollout's log, and which changes of its state go into it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ...common.inputs.declared import added_field
from ...common.models import Frozen
from ...evaluators.rollout.evidence import StageEvidence
from ...evaluators.rollout.state import NOT_STARTED, RolloutState, StageAdvance
from ...scenarios.formats.production.rollout import RolloutPolicy

SEATRIAL = "seatrial"
CHART_POINT = "look"
"""An entry that only records the evidence, for the chart."""


class DecisionEntry(Frozen):
    """One entry in a rollout's log: what happened, who did it, why, and on what evidence."""

    at: float
    what: str
    by: str
    reason: str
    weight: int
    """What the router had last read back."""
    evidence: StageEvidence
    stage: str | None = added_field()
    """The stage that an advance leads to."""


def logged_change(
    policy: RolloutPolicy, old: RolloutState, new: RolloutState, by: str, reason: str, now: float
) -> tuple[RolloutState, list[DecisionEntry]]:
    """Returns the state to store, and the log entries for the change. `reason` is what a person gave for resuming.

    An advance or an ending is logged once the router has answered, so that its entry shows the weight that is
    really there. Until then the state keeps who brought it about.
    """
    entries = []
    has_advanced = new.stage != old.stage
    if has_advanced:
        if old.unlogged_advance:
            entries.append(_advance_entry(policy, old.unlogged_advance, old, now))
        new = replace(new, unlogged_advance=StageAdvance(by, new.reason))
    if new.unlogged_advance and (new.since is not None or new.ending):
        entries.append(_advance_entry(policy, new.unlogged_advance, new, now))
        new = replace(new, unlogged_advance=None)
    if new.ending and not old.ending:
        new = replace(new, ended_by=by)

    events = [*_ending(policy, old, new), *_events(old, new, reason)]
    if not (entries or events or has_advanced):
        events = list(_weight_change(policy, old, new)) or _chart_point(old, new)
    for what, why in events:
        author = (new.ended_by or by) if what == new.ending else by
        evidence = new.led_here if has_advanced else new.evidence
        entries.append(
            DecisionEntry(at=now, what=what, by=author, reason=why, weight=new.live_weight, evidence=evidence)
        )
    return new, entries


def _advance_entry(policy: RolloutPolicy, advance: StageAdvance, state: RolloutState, now: float) -> DecisionEntry:
    stage = policy.ladder[state.stage]
    untaken = "" if state.live_weight == stage.weight else f"; the router has not taken {stage.weight}%"
    return DecisionEntry(
        at=now,
        what="advanced",
        by=advance.by,
        reason=advance.reason + untaken,
        weight=state.live_weight,
        evidence=state.led_here,
        stage=str(stage),
    )


def _ending(policy: RolloutPolicy, old: RolloutState, new: RolloutState) -> Iterator[tuple[str, str]]:
    if new.ending and new.phase(policy) == new.ending != old.phase(policy):
        yield new.ending, new.reason + ("; the router has not followed" if new.router_error else "")


def _weight_change(policy: RolloutPolicy, old: RolloutState, new: RolloutState) -> Iterator[tuple[str, str]]:
    """Yields an entry for a change in what the router reads back, where no other entry shows it."""
    before, after, wanted = old.live_weight, new.live_weight, new.weight(policy)
    if before == after or old.ending != new.ending:
        return
    has_a_stage = new.stage != NOT_STARTED and not new.ending
    if has_a_stage and after > max(before, wanted):
        yield "alert", f"somebody else raised its weight in the router from {before}% to {after}%"
    elif has_a_stage and before > after == wanted:
        yield "put_back", f"its weight in the router was put back from {before}% to {after}%"
    else:
        yield "read_back", f"its weight in the router went from {before}% to {after}%"


def _troubles_and_recoveries(old: RolloutState, new: RolloutState) -> Iterator[tuple[str, str]]:
    if new.router_error and not old.router_error:
        yield "alert", f"the router is failing: {new.router_error}"
    elif old.router_error and not new.router_error:
        yield "recovered", "the router answers again"
    for part, text in new.troubles.items():
        if part not in old.troubles:
            yield "alert", text
    for part, text in old.troubles.items():
        if part not in new.troubles:
            yield "recovered", f"this is over: {text}"
    for kind, text in new.ignored.items():
        if kind not in old.ignored:
            yield "alert", text


def _events(old: RolloutState, new: RolloutState, reason: str) -> Iterator[tuple[str, str]]:
    if new.lowered is not None and old.lowered is None:
        yield "alert", new.pause_reason
    elif (new.paused, new.pause_reason) != (old.paused, old.pause_reason):
        yield ("paused", new.pause_reason) if new.paused else ("resumed", reason)
    yield from _troubles_and_recoveries(old, new)
    # The figures in a budget's alert move with every look.
    if new.alert and new.alert != old.alert and not (new.over_budget and old.over_budget):
        yield "alert", new.alert
    elif new.cleared and not old.cleared:
        yield "cleared", new.reason


def _chart_point(old: RolloutState, new: RolloutState) -> list[tuple[str, str]]:
    """The chart gets a point each time that the evidence has grown by about a tenth."""
    grown = [int(10 * math.log1p(state.evidence.candidate_conversations)) for state in (old, new)]
    return [(CHART_POINT, "")] if grown[0] != grown[1] else []
