"""Says how many trials an evaluation needs if it is to be a later candidate's baseline, and can be given no more."""

import math

from ....evidence.plugins import PluginError
from ....scenarios.formats.profile import Gate, Profile
from ...rollout import sequential
from .. import usage
from ..definitions import goodness
from ..gate_evidence import GateEvidence
from .rates import MOST_PAIRS, WIDEST_MARGIN, shortfalls

UNLUCKY = 2.5
"""Few equal candidates take more than so many times the usual number of pairs to pass a margin."""
FAILURES_MISSED = 5
"""A flaky agent may begin with no failure. It counts as steady once the margin's rate would have given so many."""
USUAL_FAILURE_RATE, FEWEST_ADVISED = 0.05, 5


def rounds_for_a_baseline(profile: Profile, evidence: GateEvidence) -> int:
    """Only a margin on a rate takes more rounds than the gate has played, and the more the flakier the agent is."""
    rounds = 0
    for gate in _margins(profile):
        trials = evidence.within(gate.slice).trials
        runs = (run for each in trials.values() for run in each[: evidence.rounds])
        try:
            missed = shortfalls(runs, goodness(gate.metric)).for_a_pass
        except PluginError:
            continue  # The gate says so itself, and has been waived. No further round would mend its metric.
        failures = -sum(share * count for share, count in missed.items())
        if failures:
            rounds = max(rounds, _rounds_for(profile, gate, failures / missed.total(), len(trials)))
        elif missed:
            rounds = max(rounds, math.ceil(FAILURES_MISSED / _margin_of(gate) / len(trials)))
    return rounds


def advised_trials(profile: Profile, scenarios: int) -> int:
    """Returns how many trials of each scenario to store of an agent about which nothing is known yet."""
    needed = [_rounds_for(profile, gate, USUAL_FAILURE_RATE, scenarios) for gate in _margins(profile)]
    return max([FEWEST_ADVISED, *needed])


def _margins(profile: Profile) -> list[Gate]:
    if profile.about != "suite":
        return []
    return [gate for gate in profile.gates if gate.no_worse_than_baseline_by and not usage.is_usage(gate.metric)]


def _margin_of(gate: Gate) -> float:
    return min(gate.no_worse_than_baseline_by or 0, WIDEST_MARGIN)


def _rounds_for(profile: Profile, gate: Gate, failure_rate: float, scenarios: int) -> int:
    variance = 2 * failure_rate * (1 - failure_rate)
    pairs = UNLUCKY * sequential.comparisons_needed(0, variance, _margin_of(gate), profile.alpha_of(gate))
    return math.ceil(min(pairs, MOST_PAIRS) / scenarios)
