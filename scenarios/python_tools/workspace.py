"""The state as a Python tool gets it: in the shape in which it was given, and free to edit.

The journal holds rows that are never edited. A tool gets copies, made as it touches them, and what it did to them is
turned back into changes.
"""

import marshal
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import is_dataclass
from functools import cache, partial
from itertools import repeat
from operator import contains
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from ...common.remembered import LARGE
from ...common.values import Row, well_formed
from ...evidence.events import Change
from ...evidence.state import KEY, VALUE, changes_between
from ...gateway.tools.contract import Invocation
from ..formats.world import Shape
from .mirrors import Mirror, mirrors_of


class CopyOnRead(dict[Any, Any]):
    """A dictionary that makes each value from its source when it is first read."""

    def __init__(self, sources: Mapping[Any, Any], make: Callable[[Any], Any]) -> None:
        super().__init__(sources)
        self.unread, self._make = set(sources), make

    def __getitem__(self, key: Any) -> Any:
        if key in self.unread:
            self[key] = self._make(super().__getitem__(key))
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.unread.discard(key)
        super().__setitem__(key, value)

    def __delitem__(self, key: Any) -> None:
        self.unread.discard(key)
        super().__delitem__(key)

    def __iter__(self) -> Iterator[Any]:
        """Python copies a dictionary's storage directly, as in `dict(state)`, unless it has this method."""
        return super().__iter__()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def pop(self, key: Any, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def copy(self) -> dict[Any, Any]:
        return {key: self[key] for key in self}


def _on_a_copy(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.copy(), name)(*(o.copy() if isinstance(o, dict) else o for o in others))


# The methods of `dict` itself would go round `__getitem__`, and hand out the sources.
for _name in ("get", "popitem", "setdefault", "update", "clear"):
    setattr(CopyOnRead, _name, getattr(MutableMapping, _name))
for _name in ("items", "values", "__repr__", "__eq__", "__ne__"):
    setattr(CopyOnRead, _name, _on_a_copy(_name))


def as_json(value: Any) -> Any:
    """Returns a tool's value as JSON data. Pydantic alone would read a `CopyOnRead`'s sources."""
    if isinstance(value, Mapping):
        return to_jsonable_python({key: as_json(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=str)
    return to_jsonable_python(well_formed(value))


def shape_of(value: Any) -> Shape:
    return "keyed" if isinstance(value, Mapping) else "list" if isinstance(value, list) else "value"


def as_rows(value: Any) -> list[Row]:
    """Returns the rows that stand for a collection of any shape."""
    if isinstance(value, Mapping):
        return [_keyed_row(key, as_json(item)) for key, item in value.items()]
    return [_listed_row(as_json(item)) for item in value] if isinstance(value, list) else [_value_row(as_json(value))]


def as_given(rows: list[Row], shape: Shape, row_type: Any = None) -> Any:
    """Returns a copy of a collection in the shape in which it was given."""
    copy_of = partial(_copy, shape, row_type)
    if shape == "keyed":
        return CopyOnRead({_key(row): row for row in rows}, copy_of)
    return [copy_of(row) for row in rows] if shape == "list" else copy_of(rows[0]) if rows else None


def row_type_of(value: Any) -> Any:
    """Returns the class of a collection's rows, where they are more than JSON data."""
    if isinstance(value, Mapping | list):
        value = next(iter(value.values() if isinstance(value, Mapping) else value), None)
    return None if isinstance(value, dict | list | str | int | float | None) else type(value)


def can_be_stored(value: Any) -> bool:
    """Returns whether a value comes back from JSON as it went in."""
    try:
        return bool(as_given(as_rows(value), shape_of(value), row_type_of(value)) == value)
    except (ValueError, TypeError):
        return False


class Workspace:
    """The caller's part of the state, for one call."""

    def __init__(self, call: Invocation, shapes: Mapping[str, Shape], row_types: dict[str, Any], writes: bool) -> None:
        self._call, self._shapes, self._row_types, self._writes = call, shapes, row_types, writes
        self._borrowed: dict[str, Mirror] = {}
        self._compared: set[str] = set()

    def close(self) -> None:
        """Gives back what was lent to a tool that has returned."""
        for name, mirror in self._borrowed.items():
            self._compare(name)
            mirrors_of(name).give_back(mirror)

    def _compare(self, name: str) -> None:
        """A write's rows are compared in full, once, since it may have edited them in any way."""
        if self._writes and name not in self._compared:
            self._compared.add(name)
            self._borrowed[name].compare()

    def collections(self, names: list[str]) -> CopyOnRead:
        return CopyOnRead({name: name for name in names}, self.collection)

    def collection(self, name: str) -> Any:
        rows, shape, row_type = self._rows(name), self._shapes.get(name, "list"), self._row_types.get(name)
        if shape != "list" or row_type or len(rows) < LARGE or any(map(contains, rows, repeat(VALUE))):
            return as_given(rows, shape, row_type)
        self._borrowed[name], shown = mirrors_of(name).borrow(rows)
        return shown

    def changes(self, edited: Mapping[str, Any]) -> tuple[Change, ...]:
        """Returns what was done to these collections."""
        changes: list[Change] = []
        for name in edited:
            if name not in self._call.state:
                raise RuntimeError(f"it made a collection {name!r}; add that to the world's state, even if empty")
            if not (isinstance(edited, CopyOnRead) and name in edited.unread):
                before = self._rows(name)
                changes += changes_between(name, before, self._edited_rows(name, before, edited[name]))
        return tuple(changes)

    def _rows(self, name: str) -> list[Row]:
        rows, field = self._call.state[name], self._call.owner_field
        owned = field is not None and any(map(contains, rows, repeat(field)))
        return [row for row in rows if self._call.sees(row)] if owned else rows

    def _edited_rows(self, name: str, before: list[Row], edited: Any) -> list[Row]:
        """Returns a collection's rows after the call. One that is as it was is the very same object."""
        shape = self._shapes.get(name, "list")
        row_type = self._row_types.get(name)

        def row_for(item: Any, original: Row | None, make: Callable[[Any], Row]) -> Row:
            if original and item == (_copy(shape, row_type, original) if row_type else _content(shape, original)):
                return original
            if isinstance(item, BaseModel) or is_dataclass(item):
                self._row_types.setdefault(name, type(item))
            return make(as_json(item))

        if shape == "value":
            return [row_for(edited, next(iter(before), None), _value_row)]
        if mirror := self._borrowed.get(name):
            self._compare(name)
            left = mirror.originals(edited)
            intact = set(map(id, before)) if left is not mirror.rows else ()
            return (
                [item if id(item) in intact else row_for(item, None, _listed_row) for item in left]
                if intact
                else before
            )
        if shape == "list":
            originals = iter(before)
            return [row_for(item, next(originals, None), _listed_row) for item in edited]
        by_key, unread = {_key(row): row for row in before}, getattr(edited, "unread", ())
        return [
            by_key[key] if key in unread else row_for(edited[key], by_key.get(key), partial(_keyed_row, key))
            for key in edited
        ]


def _keyed_row(key: Any, item: Any) -> Row:
    if not isinstance(item, dict):
        return {"id": key, VALUE: item}
    return {KEY if "id" in item else "id": key, **item}


def _listed_row(item: Any) -> Row:
    return item if isinstance(item, dict) else {VALUE: item}


def _value_row(item: Any) -> Row:
    return {"id": "value", VALUE: item}


def _key(row: Row) -> Any:
    return row[KEY] if KEY in row else row.get("id")


def _content(shape: Shape, row: Row) -> Any:
    if VALUE in row:
        return row[VALUE]
    key = KEY if KEY in row else "id"
    return {field: value for field, value in row.items() if field != key} if shape == "keyed" else row


def _copy(shape: Shape, row_type: Any, row: Row) -> Any:
    # For JSON data, this is several times faster than `copy.deepcopy`.
    content = marshal.loads(marshal.dumps(_content(shape, row)))
    return _adapter(row_type).validate_python(content) if row_type else content


@cache
def _adapter(row_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(row_type)
