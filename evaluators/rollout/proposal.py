"""Proposes stages and a margin that fit the traffic and the time that there is, and says what they could miss."""

import math
from collections.abc import Iterator
from itertools import product

from ...common.formatting import format_duration, format_number
from ...scenarios.formats.production.rollout import RolloutPolicy, Stage, per_second
from .outlook import USUAL_FAILURES
from .simulation import conversations_needed, seconds_for, simulate

MARGINS = (0.05, 0.075, 0.1, 0.15, 0.2, 0.25)
LADDERS = (
    (Stage(weight=25), Stage(weight=50)),
    (Stage(weight=10, guard_only=True), Stage(weight=50)),
    (Stage(weight=25, guard_only=True), Stage(weight=50)),
    (Stage(weight=50),),
)
"""The most cautious comes first. An even split decides soonest."""
SMALL_WINDOW = 20
HOUR, SIMULATED = 3600, 200
DISASTER = 0.5
LONGEST_STAGE = 10
"""A simulated stage gets at most this many times the conversations that it needs, or heavy traffic would take hours."""


def proposal(policy: RolloutPolicy) -> Iterator[str]:
    """Yields lines on whether the rollout fits `finish_within`, and on what would."""
    if not (policy.finish_within and policy.expected_traffic) or policy.on_probes_alone:
        return
    rate, within = per_second(policy.expected_traffic), format_duration(policy.finish_within)
    own = sum(_durations(policy, rate))
    if own <= policy.finish_within:
        times_out = policy.on_timeout == "roll_back" and max(_durations(policy, rate)) > policy.inconclusive_timeout
        condition = (
            f", but only with inconclusive_timeout: {format_number(_timeout(policy, rate) / HOUR)}h"
            if times_out
            else ""
        )
        yield f"an equal candidate nearly always finishes within {within}{condition}"
        yield from _what_is_left_out(policy)
        return
    yield f"warning: it may take {format_duration(_whole_hours(own))}, where there is {within}"
    fitting = (each for each in _alternatives(policy) if sum(_durations(each, rate)) <= policy.finish_within)
    proposed = next(fitting, None)
    if proposed is None:
        yield f"no margin up to {MARGINS[-1]:g} fits; allow more time, or add `probes`"
        return

    timeout = _timeout(proposed, rate)
    proposed = proposed.model_copy(update={"inconclusive_timeout": timeout})
    stages = ", ".join(map(_as_written, proposed.ladder))
    margin, hours = format_number(proposed.margin), format_number(timeout / HOUR)
    others = f"margin: {margin}, window: {proposed.window}, inconclusive_timeout: {hours}h"
    yield f"this fits: stages: [{stages}], {others}"
    yield from _what_it_could_miss(proposed, rate)
    yield from _what_is_left_out(policy)


def _timeout(policy: RolloutPolicy, rate: float) -> float:
    return max(_whole_hours(2 * max(_durations(policy, rate))), policy.inconclusive_timeout)


def _what_is_left_out(policy: RolloutPolicy) -> Iterator[str]:
    if policy.signals:
        yield "that leaves out the declared signals, which may need more conversations than failures do"


def _alternatives(policy: RolloutPolicy) -> Iterator[RolloutPolicy]:
    """Yields the narrowest margins first. A shadow stage stays, and so does the need for an approval."""
    margins = [policy.margin, *(margin for margin in MARGINS if margin > policy.margin)]
    shadow = tuple(stage for stage in policy.stages if not stage.weight)
    approval = any(stage.approval for stage in policy.stages if stage.weight)
    ladders = [policy.stages]
    for *first, last in LADDERS:
        ladders.append((*shadow, *first, last.model_copy(update={"approval": approval})))
    written = policy.model_dump(by_alias=True)
    for margin, stages, window in product(margins, ladders, (policy.window, min(policy.window, SMALL_WINDOW))):
        yield RolloutPolicy.model_validate(written | {"margin": margin, "stages": stages, "window": window})


def _durations(policy: RolloutPolicy, rate: float) -> list[float]:
    """Returns the time in which nine equal candidates in ten finish each stage."""
    return [seconds_for(policy, conversations_needed(policy, stage)[1], rate) for stage in policy.ladder]


def _what_it_could_miss(policy: RolloutPolicy, rate: float) -> Iterator[str]:
    most = max(conversations_needed(policy, stage)[1] for stage in policy.ladder)
    rate = min(rate, LONGEST_STAGE * most / policy.inconclusive_timeout)
    shares = []
    for worse_by in (policy.margin / 2, policy.margin):
        promoted = simulate(policy, rate, USUAL_FAILURES, USUAL_FAILURES + worse_by, SIMULATED).promoted
        shares.append(f"{promoted:.0%} of candidates that fail {USUAL_FAILURES + worse_by:.1%}")
    yield f"against a control that fails {USUAL_FAILURES:.0%}, that would promote {', and '.join(shares)}"
    exposed = simulate(policy, rate, USUAL_FAILURES, DISASTER, SIMULATED).failures_exposed
    yield f"one that fails {DISASTER:.0%} would fail about {exposed:,.0f} conversations before it is stopped"


def _as_written(stage: Stage) -> str:
    flags = [f"{name}: true" for name in ("guard_only", "approval") if getattr(stage, name)]
    weight = str(stage.weight or "shadow")
    return f"{{weight: {weight}, {', '.join(flags)}}}" if flags else weight


def _whole_hours(seconds: float) -> float:
    return HOUR * math.ceil(seconds / HOUR)
