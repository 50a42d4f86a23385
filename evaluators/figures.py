"""How a metric reads, the same on the terminal, in a pull request and in the console."""

import math
from datetime import UTC, datetime

from seatrial.evaluators.metrics import Metric


def figure(name: str, value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "unknown"
    if name.endswith("_rate") or name.startswith("pass^"):
        return f"{value:.2%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.1%}"
    return f"{value:.3g} s" if name.startswith("latency") else f"{value:,.4g}" if value < 1000 else f"{value:,.0f}"


def interval(name: str, metric: Metric) -> str:
    if metric.value is None:
        return metric.note or metric.status
    parts = [f"{metric.numerator:,.10g} of {metric.denominator:,.10g}"] if name.endswith("_rate") else []
    if metric.low is not None and metric.high is not None:
        parts.append(f"95% interval {figure(name, metric.low)} to {figure(name, metric.high)} ({metric.method})")
    return ", ".join([*parts, *([metric.note or metric.status] if metric.status != "ok" else [])])


def span(seconds: float) -> str:
    size, unit = next((u for u in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * u[0]), (1, "s"))
    return f"{seconds / size:.3g}{unit}" if seconds / size < 1000 else f"{seconds / size:,.0f}{unit}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"
