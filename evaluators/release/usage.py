"""Compares what two agents spend on the same scenarios: cost, tokens, calls and time."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...evidence.verdicts import RunResult
from .definitions import METRICS, RATES, Percentile, Ratio
from .distributions import student_quantile
from .metrics import FEWEST_FOR_PERCENTILE
from .statistics import Interval

if TYPE_CHECKING:
    from numpy.typing import NDArray

RESAMPLES = 400
FEWEST_IN_THE_TAIL = 3

PairedRuns = tuple[Sequence[RunResult], Sequence[RunResult]]
"""One independent unit: the baseline's runs and the candidate's."""


class UsageRatio(NamedTuple):
    """A metric on both sides, and the interval for the candidate's over the baseline's."""

    baseline: float
    candidate: float
    interval: Interval

    @property
    def ratio(self) -> float:
        return self.candidate / self.baseline


def is_usage(name: str) -> bool:
    """A plug-in's metric that is no rate is a ratio, which its name tells without loading it."""
    if name in METRICS.own:
        return type(METRICS.own[name]) in (Ratio, Percentile)
    return name in METRICS and name not in RATES


def unknown_usage(name: str, units: Sequence[PairedRuns]) -> str | None:
    """Returns why a metric cannot be compared, if some run does not say what it used."""
    runs = [run for unit in units for side in unit for run in side]
    if not runs:
        return "no scenario is on both sides"
    if name.startswith("cost") and any(run.cost is None for run in runs):
        return "some runs have no known price"
    if isinstance(METRICS[name], Percentile) and any(run.seconds is None for run in runs):
        return "some runs were cut off, and have no time"
    return None


def fewest_runs(name: str) -> int:
    """Returns how many runs each side needs before an interval for the metric can be trusted."""
    metric = METRICS[name]
    if isinstance(metric, Percentile):
        return max(FEWEST_FOR_PERCENTILE, round(FEWEST_IN_THE_TAIL / (1 - metric.share)))
    return 2


def usage_ratio(name: str, units: Sequence[PairedRuns], alpha: float) -> UsageRatio | None:
    """Returns None where a side has no value above zero.

    The interval is Student's, around the logarithm of the ratio, with its standard error from resampling the units.
    """
    import numpy as np

    n = len(units)
    weights = np.vstack([np.ones(n), np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)])
    old, new = (np.array(_values(name, [unit[side] for unit in units], weights)) for side in (0, 1))
    if not (0 < old[0] < math.inf and 0 < new[0] < math.inf):
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(new / old)
    reach = math.inf
    if n > 1 and np.isfinite(logs).all():
        error = float(np.std(logs[1:])) * math.sqrt(n / (n - 1))
        reach = error * student_quantile(1 - alpha / 2, n - 1)
    ratio, spread = float(new[0] / old[0]), math.exp(min(reach, 700))
    return UsageRatio(float(old[0]), float(new[0]), Interval(ratio / spread, ratio * spread))


def _values(name: str, units: list[Sequence[RunResult]], weights: "NDArray[Any]") -> list[float]:
    """Returns one side's metric under each weighting of the units. A unit counts the same however many runs it has."""
    import numpy as np

    metric = METRICS[name]
    if isinstance(metric, Ratio):
        totals = weights @ np.array([np.mean([metric.contribution(run) for run in unit], axis=0) for unit in units])
        return [top / bottom if bottom else math.inf for top, bottom in totals.tolist()]
    assert isinstance(metric, Percentile)
    timed = sorted((run.seconds or 0, position, 1 / len(unit)) for position, unit in enumerate(units) for run in unit)
    seconds, positions, shares = map(np.array, zip(*timed, strict=True))
    reached = (np.cumsum(each[positions] * shares) for each in weights)
    return [float(seconds[np.searchsorted(each, metric.share * each[-1] * (1 - 1e-12))]) for each in reached]
