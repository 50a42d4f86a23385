"""A route in the store. Its state changes only here, together with the log entries that say what happened."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from ...common.errors import NotFound
from ...common.logs import log_event
from ...common.models import Frozen
from ...evaluators.route.state import AlertKind, Release, RouteState, events_between
from ...evidence.secrets.redaction import Redactor
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.store.migrations.later_fields import keep_later_fields
from ...evidence.store.rollout import news, rollouts, routes
from ...evidence.store.rollout.production import VersionOutcomes
from ...evidence.store.rollout.rollouts import Steering
from ..rollout.log import SEATRIAL
from ..rollout.notices import Notice, happened, post
from ..rollout.outage import read_or_recall
from ..rollout.stored import StoredRollout
from .plans import ReleasePlan

RECENT_ROLLOUTS = 20


class RouteEvent(Frozen):
    """One entry in a route's log."""

    at: float
    what: str
    by: str
    reason: str


@dataclass(frozen=True)
class StoredRoute:
    """A route as it was read from the store at one revision. `change` writes a new state."""

    store: Store
    row: routes.RouteRow
    state: RouteState
    rollouts: list[StoredRollout]
    """The latest that drove its traffic, with or without a release. The newest is first."""

    @classmethod
    def get(cls, store: Store, name: str) -> "StoredRoute":
        """While the database is away, it returns the route as it was last read, so that a violation still gets in."""
        try:
            found = routes.find(store, name)
        except DatabaseError:
            if name not in _last_read(store):
                raise
            found = [_last_read(store)[name]]
        if not found:
            raise NotFound(f"there is no route {name!r}; the first `seatrial release` makes one")
        return cls._of(store, found[0])

    @classmethod
    def all(cls, store: Store) -> list["StoredRoute"]:
        found = (cls._of(store, row) for row in routes.find(store))
        return [route for route in found if route.state.releases and store.can_open(route.state.releases[-1].plan)]

    @classmethod
    def _of(cls, store: Store, row: routes.RouteRow) -> "StoredRoute":
        _last_read(store)[row.name] = row
        return cls(store, row, _parsed(row.state), read_or_recall(store, route=row.traffic, limit=RECENT_ROLLOUTS))

    def fresh(self) -> "StoredRoute":
        return self.get(self.store, self.name)

    def with_all_rollouts(self) -> "StoredRoute":
        return replace(self, rollouts=StoredRollout.all(self.store, route=self.row.traffic))

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def owner(self) -> str:
        """The name under which its own outcomes, spans and log are stored."""
        return rollouts.ROUTE_PREFIX + self.name

    @property
    def owners(self) -> list[str]:
        return [self.owner, *(rollout.id for rollout in self.rollouts)]

    @property
    def workflow_id(self) -> str:
        return f"seatrial/route/{self.name}/{self.store.keys.sign('id')[:8]}"

    def workflow_id_of(self, release: str) -> str:
        return f"seatrial/release/{release}/{self.store.keys.sign('id')[:8]}"

    @property
    def live(self) -> str:
        """The version that has the traffic, apart from what a candidate has been given of it."""
        for newest in self.rollouts[:1]:
            if newest.state.ended is None or newest.state.ended >= self.state.adopted_at:
                return newest.version_left_live
        return self.state.adopted

    @property
    def live_since(self) -> float:
        changes = (each.state.ended for each in self.rollouts if each.state.ending == "promoted" or each.state.undone)
        return max(next(changes, None) or 0.0, self.state.adopted_at)

    @property
    def under_way(self) -> StoredRollout | None:
        return next((rollout for rollout in self.rollouts if not rollout.settled), None)

    @property
    def promotion(self) -> StoredRollout | None:
        """The rollout that made the live version live."""
        promoted = (each for each in self.rollouts if each.state.ending == "promoted")
        return next((each for each in promoted if each.policy.candidate == self.live), None)

    @property
    def watched_until(self) -> float | None:
        return self.promotion.watched_until if self.promotion else None

    @property
    def admitting_evaluation(self) -> str | None:
        admitting = self.promotion.plan.admitting if self.promotion else None
        return admitting.evaluation if admitting else None

    @property
    def baseline(self) -> str | None:
        return self.state.baselines.get(self.live) or self.admitting_evaluation

    @property
    def known_versions(self) -> set[str]:
        of_rollouts = (version for rollout in self.rollouts for version in rollout.plan.versions.values())
        return {self.live, self.state.adopted, *of_rollouts, *(release.candidate for release in self.state.releases)}

    @property
    def settings(self) -> ReleasePlan:
        """The plan by which production is watched. A later release's counts only once that has been promoted."""
        promoted = self.promotion.id if self.promotion else None
        release = next((each for each in self.state.releases if each.id == promoted), self.state.releases[-1])
        return self.plan_of(release)

    def plan_of(self, release: Release) -> ReleasePlan:
        return self.store.get(ReleasePlan, release.plan)

    def rollout_of(self, release: Release) -> StoredRollout | None:
        """A release's rollout has the release's id."""
        found = [rollout for rollout in self.rollouts if rollout.id == release.id]
        if not found and release.step == "rolling_out":
            found = StoredRollout.all(self.store, name=release.id)
        return found[0] if found else None

    def outcomes_of(self, version: str) -> VersionOutcomes:
        return VersionOutcomes(self.store, self.owners, version)

    def redacted(self, text: str) -> str:
        return Redactor(self.store.keys).text(text)

    def change(
        self,
        how: Callable[["StoredRoute"], RouteState],
        steering: Steering | None = None,
        traffic: str | None = None,
    ) -> "StoredRoute":
        """Stores `how(route)` as the new state by compare-and-set, calling it again if another writer came first."""
        current = self
        while (new := how(current)) != current.state:
            by = steering.by if steering else SEATRIAL
            events = [
                RouteEvent(at=time.time(), what=what, by=by, reason=reason)
                for what, reason in events_between(current.state, new)
            ]
            understood = current.state.model_dump_json()
            state = keep_later_fields(new.model_dump_json(), stored=current.row.state, understood=understood)
            row = current.row._replace(state=state, traffic=traffic or current.row.traffic)
            entries = [rollouts.LogEntry(event.model_dump_json(), announce=True) for event in events]
            is_stored = routes.compare_and_set(self.store, row, entries, steering) is not None
            current = self.fresh()
            if is_stored:
                news.tell(self.store)
                for event in events:
                    log_event("route", project=self.store.project, route=self.name, **event.model_dump(exclude={"at"}))
                break
        return current

    def change_release(
        self, name: str, how: Callable[[Release], Release], steering: Steering | None = None
    ) -> "StoredRoute":
        return self.change(lambda now: now.state.with_release(how(now.state.release(name))), steering)

    def alert(self, kind: AlertKind, alert: str | None) -> "StoredRoute":
        """Raises an alert about the version that was live when this was read, or with None clears it."""
        text = alert and self.redacted(alert)

        def alerted(now: StoredRoute) -> RouteState:
            is_known = bool(text) == (kind in now.state.alerts)
            return now.state if is_known or now.live != self.live else now.state.with_alert(kind, text)

        return self.change(alerted)

    def latest_events(self, limit: int) -> list[RouteEvent]:
        """Returns the end of its log, the oldest first."""
        entries = list(rollouts.log(self.store, self.owner).values())
        return [RouteEvent.model_validate_json(entry) for entry in entries[-limit:]]

    def announce(self) -> bool:
        """Posts the new entries of its log to the webhook, if it has one. Returns whether all were sent."""
        hook = self.settings.rollout.policy.notify
        for revision, entry in rollouts.log(self.store, self.owner, unannounced=True).items():
            event = RouteEvent.model_validate_json(entry)
            notice = Notice(
                id=f"{self.owner}/{revision}",
                project=self.store.project,
                page=("routes", self.name),
                headline=f"Route {self.name}: {happened(event.what, event.by)}",
                reason=event.reason,
                facts={"route": self.name, **event.model_dump()},
            )
            if hook and not post(hook, notice):
                return False
            rollouts.mark_announced(self.store, self.owner, revision)
        return True


@lru_cache(maxsize=64)
def _parsed(state: str) -> RouteState:
    return RouteState.model_validate_json(state)


@cache
def _last_read(store: Store) -> dict[str, routes.RouteRow]:
    return {}
