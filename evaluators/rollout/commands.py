"""What a person, or a controller that owns the weights, can tell a rollout."""

from dataclasses import replace

from ...scenarios.formats.production.rollout import RolloutPolicy
from .decision import GATE_BLOCKS, GateCheck
from .state import NOT_STARTED, CommandRefused, RolloutState


def pause(state: RolloutState, reason: str) -> RolloutState:
    _require_open(state)
    keeps_its_reason = state.lowered is not None or (state.paused and not reason)
    return state if keeps_its_reason else replace(state, paused=True, pause_reason=reason, pauses=state.pauses + 1)


def resume(state: RolloutState) -> RolloutState:
    """Lets the rollout advance again. A weight that somebody lowered goes back up, and its stage begins again."""
    _require_open(state)
    if state.lowered is not None:
        again = state.at_stage(state.stage, "resumed after its weight was lowered")
        state = replace(again, routed=state.lowered, stamp=None)
    return replace(state, paused=False, pause_reason="", lowered=None)


def abort(policy: RolloutPolicy, state: RolloutState, reason: str, now: float) -> RolloutState:
    if state.ending in ("rolled_back", "halted"):
        return state
    _require_open(state)
    return state.stopped(policy, f"aborted: {reason}", now)


def undo(
    policy: RolloutPolicy, state: RolloutState, reason: str, by: str, now: float, *, faulted: bool
) -> RolloutState:
    """Takes a promotion back, which from then on is a rollback like any other."""
    if state.ending != "promoted":
        return state
    return replace(state.stopped(policy, f"undone: {reason}", now, faulted=faulted), undone=now, ended_by=by)


def promote(
    policy: RolloutPolicy, state: RolloutState, reason: str, now: float, gate: GateCheck, from_weight: int | None = None
) -> RolloutState:
    """Moves the rollout exactly one stage on. It overrides missing evidence, but never a gate that blocks."""
    _require_open(state)
    if state.lowered is not None:
        raise CommandRefused(state.pause_reason)
    if state.router_error:
        raise CommandRefused(f"the router is failing: {state.router_error}")
    if from_weight not in (None, state.weight(policy)):
        raise CommandRefused(f"it is at {state.weight(policy)}% now, not at {from_weight}%")
    if state.stage == NOT_STARTED:
        raise CommandRefused("its first stage has not begun yet")
    if state.since is None:
        raise CommandRefused(f"the router has not yet confirmed {state.weight(policy)}%")
    if blocked := gate():
        raise CommandRefused(f"{GATE_BLOCKS}: {blocked}")
    how = "approved" if state.cleared else f"promoted over missing evidence ({state.reason})"
    return state.advanced(policy, f"{how}: {reason}", now)


def told_revision(policy: RolloutPolicy, state: RolloutState, revision: str, now: float) -> RolloutState:
    """Returns the state after a controller names what it rolls out. A rollout applies to the first that is named."""
    _require_controller(policy)
    if state.revision is None and not state.ending:
        return replace(state, revision=revision)
    if state.ending or state.revision == revision:
        return state
    return state.stopped(policy, f"{policy.controller} moved to another revision", now)


def told_weight(policy: RolloutPolicy, state: RolloutState, weight: int, now: float) -> RolloutState:
    """Returns the state after an external controller reports the weight that it has set."""
    weights = [stage.weight for stage in policy.ladder]
    _require_controller(policy)
    # A controller that lags behind a person's promotion has nothing new to say.
    if (
        state.ending
        or (weight == state.weight(policy) and (not weight or state.granted == state.stage))
        or 0 < weight < state.weight(policy)
    ):
        return state
    if weight == 0:
        return state.stopped(policy, f"{policy.controller} took its traffic away", now)
    if weight not in weights:
        raise CommandRefused(f"{weight}% is none of its stages")
    if state.stage == NOT_STARTED and not state.cleared:
        raise CommandRefused("it has not been admitted")
    stage = weights.index(weight)
    passed_over = policy.ladder[max(state.stage, 0) : stage]
    if any(each.approval for each in passed_over) or (passed_over and state.over_budget):
        return state.stopped(policy, f"{policy.controller} went to {weight}% without the approval that it needed", now)
    return replace(state.at_stage(stage, f"{policy.controller} set the weight to {weight}%"), granted=stage)


def _require_open(state: RolloutState) -> None:
    if state.ending:
        raise CommandRefused(f"it has ended as {state.ending}: {state.reason}")


def _require_controller(policy: RolloutPolicy) -> None:
    if not policy.controller:
        raise CommandRefused("Seatrial owns its weights; that takes router: {external: ...}")
