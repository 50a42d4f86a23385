"""Business state, as the sum of an initial state and the journal's changes."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from ..common.comparing.differences import contrast, mismatches
from ..common.digests import canonical
from ..common.values import Row, State, brief, is_identifier
from .events import Change

KEY, VALUE = "_key", "_value"
"""A row holds its key under `_key` if it has an `id` of its own, and a value that is no mapping under `_value`."""
FIELDS_SHOWN = 4
FEW_EDITS = 16
"""Up to this many rows are found sooner by searching a collection than by indexing it."""


def changed(state: State, changes: Iterable[Change]) -> State:
    """Returns the state after some changes. Rows are never edited in place, so unchanged ones are shared."""
    by_collection: defaultdict[str, list[Change]] = defaultdict(list)
    for change in changes:
        by_collection[change.collection].append(change)
    touched = {name: _changed_rows(state.get(name, ()), its_own) for name, its_own in by_collection.items()}
    return {**state, **touched} if touched else state


def _changed_rows(initial: Sequence[Row], changes: Sequence[Change]) -> list[Row]:
    if sum(change.before is not None for change in changes) > FEW_EDITS:
        return _changed_by_index(initial, changes)
    rows = list(initial)
    for change in changes:
        at = len(rows) if change.before is None else _position(rows, change.before)
        rows[at : at + 1] = [] if change.after is None else [change.after]
    return rows


def _changed_by_index(initial: Sequence[Row], changes: Sequence[Change]) -> list[Row]:
    field = key_field(initial)
    rows = dict(enumerate(initial))
    places: defaultdict[str, list[int]] = defaultdict(list)
    for at, row in rows.items():
        places[canonical(identity(row, field))].append(at)
    for end, change in enumerate(changes, len(initial)):
        at = end
        alike = [] if change.before is None else places[canonical(identity(change.before, field))]
        if alike:
            at = next((place for place in alike if rows[place] == change.before), alike[0])
            alike.remove(at)
        if change.after is None:
            rows.pop(at, None)
        else:
            rows[at] = change.after
            insort(places[canonical(identity(change.after, field))], at)
    return list(rows.values())


def _position(rows: list[Row], row: Row) -> int:
    """Finds a row. In redacted events a value may be masked in the one copy and not yet in the other."""
    with suppress(ValueError):
        return rows.index(row)
    field = key_field(rows)
    return next((at for at, other in enumerate(rows) if identity(other, field) == identity(row, field)), len(rows))


def key_field(rows: Sequence[Row]) -> str | None:
    """Returns the field that tells these rows apart: their key, their `id`, or else such a one as `order_id`."""
    first = rows[0] if rows else {}
    if own := next((field for field in (KEY, "id") if field in first), None):
        return own
    named = filter(is_identifier, first)
    return next((field for field in named if len({canonical(row.get(field)) for row in rows}) == len(rows)), None)


def identity(row: Row, field: str | None = None) -> Row:
    """Returns the part of a row that says which one it is. That is all of it, where it has no key."""
    return next(({name: row[name]} for name in (KEY, "id", field) if name and name in row), row)


def changes_between(collection: str, before: Sequence[Row], after: Sequence[Row]) -> list[Change]:
    """Returns the changes that turn some rows into others, whatever their order."""
    if before == after:
        return []
    old, new = ({id(row) for row in side} for side in (before, after))
    field = key_field(before)
    gone: defaultdict[str, list[Row]] = defaultdict(list)
    for row in (row for row in before if id(row) not in new):
        gone[canonical(identity(row, field))].append(row)
    others = []
    for row in (row for row in after if id(row) not in old):
        earlier = gone[canonical(identity(row, field))]
        earlier.remove(row) if row in earlier else others.append((row, earlier))
    changes = [Change(collection=collection, before=was.pop(0) if was else None, after=row) for row, was in others]
    return [*changes, *(Change(collection=collection, before=row) for rows in gone.values() for row in rows)]


def changes_from(before: State, after: State) -> tuple[Change, ...]:
    return tuple(change for name, rows in after.items() for change in changes_between(name, before.get(name, ()), rows))


def row_name(collection: str, row: Row) -> str:
    """Returns a name for a row in a sentence, such as `orders o1`."""
    field = key_field([row])
    return f"{collection} {brief(row[field] if field else row, 60)}"


def edits(before: Row, after: Row, width: int = 100) -> str:
    """Words an update, as in `status: paid → cancelled`."""
    found = list(mismatches(before, after))
    shown = (f"{each.path}: {' → '.join(contrast(each.found, each.wanted, width))}" for each in found)
    more = f", and {len(found) - FIELDS_SHOWN} more" if len(found) > FIELDS_SHOWN else ""
    return ", ".join(islice(shown, FIELDS_SHOWN)) + more


def describe(change: Change) -> str:
    if change.before is None:
        return f"{change.collection} gained {brief(change.after, 300)}"
    name = row_name(change.collection, change.before)
    return f"{name} was removed" if change.after is None else f"{name} changed ({edits(change.before, change.after)})"
