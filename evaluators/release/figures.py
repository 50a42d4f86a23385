"""Formats metrics, so that they read the same on the terminal, in a pull request and in the console."""

import math

from ...common.formatting import format_number
from .metrics import Metric


def figure(name: str, value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "unknown"
    if name.endswith("_rate") or name.startswith("pass^"):
        return f"{value:.2%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.1%}"
    if name.startswith("latency"):
        return f"{format_number(value, 3)} s"
    return format_number(value, 4, commas=True)


def interval(name: str, metric: Metric) -> str:
    if metric.value is None:
        return metric.note or metric.status
    parts = (
        [f"{format_number(metric.numerator, 10, commas=True)} of {format_number(metric.denominator, 10, commas=True)}"]
        if name.endswith("_rate")
        else []
    )
    if metric.low is not None and metric.high is not None:
        parts.append(f"95% interval {figure(name, metric.low)} to {figure(name, metric.high)} ({metric.method})")
    return ", ".join([*parts, *([metric.note or metric.status] if metric.note or metric.status != "ok" else [])])
