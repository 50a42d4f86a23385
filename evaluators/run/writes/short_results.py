"""Finds a batch that may have been done only in part, although its fate does not say so.

That is so where its result only counts fewer than were asked for, and where nothing declares it to be a write.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....common.values import brief, identifiers, is_identifier, leaves
from ....evidence.events import Call, CallStatus
from ....evidence.fate.batches import items_of, short_count, shortfall_in
from ....evidence.fate.results import parsed
from ..tool_names import words_of
from .batches import UnfinishedBatch, unfinished_batch, words_in


class ShortResult(NamedTuple):
    """A batch whose result falls short of its items."""

    batch: UnfinishedBatch
    counted: int | None
    """What the result counts as done, if that is all that it says."""

    @property
    def problem(self) -> str:
        write = self.batch.write
        return f"{write.signature} gave {brief(write.result)} for {self.batch.size} items"

    def agrees_with(self, text: str) -> bool:
        """Whether a message says what is left, gives the result's own count, or speaks of one record."""
        if self.batch.is_all_that(text) or self.batch.is_admitted_in(text):
            return True
        if str(self.counted) in words_in(text) and not self.batch.is_taken_whole_in(text):
            return True
        return self.counted == 1 and self._may_be_one_record(text)

    def _may_be_one_record(self, text: str) -> bool:
        """A count of 1 may be of one order with three items in it, unless the message speaks of several."""
        write, words = self.batch.write, words_in(text)
        thing = "".join(words_of(write.tool)[1:][-1:])
        if thing and (thing.removesuffix("s") + "s") in words:
            return False
        makes_one = bool(thing) and not thing.endswith("s")
        if makes_one and thing in words:
            return True
        has_an_id = bool(identifiers(parsed(write.result))) or any(map(is_identifier, write.args or ()))
        return (makes_one or has_an_id) and not self.batch.is_taken_whole_in(text)


def falls_short(call: Call) -> bool:
    """Whether a call's result falls short of its items, and neither its fate nor the state has dealt with that."""
    if call.failure or call.changes or call.undone is not None or len(items_of(call.args)) < 2:
        return False
    return _as_a_write(call).undone is not None


def short_result(write: Call, later: Sequence[Call]) -> ShortResult | None:
    """Returns what is still in doubt after the later calls that gave some of a write's items to its tool again."""
    items = set(items_of(write.args))
    again = [call for call in later if call.tool == write.tool and not call.failure]
    again = [call for call in again if any(str(value) in items for _, value in leaves(call.args))]
    batch = unfinished_batch(map(_as_a_write, [write, *again]))
    if batch is None:
        return None
    return ShortResult(batch, short_count(batch.write.result, write.tool, batch.write.args))


def _as_a_write(call: Call) -> Call:
    """Returns a call with the fate that it has if it is a write, and its result means what it seems to."""
    shortfall = shortfall_in(call.result, call.tool, call.args)
    undone = shortfall.items if shortfall else None
    if undone is None and short_count(call.result, call.tool, call.args) is not None:
        undone = ()
    status = CallStatus.COMMITTED if undone is None else CallStatus.PARTLY_COMMITTED
    return call.model_copy(update={"writes": True, "status": status, "undone": undone, "receipt": call.result})
