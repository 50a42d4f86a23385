"""Reads the result of a write that was only accepted, and the later results that say how its job ended."""

import re
from collections.abc import Iterator
from typing import Any

from ...common.values import is_identifier, leaves
from .results import DEEPEST, LONE_ID, STATUS_FIELDS, asked_stems, fields_of, headline_of, parsed

QUEUED = re.compile(r"\b(?:en)?queued\b", re.IGNORECASE)
WAITING = re.compile(rf"{QUEUED.pattern}|\b(?:accepted|pending|processing|in.?progress)\b", re.IGNORECASE)
UNDER_WAY = re.compile(rf"{WAITING.pattern}|\b(?:running|started|retrying)\b", re.IGNORECASE)
STOPPED = re.compile(r"\b(?:cancell?ed|aborted|revoked|killed|terminated)\b", re.IGNORECASE)
JOB = re.compile(r"(?:job|task|operation)(?:_?id)?", re.IGNORECASE)


def is_only_accepted(result: Any, tool: str, args: Any) -> bool:
    """Whether a write's result says that its work is still to be done.

    A record that the call itself named may have been pending all along, as an order is whose address was changed.
    """
    result = parsed(result)
    status = status_of(result)
    waiting = WAITING.search(status)
    if not waiting or waiting[0].lower()[:5] in asked_stems(tool, args):
        return False
    given = {str(value) for _, value in leaves(args)}
    return bool(QUEUED.search(status)) or (job_named_by(result) or "") not in given | {""}


def may_start_a_job(result: Any, args: Any) -> bool:
    """Whether a success names new work that may yet fail, as `{"job_id": "j1"}` and "Started task t7" do."""
    job = job_named_by(result)
    if job is None or job in {str(value) for _, value in leaves(args)}:
        return False
    words = status_of(result).split() if isinstance(result, str) else result
    return any(map(JOB.fullmatch, map(str, words))) or bool(UNDER_WAY.search(status_of(result)))


def job_started_by(result: Any, tool: str, args: Any) -> str | None:
    """Returns the id of the job to which a write's result says that the work was left."""
    is_left_to_a_job = is_only_accepted(result, tool, args) or may_start_a_job(result, args)
    return job_named_by(result) if is_left_to_a_job else None


def status_of(result: Any) -> str:
    """Returns an object's status, or the first phrase of a text."""
    if isinstance(result, str):
        return headline_of(result)
    fields = fields_of(result)
    return next((fields[name] for name in STATUS_FIELDS if isinstance(fields.get(name), str)), "")


def job_named_by(result: Any) -> str | None:
    """Returns the id of what a result is about: its `id`, or else the first thing in it that looks like one."""
    if isinstance(result, str):
        return next(filter(LONE_ID.fullmatch, re.findall(r"[\w#-]+", result[:300])), None)
    if not isinstance(result, dict):
        return None
    for name, value in sorted(result.items(), key=lambda field: field[0] != "id"):
        if isinstance(value, str | int) and is_identifier(name):
            return str(value)
        if isinstance(value, str) and LONE_ID.fullmatch(value):
            return value
    return None


def reports_in(result: Any, args: Any) -> Iterator[tuple[str, Any]]:
    """Yields each part of a read's result that has a status, with the id of what it is about."""
    result = parsed(result)
    if status_of(result):
        yield from ((str(value), result) for _, value in leaves(args))
    for record in _records(result, 0):
        job = job_named_by(record)
        if job and status_of(record):
            yield job, record


def _records(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list) and depth < DEEPEST:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _records(part, depth + 1)
