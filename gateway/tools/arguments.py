"""Reads the arguments that a model wrote, and the results that an agent shows it."""

import math
from typing import Any

from pydantic_core import from_json

from ...common.values import MISSING, Row, leaves

MAX_PAYLOAD = 8 * 1024 * 1024
"""The most characters in a call's arguments or its result."""
MAX_DEPTH = 64


def parse_arguments(text: str) -> Row | None:
    """Parses a call's arguments, or returns None unless they are a JSON object within the limits.

    In particular, `null` is never run as `{}`.
    """
    value = _parse(text, MAX_DEPTH)
    return value if isinstance(value, dict) else None


def parse_result(text: str) -> Any:
    """Returns a result as the JSON value that it spells within the limits, or else as its text."""
    # A wrapped function reports its result as a field of an object, and both ways have the same limit.
    value = _parse(text, MAX_DEPTH - 1)
    return text if value is MISSING else value


def _parse(text: str, max_depth: int) -> Any:
    """Returns `MISSING` for text that is not JSON, is too long or too deep, or has a number that no float holds."""
    if len(text) > MAX_PAYLOAD:
        return MISSING
    try:
        value = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return MISSING
    if _depth(value) > max_depth:
        return MISSING
    if any(isinstance(leaf, float) and math.isinf(leaf) for _, leaf in leaves(value)):
        return MISSING
    return value


def _depth(value: object) -> int:
    if isinstance(value, dict):
        return 1 + max(map(_depth, value.values()), default=0)
    if isinstance(value, list):
        return 1 + max(map(_depth, value), default=0)
    return 0
