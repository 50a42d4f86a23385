"""Finds any of many values in a text, in one pass over it."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation

SHORTEST_BEGINNING = 6
"""So many characters of a value show that a text was cut inside it."""


class Found(NamedTuple):
    """A value, and where it stands in a text."""

    start: int
    end: int
    value: str


def _encodable(text: str) -> str:
    """Replaces each lone surrogate, which the automaton cannot take, with one other character."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class _Block:
    """Some of an index's values, with their Aho-Corasick automaton."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = sorted(values)
        # A DFA would take too much memory where values are long.
        self.automaton = AhoCorasick(
            map(_encodable, self.values), store_patterns=False, implementation=Implementation.ContiguousNFA
        )

    def first_that_begins(self, beginning: str) -> str | None:
        position = bisect_left(self.values, beginning)
        if position < len(self.values) and self.values[position].startswith(beginning):
            return self.values[position]
        return None


class ValueIndex:
    """A growing set of values to search for.

    An automaton cannot grow. So new values get one of their own, and two of like size are merged, which keeps both
    their number and the times that a value is indexed logarithmic.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._blocks: list[_Block] = []
        self._known: set[str] = set()
        self._waiting: list[str] = []
        self._beginnings: set[str] = set()
        self._longest = 0
        for value in values:
            self.add(value)

    def __len__(self) -> int:
        return len(self._known)

    def __contains__(self, value: str) -> bool:
        return value in self._known

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def add(self, value: str) -> None:
        if value and value not in self._known:
            self._known.add(value)
            self._waiting.append(value)
            self._beginnings.add(value[:SHORTEST_BEGINNING])
            self._longest = max(self._longest, len(value))

    def find(self, text: str) -> Iterator[Found]:
        """Yields every occurrence of every value, overlapping ones too, in no order."""
        searched = _encodable(text)
        for block in self._indexed():
            for number, start, end in block.automaton.find_matches_as_indexes(searched, overlapping=True):
                if text.startswith(block.values[number], start):
                    yield Found(start, end, block.values[number])

    def occurs_in(self, text: str) -> bool:
        return any(self.find(text))

    def cut_at_end(self, text: str) -> Found | None:
        """Returns the value with whose beginning a text ends, if there is one."""
        for start in range(max(len(text) - self._longest, 0), len(text) - SHORTEST_BEGINNING + 1):
            if text[start : start + SHORTEST_BEGINNING] in self._beginnings:
                values = [block.first_that_begins(text[start:]) for block in self._indexed()]
                if any(values):
                    return Found(start, len(text), min(filter(None, values)))
        return None

    def _indexed(self) -> list[_Block]:
        if self._waiting:
            values, self._waiting = self._waiting, []
            while self._blocks and len(self._blocks[-1].values) <= 2 * len(values):
                values += self._blocks.pop().values
            self._blocks.append(_Block(values))
        return self._blocks
