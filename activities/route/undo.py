"""Gives a route's traffic back to the previous version. Like an abort, it needs neither a worker nor Temporal."""

from contextlib import suppress

from ...common.errors import BadInput, Conflict
from ...evaluators.rollout import commands
from ...evaluators.rollout.state import RolloutState
from ...evidence.store.rollout.rollouts import RouteTaken, Steering
from ..rollout.log import SEATRIAL
from ..rollout.outage import Rollback
from ..rollout.safety import roll_back
from ..rollout.start.refusals import refuse_banned
from ..rollout.stored import StoredRollout
from ..rollout.traffic import move_traffic
from .stored import StoredRoute


def undo(route: StoredRoute, by: str, reason: str, version: str | None, *, faulted: bool = False) -> StoredRollout:
    """Takes back the promotion of `version`, which must be live, and returns that rollout. `faulted` bans it."""
    steering = None if by == SEATRIAL else Steering(by, "undid release", reason)

    def undone(rollout: StoredRollout) -> RolloutState:
        now = StoredRollout.next_start(rollout.store)
        return commands.undo(rollout.policy, rollout.state, reason, by, now, faulted=faulted)

    if (unfinished := route.under_way) and unfinished.state.undone and version in (None, unfinished.policy.candidate):
        # The router failed the first time, and there may be no worker to try it again.
        return move_traffic(unfinished).fresh()
    # A waiting release may take the route between the two steps, and is then stopped too.
    while True:
        route = route.fresh().with_all_rollouts()
        promotion = _promotion_to_undo(route, version)
        version = route.live
        _stop_the_next_candidate(route, by)
        with suppress(RouteTaken):
            return move_traffic(promotion.change(undone, steering)).fresh()


def _promotion_to_undo(route: StoredRoute, version: str | None) -> StoredRollout:
    if version not in (None, route.live):
        raise Conflict(f"{route.live} is live on {route.name}, and {version} is not, so nothing was undone")
    changes = (each for each in route.rollouts if each.state.ending == "promoted" or each.state.undone)
    last_change, promotion = next(changes, None), route.promotion
    if version is None and last_change and last_change.state.undone:
        further = f"; to undo {route.live} too, give --from {route.live}" if promotion else ""
        raise Conflict(f"the release of {last_change.policy.candidate} has been undone already{further}")
    if promotion is None:
        raise BadInput(f"no rollout made {route.live} live on {route.name}, so there is no previous version")
    policy = promotion.policy
    if policy.controller:
        raise BadInput(f"{policy.controller} owns the weights of {route.name}, so go back to {policy.control} there")
    if policy.irreversible:
        raise BadInput(f"the release of {policy.candidate} is irreversible")
    refuse_banned(route.store, promotion.plan, "control", lambda _: f"cannot undo {policy.candidate}")
    return promotion


def _stop_the_next_candidate(route: StoredRoute, by: str) -> None:
    """A rollout under way would go on giving most traffic to the version that is being undone."""
    if route.under_way is None:
        return
    stopped = roll_back(Rollback(route.under_way, f"{by} undid the release of its control, {route.live}")).fresh()
    if not stopped.settled:
        raise BadInput(f"cannot undo {route.live}, since the router is failing: {stopped.state.router_error}")
