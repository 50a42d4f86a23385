"""Says at a glance how a rollout stands, how far its weight can be trusted, and what a person must do."""

import time
from typing import NamedTuple

from ...activities.rollout.outage import unsaved
from ...activities.rollout.safety import EVALUATING, NOT_EVALUATED_ALERT
from ...activities.rollout.stored import StoredRollout
from ...activities.rollout.traffic import is_restored
from ...gateway.routers.ofrep import Ofrep
from ...gateway.routers.webhook import WebhookRouter
from ..results.tones import Tone
from .left_behind import has_unsettled

NOT_STORED = "it has been rolled back, but the database cannot store that"
UNWATCHED = "no worker is watching it"
HAS_ENDED = "it has ended, and no longer reads the router"
START_A_WORKER = "Run `seatrial serve`, since no worker is watching it."
SETTLE = "Deal with what the candidate left behind, and settle it."


class Standing(NamedTuple):
    """How a rollout stands. Its tone is good only when all is well."""

    headline: str
    tone: Tone
    needs_a_person: str | None = None


def standing_of(rollout: StoredRollout, blocker: str | None, *, banned: bool) -> Standing:
    if rollout.id in unsaved(rollout.store):
        return Standing("rollback not stored", "bad", "Mend the database, and see that the router gives it 0%.")
    if not rollout.state.ending:
        return _while_open(rollout, blocker)
    if rollout.state.ending == "promoted":
        return _after_promotion(rollout, banned=banned)
    return _after_rollback(rollout)


def _while_open(rollout: StoredRollout, blocker: str | None) -> Standing:
    state = rollout.state
    phase = state.phase(rollout.policy)
    if state.router_error:
        return Standing("router failing", "bad", "Mend the router. Until then, not even a rollback can take effect.")
    if is_unwatched(rollout):
        return Standing("unwatched", "bad", START_A_WORKER)
    if phase == "paused":
        return Standing("paused", "doubt", "Resume or abort it.")
    if blocker:
        return Standing("held", "doubt", f"See to what holds it: {blocker}.")
    if phase == "awaiting_approval":
        return Standing("awaiting approval", "doubt", "Promote or abort it.")
    if state.alerts:
        return Standing(phase, "doubt", f"See to its alert: {state.alerts[0]}.")
    return Standing(phase, "active")


def _after_promotion(rollout: StoredRollout, *, banned: bool) -> Standing:
    to_settle = SETTLE if has_unsettled(rollout) else None
    if not (rollout.state.late_violation or banned):
        return Standing("promoted", "doubt" if to_settle else "good", to_settle)
    headline = "violation after promotion" if rollout.state.late_violation else "banned after promotion"
    if not banned:
        return Standing(headline, "doubt", to_settle)
    if not _is_still_live(rollout):
        return Standing(headline, "bad", to_settle)
    if rollout.plan.released_on:
        remedy = f"Undo its release on the route {rollout.plan.released_on}."
    elif isinstance(rollout.policy.router.chosen, Ofrep):
        remedy = "Roll another version out."
    else:
        remedy = f"Take it away by hand in {_router_of(rollout)}, or roll another version out."
    return Standing(headline, "bad", f"{rollout.policy.candidate} is banned, and was left with the traffic. {remedy}")


def _is_still_live(rollout: StoredRollout) -> bool:
    later = StoredRollout.all(rollout.store, route=rollout.route, limit=1)
    return all(each.id == rollout.id or each.version_left_live == rollout.policy.candidate for each in later)


def _after_rollback(rollout: StoredRollout) -> Standing:
    state, candidate = rollout.state, rollout.policy.candidate
    if state.router_error and state.live_weight:
        return Standing(
            "rollback failing",
            "bad",
            f"The rollback has not taken effect: {candidate} had {state.live_weight}% of the traffic when the router "
            f"was last read. Set its weight to 0 by hand in {_router_of(rollout)}, and mend the router.",
        )
    if state.router_error:
        return Standing("rollback unconfirmed", "bad", "Mend the router, so that it can confirm the rollback.")
    if not rollout.settled:
        return Standing("rolling back", "bad", START_A_WORKER if is_unwatched(rollout) else None)
    headline = "halted" if state.ending == "halted" else "rolled back"
    return Standing(headline, "bad", SETTLE if has_unsettled(rollout) else None)


def _router_of(rollout: StoredRollout) -> str:
    """Names the place where a person can set the weight. A webhook's address may hold a secret."""
    if rollout.policy.controller:
        return rollout.policy.controller.capitalize()
    if isinstance(rollout.policy.router.chosen, WebhookRouter):
        return "the router behind its webhook"
    return f"the {rollout.route}"


def is_unwatched(rollout: StoredRollout) -> bool:
    is_silent = time.time() - rollout.watched > NOT_EVALUATED_ALERT
    return is_silent and EVALUATING not in rollout.state.troubles and not rollout.settled


def alerts_of(rollout: StoredRollout) -> tuple[str, ...]:
    """Returns the stored alerts, after those that no process may be left to store."""
    unwatched = (f"{UNWATCHED}: run `seatrial serve`",) if is_unwatched(rollout) else ()
    not_stored = (NOT_STORED,) if rollout.id in unsaved(rollout.store) else ()
    return not_stored + unwatched + rollout.state.alerts


def doubt_about_weight(rollout: StoredRollout) -> str | None:
    """Returns why the router may hold another weight than the one that was last read back."""
    policy, state = rollout.policy, rollout.state
    if rollout.id in unsaved(rollout.store):
        return NOT_STORED
    if state.router_error:
        return "the router is failing"
    if policy.controller:
        return f"{policy.controller} owns the weights, which are not read back"
    if rollout.settled:
        return HAS_ENDED
    if state.lowered is not None and not state.ending:
        return UNWATCHED if is_unwatched(rollout) else None
    if is_restored(rollout):
        return "the database has been restored from a copy"
    if state.live_weight != state.weight(policy):
        return f"the router has yet to confirm {state.weight(policy)}%"
    return UNWATCHED if is_unwatched(rollout) else None


def if_unreachable(rollout: StoredRollout) -> str | None:
    """Returns what an operator must know if the service has stopped."""
    if rollout.settled:
        return None
    policy = rollout.policy
    keeps = f"{policy.candidate} keeps its {rollout.state.live_weight}% of the traffic"
    restart = "Start `seatrial serve` again."
    if policy.controller == "argo":
        return f"If it has stopped, {keeps} until Argo gives up on it. {restart} To act now, abort it in Argo."
    if isinstance(policy.router.chosen, Ofrep):
        return (
            f"If it has stopped, nothing answers the flag, and {policy.candidate} keeps the traffic of the clients "
            f"that remember their answer. {restart}"
        )
    return (
        f"If it has stopped, {keeps}, and no violation can be reported. {restart} "
        f"To take the traffic away now, set its weight to 0 by hand in {_router_of(rollout)}."
    )
