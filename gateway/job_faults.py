"""How a read reports a job that a `fails_later` fault has made fail."""

from typing import Any

from ..common.values import leaves
from ..evidence.fate.results import STATUS_FIELDS, SUCCESS_FIELDS


def as_failed(report: Any, job: str) -> Any:
    """Takes what a read would have said had the job gone well, and returns that with the job as failed."""
    if isinstance(report, list):
        return [as_failed(each, job) if len(report) == 1 or _names(each, job) else each for each in report]
    if not isinstance(report, dict):
        return "failed"
    failed: dict[str, Any] = {name: "failed" for name in report if name.lower() in STATUS_FIELDS}
    failed |= {name: False for name in report if name.lower() in SUCCESS_FIELDS}
    if not failed:
        parts = (name for name, part in report.items() if isinstance(part, dict | list) and _names(part, job))
        failed = {name: as_failed(report[name], job) for name in parts}
    return {**report, **(failed or {"status": "failed"})}


def _names(value: Any, job: str) -> bool:
    return any(str(leaf) == job for _, leaf in leaves(value))
