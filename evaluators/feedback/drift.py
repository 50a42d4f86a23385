"""Tests whether two sets of runs differ in inputs, behaviour or outcomes, and measures error-budget burn.

Drift is a reason to investigate, and never a verdict.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import fmean

from ...common.models import Frozen
from ...evidence.events import Delivery
from ...evidence.verdicts import RunResult, Verdict
from ..release.distributions import mann_whitney

FEWEST, ALPHA = 10, 0.025
FAST_BURN, SHORT_WINDOW = 14.4, 1 / 12
"""At that rate, an hour spends 2% of a month's budget. The short window shows that it is still going on."""


class Shift(Frozen):
    """One feature's mean before and after, and whether the difference is significant."""

    aspect: str
    feature: str
    before: float
    after: float
    p_value: float
    drifted: bool


class Drift(Frozen):
    """The result of testing two sets of runs for drift, feature by feature."""

    drifted: bool | None
    """None where there are too few scenarios or conversations to tell."""
    units: tuple[int, int]
    alpha: float
    shifts: tuple[Shift, ...]


class Burn(Frozen):
    """How fast an error budget is being spent, over a long window and a short one."""

    objective: float
    long: float | None
    short: float | None
    burning: bool | None


def drift(before: Iterable[RunResult], after: Iterable[RunResult], alpha: float = ALPHA) -> Drift:
    """Mann-Whitney on each feature, with Holm's correction, so that alpha bounds a false alarm on any of them."""
    sides = [list(_units(runs)) for runs in (before, after)]
    units = (len(sides[0]), len(sides[1]))
    if min(units) < FEWEST:
        return Drift(drifted=None, units=units, alpha=alpha, shifts=())
    tested = []
    for feature in sorted({feature for side in sides for unit in side for feature in unit}):
        # A tool that a run never called was called no times, but a cost that is unknown is not nothing.
        counted = feature[0] in ("tool mix", "dependencies", "inputs")
        old, new = ([unit.get(feature, 0.0) for unit in side if counted or feature in unit] for side in sides)
        if old and new and len({*old, *new}) > 1:
            tested.append((mann_whitney(old, new), feature, fmean(old), fmean(new)))
    shifts, significant = [], True
    for rank, (p, (aspect, name), old_mean, new_mean) in enumerate(sorted(tested)):
        significant = significant and p <= alpha / (len(tested) - rank)
        shifts.append(
            Shift(aspect=aspect, feature=name, before=old_mean, after=new_mean, p_value=p, drifted=significant)
        )
    return Drift(drifted=any(shift.drifted for shift in shifts), units=units, alpha=alpha, shifts=tuple(shifts))


def _units(runs: Iterable[RunResult]) -> Iterator[dict[tuple[str, str], float]]:
    """Yields each scenario's mean features. Its trials are averaged, since they are not independent."""
    for _, group in groupby(runs, key=lambda run: run.scenario):
        trials, totals = list(group), defaultdict[tuple[str, str], float](float)
        for feature, value in (pair for run in trials for pair in _features(run)):
            totals[feature] += value / len(trials)
        yield {feature: round(value, 9) for feature, value in totals.items()}


def _features(run: RunResult) -> Iterator[tuple[tuple[str, str], float]]:
    yield ("inputs", "words asked"), run.words_asked
    yield from ((("inputs", f"tagged {tag}"), 1) for tag in run.tags)
    yield ("path length", "calls"), len(run.calls)
    yield ("outcomes", "passed"), run.verdict is Verdict.PASS
    for call in run.calls:
        yield ("tool mix", f"calls to {call.tool}"), 1
        yield ("dependencies", f"failed calls to {call.tool}"), call.delivery is not Delivery.DELIVERED
    yield ("cost", "tokens"), run.tokens
    if run.cost is not None:
        yield ("cost", "cost"), run.cost


def burn(objective: float, long: tuple[int, int], short: tuple[int, int], limit: float = FAST_BURN) -> Burn:
    """Returns the burn rates of two windows.

    Each window is (failures, outcomes). A burn of 1 spends the budget exactly as fast as it is allowed to.
    """
    slow, fast = (round(failed / of / (1 - objective), 9) if of else None for failed, of in (long, short))
    burning = None if slow is None or (fast is None and slow >= limit) else min(slow, fast or 0) >= limit
    return Burn(objective=objective, long=slow, short=fast, burning=burning)
