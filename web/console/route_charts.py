"""What the charts of a route's health show."""

from collections.abc import Callable, Iterator

from ...api.route.health import Period, RouteHealth
from ...common.formatting import format_duration
from .charts import Axis, Chart, Point

Line = tuple[str, list[Point]]


def health_charts(health: RouteHealth) -> list[Chart]:
    """With no label at all there is no chart of failures, since a line at zero would say that all is well."""
    if not health.versions:
        return []
    times = Axis.of_times(health.start, health.end)
    has_labels = any(period.labelled for version in health.versions for period in version.periods)
    failures = [_failures_chart(health, times)] if has_labels else []
    return [*failures, _traffic_chart(health, times)]


def _failures_chart(health: RouteHealth, times: Axis) -> Chart:
    def percent_failed(period: Period) -> float | None:
        rate = health.failure_rate(period)
        return None if rate is None else 100 * rate

    lines, limit = list(_lines(health, percent_failed)), 100 * health.failure_limit
    among = "the labelled conversations" if health.labels_are_sampled else "all conversations"
    return Chart(
        "Conversations that failed",
        f"As a share of {among}. The error budget burns while it stays over the limit. Times are UTC.",
        times,
        Axis.of_values(0, max(limit, _highest(lines), 1), "%"),
        lines,
        limits={"limit": limit},
    )


def _traffic_chart(health: RouteHealth, times: Axis) -> Chart:
    lines = list(_lines(health, lambda period: period.total))
    roles = ", ".join(f"{each.version} ({each.role})" for each in health.versions)
    return Chart(
        "Conversations",
        f"In each {format_duration(health.period_length)}, of which the last is not over yet. Versions: {roles}.",
        times,
        Axis.of_values(0, max(_highest(lines), 4)),
        lines,
    )


def _lines(health: RouteHealth, measure: Callable[[Period], float | None]) -> Iterator[Line]:
    """Yields a line for each version, and breaks it where a period has nothing to show."""
    for version in health.versions:
        points: list[Point] = []
        for period in version.periods:
            value = measure(period)
            if value is None:
                continue
            if points and period.start - points[-1][0] > health.period_length:
                yield version.role, points
                points = []
            points.append((period.start, value))
        if points:
            yield version.role, points


def _highest(lines: list[Line]) -> float:
    return max((value for _, points in lines for _, value in points), default=0)
