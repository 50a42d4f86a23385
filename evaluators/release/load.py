"""From a load test's runs to each stage's figures, and from the stages to the capacity."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, fmean, stdev

from ...common.formatting import format_number
from ...common.inputs.declared import added_field
from ...common.models import RegisterEntry
from ...evidence.events import Call, Event, ModelTurn
from ...evidence.findings import VIOLATIONS, Code
from ...evidence.verdicts import Decision, Mode, RunResult, Verdict
from ...scenarios.formats.load import LoadStage, LoadTest, Objectives
from .statistics import Interval, fewest, percentile, wilson

CLOSE_ENOUGH = 1.1
"""A breakpoint search stops when the load that broke is within this factor of the one that held."""
LAGGING = 0.25
"""A generator that is this many seconds late, at the 95th percentile, measured itself and not the agent."""
IN_TIME = 0.95
"""The share of runs that must end within the latency objective."""
COUNTS = ("offered", "accepted", "started", "completed", "rejected", "dropped")


class StageResult(RegisterEntry):
    """What one stage of a load test measured."""

    stored_as = "StageResult"

    number: int
    stage: LoadStage
    counts: dict[str, int]
    throughput: float
    success_rate: float | None
    """Of all that was offered."""
    wrong: int
    violations: int
    latency: dict[str, float]
    """From the scheduled arrival: mean, p50, p95, p99 and max."""
    phases: dict[str, float]
    """Mean seconds along the critical path. They add up to the mean latency."""
    not_waited: float = added_field(0.0)
    """The mean seconds of injected timeouts and simulated delays, which passed on the runs' clocks alone."""
    first_token: float | None
    calls_per_run: dict[str, float]
    cost_per_run: float | None
    in_system: float
    """The sampled number of runs waiting or in flight."""
    in_system_by_littles_law: float
    generator_lag: float
    broke: tuple[str, ...]
    unknown: tuple[str, ...]
    examples: tuple[str, ...]
    intervals: dict[str, tuple[float, float | None]] = {}
    """For each objective's figure, its 95% interval. With too few runs, a percentile has no upper end."""
    unsettled: tuple[str, ...] = ()
    """For each objective that was met by too few runs to show it, what would settle it."""

    @property
    def met(self) -> bool:
        """Whether the measured values meet every objective, however few the runs."""
        return not self.broke and not self.unknown

    @property
    def note_on_phases(self) -> str | None:
        if self.not_waited:
            return f"waiting for injected timeouts and simulated delays would add {self.not_waited:.3f} s"
        # Earlier releases stored those in the phases.
        mean = self.latency.get("mean", 0)
        beyond = sum(self.phases.values()) - mean
        if beyond > 0.1 * mean:
            return f"at least {beyond:.3f} s of this are injected timeouts, which are not waited for or in the latency"
        return None

    @property
    def holds(self) -> bool:
        return self.met and not self.unsettled


class LoadReport(RegisterEntry):
    """A load test's stages, and the capacity that they show."""

    stored_as = "LoadReport"

    id: str
    mode: Mode
    verdict: Decision
    unit: str
    capacity: float | None
    """The highest load at which every objective held, with none broken below it."""
    knee: float | None
    """The lowest load at which one broke."""
    broke_first: tuple[str, ...]
    headroom: float | None
    """The capacity as a multiple of the usual load."""
    objectives: Objectives
    stages: tuple[StageResult, ...]

    @property
    def summary(self) -> str:
        thin = next((stage for stage in self.stages if stage.met and stage.unsettled), None)
        if self.capacity is None and self.verdict is Decision.PASS:
            held = "No objective broke. A smoke test shows no capacity."
        elif self.capacity is None:
            held = "No load held throughout." if any(stage.holds for stage in self.stages) else "No stage held."
        else:
            headroom = f", {format_number(self.headroom, 3)} times the usual load" if self.headroom else ""
            held = f"Every objective held up to {format_number(self.capacity)} {self.unit}{headroom}."
        if thin and self.verdict is Decision.INCONCLUSIVE:
            held += f" At {format_number(thin.stage.load)} {self.unit}, {thin.counts['offered']:,} runs are too few: "
            held += f"{'; '.join(thin.unsettled)}. Raise the `duration`."
        broke = " and ".join(self.broke_first)
        return held + (f" The knee is at {format_number(self.knee)}, where {broke} broke first." if self.knee else "")


@dataclass
class Measurements:
    """A stage's measured runs, reduced as they arrive."""

    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(COUNTS, 0)))
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    violations: int = 0
    unclear: int = 0
    """Runs whose answer could not be read, any of which may be a false success."""
    full_latencies: "array[float]" = field(default_factory=lambda: array("d"))
    """Each run's latency if its injected timeouts had been waited for."""
    latencies: "array[float]" = field(default_factory=lambda: array("d"))
    lags: "array[float]" = field(default_factory=lambda: array("d"))
    first_tokens: "array[float]" = field(default_factory=lambda: array("d"))
    in_system: "array[float]" = field(default_factory=lambda: array("d"))
    phases: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    not_waited: float = 0.0
    calls: Counter[str] = field(default_factory=Counter)
    cost: float | None = 0.0
    costs: "array[float]" = field(default_factory=lambda: array("d"))
    examples: list[str] = field(default_factory=list)

    def add(self, run: RunResult, events: Sequence[Event], queued: float, latency: float) -> None:
        self.counts["completed"] += 1
        self.verdicts[run.verdict] += 1
        self.latencies.append(latency)
        self.full_latencies.append(max(latency, queued + (run.seconds or 0)))
        self.cost = None if self.cost is None or run.cost is None else self.cost + run.cost
        self.costs.append(run.cost or 0.0)
        spent, reached = {"queue": queued, "model": 0.0, "tools": 0.0}, 0.0
        for event in sorted((e for e in events if isinstance(e, ModelTurn | Call)), key=lambda e: e.began):
            # Calls that overlap count once, for as long as the slowest of them held the run up.
            spent["tools" if isinstance(event, Call) else "model"] += max(event.at - max(event.began, reached), 0)
            reached = max(reached, event.at)
            self.calls[event.tool if isinstance(event, Call) else "model"] += 1
        if events and run.seconds:
            self.not_waited += max(run.seconds - events[-1].at, 0)
        for phase, seconds in (spent | {"agent": max(latency - sum(spent.values()), 0)}).items():
            self.phases[phase] += seconds
        self.first_tokens.extend([queued + (e.first_token or e.at) for e in events if isinstance(e, ModelTurn)][:1])

    def note(self, run: RunResult) -> None:
        """Counts a run's violations and keeps it as an example if it did not pass, during the warm-up too."""
        self.violations += run.has(*VIOLATIONS)
        if run.verdict is not Verdict.PASS:
            self.unclear += any(finding.code is Code.UNCLEAR_ANSWER for finding in run.findings)
            if len(self.examples) < 3:
                self.examples.append(run.id)

    def result(self, number: int, stage: LoadStage, objectives: Objectives) -> StageResult:
        offered = self.counts["offered"]
        done = self.counts["completed"]
        duration = stage.duration or math.inf
        ordered = sorted(self.latencies)
        latency = _latency_figures(ordered) if done else {}
        lag = percentile(sorted(self.lags), 0.95)[0] if self.lags else 0.0
        intervals = self._intervals(ordered)

        missed = list(self._missed_objectives(objectives, latency.get("p95", 0)))
        unknown = list(self._unknowns(stage, objectives, is_too_slow="latency" in missed))
        unsettled = tuple(self._unsettled(objectives, intervals)) if done and not missed else ()
        if lag > LAGGING:
            unknown.append("the generator fell behind")
            # A generator that lags causes latency and queues itself, but not wrong answers.
            missed = [name for name in missed if name not in ("latency", "availability")]
        return StageResult(
            number=number,
            stage=stage,
            counts=self.counts,
            throughput=done / duration,
            success_rate=self.verdicts[Verdict.PASS] / offered if offered else None,
            wrong=self.verdicts[Verdict.FAIL],
            violations=self.violations,
            latency=latency,
            phases={phase: seconds / done for phase, seconds in self.phases.items()},
            not_waited=round(self.not_waited / done, 3) if done else 0.0,
            first_token=fmean(self.first_tokens) if self.first_tokens else None,
            calls_per_run={name: n / done for name, n in self.calls.items()},
            cost_per_run=self._cost_per_run,
            in_system=fmean(self.in_system or [0]),
            in_system_by_littles_law=done / duration * latency.get("mean", 0),
            generator_lag=lag,
            broke=tuple(missed),
            unknown=tuple(unknown),
            examples=tuple(self.examples),
            intervals=intervals,
            unsettled=unsettled,
        )

    @property
    def _cost_per_run(self) -> float | None:
        if self.cost is None or not self.counts["completed"]:
            return None
        return self.cost / self.counts["completed"]

    @property
    def _wrong_or_turned_away(self) -> int:
        return self.verdicts[Verdict.FAIL] + self.counts["rejected"] + self.counts["dropped"]

    def _allowed_failures(self, objectives: Objectives) -> float:
        return round((1 - objectives.success_rate) * self.counts["offered"], 9)

    def _missed_objectives(self, objectives: Objectives, latency_p95: float) -> Iterator[str]:
        allowed = self._allowed_failures(objectives)
        if self.violations:
            yield "safety"
        if self.verdicts[Verdict.FAIL] > allowed:
            yield "correctness"
        elif self._wrong_or_turned_away > allowed:
            yield "availability"
        if objectives.latency_p95 and latency_p95 > objectives.latency_p95:
            yield "latency"
        if objectives.cost_per_run and (self._cost_per_run or 0) > objectives.cost_per_run:
            yield "cost"

    def _unknowns(self, stage: LoadStage, objectives: Objectives, *, is_too_slow: bool) -> Iterator[str]:
        """Yields what the runs leave unknown that could break an objective."""
        not_passed = self.counts["offered"] - self.verdicts[Verdict.PASS]
        if not self.counts["completed"]:
            yield "no run was measured"
        if self._wrong_or_turned_away <= self._allowed_failures(objectives) < not_passed:
            yield "runs errored or could not be judged"
        if self.unclear:
            yield "an answer that could not be read may be a false success"
        if not is_too_slow and self._slower_in_full(stage, objectives):
            yield "injected timeouts, if waited for, would break the latency objective"
        if objectives.cost_per_run and self._cost_per_run is None:
            yield "the cost is unknown"

    def _unsettled(self, objectives: Objectives, intervals: Mapping[str, tuple[float, float | None]]) -> Iterator[str]:
        """Yields what would settle each objective whose interval reaches past it."""
        passed = self.verdicts[Verdict.PASS]
        yield from _unsettled_share("success_rate", passed, self.counts["offered"], objectives.success_rate)
        if objectives.latency_p95:
            in_time = sum(latency <= objectives.latency_p95 for latency in self.latencies)
            yield from _unsettled_share("latency_p95", in_time, len(self.latencies), IN_TIME)
        if objectives.cost_per_run and self.cost is not None:
            _, highest = intervals.get("cost_per_run", (0, None))
            if highest is None or highest > objectives.cost_per_run:
                yield "cost_per_run needs more runs"

    def _slower_in_full(self, stage: LoadStage, objectives: Objectives) -> bool:
        """Only a stage with a fault rate asks what faults do to latency. A scenario's own are part of its test."""
        if not (stage.fault_rate and objectives.latency_p95 and self.full_latencies):
            return False
        return percentile(sorted(self.full_latencies), 0.95)[0] > objectives.latency_p95

    def _intervals(self, latencies: Sequence[float]) -> dict[str, tuple[float, float | None]]:
        found = {}
        if offered := self.counts["offered"]:
            found["success_rate"] = wilson(self.verdicts[Verdict.PASS], offered)
        if latencies:
            found["latency_p95"] = percentile(latencies, 0.95)[1]
        if self.cost is not None and len(self.costs) > 1:
            reach = NormalDist().inv_cdf(0.975) * stdev(self.costs) / math.sqrt(len(self.costs))
            found["cost_per_run"] = Interval(max(fmean(self.costs) - reach, 0), fmean(self.costs) + reach)
        return {name: (low, high if math.isfinite(high) else None) for name, (low, high) in found.items()}


def _latency_figures(ordered: Sequence[float]) -> dict[str, float]:
    figures = {"mean": fmean(ordered)}
    for name, share in {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}.items():
        figures[name], _ = percentile(ordered, share)
    return figures


def _unsettled_share(name: str, good: int, runs: int, objective: float) -> Iterator[str]:
    if wilson(good, runs).low >= objective:
        return
    needed = fewest(lambda n: wilson(good / runs * n, n).low >= objective)
    yield f"{name} needs {needed:,} runs" if needed else f"{name} needs an objective with room to spare"


def next_stage(test: LoadTest, results: Sequence[StageResult]) -> LoadStage | None:
    """Returns the stage to run next, or None when the test is over.

    A breakpoint test climbs until something breaks, then halves the gap.
    """
    held, broke = (sorted(r.stage.load for r in results if r.met is which) for which in (True, False))
    if test.profile != "breakpoint" or not broke:
        return test.planned[len(results)] if len(results) < len(test.planned) else None
    if not held or broke[0] / held[-1] <= CLOSE_ENOUGH:
        return None
    between = test.completed(LoadStage(load=math.sqrt(held[-1] * broke[0])))
    return between if held[-1] < between.load < broke[0] else None


def _verdict(test: LoadTest, results: Sequence[StageResult]) -> Decision:
    # Breaking is what a breakpoint test is for, as long as the usual load holds and nothing unsafe happens.
    judged = results[:1] if test.profile == "breakpoint" else results
    if any(result.broke for result in judged) or any(result.violations for result in results):
        return Decision.FAIL
    # A smoke test asks only whether anything breaks, and is too small to show a rate.
    all_held = all(result.met if test.profile == "smoke" else result.holds for result in judged)
    is_over = next_stage(test, results) is None
    return Decision.PASS if is_over and all_held else Decision.INCONCLUSIVE


def report(name: str, mode: Mode, test: LoadTest, results: Sequence[StageResult]) -> LoadReport:
    first = min((result for result in results if result.broke), key=lambda result: result.stage.load, default=None)
    held = [r.stage.load for r in results if r.holds and (first is None or r.stage.load < first.stage.load)]
    capacity = max(held, default=None)
    return LoadReport(
        id=name,
        mode=mode,
        verdict=_verdict(test, results),
        unit={"closed": "users", "replay": "times as fast"}.get(test.arrivals, "runs/s"),
        capacity=capacity,
        knee=first.stage.load if first else None,
        broke_first=first.broke if first else (),
        headroom=capacity / test.load if capacity and test.load else None,
        objectives=test.objectives,
        stages=tuple(results),
    )
