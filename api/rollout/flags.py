"""The flags that Seatrial evaluates itself, for rollouts whose router is OFREP."""

from contextlib import suppress
from typing import Any, NamedTuple

from ...activities.rollout.outage import read_or_recall, with_unsaved_rollback
from ...activities.rollout.stored import StoredRollout
from ...activities.rollout.traffic import is_restored
from ...activities.route.stored import StoredRoute
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...gateway.routers.base import Split
from ...gateway.routers.ofrep import Ofrep, ofrep_route, version_for


class ServedFlag(NamedTuple):
    """A flag as it stands."""

    split: Split
    weight: int
    live: str
    """The version to fall back on while the flag cannot be asked. It is never a candidate that is still on trial."""

    def version_for(self, context: dict[str, Any]) -> str:
        return version_for(self.split, self.weight, context)


def served_flags(store: Store, only: str | None = None) -> dict[str, ServedFlag]:
    """Returns the OFREP flags by name. Each follows its latest rollout, also once that has ended."""
    flags: dict[str, ServedFlag] = {}
    for rollout in read_or_recall(store, route=only and ofrep_route(only), limit=1 if only else None):
        router = rollout.policy.router.chosen
        if isinstance(router, Ofrep) and router.flag not in flags:
            live = with_unsaved_rollback(rollout).version_left_live
            flags[router.flag] = ServedFlag(rollout.plan.split, _served_weight(rollout), live)
    return flags if only in flags else _before_a_first_rollout(store) | flags


def _before_a_first_rollout(store: Store) -> dict[str, ServedFlag]:
    flags = {}
    with suppress(DatabaseError):
        for route in StoredRoute.all(store):
            plan = route.plan_of(route.state.releases[-1]).rollout
            if isinstance(router := plan.policy.router.chosen, Ofrep):
                flags[router.flag] = ServedFlag(plan.split, 0, route.live)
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
