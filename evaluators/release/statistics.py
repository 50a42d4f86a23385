"""Intervals, tests and sample sizes. NumPy loads only when needed, as it slows a command's start."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from statistics import NormalDist
from typing import NamedTuple

from .distributions import at_most_heads, beta_quantile, student_quantile

RESAMPLES, BATCH = 4000, 100

Clusters = Counter[tuple[float, float]]
"""How many scenarios have each (numerator, denominator). The scenario is the unit that is sampled."""


class Interval(NamedTuple):
    """The two ends of a confidence interval."""

    low: float
    high: float


def wilson(hits: float, n: float, alpha: float = 0.05) -> Interval:
    z, rate = NormalDist().inv_cdf(1 - alpha / 2), hits / n
    centre = (rate + z * z / (2 * n)) / (1 + z * z / n)
    half = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    return Interval(0.0 if hits == 0 else centre - half, 1.0 if hits == n else centre + half)


def clopper_pearson(hits: int, n: int, tail: float) -> Interval:
    return Interval(_lowest_rate(hits, n, tail), _highest_rate(hits, n, tail))


def _lowest_rate(hits: int, n: int, tail: float) -> float:
    return beta_quantile(tail, hits, n - hits + 1) if hits else 0.0


def _highest_rate(hits: int, n: int, tail: float) -> float:
    return beta_quantile(1 - tail, hits + 1, n - hits) if hits < n else 1.0


def bootstrap(clusters: Clusters, alpha: float = 0.05) -> Interval:
    """A ratio's percentile interval over resampled scenarios, its tails set by Student's t for small samples."""
    import numpy as np

    kinds, n = sorted(clusters), clusters.total()
    if n < 2:
        return Interval(-math.inf, math.inf)
    shares, totals, random = (
        np.array([clusters[kind] / n for kind in kinds]),
        np.array(kinds),
        np.random.default_rng(0),
    )
    batches = (random.multinomial(n, shares, BATCH) @ totals for _ in range(RESAMPLES // BATCH))
    numerators, denominators = np.concatenate(list(batches)).T
    ratios = np.divide(numerators, denominators, out=np.full(RESAMPLES, math.inf), where=denominators > 0)
    tail = NormalDist().cdf(math.sqrt(n / (n - 1)) * student_quantile(alpha / 2, n - 1))
    return Interval(*map(float, np.quantile(ratios, [tail, 1 - tail], method="nearest")))


def clustered(clusters: Clusters, alpha: float = 0.05, bounds: Interval = Interval(0, 1)) -> Interval:  # noqa: B008
    """The bootstrap, widened for scenarios unlike any in the sample, which resampling cannot produce.

    So 1,000 passes of one scenario say what one pass says, and no more.
    """
    n = clusters.total()
    value = sum(top * k for (top, _), k in clusters.items()) / sum(bottom * k for (_, bottom), k in clusters.items())
    unseen = wilson(0, n, alpha).high
    seen = bootstrap(clusters, alpha) if len(clusters) > 1 else Interval(value, value)
    low, high = value - unseen * (value - bounds.low), value + unseen * (bounds.high - value)
    return Interval(max(bounds.low, min(seen.low, low)), min(bounds.high, max(seen.high, high)))


def pass_k(passes: int, trials: int, k: int) -> float:
    """The chance that k of a scenario's trials, drawn without replacement, all pass."""
    return math.comb(passes, k) / math.comb(trials, k)


def zero_failure_bound(n: int, alpha: float = 0.05) -> float:
    return float(1 - alpha ** (1 / n))


def runs_for_bound(bound: float, alpha: float = 0.05) -> int:
    """How many runs without a failure put the failure rate under a bound."""
    return math.ceil(math.log(alpha) / math.log1p(-bound))


def fewest(enough: Callable[[int], bool], most: int = 10_000_000) -> int | None:
    """The least sample size that is enough, given that more never hurts."""
    return bisect_left(range(1, most), True, key=enough) + 1 if enough(most) else None


def paired_interval(gains: int, losses: int, n: int, alpha: float = 0.05) -> Interval:
    gained, lost = clopper_pearson(gains, n, alpha / 4), clopper_pearson(losses, n, alpha / 4)
    return Interval(gained.low - lost.high, gained.high - lost.low)


def mcnemar(gains: int, losses: int) -> float:
    """The exact two-sided p-value."""
    return min(1.0, 2 * at_most_heads(min(gains, losses), gains + losses))


def power_of_pairs(n: int, margin: float, flips: float, alpha: float) -> float:
    """The chance that n pairs of equal agents, which differ on a share `flips` of scenarios, show non-inferiority."""
    import numpy as np

    draws = np.random.default_rng(0).multinomial(n, [flips / 2, flips / 2, 1 - flips], RESAMPLES)
    gained = cache(partial(_lowest_rate, n=n, tail=alpha / 4))
    lost = cache(partial(_highest_rate, n=n, tail=alpha / 4))

    def shown(group: list[list[int]]) -> int:
        """Counts the draws that show it. Intervals are slow, so a group's extremes settle it wherever they can."""
        gains, losses = zip(*group, strict=True)
        if gained(min(gains)) - lost(max(losses)) >= -margin:
            return len(group)
        if gained(max(gains)) - lost(min(losses)) < -margin:
            return 0
        wider = 0 if max(gains) - min(gains) >= max(losses) - min(losses) else 1
        ordered = sorted(group, key=itemgetter(wider))
        half = len(ordered) // 2
        return shown(ordered[:half]) + shown(ordered[half:])

    return shown(draws[:, :2].tolist()) / RESAMPLES


def percentile(ordered: Sequence[float], share: float, alpha: float = 0.05) -> tuple[float, Interval]:
    """The nearest rank, with the order statistics that bracket it. An end that the sample cannot give is infinite."""
    n = len(ordered)
    reach = NormalDist().inv_cdf(1 - alpha / 2) * math.sqrt(n * share * (1 - share))
    below, above = math.floor(n * share - reach), math.ceil(n * share + reach) + 1
    interval = Interval(ordered[below - 1] if below >= 1 else 0.0, ordered[above - 1] if above <= n else math.inf)
    return ordered[max(math.ceil(n * share), 1) - 1], interval


def kappa(both_pass: int, both_fail: int, false_pass: int, false_reject: int) -> float | None:
    """Cohen's kappa, which is undefined where both sides always give the same one answer."""
    n = both_pass + both_fail + false_pass + false_reject
    judged, labelled = (both_pass + false_pass) / n, (both_pass + false_reject) / n
    chance = judged * labelled + (1 - judged) * (1 - labelled)
    return None if chance == 1 else ((both_pass + both_fail) / n - chance) / (1 - chance)


def alpha_at_look(alpha: float, look: int) -> float:
    """The share of alpha for one look of many at a test that is made for one. The shares add up to alpha."""
    return alpha / (max(look, 1) * (max(look, 1) + 1))
