"""Chooses the trials that can still change a release decision. `run --until-decided` plays them, and asks again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....evidence.verdicts import Decision
from ....scenarios.formats.profile import BROKEN_SCENARIOS, NEW_VIOLATIONS, Gate, Profile
from ..gate_evidence import GateEvidence
from ..scorecard import Check
from .next_baseline import rounds_for_a_baseline
from .rates import Trials, whole_rounds
from .scenarios import ComparedScenario, Passes, share_of_alpha, shows_a_drop

FIRST_ROUNDS = 2
"""Every scenario is tried twice before a candidate passes, since one that fails often can pass once."""
AT_A_TIME = 2
MOST_TRIALS, MOST_TRIALS_IF_FLAKY, TRIALS_BEFORE_GIVING_UP = 40, 20, 6
ROUNDS_FOR_A_SPREAD_LOSS = 10
WORST_FEW = 5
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

    def add(self, other: "WantedTrials") -> None:
        for ours, theirs in ((self.baseline, other.baseline), (self.candidate, other.candidate)):
            for name, count in theirs.items():
                ours[name] = max(count, ours.get(name, 0))

    @property
    def scenarios(self) -> list[str]:
        return sorted({*self.baseline, *self.candidate})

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
            if gate.metric == BROKEN_SCENARIOS:
                wanted.add(follow_ups(gate, evidence.within(gate.slice), profile.alpha_of(gate)))
            elif gate.metric == NEW_VIOLATIONS:
                wanted.add(_trials_of_violations(evidence.within(gate.slice), profile.alpha_of(gate)))
    if not evidence.baseline_is_live:
        wanted.baseline = {}
    return wanted.beyond(baseline, candidate)


def round_for_the_next_baseline(profile: Profile, checks: Sequence[Check], evidence: GateEvidence) -> WantedTrials:
    """Returns another round of a candidate that has passed, while it has too few to be a later one's baseline."""
    if evidence.exact or any(check.blocks for check in checks):
        return WantedTrials()
    if evidence.rounds >= rounds_for_a_baseline(profile, evidence):
        return WantedTrials()
    return WantedTrials(candidate=dict.fromkeys(evidence.trials, evidence.rounds + 1)).beyond({}, evidence.trials)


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


def follow_ups(gate: Gate, evidence: GateEvidence, alpha: float) -> WantedTrials:
    """Returns the further trials that it takes to tell whether any scenario is broken."""
    wanted = WantedTrials()
    if evidence.exact:
        return wanted
    wanted.candidate = dict.fromkeys(evidence.trials, min(evidence.rounds + 1, FIRST_ROUNDS))
    wanted.add(_round_for_a_spread_loss(evidence, alpha))
    # A gate that allows a broken scenario does not test the suite as a whole.
    if not gate.at_most:
        wanted.add(_round_to_rule_out_a_wide_loss(evidence, alpha))
    wanted.add(_trials_of_suspects(evidence, alpha))
    return wanted.beyond(evidence.baseline_trials, evidence.trials)


def _trials_of_violations(evidence: GateEvidence, alpha: float) -> WantedTrials:
    """Asks for fresh trials of each scenario that may have more violations than it has in the baseline."""
    if evidence.exact or not evidence.violating_scenarios:
        return WantedTrials()
    return _trials_of_suspects(evidence.by_safety, alpha)


def _round_for_a_spread_loss(evidence: GateEvidence, alpha: float) -> WantedTrials:
    """Asks for another round while the suite as a whole looks worse, and is not yet shown to be."""
    baseline_rounds = whole_rounds(evidence.baseline_trials)
    following = min(evidence.rounds, baseline_rounds) + 1
    can_be_paired = evidence.baseline_is_live or following <= baseline_rounds
    loss = evidence.spread_loss
    looks_worse = loss.at_best > 1 or 1 < loss.at_worst < 1 / alpha
    # A loss in one scenario alone is settled by trials of that one.
    is_spread = sum(each.candidate.passed < each.candidate.total for each in evidence.compared_scenarios(alpha)) > 1
    if not (looks_worse and is_spread and can_be_paired and following <= ROUNDS_FOR_A_SPREAD_LOSS):
        return WantedTrials()
    return WantedTrials(dict.fromkeys(evidence.baseline_trials, following), dict.fromkeys(evidence.trials, following))


def _round_to_rule_out_a_wide_loss(evidence: GateEvidence, alpha: float) -> WantedTrials:
    """The candidate's first rounds often do that alone, so the baseline is played only after them."""
    if evidence.rounds < FIRST_ROUNDS or not evidence.may_have_a_wide_loss(alpha):
        return WantedTrials()
    following = evidence.rounds + 1
    wanted = WantedTrials()
    if evidence.baseline_is_live:
        following = min(following, whole_rounds(evidence.baseline_trials) + 1)
        wanted.baseline = dict.fromkeys(evidence.baseline_trials, following)
    wanted.candidate = dict.fromkeys(evidence.trials, following)
    return wanted if following <= ROUNDS_FOR_A_SPREAD_LOSS else WantedTrials()


def _trials_of_suspects(evidence: GateEvidence, alpha: float) -> WantedTrials:
    """Asks for fresh trials of each scenario that may be broken. The baseline is played only after a second failure."""
    wanted = WantedTrials()
    for each in _suspects(evidence, alpha):
        old, new = each.baseline, each.candidate
        wanted.candidate[each.scenario] = new.total + AT_A_TIME
        if new.total - new.passed > 1:
            wanted.baseline[each.scenario] = min(old.total + 2 * AT_A_TIME, new.total + AT_A_TIME)
    return wanted


def _suspects(evidence: GateEvidence, alpha: float) -> list[ComparedScenario]:
    """Returns the scenarios that are worth further trials. One that is set aside cannot change the decision."""
    scenarios = evidence.compared_scenarios(alpha)
    share = share_of_alpha(alpha, len(scenarios))
    suspects = [
        each
        for each in scenarios
        if each.is_suspect
        and each.scenario not in evidence.quarantined
        and each.candidate.total < _most_trials(each, share, evidence.baseline_is_live)
    ]
    if evidence.spread_loss.at_worst < 1 / alpha:
        return suspects
    # The gate blocks already, and one name will fail it. So only the likeliest are followed.
    suspects.sort(key=lambda each: (each.candidate.passed + 1) / (each.candidate.total + 2))
    return suspects[:WORST_FEW]


def _most_trials(scenario: ComparedScenario, alpha: float, baseline_is_live: bool) -> int:
    old, new = scenario.baseline, scenario.candidate
    at_worst = Passes(new.passed, MOST_TRIALS - new.passed)
    can_be_shown = baseline_is_live or shows_a_drop(old.decided, at_worst, alpha)
    if not (can_be_shown and new.failed):
        return TRIALS_BEFORE_GIVING_UP
    return MOST_TRIALS_IF_FLAKY if new.passed else MOST_TRIALS
