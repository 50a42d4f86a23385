"""Compares two stored evaluations, scenario by scenario."""

from typing import NamedTuple

from ...activities.plan import Plan
from ...activities.release import why_outdated
from ...activities.versions import overlap_of
from ...common.errors import BadInput, NotFound
from ...common.inputs.declared import unknown_name
from ...evaluators.release import comparison
from ...evaluators.release.definitions import RATES, Contribution, at_level
from ...evaluators.release.scorecard import Check, Scorecard, decision_of
from ...evaluators.release.suite.rates import Trials, against_baseline, by_scenario
from ...evaluators.release.suite.scenarios import compare_scenarios
from ...evidence.findings import Level
from ...evidence.verdicts import Decision, Mode
from ...scenarios.formats.profile import About
from ..run.evaluation import GRAVEST_FIRST, Evaluation


class GateComparison(NamedTuple):
    """Two evaluations as a gate compared them."""

    card: Scorecard
    verdict: Decision | None
    """What its gates against the baseline come to, if it has any."""
    check: Check | None
    """The gate whose figures these are. Without one they are of whole runs, and decided nothing."""
    figures: comparison.Comparison
    outdated: str | None
    """Why the decision no longer stands."""


def compare(
    baseline: Evaluation, candidate: Evaluation, level: str | None, margin: float, alpha: float, about: About
) -> comparison.Comparison:
    if not (0 <= margin <= 1 and 0 < alpha < 1):
        raise BadInput("the margin and alpha lie between 0 and 1")
    if level and level not in ("run", *Level):
        raise BadInput(unknown_name("level", level, ("run", *Level)))
    if problem := baseline.plan.incomparable(candidate.plan):
        raise BadInput(f"{baseline.id} {problem}")

    differ = baseline.plan.suite != candidate.plan.suite
    overlap = overlap_of(candidate.store, baseline.id, candidate.id) if differ else None

    level = level or "run"
    good = RATES["success_rate"].contribution if level == "run" else at_level(Level(level))
    before, after = (side.store.results(side.id, by_scenario=True) for side in (baseline, candidate))
    before = overlap.comparable(before) if overlap else before
    if about == "suite":
        result = _on_the_suite(by_scenario(before), by_scenario(after), good, margin, alpha, candidate.mode)
    else:
        result = comparison.compare(before, after, good, margin, alpha)
    result = result.model_copy(update={"level": level})
    cautions = {
        f"no scenario on both sides was judged at the {result.level} level": not result.pairs,
        f"the suites differ; {overlap.summary if overlap else 'a gate would refuse this baseline'}": differ,
    }
    broken = [
        f"{side.id} has runs that errored or were not judged" for side in (baseline, candidate) if side.tally.blind
    ]
    warnings = (*result.warnings, *broken, *(caution for caution, holds in cautions.items() if holds))
    return result.model_copy(update={"warnings": warnings})


def as_gated(baseline: Evaluation, candidate: Evaluation, profile: str) -> GateComparison:
    """Returns what the gate with this profile's digest found.

    It is read from the scorecard, since a margin alone would miss a gate's metric, slice, minimums and waivers.
    """
    cards = (card for card in candidate.latest_scorecards() if card.baseline == baseline.id)
    card = next((card for card in cards if card.versions["profile"] == profile), None)
    if card is None:
        raise NotFound(f"no gate with the profile {profile!r} has held {candidate.id} against {baseline.id}")

    checks = card.paired_checks
    with_figures = [check for check in checks if check.comparison]
    check = min(with_figures, key=lambda each: (not each.blocks, GRAVEST_FIRST.index(each.decision)), default=None)
    if check and check.comparison:
        figures = check.comparison
    else:
        figures = compare(baseline, candidate, "run", margin=0.05, alpha=0.05, about=card.about)
    return GateComparison(
        card=card,
        verdict=decision_of(checks) if checks else None,
        check=check,
        figures=figures.model_copy(update={"broken": card.broken, "flaky": card.flaky}),
        outdated=why_outdated(candidate.store, card),
    )


def of_two_agents(baseline: Evaluation, candidate: Evaluation) -> comparison.Comparison:
    """Returns the comparison that `run` gives when it is given two agents."""
    about: About = "suite" if candidate.plan.until_decided else "requests"
    return compare(baseline, candidate, "run", margin=0.05, alpha=0.05, about=about)


def likely_baselines(candidate: Evaluation, most: int = 3) -> list[str]:
    """Returns the baselines that it was played or gated against, and then the latest earlier runs of its suite."""
    store, plan = candidate.store, candidate.plan
    named = [card.baseline for card in candidate.scorecards]
    if plan.until_decided:
        named.append(plan.until_decided.baseline)
    found = [name for name in named if name and name != candidate.id and store.has(name)]
    for stored in store.evaluations():
        if stored.finished and stored.created < candidate.stored.created and store.can_read(Plan, stored.plan):
            earlier = store.get(Plan, stored.plan)
            if earlier.suite == plan.suite and not earlier.incomparable(plan):
                found.append(stored.id)
    return list(dict.fromkeys(found))[:most]


def _on_the_suite(
    baseline: Trials, candidate: Trials, good: Contribution, margin: float, alpha: float, mode: Mode
) -> comparison.Comparison:
    test = against_baseline(baseline, candidate, good, margin, alpha)
    compared = compare_scenarios(baseline, candidate, alpha, exact=mode is Mode.SCRIPTED)
    named = {
        standing: tuple(each for each in compared if each.standing == standing) for standing in ("broken", "flaky")
    }
    return comparison.compare_on_the_suite(baseline, candidate, good, test).model_copy(update=named)
