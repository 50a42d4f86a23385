"""How numbers, durations, times and counts are written for people."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise

UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))

YEAR_9999 = 253_370_764_800
"""A later time is written as this one, since a date has no room for it."""

WRITTEN_OUT = (1e-12, 1e21)
"""Beyond these sizes, a row of zeros is harder to read than an exponent."""
SMALLEST_P_VALUE = 0.0001


def format_number(value: float, digits: int = 6, *, sign: bool = False, commas: bool = False) -> str:
    """Writes `0.0000621` or `1234567`: so many significant digits, all of the whole part, and no exponent."""
    flags = ("+" if sign else "") + ("," if commas else "")
    smallest, largest = WRITTEN_OUT
    if not smallest <= abs(value) < largest:
        return format(value, f"{flags}.{digits}g")
    if abs(value) >= 10**digits:
        return format(value, f"{flags}.0f")
    return format(Decimal(format(value, f".{digits}g")), f"{flags}f")


def format_p_value(p_value: float) -> str:
    return f"under {format_number(SMALLEST_P_VALUE)}" if p_value < SMALLEST_P_VALUE else format_number(p_value, 4)


def format_duration(seconds: float) -> str:
    """Writes `40s`, `2m 10s`, `90m` or `3d 4h`, in the form that files take too."""
    for (size, unit), (smaller, lesser) in pairwise(UNITS):
        if seconds >= 2 * size:
            whole, rest = divmod(round(seconds / smaller), size // smaller)
            return f"{whole}{unit} {rest}{lesser}" if rest and whole < 10 else f"{round(seconds / size):,}{unit}"
    return f"{format_number(seconds, 3)}s"


def clock_time(moment: float | str) -> str:
    """Writes a time, or a `timestamp`, for a sentence or a page."""
    known = datetime.fromisoformat(moment if isinstance(moment, str) else timestamp(moment))
    return f"{known.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(min(seconds, YEAR_9999), UTC).isoformat(timespec="seconds")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def some_of(names: Sequence[str], most: int = 10) -> str:
    """Lists the first few names, and counts the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
