"""Tells what is an id, and whether the agent had seen it in any spelling."""

import re
from collections.abc import Iterable
from itertools import pairwise
from math import inf

from .sources import SeenValue, texts_in

TOKEN = re.compile(r"[A-Za-z0-9]+(?:[_-]+[A-Za-z0-9]+)*")
PART = re.compile(r"[a-z]+|[0-9]+")
SEPARATOR = re.compile(r"[_-]+")
ESCAPE = re.compile(r"\\[nrt]|%[0-9A-F]{2}")
NUMBER_FIRST = re.compile(r"[0-9]+(?:[_-]?[a-z]+)*|[0-9]+(?:[AP]M|[A-Z]{1,3}|x[0-9]+[a-z]*)|[0-9]{1,4}-[0-9].*")
"""A count, a measure, a range or a date, as in "24-hour", "10AM", "3-5" and "2024-05-15T10"."""
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
LONGEST_ID = 80
DISTINCTIVE_DIGITS = 3


class SeenIds:
    """The step after which each token of a run's sources could be known."""

    def __init__(self, sources: Iterable[SeenValue]) -> None:
        self._tokens: dict[str, int] = {}
        self._numbers: dict[str, int] = {}
        self._shapes: dict[str, int] = {}
        for source in sources:
            text = " ".join(texts_in(source.value))
            guessed = set(TOKEN.findall(" ".join(texts_in(source.guessed))))
            for token in {*TOKEN.findall(text), *TOKEN.findall(ESCAPE.sub(" ", text))} - guessed:
                self._add(token, source)

    def _add(self, token: str, source: SeenValue) -> None:
        pieces = SEPARATOR.split(token.lower())
        for spelling in ("".join(pieces), *pieces, *map("".join, pairwise(pieces))):
            self._tokens.setdefault(spelling, source.seq)
        if token.isdigit() and (source.is_the_users or len(token) >= DISTINCTIVE_DIGITS):
            self._numbers.setdefault(token.lstrip("0"), source.seq)
        if mixes_letters_and_digits(token):
            self._shapes.setdefault(_shape_of(token), source.seq)

    def holds(self, value: str, decision: int) -> bool:
        """Whether every token of a value had been seen before a step."""
        return all(self._holds_token(token.lower(), decision) for token in TOKEN.findall(value))

    def _holds_token(self, token: str, decision: int) -> bool:
        pieces = SEPARATOR.split(token)
        if self._tokens.get("".join(pieces), inf) < decision:
            return True
        # The user may say "order 1042" of ORD-1042.
        numbers = [part.lstrip("0") for part in PART.findall(token) if part.isdigit()]
        if len(numbers) == 1 and self._numbers.get(numbers[0], inf) < decision:
            return True
        # A name may be put together from what was seen, as "review-A-1007" is.
        telling = [piece for piece in pieces if not piece.isalpha()] or pieces
        is_distinctive = all(len(piece) >= DISTINCTIVE_DIGITS for piece in telling)
        return is_distinctive and all(self._tokens.get(piece, inf) < decision for piece in telling)

    def has_one_like(self, token: str, decision: int) -> bool:
        """Whether a token is built like an id that was seen before a step, as bk_22c0de is like bk_7f3a91."""
        return mixes_letters_and_digits(token) and self._shapes.get(_shape_of(token), inf) < decision


def mixes_letters_and_digits(token: str) -> bool:
    if token.isalpha() or len(token) > LONGEST_ID or not TOKEN.fullmatch(token):
        return False
    if UUID.fullmatch(token):
        return True
    return any(map(str.isdigit, token)) and any(map(str.isalpha, token)) and not NUMBER_FIRST.fullmatch(token)


def is_plainly_an_id(token: str) -> bool:
    """Whether a token is too irregular to be a word or a product's name, such as "p95", "UTF-8" or "SHA256"."""
    if not mixes_letters_and_digits(token):
        return False
    digits = sum(map(str.isdigit, token))
    is_scrambled = any(len(piece) >= 6 and len(PART.findall(piece)) >= 3 for piece in SEPARATOR.split(token.lower()))
    return digits >= 5 or (digits >= 2 and is_scrambled)


def _shape_of(token: str) -> str:
    """Returns a token's leading letters, and its separator or else its length."""
    prefix = re.match(r"[A-Za-z]+[_-]|[A-Za-z]*", token)
    lead = prefix[0] if prefix else ""
    return lead if lead.endswith(("_", "-")) else f"{lead} {len(token)}"
