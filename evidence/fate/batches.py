"""Reads the result of a write of several items, of which some may have failed."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...common.values import identifiers, is_number, leaves
from .results import ACHIEVEMENT, DEEPEST, SETBACK, WRAPPERS, asked_stems, parsed, read_result

SHARE = re.compile(r"\b(\d+) ?(?:of|out of|/) ?(\d+)\b")
COUNTED = re.compile(r"\b(\d+) (?:[a-z]+ ){0,2}?(?:failed|failures?|errors?)\b", re.IGNORECASE)
ITEM_LINE = re.compile(r"(?:[-*] )?(?P<item>\S+?):? (?:- )?(?P<report>.+)")


class Shortfall(NamedTuple):
    """What a batch left undone."""

    items: tuple[str, ...]
    """It is empty where the result only counts them."""
    whole: bool
    """Whether no item was done."""


def items_of(args: Any) -> list[str]:
    """Returns a name for each item in the longest list among a call's arguments."""
    lists = [value for value in (args or {}).values() if isinstance(value, list)]
    return [_name_of(item) for item in max(lists, key=len, default=[])]


def _name_of(item: Any) -> str:
    names = sorted(map(str, identifiers(item))) or [str(value) for _, value in leaves(item)]
    return names[0] if names else ""


def shortfall_in(result: Any, tool: str, args: Any) -> Shortfall | None:
    """Returns what a result says was left undone, or None if it is no batch's or says that all was done."""
    result, items = parsed(result), items_of(args)
    if isinstance(result, str):
        return _in_words(result[:1000], items) or _line_by_line(result, items, tool, args)
    if isinstance(result, list):
        return _item_by_item(result, items, tool, args)
    for part in _objects(result, 0):
        reports = (_item_by_item(value, items, tool, args) for value in part.values() if isinstance(value, list))
        found = _by_item_name(part, items, tool, args) or _by_field(part, items, asked_stems(tool, args))
        found = found or next(filter(None, reports), None)
        if found:
            return found
    return None


def _objects(result: Any, depth: int) -> Iterator[dict[str, Any]]:
    """Yields an object, and those that it only wraps."""
    if isinstance(result, dict) and depth <= DEEPEST:
        yield result
        for name, value in result.items():
            if name in WRAPPERS or len(result) == 1:
                yield from _objects(value, depth + 1)


def _in_words(text: str, items: list[str]) -> Shortfall | None:
    """Reads "Closed 1 of 3 tickets" and "1 sent, 2 failed"."""
    for done, asked in SHARE.findall(text):
        if int(done) < int(asked) == len(items) and not SETBACK.search(text):
            return Shortfall((), whole=int(done) == 0)
        if 0 < int(done) < int(asked) == len(items):
            return Shortfall((), whole=False)
    failed = sum(map(int, COUNTED.findall(text)))
    return Shortfall((), whole=failed >= len(items)) if failed and items else None


def _item_by_item(reports: list[Any], items: list[str], tool: str, args: Any) -> Shortfall | None:
    """Reads a list with a report for each item, which either names its item or stands in the same place."""
    if not items or not all(isinstance(report, dict | bool | str) for report in reports):
        return None
    if all(isinstance(report, str) for report in reports):
        return _line_by_line("\n".join(reports), items, tool, args) or _by_place(reports, items, tool, args)
    named = [_named(report, items) for report in reports]
    if not all(named):
        return _by_place(reports, items, tool, args)
    return _failed_among(zip((names[0] for names in named), reports, strict=True), items, tool, args)


def _by_place(reports: list[Any], items: list[str], tool: str, args: Any) -> Shortfall | None:
    if len(reports) != len(items):
        return None
    return _failed_among(zip(items, reports, strict=True), items, tool, args)


def _by_item_name(result: dict[str, Any], items: list[str], tool: str, args: Any) -> Shortfall | None:
    """Reads an object with a report under each item's name, as in `{"11": "closed", "12": "failed"}`."""
    if not result.keys() <= set(items):
        return None
    return _failed_among(result.items(), items, tool, args)


def _line_by_line(text: str, items: list[str], tool: str, args: Any) -> Shortfall | None:
    """Reads lines that each open with an item, as "12: failed" does."""
    lines = (ITEM_LINE.fullmatch(line.strip()) for line in text.splitlines())
    known = set(items)
    reports = [(line["item"], line["report"]) for line in lines if line and line["item"] in known]
    return _failed_among(reports, items, tool, args)


def _failed_among(reports: Iterable[tuple[str, Any]], items: list[str], tool: str, args: Any) -> Shortfall | None:
    """Takes each item with its report. A `false` that the call itself gave may be only the item's new value."""
    gave_false = any(value is False for _, value in leaves(args))
    undone = [
        item
        for item, report in reports
        if read_result(report, of_write=True, tool=tool, args=args) == "failed" and not (gave_false and report is False)
    ]
    return Shortfall(tuple(undone), whole=set(undone) == set(items)) if undone else None


def _by_field(result: dict[str, Any], items: list[str], asked: set[str]) -> Shortfall | None:
    """Reads lists and counts by their names, as in `{"closed": ["11"], "failures": ["12"]}`."""
    failures: list[Any] = []
    successes: list[Any] = []
    for name, value in result.items():
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name)]
        if not (is_number(value) or isinstance(value, list | dict)):
            continue
        if any(_is_a_failure(word) and word[:5] not in asked for word in words):
            failures.append(value)
        elif any(map(ACHIEVEMENT.fullmatch, words)):
            successes.append(value)
    # A record can have such a field of its own, as an account has `failed_logins`.
    is_a_batch = bool(items) or (bool(successes) and not identifiers(_scalars(result)))
    if not is_a_batch:
        return None
    if any(failures):
        undone = _named(failures, items)
        counted = sum(map(_count, failures))
        whole = not any(successes) if successes else counted >= len(items)
        return Shortfall(tuple(undone), whole)
    listed = [value for value in successes if isinstance(value, list)]
    done = _named(listed, items)
    if len(listed) == len(successes) == 1 and len(done) == len(listed[0]) < len(set(items)):
        return Shortfall(tuple(item for item in items if item not in done), whole=not done)
    return None


def names_failures(field: str) -> bool:
    """Whether a result's field is the place for what was not done, as `failures` and `errorCount` are."""
    return any(_is_a_failure(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+", field))


def _is_a_failure(word: str) -> bool:
    is_negated = word.startswith("un") and word.endswith("ed")
    return is_negated or bool(SETBACK.fullmatch(word) or SETBACK.fullmatch(word.removesuffix("s")))


def _named(value: Any, items: list[str]) -> list[str]:
    """Returns the items that some lists or mappings name. A count names none."""
    parts = [part for part in (value if isinstance(value, list) else [value]) if not is_number(part)]
    keys = {key for part in parts if isinstance(part, dict) for key in part}
    mentioned = keys | {str(leaf) for _, leaf in leaves(parts)}
    return [item for item in items if item in mentioned]


def _count(value: Any) -> float:
    return len(value) if isinstance(value, list | dict) else float(value)


def _scalars(result: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in result.items() if not isinstance(value, list | dict)}
