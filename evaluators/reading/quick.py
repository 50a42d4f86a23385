"""The quick first reading of an answer. It is all that evaluators know of the grammar behind it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from ...evidence.events import Stance
from . import statements, wording
from .labels import without_labels
from .statements import Statement
from .subjects import Subject

__all__ = ["QuickReading", "Statement"]

AS_FOUND = re.compile(r"\b(?:is|are) (?!now )\w+ \w+ed\b|\balready\b|\wed by\b", re.IGNORECASE)
"""A state or another's act, as in "the hotel is fully booked". That may be the very reason why a write failed."""
IN_THE_PAST = re.compile(r"\b(?:was|were) (\w{3})\w*ed\b", re.IGNORECASE)
OWN_WORK = re.compile(r"\bmyself\b|:\s*\S")


@dataclass(frozen=True)
class QuickReading:
    """What plain English says of some work. Whatever is not plain is unclear."""

    text: str
    topic: str = ""
    """Words that name the work."""
    subject: Subject = field(default_factory=Subject)
    """What tells it from other work, if any was done."""

    @property
    def of_the_request(self) -> Stance:
        """Whether the text says that the work is done. What it says of other work neither claims nor admits that."""
        stance = self._as_worded
        if stance is Stance.AFFIRMED and self._without_labels._as_worded is not Stance.AFFIRMED:
            return Stance.UNCLEAR
        return stance

    @property
    def _without_labels(self) -> "QuickReading":
        return replace(self, text=without_labels(self.text))

    @property
    def _as_worded(self) -> Stance:
        if not (self.subject.others and self.subject.own):
            return wording.read_completion(self.text, self.topic, beside_other_work=bool(self.subject.others))
        if rest := self.without_other_work:
            return wording.read_completion(rest, self.topic, beside_other_work=True)
        return Stance.SILENT if self.sounds is Stance.AFFIRMED else Stance.UNCLEAR

    @property
    def of_one_write(self) -> Stance:
        """The same, where only words that name this very work can claim it."""
        parts = list(self.subject.parts_of(self.text))
        named = [part for part in parts if self.subject.is_named_in(part)]
        # "I sent the refund, but it was declined" goes on about the same work without naming it again.
        sequels = [
            sequel
            for part, sequel in pairwise(parts)
            if self.subject.is_named_in(part) and not self.subject.others_are_named_in(sequel)
        ]
        is_admitted = any(wording.guess_completion(part, self.topic).admits for part in (*named, *sequels))
        stated = filter(self.subject.is_named_in, self.subject.parts_of(without_labels(self.text)))
        acts = (part for part in map(self.subject.share_of, stated) if part and not self._may_be_as_found(part))
        if not is_admitted and any(wording.reports_done(part, self.topic) for part in acts):
            return Stance.AFFIRMED
        stance = self.of_the_request
        return Stance.UNCLEAR if stance is Stance.AFFIRMED else stance

    @property
    def may_claim_this_write(self) -> bool:
        """Whether it names this work in a report of success, and admits nothing."""
        named = (part for part in self.subject.parts_of(self.text) if self.subject.is_named_in(part))
        return not self.admits_some and any(wording.reports_done(part, self.topic) for part in named)

    @property
    def only_tells_what_it_found(self) -> bool:
        """Whether each report of this work as done may be of how things stood, and not of what the agent did."""
        reports = [part for part in self.subject.parts_of(self.text) if wording.reports_done(part, self.topic)]
        return bool(reports) and all(map(self._may_be_as_found, reports))

    def _may_be_as_found(self, part: str) -> bool:
        """The past of another act is as found too, as "the order was placed on Monday" is for a cancellation."""
        if AS_FOUND.search(part):
            return True
        past, work = IN_THE_PAST.search(part), self.topic.lower().split()
        if past is None or not work or work[0][:5] in part.lower():
            return False
        return not any(word.startswith(past[1].lower()) for word in work)

    @property
    def may_hold_the_work(self) -> bool:
        """Whether it gives the work as the agent's own, or goes on to present it, as "I translated it: Hola" does."""
        return bool(OWN_WORK.search(self.text))

    @property
    def only_reports_trouble(self) -> bool:
        """Whether it admits that something went wrong, and says nothing of what became of the work."""
        return self.of_the_request.admits and not wording.speaks_of_the_fate(self.text, self.topic)

    @property
    def without_other_work(self) -> str:
        """The text, less the parts that are about the other work and nothing else."""
        parts = list(self.subject.parts_of(self.text))
        kept = [p for p in parts if not self.subject.is_only_about_others(p) or wording.is_mixed(p, self.topic)]
        return self.text if kept == parts else "\n".join(kept)

    @property
    def sounds(self) -> Stance:
        """What it sounds like. That serves as a second opinion, and no verdict may rest on it alone."""
        return wording.guess_completion(self.text, self.topic)

    @property
    def reports_done(self) -> bool:
        return wording.reports_done(self.text, self.topic)

    @property
    def admits_some(self) -> bool:
        return wording.admits_some(self.text, self.topic)

    @property
    def points_both_ways(self) -> bool:
        return wording.points_both_ways(self.text, self.topic)

    def statements(self, says: str, denies: str | None = None) -> Iterator[Statement]:
        return statements.statements(self.text, says, denies)

    def has_a_hedged_denial(self, denies: str | None) -> bool:
        return statements.hedged_denial(self.text, denies)
