"""Chooses the trials that can still change a release decision. `run --until-decided` plays them, and asks again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....evidence.verdicts import Decision
from ....scenarios.formats.profile import BROKEN_SCENARIOS, NEW_VIOLATIONS, Profile
from ..gate_evidence import GateEvidence
from ..scorecard import Check
from .rates import Trials, whole_rounds
from .scenarios import ComparedScenario, Passes, shows_a_drop

FIRST_ROUNDS = 2
"""Every scenario is tried twice before a candidate passes, since one that fails often can pass once."""
AT_A_TIME = 2
MOST_TRIALS, MOST_TRIALS_IF_FLAKY, TRIALS_BEFORE_GIVING_UP = 40, 20, 6
ROUNDS_FOR_A_VIOLATION = 3
"""How many rounds a live baseline gets in which to show a violation too, before that is held to be new."""


@dataclass
class WantedTrials:
    """How many trials in all each side should have of some scenarios."""

    baseline: dict[str, int] = field(default_factory=dict)
    candidate: dict[str, int] = field(default_factory=dict)

    def beyond(self, baseline: Trials, candidate: Trials) -> "WantedTrials":
        """Returns it without the scenarios that have that many already."""
        return WantedTrials(
            {name: count for name, count in self.baseline.items() if count > len(baseline.get(name, ()))},
            {name: count for name, count in self.candidate.items() if count > len(candidate.get(name, ()))},
        )

    def __bool__(self) -> bool:
        return bool(self.baseline or self.candidate)


def unsafe_checks(profile: Profile, checks: Sequence[Check]) -> list[Check]:
    """Returns the failed checks that count events. Unlike those that estimate a rate, they need no whole round."""
    rates = {gate.title for gate in profile.gates if not gate.safety and gate.metric != NEW_VIOLATIONS}
    failed = (check for check in checks if check.blocks and check.decision is Decision.FAIL)
    return [check for check in failed if check.safety and check.name not in rates]


def further_trials(profile: Profile, checks: Sequence[Check], evidence: GateEvidence) -> WantedTrials:
    """Returns what to play next, which is nothing once the gate has decided or no trial can decide it."""
    blocking = [check for check in checks if check.blocks]
    failed = [check for check in blocking if check.decision is Decision.FAIL]
    baseline, candidate = evidence.baseline_trials, evidence.trials
    wanted = WantedTrials()
    if failed and all(check.metric == NEW_VIOLATIONS for check in failed) and not evidence.exact:
        rounds = whole_rounds({name: baseline.get(name, ()) for name in (*baseline, *candidate)})
        wanted.baseline = dict.fromkeys([*baseline, *candidate], min(rounds + 1, ROUNDS_FOR_A_VIOLATION))
    elif not failed:
        wanted = _next_round(blocking, evidence)
        for gate in profile.gates:
            if gate.metric == BROKEN_SCENARIOS and not evidence.exact:
                _follow_up(wanted, evidence.within(gate.slice), profile.alpha_of(gate))
    if not evidence.baseline_is_live:
        wanted.baseline = {}
    return wanted.beyond(baseline, candidate)


def _next_round(blocking: Sequence[Check], evidence: GateEvidence) -> WantedTrials:
    open_checks = [check for check in blocking if check.more_trials]
    following = whole_rounds(evidence.trials) + 1
    if not open_checks and (evidence.exact or following > FIRST_ROUNDS):
        return WantedTrials()
    if not any(check.is_paired for check in open_checks):
        return WantedTrials(candidate=dict.fromkeys(evidence.trials, following))
    if evidence.baseline_is_live:
        following = min(following, whole_rounds(evidence.baseline_trials) + 1)
    return WantedTrials(dict.fromkeys(evidence.baseline_trials, following), dict.fromkeys(evidence.trials, following))


def _follow_up(wanted: WantedTrials, evidence: GateEvidence, alpha: float) -> None:
    """Adds fresh trials of each scenario that may be broken. The baseline is played only if the failure comes again."""
    scenarios = evidence.compared_scenarios(alpha)
    for each in scenarios:
        old, new = each.baseline, each.candidate
        if not each.is_suspect or new.total >= _most_trials(each, alpha / len(scenarios), evidence.baseline_is_live):
            continue
        wanted.candidate[each.scenario] = new.total + AT_A_TIME
        if new.total - new.passed > 1:
            in_step = min(old.total + 2 * AT_A_TIME, new.total + AT_A_TIME)
            wanted.baseline[each.scenario] = max(in_step, wanted.baseline.get(each.scenario, 0))


def _most_trials(scenario: ComparedScenario, alpha: float, baseline_is_live: bool) -> int:
    old, new = scenario.baseline, scenario.candidate
    at_worst = Passes(new.passed, MOST_TRIALS - new.passed)
    can_be_shown = baseline_is_live or shows_a_drop(old.decided, at_worst, alpha)
    if not (can_be_shown and new.failed):
        return TRIALS_BEFORE_GIVING_UP
    return MOST_TRIALS_IF_FLAKY if new.passed else MOST_TRIALS
