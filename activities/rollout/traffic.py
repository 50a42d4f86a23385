"""Moves traffic, by setting the router to the weight that the rollout's state calls for.

Nothing is decided here. A process that learns of a violation or takes a command calls it at once. What is left is the
workflow's while the rollout is open, and the watchdog's once it has ended.
"""

import math
from dataclasses import replace
from functools import partial

from filelock import FileLock

from ...common.digests import digest
from ...evaluators.rollout.state import NOT_STARTED, RolloutState
from ...evidence.store.rollout import stamps
from ...gateway.routers.base import WeightedRouter
from ...gateway.routers.ofrep import Ofrep
from .outage import with_unsaved_rollback
from .stored import StoredRollout

RESTORED = "the database has been restored from a copy, which may lack a rollback, so its weight is 0%"


def out_of_step(rollout: StoredRollout) -> bool:
    """Whether the router needs attention: its weight is not the state's, it failed, or the stage has not begun."""
    state = rollout.state
    if state.stage == NOT_STARTED:
        return bool(state.routed or state.router_error)
    if state.lowered is not None and not state.ending:
        return bool(state.router_error)
    return state.routed != state.weight(rollout.policy) or not (state.since or state.ending) or bool(state.router_error)


def move_traffic(rollout: StoredRollout) -> StoredRollout:
    """Reads the router, sets its weight if need be, stores the result and returns the updated rollout.

    A router error is stored and not retried here. A weight that somebody else has raised is put back, and one that
    they have lowered is left as it is.
    """
    with _route_lock(rollout):
        rollout = rollout.fresh()
        if with_unsaved_rollback(rollout).state != rollout.state:
            return rollout
        while not rollout.settled and (rollout.state.stage != NOT_STARTED or out_of_step(rollout)):
            rollout = _set_weight(rollout)
            if rollout.state.router_error or not out_of_step(rollout := rollout.fresh()):
                break
    return rollout


def prove_router(rollout: StoredRollout) -> str | None:
    """Sets the router to 0, which a rollback will have to do too. Returns why this process cannot, or None."""
    with _route_lock(rollout):
        rollout = rollout.fresh()
        if rollout.state.stage == NOT_STARTED and isinstance(router := rollout.policy.router.chosen, WeightedRouter):
            try:
                router.read(rollout.plan.split)
                _write(router, rollout, 0)
            except Exception as error:
                return str(error) or repr(error)
            rollout.change(lambda now: replace(now.state, routed=0, router_error=None))
    return None


def _route_lock(rollout: StoredRollout) -> FileLock:
    """Two flags can share a file, and a command can act while a worker does."""
    return FileLock(rollout.store.home / f"route-{digest(rollout.route.rpartition(' in ')[2])[:12]}.lock")


def _set_weight(rollout: StoredRollout) -> StoredRollout:
    """Makes one attempt to give the router the state's weight, and stores what came of it."""
    router, state, began = rollout.policy.router.chosen, rollout.state, rollout.now
    weight = state.weight(rollout.policy)

    if isinstance(router, Ofrep):
        if is_restored(rollout):
            return rollout.change(partial(_with_lowered_weight, state, 0, RESTORED, began))
        rollout = _keep_stamp(rollout)
    if not isinstance(router, WeightedRouter):
        return rollout.change(partial(_with_router_result, state.stage, weight, began, None))

    # What was found is stored after the write, which must not wait for the database.
    found, error = _read_and_correct(router, rollout, state, weight)
    if error:
        held = None if found is None else _whole_percent(found, weight)
        return rollout.change(partial(_with_router_result, state.stage, held, began, error))
    if _is_lowered(state, weight, found):
        return _pause_at_lowered_weight(rollout, state, int(found or 0), began)
    if found is not None and found > weight and not state.ending:
        rollout = _note_raised_weight(rollout, _whole_percent(found, weight))
    return rollout.change(partial(_with_router_result, state.stage, weight, began, None))


def _read_and_correct(
    router: WeightedRouter, rollout: StoredRollout, state: RolloutState, weight: int
) -> tuple[float | None, str | None]:
    """Writes the weight if the router needs it. Returns what the router held before, and any error."""
    found = None
    try:
        found = _read(router, rollout, weight)
        if _needs_writing(state, weight, found):
            _write(router, rollout, weight)
    except Exception as failure:  # One that nobody foresaw must raise the alert, too.
        return found, str(failure) or repr(failure)
    return found, None


def _needs_writing(state: RolloutState, weight: int, found: float | None) -> bool:
    if _is_lowered(state, weight, found):
        return False
    # A rollback is always written, since a router may hold more than the weight, such as a default.
    return found != weight or bool(state.ending)


def _pause_at_lowered_weight(rollout: StoredRollout, seen: RolloutState, lowered: int, began: float) -> StoredRollout:
    cause = f"somebody else lowered its weight in the router from {seen.routed}% to {lowered}%"
    return rollout.change(partial(_with_lowered_weight, seen, lowered, cause, began))


def _note_raised_weight(rollout: StoredRollout, raised: int) -> StoredRollout:
    """Stores the weight that somebody else had set, so that the log shows it before it shows it put back."""
    return rollout.change(lambda now: _holding(now.state, raised))


def _whole_percent(found: float, wanted: int) -> int:
    """Rounds away from the weight that is wanted, so that a difference stays one."""
    return math.ceil(found) if found > wanted else math.floor(found)


def is_restored(rollout: StoredRollout) -> bool:
    """Whether an open rollout whose weight only the database holds is being read from a copy, and so may be over."""
    stamp = rollout.state.stamp
    return stamp is not None and not rollout.state.ending and stamp != stamps.read(rollout.store, rollout.route)


def note_restore(rollout: StoredRollout) -> None:
    """Voids the stamp, for a restore that carried it over. A rollout with no stamp learns of it from its router."""
    move_traffic(rollout.change(lambda now: replace(now.state, stamp="void") if now.state.stamp else now.state))


def _keep_stamp(rollout: StoredRollout) -> StoredRollout:
    """Stamps the database when the candidate gets traffic, and erases the stamp when the traffic is taken away."""
    if not rollout.state.weight(rollout.policy):
        stamps.erase(rollout.store, rollout.route)
    elif rollout.state.stamp is None:
        stamp, began = stamps.create(rollout.store, rollout.route), rollout.state.began
        return rollout.change(lambda now: replace(now.state, stamp=stamp) if now.state.began == began else now.state)
    return rollout


def _read(router: WeightedRouter, rollout: StoredRollout, weight: int) -> float | None:
    try:
        return router.read(rollout.plan.split)
    except OSError:
        # A router that cannot be read may still take a rollback.
        if weight:
            raise
        return None


def _is_lowered(state: RolloutState, weight: int, found: float | None) -> bool:
    """Whether somebody else has taken traffic away. A route that no longer splits has been taken over, too."""
    expected = weight if state.lowered is not None else min(weight, state.routed or 0)
    return (found or 0) < expected


def _write(router: WeightedRouter, rollout: StoredRollout, weight: int) -> None:
    router.write(rollout.plan.split, weight)
    if (found := router.read(rollout.plan.split)) != weight:
        raise OSError(f"it reads back {found}, not {weight}")


def _with_lowered_weight(
    seen: RolloutState, weight: int, cause: str, now: float, rollout: StoredRollout
) -> RolloutState:
    state = rollout.state
    if state.ending or (state.began, state.routed, state.lowered) != (seen.began, seen.routed, seen.lowered):
        return state
    reason = f"{cause}; resuming raises it to {state.weight(rollout.policy)}% again"
    return replace(state, lowered=weight, paused=True, pause_reason=reason, since=state.since or now, router_error=None)


def _with_router_result(
    stage: int, weight: int | None, began: float, error: str | None, rollout: StoredRollout
) -> RolloutState:
    """Returns the state with the router's result recorded, which also starts the stage's clock.

    `weight` is what the router last read back, if it could be read.
    """
    state = rollout.state
    moved = not error and weight is not None and state.live_weight < weight
    # A router that fails may still have taken the weight, so the stage's guards and timeout run meanwhile.
    begins = state.stage == stage != NOT_STARTED and not state.ending and (moved or not state.since)
    state = replace(state, since=began if begins else state.since, router_error=error)
    return state if weight is None else _holding(state, weight)


def _holding(state: RolloutState, weight: int) -> RolloutState:
    """Returns the state once the router has read this weight back. A pause for a lowered weight stays."""
    if state.lowered is not None and not state.ending:
        state = replace(state, pause_reason="somebody else lowered its weight in the router, and then raised it")
    return replace(state, routed=weight, lowered=None)
