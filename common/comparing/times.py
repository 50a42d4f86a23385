"""Reads dates and times from text."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache

Moment = datetime | date | time

LONGEST = 80
UTC = timezone(timedelta(0))
"""An agent's own interpreter imports this module, and Python 3.10 has no `datetime.UTC`."""
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

CLOCK = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?(?: ?(?P<half>[ap])m)?"
OFFSET = r"(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d))?"
ZONE = rf" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?{OFFSET})(?:\[[\w/+-]+\])?"
AND_TIME = rf"(?:(?:t|,? (?:at )?){CLOCK}(?:{ZONE})?)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"

FLAGS = re.ASCII | re.IGNORECASE
ISO = re.compile(rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d){AND_TIME}", FLAGS)
PLAIN_FORMS = (
    re.compile(rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){AND_TIME}", FLAGS),
    re.compile(rf"{WEEKDAY}{DAY}[ -]{MONTH_NAME},?[ -](?P<year>\d{{4}}){AND_TIME}", FLAGS),
    re.compile(rf"{WEEKDAY}{MONTH_NAME} {DAY},? (?P<year>\d{{4}}){AND_TIME}", FLAGS),
)
YEAR_LAST = re.compile(rf"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.](?P<year>\d{{4}}){AND_TIME}", FLAGS)
TIME_OF_DAY = re.compile(CLOCK, FLAGS)


def iso_moment(value: object) -> Moment | None:
    """Returns the date or time that a value spells in ISO 8601."""
    if isinstance(value, str) and ISO.fullmatch(value):
        return next(iter(readings(value)), None)
    return None


def readings(value: object) -> tuple[Moment, ...]:
    """Returns each date or time that a value can mean. Most values mean none, and `04/03/2026` means two."""
    if isinstance(value, str) and len(value) <= LONGEST:
        return _readings(" ".join(value.split()))
    return ()


def spelling(moment: Moment) -> str:
    """Returns text that is the same for all spellings of one moment."""
    if isinstance(moment, datetime) and moment.tzinfo:
        with suppress(OverflowError):
            return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return moment.isoformat()


@lru_cache(maxsize=4096)
def _readings(text: str) -> tuple[Moment, ...]:
    found: list[Moment] = []
    for parts in _ways_to_split(text):
        with suppress(ValueError):
            found.append(_moment(parts))
    return tuple(dict.fromkeys(found))


def _ways_to_split(text: str) -> list[dict[str, str]]:
    for form in (*PLAIN_FORMS, TIME_OF_DAY):
        match = form.fullmatch(text)
        if match:
            return [match.groupdict("")]
    match = YEAR_LAST.fullmatch(text)
    if match is None:
        return []
    parts = match.groupdict("")
    day_first = {"day": parts["first"], "month": parts["next"]}
    month_first = {"day": parts["next"], "month": parts["first"]}
    return [parts | day_first, parts | month_first]


def _moment(parts: dict[str, str]) -> Moment:
    """Raises `ValueError` where there is no such day or time."""
    if "year" not in parts:
        return _time_of_day(parts)
    day = date(int(parts["year"]), _month(parts["month"]), int(parts["day"]))
    if not parts["hour"]:
        return day
    return datetime.combine(day, _time_of_day(parts), _zone(parts))


def _month(written: str) -> int:
    if written.isdigit():
        return int(written)
    return [name[: len(written)] for name in MONTHS].index(written.lower()) + 1


def _time_of_day(parts: dict[str, str]) -> time:
    hour, half = int(parts["hour"]), parts["half"].lower()
    if not half and not parts["minute"]:
        raise ValueError("a number alone is no time")
    if half and not 1 <= hour <= 12:
        raise ValueError("there is no such hour before or after noon")
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    microseconds = int(parts["fraction"][:6].ljust(6, "0"))
    return time(hour, int(parts["minute"] or 0), int(parts["second"] or 0), microseconds)


def _zone(parts: dict[str, str]) -> timezone | None:
    if not parts["zone"]:
        return None
    offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
    return timezone(-offset if parts["sign"] == "-" else offset)
