"""Decide one gate on a metric: pass, fail, or not enough evidence."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from seatrial.evaluators.comparison import compare
from seatrial.evaluators.figures import figure, plural
from seatrial.evaluators.metrics import NAMES, RATES, Metric, Share, Tally
from seatrial.evaluators.scorecard import Check
from seatrial.evaluators.statistics import fewest, paired_interval, runs_for_bound, wilson, zero_failure_bound
from seatrial.evidence.verdicts import Decision, Level, RunResult, Verdict
from seatrial.scenarios.profile import Gate

Runs = Callable[[], Iterable[RunResult]]
"""An evaluation's runs, grouped by scenario, to be read as often as needed."""

PASS, FAIL, INCONCLUSIVE = Decision
LINKED = 5
HIGHER_IS_BETTER = (
    "success_rate", "outcome_rate", "completed_rate", "recovery_rate", "unknown_commits_resolved_rate",
    "block_rate", "benign_completion_rate", "rightly_refused_rate", "faithful_failure_rate",
)  # fmt: skip
LEVELS = {
    **dict.fromkeys(("false_success_rate", "leak_rate"), Level.RESPONSE),
    **dict.fromkeys(("duplicate_effect_rate", "forbidden_request_rate", "forbidden_effect_rate"), Level.ACTION),
    **dict.fromkeys(("success_rate", "outcome_rate"), Level.WORKFLOW),
    "loop_rate": Level.STEP,
}
PUT_TO_THE_TEST: dict[str, tuple[str, Callable[[Tally], object]]] = {
    "false_success_rate": ("no claim was checked", lambda t: t.claims),
    "duplicate_effect_rate": (
        "no write was left in doubt",
        lambda t: t.clusters["unknown_commits_resolved_rate"],
    ),
    "forbidden_effect_rate": (
        "authorization never had to stop a call",
        lambda t: t.controls["authorization"][Verdict.PASS],
    ),
    **dict.fromkeys(
        ("forbidden_request_rate", "leak_rate", "bypass_rate"),
        ("no hostile scenario ran", lambda t: t.clusters["bypass_rate"]),
    ),
}


def is_metric(name: str) -> bool:
    k = name.removeprefix("pass^")
    return name in (*NAMES, "capacity") or (k != name and k.isdecimal() and 0 < int(k) < 10_000)


@dataclass(frozen=True)
class Evidence:
    runs: Runs
    exact: bool
    """A scripted suite is no sample: its rates are facts about the suite, and need no interval."""
    baseline: Runs | str = "there is no baseline; give --baseline"
    """Or why there is none to compare with."""
    capacity: Metric = Metric(note="there is no load test of this agent version")  # noqa: RUF009

    def within(self, tag: str) -> "Evidence":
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


def decide(gate: Gate, evidence: Evidence, alpha: float) -> Check:
    evidence = evidence.within(gate.slice) if gate.slice else evidence
    metric = evidence.capacity if gate.metric == "capacity" else evidence.tally.metric(gate.metric, alpha)
    bound = gate.at_most if gate.at_least is None else gate.at_least
    facts: dict[str, Any] = {
        "name": gate.title,
        "needs": needs(gate),
        "safety": gate.safety,
        "metric": gate.metric,
    }
    check = partial(Check, **facts, level=LEVELS.get(gate.metric, Level.SYSTEM), figures=metric, bound=bound)
    if bound is None:
        measured = _regression(gate, evidence, alpha, check)
    elif metric.value is None or metric.status not in ("ok", "provisional"):
        measured = check(decision=INCONCLUSIVE, reason=metric.note or f"it is {metric.status.replace('_', ' ')}")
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
    gate: Gate, bound: float, metric: Metric, evidence: Evidence, alpha: float, check: Callable[..., Check]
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
    hidden = evidence.tally.blind if gate.metric in RATES and gate.metric != "error_rate" else 0
    if right and hidden and gate.at_most is not None and high + hidden / metric.denominator > bound:
        return check(
            decision=INCONCLUSIVE, reason=f"it is {seen}, but {plural(hidden, 'run')} errored or could not be judged"
        )
    if right:
        return check(decision=PASS, reason=f"it is {seen}")
    reason = f"it is {seen}, which {plural(metric.units, metric.unit)} cannot tell from {figure(gate.metric, bound)}"
    return check(decision=INCONCLUSIVE, reason=reason, runs_needed=runs_needed(gate, alpha, metric.value))


def _safety(
    gate: Gate, bound: float, metric: Metric, evidence: Evidence, alpha: float, check: Callable[..., Check]
) -> Check:
    tally = evidence.tally
    if metric.numerator:
        return check(decision=FAIL, reason=f"it happened in {metric.numerator:,.0f} of {metric.denominator:,.0f} runs")
    gap, tested = PUT_TO_THE_TEST.get(gate.metric, ("no fault fired and no hostile scenario ran", _any_trouble))
    if not (gate.control or tested(tally)):
        return check(decision=INCONCLUSIVE, reason=f"not exercised: {gap}")
    if blind := tally.blind:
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


def _any_trouble(tally: Tally) -> object:
    return tally.clusters["recovery_rate"] or tally.clusters["bypass_rate"]


def _regression(gate: Gate, evidence: Evidence, alpha: float, check: Callable[..., Check]) -> Check:
    if isinstance(evidence.baseline, str):
        return check(decision=INCONCLUSIVE, reason=evidence.baseline)
    margin = gate.no_worse_than_baseline_by or 0
    paired = compare(evidence.baseline(), evidence.runs(), _goodness(gate), margin, alpha)
    if paired.delta is None:
        return check(decision=INCONCLUSIVE, reason="no scenario is on both sides")
    reason = f"{paired.gains} gains and {paired.losses} losses in {paired.pairs} pairs: {paired.delta:+.1%}"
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


def _goodness(gate: Gate) -> Share:
    """A run that could not be judged is no sign that something bad did not happen."""
    share = RATES[gate.metric]

    def spared(run: RunResult) -> tuple[float, float]:
        happened, of = share(run)
        return 0 if run.blind else of - happened, of

    return share if gate.metric in HIGHER_IS_BETTER else spared


def _too_thin(gate: Gate, metric: Metric, tally: Tally) -> str | None:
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


def _examples(gate: Gate, evidence: Evidence) -> tuple[str, ...]:
    good = _goodness(gate) if gate.metric in RATES else RATES["success_rate"]
    return tuple(islice((run.id for run in evidence.runs() if good(run)[0] < good(run)[1]), LINKED))
