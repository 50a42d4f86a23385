"""The declarative operations of a simulated tool, each a pure function of the state."""

import re
from typing import Any, Self

from pydantic import Field, model_validator

from ...agent.ports import Symptom, ToolError
from ...common.comparing.order import can_be_ordered
from ...common.comparing.patterns import bind, matching
from ...common.errors import Undecidable
from ...common.inputs.declared import Declared, Pattern
from ...common.values import MISSING, Row, brief, fill, is_blank, is_number, leaves, lookup
from ...evidence.events import Change
from ...gateway.tools.contract import Effect, Invocation


class Selecting(Declared):
    """The rows of a collection that match `where`."""

    collection: str = Field(alias="from")
    """The collection."""
    where: Pattern = {}
    """Selects the rows. `$args.NAME` and `$caller.NAME` fill in values."""

    def named(self, call: Invocation) -> list[Row]:
        """Returns the rows that a call selects, whoever owns them. An argument left out selects none, not all."""
        try:
            return self._all_named(call)
        except ToolError:
            return []

    def _all_named(self, call: Invocation) -> list[Row]:
        where = bind(self.where, call.scope)
        return self._matching(where, call) if len(where) == len(self.where) else []

    def _matching(self, where: Row, call: Invocation) -> list[Row]:
        """Refuses a bound of the agent's that the rows cannot be compared with, as a service would.

        If it is the rows that cannot be read, the trouble is the world's and not the agent's.
        """
        rows = call.state[self.collection]
        try:
            return matching(where, rows)
        except Undecidable as error:
            filled = [path for path, part in where.items() if isinstance(part, dict) and part != self.where[path]]
            values = [lookup(row, path) for row in rows for path in filled]
            stored = [value for value in values if value is not MISSING and value is not None and not is_blank(value)]
            if filled and all(map(can_be_ordered, stored)):
                raise ToolError(f"invalid arguments: {error}", Symptom.INVALID) from None
            raise

    def found(self, call: Invocation) -> list[Row]:
        if rows := [row for row in self._all_named(call) if call.sees(row)]:
            return rows
        raise ToolError(f"not found: nothing in {self.collection} for {brief(call.args)}", Symptom.NOT_FOUND)


class Get(Selecting):
    """An operation that returns the first matching row, and fails if there is none."""

    def apply(self, call: Invocation) -> Effect:
        return Effect(self.found(call)[0], ())


class Listing(Selecting):
    """An operation that returns all the matching rows that the caller may see."""

    search: str | None = None
    """Only the rows that hold any word of this text."""

    def named(self, call: Invocation) -> list[Row]:
        """Returns the rows that a call selects by id or owner. Any other listing just leaves others' rows out."""
        naming = {"id", call.owner_field} & bind(self.where, call.scope).keys()
        return super().named(call) if naming else []

    def apply(self, call: Invocation) -> Effect:
        where = bind(self.where, call.scope)
        rows = list(filter(call.sees, self._matching(where, call)))
        if isinstance(query := fill(self.search, call.scope), str):
            words = re.findall(r"\w{3,}", query.casefold())
            rows = [row for row in rows if any(w in str(v).casefold() for _, v in leaves(row) for w in words)]
        return Effect(rows, ())


class Insert(Declared):
    """An operation that adds a row, with a new id unless `values` gives one."""

    collection: str = Field(alias="into")
    """The collection."""
    values: Row = {}
    """The new row's fields. `$args.NAME` and `$caller.NAME` fill in values."""
    id_prefix: str | None = None
    """What the new id begins with. By default, the collection's name and a hyphen."""

    def named(self, call: Invocation) -> list[Row]:
        """Returns the new row if it would be another tenant's, so that the tenant check refuses it."""
        row = assigned({}, fill(self.values, call.scope))
        return [] if call.sees(row) else [row]

    def apply(self, call: Invocation) -> Effect:
        rows = call.state[self.collection]
        taken = {str(row.get("id")) for row in rows}
        prefix = f"{self.collection}-" if self.id_prefix is None else self.id_prefix
        fresh = next(name for n in range(len(rows) + 1, 2 * len(rows) + 2) if (name := f"{prefix}{n}") not in taken)
        row = assigned({"id": fresh}, fill(self.values, call.scope))
        if str(row["id"]) in taken:
            raise ToolError(f"{self.collection} already has {row['id']}", Symptom.CONFLICT)
        return Effect(row, (Change(collection=self.collection, after=row),))


class Update(Selecting):
    """An operation that sets, adds to or subtracts from fields of the matching rows."""

    collection: str = Field(alias="in")
    """The collection."""
    set: Row = {}
    """Fields with their new values."""
    add: Row = {}
    """Amounts to add to fields."""
    subtract: Row = {}
    """Amounts to take from fields."""

    def apply(self, call: Invocation) -> Effect:
        pairs = [(row, self._updated(row, call)) for row in self.found(call)]
        changes = tuple(Change(collection=self.collection, before=old, after=new) for old, new in pairs if old != new)
        return Effect(pairs[0][1] if len(pairs) == 1 else [new for _, new in pairs], changes)

    def _updated(self, row: Row, call: Invocation) -> Row:
        new = assigned(row, fill(self.set, call.scope))
        for sign, amounts in ((1, self.add), (-1, self.subtract)):
            for path, amount in fill(amounts, call.scope).items():
                current = 0 if (value := lookup(new, path)) is MISSING else value
                if not (is_number(current) and is_number(amount)):
                    raise ToolError(f"{path} takes numbers", Symptom.INVALID)
                new = assigned(new, {path: round(current + sign * amount, 9)})
        if not call.sees(new):
            raise ToolError("denied: a record cannot be given to another tenant", Symptom.DENIED)
        return new | {"revision": row["revision"] + 1} if new != row and is_number(row.get("revision")) else new


class Delete(Selecting):
    """An operation that removes the matching rows."""

    def apply(self, call: Invocation) -> Effect:
        rows = self.found(call)
        return Effect({"deleted": len(rows)}, tuple(Change(collection=self.collection, before=row) for row in rows))


class Write(Declared):
    """One change to the state, which is exactly one of `insert`, `update` and `delete`."""

    insert: Insert | None = None
    """Adds a row."""
    update: Update | None = None
    """Changes rows."""
    delete: Delete | None = None
    """Removes rows."""

    @model_validator(mode="after")
    def _is_one_operation(self) -> Self:
        self.one_of("insert", "update", "delete")
        return self

    @property
    def operation(self) -> Insert | Update | Delete:
        operation: Insert | Update | Delete = getattr(self, self.one_of("insert", "update", "delete"))
        return operation


Operation = Get | Listing | Insert | Update | Delete


def assigned(row: Any, values: Row) -> Row:
    """A copy of a row with values set at dotted paths."""
    new: Row = dict(row) if isinstance(row, dict) else {}
    for path, value in values.items():
        head, _, rest = path.partition(".")
        new[head] = assigned(new.get(head), {rest: value}) if rest else value
    return new
