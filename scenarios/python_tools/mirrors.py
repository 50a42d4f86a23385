"""Lends tools an editable copy of a large list of rows, without copying it for each call.

A mirror's rows note when they are edited. After a call, only those are compared and copied afresh, and the mirror goes
to the next call. Each is lent to one call at a time.
"""

import queue
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from operator import is_, ne
from typing import Any

from ...common.values import Row

EDITS = {
    dict: ("__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem", "setdefault", "update"),
    list: ("__setitem__", "__delitem__", "__iadd__", "__imul__", "append", "clear", "extend", "insert", "pop", "remove",
           "reverse", "sort"),
}  # fmt: skip
FIRST_COPY = 2.0
"""How long a call waits for the first mirror of a collection, rather than make a second."""


class WatchedDict(dict[Any, Any]):
    """A dictionary that calls `edited` before it is changed. A copy of it is a plain one."""

    __slots__ = ("edited",)
    edited: Callable[[], None]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return dict, (dict(self),)


class WatchedList(list[Any]):
    """A list that calls `edited` before it is changed. A copy of it is a plain one."""

    __slots__ = ("edited",)
    edited: Callable[[], None]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)


def _noting(edit: Callable[..., Any]) -> Callable[..., Any]:
    def noted(self: Any, /, *args: Any, **keywords: Any) -> Any:
        # One that a tool has made itself, as `type(row)(...)` does, belongs to no row.
        getattr(self, "edited", bool)()
        return edit(self, *args, **keywords)

    return noted


for _watched, _plain in ((WatchedDict, dict), (WatchedList, list)):
    for _name in EDITS[_plain]:
        setattr(_watched, _name, _noting(getattr(_plain, _name)))


def _watched_copy(value: Any, edited: Callable[[], None]) -> Any:
    copy: WatchedDict | WatchedList
    if type(value) is dict:
        copy = WatchedDict({k: _watched_copy(v, edited) if type(v) in EDITS else v for k, v in value.items()})
    else:
        copy = WatchedList([_watched_copy(item, edited) if type(item) in EDITS else item for item in value])
    copy.edited = edited
    return copy


class Mirror:
    """Watched copies of a collection's rows."""

    def __init__(self) -> None:
        self.rows: Sequence[Row] = ()
        self.copies: list[Row] = []
        self._copy_of: dict[int, tuple[Row, Row]] = {}
        self._edited: set[int] = set()

    def show(self, rows: Sequence[Row]) -> list[Row]:
        """Returns a list of copies of these rows, for a tool to do with as it likes."""
        if self._edited or rows is not self.rows:
            if len(self._copy_of) > 4 * len(rows):
                self._copy_of.clear()
            while self._edited:
                self._copy_of.pop(self._edited.pop(), None)
            known = self._copy_of.get
            self.rows, self.copies = rows, [(known(id(row)) or self._copied(row))[1] for row in rows]
        return list(self.copies)

    def compare(self) -> None:
        """Finds the edits that went round the rows' methods, as those of `heapq` do."""
        self._edited.update(map(id, compress(self.rows, map(ne, self.copies, self.rows))))

    def originals(self, shown: Sequence[Any]) -> Sequence[Any]:
        """Returns what a tool has left, with the original row in place of each copy that it did not edit."""
        if not self._edited and len(shown) == len(self.copies) and all(map(is_, shown, self.copies)):
            return self.rows
        intact = {
            id(copy): row for copy, row in zip(self.copies, self.rows, strict=True) if id(row) not in self._edited
        }
        return [intact.get(id(item), item) for item in shown]

    def _copied(self, row: Row) -> tuple[Row, Row]:
        key = id(row)
        self._copy_of[key] = pair = row, _watched_copy(row, lambda: self._edited.add(key))
        return pair


class Mirrors:
    """The mirrors of one collection."""

    def __init__(self) -> None:
        self._idle: queue.LifoQueue[Mirror] = queue.LifoQueue()
        self._idle.put(Mirror())
        self._cost, self._returned = FIRST_COPY, 0

    def borrow(self, rows: Sequence[Row]) -> tuple[Mirror, list[Row]]:
        """Makes another mirror only if none has come back for as long as that would take."""
        mirror = self._next_idle() or Mirror()
        new, began = not mirror.rows, time.monotonic()
        shown = mirror.show(rows)
        self._cost = min(time.monotonic() - began, FIRST_COPY) if new else self._cost
        return mirror, shown

    def give_back(self, mirror: Mirror) -> None:
        self._returned += 1
        self._idle.put(mirror)

    def _next_idle(self) -> Mirror | None:
        returned = None
        while returned != self._returned:
            returned = self._returned
            with suppress(queue.Empty):
                return self._idle.get(timeout=self._cost)
        return None


@lru_cache(maxsize=32)
def mirrors_of(collection: str) -> Mirrors:
    return Mirrors()
