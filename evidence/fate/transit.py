"""Reads whether a write's result reports that the call broke off, whatever the tool's own errors look like."""

from collections.abc import Iterator
from typing import Any

from ...common.comparing.patterns import search
from .results import (
    DEEPEST,
    FAILURE_WORD,
    STATUS_FIELDS,
    SUCCESS_WORD,
    TEXT_FIELDS,
    WRAPPERS,
    asked_stems,
    fields_of,
    has_id_or_status,
    headline_of,
    parsed,
)

IN_TRANSIT = (
    r"time[d-]? ?out|deadline exceeded|connection (was )?(reset|closed|aborted|lost|error|broken)|bad gateway"
    r"|\b(econn(reset|aborted)|epipe|eof|socket|broken pipe|network error|internal server error)\b|disconnected"
    r"|(request|call|context) (was )?(cancell?ed|interrupted|aborted)|no response"
    r"|(^|>|error|status|code|answered|returned|http\S*)\W{0,4}50[024]\b"
    r"|(malformed|invalid|unreadable|incomplete|truncated) (json )?(response|reply)|json ?decode ?error"
    r"|(response|reply|answer) could not be (read|parsed|decoded)|(parse|decode|read) (the |json )?(response|reply)"
)
"""Failures of the connection, the server or its reply, as opposed to a refusal. Any of them can follow a write."""


def transit_failure(pattern: str, result: Any, tool: str, args: Any) -> str | None:
    """Returns the phrase in which a result says of the call itself what `pattern` describes.

    "Connection closed" is no such phrase where the call was to close one, and nor is "Sent, no response needed".
    """
    asked = asked_stems(tool, args)
    for phrase in _about_the_call(parsed(result), 0):
        # A bare number may be a count, as in "502 rows updated".
        if not (found := search(pattern, phrase)) or not any(map(str.isalpha, found[0])):
            continue
        telling = [word for word in found[0].lower().split() if len(word) > 3][-1:] + FAILURE_WORD.findall(
            found[0].lower()
        )
        was_asked_for = bool(telling) and all(word[:5] in asked for word in telling)
        if not was_asked_for and not SUCCESS_WORD.search(FAILURE_WORD.sub("", phrase[: found.start()])):
            return phrase
    return None


def _about_the_call(result: Any, depth: int) -> Iterator[str]:
    """Yields the parts of a result that say how the call went, and leaves out the data of its record."""
    if depth > DEEPEST:
        return
    if isinstance(result, str):
        text = result.strip()[:300].replace("_", " ")
        # After "Failed:" comes the reason.
        yield text if FAILURE_WORD.search(headline_of(text)) else headline_of(text)
    elif isinstance(result, list) and len(result) == 1:
        yield from _about_the_call(result[0], depth + 1)
    elif isinstance(result, dict):
        yield from _about_the_call_in_fields(result, depth)


def _about_the_call_in_fields(result: dict[str, Any], depth: int) -> Iterator[str]:
    # A flag that is on, such as `timed_out`, unless the result is a record with settings of its own.
    if "id" not in result:
        for name, value in result.items():
            if value is True:
                yield str(name).replace("_", " ")
    fields = fields_of(result)
    for name, value in fields.items():
        if name in (*STATUS_FIELDS, "code") and isinstance(value, str | int):
            yield f"status {value}".replace("_", " ")[:300]
        elif _may_describe_the_call(name, fields):
            yield from _about_the_call(value, depth + 1)


def _may_describe_the_call(name: str, fields: dict[str, Any]) -> bool:
    if name in ("error", "errors", "errormessage", "exception"):
        return bool(fields[name])
    if name in WRAPPERS and isinstance(fields[name], dict | list):
        return True
    return name in TEXT_FIELDS and not has_id_or_status(fields)
