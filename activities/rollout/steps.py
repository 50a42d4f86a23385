"""Tells the workflow where its rollout stands, which chores are due and when to look again."""

import time
from collections.abc import Iterator

from ...common.formatting import timestamp
from ...evaluators.rollout.decision import calm_since
from . import traffic
from .log import CHART_POINT
from .messages import Chore, RolloutStep
from .safety import EVALUATING
from .sources import guards, rounds
from .stored import StoredRollout

IDLE_LOOK = 30.0
"""Each look is a timer and an activity, so an idle rollout costs 5,760 of Temporal's actions a day."""
RETRY_LOOK = 5.0
DECISIONS_SHOWN = 8


def step_of(rollout: StoredRollout) -> RolloutStep:
    policy, state, now = rollout.policy, rollout.state, time.time()
    decisions = [entry for entry in rollout.log().values() if entry.what != CHART_POINT][-DECISIONS_SHOWN:]
    return RolloutStep(
        id=rollout.id,
        state=state.phase(policy),
        stage=str(policy.ladder[state.stage]) if state.stage >= 0 else None,
        weight=state.live_weight,
        reason=state.current_reason,
        alerts=state.alerts,
        decisions=tuple(f"{timestamp(e.at)} {e.what} at {e.weight}% by {e.by}: {e.reason}" for e in decisions),
        ended=rollout.settled,
        due=tuple(_due(rollout, now)),
        next_look=min(wait for wait in _waits(rollout, now) if wait > 0),
    )


def _due(rollout: StoredRollout, now: float) -> Iterator[Chore]:
    """The watchdog sets the weight once the rollout has ended, and posts notices while it is not being evaluated."""
    policy, state = rollout.policy, rollout.state
    if not state.ending and traffic.out_of_step(rollout):
        yield Chore.WEIGHT
    if policy.notify and EVALUATING not in state.troubles and rollout.log(unannounced=True):
        yield Chore.NOTICES
    if state.ending or state.since is None:
        return
    # The lane keeps its own time, so it is only told when a stage begins, or when it has fallen behind.
    if any(guard.name not in state.guards for guard in policy.guards) or guards.next_reading(rollout) < now - 1:
        yield Chore.GUARDS
    if rounds.are_due(rollout, now):
        yield Chore.PROBES


def _waits(rollout: StoredRollout, now: float) -> Iterator[float]:
    """Yields the seconds until each moment at which the decision could change with no news."""
    policy, state = rollout.policy, rollout.state
    yield min(RETRY_LOOK if EVALUATING in state.troubles else IDLE_LOOK, policy.unweighed_timeout / 4)
    if state.since is None or state.ending:
        return
    for deadline in (calm_since(policy, state) + policy.cooldown, state.since + policy.inconclusive_timeout):
        # A deadline that passed during this very look was not seen by it.
        yield max(deadline - now, 0.01) if deadline >= rollout.watched else 0
    if state.evidence.waiting:
        yield from (max(wait / 2, 1) for wait in (policy.label_deadline, policy.conversation_timeout) if wait)
