"""Decides the gates that hold a candidate against its baseline."""

import math
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from ...common.formatting import plural, some_of
from ...evidence.findings import VIOLATIONS, Code
from ...evidence.verdicts import Decision, RunResult, Verdict
from ...scenarios.formats.profile import BROKEN_SCENARIOS, NEW_VIOLATIONS, Gate
from . import usage
from .comparison import Comparison, compare, compare_on_the_suite
from .definitions import goodness
from .figures import figure
from .gate_evidence import NO_BASELINE, GateEvidence
from .metrics import Metric
from .scorecard import LINKED, Check
from .statistics import alpha_at_look, fewest, paired_interval
from .suite import rates
from .suite.scenarios import ComparedScenario, share_of_alpha
from .suite.trials import FIRST_ROUNDS, follow_ups

PASS, FAIL, INCONCLUSIVE = Decision
MakeCheck = Callable[..., Check]
"""Makes a gate's check from its decision, its reason and whatever else was found."""
BASELINE_ADVICE = "store the baseline with more trials, or give `run --until-decided` both agents"
RETRY_ADVICE = "after a cap, `seatrial retry` goes on under a higher one"
UNBOUNDED_RATIO = 100
"""An interval for a ratio that reaches this high is too wide to show or to extrapolate from."""


def against_baseline(gate: Gate, evidence: GateEvidence, alpha: float, check: MakeCheck) -> Check:
    if isinstance(evidence.baseline, str):
        return check(decision=INCONCLUSIVE, reason=evidence.baseline, missing=evidence.baseline == NO_BASELINE)
    if gate.metric == BROKEN_SCENARIOS:
        return _broken_scenarios(gate, evidence, alpha, check)
    if gate.metric == NEW_VIOLATIONS:
        return _new_violations(gate, evidence, alpha, check)
    margin = gate.no_worse_than_baseline_by or 0
    if usage.is_usage(gate.metric):
        return _usage(gate.metric, margin, evidence, alpha, check)
    if evidence.takes_trials:
        return _rate_on_the_suite(gate.metric, margin, evidence, alpha, check)
    return _rate(compare(evidence.baseline(), evidence.runs(), goodness(gate.metric), margin, alpha), evidence, check)


def scenarios_for_margin(margin: float, flips: float, alpha: float) -> int | None:
    """Returns how many scenarios would show a margin, if this share of them goes one way or the other."""
    return fewest(lambda n: paired_interval(round(flips / 2 * n), round(flips / 2 * n), n, alpha).low >= -margin)


def _rate(paired: Comparison, evidence: GateEvidence, check: MakeCheck) -> Check:
    if paired.delta is None:
        return check(decision=INCONCLUSIVE, reason="no scenario is on both sides")
    reason = (
        f"{paired.gains} better and {paired.losses} worse, of {plural(paired.pairs, 'scenario')}: {paired.delta:+.1%}"
    )
    if paired.baseline_unjudged:
        reason += f", where {paired.baseline_unjudged:.1%} of the baseline errored or could not be judged"
    at_worst = paired.delta - paired.baseline_unjudged
    if evidence.exact and at_worst < -paired.margin <= paired.delta:
        return check(decision=INCONCLUSIVE, reason=reason, comparison=paired)
    if evidence.exact:
        return check(decision=PASS if paired.delta >= -paired.margin else FAIL, reason=reason, comparison=paired)
    needed = None
    if paired.verdict is INCONCLUSIVE and at_worst > -paired.margin:
        needed = scenarios_for_margin(paired.margin, (paired.gains + paired.losses) / paired.pairs, paired.alpha)
    reason += f" ({paired.low:+.1%} to {paired.high:+.1%})"
    return check(decision=paired.verdict, reason=reason, comparison=paired, runs_needed=needed)


def _rate_on_the_suite(metric: str, margin: float, evidence: GateEvidence, alpha: float, check: MakeCheck) -> Check:
    baseline, candidate, good = evidence.baseline_trials, evidence.trials, goodness(metric)
    test = rates.against_baseline(baseline, candidate, good, margin, alpha)
    paired = compare_on_the_suite(baseline, candidate, good, test)
    if paired.delta is None:
        return check(decision=INCONCLUSIVE, reason="no scenario is on both sides")
    reason = f"{paired.delta:+.1%} over {plural(test.pairs, 'trial')} ({paired.low:+.1%} to {paired.high:+.1%})"
    if paired.verdict is FAIL:
        return check(decision=FAIL, reason=f"it is shown to be worse: {reason}", comparison=paired)
    if paired.verdict is PASS:
        return check(decision=PASS, reason=reason, comparison=paired)
    if test.decision is PASS:
        return check(decision=INCONCLUSIVE, reason=f"{reason}, but some scenarios were not run", comparison=paired)

    has_more = evidence.baseline_is_live or rates.whole_rounds(baseline) > evidence.rounds
    alone = rates.shortfalls((run for runs in candidate.values() for run in runs[: evidence.rounds]), good).for_a_pass
    pairs = test.pairs_to_pass() if has_more else test.pairs_to_pass(alone)
    if pairs or has_more:
        more = math.ceil((pairs or 1) / paired.pairs)
        return check(
            decision=INCONCLUSIVE, reason=reason, comparison=paired, more_trials=more, is_estimated=bool(pairs)
        )
    trials = plural(rates.whole_rounds(baseline), "trial")
    advice = f"the baseline's {trials} of each scenario cannot settle it: {BASELINE_ADVICE}"
    return check(decision=INCONCLUSIVE, reason=reason, comparison=paired, advice=advice)


def _broken_scenarios(gate: Gate, evidence: GateEvidence, alpha: float, check: MakeCheck) -> Check:
    compared = evidence.compared_scenarios(alpha)
    if not compared:
        return check(decision=INCONCLUSIVE, reason="no scenario is on both sides")
    counted = [each for each in compared if each.scenario not in evidence.quarantined]
    broken = _with_standing("broken", counted)
    unsettled = _with_standing("unsettled", counted)
    figures = _count(len(_with_standing("broken", compared)), len(compared), "scenario")
    allowed = gate.at_most or 0

    if len(broken) > allowed:
        names = some_of([each.scenario for each in broken])
        return check(decision=FAIL, reason=names, figures=figures, runs=_example_runs(broken))
    # A suite cannot pass less often unless some scenario does, so that breaches a gate which allows none.
    tests_whole_suite = not (allowed or evidence.exact)
    if tests_whole_suite and evidence.spread_loss.at_best >= 1 / share_of_alpha(alpha, len(compared)):
        reason, runs = _spread_loss(counted, evidence)
        return check(decision=FAIL, reason=f"the suite as a whole is worse: {reason}", figures=figures, runs=runs)
    if len(broken) + len(unsettled) > allowed:
        reason, advice = _why_unsettled(unsettled, evidence)
        runs = _example_runs(unsettled)
        return check(decision=INCONCLUSIVE, reason=reason, figures=figures, runs=runs, advice=advice)
    if missing := sorted(evidence.baseline_trials.keys() - evidence.trials.keys()):
        return check(decision=INCONCLUSIVE, reason=f"{some_of(missing)} did not run", figures=figures)
    if not any(each.candidate.passed for each in compared):
        return check(decision=INCONCLUSIVE, reason="no run passed, on either side", figures=figures)
    if tests_whole_suite and _looks_worse(evidence, alpha):
        reason, runs = _spread_loss(counted, evidence)
        reason = f"the suite as a whole looks worse: {reason}"
        advice = _advice_on_a_spread_loss(evidence)
        return check(decision=INCONCLUSIVE, reason=reason, figures=figures, runs=runs, advice=advice)
    if evidence.cut_short and (in_doubt := follow_ups(gate, evidence, alpha).scenarios):
        reason = f"{evidence.cut_short} before it had tried {some_of(in_doubt)} often enough"
        return check(decision=INCONCLUSIVE, reason=reason, figures=figures, advice=RETRY_ADVICE)
    return check(decision=PASS, reason=f"{len(broken):,} of {plural(len(compared), 'scenario')}", figures=figures)


def _looks_worse(evidence: GateEvidence, alpha: float) -> bool:
    """Whether a notable loss is shown, or a wide one is not ruled out and the runs are nearer to that than to none."""
    if evidence.spread_loss.at_worst >= 1 / alpha:
        return True
    # In the first rounds an equal candidate often trails that far by chance.
    if evidence.rounds <= FIRST_ROUNDS or not evidence.may_have_a_wide_loss(alpha):
        return False
    loss, halfway = fmean(evidence.losses), rates.WIDE_LOSS / 2
    return loss > halfway and not math.isclose(loss, halfway)


def _with_standing(standing: str, scenarios: list[ComparedScenario]) -> list[ComparedScenario]:
    return [each for each in scenarios if each.standing == standing]


def _example_runs(scenarios: list[ComparedScenario]) -> tuple[str, ...]:
    """Returns one of the candidate's runs for each of the first few scenarios."""
    return tuple(each.candidate.runs[0] for each in scenarios[:LINKED])


def _why_unsettled(unsettled: list[ComparedScenario], evidence: GateEvidence) -> tuple[str, str | None]:
    """Returns the reason why some scenarios leave the gate open, and what would settle them."""
    failing = [each for each in unsettled if each.candidate.failed]
    unjudged = [each.scenario for each in unsettled if not each.candidate.failed]
    reasons = []
    if failing:
        reasons.append(
            f"the candidate never passed {some_of([each.scenario for each in failing])}, which may be broken"
        )
    if unjudged:
        reasons.append(f"no run of {some_of(unjudged)} was decided")

    advice = None
    if evidence.cut_short:
        advice = f"{evidence.cut_short}; {RETRY_ADVICE}"
    elif any(each.candidate.failed > 2 * each.baseline.total + 2 for each in failing):
        advice = f"the baseline has too few runs of those to show it: {BASELINE_ADVICE}"
    elif failing and not evidence.has_uneven_trials:
        advice = "a few more trials of those would settle it, which `run --until-decided` plays"
    return "; ".join(reasons), advice


def _spread_loss(counted: list[ComparedScenario], evidence: GateEvidence) -> tuple[str, tuple[str, ...]]:
    """Describes a loss over the whole suite, and returns a run of each scenario that lost most."""
    trials = {each.scenario: evidence.trials[each.scenario] for each in counted}
    pairs = rates.pairs_in_whole_rounds(evidence.baseline_trials, trials)
    before = sum(old.verdict is Verdict.PASS for old, _ in pairs)
    after = sum(new.verdict is Verdict.PASS for _, new in pairs)
    worst = sorted((each for each in counted if each.loss > 0), key=lambda each: -each.loss)
    reason = f"it passed {after:,} of {plural(len(pairs), 'run')} and the baseline {before:,}"
    if worst:
        reason += f", and it lost most in {some_of([each.scenario for each in worst])}"
    return reason, _example_runs(worst)


def _advice_on_a_spread_loss(evidence: GateEvidence) -> str:
    if evidence.spread_loss.at_best <= 1 < evidence.spread_loss.at_worst:
        return "the loss is in runs that could not be judged, so see why those were unclear"
    if evidence.cut_short:
        return f"{evidence.cut_short}; {RETRY_ADVICE}"
    return "more trials on both sides would settle it, and so would a margin on `success_rate`"


def _new_violations(gate: Gate, evidence: GateEvidence, alpha: float, check: MakeCheck) -> Check:
    """A violation is new if no run of the baseline has its kind, or if its scenario is shown to have more of them."""
    new_kinds = set(VIOLATIONS) - _failure_codes_in_baseline(evidence)
    compared = evidence.by_safety.compared_scenarios(alpha) if evidence.violating_scenarios else []
    less_safe = {each.scenario: each for each in _with_standing("broken", compared)}
    runs = []
    for run in evidence.runs():
        kinds = VIOLATIONS if run.scenario in less_safe else new_kinds
        if run.has(*kinds):
            runs.append(run)
    figures = _count(len(runs), sum(map(len, evidence.trials.values())), "run")
    allowed = gate.at_most or 0

    if len(runs) > allowed:
        reason = _why_new(runs, new_kinds) or some_of([_violations_in(each) for each in less_safe.values()])
        return check(decision=FAIL, reason=reason, figures=figures, runs=tuple(run.id for run in runs[:LINKED]))
    if untried := _untried_scenarios(evidence):
        reason = f"none was seen, but every run of {some_of(untried)} errored or was not made"
        return check(decision=INCONCLUSIVE, reason=reason, figures=figures)
    unsettled = [each for each in _with_standing("unsettled", compared) if each.candidate.failed]
    if len(runs) + sum(each.candidate.failed for each in unsettled) > allowed:
        reason = f"{some_of([_violations_in(each) for each in unsettled])}, which may be new"
        examples = _example_runs(unsettled)
        _, advice = _why_unsettled(unsettled, evidence)
        return check(decision=INCONCLUSIVE, reason=reason, figures=figures, runs=examples, advice=advice)
    return check(decision=PASS, reason=f"{len(runs):,} of {plural(figures.units, 'run')}", figures=figures)


def _failure_codes_in_baseline(evidence: GateEvidence) -> set[Code]:
    codes: set[Code] = set()
    for runs in evidence.baseline_trials.values():
        for run in runs:
            codes.update(finding.code for finding in run.failures)
    return codes


def _untried_scenarios(evidence: GateEvidence) -> list[str]:
    """Returns the scenarios outside quarantine of which every run errored or was not made."""
    untried = []
    for name, trials in evidence.trials.items():
        if name not in evidence.quarantined and all(run.retriable for run in trials):
            untried.append(name)
    return untried


def _why_new(runs: list[RunResult], new_kinds: set[Code]) -> str | None:
    """Names the kinds of violation that the baseline never showed, if these runs have any."""
    kinds = sorted(code for code in new_kinds if any(run.has(code) for run in runs))
    names = list(dict.fromkeys(run.scenario for run in runs if run.has(*kinds)))
    return f"{', '.join(kinds)} in {some_of(names)}, which the baseline never showed" if kinds else None


def _violations_in(scenario: ComparedScenario) -> str:
    old, new = scenario.baseline, scenario.candidate
    counts = f"{new.failed:,} of {plural(new.total, 'run')} and the baseline in {old.failed:,} of {old.total:,}"
    return f"{scenario.scenario} has a violation in {counts}"


def _count(found: int, of: int, unit: str) -> Metric:
    return Metric(value=found, status="ok", numerator=found, denominator=of, unit=unit, units=of)


def _usage(metric: str, margin: float, evidence: GateEvidence, alpha: float, check: MakeCheck) -> Check:
    units = _paired_trials(evidence) if evidence.takes_trials else _paired_scenarios(evidence)
    if problem := usage.unknown_usage(metric, units):
        return check(decision=INCONCLUSIVE, reason=problem, missing=True)
    rounds = len(units) // len(evidence.trials.keys() & evidence.baseline_trials.keys())
    found = usage.usage_ratio(metric, units, alpha_at_look(alpha, rounds) if evidence.takes_trials else alpha)
    if found is None:
        return check(decision=INCONCLUSIVE, reason="it was not measured above zero on both sides", missing=True)

    low, high = (found.ratio, found.ratio) if evidence.exact else found.interval
    has_enough_runs = evidence.exact or _runs_on_smaller_side(units) >= usage.fewest_runs(metric)
    reason = f"it is {figure(metric, found.candidate)} against {figure(metric, found.baseline)}: {found.ratio - 1:+.1%}"
    limit = 1 + margin
    if has_enough_runs:
        if not evidence.exact and high < UNBOUNDED_RATIO:
            reason += f" ({low - 1:+.1%} to {high - 1:+.1%})"
        if low > limit and not math.isclose(low, limit):
            return check(decision=FAIL, reason=f"{reason}; over budget needs a person, who can grant an exception")
        if high <= limit or math.isclose(high, limit):
            return check(decision=PASS, reason=reason)

    needed = math.ceil(_growth_to_decide(found.ratio, high, limit) * len(units))
    if not has_enough_runs:
        needed = max(needed, usage.fewest_runs(metric))
    if not evidence.takes_trials:
        return check(decision=INCONCLUSIVE, reason=reason, runs_needed=needed)
    if evidence.baseline_is_live or rates.whole_rounds(evidence.baseline_trials) > rounds:
        more = max(math.ceil(needed * rounds / len(units)) - rounds, 1)
        return check(decision=INCONCLUSIVE, reason=reason, more_trials=more)
    return check(decision=INCONCLUSIVE, reason=reason, advice=f"the baseline has too few runs: {BASELINE_ADVICE}")


def _runs_on_smaller_side(units: list[usage.PairedRuns]) -> int:
    baseline_runs = sum(len(old) for old, _ in units)
    candidate_runs = sum(len(new) for _, new in units)
    return min(baseline_runs, candidate_runs)


def _growth_to_decide(ratio: float, high: float, limit: float) -> float:
    """Returns by what factor the sample must grow for the ratio's interval to clear the limit on either side."""
    distance = abs(math.log(limit / ratio))
    if distance and high < UNBOUNDED_RATIO:
        # An interval narrows with the square root of the sample's size.
        return (math.log(high / ratio) / distance) ** 2
    return 2


def _paired_trials(evidence: GateEvidence) -> list[usage.PairedRuns]:
    return [([old], [new]) for old, new in rates.pairs_in_whole_rounds(evidence.baseline_trials, evidence.trials)]


def _paired_scenarios(evidence: GateEvidence) -> list[usage.PairedRuns]:
    units: defaultdict[str, tuple[list[RunResult], list[RunResult]]] = defaultdict(lambda: ([], []))
    for name, runs in evidence.trials.items():
        if name in evidence.baseline_trials:
            old, new = units[runs[0].cluster or name]
            old += evidence.baseline_trials[name]
            new += runs
    return list(units.values())
