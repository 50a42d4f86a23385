"""The patterns that users write: regular expressions over text, and literals and comparisons over JSON values."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import regex

from ..errors import Undecidable
from ..values import MISSING, Row, as_number, brief, fill, is_number, lookup, same
from .differences import contrast, mismatches
from .equality import means_the_same
from .order import holds_for_all, holds_for_any, is_at_least, is_at_most
from .times import readings

REGEX_SECONDS = 1.0
TRUTH = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


def find_all(pattern: str, text: str, most: int) -> list["regex.Match[str]"]:
    """Returns the first matches of a user's regular expression, ignoring case, or raises `Undecidable` if it is slow.

    The library's timeout counts the processor time of the whole process, with its other threads and its garbage
    collections. So a search that times out is tried again with more time, until it has used up the limit by itself.
    """
    allowed = 0.4 * REGEX_SECONDS
    while True:
        began = time.thread_time()
        with suppress(TimeoutError):
            return list(islice(regex.finditer(pattern, text, regex.IGNORECASE, timeout=allowed), most))
        if min(allowed, time.thread_time() - began) >= REGEX_SECONDS:
            slow = f"the pattern /{brief(pattern)}/ took over {REGEX_SECONDS:g} s on a text of {len(text):,} characters"
            raise Undecidable(f"{slow}; remove its nested repetition")
        allowed *= 3


def search(pattern: str, text: str) -> "regex.Match[str] | None":
    return next(iter(find_all(pattern, text, 1)), None)


def as_truth(written: object) -> bool | None:
    """Returns the boolean that a value is or spells, as `yes` and `off` do."""
    return TRUTH.get(written.lower()) if isinstance(written, str) else bool(written) if written in (0, 1) else None


@dataclass(frozen=True)
class Exactly:
    """A value that an agent passed, inside a pattern. It is compared as it is, and never read as a comparison."""

    value: Any


def equals_literal(written: Any, value: Any) -> bool:
    """Reads a literal as it was meant: `yes` equals true, `"1000"` equals 1000, and `4 May 2026` is that date."""
    if isinstance(value, bool) and isinstance(written, str):
        return as_truth(written) is value
    if is_number(written) != is_number(value):
        return as_number(written) == as_number(value)
    return means_the_same(written, value)


def _one_of(value: Any, options: Any) -> bool:
    listed = options if isinstance(options, list) else [options]
    return holds_for_any(lambda option: equals_literal(option, value), listed)


def _contains(value: Any, part: Any) -> bool:
    if isinstance(value, str):
        return str(part).casefold() in value.casefold()
    return isinstance(value, list) and holds_for_any(lambda item: matches(part, item), value)


OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": lambda value, other: equals_literal(other, value),
    "not": lambda value, other: not matches(other, value),
    "one_of": _one_of,
    "at_least": is_at_least,
    "at_most": is_at_most,
    "contains": _contains,
    "matches": lambda value, pattern: (
        (isinstance(value, str) or is_number(value)) and bool(search(str(pattern), str(value)))
    ),
    "exists": lambda value, wanted: (value is not MISSING and value is not None) == bool(as_truth(wanted)),
}


def is_comparison(pattern: Any) -> bool:
    return isinstance(pattern, dict) and bool(pattern) and pattern.keys() <= {*OPERATORS, "tolerance"}


def matches(pattern: Any, value: Any) -> bool:
    """Returns whether a value matches a pattern.

    A pattern is a literal, comparisons such as `{at_least: 3}`, or a mapping of fields to patterns. Raises
    `Undecidable` if the answer turns on values that cannot be compared.
    """
    if isinstance(pattern, Exactly):
        return same(pattern.value, value)
    if not isinstance(pattern, dict):
        return equals_literal(pattern, value)
    if not is_comparison(pattern):
        return holds_for_all(lambda path: matches(pattern[path], lookup(value, path)), pattern)
    if "tolerance" in pattern:
        centre, slack = pattern["equals"], pattern["tolerance"] * (1 + 1e-9)
        number = as_number(value)
        return number is not None and bool(abs(number - centre) <= slack)
    return holds_for_all(lambda name: OPERATORS[name](value, pattern[name]), pattern)


def surely_matches(pattern: Any, value: Any) -> bool:
    """Is like `matches`, but takes what is undecidable for no match. It is for where that earns no pass."""
    try:
        return matches(pattern, value)
    except Undecidable:
        return False


def matching(where: Mapping[str, Any], rows: Sequence[Row]) -> list[Row]:
    """Returns the rows that match. Most are ruled out far sooner by a field that must equal some text."""
    for field, part in () if is_comparison(where) else where.items():
        if isinstance(text := part.value if isinstance(part, Exactly) else part, str) and not readings(text):
            rows = [row for row in rows if (value := row.get(field)) == text or type(value) is not str]
    return [row for row in rows if matches(where, row)]


def unmatched(pattern: Mapping[str, Any], value: Any, at: str = "") -> Iterator[str]:
    """Yields a phrase for each field of a pattern that a value misses, with both sides, as in `total is 5, not 50`."""
    for field, part in pattern.items():
        if matches(part, found := lookup(value, field)):
            continue
        if isinstance(part, dict) and isinstance(found, dict) and not is_comparison(part):
            yield from unmatched(part, found, f"{at}{field}.")
            continue
        inner = next(mismatches(found, part), None) if isinstance(part, list) else None
        path = ".".join(filter(None, [at + field, inner and inner.path]))
        yield "{} is {}, not {}".format(
            path, *(contrast(inner.found, inner.wanted) if inner else contrast(found, part))
        )


def bind(where: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    """Fills a simulated tool's pattern with what the agent passed, leaving out what it did not pass."""
    bound = {}
    for path, part in where.items():
        value = fill(part, scope)
        if value is not MISSING and not (isinstance(part, dict) and part and not value):
            bound[path] = Exactly(value) if isinstance(part, str) and value != part else value
    return bound
