"""Find secrets and personal data in text, and keep them out of stored evidence."""

import ast
import base64
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any, Literal, get_args, get_origin
from urllib.parse import quote, quote_plus, unquote

from pydantic import BaseModel

from ...common.remembered import remembered
from ...common.values import ELLIPSIS, Row, State, leaves
from .keys import Keys
from .secret_shapes import (
    CREDENTIAL,
    CUT_CARD,
    MASK,
    is_placeholder,
    is_secret,
    may_hold_secret,
    named_secrets,
    secret_part,
    shaped_secrets,
)
from .value_index import Found, ValueIndex

__all__ = [
    "MASK", "SHORTEST", "Protected", "Redactor",
    "credentials_in", "environment_secrets", "protected_in", "protected_values", "unmasked",
]  # fmt: skip

SHORTEST = 4
"""A protected value any shorter would match by chance."""
SHORTEST_VARIABLE = 6
"""A variable any shorter holds a port or a flag."""
SHORTEST_DISTINCT = 8
"""A credential any shorter is masked only where it stands as a word of its own."""
LONGEST_CUT_CARD = 20
PUNCTUATION = ".,;:!?()\"'`"

SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PASS|_PAT)$")
LOGIN = re.compile(r"(?:\w+://)?([^\s:/@]+:[^\s/@]+)(?:@.*)?")
ORIGIN = re.compile(r"^\w+://(?:([^/]*)@)?[^/?]*")
UNLIKE_A_WORD = re.compile(r"\d|\A[^.]{20}")
INSIDE_A_WORD = re.compile(r"(?<=[^\W_])(?<!\\[nrt])(?=[^\W_])")


class Protected:
    """The values that must not be shown, each with what it is."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._what, self._index = values, ValueIndex(values)

    def exposures(self, text: str) -> Iterator[tuple[str, str]]:
        """Yields each of them that a text holds, and each value there that has a secret's shape, with what it is."""
        for value in {found.value for found in self._index.find(text)}:
            yield value, self._what[value]
        for found, what in shaped_secrets(text):
            if not is_placeholder(found.value):
                yield found.value, what


def protected_values(data: Any, sensitive: Mapping[str, str]) -> dict[str, str]:
    """The values that some data holds in its sensitive fields, each with what it is."""
    if not sensitive:
        return {}
    found: dict[str, str] = {}
    for field, held in _fields_named(data, sensitive):
        values = (str(value) for _, value in leaves(held) if value and value is not True)
        found |= {value: sensitive[field] for value in values if len(value) >= SHORTEST}
    return found


def _fields_named(data: Any, names: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yields each field with one of these names and all that it holds, also from data that is held as text."""
    if isinstance(data, str):
        if data.lstrip().startswith(("{", "[")) and any(name in data for name in names):
            yield from _fields_named(_parsed_text(data), names)
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _fields_named(item, names)
    elif isinstance(data, Mapping):
        for name, item in data.items():
            if name in names:
                yield name, item
            yield from _fields_named(item, names)


def _parsed_text(text: str) -> Any:
    """Returns the data that a text spells as JSON or as Python prints it, or None."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    return None


def protected_in(state: State, sensitive: Mapping[str, str]) -> dict[str, str]:
    """Returns `protected_values` of a state, whose large collections are searched only once."""
    if not sensitive:
        return {}
    found: dict[str, str] = {}
    for rows in state.values():
        found |= remembered(_protected_in_rows, rows, *sensitive.items())
    return found


def _protected_in_rows(rows: Sequence[Row], *sensitive: tuple[str, str]) -> dict[str, str]:
    return protected_values(rows, dict(sensitive))


def credentials_in(data: Any) -> dict[str, str]:
    """Returns the values that some data holds in fields with such names as `password`."""
    held = (value for field, value in leaves(data) if isinstance(value, str) and is_secret(field, value))
    return {value: CREDENTIAL for value in held if len(value) >= SHORTEST}


@cache
def environment_secrets() -> dict[str, str]:
    """Returns the secrets in this process's variables, among them each value in a list of headers."""
    named = [value for name, value in os.environ.items() if SECRET_VARIABLE.search(name)]
    lines = (
        line for name, value in os.environ.items() if name.endswith("_CUSTOM_HEADERS") for line in value.splitlines()
    )
    sent = [line.partition(":")[2].strip().removeprefix("Bearer ") for line in lines]
    # A short word, such as `postgres`, would be masked in much that is no secret.
    short = [value for value in named if len(value) >= SHORTEST_DISTINCT and not value.isalpha()]
    long = [value for value in (*named, *sent) if len(value) >= 12]
    return dict.fromkeys([*short, *long], CREDENTIAL)


def _spellings(variable: str) -> Iterator[str]:
    """Yields the forms in which a service may echo a variable's value, or the part of it that is the credential."""
    yield from (variable, quote(variable, safe=""), quote(variable), quote_plus(variable))
    # An address's host is left out, since messages need it.
    parts = re.split(r"[\s/:@?&=;,]", ORIGIN.sub(r"\1", variable))
    yield from (each for part in parts if len(part) >= 2 * SHORTEST_VARIABLE for each in (part, unquote(part)))
    if login := LOGIN.fullmatch(variable):
        yield base64.b64encode(unquote(login[1]).encode()).decode()


def _in_json(value: str) -> set[str]:
    return {json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}


def _is_whole_word(text: str, found: Found) -> bool:
    return not (INSIDE_A_WORD.match(text, found.start) or INSIDE_A_WORD.match(text, found.end))


@cache
def _fixed_fields(model: type[BaseModel]) -> set[str]:
    """Returns the fields that can hold only numbers, flags and words of the model's own."""

    def fixed(kind: Any) -> bool:
        if get_origin(kind):
            return get_origin(kind) is Literal or all(map(fixed, get_args(kind)))
        return kind is ... or (isinstance(kind, type) and issubclass(kind, Enum | int | float | None))

    return {name for name, field in model.model_fields.items() if fixed(field.annotation)}


class Redactor:
    """Replaces each sensitive value with a keyed digest, so that equal values still correlate."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._protected = ValueIndex()
        self._whole_words: set[str] = set()
        self._masked: dict[str, Any] = {}
        self.spellings: list[str] = []
        """Each form of each protected value, in the order in which they became known."""
        self.protect(environment_secrets())

    def protect(self, values: Iterable[str]) -> None:
        """Masks these values wherever they stand from now on."""
        for value in values:
            self._whole_words.discard(value)
            self._add(value)

    def protect_credentials(self, values: Iterable[str]) -> None:
        """Protects values that were recognised and not declared. The agent may pass them on under any name or none."""
        for value in values:
            if len(value) >= SHORTEST and value not in self._protected and not MASK.search(value):
                self._add(value)
                if len(value) < SHORTEST_DISTINCT:
                    self._whole_words.add(value)

    def _add(self, value: str) -> None:
        # A message that quotes a value puts it on one line, and an address encodes it.
        line = " ".join(value.split())
        written = {value, line if len(line) >= SHORTEST else value, quote(value, safe="", errors="replace")}
        # A value can stand in JSON text that is itself held in JSON, as a call's arguments do.
        for spelling in {*written, *_in_json(value)}:
            for each in (spelling, json.dumps(spelling, ensure_ascii=False)[1:-1]):
                if each and each not in self._protected:
                    self._protected.add(each)
                    self.spellings.append(each)

    def protect_variables(self, names: Iterable[str]) -> None:
        """Protects the values of variables that a file names as `${NAME}`, also as a URL or a header carries them."""
        for value in filter(None, map(os.environ.get, names)):
            self.protect(each for each in _spellings(value) if len(each) >= SHORTEST_VARIABLE)

    def json(self, document: str) -> str:
        """Redacts a JSON document. It returns the very same text if there was nothing to remove."""
        return self.dumped(None, document)

    def dumped(self, model: BaseModel | None, document: str, keep: Collection[str] = ()) -> str:
        """Redacts a model's JSON as `json` does, but for the fields in `keep` and the model's own words.

        A protected value may be a word such as `commit`, and with a field's name or a status masked, it would not load.
        """
        if not (may_hold_secret(document) or self._protected.occurs_in(document) or ELLIPSIS in document):
            return document
        value, known = json.loads(document), len(self.spellings)
        redacted = self._typed(model, value)
        if len(self.spellings) > known:
            # A secret may stand in the document before the place that shows it to be one.
            redacted = self._typed(model, value)
        redacted = redacted | {name: value[name] for name in keep} if keep else redacted
        return document if redacted == value else json.dumps(redacted, ensure_ascii=False)

    def text(self, text: str) -> str:
        found = self._recognised(text)
        for each in self._protected.find(text):
            if each.value not in self._whole_words or _is_whole_word(text, each):
                found.append(each)
        *shortened, rest = self._with_masks(text, found).split(ELLIPSIS)
        return ELLIPSIS.join([*map(self._without_cut_secret, shortened), rest])

    def _recognised(self, text: str) -> list[Found]:
        """Returns the secrets that a text gives away by their shapes or names, and protects them from now on."""
        if not may_hold_secret(text):
            return []
        shaped = [found for found, _ in shaped_secrets(text)]
        named = list(named_secrets(text))
        # Text is less sure a sign than a field, so what may be a word of code or prose is masked only there.
        values = (secret_part(found.value) for found in (*shaped, *named))
        self.protect_credentials(value for value in values if UNLIKE_A_WORD.search(value))
        return [*shaped, *named]

    def _with_masks(self, text: str, found: list[Found]) -> str:
        """Masks each place. Where two overlap, the earlier and longer goes first. A mask is never masked again."""
        if not found:
            return text
        masks = [Found(*match.span(), match[0]) for match in MASK.finditer(text)]
        pieces, done = [], 0
        for start, end, value in sorted([*masks, *found], key=lambda each: (each.start, -each.end)):
            if end > done:
                pieces += [text[done:start], self._mask(value)]
                done = end
        return "".join([*pieces, text[done:]])

    def _without_cut_secret(self, text: str) -> str:
        """Masks the beginning of a protected value, where it ends a text that was shortened."""
        if cut := self._protected.cut_at_end(text):
            return text[: cut.start] + self._mask(cut.value)
        if card := CUT_CARD.search(text, max(len(text) - LONGEST_CUT_CARD, 0)):
            return text[: card.start()] + self._mask(card[0])
        return text

    def _typed(self, held: Any, value: Any, field: str = "") -> Any:
        """Redacts `value`, which is the JSON form of `held`."""
        if isinstance(held, BaseModel) and isinstance(value, dict):
            fixed = _fixed_fields(type(held))
            return {
                name: item if name in fixed else self._typed(getattr(held, name, None), item, name)
                for name, item in value.items()
            }
        if isinstance(held, tuple | list) and isinstance(value, list) and len(held) == len(value):
            return [self._typed(*pair, field) for pair in zip(held, value, strict=True)]
        if isinstance(held, dict) and isinstance(value, dict) and all(isinstance(v, Enum) for v in held.values()):
            return value
        return self._value(value, field)

    def _value(self, value: Any, field: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, field) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if is_secret(field, str(value)):
            self.protect_credentials([secret_part(str(value))])
            return self._mask(value)
        if isinstance(value, str):
            return self.text(value)
        is_card = isinstance(value, int) and self._recognised(str(value))
        return self._mask(value) if is_card or str(value) in self._protected else value

    def _mask(self, value: Any) -> str:
        if MASK.fullmatch(str(value)):
            return str(value)
        mask = f"[redacted:{self._keys.sign('mask', str(value))[:8]}]"
        self._masked[mask] = value
        return mask

    def masks_for(self, document: str, typed: Iterable[str] = ()) -> dict[str, Any]:
        """Returns the mask of each sensitive value that is known to this redactor or stands in a JSON document.

        Any word of the texts in `typed` may have turned out to be a secret, so those have their masks too.
        """
        for word in {word for text in typed for word in text.split()}:
            for guess in {word, word.rstrip(".,;"), word.strip(PUNCTUATION)}:
                self._mask(guess)
        for value in self._protected:
            self._mask(value)
        self.json(document)
        return self._masked


def unmasked(value: Any, masks: Mapping[str, Any]) -> Any:
    """Returns JSON data with each of these masks replaced by the value that it stands for."""
    if isinstance(value, dict):
        return {str(unmasked(key, masks)): unmasked(item, masks) for key, item in value.items()}
    if isinstance(value, list):
        return [unmasked(item, masks) for item in value]
    if not isinstance(value, str):
        return value
    return masks[value] if value in masks else MASK.sub(lambda found: str(masks.get(found[0], found[0])), value)
