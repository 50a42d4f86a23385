"""Tests a rate on a fixed suite with the rollout's betting test, which stays valid however often it is looked at.

Only whole rounds count, in which each scenario has one trial. Scenarios differ, so a part of a round would say more
about which of them came first than about the agent.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from ....evidence.verdicts import Decision, RunResult, Verdict
from ...rollout import sequential
from ..definitions import Contribution
from ..statistics import Interval

Trials = Mapping[str, Sequence[RunResult]]
"""Each scenario's runs, in the order in which they were assigned."""

WIDEST_MARGIN = 0.999
MOST_PAIRS = 5000
"""A test that would take more than this is taken to be out of reach."""
NOTABLE_LOSS = 0.05
"""A loss over the whole suite that is too large to put down to flaky scenarios."""
WIDE_LOSS = 0.2
"""A loss over the whole suite that trials go on to rule out, even where the suite does not look worse."""


def by_scenario(runs: Iterable[RunResult]) -> Trials:
    trials: dict[str, list[RunResult]] = {}
    for run in runs:
        trials.setdefault(run.scenario, []).append(run)
    return trials


def whole_rounds(trials: Trials) -> int:
    return min(map(len, trials.values()), default=0)


class Differences(NamedTuple):
    """How many pairs had each difference, the candidate's less the baseline's.

    A run that could not be judged counts against whichever conclusion is being drawn.
    """

    for_a_pass: Counter[float]
    for_a_failure: Counter[float]


@dataclass(frozen=True)
class RateTest:
    """A test of whether the candidate's rate is within a margin of a reference."""

    differences: Differences
    margin: float
    alpha: float
    tolerated: float
    """The loss beyond which it fails. Against a baseline that is none, so a worse candidate is soon stopped."""

    @cached_property
    def decision(self) -> Decision:
        needed, margin = 1 / self.alpha, min(self.margin, WIDEST_MARGIN)
        if sequential.safe(self.differences.for_a_pass, margin) >= needed:
            return Decision.PASS
        if sequential.harm(self.differences.for_a_failure, self.tolerated) >= needed:
            return Decision.FAIL
        return Decision.INCONCLUSIVE

    @property
    def pairs(self) -> int:
        return self.differences.for_a_pass.total()

    @property
    def interval(self) -> Interval:
        """The differences that the evidence leaves open."""
        needed = 1 / self.alpha
        least, most = sequential.bounds(self.differences.for_a_failure, self.differences.for_a_pass, needed, needed)
        return Interval(-most, -least)

    def pairs_to_pass(self, to_come: Counter[float] | None = None) -> int | None:
        """Estimates how many more pairs would pass it, if they are like these or like those so far."""
        like = to_come or self.differences.for_a_pass
        if not like or not self.margin:
            return None
        mean = sum(difference * n for difference, n in like.items()) / like.total()
        variance = sum((difference - mean) ** 2 * n for difference, n in like.items()) / like.total()
        margin = min(self.margin, WIDEST_MARGIN)
        so_far = max(sequential.safe(self.differences.for_a_pass, margin), math.ulp(0))
        needed = sequential.comparisons_needed(mean, variance, margin, min(self.alpha * so_far, 1))
        return int(needed) if needed <= MOST_PAIRS else None


def against_baseline(baseline: Trials, candidate: Trials, good: Contribution, margin: float, alpha: float) -> RateTest:
    """Pairs each trial of a scenario with the baseline's of the same number.

    Where a stored baseline has no such trial, it is taken to have been good. So the candidate can still pass on further
    trials of its own, but cannot fail on them.
    """
    shared = {name: runs for name, runs in candidate.items() if name in baseline}
    rounds = whole_rounds(shared)
    paired_rounds = min(rounds, whole_rounds({name: baseline[name] for name in shared}))
    paired = Differences(Counter(), Counter())
    beyond: Counter[float] = Counter()
    for name, runs in shared.items():
        for old, new in zip(baseline[name][:paired_rounds], runs, strict=False):
            _add_pair(paired, old, new, good)
        beyond += shortfalls(runs[paired_rounds:rounds], good).for_a_pass
    test = RateTest(paired, margin, alpha, tolerated=0)
    if test.decision is not Decision.INCONCLUSIVE:
        return test
    return RateTest(Differences(paired.for_a_pass + beyond, paired.for_a_failure), margin, alpha, tolerated=0)


def against_floor(candidate: Trials, good: Contribution, floor: float, alpha: float) -> RateTest:
    """Tests whether at least this share of runs is good, as a margin against an agent that always is."""
    rounds = whole_rounds(candidate)
    runs = [run for trials in candidate.values() for run in trials[:rounds]]
    return RateTest(shortfalls(runs, good), 1 - floor, alpha, tolerated=1 - floor)


class SpreadLoss(NamedTuple):
    """The evidence on whether the suite as a whole passes less often. At 1/alpha, a claim is shown."""

    at_worst: float
    """That it passes notably less often, if no unclear run of the candidate was good."""
    at_best: float
    """The same, if all of them were."""
    against_a_wide_one: float
    """That it has lost less than `WIDE_LOSS`."""


def evidence_of_a_spread_loss(baseline: Trials, candidate: Trials) -> SpreadLoss:
    """A pair with an error says nothing about the agents, and is left out."""
    at_worst: Counter[float] = Counter()
    at_best: Counter[float] = Counter()
    for old, new in pairs_in_whole_rounds(baseline, candidate):
        if not (old.retriable or new.retriable):
            before = old.verdict is Verdict.PASS
            at_worst[(new.verdict is Verdict.PASS) - before] += 1
            at_best[(new.verdict is not Verdict.FAIL) - before] += 1
    # A trial that the baseline lacks is taken to have passed. That only understates the evidence that it would give.
    with_unpaired = at_worst + Counter(_passed(run) - 1 for run in _unpaired(baseline, candidate) if not run.retriable)
    return SpreadLoss(
        at_worst=sequential.harm(at_worst, NOTABLE_LOSS),
        at_best=sequential.harm(at_best, NOTABLE_LOSS),
        against_a_wide_one=max(sequential.safe(at_worst, WIDE_LOSS), sequential.safe(with_unpaired, WIDE_LOSS)),
    )


def observed_losses(baseline: Trials, candidate: Trials) -> list[float]:
    """Returns by how much each scenario's pass rate fell, in each side's whole rounds and without errors."""
    old_rounds, new_rounds = _rounds_of_shared(baseline, candidate)
    losses = []
    for name, runs in candidate.items():
        before = [_passed(run) for run in baseline.get(name, ())[:old_rounds] if not run.retriable]
        after = [_passed(run) for run in runs[:new_rounds] if not run.retriable]
        if before and after:
            losses.append(fmean(before) - fmean(after))
    return losses


def _passed(run: RunResult) -> float:
    return float(run.verdict is Verdict.PASS)


def _unpaired(baseline: Trials, candidate: Trials) -> list[RunResult]:
    """Returns the candidate's runs in the whole rounds that the baseline has not played."""
    old_rounds, new_rounds = _rounds_of_shared(baseline, candidate)
    return [run for name, runs in candidate.items() if name in baseline for run in runs[old_rounds:new_rounds]]


def _rounds_of_shared(baseline: Trials, candidate: Trials) -> tuple[int, int]:
    """Returns how many whole rounds each side has of the scenarios that both have."""
    shared = baseline.keys() & candidate.keys()
    old, new = ({name: side[name] for name in shared} for side in (baseline, candidate))
    return whole_rounds(old), whole_rounds(new)


def pairs_in_whole_rounds(baseline: Trials, candidate: Trials) -> list[tuple[RunResult, RunResult]]:
    shared = [(baseline[name], runs) for name, runs in candidate.items() if name in baseline]
    rounds = min((len(side) for sides in shared for side in sides), default=0)
    return [(old[trial], new[trial]) for old, new in shared for trial in range(rounds)]


def shortfalls(runs: Iterable[RunResult], good: Contribution) -> Differences:
    """Returns the differences between some runs and an agent that is always good."""
    differences = Differences(Counter(), Counter())
    for run in runs:
        share = _share(run, good)
        if share is not None:
            differences.for_a_pass[share - 1] += 1
            differences.for_a_failure[0 if run.blind else share - 1] += 1
    return differences


def _add_pair(differences: Differences, old: RunResult, new: RunResult, good: Contribution) -> None:
    before, after = _share(old, good), _share(new, good)
    if before is None or after is None:
        return
    # An agent may well be unclear as often as its baseline. But an outright failure is worse than being unclear.
    may_have_been_good = old.retriable or (old.blind and not new.blind and not after)
    differences.for_a_pass[after - (1 if may_have_been_good else before)] += 1
    differences.for_a_failure[(1 if new.blind else after) - before] += 1


def _share(run: RunResult, good: Contribution) -> float | None:
    """Returns None for a run that the rate does not apply to."""
    hits, counted = good(run)
    return hits / counted if counted else None
