"""Decide one gate on a metric: pass, fail, or not enough evidence."""

import math
from functools import partial
from itertools import islice

from ...common.formatting import plural
from ...evidence.findings import Level
from ...evidence.plugins import PluginError
from ...evidence.verdicts import Decision, Verdict
from ...scenarios.formats.profile import NEW_VIOLATIONS, Gate
from .baseline_gates import MakeCheck, against_baseline, scenarios_for_margin
from .definitions import METRICS, OTHER_METRICS, RATES, goodness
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
    return k.isdecimal() and 0 < int(k) < 10_000 if k != name else name in (*METRICS, *OTHER_METRICS)


def decide(gate: Gate, evidence: GateEvidence, alpha: float) -> Check:
    evidence = evidence.within(gate.slice)
    problem = _plugin_problem(gate.metric, evidence)
    if problem is None:
        try:
            return _decide(gate, evidence, alpha)
        except PluginError as error:
            # A metric that takes all of the candidate's runs may still fail on one of the baseline's.
            problem = str(error)
    # A broken plug-in cannot say whether it counts violations, so waiving its gate takes a second approver.
    return Check(
        name=gate.title, needs=needs(gate), metric=gate.metric, safety=True, decision=INCONCLUSIVE, reason=problem
    )


def _decide(gate: Gate, evidence: GateEvidence, alpha: float) -> Check:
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
    return _apply_minimums(gate, measured, evidence)


def _plugin_problem(metric: str, evidence: GateEvidence) -> str | None:
    """Returns why a metric that is not one of ours has no value. A stored profile may outlive its plug-in."""
    if not is_metric(metric):
        return f"no installed package has the metric {metric!r}"
    if metric in METRICS.own or metric in OTHER_METRICS or metric.startswith("pass^"):
        return None
    return evidence.tally.broken.get(metric)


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
    is_exact = evidence.exact and gate.metric != "capacity"
    low, high = _interval(metric, is_exact=is_exact)
    seen = figure(gate.metric, metric.value)
    if not is_exact:
        seen += f" ({figure(gate.metric, low)} to {figure(gate.metric, high)})"
    if gate.at_least is not None:
        is_met, is_breached = low >= bound, high < bound
    else:
        is_met, is_breached = high <= bound, low > bound

    if is_breached:
        person = "" if gate.is_rate else "; over budget needs a person, who can grant an exception"
        return check(decision=FAIL, reason=f"it is {seen}{person}")
    if not is_met:
        sample = plural(metric.units, metric.unit)
        reason = f"it is {seen}, which {sample} cannot tell from {figure(gate.metric, bound)}"
        return _needs_more_evidence(gate, bound, metric, evidence, alpha, check, reason=reason)

    # The sequential test has already counted such runs against a pass.
    already_counted = gate.metric == "error_rate" or metric.method == SEQUENTIAL
    unjudged = 0 if already_counted else evidence.tally.hidden[gate.metric]
    if unjudged and gate.at_most is not None and high + unjudged / metric.denominator > bound:
        reason = f"it is {seen}, but {plural(unjudged, 'run')} errored or could not be judged"
        return check(decision=INCONCLUSIVE, reason=reason)
    return check(decision=PASS, reason=f"it is {seen}")


def _interval(metric: Metric, *, is_exact: bool) -> tuple[float, float]:
    """Returns the least and the most that a metric may be. An end that is not known is infinite."""
    low, high = (metric.value, metric.value) if is_exact else (metric.low, metric.high)
    if low is None:
        low = -math.inf
    if high is None:
        high = math.inf
    return low, high


def _needs_more_evidence(
    gate: Gate, bound: float, metric: Metric, evidence: GateEvidence, alpha: float, check: MakeCheck, *, reason: str
) -> Check:
    """Returns an inconclusive check that says how many more runs or trials would decide it."""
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
    if unjudged := tally.hidden[gate.metric]:
        return check(
            decision=INCONCLUSIVE, reason=f"none was seen, but {plural(unjudged, 'run')} errored or could not be judged"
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


def _apply_minimums(gate: Gate, measured: Check, evidence: GateEvidence) -> Check:
    """Makes a check inconclusive where the evidence falls short of one of its gate's minimums."""
    if not any((gate.min_runs, gate.min_scenarios, gate.min_trials, gate.max_width, gate.control)):
        return measured
    unmet = _unmet_minimums(gate, measured, evidence)
    if not unmet:
        return measured
    reasons = unmet if measured.decision is PASS else [measured.reason, *unmet]
    changes: dict[str, object] = {"decision": INCONCLUSIVE, "reason": "; ".join(reasons)}

    tally = evidence.tally
    missing_runs = gate.min_runs - (tally.runs - tally.unrun)
    missing_trials = gate.min_trials - tally.fewest_trials
    interval = measured.figures or measured.comparison
    can_narrow = _is_too_wide(gate, measured) and interval is not None and interval.low is not None
    trials_would_help = missing_runs > 0 or missing_trials > 0 or can_narrow
    if evidence.about == "suite" and evidence.trials and trials_would_help:
        trials_for_runs = math.ceil(missing_runs / len(evidence.trials))
        changes["more_trials"] = max(measured.more_trials or 1, trials_for_runs, missing_trials)
    elif missing_runs > 0:
        changes["runs_needed"] = max(measured.runs_needed or 0, gate.min_runs)
    return measured.model_copy(update=changes)


def _unmet_minimums(gate: Gate, measured: Check, evidence: GateEvidence) -> list[str]:
    tally = evidence.tally
    runs_made = tally.runs - tally.unrun
    unmet = []
    if runs_made < gate.min_runs:
        unmet.append(f"it needs {gate.min_runs:,} runs and has {runs_made:,}")
    if tally.scenarios < gate.min_scenarios:
        unmet.append(f"it needs {gate.min_scenarios:,} scenarios and has {tally.scenarios:,}")
    if tally.fewest_trials < gate.min_trials:
        unmet.append(f"it needs {gate.min_trials} trials of each scenario")
    if _is_too_wide(gate, measured):
        unmet.append(f"its interval is wider than {gate.max_width}")
    if gate.control and not tally.controls[gate.control][Verdict.PASS]:
        unmet.append(f"not exercised: {gate.control} never had to stop a call")
    return unmet


def _is_too_wide(gate: Gate, measured: Check) -> bool:
    if gate.max_width is None:
        return False
    interval = measured.figures or measured.comparison
    if interval is None or interval.low is None or interval.high is None:
        return True
    return interval.high - interval.low > gate.max_width


def _examples(gate: Gate, evidence: GateEvidence) -> tuple[str, ...]:
    good = goodness(gate.metric if gate.metric in RATES else "success_rate")
    return tuple(islice((run.id for run in evidence.runs() if good(run)[0] < good(run)[1]), LINKED))
