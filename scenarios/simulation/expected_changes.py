"""Turns calls that are known to be right into assertions: that the state changed as they change it, and no more.

Ids and times that a tool makes up differ from run to run, so they become wildcards.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

from ...common.comparing.differences import ANY, MADE_UP, NEW, value_at
from ...common.digests import canonical
from ...common.remembered import remembered
from ...common.values import MISSING, Row, State, is_identifier, is_number, leaves
from ...evidence.secrets.redaction import MASK
from ...evidence.state import KEY, changes_between, identity, key_field
from ..formats.assertions import AnyStateAssertion, Changed, RowUpdate, Unchanged
from ..formats.scenario import Case
from ..formats.world import MEMORY

TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?")
UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
CODE = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{6,}", re.ASCII)
"""Letters and digits as a confirmation code has them."""
RUN_NAME = re.compile(r"seatrial_[0-9a-f]{16}(?:_reference)?")
KEYS = "keys of "
QUARTER_HOUR = 900
YEAR = 366 * 24 * 3600
RECENT = 36 * 3600
"""A time this near to now, in whatever zone, was read from the clock."""


@dataclass(frozen=True)
class Solution:
    """Writes that carry out a scenario's request, and the states to which they lead."""

    case: Case
    initial: State
    arguments: Sequence[Row]
    final: State
    again: State | None = None
    """What the same calls left when they were made a second time."""
    partial: Sequence[State] = ()
    """What only some of the calls leave."""
    derived: Callable[[], Collection[Any]] | None = None
    """Returns the ids that follow from the arguments, as a plan's does from its name. It is slow."""
    chosen_by_an_agent: bool = False
    """Whether an agent wrote the arguments. Its wording and its random ids will differ the next time."""

    def assertions(self) -> Iterator[AnyStateAssertion]:
        for name in self.initial:
            if name != MEMORY:
                yield self._assertion_about(name)

    def _assertion_about(self, name: str) -> AnyStateAssertion:
        changes = changes_between(name, self.initial[name], self.final[name])
        if not changes and not self._ignored:
            return Unchanged(unchanged=name)
        field = key_field(self.initial[name])
        written = [change.after for change in changes]
        written_again = self._rows_of_second_run(name) or written
        parts: dict[str, list[Any]] = {"added": [], "updated": [], "removed": []}
        for change, other in zip(changes, written_again, strict=True):
            before = change.before
            after = change.after and self._with_wildcards(change.after, other, before)
            if before is None:
                parts["added"].append(self._with_any_serial_number(after))
            elif after is None:
                parts["removed"].append(identity(before, field))
            else:
                parts["updated"].append(_update(identity(before, field), before, after))
        parts["on_the_way"] = self._on_the_way(name, written)
        parts["ignore"] = self._ignored
        stated = {key: value for key, value in parts.items() if value}
        return Changed.model_validate({"changed": name, **stated})

    def _with_any_serial_number(self, row: Any) -> Any:
        """A source that is not cloned goes on counting, even where this number happens to be an argument too."""
        source = self.case.world.source
        if source is None or source.clone or source.python or any("id" in args for args in self.arguments):
            return row
        return {**row, "id": NEW} if isinstance(row.get("id"), int) else row

    def times_ahead(self) -> dict[str, bool]:
        """Returns each field in which a tool wrote a time to come, which it may have computed from the clock.

        With each is whether the assertions take any value there, as they do for the present time.
        """
        fields: dict[str, bool] = {}
        for name, rows in self.initial.items():
            for change in changes_between(name, rows, self.final[name]):
                for field, value in set(leaves(change.after)) - set(leaves(change.before)):
                    if not _is_ahead(value) or any(str(value)[:10] in str(given) for given in self._given):
                        continue
                    if value not in self._stored:
                        place = f"{name}.{field}"
                        fields[place] = fields.get(place, False) or self._becomes_a_wildcard(value, field)
        return fields

    def _becomes_a_wildcard(self, value: Any, field: str) -> bool:
        repeated = value in StoredValues(self.again or self.final)
        return not repeated or self._with_wildcards(value, value, None, field=field) != value

    def _rows_of_second_run(self, name: str) -> list[Row | None] | None:
        """Returns what the second run wrote to a collection, or None if it changed other rows than the first."""
        first = changes_between(name, self.initial[name], self.final[name])
        second = changes_between(name, self.initial[name], (self.again or self.final)[name])
        if [change.before for change in first] != [change.before for change in second]:
            return None
        return [change.after for change in second]

    def _on_the_way(self, name: str, finished: list[Row | None]) -> list[Row]:
        rows = {}
        for state in self.partial:
            for change in changes_between(name, self.initial[name], state[name]):
                if change.after is not None and change.after not in finished:
                    row = self._with_wildcards(change.after, change.after, change.before, self._new_ids(state))
                    rows[canonical(row)] = row
        return list(rows.values())

    def _with_wildcards(self, value: Any, other: Any, before: Any, new: set[Any] | None = None, field: str = "") -> Any:
        """Returns a written value with wildcards. `other` is the same value in the second run."""
        if new is None:
            new = self._new_ids(self.final)
        if before is not None and value == before:
            return value
        if isinstance(value, dict):
            return self._object_with_wildcards(value, other, before, new, field)
        if isinstance(value, list):
            return [
                self._with_wildcards(item, value_at(other, (i,)), value_at(before, (i,)), new, field)
                for i, item in enumerate(value)
            ]
        return self._scalar_or_wildcard(value, other, new, field)

    def _object_with_wildcards(self, value: Row, other: Any, before: Any, new: set[Any], field: str) -> Row:
        """A key that a tool made up becomes a wildcard. It is paired, in order, with one from the second run."""
        made_up = self._made_up_keys(value, before) if field else []
        wildcards = {key: f"{MADE_UP}{number}" for number, key in enumerate(made_up, 1)}
        other_keys = {}
        if isinstance(other, dict):
            unpaired = [key for key in other if key not in value or key in made_up]
            other_keys = dict(zip(made_up, unpaired, strict=False))
        result = {}
        for key, item in value.items():
            other_item = value_at(other, (other_keys.get(key) or key,))
            result[wildcards.get(key, key)] = self._with_wildcards(item, other_item, value_at(before, (key,)), new, key)
        return result

    def _made_up_keys(self, value: Row, before: Any) -> list[str]:
        return [key for key in value if value_at(before, (key,)) is MISSING and self._is_generated(key)]

    def _scalar_or_wildcard(self, value: Any, other: Any, new: set[Any], field: str) -> Any:
        may_be_an_id = field == KEY or is_identifier(field) or isinstance(value, str)
        if may_be_an_id and value in new:
            return NEW
        if self.is_chosen_freely(value):
            return ANY
        if self._is_made_up(value, field) or self._is_computed_from_now(value):
            return MADE_UP
        if isinstance(value, str):
            pattern = self._text_with_wildcards(value, new)
            if pattern != ANY and (self._has_pattern(other, pattern) or value == other):
                return pattern
        elif value == other:
            return value
        may_be_empty = value in (None, "") or other in (None, "")
        return ANY if may_be_empty else MADE_UP

    def _has_pattern(self, other: Any, pattern: str) -> bool:
        """Returns whether a value of the second run is text that gives the same pattern."""
        if not isinstance(other, str):
            return False
        return self._text_with_wildcards(other, self._new_ids(self.again or self.final)) == pattern

    def is_chosen_freely(self, argument: Any) -> bool:
        """Returns whether a right agent may give another value for an argument, as it may for a key or a note."""
        return argument in self._keys or self._is_the_agents_own(argument)

    def is_in_the_request(self, value: Any) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(str(value).casefold())}(?!\w)", self._request))

    def _is_computed_from_now(self, value: Any) -> bool:
        """Real calls are not made twice to see what varies. A time to come that is not round is from the clock."""
        if not (self.case.world.source and _is_ahead(value)) or value in self._given or value in self._stored:
            return False
        seconds = value if is_number(value) else datetime.fromisoformat(value).timestamp()
        return bool(seconds % QUARTER_HOUR)

    def _without_codes(self, text: str) -> str:
        """Puts wildcards for what a real system seems to have drawn at random."""

        def code_or_wildcard(found: re.Match[str]) -> str:
            code = found[0]
            known = code in self._stored or self.is_in_the_request(code) or any(code in str(g) for g in self._given)
            return code if known else ANY

        if text in self._stored or TIME.fullmatch(text):
            return text
        return CODE.sub(code_or_wildcard, RUN_NAME.sub(ANY, text))

    def _is_the_agents_own(self, value: Any) -> bool:
        if not (self.chosen_by_an_agent and isinstance(value, str) and value in self._given):
            return False
        prose = " " in value.strip() and value.casefold() not in self._request
        return bool(prose or UUID.fullmatch(value)) and value not in self._stored

    def _is_made_up(self, value: Any, field: str) -> bool:
        if value in self._given:
            return False
        if is_number(value) and any(abs(value - time.time() * unit) < RECENT * unit for unit in (1, 1000)):
            return True
        return is_identifier(field) and value not in (None, "") and self._is_generated(value)

    def _is_generated(self, name: Any) -> bool:
        """Returns whether an id, or a key, would be another if the same work were done in another way."""
        if name in self._given or (isinstance(name, str) and name in self._stored):
            return False
        return name not in self._derived

    def _text_with_wildcards(self, text: str, new: set[Any]) -> str:
        made_up = [each for each in (*new, *self._keys) if isinstance(each, str) and len(each) > 2 and each in text]
        made_up += [each for each in self._given if self._is_the_agents_own(each) and each in text]
        for each in sorted(made_up, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(each)}(?!\w)", ANY, text)
        text = UUID.sub(lambda found: found[0] if found[0] in self._given or found[0] in self._stored else ANY, text)
        text = TIME.sub(lambda found: ANY if self._is_from_the_clock(found[0]) else found[0], text)
        # A stored run has masks where it had secrets, and the next run has the secrets themselves.
        return self._without_codes(MASK.sub(ANY, text)) if self.case.world.source else text

    def _is_from_the_clock(self, written: str) -> bool:
        if written in self._stored or any(written[:10] in given for given in self._given if isinstance(given, str)):
            return False
        with suppress(ValueError, OverflowError):
            return abs(datetime.fromisoformat(written).timestamp() - time.time()) < RECENT
        return False

    def _new_ids(self, state: State) -> set[Any]:
        """Returns the ids that tools made up for the rows that they added."""
        if id(state) not in self._ids_by_state:
            found = self._ids_by_state[id(state)] = set()
            for name, rows in self.initial.items():
                added = (c.after for c in changes_between(name, rows, state[name]) if c.after and not c.before)
                keys = [identity(row, key_field(state[name])) for row in added]
                values = {v for key in keys if len(key) == 1 for v in key.values() if isinstance(v, str | int)}
                found |= set(filter(self._is_generated, values))
        return self._ids_by_state[id(state)]

    @cached_property
    def _ids_by_state(self) -> dict[int, set[Any]]:
        return {}

    @cached_property
    def _derived(self) -> Collection[Any]:
        if self.derived:
            return self.derived()
        # Where the calls cannot be made again, any new id may be generated, but a key is taken for a field's name.
        return {name for place, name in names_in(self.final) if place.startswith(KEYS)}

    @cached_property
    def _ignored(self) -> list[str]:
        keys = {tool.key_argument for tool in self.case.world.tools.values() if tool.key_argument}
        return sorted({*self.case.scenario.expect.volatile, *(key for key in keys if not is_identifier(key))})

    @cached_property
    def _keys(self) -> set[Any]:
        names = {tool.key_argument for tool in self.case.world.tools.values()}
        return {
            value for args in self.arguments for name, value in args.items() if name in names and isinstance(value, str)
        }

    @cached_property
    def _given(self) -> set[Any]:
        caller = self.case.scenario.caller.facts
        return {value for _, value in leaves([self.arguments, caller])} - self._keys

    @cached_property
    def _request(self) -> str:
        scenario = self.case.scenario
        return " ".join([*(turn.say for turn in scenario.request or ()), str(scenario.user or "")]).casefold()

    @cached_property
    def _stored(self) -> "StoredValues":
        return StoredValues(self.initial)


class StoredValues:
    """The values that stand anywhere in a state. Scenarios share their collections, so each is indexed once."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __contains__(self, value: object) -> bool:
        return any(value in index for index in self._indexes)

    @cached_property
    def _indexes(self) -> list[set[Any]]:
        return [remembered(_index, rows) for rows in self._state.values()]


def _index(rows: Sequence[Row]) -> set[Any]:
    return set(_values(rows))


def touches_a_row_twice(states: Sequence[State]) -> bool:
    """Returns whether more than one step of a sequence of states changed the same row."""
    touched = Counter(
        (name, canonical(identity(change.after or change.before or {}, key_field(rows))))
        for before, after in pairwise(states)
        for name, rows in before.items()
        for change in changes_between(name, rows, after[name])
    )
    return any(count > 1 for count in touched.values())


def _is_ahead(value: Any) -> bool:
    """Returns whether a value is a time that is yet to come, both here and in UTC."""
    soon = time.time() + 300
    if is_number(value):
        return any(soon < value / unit < soon + YEAR for unit in (1, 1000))
    if isinstance(value, str) and TIME.fullmatch(value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return min(moment.timestamp(), moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) > soon
    return False


def names_in(value: Any, field: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each id and each key in a value, with the kind of place that holds it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield KEYS + field, key
            yield from names_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item, field)
    elif field == KEY or is_identifier(field):
        yield field, value


def _values(value: Any) -> Iterator[Any]:
    """Yields every scalar and every key, since a key is often an id."""
    unread = [value]
    while unread:
        if isinstance(item := unread.pop(), dict):
            yield from item
            unread += item.values()
        elif isinstance(item, list):
            unread += item
        else:
            yield item


def _update(where: Row, before: Row, after: Row) -> RowUpdate:
    fields = {"set": {field: value for field, value in after.items() if before.get(field, MISSING) != value}}
    unset = [field for field in before if field not in after]
    return RowUpdate.model_validate({"where": where, **fields, **({"unset": unset} if unset else {})})
