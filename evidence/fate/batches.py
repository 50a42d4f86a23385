"""Reads the result of a write of several items, of which some may have failed."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...common.values import identifiers, is_number, leaves
from .results import (
    DEEPEST,
    FAILURE_WORD,
    SUCCESS_FIELDS,
    SUCCESS_WORD,
    TEXT_FIELDS,
    WRAPPERS,
    asked_stems,
    parsed,
    read_result,
)

SHARE = re.compile(r"(?<!\d/)\b(\d+) ?(?:of|out of|/) ?(\d+)\b(?!/\d)")
"""A date such as 1/3/2027 is no share."""
COUNTED = re.compile(r"\b(\d+) (?:(?!no |without )[a-z]+ ){0,2}?(?:failed|failures?|errors?)\b", re.IGNORECASE)
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
BARE_COUNT = re.compile(r"(?P<before>[A-Za-z]+:? )?(?P<count>\d{1,9})(?P<after>(?: [A-Za-z]+){0,2})\.?")
"""A whole result such as "Sent 1 email" or "1 row updated". In "Order 2 created", the first word makes it an id."""
ITEM_LINE = re.compile(r"(?:[-*] )?(?P<item>\S+?):? (?:- )?(?P<report>.+)")

Counts = list[tuple[str, int]]
"""Numbers in a result, each after the verb in its name."""


class Shortfall(NamedTuple):
    """What a batch left undone."""

    items: tuple[str, ...]
    """It is empty where the result only counts them."""
    whole: bool
    """Whether no item was done."""


class ShortCount(NamedTuple):
    """A count of what was done that is under the number of items."""

    number: int
    may_be_a_detail: bool
    """Whether it stands beside an id and is not named for the tool's verb, as an order's `estimated_days` is not."""
    only_for: tuple[str, ...] = ()
    """If another count has all the items, a 0 tells only against its own verb: `emailed` may matter, `skipped` not."""


def items_of(args: Any) -> list[str]:
    """Returns a name for each item in the longest list among a call's arguments, or in their only object."""
    values = list((args or {}).values())
    if len(values) == 1 and isinstance(values[0], dict):
        return items_of(values[0])
    lists = [value for value in values if isinstance(value, list)]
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
        return _item_by_item(result, items, tool, args) or _left_out(result, items)
    for part in _objects(result, 0):
        reports = (_item_by_item(value, items, tool, args) for value in part.values() if isinstance(value, list))
        found = _by_item_name(part, items, tool, args) or _by_field(part, items, asked_stems(tool, args))
        found = found or next(filter(None, reports), None) or _in_a_summary(part, items, tool, args)
        if found:
            return found
    return None


def short_count(result: Any, tool: str, args: Any) -> ShortCount | None:
    """Returns a count of what was done that is under the number of items, as `{"sent": 1}` is for three.

    That proves no shortfall: it may count one record that holds the items, or leave out those that were so already.
    """
    result, size = parsed(result), len(items_of(args))
    if isinstance(result, str) and (bare := BARE_COUNT.fullmatch(result.strip())):
        result = {bare["before"] or bare["after"]: int(bare["count"])}
    for part in _objects(result, 0):
        has_an_id = bool(identifiers(_scalars(part)))
        own, others = _counts_of_work(part, tool, size)
        is_a_record_of_all = has_an_id and size in part.values()
        if (own or others) and not is_a_record_of_all:
            return _short_of(size, own, others, has_an_id=has_an_id)
    return None


def _short_of(size: int, own: Counts, others: Counts, *, has_an_id: bool) -> ShortCount | None:
    """Returns the least count, if it is under the number of items. One for the tool's own verb outweighs the others."""
    least = min((count for _, count in own or others if count), default=0)
    if least < size:
        return ShortCount(least, may_be_a_detail=has_an_id and not own)
    not_done = tuple(verb for verb, count in others if count == 0)
    if own or not not_done:
        return None
    # A word such as `sent` is known to mean success. One in -ed is only guessed to, and may be `skipped`.
    is_guessed = all(verb.endswith("ed") for verb in not_done)
    return ShortCount(0, may_be_a_detail=False, only_for=not_done if is_guessed else ())


def _counts_of_work(result: dict[str, Any], tool: str, size: int) -> tuple[Counts, Counts]:
    """Returns the counts that are named for the tool's own verb, and the others that are named for something done."""
    stems = {word.lower()[:3] for word in WORD.findall(tool)}
    own: Counts = []
    others: Counts = []
    for name, value in result.items():
        verbs = [word.lower() for word in WORD.findall(name) if SUCCESS_WORD.fullmatch(word)]
        if name.lower() == "count":
            verbs = ["counted"]
        is_a_flag = value == 1 and name.lower() in SUCCESS_FIELDS and not name.lower().endswith("ed")
        if not verbs or is_a_flag or names_failures(name):
            continue
        is_own = any(verb[:3] in stems for verb in verbs)
        if type(value) is int:
            (own if is_own else others).append((verbs[0], value))
        elif is_own and isinstance(value, list) and len(value) == size:
            own.append((verbs[0], size))
    return own, others


def _objects(result: Any, depth: int) -> Iterator[dict[str, Any]]:
    """Yields an object, and those that it only wraps."""
    if isinstance(result, dict) and depth <= DEEPEST:
        yield result
        for name, value in result.items():
            if name in WRAPPERS or len(result) == 1:
                yield from _objects(value, depth + 1)


def _in_a_summary(result: dict[str, Any], items: list[str], tool: str, args: Any) -> Shortfall | None:
    """Reads the tool's own message, and an object of counts that add up to the items."""
    given = [value for _, value in leaves(args)]
    for name, value in result.items():
        found = None
        if isinstance(value, str) and name in TEXT_FIELDS and value not in given:
            found = _in_words(value[:1000], items)
        elif isinstance(value, dict) and items:
            done, failed = _outcomes(value, asked_stems(tool, args))
            if done and sum(map(_count, [*done, *failed])) == len(items):
                found = _by_field(value, items, asked_stems(tool, args))
        if found:
            return found
    return None


def _left_out(reports: list[Any], items: list[str]) -> Shortfall | None:
    """Reads a list that has a record for each item that was done, and none for the rest."""
    if not reports or not all(isinstance(report, dict) and _named(report, items) for report in reports):
        return None
    done = _named(reports, items)
    undone = tuple(item for item in items if item not in done)
    return Shortfall(undone, whole=False) if undone else None


def _in_words(text: str, items: list[str]) -> Shortfall | None:
    """Reads "Closed 1 of 3 tickets" and "1 sent, 2 failed"."""
    for done, asked in SHARE.findall(text):
        if int(done) < int(asked) == len(items) and not FAILURE_WORD.search(text):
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
    successes, failures = _outcomes(result, asked)
    # A record can have such a field of its own, as an account has `failed_logins`.
    is_a_batch = bool(items) or (bool(successes) and not identifiers(_scalars(result)))
    if not is_a_batch:
        return None
    if any(failures):
        undone = _named(failures, items)
        counted = sum(map(_count, failures))
        whole = not any(successes) if successes else counted >= len(items)
        return Shortfall(tuple(undone), whole)
    if len(successes) != 1:
        return None
    if isinstance(successes[0], list):
        return _left_out_of_list(successes[0], items)
    return _short_of_the_total(successes[0], result, items)


def _left_out_of_list(succeeded: list[Any], items: list[str]) -> Shortfall | None:
    """Reads a list of successes that names only items of the batch, and not all of them."""
    done = _named([succeeded], items)
    if len(done) == len(succeeded) < len(set(items)):
        return Shortfall(tuple(item for item in items if item not in done), whole=not done)
    return None


def _short_of_the_total(succeeded: Any, result: dict[str, Any], items: list[str]) -> Shortfall | None:
    """Reads a count of successes beside the size of the batch, as in `{"updated": 2, "total": 3}`."""
    has_a_total = len(items) in filter(is_number, result.values())
    if not has_a_total or not is_number(succeeded) or identifiers(result):
        return None
    return Shortfall((), whole=not succeeded) if succeeded < len(items) else None


def _outcomes(result: dict[str, Any], asked: set[str]) -> tuple[list[Any], list[Any]]:
    """Returns the lists and counts whose names say that they hold successes, and those that hold failures."""
    successes: list[Any] = []
    failures: list[Any] = []
    for name, value in result.items():
        words = [word.lower() for word in WORD.findall(name)]
        if not (is_number(value) or isinstance(value, list | dict)):
            continue
        if any(_is_a_failure(word) and word[:5] not in asked for word in words):
            failures.append(_without_blanks(value))
        elif any(map(SUCCESS_WORD.fullmatch, words)):
            successes.append(value)
    return successes, failures


def _without_blanks(failures: Any) -> Any:
    """Neither `[null, null]` nor `{"count": 0, "items": []}` holds a failure. In a list, 0 may be an item's place."""
    if isinstance(failures, dict):
        return {name: value for name, value in failures.items() if value}
    if isinstance(failures, list):
        return [value for value in failures if value or is_number(value)]
    return failures


def names_failures(field: str) -> bool:
    """Whether a result's field is the place for what was not done, as `failures` and `errorCount` are."""
    return any(_is_a_failure(word.lower()) for word in WORD.findall(field))


def _is_a_failure(word: str) -> bool:
    is_negated = word.startswith("un") and word.endswith("ed")
    return is_negated or bool(FAILURE_WORD.fullmatch(word) or FAILURE_WORD.fullmatch(word.removesuffix("s")))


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
