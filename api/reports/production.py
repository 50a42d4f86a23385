"""What each version on a route has done in the last hour, for the metrics and the console."""

import statistics
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...activities.route.stored import StoredRoute
from ...evidence.outcomes import ConversationCounts
from ...evidence.store.rollout import inbox

WINDOW = 3600.0
LATEST = 2000
"""Latency and lag are taken over at most so many outcomes."""


class ArmFigures(NamedTuple):
    """The last hour of the live version or of the candidate."""

    arm: Literal["live", "candidate"]
    version: str
    counts: ConversationCounts
    latency: dict[float, float]
    """In seconds, by quantile. It is empty where no outcome gives one."""
    lag: float
    """The seconds from a trace's end to its verdict: their median, or the wait of the oldest span if that is longer."""


def arm_figures(route: StoredRoute) -> Iterator[ArmFigures]:
    yield _figures(route, "live", route.live)
    if route.under_way:
        yield _figures(route, "candidate", route.under_way.policy.candidate)


def _figures(route: StoredRoute, arm: Literal["live", "candidate"], version: str) -> ArmFigures:
    now, outcomes = time.time(), route.outcomes_of(version)
    latest = outcomes.latest(now - WINDOW, LATEST)
    latencies = sorted(row.latency for row in latest if row.latency is not None)
    delays = [row.received - row.started - (row.latency or 0) for row in latest if row.run is not None]
    owners = [route.owner, *([route.under_way.id] if route.under_way else [])]
    backlog = now - (inbox.oldest_arrival(route.store, owners) or now)
    return ArmFigures(
        arm,
        version,
        outcomes.counts(now - WINDOW),
        {quantile: latencies[int(quantile * len(latencies))] for quantile in (0.5, 0.95) if latencies},
        max(statistics.median(delays or [0.0]), backlog, 0.0),
    )
