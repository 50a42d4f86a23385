"""The flags that Seatrial evaluates itself, for rollouts whose router is OFREP."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ...activities.rollout.outage import read_or_recall, with_unsaved_rollback
from ...activities.rollout.stored import StoredRollout
from ...activities.rollout.traffic import is_restored
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...gateway.routers.ofrep import Ofrep, ofrep_route, version_for

FlagValue = Callable[[dict[str, Any]], str]
"""Gives the version that serves an evaluation context."""


def served_flags(store: Store, only: str | None = None) -> dict[str, FlagValue]:
    """Returns the OFREP flags by name. Each flag follows its latest rollout, also once that has ended."""
    flags: dict[str, FlagValue] = {}
    for rollout in read_or_recall(store, route=only and ofrep_route(only)):
        router = rollout.policy.router.chosen
        if isinstance(router, Ofrep) and router.flag not in flags:
            flags[router.flag] = partial(version_for, rollout.plan.split, _served_weight(rollout))
    return flags


def _served_weight(rollout: StoredRollout) -> int:
    state = with_unsaved_rollback(rollout).state
    if state.lowered is not None and not state.ending:
        return state.lowered
    # Without the database there is no restored copy to serve from.
    with suppress(DatabaseError):
        if is_restored(rollout):
            return 0
    return state.weight(rollout.policy)
