"""A route's log as it is shown: its own entries, and how each of its rollouts ended."""

from functools import lru_cache

from ...activities.rollout.stored import StoredRollout
from ...activities.route.stored import RouteEvent, StoredRoute
from ...evidence.store.evaluations import Store

STARTS = ("started", "replaced")
ENDINGS = ("promoted", "rolled_back", "halted")


def route_log(route: StoredRoute, limit: int) -> list[RouteEvent]:
    """Returns the end of the log, the oldest first."""
    events = route.latest_events(limit)
    ended = [rollout for rollout in route.rollouts if rollout.state.ending]
    for rollout in ended[:limit]:
        events += _endings(route.store, rollout.id, rollout.revision)
    return sorted(events, key=lambda event: event.at)[-limit:]


@lru_cache(maxsize=1024)
def _endings(store: Store, name: str, revision: int) -> tuple[RouteEvent, ...]:
    """Reads them from a rollout's own log. `revision` keys the cache, since an open page asks every few seconds."""
    rollout = StoredRollout.get(store, name)
    events: list[RouteEvent] = []
    for entry in rollout.log().values():
        if entry.what in STARTS:
            # An earlier start under this id may have had another candidate, or driven another route.
            events.clear()
        elif entry.what in ENDINGS:
            was_promoted = any(event.what == "promoted" for event in events)
            what = "undone" if was_promoted else entry.what
            reason = f"{name} of {rollout.policy.candidate}: {entry.reason.removeprefix('undone: ')}"
            events.append(RouteEvent(at=entry.at, what=what, by=entry.by, reason=reason))
    return tuple(events)
