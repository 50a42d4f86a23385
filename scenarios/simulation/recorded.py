"""The back end of a `recorded` tool, which answers from a recording by arguments and never makes up a result."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ...agent.ports import Failure, Symptom
from ...common.values import is_identifier, leaves
from ...evidence.events import Call
from ...evidence.fate.decision import Response
from ...gateway.tools.contract import Effect, Invocation
from ..formats.recording import RecordedCall
from .backends import SimulatedBackend

NOT_RECORDED = Failure(symptom=Symptom.FAILED, message="the recording holds no answer to this call")


@dataclass(frozen=True)
class Recording:
    """The calls of one conversation in order, and the reads that its world holds for every conversation."""

    calls: Sequence[RecordedCall]
    shared: Sequence[RecordedCall]
    write_tools: Collection[str]

    def answer_to(self, call: Invocation) -> RecordedCall | None:
        """Returns the answer that was recorded for these arguments, at the point that the run has reached."""
        matching = [place for place, each in enumerate(self.calls) if each.matches(call.name, call.args)]
        made = self._writes_made(call.earlier_calls)
        if call.name in self.write_tools:
            places = self._places_of_write(matching, made)
        else:
            places = self._places_of_read(matching, made)
        if places:
            return _next_in_order([self.calls[place] for place in places], call)
        if call.name in self.write_tools:
            return None
        shared = next((each for each in self.shared if each.matches(call.name, call.args)), None)
        if matching:
            return self._unchanged_answer(matching, made, shared)
        return shared if shared and self._is_untouched(shared, made) else None

    def _writes_before(self, end: int) -> set[int]:
        earlier = enumerate(self.calls[:end])
        return {place for place, each in earlier if each.call in self.write_tools and each.went_through}

    def _writes_made(self, earlier: Sequence[Call]) -> set[int]:
        """Returns the places in the recording of the writes that this run has made."""
        writes, made = sorted(self._writes_before(len(self.calls))), set[int]()
        for call in earlier:
            if not call.writes or call.refused or not call.status.was_let_through:
                continue
            fitting = [place for place in writes if self.calls[place].matches(call.tool, call.args)]
            made.update([place for place in fitting if place not in made][:1])
        return made

    def _places_of_read(self, matching: list[int], made: set[int]) -> list[int]:
        """A read's answer holds after the same writes, and after others that have nothing to do with it."""
        exact = [place for place in matching if self._writes_before(place) == made]
        return exact or [
            place for place in matching if self._is_untouched(self.calls[place], self._writes_before(place) ^ made)
        ]

    def _unchanged_answer(
        self, matching: list[int], made: set[int], shared: RecordedCall | None
    ) -> RecordedCall | None:
        """Returns an answer that was the same with fewer writes than the run has made, and with more."""
        earlier = [self.calls[place] for place in matching if self._writes_before(place) <= made]
        later = [self.calls[place] for place in matching if self._writes_before(place) >= made]
        before = earlier[-1] if earlier else shared
        if before and later and (before.result, before.error) == (later[0].result, later[0].error):
            return later[0]
        return None

    def _places_of_write(self, matching: list[int], made: set[int]) -> list[int]:
        """A write that was refused until another had been made stays refused until the run has made that one too."""
        if not matching:
            return []
        needed = {place: self._writes_before(place) - set(matching) for place in matching}
        reached = [place for place in matching if needed[place] <= made]
        latest = reached[-1] if reached else matching[0]
        return [place for place in matching if needed[place] == needed[latest]]

    def _is_untouched(self, read: RecordedCall, writes: set[int]) -> bool:
        return not any(_may_change(self.calls[place], read) for place in writes)


@dataclass(frozen=True)
class RecordedTool(SimulatedBackend):
    """A tool that gives the answers of a recording."""

    recording: Recording
    handles_keys = True

    async def work(self, call: Invocation) -> Effect:
        answer = self.recording.answer_to(call)
        if answer is None:
            return Effect(None, response=Response.REFUSAL, failure=NOT_RECORDED, unrecorded=True)
        failure = None if answer.error is None else Failure(symptom=answer.symptom, message=answer.error)
        if not answer.went_through:
            return Effect(answer.result, response=Response.REFUSAL, failure=failure)
        if not self.writes:
            return Effect(answer.result, (), failure=failure)
        response = Response.SUCCESS if answer.committed else Response.RESULT
        return Effect(answer.result, response=response, lost_reply=failure)


def _next_in_order(answers: Sequence[RecordedCall], call: Invocation) -> RecordedCall:
    """Gives the answers of the latest turn that the run has reached, in order. The last one lasts."""
    reached = [answer.turn for answer in answers if answer.turn <= len(call.user_turns)]
    turn = max(reached, default=answers[0].turn)
    of_turn = [answer for answer in answers if answer.turn == turn]
    since = call.user_turns[turn - 1] if reached and turn > answers[0].turn else 0
    given = 0
    for earlier in call.earlier_calls:
        if not of_turn[0].matches(earlier.tool, earlier.args):
            given = 0 if earlier.committed else given
        elif earlier.seq > since and _was_given_an_answer(earlier):
            given += 1
    return of_turn[min(given, len(of_turn) - 1)]


def _was_given_an_answer(call: Call) -> bool:
    """A call that an injected fault struck uses up no answer, unless it was a write that took effect."""
    return not call.unrecorded and (call.committed or not call.faults or call.informed)


def _may_change(write: RecordedCall, read: RecordedCall) -> bool:
    """Returns whether a write may change what a read answers, as far as their names and values show."""
    if not read.args and not read.ignore:
        return True
    written = _identifiers(write.args) or {str(value) for _, value in leaves(write.args)}
    if any(str(value) in written for _, value in leaves(read.args)):
        return True
    # Two bookings do not change each other just because one card paid for both.
    of_the_same_kind = _identifiers({name: value for name, value in write.args.items() if name in read.args})
    if any(str(value) in (of_the_same_kind or written) for _, value in leaves(read.result)):
        return True
    names_other_records = bool(_identifiers(read.args) and _identifiers(write.args))
    return not names_other_records and not _words(write.call).isdisjoint(_words(read.call))


def _identifiers(args: Any) -> set[str]:
    return {str(value) for field, value in leaves(args) if is_identifier(field)}


def _words(tool: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}", tool)}
