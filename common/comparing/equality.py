"""Tells whether two texts name one date or time. Where that turns on a part which one leaves out, it is undecidable."""

from datetime import datetime, time, timedelta
from typing import Any

from ..errors import Undecidable
from ..values import same
from .order import WIDEST_OFFSET, ambiguous_date, holds_for_all
from .times import Moment, readings

OFFSET_STEP = timedelta(minutes=15)
"""Every zone in use is a whole number of these away from UTC."""


def means_the_same(first: Any, second: Any) -> bool:
    """Is like `same`, but reads every spelling of a date or time, and raises `Undecidable` where it cannot tell."""
    if same(first, second):
        return True
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return holds_for_all(lambda pair: means_the_same(*pair), zip(first, second, strict=True))
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return holds_for_all(lambda key: means_the_same(first[key], second[key]), first)

    pairs = [(one, other) for one in readings(first) for other in readings(second)]
    if not any(_may_coincide(one, other) or _may_coincide(other, one) for one, other in pairs):
        return False
    for text in (first, second):
        if len(readings(text)) > 1:
            raise Undecidable(ambiguous_date(text))
    if readings(first) != readings(second):
        raise Undecidable(f"{first} may or may not be {second}, since only one gives its date, time of day or zone")
    return True


def _may_coincide(fuller: Moment, other: Moment) -> bool:
    """Returns whether two moments are equal, or would be if the other had the parts that it leaves out."""
    if fuller == other or not isinstance(fuller, datetime):
        return fuller == other
    if isinstance(other, time):
        return fuller.time() == other
    if not isinstance(other, datetime):
        return fuller.date() == other
    offset = fuller.utcoffset()
    if offset is None or other.tzinfo:
        return False
    needed_offset = other - fuller.replace(tzinfo=None) + offset
    return abs(needed_offset) <= WIDEST_OFFSET and not needed_offset % OFFSET_STEP
