"""From many runs to metrics, each with its interval. Memory does not grow with the number of scenarios."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Literal

from ...common.formatting import plural
from ...common.models import Frozen
from ...evidence.findings import Code, Finding
from ...evidence.plugins import PluginError
from ...evidence.verdicts import Mode, RunResult, Verdict
from .definitions import DEFINITIONS, METRICS, NAMES, RATES, Percentile, Rate, Ratio, ScenarioMean, passed
from .reader_use import ReaderTotals
from .statistics import Clusters, bootstrap, clustered, pass_k, percentile, wilson

MetricStatus = Literal["ok", "provisional", "not_evaluated", "insufficient_data", "indeterminate", "error"]

MAX_K, MAX_NOTES = 100, 10
FEWEST_FOR_PERCENTILE = 20
OWN_RATIOS = [each for each in DEFINITIONS if isinstance(each, Ratio)]
SCENARIO_MEANS = [each for each in DEFINITIONS if isinstance(each, ScenarioMean)]


class Metric(Frozen):
    """A measured value, with its confidence interval, its sample size and where it came from."""

    value: float | None = None
    status: MetricStatus = "not_evaluated"
    numerator: int | float = 0
    denominator: int | float = 0
    low: float | None = None
    high: float | None = None
    method: str | None = None
    unit: str = "run"
    units: int = 0
    """How many independent units the interval rests on."""
    note: str | None = None
    mode: Mode | None = None
    window: tuple[str, str] | None = None
    versions: dict[str, str] = {}


def rate(clusters: Clusters, alpha: float = 0.05) -> Metric:
    hits, n = _totals(clusters)
    if not n:
        return Metric()
    independent = all(bottom == 1 and top in (0, 1) for top, bottom in clusters)
    low, high = wilson(hits, n, alpha) if independent else clustered(clusters, alpha)
    method, unit = ("wilson", "run") if independent else ("bootstrap over scenarios", "scenario")
    return Metric(
        value=hits / n,
        status="ok",
        numerator=hits,
        denominator=n,
        low=low,
        high=high,
        method=method,
        unit=unit,
        units=clusters.total(),
    )


def _totals(clusters: Clusters) -> tuple[float, float]:
    return sum(top * k for (top, _), k in clusters.items()), sum(bottom * k for (_, bottom), k in clusters.items())


class Warned(Frozen):
    """One kind of warning: how many runs drew it, and the first of them with its finding."""

    runs: int
    run: str
    finding: Finding


@dataclass
class Unit:
    """One independent unit of evidence: a scenario, or all the scenarios that were derived from one."""

    totals: dict[int, tuple[Clusters, float, float]] = field(default_factory=dict)
    """Its numerator and denominator in each set of clusters that it will join."""
    trials: list[tuple[int, int]] = field(default_factory=list)
    """For each of its scenarios, the trials that succeeded and all of them."""

    def add(self, clusters: Clusters, top: float, bottom: float) -> None:
        _, tops, bottoms = self.totals.get(id(clusters), (clusters, 0, 0))
        self.totals[id(clusters)] = clusters, tops + top, bottoms + bottom


class Tally:
    """The running totals of an evaluation, from which every metric is computed.

    It takes runs a scenario at a time, and keeps only how many scenarios came to each pair of totals.
    """

    def __init__(self, runs: Iterable[RunResult] = ()) -> None:
        self.counts = Counter(dict.fromkeys((Verdict.PASS, Verdict.FAIL, Verdict.INDETERMINATE, Verdict.ERROR), 0))
        self.scenarios = self.unrun = self.unpriced = self.timeouts = 0
        self.claims: int = 0
        self.findings: Counter[Code] = Counter()
        self._warned: Counter[Code] = Counter()
        self._first_warning: dict[Code, tuple[str, Finding]] = {}
        self.notes: dict[str, None] = {}
        self.readers = ReaderTotals()
        self.applied: dict[str, bool] = {}
        self.hidden: Counter[str] = Counter()
        """For each rate, the runs that could have counted towards it without our knowing."""
        self.controls: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
        self.clusters: defaultdict[str, Clusters] = defaultdict(Counter)
        self.slices: defaultdict[str, Clusters] = defaultdict(Counter)
        self.risks: defaultdict[str, defaultdict[str, Clusters]] = defaultdict(lambda: defaultdict(Counter))
        self._early: Counter[bool] = Counter()
        self._late: Counter[bool] = Counter()
        self._trials: Counter[tuple[tuple[int, int], ...]] = Counter()
        self.seconds = array("d")
        self.broken: dict[str, str] = {}
        """What went wrong with each plug-in's metric that has no value. It keeps no other metric from having one."""
        self._ratios = [*OWN_RATIOS, *self._added_ratios()]

        related: defaultdict[str, Unit] = defaultdict(Unit)
        for trials in (group for _, group in groupby(runs, key=lambda run: run.scenario)):
            first = next(trials)
            self._add(unit := related[first.cluster] if first.cluster else Unit(), first, trials)
            if not first.cluster:
                self._close(unit)
        for unit in related.values():
            self._close(unit)

    def _added_ratios(self) -> Iterator[Ratio]:
        for name in METRICS.added:
            try:
                metric = METRICS[name]
            except PluginError as error:
                self.broken[name] = str(error)
                continue
            assert isinstance(metric, Ratio)
            yield metric

    def _add(self, unit: Unit, first: RunResult, others: Iterator[RunResult]) -> None:
        """Adds the trials of one scenario, which may be too many to hold."""
        passes, successes = list[bool](), 0
        for run in chain([first], others):
            self._count(run)
            passes.append(passed(run))
            # A transcript's own reward, where it has one, is what pass^k follows.
            successes += passed(run) if run.reward is None else run.reward
            for ratio in self._ratios:
                try:
                    self._contribute(unit, ratio, run)
                except PluginError as error:
                    self.broken.setdefault(ratio.name, str(error))

        for tag in first.tags:
            unit.add(self.slices[tag], sum(passes), len(passes))
        for mean in SCENARIO_MEANS:
            if weight := mean.weight(first):
                unit.add(self.clusters[mean.name], weight * sum(passes) / len(passes), weight)
        if half := len(passes) // 2:
            self._early.update(passes[:half])
            self._late.update(passes[-half:])
        unit.trials.append((successes, len(passes)))

    def _contribute(self, unit: Unit, ratio: Ratio, run: RunResult) -> None:
        top, bottom = ratio.contribution(run)
        if top or bottom:
            unit.add(self.clusters[ratio.name], top, bottom)
        if not isinstance(ratio, Rate):
            return
        if ratio.by_risk and run.guardrail and (top or bottom):
            unit.add(self.risks[run.guardrail.risk][ratio.name], top, bottom)
        if not top and ratio.hidden_in(run):
            self.hidden[ratio.name] += 1

    def _close(self, unit: Unit) -> None:
        self.scenarios += 1
        self._trials[tuple(sorted(unit.trials))] += 1
        for clusters, top, bottom in unit.totals.values():
            clusters[top, bottom] += 1

    def _count(self, run: RunResult) -> None:
        self.counts[run.verdict] += 1
        self.findings.update({finding.code for finding in run.failures})
        warnings = [finding for finding in run.findings if finding.severity == "warn"]
        self._warned.update({finding.code for finding in warnings})
        for finding in warnings:
            self._first_warning.setdefault(finding.code, (run.id, finding))
        self.notes |= dict.fromkeys(run.notes if len(self.notes) < MAX_NOTES else ())
        if run.reader:
            self.readers.add(run.reader)
        self.unrun += run.has(Code.NOT_RUN)
        self.unpriced += run.cost is None
        self.timeouts += run.timed_out
        self.claims += len(run.claims)
        for expectation, applied in run.applied.items():
            self.applied[expectation] = self.applied.get(expectation) or applied
        self.seconds.extend([] if run.seconds is None else [run.seconds])
        for control, verdict in run.controls.items():
            self.controls[control][verdict] += 1

    @property
    def runs(self) -> int:
        return self.counts.total()

    @property
    def blind(self) -> int:
        """The number of runs that errored or could not be judged."""
        return self.counts[Verdict.ERROR] + self.counts[Verdict.INDETERMINATE]

    @property
    def warnings(self) -> list[Warned]:
        """Each kind of warning that any run drew, the commonest first."""
        kinds = [
            Warned(runs=self._warned[code], run=run, finding=finding)
            for code, (run, finding) in self._first_warning.items()
        ]
        return sorted(kinds, key=lambda kind: (-kind.runs, kind.finding.code))

    @property
    def never_applied(self) -> list[str]:
        return [expectation for expectation, applied in self.applied.items() if not applied]

    @property
    def fewest_trials(self) -> int:
        return min((trials for unit in self._trials for _, trials in unit), default=0)

    @property
    def halves_differ(self) -> bool:
        """Whether the scenarios' first trials and their last have intervals that do not meet."""
        if not self._early:
            return False
        early, late = (wilson(half[True], half.total()) for half in (self._early, self._late))
        return early.low > late.high or late.low > early.high

    @property
    def names(self) -> list[str]:
        most = min(max((trials for unit in self._trials for _, trials in unit), default=1), MAX_K)
        return [*NAMES, *METRICS.added, *(f"pass^{k}" for k in range(2, most + 1))]

    def total(self, name: str) -> float:
        """Returns a ratio's numerator, such as all the tokens."""
        return _totals(self.clusters[name])[0]

    def metric(self, name: str, alpha: float = 0.05) -> Metric:
        if name.startswith("pass^"):
            return self._pass_k(int(name.removeprefix("pass^")), alpha)
        if name in self.broken:
            return Metric(status="error", note=self.broken[name])
        match METRICS.get(name):
            case Percentile(share=share, provisional_under=settled):
                return self._percentile(share, settled, alpha)
            case ScenarioMean() if 0 < self.clusters[name].total() < self.scenarios:
                return Metric(status="insufficient_data", note="some scenarios have no weight")
            case Rate(needs_exposure=True, exposure=exposure):
                seen, hidden = rate(self.clusters[name], alpha), self.hidden[name]
                if not (seen.numerator or exposure.shown_by(self)):
                    return Metric(note=exposure.otherwise)
                if not seen.numerator and hidden == seen.denominator:
                    return Metric(status="indeterminate", note="no run could be judged")
                return seen.model_copy(
                    update={"note": f"{plural(hidden, 'run')} could have gone either way" if hidden else None}
                )
            case Ratio() if name not in RATES:
                return self._ratio(name, alpha)
        return rate(self.clusters[name], alpha)

    def _pass_k(self, k: int, alpha: float) -> Metric:
        clusters: Clusters = Counter()
        for scenarios, units in self._trials.items():
            if chances := [pass_k(passes, trials, k) for passes, trials in scenarios if trials >= k]:
                clusters[sum(chances), len(chances)] += units
        fewer = self.scenarios - clusters.total()
        note = f"fewer than {k} trials in {fewer:,} of {self.scenarios:,} scenarios" if fewer else None
        status = "insufficient_data" if fewer else "ok" if clusters else "not_evaluated"
        return rate(clusters, alpha).model_copy(update={"unit": "scenario", "note": note, "status": status})

    def _ratio(self, name: str, alpha: float) -> Metric:
        top, bottom = _totals(clusters := self.clusters[name])
        if name.startswith("cost") and self.unpriced:
            return Metric(status="indeterminate", denominator=bottom, note=f"{self.unpriced} runs have no known price")
        if not bottom:
            return Metric(numerator=top)
        low, high = (
            bootstrap(clusters, alpha)
            if len(clusters) > 1
            else (top / bottom, top / bottom if clusters.total() > 1 else math.inf)
        )
        return Metric(
            value=top / bottom,
            status="ok",
            numerator=top,
            denominator=bottom,
            low=max(low, 0) if math.isfinite(low) else None,
            high=high if math.isfinite(high) else None,
            method="bootstrap over scenarios",
            unit="scenario",
            units=clusters.total(),
        )

    def _percentile(self, share: float, settled: int, alpha: float) -> Metric:
        n, note = len(self.seconds), f"{self.timeouts} runs timed out" if self.timeouts else None
        if n < FEWEST_FOR_PERCENTILE:
            return Metric(status="insufficient_data" if n else "not_evaluated", denominator=n, units=n, note=note)
        value, (low, high) = percentile(sorted(self.seconds), share, alpha)
        return Metric(
            value=value,
            status="ok" if n >= settled else "provisional",
            denominator=n,
            low=low,
            high=high if math.isfinite(high) else None,
            method="order statistics",
            units=n,
            note=note,
        )
