"""Compare two evaluations, paired by scenario."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from statistics import fmean
from typing import NamedTuple

from ...common.formatting import plural
from ...common.models import Frozen
from ...evidence.verdicts import Decision, RunResult
from ...scenarios.formats.profile import About
from .definitions import Contribution
from .statistics import Clusters, Interval, bootstrap, clustered, mcnemar, paired_interval
from .suite.rates import RateTest, Trials
from .suite.scenarios import ComparedScenario

LISTED = 20
MEANINGS = {
    "pass": "the candidate is no worse than the baseline by {:.1%}",
    "fail": "the candidate is worse than the baseline by more than {:.1%}",
    "inconclusive": "the candidate is not shown to be within {:.1%} of the baseline",
}


class Difference(Frozen):
    """The candidate's mean less the baseline's."""

    pairs: int
    delta: float
    low: float | None
    high: float | None


class Comparison(Frozen):
    """The result of a paired non-inferiority test of a candidate against a baseline."""

    pairs: int
    gains: int
    losses: int
    delta: float | None
    low: float | None
    high: float | None
    p_value: float
    verdict: Decision
    """`pass` where the candidate is shown to be no worse by the margin, `fail` where it is shown to be."""
    margin: float
    alpha: float
    method: str
    unpaired: int
    baseline_unjudged: float
    """The share of the baseline that could not be judged. A pass must hold even if all of that was good."""
    lost: tuple[str, ...]
    slices: dict[str, Difference]
    latency: Difference | None
    cost: Difference | None
    warnings: tuple[str, ...]
    level: str = "run"
    """The level on which the figures are, or `run` for the whole verdict."""
    about: About = "requests"
    """Whether it speaks of requests like these scenarios, or of this very suite."""
    broken: tuple[ComparedScenario, ...] = ()
    flaky: tuple[ComparedScenario, ...] = ()

    @property
    def meaning(self) -> str:
        where = "in whole runs" if self.level == "run" else f"at the {self.level} level"
        if self.about == "requests":
            return f"{MEANINGS[self.verdict].format(self.margin)}, {where}"
        worse = self.verdict is Decision.FAIL
        meaning = "the candidate is worse than the baseline" if worse else MEANINGS[self.verdict].format(self.margin)
        return f"on these scenarios, {meaning}, {where}"


class Summary(NamedTuple):
    """The averages over one scenario's trials."""

    rate: float
    trials: int
    seconds: float | None
    cost: float | None
    tags: tuple[str, ...]
    unjudged: float
    cluster: str


def compare(
    baseline: Iterable[RunResult], candidate: Iterable[RunResult], good: Contribution, margin: float, alpha: float
) -> Comparison:
    """Tests whether the candidate is no worse by the margin. Both sides' runs must come grouped by scenario."""
    before, after = dict(_summaries(baseline, good)), dict(_summaries(candidate, good))
    pairs = {name: (before[name], summary) for name, summary in after.items() if name in before}
    deltas = {name: new.rate - old.rate for name, (old, new) in pairs.items()}
    gains, losses, n = sum(d > 0 for d in deltas.values()), sum(d < 0 for d in deltas.values()), len(pairs)
    clusters = _clusters((new.cluster, deltas[name]) for name, (_, new) in pairs.items())
    single = clusters.total() == n and all(old.trials == new.trials == 1 for old, new in pairs.values())
    low = high = delta = None
    if n:
        delta = math.fsum(deltas.values()) / n
        low, high = paired_interval(gains, losses, n, alpha) if single else clustered(clusters, alpha, Interval(-1, 1))
    by_tag = defaultdict(list)
    for name, (_, new) in pairs.items():
        for tag in new.tags:
            by_tag[tag].append((new.cluster, deltas[name]))
    slices = {tag: _slice(values, alpha) for tag, values in sorted(by_tag.items())}
    unpaired = len(before.keys() ^ after.keys())
    unjudged = fmean([old.unjudged for old, _ in pairs.values()] or [0])
    shown = low is not None and low - unjudged >= -margin and not before.keys() - after.keys()
    return Comparison(
        pairs=n,
        gains=gains,
        losses=losses,
        delta=delta,
        low=low,
        high=high,
        p_value=mcnemar(
            *(sum(units for (total, _), units in clusters.items() if total * sign > 0) for sign in (1, -1))
        ),
        verdict=Decision.FAIL
        if high is not None and high < -margin
        else Decision.PASS
        if shown
        else Decision.INCONCLUSIVE,
        margin=margin,
        alpha=alpha,
        method="clopper-pearson" if single else "paired bootstrap over scenarios",
        unpaired=unpaired,
        baseline_unjudged=unjudged,
        lost=tuple(name for name, d in deltas.items() if d < 0)[:LISTED],
        slices=slices,
        latency=_paired(pairs.values(), lambda summary: summary.seconds, alpha),
        cost=_paired(pairs.values(), lambda summary: summary.cost, alpha),
        warnings=tuple(_warnings(delta or 0, slices, unpaired)),
    )


def compare_on_the_suite(baseline: Trials, candidate: Trials, good: Contribution, test: RateTest) -> Comparison:
    """Returns a comparison whose interval and verdict are those of the sequential test on these very scenarios."""
    before, after = (dict(_summaries(chain(*side.values()), good)) for side in (baseline, candidate))
    deltas = {name: summary.rate - before[name].rate for name, summary in after.items() if name in before}
    gains, losses = sum(delta > 0 for delta in deltas.values()), sum(delta < 0 for delta in deltas.values())
    differences = test.differences.for_a_failure
    better, worse = (sum(n for difference, n in differences.items() if difference * sign > 0) for sign in (1, -1))
    is_incomplete = test.decision is Decision.PASS and bool(before.keys() - after.keys())
    low, high = test.interval if deltas else (None, None)
    unpaired = len(before.keys() ^ after.keys())
    return Comparison(
        pairs=len(deltas),
        gains=gains,
        losses=losses,
        delta=fmean(deltas.values()) if deltas else None,
        low=low,
        high=high,
        p_value=mcnemar(better, worse),
        verdict=Decision.INCONCLUSIVE if is_incomplete else test.decision,
        margin=test.margin,
        alpha=test.alpha,
        method="a sequential test on paired trials",
        unpaired=unpaired,
        baseline_unjudged=fmean([before[name].unjudged for name in deltas] or [0]),
        lost=tuple(name for name, delta in deltas.items() if delta < 0)[:LISTED],
        slices={},
        latency=None,
        cost=None,
        warnings=tuple(_warnings(0, {}, unpaired)),
        about="suite",
    )


def _summaries(runs: Iterable[RunResult], good: Contribution) -> Iterator[tuple[str, Summary]]:
    for name, group in groupby(runs, key=lambda run: run.scenario):
        trials = list(group)
        hits, counted = map(sum, zip(*map(good, trials), strict=True))
        if counted:
            seconds, cost = _mean([run.seconds for run in trials]), _mean([run.cost for run in trials])
            unjudged = fmean(run.blind and not good(run)[0] for run in trials)
            yield (
                name,
                Summary(
                    hits / counted, int(counted), seconds, cost, trials[0].tags, unjudged, trials[0].cluster or name
                ),
            )


def _mean(values: list[float | None]) -> float | None:
    return None if None in values else fmean(value or 0 for value in values)


def _paired(
    pairs: Iterable[tuple[Summary, Summary]], of: Callable[[Summary], float | None], alpha: float
) -> Difference | None:
    values = [b - a for old, new in pairs if (a := of(old)) is not None and (b := of(new)) is not None]
    return _difference(values, alpha) if values else None


def _clusters(deltas: Iterable[tuple[str, float]]) -> Clusters:
    """Sums the scenarios' differences within each independent unit."""
    units = defaultdict(list)
    for unit, delta in deltas:
        units[unit].append(delta)
    return Counter((math.fsum(each), len(each)) for each in units.values())


def _slice(deltas: list[tuple[str, float]], alpha: float) -> Difference:
    low, high = clustered(_clusters(deltas), alpha, Interval(-1, 1))
    return Difference(pairs=len(deltas), delta=fmean(delta for _, delta in deltas), low=low, high=high)


def _difference(values: list[float], alpha: float) -> Difference:
    low, high = (
        end if math.isfinite(end) else None for end in bootstrap(Counter((float(f"{v:.3g}"), 1) for v in values), alpha)
    )
    return Difference(pairs=len(values), delta=fmean(values), low=low, high=high)


def _warnings(delta: float, slices: dict[str, Difference], unpaired: int) -> Iterator[str]:
    if opposed := [tag for tag, part in slices.items() if part.delta * delta < 0]:
        yield f"the total and these slices move in opposite directions: {', '.join(opposed)}"
    if unpaired:
        yield f"left out, being on one side only: {plural(unpaired, 'scenario')}"
