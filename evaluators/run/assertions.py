"""Decide assertions about state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product
from statistics import fmean
from typing import Any

from ...common.comparing.order import holds_for_all, holds_for_any, is_before
from ...common.comparing.patterns import equals_literal, matches, matching, surely_matches, unmatched
from ...common.digests import canonical
from ...common.errors import Undecidable
from ...common.formatting import format_number
from ...common.values import MISSING, Row, State, as_number, brief, is_blank, is_number, lookup, same
from ...evidence.events import Change
from ...evidence.state import changes_between, describe, row_name
from ...scenarios.formats import assertions as a
from .changes import SHOWN, departures, summary

AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "min": min,
    "max": max,
    "mean": fmean,
}


@dataclass(frozen=True)
class StateView:
    """A world's state, with the initial state and the changes that led to it."""

    state: State
    initial: State
    changes: Sequence[Change] = ()
    tenant: str | None = None
    owner_field: str = "tenant"


def breach(assertion: a.AnyStateAssertion, view: StateView) -> str | None:
    """Returns what is wrong, in a sentence, or None where the assertion holds."""
    what = _name(assertion.collection, assertion.where)
    # One row that matches settles these two, even if others cannot be compared.
    if isinstance(assertion, a.Present | a.Absent):
        return _presence(assertion, view, what)
    rows = _select(view.state, assertion.collection, assertion.where)
    match assertion:
        case a.Count():
            return _count(assertion, rows, view, what)
        case a.Match():
            return _match(assertion, rows, view, what)
        case a.Aggregate():
            return _aggregate(assertion, rows, what)
        case a.Values():
            return _values(assertion, rows, what)
        case a.Reference():
            return _reference(assertion, rows, view, what)
        case a.Transition():
            return _transition(assertion, view, what)
        case a.Unchanged():
            return _changes(assertion.collection, _select(view.initial, assertion.collection, assertion.where), rows)
        case a.Changed():
            return summary([each.problem for each in departures(assertion, view.initial, view.state)])
        case a.Order():
            return _order(assertion, rows, view, what)
        case a.Isolated():
            return _isolated(assertion, rows, view)


def only_unfinished(assertion: a.AnyStateAssertion, view: StateView) -> bool:
    """Whether a breach is work left undone, as opposed to work done wrongly or too often."""
    rows = _select(view.state, assertion.collection, assertion.where)
    before = _select(view.initial, assertion.collection, assertion.where)
    if not breach(assertion, replace(view, state=view.initial, changes=())):
        return False
    match assertion:
        case a.Count():
            target = next(b for b in (assertion.equals, assertion.at_least, assertion.at_most) if b is not None)
            return min(len(before), target) <= len(rows) <= max(len(before), target)
        case a.Match():
            return all(row in before or matches(assertion.fields, row) for row in rows)
        case a.Values():
            wanted = assertion.equals or assertion.includes or assertion.subset_of or ()
            return all(row in before or matches({"one_of": list(wanted)}, lookup(row, assertion.field)) for row in rows)
        case a.Absent():
            return all(row in before for row in rows)
        case a.Changed():
            return all(each.unfinished for each in departures(assertion, view.initial, view.state))
    return isinstance(assertion, a.Order) or not changes_between(assertion.collection, before, rows)


def _presence(assertion: a.Present | a.Absent, view: StateView, what: str) -> str | None:
    rows = view.state[assertion.collection]
    found = holds_for_any(partial(matches, assertion.where), reversed(rows))
    if isinstance(assertion, a.Present):
        return None if found else f"there are no {what}{_nearest(assertion, view)}"
    if not found:
        return None
    example = next(row for row in rows if surely_matches(assertion.where, row))
    return f"there should be no {what}, but there is {brief(example)}"


def _count(assertion: a.Count, rows: list[Row], view: StateView, what: str) -> str | None:
    problem = _outside(assertion, len(rows), f"the number of {what}")
    if problem and not rows:
        return problem + _nearest(assertion, view)
    return problem


def _match(assertion: a.Match, rows: list[Row], view: StateView, what: str) -> str | None:
    if not rows:
        return f"there are no {what}{_nearest(assertion, view)}"
    name = assertion.collection
    problems = (f"{row_name(name, row)}: {each}" for row in rows for each in unmatched(assertion.fields, row))
    return summary(list(islice(problems, 100)))


def _reference(assertion: a.Reference, rows: list[Row], view: StateView, what: str) -> str | None:
    keys = [lookup(row, assertion.key) for row in view.state[assertion.to]]
    values = [lookup(row, assertion.field) for row in rows]
    dangling = _not_among(values, [key for key in keys if key is not MISSING], same)
    if dangling:
        return f"{what}: {assertion.field} {brief(dangling[0])} is not in {assertion.to}"
    return None


def _isolated(assertion: a.Isolated, rows: list[Row], view: StateView) -> str | None:
    def of_other_tenants(some: list[Row]) -> list[Row]:
        return [row for row in some if row.get(view.owner_field) not in (None, view.tenant)]

    before = _select(view.initial, assertion.collection, assertion.where)
    problem = _changes(assertion.collection, of_other_tenants(before), of_other_tenants(rows))
    return problem and f"in another tenant's rows, {problem}"


def _not_among(values: Sequence[Any], others: Sequence[Any], equal: Callable[[Any, Any], bool]) -> list[Any]:
    """Returns the values that equal none of the others. Those that are spelt alike are ruled out first, for speed."""
    distinct = {canonical(other): other for other in others}
    unlike = {key: value for value in values if (key := canonical(value)) not in distinct}
    return [value for value in unlike.values() if not holds_for_any(partial(equal, value), distinct.values())]


def _select(state: State, collection: str, where: Row) -> list[Row]:
    return matching(where, state[collection]) if where else state[collection]


def _name(collection: str, where: Row) -> str:
    conditions = " and ".join(f"{field} {brief(value, 40)}" for field, value in where.items())
    return f"{collection} with {conditions}" if where else collection


def _changes(collection: str, before: list[Row], after: list[Row]) -> str | None:
    changes = changes_between(collection, before, after)
    return summary([describe(change) if i < SHOWN else "" for i, change in enumerate(changes)])


def _nearest(assertion: a.StateAssertion, view: StateView) -> str:
    """Says how the nearest of the rows that the run wrote misses `where`, if it wrote any."""
    name = assertion.collection
    written = [change.after for change in changes_between(name, view.initial.get(name, []), view.state[name])]
    misses = ((list(unmatched(assertion.where, row)), row) for row in written if row)
    try:
        problems, row = min(misses, key=lambda miss: len(miss[0]), default=([], {}))
    except Undecidable:
        return ""
    return f"; in {row_name(name, row)}, {summary(problems)}" if problems else ""


def _outside(bound: a.Bounded, value: float, what: str) -> str | None:
    slack = bound.tolerance + 1e-9
    if bound.equals is not None and abs(value - bound.equals) > slack:
        return f"{what} is {format_number(value, 12)}, not {format_number(bound.equals, 12)}"
    if bound.at_least is not None and value < bound.at_least - slack:
        return f"{what} is {format_number(value, 12)}, below {format_number(bound.at_least, 12)}"
    if bound.at_most is not None and value > bound.at_most + slack:
        return f"{what} is {format_number(value, 12)}, above {format_number(bound.at_most, 12)}"
    return None


def _aggregate(assertion: a.Aggregate, rows: list[Row], what: str) -> str | None:
    values = [lookup(row, assertion.field) for row in rows]
    if odd := [value for value in values if as_number(value) is None]:
        return f"{what}: {assertion.field} is {brief(odd[0])}, which is no number"
    if not values and assertion.verb != "sum":
        return f"there are no {what}"
    numbers = [as_number(value) or 0 for value in values]
    subject = f"the {assertion.verb} of {assertion.field} in {what}"
    try:
        return _outside(assertion, float(AGGREGATES[assertion.verb](numbers)), subject)
    except OverflowError:
        return f"{subject} is larger than any number that can be compared"


def _values(assertion: a.Values, rows: list[Row], what: str) -> str | None:
    found = [None if (value := lookup(row, assertion.field)) is MISSING else value for row in rows]
    listed = getattr(assertion, assertion.one_of("equals", "subset_of", "includes"))
    if assertion.includes is None:
        extra = _not_among(found, listed, lambda value, written: equals_literal(written, value))
        if extra:
            return f"{what}: {assertion.field} should never be {min(map(canonical, extra))}"
    if assertion.subset_of is None:
        lacking = _not_among(listed, found, equals_literal)
        if lacking:
            return f"{what}: no {assertion.field} is {min(map(canonical, lacking))}"
    return None


def _transition(assertion: a.Transition, view: StateView, what: str) -> str | None:
    """Rows are selected as they were at the start, and followed by their id."""
    now = {canonical(row.get("id")): row for row in view.state[assertion.collection]}
    rows = _select(view.initial, assertion.collection, assertion.where)
    for row in rows:
        before, after = lookup(row, assertion.field), lookup(now.get(canonical(row.get("id"))), assertion.field)
        if not (equals_literal(assertion.from_, before) and matches(assertion.to, after)):
            wanted = f"from {brief(assertion.from_)} to {brief(assertion.to)}"
            return f"{what}: {assertion.field} went from {brief(before)} to {brief(after)}, not {wanted}"
    return None if rows else f"there were no {what}"


def _order(assertion: a.Order, rows: list[Row], view: StateView, what: str) -> str | None:
    other = assertion.before
    later, those = _select(view.state, other.in_, other.where), _name(other.in_, other.where)
    if not (rows and later):
        return f"there are no {those if rows else what}"
    written = {(change.collection, canonical(change.after)): i for i, change in enumerate(view.changes, 1)}
    first, second = (
        [lookup(row, assertion.by) if assertion.by else written.get((collection, canonical(row)), 0) for row in side]
        for collection, side in ((assertion.collection, rows), (other.in_, later))
    )
    if any(value is MISSING or value is None or is_blank(value) for value in (*first, *second)):
        return f"{what} and {those} cannot be ordered by {assertion.by}"
    if all(map(is_number, (*first, *second))):
        first, second = [max(first)], [min(second)]
    in_order = holds_for_all(lambda pair: is_before(*pair), product(first, second))
    return None if in_order else f"{what} did not all come before {those}"
