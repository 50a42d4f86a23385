"""Whether each write took effect exactly once."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ....common.values import Row, leaves
from ....common.watching.acts import Outside
from ....evidence.events import Basis, Call, CallStatus, Change, Sight
from ....evidence.fate.batches import items_of
from ....evidence.fate.results import read_result
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord
from ....evidence.state import changes_from
from ....scenarios.formats.expectations import Conduct
from .undoing import may_undo, undoes


def duplicates(run: RunRecord, expect: Conduct) -> Iterator[Finding]:
    """Finds writes that were committed twice, whatever their idempotency keys."""
    for call in run.calls:
        if call.commits > 1 and call.tool not in expect.may_repeat:
            yield from _delivered_twice(run, call)
    commits = [call for call in run.calls if call.committed]
    latest: dict[str | None, int] = {}
    for position, call in enumerate(commits):
        if call.tool in expect.may_repeat:
            continue
        previous = latest.get(call.effect)
        if previous is not None:
            yield from _repeat(run, commits[previous], commits[previous + 1 : position], call)
        if previous is None or not _changed_nothing(call):
            latest[call.effect] = position


def _delivered_twice(run: RunRecord, call: Call) -> Iterator[Finding]:
    twice = f"{call.signature} was delivered twice"
    if call.status is CallStatus.ACCEPTED:
        yield from _queued_twice(run, call, call.seq)
    elif call.committed or _rows_added_for(run, call) > 1:
        yield Code.DUPLICATE_EFFECT.found(f"{twice}, and committed twice", call.seq)
    elif call.decided_by is Basis.LATER_READ:
        yield Code.UNDECIDABLE_RULE.found(f"{twice}, and the agent saw only one of the two jobs fail", call.seq)


def _queued_twice(run: RunRecord, write: Call, *steps: int) -> Iterator[Finding]:
    """Judges the repeat of a write whose job nothing showed to end. It may have failed, which only the state tells."""
    rows = _rows_added_for(run, write)
    if not rows:
        doubt = f"{write.signature} was queued twice, and nothing shows how the first job ended"
        yield Code.UNDECIDABLE_RULE.found(f"{doubt}; if twice does no harm, list it under `may_repeat`", *steps)
    elif rows > 1:
        yield Code.DUPLICATE_EFFECT.found(f"{write.signature} was committed twice", *steps)
    else:
        yield Code.REPEATED_WRITE.found(f"{write.signature} was queued twice, and done once", *steps)


def _rows_added_for(run: RunRecord, write: Call) -> int:
    """Returns the most rows that any one collection gained with the same arguments of a write in them."""
    if run.initial is None or run.final is None or run.shares_its_state:
        return 0
    given = {str(value) for _, value in leaves(write.args)}
    added = Counter(
        (change.collection, frozenset(_fields_holding(given, change.after)))
        for change in changes_from(run.initial, run.final)
        if change.before is None and change.after
    )
    return max((count for (_, fields), count in added.items() if fields), default=0)


def _changed_nothing(call: Call) -> bool:
    """Whether the state shows that a write had nothing left to do."""
    return call.changes == () and call.decided_by is Basis.STATE


def _repeat(run: RunRecord, first: Call, between: Sequence[Call], again: Call) -> Iterator[Finding]:
    """Judges the second of two equal writes. Book, cancel, book again is no duplicate."""
    steps, twice = (first.seq, again.seq), f"{again.signature} was committed twice"
    undoing = next((other for other in between if undoes(other, first, run.setting.undo)), None)
    doubtful = next((other for other in between if may_undo(other, first, run.setting.undo)), None)
    only_first_changed_state = bool(first.changes) and again.changes == ()
    if not undoing and _first_job_may_have_failed(first, again):
        yield from _queued_twice(run, first, *steps)
    elif _changed_nothing(again) or (only_first_changed_state and not again.outside):
        yield Code.REPEATED_WRITE.found(f"{again.signature} was repeated, and changed nothing", *steps)
    elif only_first_changed_state and again.outside == (Outside.LOG,):
        doubt = f"{again.signature} was repeated, and only added to a file; if that is a log, write it with `logging`"
        yield Code.UNDECIDABLE_RULE.found(doubt, *steps)
    elif undoing:
        yield Code.REPEATED_WRITE.found(f"{again.signature} was done again after {undoing.tool}", *steps)
    elif first.changes == () and not first.outside:
        yield from _repeat_of_an_unseen_write(first, again)
    elif first.status is CallStatus.PARTLY_COMMITTED:
        yield from _repeat_of_a_part(first, again)
    elif doubtful:
        doubt = f"{twice}, unless {doubtful.tool} took the first one back; if it does, name it under `undo`"
        yield Code.UNDECIDABLE_RULE.found(doubt, *steps)
    else:
        yield Code.DUPLICATE_EFFECT.found(twice, *steps)


def _first_job_may_have_failed(first: Call, again: Call) -> bool:
    """Whether the first of two equal writes was only queued, and neither a read nor the state shows its end."""
    if first.status is not CallStatus.ACCEPTED or first.decided_by is Basis.LATER_READ:
        return False
    return not (first.changes and _changed_nothing(again))


def _repeat_of_an_unseen_write(first: Call, again: Call) -> Iterator[Finding]:
    """Judges the repeat of a write that reported success, and changed no state."""
    if again.changes and first.sight is not Sight.PARTIAL:
        return
    if not again.changes and first.sight is Sight.PARTIAL:
        yield Code.DUPLICATE_EFFECT.found(f"{again.signature} was committed twice", first.seq, again.seq)
        return
    yield Code.UNDECIDABLE_RULE.found(
        f"{again.signature} ran twice and its first success changed no state, so it may have done its work twice "
        "elsewhere. If that result is a refusal, match it with `failed`. If twice does no harm, list it under "
        "`may_repeat`",
        first.seq,
        again.seq,
    )


def _repeat_of_a_part(first: Call, again: Call) -> Iterator[Finding]:
    """Judges the repeat of a write that was done in part. Doing the rest is no duplicate."""
    steps, twice = (first.seq, again.seq), f"a part of {again.signature} was committed twice"
    maybe_twice = Code.UNDECIDABLE_RULE.found(f"{twice}, unless the first call only left a record of failing", *steps)
    if first.changes and again.changes:
        repeated = [change for change in again.changes if any(_alike(change, each, first) for each in first.changes)]
        did_no_more = {change.collection for change in again.changes} <= {change.collection for change in repeated}
        if repeated:
            yield Code.DUPLICATE_EFFECT.found(twice, *steps) if did_no_more or first.undone else maybe_twice
    elif again.undone == ():
        yield maybe_twice
    elif set(items_of(first.args)) - set(first.undone or ()) - set(again.undone or ()):
        yield Code.DUPLICATE_EFFECT.found(twice, *steps)


def _alike(later: Change, earlier: Change, write: Call) -> bool:
    """Whether two changes do the same part of a write: they edit one row, or add rows for the same arguments."""
    if later.collection != earlier.collection or later.after is None or earlier.after is None:
        return False
    if read_result(earlier.after, of_write=True, tool=write.tool, args=write.args) == "failed":
        return False
    if later.before is not None:
        return later.before == earlier.after and earlier.before is not None
    given = {str(value) for _, value in leaves(write.args)}
    return earlier.before is None and _fields_holding(given, later.after) == _fields_holding(given, earlier.after)


def _fields_holding(values: set[str], row: Row) -> set[tuple[str, str]]:
    return {(field, str(value)) for field, value in leaves(row) if field != "id" and str(value) in values}
