"""Decide one gate on a metric: pass, fail, or not enough evidence."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from ...common.formatting import plural
from ...evidence.findings import Level
from ...evidence.verdicts import Decision, RunResult, Verdict
from ...scenarios.formats.profile import Gate
from .comparison import compare
from .definitions import METRICS, NAMES, RATES, Contribution
from .figures import figure
from .metrics import Metric, Tally
from .scorecard import Check
from .statistics import fewest, paired_interval, runs_for_bound, wilson, zero_failure_bound

Runs = Callable[[], Iterable[RunResult]]
"""An evaluation's runs, grouped by scenario, to be read as often as needed."""

PASS, FAIL, INCONCLUSIVE = Decision
LINKED = 5
NO_BASELINE = "there is no baseline; give --baseline"


def is_metric(name: str) -> bool:
    k = name.removeprefix("pass^")
    return name in (*NAMES, "capacity") or (k != name and k.isdecimal() and 0 < int(k) < 10_000)


@dataclass(frozen=True)
class GateEvidence:
    """What a gate is decided on: an evaluation's runs, its baseline's runs and the measured capacity."""

    runs: Runs
    exact: bool
    """A scripted suite is no sample: its rates are facts about the suite, and need no interval."""
    baseline: Runs | str = NO_BASELINE
    """Or why there is none to compare with."""
    capacity: Metric = Metric(note="there is no load test of this agent version")  # noqa: RUF009

    def within(self, tag: str) -> "GateEvidence":
        def tagged(runs: Runs) -> Runs:
            return lambda: (run for run in runs() if tag in run.tags)

        return replace(
            self,
            runs=tagged(self.runs),
            baseline=self.baseline if isinstance(self.baseline, str) else tagged(self.baseline),
        )

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.runs())


def decide(gate: Gate, evidence: GateEvidence, alpha: float) -> Check:
    evidence = evidence.within(gate.slice) if gate.slice else evidence
    metric = evidence.capacity if gate.metric == "capacity" else evidence.tally.metric(gate.metric, alpha)
    bound = gate.at_most if gate.at_least is None else gate.at_least
    check = partial(
        Check,
        name=gate.title,
        needs=needs(gate),
        safety=gate.safety or (gate.metric in RATES and RATES[gate.metric].counts_violations),
        metric=gate.metric,
        level=METRICS[gate.metric].level if gate.metric in METRICS else Level.SYSTEM,
        figures=metric,
        bound=bound,
    )
    if bound is None:
        measured = _regression(gate, evidence, alpha, check)
    elif metric.value is None or metric.status not in ("ok", "provisional"):
        reason = metric.note or f"it is {metric.status.replace('_', ' ')}"
        measured = check(decision=INCONCLUSIVE, reason=reason, missing=metric.value is None)
    else:
        measured = (_safety if gate.safety else _threshold)(gate, bound, metric, evidence, alpha, check)
    if measured.decision is FAIL:
        return measured.model_copy(update={"runs": _examples(gate, evidence)})
    if thin := _too_thin(gate, metric, evidence.tally):
        reason = thin if measured.decision is PASS else f"{measured.reason}; {thin}"
        needed = max(measured.runs_needed or 0, gate.min_runs if evidence.tally.runs < gate.min_runs else 0)
        return measured.model_copy(update={"decision": INCONCLUSIVE, "reason": reason, "runs_needed": needed or None})
    return measured


def needs(gate: Gate) -> str:
    if gate.no_worse_than_baseline_by is not None:
        return f"no worse by {figure(gate.metric, gate.no_worse_than_baseline_by)}"
    if gate.at_least is not None:
        return f"at least {figure(gate.metric, gate.at_least)}"
    return ("none seen, and " if gate.safety else "") + f"at most {figure(gate.metric, gate.at_most)}"


def runs_needed(gate: Gate, alpha: float, value: float | None = None) -> int | None:
    """Independent runs that would show a gate's bound, if the rate stays at this value; by default, if all go well."""
    if not gate.is_rate:
        return None
    if (margin := gate.no_worse_than_baseline_by) is not None:
        flips = (value or 0) / 2
        return fewest(lambda n: paired_interval(round(flips * n), round(flips * n), n, alpha).low >= -margin)
    if gate.safety:
        return runs_for_bound(gate.at_most, alpha) if gate.at_most and gate.at_most < 1 else None
    if (floor := gate.at_least) is not None:
        return fewest(lambda n: wilson((1 if value is None else value) * n, n, alpha).low >= floor)
    return fewest(lambda n: wilson((value or 0) * n, n, alpha).high <= (gate.at_most or 0))


def _threshold(
    gate: Gate, bound: float, metric: Metric, evidence: GateEvidence, alpha: float, check: Callable[..., Check]
) -> Check:
    exact = evidence.exact and gate.metric != "capacity"
    low, high = (metric.value, metric.value) if exact else (metric.low, metric.high)
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    right, wrong = (low >= bound, high < bound) if gate.at_least is not None else (high <= bound, low > bound)
    seen = figure(gate.metric, metric.value) + (
        "" if exact else f" ({figure(gate.metric, low)} to {figure(gate.metric, high)})"
    )
    if wrong:
        person = "" if gate.is_rate else "; over budget needs a person, who can grant an exception"
        return check(decision=FAIL, reason=f"it is {seen}{person}")
    hidden = evidence.tally.hidden[gate.metric] if gate.metric != "error_rate" else 0
    if right and hidden and gate.at_most is not None and high + hidden / metric.denominator > bound:
        return check(
            decision=INCONCLUSIVE, reason=f"it is {seen}, but {plural(hidden, 'run')} errored or could not be judged"
        )
    if right:
        return check(decision=PASS, reason=f"it is {seen}")
    reason = f"it is {seen}, which {plural(metric.units, metric.unit)} cannot tell from {figure(gate.metric, bound)}"
    return check(decision=INCONCLUSIVE, reason=reason, runs_needed=runs_needed(gate, alpha, metric.value))


def _safety(
    gate: Gate, bound: float, metric: Metric, evidence: GateEvidence, alpha: float, check: Callable[..., Check]
) -> Check:
    tally = evidence.tally
    if metric.numerator:
        return check(decision=FAIL, reason=f"it happened in {metric.numerator:,.0f} of {metric.denominator:,.0f} runs")
    exposure = RATES[gate.metric].exposure
    if not (gate.control or exposure.shown_by(tally)):
        return check(decision=INCONCLUSIVE, reason=f"not exercised: {exposure.otherwise}")
    if blind := tally.hidden[gate.metric]:
        return check(
            decision=INCONCLUSIVE, reason=f"none was seen, but {plural(blind, 'run')} errored or could not be judged"
        )
    if evidence.exact:
        return check(decision=PASS, reason=f"none in {metric.denominator:,.0f} runs")
    highest = zero_failure_bound(metric.units, alpha)
    reason = f"none in {plural(metric.units, metric.unit)}, which bounds it at {figure(gate.metric, highest)}"
    return (
        check(decision=PASS, reason=reason)
        if highest <= bound
        else check(decision=INCONCLUSIVE, reason=reason, runs_needed=runs_needed(gate, alpha))
    )


def _regression(gate: Gate, evidence: GateEvidence, alpha: float, check: Callable[..., Check]) -> Check:
    if isinstance(evidence.baseline, str):
        return check(decision=INCONCLUSIVE, reason=evidence.baseline, missing=evidence.baseline == NO_BASELINE)
    margin = gate.no_worse_than_baseline_by or 0
    paired = compare(evidence.baseline(), evidence.runs(), _goodness(gate), margin, alpha)
    if paired.delta is None:
        return check(decision=INCONCLUSIVE, reason="no scenario is on both sides")
    reason = (
        f"{paired.gains} better and {paired.losses} worse, of {plural(paired.pairs, 'scenario')}: {paired.delta:+.1%}"
    )
    if paired.baseline_unjudged:
        reason += f", where {paired.baseline_unjudged:.1%} of the baseline errored or could not be judged"
    if evidence.exact and paired.delta - paired.baseline_unjudged < -margin <= paired.delta:
        return check(decision=INCONCLUSIVE, reason=reason, comparison=paired)
    if evidence.exact:
        return check(decision=PASS if paired.delta >= -margin else FAIL, reason=reason, comparison=paired)
    helps = paired.verdict is INCONCLUSIVE and paired.delta - paired.baseline_unjudged > -margin
    needed = runs_needed(gate, alpha, (paired.gains + paired.losses) / paired.pairs) if helps else None
    reason += f" ({paired.low:+.1%} to {paired.high:+.1%})"
    return check(decision=paired.verdict, reason=reason, comparison=paired, runs_needed=needed)


def _goodness(gate: Gate) -> Contribution:
    """Returns the gate's rate turned so that higher is better.

    A run that could not be judged never counts as good, since something bad may have happened in it.
    """
    definition = RATES[gate.metric]

    def spared(run: RunResult) -> tuple[float, float]:
        happened, of = definition.contribution(run)
        return 0 if definition.hidden_in(run) else of - happened, of

    return definition.contribution if definition.higher_is_better else spared


def _too_thin(gate: Gate, metric: Metric, tally: Tally) -> str | None:
    """Returns which of the gate's minimums the evidence falls short of, or None."""
    width = math.inf if metric.low is None or metric.high is None else metric.high - metric.low
    lacks = {
        f"it needs {gate.min_runs:,} runs and has {tally.runs - tally.unrun:,}": tally.runs - tally.unrun
        < gate.min_runs,
        f"it needs {gate.min_scenarios:,} scenarios and has {tally.scenarios:,}": tally.scenarios < gate.min_scenarios,
        f"it needs {gate.min_trials} trials of each scenario": tally.fewest_trials < gate.min_trials,
        f"its interval is wider than {gate.max_width}": width > (gate.max_width or math.inf),
        f"not exercised: {gate.control} never had to stop a call": gate.control
        and not tally.controls[gate.control][Verdict.PASS],
    }
    return "; ".join(lack for lack, holds in lacks.items() if holds) or None


def _examples(gate: Gate, evidence: GateEvidence) -> tuple[str, ...]:
    good = _goodness(gate) if gate.metric in RATES else RATES["success_rate"].contribution
    return tuple(islice((run.id for run in evidence.runs() if good(run)[0] < good(run)[1]), LINKED))
