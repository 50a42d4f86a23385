"""What a person, or a controller that owns the weights, can tell a rollout."""

from dataclasses import replace

from seatrial.evaluators.rollout.decision import Gate
from seatrial.evaluators.rollout.standing import BEFORE_THE_FIRST, Refused, Standing
from seatrial.scenarios.rollout import Rollout


def pause(standing: Standing, *, paused: bool) -> Standing:
    _require_open(standing)
    return replace(standing, paused=paused)


def abort(policy: Rollout, standing: Standing, reason: str, now: float) -> Standing:
    if standing.ending in ("rolled_back", "halted"):
        return standing
    _require_open(standing)
    return standing.stopped(policy, f"aborted: {reason}", now)


def promote(policy: Rollout, standing: Standing, reason: str, now: float, gate: Gate) -> Standing:
    """Exactly one stage on. It overrides missing evidence, and never a block."""
    _require_open(standing)
    if standing.stage == BEFORE_THE_FIRST or standing.since is None or standing.router_error:
        raise Refused("its stage has not begun yet")
    if blocked := gate():
        raise Refused(f"the gate blocks: {blocked}")
    how = "approved" if standing.cleared else f"promoted over missing evidence ({standing.reason})"
    return standing.advanced(policy, f"{how}: {reason}", now)


def told_weight(policy: Rollout, standing: Standing, weight: int, now: float) -> Standing:
    weights = [stage.weight for stage in policy.ladder]
    if not policy.router.external:
        raise Refused("Seatrial owns its weights; that takes router: {external: ...}")
    # A controller that lags behind a person's promotion has nothing new to say.
    if (
        standing.ending
        or (weight == standing.weight(policy) and (not weight or standing.granted == standing.stage))
        or 0 < weight < standing.weight(policy)
    ):
        return standing
    if weight == 0:
        return standing.stopped(policy, f"{policy.router.external} took its traffic away", now)
    if weight not in weights:
        raise Refused(f"{weight}% is none of its stages")
    if standing.stage == BEFORE_THE_FIRST and not standing.cleared:
        raise Refused("it has not been admitted")
    stage = weights.index(weight)
    return replace(standing.at_stage(stage, f"{policy.router.external} set the weight to {weight}%"), granted=stage)


def _require_open(standing: Standing) -> None:
    if standing.ending:
        raise Refused(f"it has ended as {standing.ending}: {standing.reason}")
