"""Plays whole rollouts through the real tally and decision, on traffic with tenants, signals and scarce labels."""

import random
from dataclasses import dataclass, replace

from seatrial.evaluators.rollout.decision import decide
from seatrial.evaluators.rollout.evidence import FailureCount
from seatrial.evaluators.rollout.state import RolloutState
from seatrial.evaluators.rollout.tally import StageTally
from seatrial.evidence.outcomes import Conversation

TENANTS = [f"t{i}" for i in range(50)]
FAILS = {tenant: 0.02 + 0.16 * i / 49 for i, tenant in enumerate(TENANTS)}
"""Tenants differ, and fail 10% together."""
LOOK_EVERY, SECONDS_APART = 200, 1.0


@dataclass(frozen=True)
class Version:
    """How an arm behaves. The defaults are the control's."""

    usual_failures: float = 1.0
    """Multiplies each tenant's failure rate."""
    more_failures: float = 0.0
    broken_for: str | None = None
    labelled: float = 1.0
    gives_up: float = 0.0
    writes: float = 0.6
    tokens: float = 1.0
    more_turns: float = 0.0

    def conversation(self, arm, at, chance):
        tenant, gave_up = chance.choice(TENANTS), chance.random() < 0.02 + self.gives_up
        is_labelled = chance.random() < self.labelled
        failure_rate = self.usual_failures * FAILS[tenant] + self.more_failures
        failed = tenant == self.broken_for or chance.random() < failure_rate
        tokens = self.tokens * chance.lognormvariate(8, 0.6)
        signals = {
            "wrote": not gave_up and chance.random() < self.writes,
            "tool_error": chance.random() < 0.05,
            "handed_off": chance.random() < 0.08,
            "steps": chance.randint(1, 8),
            "tokens": tokens,
            "cost": tokens / 1e6,
            "gave_up": gave_up,
            "turns": chance.randint(2, 9) + self.more_turns,
        }
        facts = {"tenant": tenant, "task": f"task{chance.randrange(5)}", "signals": signals}
        return Conversation(arm, at, at, at, is_labelled and failed, not is_labelled, **facts)


USUAL = Version()


def roll_out(policy, candidate, control=USUAL, seed=0):
    """Returns the state in which it ended, or in which it waits for a person."""
    chance, now, state, groups = random.Random(seed), 0.0, RolloutState(began=0, stage=0), None
    while not (state.ending or state.cleared):
        state, stage, weight = replace(state, since=now), state.stage, state.weight(policy)
        tally = StageTally(policy, weight, FailureCount(*state.earlier_control))
        groups = tally.groups = groups or tally.groups
        while state.stage == stage and not (state.ending or state.cleared):
            for _ in range(LOOK_EVERY):
                now += SECONDS_APART
                arm, version = ("candidate", candidate) if 100 * chance.random() < weight else ("control", control)
                tally.add(version.conversation(arm, now, chance))
            state = decide(policy, state, tally.evidence(), now, lambda: None)
    return state
