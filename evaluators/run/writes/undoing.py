"""Whether one write took another back. The state or the user's `undo` shows that, and a tool's name never does."""

import re
from collections.abc import Mapping
from typing import Any

from ....common.values import identifiers, is_number, leaves
from ....evidence.events import Call, Change


def undoes(other: Call, write: Call, declared: Mapping[str, str]) -> bool:
    if any(_reverts(later, change) for change in write.changes or () for later in other.changes or ()):
        return True
    return declared.get(write.tool) == other.tool and not _about_another_record(other, write)


def may_undo(other: Call, write: Call, declared: Mapping[str, str]) -> bool:
    """Whether a call is about the same thing as an earlier write, so that nothing rules out that it took that back."""
    if write.changes and other.changes is not None:
        return any(later.before == change.after for change in write.changes for later in other.changes if later.before)
    if write.tool in declared:
        return False
    created = identifiers(write.receipt) - identifiers(write.args)
    if other.tool == write.tool:
        return not created and bool(identifiers(write.args)) and identifiers(other.args) == identifiers(write.args)
    return not _subjects(other).isdisjoint(_subjects(write) | created)


def _subjects(call: Call) -> set[Any]:
    """Returns the ids among a call's arguments or, where none is named as one, their texts."""
    return identifiers(call.args) or {value for _, value in leaves(call.args) if isinstance(value, str)}


def _about_another_record(other: Call, write: Call) -> bool:
    """Returns whether a call names records, none of which a write named or answered with."""
    named = {str(each) for each in identifiers(other.args)}
    if write.receipt is None or not named:
        return False
    rows = [change.after for change in write.changes or ()]
    values = [str(value) for _, value in leaves([write.args, write.receipt, rows])]
    known = {*values, *re.findall(r"[\w-]+", " ".join(values))}
    answered_with_an_id = bool(identifiers(write.receipt)) or any(map(str.isdigit, str(write.receipt)))
    names_them_alike = all(name in write.args for name, value in other.args.items() if identifiers({name: value}))
    return (answered_with_an_id or names_them_alike) and named.isdisjoint(known)


def _reverts(later: Change, change: Change) -> bool:
    """Returns whether a change removed the row that an earlier one left, or overwrote a field that it had set."""
    if later.before != change.after or change.after is None:
        return later.after == change.before is not None
    if later.after is None or change.before is None:
        return later.after is None
    fields = (field for field, value in change.after.items() if value != change.before.get(field))
    # A number that moves on, such as a balance or a revision, has not been taken back.
    return any(
        later.after.get(field) == change.before.get(field)
        or (later.after.get(field) != change.after[field] and not is_number(change.after[field]))
        for field in fields
    )
