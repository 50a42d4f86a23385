"""A rollout's log, and which changes of its state go into it."""

import math
from collections.abc import Iterator

from ...common.models import Frozen
from ...evaluators.rollout.evidence import StageEvidence
from ...evaluators.rollout.state import RolloutState
from ...scenarios.formats.rollout import RolloutPolicy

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
    """The weight that an advance asks for. In every other entry it is what the router was known to hold."""
    evidence: StageEvidence


def entries_for(
    policy: RolloutPolicy, old: RolloutState, new: RolloutState, by: str, reason: str, now: float
) -> list[DecisionEntry]:
    """Returns the log entries for a change of state. `reason` is what a person gave for resuming."""
    evidence = new.evidence if new.stage == old.stage else new.led_here
    return [
        DecisionEntry(
            at=now,
            what=what,
            by=(new.ended_by or by) if what == new.ending else by,
            reason=why,
            weight=new.weight(policy) if what == "advanced" else new.live_weight,
            evidence=evidence,
        )
        for what, why in list(_events(policy, old, new, reason)) or _chart_point(old, new)
    ]


def _events(policy: RolloutPolicy, old: RolloutState, new: RolloutState, reason: str) -> Iterator[tuple[str, str]]:
    # An ending is logged once the router has answered, so that its entry shows the weight that is really left.
    if new.ending and new.phase(policy) == new.ending != old.phase(policy):
        yield new.ending, new.reason
    if new.stage != old.stage:
        yield "advanced", new.reason
    if new.lowered is not None and old.lowered is None:
        yield "alert", new.pause_reason
    elif (new.paused, new.pause_reason) != (old.paused, old.pause_reason):
        yield ("paused", new.pause_reason) if new.paused else ("resumed", reason)
    if new.router_error and not old.router_error:
        yield "alert", f"the router is failing: {new.router_error}"
    elif old.router_error and not new.router_error:
        yield "recovered", "the router answers again"
    yield from (("alert", text) for part, text in new.troubles.items() if part not in old.troubles)
    yield from (
        ("recovered", f"this is over: {text}") for part, text in old.troubles.items() if part not in new.troubles
    )
    yield from (("alert", text) for kind, text in new.ignored.items() if kind not in old.ignored)
    # The figures in a budget's alert move with every look.
    if new.alert and new.alert != old.alert and not (new.over_budget and old.over_budget):
        yield "alert", new.alert
    elif new.cleared and not old.cleared:
        yield "cleared", new.reason


def _chart_point(old: RolloutState, new: RolloutState) -> list[tuple[str, str]]:
    """The chart gets a point each time that the evidence has grown by about a tenth."""
    grown = [int(10 * math.log1p(state.evidence.candidate_conversations)) for state in (old, new)]
    return [(CHART_POINT, "")] if grown[0] != grown[1] else []
