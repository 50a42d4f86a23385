"""Plays the real release decision, and the real choice of trials, on agents whose pass rates are known."""

import random
import time
from functools import cache
from typing import NamedTuple

from seatrial.evaluators.release import decision
from seatrial.evaluators.release.gate_evidence import GateEvidence
from seatrial.evaluators.release.scorecard import decision_of
from seatrial.evaluators.release.suite.trials import further_trials, round_for_the_next_baseline
from seatrial.evidence.findings import Code, Level
from seatrial.evidence.verdicts import Mode, RunResult
from seatrial.scenarios.formats.profile import Profile

MARGIN = Profile(about="suite", gates=[{"metric": "success_rate", "no_worse_than_baseline_by": 0.05}])
MARGIN_AND_BREAKS = Profile(about="suite", gates=[*MARGIN.gates, {"metric": "broken_scenarios", "at_most": 0}])
EVENLY_FLAKY = [0.95] * 25
A_FEW_FLAKY = [0.75] * 5 + [1.0] * 20


class Played(NamedTuple):
    decision: str
    baseline_runs: int
    candidate_runs: int
    broken: list[str]


@cache
def result(scenario, verdict, code=Code.OUTCOME_MISMATCH):
    findings = () if verdict == "pass" else (code.found("it went wrong"),)
    levels = dict.fromkeys(Level, verdict)
    return RunResult(id=f"e/{scenario}", scenario=scenario, verdict=verdict, levels=levels, findings=findings)


class Side:
    """An agent, with its runs of each scenario so far."""

    def __init__(self, rates, chance, trials):
        self.rates, self.chance = {f"s{i:02}": rate for i, rate in enumerate(rates)}, chance
        self.trials = {name: [] for name in self.rates}
        self.play(dict.fromkeys(self.rates, trials))

    def play(self, wanted):
        for name, count in wanted.items():
            while len(self.trials[name]) < count:
                self.trials[name].append(result(name, "pass" if self.chance.random() < self.rates[name] else "fail"))

    def runs(self):
        return (run for runs in self.trials.values() for run in runs)

    def __len__(self):
        return sum(map(len, self.trials.values()))


def play(profile, baseline, candidate, seed, *, trials=None, stored_trials=None, most_runs=1000):
    """Plays until the gate decides, or a fixed number of `trials`. A baseline with `stored_trials` gets no more."""
    chance = random.Random(seed)
    old, new = Side(baseline, chance, stored_trials or trials or 1), Side(candidate, chance, trials or 1)
    return _decide(profile, old, new, most_runs, is_fixed=bool(trials), baseline_is_live=not stored_trials)


def play_releases(profile, live, candidate, seed):
    """Plays a candidate against the stored runs of the release before it, which passed beside an equal version."""
    chance = random.Random(seed)
    while True:
        admitted = Side(live, chance, 1)
        first = _decide(profile, Side(live, chance, 1), admitted, is_next_baseline=True)
        if first.decision == "pass":
            new = Side(candidate, chance, 1)
            return _decide(profile, admitted, new, baseline_is_live=False, is_next_baseline=True)


def _decide(profile, old, new, most_runs=1000, *, is_fixed=False, baseline_is_live=True, is_next_baseline=False):
    now = time.time()
    context = decision.ReleaseContext(Mode.LIVE, now)
    while True:
        evidence = GateEvidence(new.runs, False, old.runs, about=profile.about, baseline_is_live=baseline_is_live)
        checks = decision.checks(profile, evidence, context, now)
        wanted = None if is_fixed else further_trials(profile, checks, evidence)
        if is_next_baseline and not wanted and len(new) + 2 * len(new.trials) <= most_runs:
            wanted = round_for_the_next_baseline(profile, checks, evidence)
        if not wanted or len(new) + sum(n - len(new.trials[name]) for name, n in wanted.candidate.items()) > most_runs:
            broken = [each.scenario for each in evidence.compared_scenarios(0.05) if each.standing == "broken"]
            return Played(decision_of(checks), len(old), len(new), broken)
        old.play(wanted.baseline)
        new.play(wanted.candidate)


def worse_by(rates, points):
    """Every scenario loses the same share of its passes, so that the suite loses so many points."""
    mean = sum(rates) / len(rates)
    return [rate * (1 - points / mean) for rate in rates]


def with_one_broken(rates, seed):
    broken = seed % len(rates)
    return [0.0 if i == broken else rate for i, rate in enumerate(rates)], f"s{broken:02}"
