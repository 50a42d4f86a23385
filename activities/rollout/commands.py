"""Carries out a command. It acts on the router itself, so an abort needs no worker."""

import time
from collections.abc import Callable
from functools import partial

from ...common.errors import BadInput, Conflict
from ...common.formatting import clock_time
from ...evaluators.rollout import commands
from ...evaluators.rollout.state import CommandRefused, Position, RolloutState
from ...evidence.store.rollout.rollouts import Steering
from .messages import Command, SteeringRequest
from .outage import Rollback, even_without_the_database
from .safety import check_safety
from .stages import EvidenceReader, evaluate_stage, gate_blocks
from .stored import StoredRollout
from .traffic import move_traffic, out_of_step

DONE = {"pause": "paused", "resume": "resumed", "promote": "promoted", "abort": "aborted"}


def steer(rollout: StoredRollout, command: Command, request: SteeringRequest) -> StoredRollout:
    by, reason = request.by.strip(), (request.reason or "").strip()
    if command == "promote" and not (by and reason):
        raise BadInput("promoting by hand takes a name and a reason")
    seen = rollout.state.weight(rollout.policy) if request.from_weight is None else request.from_weight

    def commanded(now: StoredRollout) -> RolloutState:
        _require_as_seen(now, command, request.seen)
        match command:
            case "abort":
                return commands.abort(now.policy, now.state, reason or f"by {by}", time.time())
            case "promote":
                return commands.promote(now.policy, now.state, reason, time.time(), partial(gate_blocks, now), seen)
        return commands.pause(now.state, reason) if command == "pause" else commands.resume(now.state)

    # What the router holds, and evidence that is already in, come before a promotion.
    if command == "promote":
        rollout = evaluate_stage(move_traffic(rollout), EvidenceReader())
    steering = Steering(by, f"{DONE[command]} rollout", reason)
    if command != "abort":
        return carry_out(rollout, commanded, command, steering)
    with even_without_the_database(Rollback(rollout, f"aborted: {reason or f'by {by}'}", by=by)):
        return carry_out(rollout, commanded, command, steering)


def _require_as_seen(rollout: StoredRollout, command: Command, seen: str | None) -> None:
    """A pause or an abort is safe at any stage, so only a rollout that was started anew refuses those."""
    state = rollout.state
    if seen is None or seen == state.position:
        return
    then, now = Position.parse(seen), Position.parse(state.position)
    if then.start == now.start and command in ("pause", "abort"):
        return
    raise Conflict(
        f"{rollout.id} has changed since you looked, so it was not {DONE[command]}: "
        f"{_what_changed(rollout, then, now)}. The candidate has {state.live_weight}% now ({state.current_reason})"
    )


def _what_changed(rollout: StoredRollout, then: Position, now: Position) -> str:
    state = rollout.state
    if then.start != now.start:
        return _last_move(rollout, "started", "replaced")
    if state.ending:
        return "it has ended"
    if state.lowered is not None and then.pause != now.pause:
        return "its weight was lowered in the router"
    if then.stage != now.stage:
        advance = state.unlogged_advance
        return f"{advance.by} advanced it" if advance else _last_move(rollout, "advanced")
    if then.pause != now.pause:
        return _last_move(rollout, "paused", "resumed")
    return "its stage has passed" if state.cleared else "its stage no longer passes"


def _last_move(rollout: StoredRollout, *kinds: str) -> str:
    for entry in reversed(rollout.log().values()):
        if entry.what in kinds:
            return f"{entry.by} {entry.what} it at {clock_time(entry.at)}"
    return "it has never stood where you saw it"


def carry_out(
    rollout: StoredRollout, how: Callable[[StoredRollout], RolloutState], verb: str, steering: Steering
) -> StoredRollout:
    """Stores a command's change and moves the traffic. A refusal raises `BadInput`, which names the `verb`."""
    try:
        check_safety(rollout).change(how, steering)
    except CommandRefused as refusal:
        raise BadInput(f"cannot {verb} {rollout.id}: {refusal}") from None
    finally:
        if out_of_step(rollout := rollout.fresh()):
            rollout = move_traffic(rollout)
    return rollout
