"""A route and its releases, as their readers see them."""

import time

from ...activities.route.status import ReleaseStatus, release_status
from ...activities.route.stored import RouteEvent, StoredRoute
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evaluators.release.scorecard import Scorecard
from ...evidence.store.register import entries
from ..rollout.status import RolloutStatus, rollout_status

__all__ = ["ReleaseReport", "ReleaseStatus", "RouteStatus", "StoredRoute", "release_report", "route_status"]

UNWATCHED_AFTER = 600.0
EVENTS_SHOWN = 50


class RouteStatus(Frozen):
    """A route as the command line, the console and the HTTP API report it."""

    name: str
    live: str
    candidate: str | None
    """The candidate of the rollout that is under way, if one is."""
    weight: int
    previous: str | None
    """The version to which `undo` would give the traffic."""
    evaluation: str | None
    """The evaluation that admitted the live version."""
    baseline: str | None
    """The evaluation that the next candidate is held against."""
    traffic: str
    watched_until: str | None
    alerts: tuple[str, ...]
    releases: tuple[ReleaseStatus, ...]
    """The newest first."""
    rollouts: tuple[RolloutStatus, ...] = ()
    """Those that have driven its traffic, with or without a release. The newest first."""
    events: tuple[RouteEvent, ...] = ()


class ReleaseReport(ReleaseStatus):
    """A release with the gate's decision and the state of its rollout, as far as it has got."""

    scorecard: Scorecard | None = None
    rollout_status: RolloutStatus | None = None


def route_status(route: StoredRoute, *, whole: bool = True) -> RouteStatus:
    route = route.with_all_rollouts() if whole else route
    under_way, promotion, releases = route.under_way, route.promotion, releases_of(route, None if whole else 1)
    is_unwatched = time.time() - route.row.watched > UNWATCHED_AFTER
    unwatched = ["no worker is watching it: run `seatrial serve`"] if is_unwatched else []
    return RouteStatus(
        name=route.name,
        live=route.live,
        candidate=under_way.policy.candidate if under_way else None,
        weight=under_way.state.live_weight if under_way else 0,
        previous=promotion.policy.control if promotion else None,
        evaluation=route.admitting_evaluation,
        baseline=route.baseline,
        traffic=route.row.traffic,
        watched_until=timestamp(route.watched_until) if route.watched_until else None,
        alerts=(*unwatched, *route.state.alerts.values(), *(under_way.state.alerts if under_way else ())),
        releases=releases,
        rollouts=tuple(rollout_status(each, whole=False) for each in route.rollouts) if whole else (),
        events=tuple(route.latest_events(EVENTS_SHOWN)) if whole else (),
    )


def releases_of(route: StoredRoute, limit: int | None = None) -> tuple[ReleaseStatus, ...]:
    return tuple(release_status(route, release) for release in route.state.releases[::-1][:limit])


def release_report(route: StoredRoute, name: str) -> ReleaseReport:
    release = route.state.release(name)
    status, rollout = release_status(route, release), route.rollout_of(release)
    is_gated = rollout or release.ending in ("blocked", "refused")
    cards = entries(route.store, Scorecard, status.evaluation) if is_gated and status.evaluation else ()
    profile = route.plan_of(release).profile.name
    return ReleaseReport(
        **dict(status),
        scorecard=next((card for card in cards if (card.baseline, card.profile) == (status.baseline, profile)), None),
        rollout_status=rollout_status(rollout) if rollout else None,
    )
