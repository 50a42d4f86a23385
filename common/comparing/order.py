"""Orders numbers, dates, times, numbered labels and words. What has no certain order is undecidable."""

import re
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from typing import Any, TypeVar

from ..errors import Undecidable
from ..values import MISSING, as_number, brief, is_blank
from .times import Moment, readings

T = TypeVar("T")
LABEL = re.compile(r"([^\W\d]\D*|#)?\d{1,30}|\d{4}-[QW]?\d{1,2}|v\d{1,9}(\.\d{1,9})+|\d{1,4}\.(0|[1-9]\d{0,3})\.\d")
"""Text whose numbers run from the most significant down, such as `P2`, `T-100`, `2026-06`, `2026-Q1` and `v1.10`."""
NUMBERING = re.compile(r"\d+(\.\d+)*")
WIDEST_OFFSET = timedelta(hours=14)


def is_at_most(value: Any, bound: Any) -> bool:
    return not _is_absent(value) and not _is_absent(bound) and _in_order(value, bound, bound_is_first=False)


def is_at_least(value: Any, bound: Any) -> bool:
    return not _is_absent(value) and not _is_absent(bound) and _in_order(bound, value, bound_is_first=True)


def is_before(first: Any, second: Any) -> bool:
    return not _in_order(second, first, bound_is_first=None)


def can_be_ordered(value: Any) -> bool:
    """Returns whether a value means one thing that has an order."""
    if as_number(value) is not None:
        return True
    if readings(value):
        return len(readings(value)) == 1
    return isinstance(value, str) and bool(LABEL.fullmatch(value))


def holds_for_any(test: Callable[[T], bool], items: Iterable[T]) -> bool:
    """Is like `any`, but an item that is undecidable counts only if no other settles the answer."""
    doubt = None
    for item in items:
        try:
            if test(item):
                return True
        except Undecidable as error:
            doubt = doubt or error
    if doubt:
        raise doubt
    return False


def holds_for_all(test: Callable[[T], bool], items: Iterable[T]) -> bool:
    return not holds_for_any(lambda item: not test(item), items)


def ambiguous_date(value: Any) -> str:
    return f"{brief(value)} may have its day or its month first; write dates like 2026-12-31"


def _is_absent(value: Any) -> bool:
    return value is MISSING or value is None or is_blank(value)


def _in_order(first: Any, second: Any, *, bound_is_first: bool | None) -> bool:
    """Returns whether the first value is at most the second. A date that is a bound takes in its whole day."""
    low, high = as_number(first), as_number(second)
    if low is not None and high is not None:
        return low <= high
    if readings(first) and readings(second):
        return _times_in_order(first, second, bound_is_first)
    if not (readings(first) or readings(second)) and _are_alike_labels(first, second):
        return _label_key(first) <= _label_key(second)
    if _is_words(first) and _is_words(second):
        return bool(first <= second)
    raise Undecidable(
        f"{brief(first)} and {brief(second)} cannot be ordered; "
        "write numbers like 1234.5, dates like 2026-12-31 and times like 2026-12-31T18:00:00Z"
    )


def _is_words(value: Any) -> bool:
    return isinstance(value, str) and not any(map(str.isdigit, value))


def _are_alike_labels(first: Any, second: Any) -> bool:
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    if not (LABEL.fullmatch(first) and LABEL.fullmatch(second)):
        return False
    return NUMBERING.sub("0", first) == NUMBERING.sub("0", second)


def _label_key(label: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", label)]


def _times_in_order(first: str, second: str, bound_is_first: bool | None) -> bool:
    answers = set()
    for early in readings(first):
        for late in readings(second):
            answers.add(_moments_in_order(early, late, bound_is_first))
    if answers in ({True}, {False}):
        return True in answers
    for text in (first, second):
        if len(readings(text)) > 1:
            raise Undecidable(ambiguous_date(text))
    raise Undecidable(f"{first} and {second} cannot be ordered, since only one gives its date, time of day or zone")


def _moments_in_order(first: Moment, second: Moment, bound_is_first: bool | None) -> bool | None:
    """Returns None where the answer turns on a part that only one of them gives."""
    if isinstance(first, time) and isinstance(second, time):
        return first <= second
    if isinstance(first, time) or isinstance(second, time):
        return None
    if isinstance(first, datetime) and isinstance(second, datetime):
        return _instants_in_order(first, second)
    if _day(first) != _day(second) or type(first) is type(second):
        return _day(first) <= _day(second)
    # One is a whole day, and the other is a time within it.
    if isinstance(second, datetime):
        return True if bound_is_first is True or second.time() >= time(23, 59, 59) else None
    assert isinstance(first, datetime)
    return True if bound_is_first is False or first.time() == time.min else None


def _instants_in_order(first: datetime, second: datetime) -> bool | None:
    if (first.tzinfo is None) == (second.tzinfo is None):
        return first <= second
    gap = second.replace(tzinfo=None) - first.replace(tzinfo=None)
    gap += (first.utcoffset() or timedelta(0)) - (second.utcoffset() or timedelta(0))
    return gap > timedelta(0) if abs(gap) > WIDEST_OFFSET else None


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
