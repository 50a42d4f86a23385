"""Finds where two JSON values differ, and words a difference so that both sides of it show."""

import json
import re
from collections.abc import Collection, Iterator
from operator import getitem
from typing import Any, NamedTuple

from ..values import ELLIPSIS, MISSING, TOKEN, Row, brief, same

ANY, NEW, MADE_UP = "$any", "$new", "$made_up"
"""In a wanted value, `$any` stands for anything, also as part of a text, and `$new` for the id of an added row.

`$made_up` stands for a value that a tool makes up, which cannot be empty. With a number after it, it stands for a key.
"""
LEAD_IN = 12

Steps = tuple[str | int, ...]


class Mismatch(NamedTuple):
    """A place at which two values differ, with what each has there."""

    steps: Steps
    found: Any
    wanted: Any

    @property
    def path(self) -> str:
        return ".".join(map(str, self.steps))


def mismatches(found: Any, wanted: Any, new_ids: Collection[Any] = (), at: Steps = ()) -> Iterator[Mismatch]:
    """Yields the innermost places at which `found` is not `wanted`."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        wanted = _with_keys_of(found, wanted, new_ids)
        for key in wanted | found:
            yield from mismatches(found.get(key, MISSING), wanted.get(key, MISSING), new_ids, (*at, key))
    elif isinstance(found, list) and isinstance(wanted, list):
        for i in range(max(len(found), len(wanted))):
            yield from mismatches(value_at(found, (i,)), value_at(wanted, (i,)), new_ids, (*at, i))
    elif not _fits(found, wanted, new_ids):
        yield Mismatch(at, found, wanted)


def _with_keys_of(found: Row, wanted: Row, new_ids: Collection[Any]) -> Row:
    """Gives each wanted entry whose key is made up the key of the spare entry that is most like it."""
    if not (unnamed := [key for key in wanted if key not in found and str(key).startswith(MADE_UP)]):
        return wanted
    wanted, spare = dict(wanted), [key for key in found if key not in wanted]
    distances = {(a, b): len(list(mismatches(found[b], wanted[a], new_ids))) for a in unnamed for b in spare}
    for a, b in sorted(distances, key=distances.__getitem__):
        if a in wanted and b not in wanted:
            wanted[b] = wanted.pop(a)
    return wanted


def value_at(value: Any, steps: Steps) -> Any:
    for step in steps:
        try:
            value = getitem(value, step) if type(value) is not str else MISSING
        except (LookupError, TypeError):
            return MISSING
    return value


def _fits(found: Any, wanted: Any, new_ids: Collection[Any]) -> bool:
    if same(found, wanted) or found is MISSING:
        return same(found, wanted)
    if wanted == MADE_UP:
        return found not in (None, "")
    if wanted in (ANY, NEW):
        return wanted == ANY or (isinstance(found, str | int) and found in new_ids)
    if not (isinstance(wanted, str) and isinstance(found, str) and ANY in wanted):
        return False
    first, *middle, last = wanted.split(ANY)
    position = len(first) if found.startswith(first) else -1
    for part in middle:
        position = found.find(part, position) if position >= 0 else -1
        position += len(part) if position >= 0 else 0
    return 0 <= position <= len(found) - len(last) and found.endswith(last)


def contrast(first: Any, second: Any, width: int = 100) -> tuple[str, str]:
    """Returns two values on short lines. A long beginning that they share is left out, so that the difference shows."""
    texts = brief(first, 2**31), brief(second, 2**31)
    if texts[0] == texts[1] and first is not MISSING and second is not MISSING:
        # They differ only in their spacing or their type.
        texts = json.dumps(first, ensure_ascii=False), json.dumps(second, ensure_ascii=False)
    shared = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    # The cut falls between tokens, since redaction could not recognise a part of a secret.
    starts = [token.start() for token in TOKEN.finditer(texts[0][: max(shared - LEAD_IN, 0)])]
    start = starts[-1] if starts and shared > width // 2 else 0
    room = max(width, shared - start + width // 2)
    one, other = ((ELLIPSIS if start else "") + _cut(text[start:], room) for text in texts)
    return one, other


def _cut(text: str, width: int) -> str:
    """Shortens a text at the end of a word."""
    rest = re.search(r"\s", text[width:])
    return text[: width + rest.start()] + ELLIPSIS if rest else text if len(text) < 4 * width else brief(text, width)
