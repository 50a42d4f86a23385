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
    before = dict(_summaries(baseline, good))
    after = dict(_summaries(candidate, good))
    pairs = {name: (before[name], summary) for name, summary in after.items() if name in before}
    deltas = {name: new.rate - old.rate for name, (old, new) in pairs.items()}
    gains, losses = _gains_and_losses((delta, 1) for delta in deltas.values())
    clusters = _clusters((after[name].cluster, delta) for name, delta in deltas.items())
    better_clusters, worse_clusters = _gains_and_losses((total, count) for (total, _), count in clusters.items())
    one_run_each = clusters.total() == len(pairs) and all(old.trials == new.trials == 1 for old, new in pairs.values())
    unjudged = fmean([old.unjudged for old, _ in pairs.values()] or [0])

    low = high = delta = None
    verdict = Decision.INCONCLUSIVE
    if pairs:
        delta = math.fsum(deltas.values()) / len(pairs)
        if one_run_each:
            low, high = paired_interval(gains, losses, len(pairs), alpha)
        else:
            low, high = clustered(clusters, alpha, Interval(-1, 1))
        if high < -margin:
            verdict = Decision.FAIL
        elif low - unjudged >= -margin and before.keys() <= after.keys():
            verdict = Decision.PASS

    slices = _slices(deltas, after, alpha)
    unpaired = len(before.keys() ^ after.keys())
    return Comparison(
        pairs=len(pairs),
        gains=gains,
        losses=losses,
        delta=delta,
        low=low,
        high=high,
        p_value=mcnemar(better_clusters, worse_clusters),
        verdict=verdict,
        margin=margin,
        alpha=alpha,
        method="clopper-pearson" if one_run_each else "paired bootstrap over scenarios",
        unpaired=unpaired,
        baseline_unjudged=unjudged,
        lost=_lost(deltas),
        slices=slices,
        latency=_paired(pairs.values(), lambda summary: summary.seconds, alpha),
        cost=_paired(pairs.values(), lambda summary: summary.cost, alpha),
        warnings=tuple(_warnings(delta or 0, slices, unpaired)),
    )


def compare_on_the_suite(baseline: Trials, candidate: Trials, good: Contribution, test: RateTest) -> Comparison:
    """Returns a comparison whose interval and verdict are those of the sequential test on these very scenarios."""
    before, after = (dict(_summaries(chain(*side.values()), good)) for side in (baseline, candidate))
    deltas = {name: summary.rate - before[name].rate for name, summary in after.items() if name in before}
    gains, losses = _gains_and_losses((delta, 1) for delta in deltas.values())
    better, worse = _gains_and_losses(test.differences.for_a_failure.items())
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
        lost=_lost(deltas),
        slices={},
        latency=None,
        cost=None,
        warnings=tuple(_warnings(0, {}, unpaired)),
        about="suite",
    )


def _gains_and_losses(differences: Iterable[tuple[float, int]]) -> tuple[int, int]:
    """Counts the differences above zero and those below it. Each comes with how often it occurred."""
    gains = losses = 0
    for difference, count in differences:
        if difference > 0:
            gains += count
        elif difference < 0:
            losses += count
    return gains, losses


def _lost(deltas: dict[str, float]) -> tuple[str, ...]:
    return tuple(name for name, delta in deltas.items() if delta < 0)[:LISTED]


def _slices(deltas: dict[str, float], candidate: dict[str, Summary], alpha: float) -> dict[str, Difference]:
    by_tag = defaultdict(list)
    for name, delta in deltas.items():
        for tag in candidate[name].tags:
            by_tag[tag].append((candidate[name].cluster, delta))
    return {tag: _slice(values, alpha) for tag, values in sorted(by_tag.items())}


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
