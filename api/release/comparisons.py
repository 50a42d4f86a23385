"""Compares two stored evaluations, scenario by scenario."""

from ...activities.versions import overlap_of
from ...common.declared import unknown_name
from ...common.errors import BadInput
from ...evaluators.release import comparison
from ...evaluators.release.definitions import RATES, at_level
from ...evidence.findings import Level
from ..run.evaluation import Evaluation


def compare(
    baseline: Evaluation, candidate: Evaluation, level: str | None, margin: float, alpha: float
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
    result = comparison.compare(before, after, good, margin, alpha).model_copy(update={"level": level})
    cautions = {
        f"no scenario on both sides was judged at the {result.level} level": not result.pairs,
        f"the suites differ; {overlap.summary if overlap else 'a gate would refuse this baseline'}": differ,
    }
    broken = [
        f"{side.id} has runs that errored or were not judged" for side in (baseline, candidate) if side.tally.blind
    ]
    warnings = (*result.warnings, *broken, *(caution for caution, holds in cautions.items() if holds))
    return result.model_copy(update={"warnings": warnings})


def of_two_agents(baseline: Evaluation, candidate: Evaluation) -> comparison.Comparison:
    """Returns the comparison that `run` gives when it is given two agents."""
    return compare(baseline, candidate, "run", margin=0.05, alpha=0.05)
