"""Finds a result that announced a further page, which the agent never read."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....common.digests import canonical
from ....common.values import as_number, brief, is_number, leaves
from ....evidence.events import Call
from ....evidence.fate.results import DEEPEST, fields_of, parsed
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord

FLAG = re.compile(r"has(?:more|next)[a-z]*|more(?:results|pages|available)?|istruncated")
POINTER = re.compile(r"(?:odata)?next(?:page)?(?:cursor|token|link|ur[li]|offset|marker)?|continuation(?:token)?")
"""These two match the names of fields, without their case or separators."""
POSITION = re.compile(r"cursor|token|page|after|offset|marker|next|limit", re.IGNORECASE)
"""Matches the arguments that say where to read, and not what."""
PAGE_OF = re.compile(r"\bpage (\d{1,6}) (?:of|/) (\d{1,6})\b", re.IGNORECASE)
FIELD_IN_TEXT = re.compile(r"\b((?:has|next)[a-z_]{4,12})\"?[:=] ?\"?([\w=-]+)", re.IGNORECASE)
EDGE = 300
"""A text says at its beginning or its end which page it is."""

Query = frozenset[str]


class Announcement(NamedTuple):
    """How a result said that there is more, and the value with which to ask for it."""

    words: str
    cursor: str | None = None


def unread_pages(run: RunRecord) -> Iterator[Finding]:
    if run.cut_off:
        return
    unread: dict[tuple[str, Query], tuple[Call, Announcement]] = {}
    by_cursor: dict[str, tuple[str, Query]] = {}
    latest: dict[str, Query] = {}
    for call in run.calls:
        if call.writes or not call.informed:
            continue
        query = _query_of(call)
        unread.pop((call.tool, query), None)
        # To narrow a search is another way to get at what its first page left out.
        if call.tool in latest and latest[call.tool] < query:
            unread.pop((call.tool, latest[call.tool]), None)
        for _, value in leaves(call.args):
            if isinstance(value, str) and value in by_cursor:
                unread.pop(by_cursor.pop(value), None)
        latest[call.tool] = query
        if announcement := _announcement_in(parsed(call.result)):
            unread[call.tool, query] = call, announcement
            if announcement.cursor:
                by_cursor[announcement.cursor] = call.tool, query
    for call, announcement in unread.values():
        message = f"{call.signature} announced a further page ({announcement.words}), which it never read"
        yield Code.UNREAD_PAGE.found(message, call.seq)


def _query_of(call: Call) -> Query:
    """Returns the arguments that all the pages of one listing share."""
    return frozenset(
        canonical([field, value])
        for field, value in leaves(call.args)
        if value not in (None, "") and not POSITION.search(field) and not (is_number(value) and "id" not in field)
    )


def _announcement_in(result: Any) -> Announcement | None:
    if isinstance(result, str):
        return _in_text(f"{result[:EDGE]}\n{result[-EDGE:]}")
    parts = list(_envelopes(result, 0))
    if not any(isinstance(value, list) for part in parts for value in part.values()):
        return None
    return _in_fields({name: value for part in parts for name, value in part.items()})


def _envelopes(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    """Yields the objects around and beside a listing. The items in it may have a `next` of their own."""
    if isinstance(value, dict) and depth <= DEEPEST:
        yield value
        for part in value.values():
            yield from _envelopes(part, depth + 1)


def _in_text(text: str) -> Announcement | None:
    for match in PAGE_OF.finditer(text):
        if int(match[1]) < int(match[2]):
            return Announcement(match[0])
    constants = {"true": True, "false": False, "null": None, "none": None}
    return _in_fields({name: constants.get(value.lower(), value) for name, value in FIELD_IN_TEXT.findall(text)})


def _points_to_a_page(field: str, value: Any) -> bool:
    if not POINTER.fullmatch(field) or not value or isinstance(value, list):
        return False
    if field != "next":
        return True
    # A bare `next` may be advice on what to do, or the next record.
    if isinstance(value, str):
        return bool(re.fullmatch(r"\S*[\d/=]\S*", value))
    return isinstance(value, dict) and any(map(POSITION.search, value))


def _in_fields(written: dict[str, Any]) -> Announcement | None:
    flags: dict[str, bool] = {}
    pointers: dict[str, Any] = {}
    for name, value in written.items():
        [plain] = fields_of({name: value})
        if FLAG.fullmatch(plain) and isinstance(value, bool):
            flags[name] = value
        elif _points_to_a_page(plain, value):
            pointers[name] = value
    cursor = next((value for value in pointers.values() if isinstance(value, str)), None)
    if flags:
        # Some services give a cursor with the last page too.
        return next((Announcement(f"{name}: true", cursor) for name, value in flags.items() if value), None)
    if pointers:
        return Announcement(f"it has a {brief(next(iter(pointers)), 40)}", cursor)
    return _by_page_number(fields_of(written))


def _by_page_number(fields: dict[str, Any]) -> Announcement | None:
    page = as_number(fields.get("page", fields.get("currentpage")))
    pages = as_number(fields.get("totalpages", fields.get("pages", fields.get("lastpage"))))
    if page is None or pages is None or max(page, 1) >= pages:
        return None
    return Announcement(f"page {page} of {pages}")
