"""Tells the scenarios that a candidate has broken from those that are only flaky.

The evidence that a scenario passes less often is a likelihood ratio: how well a mixture of drops explains both sides'
runs, over how well the best rates with no drop do. Without a drop, the chance that it ever reaches 1/alpha is at most
alpha, however the trials were chosen and however many each side has.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ....common.models import Frozen
from ....evidence.verdicts import RunResult, Verdict
from .rates import Trials

Mixture = Sequence[tuple[float, float]]
"""Pass rates, each with its weight."""

BEFORE_A_DROP: Mixture = ((1.0, 0.55), (0.9, 0.3), (0.7, 0.15))
AFTER_A_DROP: Mixture = ((0.0, 0.7), (0.15, 0.15), (0.4, 0.15))
ANY_OTHER_RATES = 0.05
"""The weight that is spread over all pairs of rates, so that enough trials show a drop of any size."""
UNCHANGED: Mixture = ((1.0, 0.3), (0.95, 0.25), (0.8, 0.15), (0.5, 0.1), (0.2, 0.05), (0.0, 0.15))
DISMISSED_AT = 3.0
"""A scenario is no longer suspect once its runs are this many times likelier with no change than with a drop."""
RUNS_NAMED = 5

Standing = Literal["broken", "unsettled", "flaky", "failing", "passing"]
"""`unsettled` is one that the candidate has never passed and the baseline may have. `failing` fails on both sides."""


class Passes(NamedTuple):
    """How many runs passed, and how many did not."""

    passed: int
    failed: int


class SideRuns(Frozen):
    """One side's runs of a scenario."""

    passed: int
    failed: int
    undecided: int
    runs: tuple[str, ...]
    """Some of them, those that did not pass first."""

    @classmethod
    def of(cls, runs: Sequence[RunResult]) -> "SideRuns":
        verdicts = [run.verdict for run in runs]
        passed, failed = verdicts.count(Verdict.PASS), verdicts.count(Verdict.FAIL)
        named = sorted(runs, key=lambda run: run.verdict is Verdict.PASS)[:RUNS_NAMED]
        return cls(passed=passed, failed=failed, undecided=len(runs) - passed - failed, runs=tuple(r.id for r in named))

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.undecided

    @property
    def decided(self) -> Passes:
        return Passes(self.passed, self.failed)

    def __str__(self) -> str:
        undecided = f" ({self.undecided:,} undecided)" if self.undecided else ""
        return f"{self.passed:,} of {self.total:,}{undecided}"


class ComparedScenario(Frozen):
    """How one scenario did on both sides."""

    scenario: str
    standing: Standing
    baseline: SideRuns
    candidate: SideRuns

    @property
    def loss(self) -> float:
        """The share of the baseline's runs that passed, less the candidate's."""
        return self.baseline.passed / self.baseline.total - self.candidate.passed / self.candidate.total

    @property
    def is_suspect(self) -> bool:
        """Whether its runs still leave room for a drop, so that further trials are worth their cost."""
        return self.standing not in ("broken", "passing") and _may_have_dropped(self.baseline, self.candidate)

    def __str__(self) -> str:
        return f"{self.scenario} passed {self.candidate}, and {self.baseline} in the baseline"


def compare_scenarios(baseline: Trials, candidate: Trials, alpha: float, *, exact: bool) -> list[ComparedScenario]:
    """Returns how each scenario that both sides have stands. In a scripted suite, any drop is a fact."""
    shared = [name for name in candidate if name in baseline]
    share = share_of_alpha(alpha, len(shared))
    compared = []
    for name in shared:
        old, new = SideRuns.of(baseline[name]), SideRuns.of(candidate[name])
        dropped = _passes_less_often(old, new) if exact else shows_a_drop(old.decided, new.decided, share)
        was_tried = not all(run.retriable for run in baseline[name]) and not all(r.retriable for r in candidate[name])
        standing = "broken" if dropped else _standing_without_a_drop(old, new, was_tried)
        compared.append(ComparedScenario(scenario=name, standing=standing, baseline=old, candidate=new))
    return compared


def share_of_alpha(alpha: float, scenarios: int) -> float:
    """Each scenario is tested for a drop, and so is the suite as a whole. The tests get equal shares."""
    return alpha / (scenarios + 1)


def shows_a_drop(old: Passes, new: Passes, alpha: float) -> bool:
    if old.passed * sum(new) <= new.passed * sum(old):
        return False
    together = Passes(old.passed + new.passed, old.failed + new.failed)
    best_without = _log_likelihood(together, together.passed / sum(together))
    return _log_chance_with_a_drop(old, new) - best_without >= -math.log(alpha)


def _standing_without_a_drop(old: SideRuns, new: SideRuns, was_tried: bool) -> Standing:
    if new.passed:
        is_steady = new.passed == new.total and old.passed in (0, old.total)
        return "passing" if is_steady else "flaky"
    # An outright failure may be worse than what the baseline did in its undecided runs.
    may_have_passed = old.passed or (new.failed and not old.failed)
    if not was_tried or (may_have_passed and _may_have_dropped(old, new)):
        return "unsettled"
    return "flaky" if old.passed else "failing"


def _passes_less_often(old: SideRuns, new: SideRuns) -> bool:
    return (new.passed + new.undecided) * old.total < old.passed * new.total


def _may_have_dropped(old: SideRuns, new: SideRuns) -> bool:
    """The candidate's undecided runs count as not passed. So do the baseline's, unless the candidate has failed."""
    if new.passed == new.total:
        return False
    before = Passes(old.passed, old.failed + (0 if new.failed else old.undecided))
    after = Passes(new.passed, new.total - new.passed)
    unchanged = _log_mixture(Passes(before.passed + after.passed, before.failed + after.failed), UNCHANGED)
    return unchanged - _log_chance_with_a_drop(before, after) < math.log(DISMISSED_AT)


def _log_chance_with_a_drop(old: Passes, new: Passes) -> float:
    usual = _log_mixture(old, BEFORE_A_DROP) + _log_mixture(new, AFTER_A_DROP)
    any_other = _log_chance_at_any_rate(old) + _log_chance_at_any_rate(new)
    return _log_sum([math.log1p(-ANY_OTHER_RATES) + usual, math.log(ANY_OTHER_RATES) + any_other])


def _log_chance_at_any_rate(runs: Passes) -> float:
    return math.lgamma(runs.passed + 1) + math.lgamma(runs.failed + 1) - math.lgamma(sum(runs) + 2)


def _log_mixture(runs: Passes, mixture: Mixture) -> float:
    return _log_sum([math.log(weight) + _log_likelihood(runs, rate) for rate, weight in mixture])


def _log_likelihood(runs: Passes, rate: float) -> float:
    if (runs.passed and rate == 0) or (runs.failed and rate == 1):
        return -math.inf
    return sum(count * math.log(chance) for count, chance in zip(runs, (rate, 1 - rate), strict=True) if count)


def _log_sum(logs: list[float]) -> float:
    largest = max(logs)
    return largest + math.log(sum(math.exp(each - largest) for each in logs))
