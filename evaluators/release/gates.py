"""Decide one gate on a metric: pass, fail, or not enough evidence."""

import math
from functools import partial
from itertools import islice

from ...common.formatting import plural
from ...evidence.findings import Level
from ...evidence.verdicts import Decision, Verdict
from ...scenarios.formats.profile import NEW_VIOLATIONS, Gate
from .baseline_gates import MakeCheck, against_baseline, scenarios_for_margin
from .definitions import METRICS, NAMES, OTHER_METRICS, RATES, goodness
from .figures import figure
from .gate_evidence import GateEvidence
from .metrics import Metric
from .scorecard import LINKED, Check
from .statistics import alpha_at_look, fewest, runs_for_bound, wilson, zero_failure_bound
from .suite import rates

PASS, FAIL, INCONCLUSIVE = Decision
SEQUENTIAL = "a sequential test"


def is_metric(name: str) -> bool:
    k = name.removeprefix("pass^")
    return k.isdecimal() and 0 < int(k) < 10_000 if k != name else name in (*NAMES, *OTHER_METRICS)


def decide(gate: Gate, evidence: GateEvidence, alpha: float) -> Check:
    evidence = evidence.within(gate.slice)
    bound = gate.at_most if gate.at_least is None else gate.at_least
    counts_violations = gate.metric == NEW_VIOLATIONS or (gate.metric in RATES and RATES[gate.metric].counts_violations)
    check = partial(
        Check,
        name=gate.title,
        needs=needs(gate),
        safety=gate.safety or counts_violations,
        metric=gate.metric,
        level=METRICS[gate.metric].level if gate.metric in METRICS else Level.SYSTEM,
        figures=_figures(gate, evidence, alpha),
        bound=bound,
        is_paired=gate.is_paired,
    )
    if bound is None or gate.is_paired:
        measured = against_baseline(gate, evidence, alpha, check)
    else:
        measured = _against_bound(gate, bound, check.keywords["figures"], evidence, alpha, check)
    if measured.decision is FAIL:
        return measured.model_copy(update={"runs": measured.runs or _examples(gate, evidence)})
    return _held_to_minimums(gate, measured, evidence)


def _figures(gate: Gate, evidence: GateEvidence, alpha: float) -> Metric | None:
    """Returns the candidate's own value of a gate's metric, with the interval that fits the question."""
    if gate.metric == "capacity":
        return evidence.capacity
    if gate.metric in OTHER_METRICS:
        return None
    if gate.safety:
        return evidence.tally.metric(gate.metric, alpha)
    if not evidence.takes_trials:
        evenly_tried = evidence.in_whole_rounds() if evidence.has_uneven_trials else evidence
        return evenly_tried.tally.metric(gate.metric, alpha)
    if gate.is_paired:
        return None
    if gate.metric not in RATES:
        return evidence.in_whole_rounds().tally.metric(gate.metric, alpha_at_look(alpha, evidence.rounds))
    metric = evidence.in_whole_rounds().tally.metric(gate.metric, alpha)
    test = _sequential_test(gate, evidence, alpha)
    low, high = (min(max(1 + end, 0), 1) for end in test.interval)
    if not RATES[gate.metric].higher_is_better:
        low, high = 1 - high, 1 - low
    sequential = {"low": low, "high": high, "method": SEQUENTIAL, "unit": "run", "units": test.pairs}
    return metric if metric.value is None else metric.model_copy(update=sequential)


def _sequential_test(gate: Gate, evidence: GateEvidence, alpha: float) -> rates.RateTest:
    floor = 1 - (gate.at_most or 0) if gate.at_least is None else gate.at_least
    return rates.against_floor(evidence.trials, goodness(gate.metric), floor, alpha)


def _against_bound(
    gate: Gate, bound: float, metric: Metric, evidence: GateEvidence, alpha: float, check: MakeCheck
) -> Check:
    if metric.value is None or metric.status not in ("ok", "provisional"):
        reason = metric.note or f"it is {metric.status.replace('_', ' ')}"
        trials_help = evidence.takes_trials and metric.status == "insufficient_data" and "weight" not in gate.metric
        more = {"more_trials": 1, "is_estimated": False} if trials_help else {}
        return check(decision=INCONCLUSIVE, reason=reason, missing=metric.value is None, **more)
    return (_safety if gate.safety else _threshold)(gate, bound, metric, evidence, alpha, check)


def needs(gate: Gate) -> str:
    if gate.no_worse_than_baseline_by is not None:
        return f"no worse by {figure('_rate', gate.no_worse_than_baseline_by)}"
    if gate.at_least is not None:
        return f"at least {figure(gate.metric, gate.at_least)}"
    return ("none seen, and " if gate.safety else "") + f"at most {figure(gate.metric, gate.at_most)}"


def runs_needed(gate: Gate, alpha: float, value: float | None = None) -> int | None:
    """Scenarios that would show a gate's bound, if the rate stays at this value; by default, if all go well."""
    if not gate.is_rate:
        return None
    if (margin := gate.no_worse_than_baseline_by) is not None:
        return scenarios_for_margin(margin, value or 0, alpha)
    if gate.safety:
        return runs_for_bound(gate.at_most, alpha) if gate.at_most and gate.at_most < 1 else None
    if (floor := gate.at_least) is not None:
        return fewest(lambda n: wilson((1 if value is None else value) * n, n, alpha).low >= floor)
    return fewest(lambda n: wilson((value or 0) * n, n, alpha).high <= (gate.at_most or 0))


def _threshold(
    gate: Gate, bound: float, metric: Metric, evidence: GateEvidence, alpha: float, check: MakeCheck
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
    # The sequential test has already counted such runs against a pass.
    hidden = 0 if gate.metric == "error_rate" or metric.method == SEQUENTIAL else evidence.tally.hidden[gate.metric]
    if right and hidden and gate.at_most is not None and high + hidden / metric.denominator > bound:
        return check(
            decision=INCONCLUSIVE, reason=f"it is {seen}, but {plural(hidden, 'run')} errored or could not be judged"
        )
    if right:
        return check(decision=PASS, reason=f"it is {seen}")
    reason = f"it is {seen}, which {plural(metric.units, metric.unit)} cannot tell from {figure(gate.metric, bound)}"
    if not evidence.takes_trials or gate.metric == "capacity":
        return check(decision=INCONCLUSIVE, reason=reason, runs_needed=runs_needed(gate, alpha, metric.value))
    if gate.is_rate and bound in (0, 1):
        return _unreachable(bound, reason, check)
    runs = _sequential_test(gate, evidence, alpha).pairs_to_pass() if metric.method == SEQUENTIAL else None
    more = math.ceil((runs or 1) / len(evidence.trials))
    return check(decision=INCONCLUSIVE, reason=reason, more_trials=more, is_estimated=bool(runs))


def _unreachable(bound: float, reason: str, check: MakeCheck) -> Check:
    """No sample shows a rate of exactly 0 or 1, so further trials would be wasted."""
    advice = f"no sample can show exactly {bound:.0%}, so allow a little"
    return check(decision=INCONCLUSIVE, reason=reason, advice=advice)


def _safety(gate: Gate, bound: float, metric: Metric, evidence: GateEvidence, alpha: float, check: MakeCheck) -> Check:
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
    # On a fixed suite each run of a whole round is a trial of the risk. Of requests like these, only a scenario is.
    per_round = metric.denominator / max(tally.runs, 1) * len(evidence.trials) if evidence.takes_trials else 0
    units, unit = (math.floor(per_round * evidence.rounds), "run") if per_round else (metric.units, metric.unit)
    highest = zero_failure_bound(units, alpha) if units else 1
    reason = f"none in {plural(units, unit)}, which bounds it at {figure(gate.metric, highest)}"
    needed = runs_needed(gate, alpha)
    if highest <= bound:
        return check(decision=PASS, reason=reason)
    if not per_round:
        return check(decision=INCONCLUSIVE, reason=reason, runs_needed=needed)
    if needed is None:
        return _unreachable(bound, reason, check)
    return check(decision=INCONCLUSIVE, reason=reason, more_trials=math.ceil((needed - units) / per_round))


def _held_to_minimums(gate: Gate, measured: Check, evidence: GateEvidence) -> Check:
    """Makes a check inconclusive where the evidence falls short of one of its gate's minimums."""
    if not (gate.min_runs or gate.min_scenarios or gate.min_trials or gate.max_width or gate.control):
        return measured
    tally = evidence.tally
    made, interval = tally.runs - tally.unrun, measured.figures or measured.comparison
    low, high = (interval.low, interval.high) if interval else (None, None)
    too_wide = gate.max_width is not None and (low is None or high is None or high - low > gate.max_width)
    too_few_runs, too_few_trials = made < gate.min_runs, tally.fewest_trials < gate.min_trials
    lacks = {
        f"it needs {gate.min_runs:,} runs and has {made:,}": too_few_runs,
        f"it needs {gate.min_scenarios:,} scenarios and has {tally.scenarios:,}": tally.scenarios < gate.min_scenarios,
        f"it needs {gate.min_trials} trials of each scenario": too_few_trials,
        f"its interval is wider than {gate.max_width}": too_wide,
        f"not exercised: {gate.control} never had to stop a call": gate.control
        and not tally.controls[gate.control][Verdict.PASS],
    }
    thin = "; ".join(lack for lack, holds in lacks.items() if holds)
    if not thin:
        return measured
    changes: dict[str, object] = {
        "decision": INCONCLUSIVE,
        "reason": thin if measured.decision is PASS else f"{measured.reason}; {thin}",
    }
    if (
        evidence.about == "suite"
        and evidence.trials
        and (too_few_runs or too_few_trials or (too_wide and low is not None))
    ):
        for_runs = math.ceil((gate.min_runs - made) / len(evidence.trials))
        changes["more_trials"] = max(measured.more_trials or 1, for_runs, gate.min_trials - tally.fewest_trials)
    elif too_few_runs:
        changes["runs_needed"] = max(measured.runs_needed or 0, gate.min_runs)
    return measured.model_copy(update=changes)


def _examples(gate: Gate, evidence: GateEvidence) -> tuple[str, ...]:
    good = goodness(gate.metric if gate.metric in RATES else "success_rate")
    return tuple(islice((run.id for run in evidence.runs() if good(run)[0] < good(run)[1]), LINKED))
