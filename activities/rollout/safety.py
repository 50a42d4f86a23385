"""What takes a candidate's traffic away without waiting for the workflow: a ban, or going unevaluated too long."""

import time
from dataclasses import replace

from ...common.formatting import format_duration
from ...evaluators.rollout.state import NOT_STARTED
from ...evidence.store.rollout import bans
from ...evidence.store.rollout.rollouts import Steering
from . import outage
from .causes import cause_of_violation
from .log import SEATRIAL
from .notices import announce
from .outage import Rollback
from .stored import StoredRollout
from .traffic import move_traffic

EVALUATING = "weighing"
"""The stored key of the trouble that a rollout is not being evaluated."""
NOT_EVALUATED_ALERT = 60.0


def check_safety(rollout: StoredRollout) -> StoredRollout:
    """Rolls back if the candidate is banned, on whichever route, in any open state and despite pending labels."""
    if rollout.state.ending:
        return rollout
    in_force = bans.in_force(rollout.store, rollout.policy.candidate)
    if in_force:
        return roll_back(Rollback(rollout, _reason_for(rollout, in_force[0]), for_cause=True))
    unsaved = outage.unsaved(rollout.store).get(rollout.id)
    return roll_back(unsaved) if unsaved else rollout


def _reason_for(rollout: StoredRollout, ban: bans.Ban) -> str:
    if ban.rollout != rollout.id or not ban.outcome:
        return f"{ban.version} has been banned by the rollout {ban.rollout}: {ban.reason}"
    rule = cause_of_violation(rollout, ban).rule
    return f"{ban.reason}: {rule}" if rule else ban.reason


def alert_after_promotion(rollout: StoredRollout) -> None:
    """Alerts on a violation that came too late for a rollback. It posts the alert, since the workflow may be over."""
    began, violation = rollout.state.began, rollout.first_violation
    if rollout.state.late_violation or not violation:
        return
    route = rollout.plan.released_on
    remedy = f"its release on the route {route} is undone" if route else "you change the router"
    alert = f"{violation.reason} after the promotion; {rollout.policy.candidate} keeps its traffic until {remedy}"
    announce(
        rollout.change(
            lambda now: replace(now.state, late_violation=True, alert=alert) if now.state.began == began else now.state
        )
    )


def check_evaluated_lately(rollout: StoredRollout, watching_since: float) -> StoredRollout:
    """Alerts, and later rolls back, when the rollout is not being evaluated.

    Time before `watching_since` does not count, so that the workflow gets its chance after a restart.
    """
    state, limit = rollout.state, rollout.policy.unweighed_timeout
    waited = time.time() - max(rollout.watched, watching_since)
    if state.ending or state.stage == NOT_STARTED or waited < min(NOT_EVALUATED_ALERT, limit / 2):
        return rollout
    if waited > limit:
        cause = state.troubles.get(EVALUATING, "")
        reason = f"the rollout was not evaluated for {format_duration(limit)}: {cause}".rstrip(": ")
        return roll_back(Rollback(rollout, reason))
    if EVALUATING in state.troubles:
        return rollout
    return rollout.troubled(EVALUATING, not_evaluated_alert(rollout, "its workflow is not running on any worker"))


def not_evaluated_alert(rollout: StoredRollout, cause: str) -> str:
    limit = format_duration(rollout.policy.unweighed_timeout)
    return f"the rollout is not being evaluated, since {cause}; after {limit} of this it rolls back"


def check_outage(rollout: StoredRollout, last_read: float) -> None:
    """Rolls back when the database has not answered for as long as the rollout may go without being evaluated."""
    limit = rollout.policy.unweighed_timeout
    if not rollout.state.ending and time.monotonic() - last_read > limit:
        outage.carry_out(Rollback(rollout, f"the database did not answer for {format_duration(limit)}"))


def roll_back(rollback: Rollback) -> StoredRollout:
    steering = None if rollback.by == SEATRIAL else Steering(rollback.by, "aborted rollout", rollback.reason)
    with outage.even_without_the_database(rollback):
        return move_traffic(rollback.rollout.change(rollback.applied_to, steering))
