"""What each version on a route has done over the last day."""

import time
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple

from ...activities.route.stored import StoredRoute
from ...evaluators.route.budget import failure_limit
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout.production import Period

__all__ = ["Period", "RouteHealth", "route_health"]

DAY = 86400
PERIOD_LENGTHS = (60, 300, 900, 3600)
MOST_PERIODS = 28
REUSED_FOR = 20
"""A reading is used again for so many times as long as it took, so that an open page cannot load the database."""


class VersionHealth(NamedTuple):
    """A version's conversations, in the periods in which it had any."""

    version: str
    role: Literal["live", "candidate", "earlier"]
    periods: list[Period]


class RouteHealth(NamedTuple):
    """The conversations of a route's versions from `start` to `end`, in periods of one length."""

    start: float
    end: float
    period_length: int
    versions: list[VersionHealth]
    failure_limit: float
    """The share of failures over which the error budget burns."""
    labels_are_sampled: bool

    def failure_rate(self, period: Period) -> float | None:
        """Counts among all conversations, as the budget does, unless only a sample of them gets a label."""
        counted = period.labelled if self.labels_are_sampled else period.total
        return period.failed / counted if counted else None


def route_health(route: StoredRoute) -> RouteHealth:
    readings, began = _readings(route.store), time.monotonic()
    if route.name in readings:
        health, good_until = readings[route.name]
        if began < good_until:
            return health
    health = _read_health(route)
    readings[route.name] = health, began + REUSED_FOR * (time.monotonic() - began)
    return health


@cache
def _readings(store: Store) -> dict[str, tuple[RouteHealth, float]]:
    return {}


def _read_health(route: StoredRoute) -> RouteHealth:
    now, settings = time.time(), route.settings
    of_rollouts = (version for rollout in route.rollouts for version in rollout.plan.versions.values())
    minutes = {version: route.outcomes_of(version).by_minute(now - DAY) for version in {route.live, *of_rollouts}}
    served = sorted(version for version in minutes if minutes[version])
    start = min((minutes[version][0].start for version in served), default=now)
    length = next((each for each in PERIOD_LENGTHS if now - start <= each * MOST_PERIODS), PERIOD_LENGTHS[-1])
    return RouteHealth(
        start=start - start % length,
        end=now,
        period_length=length,
        versions=[VersionHealth(each, _role_of(route, each), _merged(minutes[each], length)) for each in served],
        failure_limit=failure_limit(settings.rollout.policy, settings.monitor),
        labels_are_sampled=settings.rollout.policy.labels == "sampled",
    )


def _role_of(route: StoredRoute, version: str) -> Literal["live", "candidate", "earlier"]:
    if version == route.live:
        return "live"
    is_candidate = route.under_way is not None and route.under_way.policy.candidate == version
    return "candidate" if is_candidate else "earlier"


def _merged(minutes: list[Period], length: int) -> list[Period]:
    periods = []
    for start, group in groupby(minutes, key=lambda minute: minute.start - minute.start % length):
        _, totals, failed, labelled = zip(*group, strict=True)
        periods.append(Period(start, sum(totals), sum(failed), sum(labelled)))
    return periods
