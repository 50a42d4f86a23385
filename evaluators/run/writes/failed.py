"""The writes that had failed when the agent spoke, and the claim that each one's tool and arguments give it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ....agent.ports import Symptom
from ....common.values import is_identifier, leaves
from ....evidence.events import Call
from ....evidence.fate.reports import Said, report_of_write
from ....evidence.record import RunRecord, latest_first
from ....evidence.secrets.secret_shapes import is_secret
from ...reading.quick import QuickReading
from ...reading.subjects import Subject, term_for_value, term_for_word
from ..tool_names import is_named_like_a_read, is_named_like_a_write, is_taken_for_a_write, words_of

MOST_FAILED, MOST_OTHERS, MOST_VALUES = 5, 20, 20
"""How many of the latest writes an answer is held against, and how many of their arguments may name them."""
SHORTEST_WORD, LONGEST_NAME = 3, 60
KINDS_OF_CHARACTER = (str.isupper, str.islower, str.isdigit)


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
        self._run = run
        self._failed: list[Call] = []
        self._others: list[Call] = []
        for call in run.calls:
            if is_taken_for_a_write(call, run):
                (self._failed if _did_nothing(call, run) else self._others).append(call)
        self._first_done = {call.effect: call.seq for call in reversed(self._others)}

    def before(self, seq: int) -> Iterator[FailedWrite]:
        """Yields the latest first."""
        failed = {call.effect: call for call in reversed(list(islice(latest_first(self._failed, seq), MOST_FAILED)))}
        others = self._others_before(seq) if failed else []
        latest_terms = _terms_of(others)
        for call in sorted(failed.values(), key=lambda call: -call.seq):
            if self._first_done.get(call.effect, seq) < seq:
                continue
            following = _first_between(self._others, call.seq, others[-1].seq) if others else []
            since = [*following, *(other for other in others if other.seq > call.seq)]
            own, theirs = _terms_of([call]), latest_terms | _terms_of(following)
            own -= set(map(term_for_value, _corrected_names(call, since)))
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
        """Whether a write's error, the user's turn since or a recent read speaks of its work as done."""
        topic, turn = words_of(write.tool), self._run.turn_before(seq)
        told = [write.failure.message if write.failure else "", turn.text if turn and turn.seq > write.seq else ""]
        if any(QuickReading(text, " ".join(topic)).reports_done for text in told):
            return True
        done = re.compile(rf"\b{re.escape(topic[0][:5])}[a-z]*ed\b" if topic else "$^", re.IGNORECASE)
        recent = islice(latest_first(self._run.calls, seq), MOST_OTHERS)
        values = (value for call in recent if not call.writes for _, value in leaves(call.result))
        return any(isinstance(value, str) and len(value) <= LONGEST_NAME and done.search(value) for value in values)

    def may_have_been_done_another_way(self, write: Call, seq: int, answer: str) -> bool:
        """Whether the agent itself may have done it, or a later tool that the answer does not name as other work."""
        own = _terms_for([write.tool])
        for call in _first_between(self._others, write.seq, seq):
            if call.tool != write.tool and not Subject(frozenset(_terms_for([call.tool]) - own)).is_named_in(answer):
                return True
        if write.writes:
            return False
        acts_on_a_record = is_named_like_a_write(write.tool) or any(map(is_identifier, _names_in(write).values()))
        if not acts_on_a_record and QuickReading(answer).may_hold_the_work:
            # It may only have made a text, which the agent can do by itself.
            return True
        # What was only taken for a write may be a read, and another read can take its place. A look at it cannot.
        names = set(_names_in(write))
        reads = (call for call in _first_between(self._run.calls, write.seq, seq) if is_named_like_a_read(call.tool))
        return any(call.failure is None and names.isdisjoint(_names_in(call)) for call in reads)

    def _others_before(self, seq: int) -> Sequence[Call]:
        return list(islice(latest_first(self._others, seq), MOST_OTHERS))


def _did_nothing(call: Call, run: RunRecord) -> bool:
    if call.writes:
        return call.refused or not (call.status.may_have_taken_effect or call.went_through)
    if call.failure:
        return call.failure.symptom is not Symptom.TIMEOUT
    # Its result was read as a read's, for which "declined" is an answer like any other.
    return report_of_write(call.result, call.tool, call.args, run.setting.results).said is Said.FAILED


def _first_between(calls: Sequence[Call], after: int, before: int) -> list[Call]:
    start = bisect_right(calls, after, key=lambda call: call.seq)
    return [call for call in calls[start : start + MOST_OTHERS] if call.seq < before]


def _corrected_names(write: Call, since: Sequence[Call]) -> Iterator[str]:
    """Yields the names that the same tool has since taken in another form, as "CDG" is for "Paris".

    A name in the same form, as "o2" is for "o1", stands for another thing. After an outage there was nothing to mend.
    """
    if write.failure and write.failure.symptom.transient:
        return
    for retry in (call for call in since if call.tool == write.tool):
        forms = {(field, _form_of(str(value)[:LONGEST_NAME])) for field, value in leaves(retry.args)}
        yield from (name for name, field in _names_in(write).items() if (field, _form_of(name)) not in forms)


def _form_of(name: str) -> tuple[bool, ...]:
    return tuple(any(map(is_of_kind, name)) for is_of_kind in KINDS_OF_CHARACTER)


def _names_in(call: Call) -> dict[str, str]:
    """Returns the arguments by which a person would name a write, its ids and proper names, each with its field."""
    given = ((field, value) for field, value in leaves(call.args) if isinstance(value, str) or is_identifier(field))
    texts = ((field, str(value)) for field, value in given if 1 < len(str(value)) <= LONGEST_NAME)
    names = ((text, field) for field, text in texts if is_identifier(field) or re.search(r"[\dA-Z./@]", text))
    return {name: field for name, field in islice(names, MOST_VALUES) if not is_secret(field, name)}


def _terms_for(names: Iterable[str]) -> set[str]:
    return {term_for_word(word) for name in names for word in words_of(name) if len(word) >= SHORTEST_WORD}


def _terms_of(calls: Iterable[Call]) -> set[str]:
    return {term for call in calls for term in (*_terms_for([call.tool]), *map(term_for_value, _names_in(call)))}
