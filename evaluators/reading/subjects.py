"""Tells the parts of an answer that are about one piece of work from those about other work, which was done."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .statements import sentences

CONTRAST = re.compile(r";|\b(?=(?:but|however|although|though|while|whereas)\b)", re.IGNORECASE)
WORD = re.compile(r"\w+")
ENDING = re.compile(r"(?<=\w{3})(?:ings?|ed|es|e|s)$")
DOUBLED = re.compile(r"(\w)\1$")
STEM = 5


class Subject(NamedTuple):
    """The terms that name only the work in question, and those that name only the other work."""

    own: frozenset[str] = frozenset()
    others: frozenset[str] = frozenset()

    def is_named_in(self, text: str) -> bool:
        return _names_any(text, self.own)

    def others_are_named_in(self, text: str) -> bool:
        return _names_any(text, self.others)

    def parts_of(self, text: str) -> Iterator[str]:
        """Yields the sentences of a text, each split where it turns to a contrast."""
        for sentence in sentences(text):
            yield from filter(None, map(str.strip, CONTRAST.split(sentence)))

    def share_of(self, part: str) -> str | None:
        """Returns what a part says of this work, if that can be told from what it says of the other work.

        In "I booked the hotel and the car" the second half is only a name, so the first half is said of it too.
        """
        if not self.others_are_named_in(part):
            return part
        first, _, second = part.partition(" and ")
        if self.is_named_in(first):
            return None if self.others_are_named_in(first) else first
        new = set(WORD.findall(second.lower())) - set(WORD.findall(first.lower()))
        own = " ".join(self.own).split()
        is_only_a_name = all(word in own or term_for_word(word) in own for word in new)
        return f"{first} {second}" if is_only_a_name and not self.others_are_named_in(second) else None

    def is_only_about_others(self, part: str) -> bool:
        return self.others_are_named_in(part) and not self.is_named_in(part)


def term_for_word(word: str) -> str:
    """Returns what the forms of a word have in common."""
    return DOUBLED.sub(r"\1", ENDING.sub("", word.lower()))[:STEM]


def term_for_value(value: str) -> str:
    """Returns a value's words between spaces, so that it is found only as a whole."""
    return f" {' '.join(WORD.findall(value.lower()))} "


def _names_any(text: str, terms: frozenset[str]) -> bool:
    if not terms:
        return False
    phrase = term_for_value(text)
    if any(term in phrase for term in terms if term.startswith(" ")):
        return True
    return not terms.isdisjoint(map(term_for_word, set(phrase.split())))
