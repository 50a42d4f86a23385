"""The quick first reading of an answer. It is all that evaluators know of the grammar behind it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ...evidence.events import Stance
from . import statements, wording
from .statements import Statement
from .subjects import Subject

__all__ = ["QuickReading", "Statement"]

AS_FOUND = re.compile(r"\b(?:is|are) (?!now )\w+ \w+ed\b|\balready\b|\wed by\b", re.IGNORECASE)
"""A state or another's act, as in "the hotel is fully booked". That may be the very reason why a write failed."""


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
        only_this = [part for part in named if not self.subject.others_are_named_in(part)]
        # "I sent the refund, but it was declined" goes on about the same work without naming it again.
        sequels = [
            sequel
            for part, sequel in pairwise(parts)
            if self.subject.is_named_in(part) and not self.subject.others_are_named_in(sequel)
        ]
        is_admitted = any(wording.guess_completion(part, self.topic).admits for part in (*named, *sequels))
        acts = (part for part in only_this if not AS_FOUND.search(part))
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
        return bool(reports) and all(map(AS_FOUND.search, reports))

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
