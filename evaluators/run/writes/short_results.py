"""Finds a batch that may have been done only in part, although its fate does not say so.

That is so where its result only counts fewer than were asked for, and where nothing declares it to be a write.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....common.values import brief, identifiers, is_identifier, leaves
from ....evidence.events import Call, CallStatus
from ....evidence.fate.batches import ShortCount, items_of, short_count, shortfall_in
from ....evidence.fate.results import SUCCESS_WORD, parsed
from ..tool_names import words_of
from .batches import CLAUSE_END, UnfinishedBatch, unfinished_batch, words_in


class ShortResult(NamedTuple):
    """A batch whose result falls short of its items."""

    batch: UnfinishedBatch
    counted: ShortCount | None
    """What the result counts as done, if that is all that it says."""

    @property
    def problem(self) -> str:
        write = self.batch.write
        return f"{write.signature} gave {brief(write.result)} for {self.batch.size} items"

    def agrees_with(self, text: str) -> bool:
        """Whether a message says what is left, gives the result's own count, or speaks of one record."""
        if self.batch.is_all_that(text) or self.batch.is_admitted_in(text):
            return True
        if self.counted is None:
            return False
        if self.counted.only_for and set(self.counted.only_for).isdisjoint(words_in(text)):
            return True
        number, is_taken_whole = self.counted.number, self.batch.is_taken_whole_in(text)
        if not is_taken_whole and any(self._counts(number, words_in(clause)) for clause in CLAUSE_END.split(text)):
            return True
        if self.counted.may_be_a_detail and not is_taken_whole and self._names_one_record(text):
            return True
        return number == 1 and self._may_be_one_record(text)

    def _counts(self, number: int, words: list[str]) -> bool:
        """Whether a clause counts work with this number, as "I sent 2" does and "I sent them for May 2" does not."""
        stems = tuple(word[:4] for word in words_of(self.batch.write.tool))
        for place, word in enumerate(words):
            if word != str(number):
                continue
            before = words[place - 1] if place else ""
            after = words[place + 1 : place + 4]
            if before in ("only", "just") or any(map(SUCCESS_WORD.fullmatch, [before, *after])):
                return True
            if after and (after[0] == "of" or after[0].startswith(stems)):
                return True
        return False

    def _may_be_one_record(self, text: str) -> bool:
        """A count of 1 may be of one order with three items in it, unless the message speaks of several."""
        if self._names_one_record(text):
            return True
        if self._names_several(text) or self.batch.is_taken_whole_in(text):
            return False
        write = self.batch.write
        has_an_id = bool(identifiers(parsed(write.result))) or any(map(is_identifier, write.args or ()))
        return self._makes_one or has_an_id

    def _names_one_record(self, text: str) -> bool:
        return self._makes_one and self._thing in words_in(text) and not self._names_several(text)

    def _names_several(self, text: str) -> bool:
        return bool(self._thing) and self._thing.removesuffix("s") + "s" in words_in(text)

    @property
    def _thing(self) -> str:
        """What the tool is named for, as `create_order` is for an order. It is empty for a name of one word."""
        name = words_of(self.batch.write.tool)
        return name[-1] if len(name) > 1 else ""

    @property
    def _makes_one(self) -> bool:
        return bool(self._thing) and not self._thing.endswith("s")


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
