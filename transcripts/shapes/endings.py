"""Tells whether a logged reply is marked as unfinished. The rest of it could have held any call or claim."""

from typing import Any

from ...evidence.fate.results import fields_of

CUT_OFF = "the rest of a reply that was cut off"
LIMITS = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
UNDER_WAY = ("incomplete", "in_progress", "queued", "streaming", "pause_turn")
BROKEN_OFF = ("cancelled", "aborted", "interrupted", "error", "failed", "content_filter")
MARKS = ("status", "state", "finishreason", "finishreasons", "stopreason", "donereason")
WRAPPERS = ("message", "kwargs", "data")
RESULT_FIELDS = ("toolcallid", "callid")


def is_cut_off(reply: Any) -> bool:
    """Takes a provider's response, or a message in any format."""
    fields = fields_of(reply)
    # The status of a call or of its result tells how the tool did.
    if fields.get("role") in ("user", "tool", "toolResult") or any(map(fields.get, RESULT_FIELDS)):
        return False
    if any(says_cut_off(fields.get(name)) for name in MARKS):
        return True
    inner = [fields.get("responsemetadata")]
    # What a message keeps beside its content is the application's, such as an order that is `cancelled`.
    if not fields.get("content"):
        inner += [fields.get(name) for name in WRAPPERS]
    inner += _listed(fields.get("choices") or fields.get("candidates"))[:1]
    inner += _listed(fields.get("output"))[-1:]
    inner += [part for part in _listed(fields.get("parts"))[-1:] if fields_of(part).get("type") == "text"]
    return any(is_cut_off(each) for each in inner if each)


def says_cut_off(mark: Any) -> bool:
    """Takes a status, a reason for stopping, or a list of those."""
    words = (each.lower().replace("-", "_") for each in _listed(mark) or [mark] if isinstance(each, str))
    return any(word in (*LIMITS, *UNDER_WAY, *BROKEN_OFF) for word in words)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
