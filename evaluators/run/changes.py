"""Decides `changed`: whether a collection changed in just the ways that are expected, and where it did not."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ...common.comparing.differences import ANY, MADE_UP, NEW, Mismatch, contrast, mismatches, value_at
from ...common.values import MISSING, Row, State, brief, lookup
from ...evidence.events import Change
from ...evidence.state import changes_between, describe, identity, key_field, row_name
from ...scenarios.formats.assertions import Changed, RowUpdate

SHOWN = 3


class Departure(NamedTuple):
    """One way in which a collection is not as expected."""

    problem: str
    unfinished: bool = False
    """Whether it is work left undone, and not work done wrongly."""


def departures(expected: Changed, initial: State, state: State) -> list[Departure]:
    """Returns all the departures, with the wrong work first."""
    return sorted(ChangeComparison(expected, initial, state).departures(), key=lambda each: each.unfinished)


def summary(problems: Sequence[str]) -> str | None:
    more = f"; and {len(problems) - SHOWN} more" if len(problems) > SHOWN else ""
    return "; ".join(problems[:SHOWN]) + more or None


@dataclass(frozen=True)
class ChangeComparison:
    """A collection's actual changes, beside the expected ones."""

    expected: Changed
    initial: State
    state: State

    def departures(self) -> Iterator[Departure]:
        name, expected = self.expected.collection, self.expected
        edited = [change for change in self._changes if change.before is not None]
        for update in expected.updated:
            before = _first_with_key(self.initial[name], update.where)
            if before is None:
                yield Departure(f"there was no {row_name(name, update.where)} to change")
            else:
                change = _take(edited, update.where)
                yield from self._updated(before, change.after if change else before, update)
        for key in expected.removed:
            change = _take(edited, key)
            if change is None:
                yield Departure(f"{row_name(name, key)} was not removed", unfinished=True)
            elif change.after is not None:
                yield Departure(f"{describe(change)}, and was not removed", self._is_intermediate(change.after))
        for change in edited:
            if change.after is None or self._differences(change.after, change.before or {}):
                yield Departure(f"{describe(change)}, which was not expected", self._is_intermediate(change.after))
        yield from self._added([change.after for change in self._changes if change.after and change.before is None])

    def _updated(self, before: Row, after: Row | None, update: RowUpdate) -> Iterator[Departure]:
        name = row_name(self.expected.collection, update.where)
        if after is None:
            yield Departure(f"{name} was removed, which was not expected")
            return
        wanted = {field: value for field, value in (before | update.set).items() if field not in update.unset}
        differences = self._differences(after, wanted)
        # A wildcard stands for what the work would write, and the value that was there before would fit it too.
        differences += [
            each
            for each in _literal_mismatches(*(without(self.expected.ignore, row) for row in (before, wanted)))
            if each.found == value_at(after, each.steps) and (each.wanted == MADE_UP or after == before)
            if not any(each.steps == other.steps for other in differences)
        ]
        for each in differences:
            untouched = each.found == value_at(before, each.steps)
            yield Departure(f"{name}: {_worded(each)}", untouched or self._is_intermediate(after))

    def _added(self, rows: list[Row]) -> Iterator[Departure]:
        name, wanted = self.expected.collection, self.expected.added
        paired = _matching([[i for i, row in enumerate(rows) if not self._differences(row, each)] for each in wanted])
        surplus = [row for i, row in enumerate(rows) if i not in paired]
        for each in (each for i, each in enumerate(wanted) if i not in paired.values()):
            if not surplus:
                yield Departure(f"{name} did not gain {brief(_stated(each), 300)}", unfinished=True)
                continue
            surplus.remove(nearest := min(surplus, key=lambda row: len(self._differences(row, each))))
            for wrong in self._differences(nearest, each):
                yield Departure(f"the new {row_name(name, nearest)}: {_worded(wrong)}", self._is_intermediate(nearest))
        for row in surplus:
            yield Departure(f"{describe(Change(collection=name, after=row))}, which was not expected")

    def _differences(self, row: Row, wanted: Row) -> list[Mismatch]:
        ignored = self.expected.ignore
        return list(mismatches(without(ignored, row), without(ignored, wanted), self._new_ids))

    def _is_intermediate(self, row: Row | None) -> bool:
        return row is not None and any(not self._differences(row, each) for each in self.expected.on_the_way)

    @cached_property
    def _changes(self) -> list[Change]:
        name = self.expected.collection
        return changes_between(name, self.initial[name], self.state[name])

    @cached_property
    def _new_ids(self) -> set[Any]:
        found = set()
        for name, rows in self.state.items():
            added = [c.after for c in changes_between(name, self.initial.get(name, []), rows) if not c.before]
            keys = (identity(row, key_field(rows)) for row in added if row)
            found |= {value for key in keys for value in key.values() if isinstance(value, str | int)}
        return found


def without(fields: Collection[str], value: Any) -> Any:
    if isinstance(value, dict) and fields:
        return {key: without(fields, item) for key, item in value.items() if key not in fields}
    return [without(fields, item) for item in value] if isinstance(value, list) and fields else value


def _literal_mismatches(found: Any, wanted: Any) -> Iterator[Mismatch]:
    """Yields where two values differ if a wildcard in `wanted` is taken for mere text."""
    return (Mismatch(each.steps, each.wanted, each.found) for each in mismatches(wanted, found))


def _first_with_key(rows: list[Row], key: Row) -> Row | None:
    return next((row for row in rows if _has_key(row, key)), None)


def _has_key(row: Row, key: Row) -> bool:
    return all(lookup(row, field) == value for field, value in key.items())


def _take(changes: list[Change], key: Row) -> Change | None:
    position = next((i for i, change in enumerate(changes) if _has_key(change.before or {}, key)), None)
    return None if position is None else changes.pop(position)


def _stated(row: Row) -> Row:
    return {field: value for field, value in row.items() if value != NEW}


def _worded(mismatch: Mismatch) -> str:
    words = {NEW: "a new row's id", MADE_UP: "a new value", ANY: "a new value"}
    found, wanted = contrast(mismatch.found, words.get(str(mismatch.wanted), mismatch.wanted), 160)
    if mismatch.wanted is MISSING:
        return f"{mismatch.path} is {found}, and should not be there"
    return f"{mismatch.path} is {'missing' if mismatch.found is MISSING else found}, not {wanted}"


def _matching(candidates: list[list[int]]) -> dict[int, int]:
    """Pairs as many wanted rows as can be with one of their candidates each. Returns the wanted row of each."""
    taken: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for candidate in sorted(candidates[wanted], key=taken.__contains__):
            if candidate not in tried:
                tried.add(candidate)
                if candidate not in taken or place(taken[candidate], tried):
                    taken[candidate] = wanted
                    return True
        return False

    for wanted in range(len(candidates)):
        place(wanted, set())
    return taken
