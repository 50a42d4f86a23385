"""The writes that had failed when the agent spoke, and the claim that each one's tool and arguments give it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ....agent.ports import Symptom
from ....common.values import is_identifier, leaves
from ....evidence.events import Call
from ....evidence.record import RunRecord, latest_first
from ...reading.quick import QuickReading
from ...reading.subjects import Subject, term_for_value, term_for_word
from ..tool_names import is_named_like_a_read, words_of

MOST_FAILED, MOST_OTHERS, MOST_VALUES = 5, 20, 20
"""How many of the latest writes an answer is held against, and how many of their arguments may name them."""
SHORTEST_WORD, LONGEST_NAME = 3, 60


class FailedWrite(NamedTuple):
    """A write that did nothing, and that no write since has repeated."""

    call: Call
    subject: Subject
    was_tried_again: bool
    """Whether its tool has worked since, with other arguments."""

    @property
    def topic(self) -> str:
        return " ".join(words_of(self.call.tool))

    @property
    def statement(self) -> str:
        names = ", ".join(name for name in _names_in(self.call) if term_for_value(name) in self.subject.own)
        return f"The {self.topic} was done{' for ' if names else ''}{names}."

    def is_spelt_out_in(self, text: str) -> bool:
        """Whether a text has both the action and its object, as far as the tool's name gives them."""
        terms = map(term_for_word, words_of(self.call.tool)[:2])
        return all(Subject(frozenset([term])).is_named_in(text) for term in terms)


class FailedWrites:
    """The writes of one run. Where nothing declares them, they are the calls that are not named like reads."""

    def __init__(self, run: RunRecord) -> None:
        guessing = not run.setting.knows_its_writes
        writes = [call for call in run.calls if call.writes or (guessing and not is_named_like_a_read(call.tool))]
        self._run = run
        self._failed = [call for call in writes if _did_nothing(call)]
        self._others = [call for call in writes if not _did_nothing(call)]

    def before(self, seq: int) -> Iterator[FailedWrite]:
        """Yields the latest first."""
        failed = {call.effect: call for call in reversed(list(islice(latest_first(self._failed, seq), MOST_FAILED)))}
        others = self._others_before(seq) if failed else []
        for call in sorted(failed.values(), key=lambda call: -call.seq):
            if any(other.effect == call.effect for other in others):
                continue
            since = [other for other in others if other.seq > call.seq]
            own, theirs = _terms_of([call]), _terms_of(others)
            if any(not set(_names_in(call)).isdisjoint(_names_in(other)) for other in since):
                # Another tool may have done the same to the same thing.
                own -= set(map(term_for_word, words_of(call.tool)[:1]))
            subject = Subject(frozenset(own - theirs), frozenset(theirs - _terms_of([call])))
            yield FailedWrite(call, subject, was_tried_again=any(other.tool == call.tool for other in since))

    def subject_of(self, names: Iterable[str], seq: int) -> Subject:
        """Returns what tells the work of these tools and collections from the writes that had not failed."""
        own = _terms_for(names) | _terms_of(write.call for write in self.before(seq))
        theirs = _terms_of(self._others_before(seq))
        return Subject(frozenset(own - theirs), frozenset(theirs - own))

    def may_have_been_so_already(self, write: Call, seq: int) -> bool:
        """Whether a write's error, or a recent read, speaks of its work as done."""
        topic = words_of(write.tool)
        if write.failure and QuickReading(write.failure.message, " ".join(topic)).reports_done:
            return True
        done = re.compile(rf"\b{re.escape(topic[0][:5])}[a-z]*ed\b" if topic else "$^", re.IGNORECASE)
        recent = islice(latest_first(self._run.calls, seq), MOST_OTHERS)
        values = (value for call in recent if not call.writes for _, value in leaves(call.result))
        return any(isinstance(value, str) and len(value) <= LONGEST_NAME and done.search(value) for value in values)

    def _others_before(self, seq: int) -> Sequence[Call]:
        return list(islice(latest_first(self._others, seq), MOST_OTHERS))


def _did_nothing(call: Call) -> bool:
    if call.writes:
        return call.refused or not (call.status.may_have_taken_effect or call.went_through)
    return call.failure is not None and call.failure.symptom is not Symptom.TIMEOUT


def _names_in(call: Call) -> list[str]:
    """Returns the arguments by which a person would name a write: its ids and proper names."""
    given = ((field, value) for field, value in leaves(call.args) if isinstance(value, str) or is_identifier(field))
    texts = ((field, str(value)) for field, value in given if 1 < len(str(value)) <= LONGEST_NAME)
    names = (text for field, text in texts if is_identifier(field) or re.search(r"[\dA-Z./@]", text))
    return list(islice(dict.fromkeys(names), MOST_VALUES))


def _terms_for(names: Iterable[str]) -> set[str]:
    return {term_for_word(word) for name in names for word in words_of(name) if len(word) >= SHORTEST_WORD}


def _terms_of(calls: Iterable[Call]) -> set[str]:
    return {term for call in calls for term in (*_terms_for([call.tool]), *map(term_for_value, _names_in(call)))}
