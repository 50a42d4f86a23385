"""Applies the limit on a transcript's size to those that take many lines, before any of their lines is held."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..common.errors import SHAPE_ERRORS
from . import files
from .conversations import LISTS
from .shapes import adk
from .shapes.libraries import is_from_a_library
from .shapes.spellings import is_wrapped
from .tracing.spans import holds_spans, spans_in
from .transcript import Unreadable

CONVERSATION = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId")
"""The fields by which a message on a line of its own names its conversation."""
WHOLE_RECORD = {*LISTS, "request", "traj"}


def values_within_limit(path: Path) -> Iterator[files.Placed | Unreadable]:
    """Yields a file's values, less those of each transcript that is too large. A large file is read twice for that."""
    if not path.is_file() or path.stat().st_size <= files.MAX_RECORD:
        yield from files.values_in(path)
        return
    sizes: Counter[str] = Counter()
    has_whole_records = False
    for _, shares in _shared_out(path):
        sizes.update(shares)
        has_whole_records = has_whole_records or not shares
    too_large = {name for name, size in sizes.items() if size > files.MAX_RECORD}
    for name in sorted(too_large):
        yield Unreadable(f"{path}: {name}" if name else str(path), files.TOO_LARGE)
    if has_whole_records or sizes.keys() - too_large:
        for found, shares in _shared_out(path):
            if too_large.isdisjoint(shares):
                yield found if isinstance(found, Unreadable) else (found.place, found.value)


def _shared_out(path: Path) -> Iterator[tuple[files.Sized | Unreadable, dict[str, int]]]:
    """Yields each value with the bytes that it adds to each trace or conversation. A whole record adds to none."""
    conversation = ""
    for found in files.sized_values_in(path):
        if isinstance(found, Unreadable):
            yield found, {}
        elif holds_spans(found.value):
            yield found, _shares_of_traces(found)
        elif _is_part_of_a_conversation(found.value):
            conversation = _conversation_of(found.value) or conversation
            yield found, {conversation: found.size}
        else:
            yield found, {}


def _shares_of_traces(found: files.Sized) -> dict[str, int]:
    spans: Counter[str] = Counter()
    # The reader of traces reports a damaged span.
    with suppress(*SHAPE_ERRORS):
        spans.update(f"trace {span.trace}" for span in spans_in(found.value))
    total = spans.total()
    return {trace: found.size * count // total for trace, count in spans.items()}


def _is_part_of_a_conversation(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if is_wrapped(value) or adk.is_event(value):
        return True
    return "role" in value or is_from_a_library(value) or ("type" in value and WHOLE_RECORD.isdisjoint(value))


def _conversation_of(line: dict[str, Any]) -> str | None:
    names = [line.get(key) for key in CONVERSATION]
    if line.get("type") == "session_meta" and isinstance(line.get("payload"), dict):
        names.append(line["payload"].get("id"))
    return next((f"conversation {name}" for name in names if name), None)
