"""Rewrites the events of a Google ADK session as Gemini's messages. ADK saves them in snake case or in camel case."""

from collections.abc import Sequence
from typing import Any

from ...agent.dialects.base import Json
from ...agent.dialects.gemini import field


def is_event(item: Any) -> bool:
    if not isinstance(item, dict) or "role" in item or not isinstance(item.get("author"), str):
        return False
    content = item.get("content")
    return bool(item.keys() & {"invocation_id", "invocationId"}) or (isinstance(content, dict) and "parts" in content)


def as_messages(items: Sequence[Json]) -> list[Json]:
    """A partial event is a piece of a streamed reply, which a later event holds whole."""
    if not any(map(is_event, items)):
        return list(items)
    messages: list[Json] = []
    latest_results: dict[str, tuple[list[Json], Json]] = {}
    for item in items:
        if not is_event(item):
            messages.append(item)
            continue
        parts = list((item.get("content") or {}).get("parts") or ())
        if item.get("partial") or not parts:
            continue
        for part in tuple(parts):
            _supersede(part, parts, latest_results)
        messages.append({"role": "user" if item["author"] == "user" else "assistant", "parts": parts})
    return [message for message in messages if message.get("parts") != []]


def _supersede(part: Json, parts: list[Json], latest_results: dict[str, tuple[list[Json], Json]]) -> None:
    """A call that runs long or waits for a confirmation is answered again, and its last result stands."""
    call, result = field(part, "functionCall"), field(part, "functionResponse")
    if call:
        latest_results.pop(call.get("id"), None)
    elif result and result.get("id"):
        if result["id"] in latest_results:
            holder, earlier = latest_results[result["id"]]
            holder.remove(earlier)
        latest_results[result["id"]] = parts, part


def has_an_unfinished_reply(items: Sequence[Any]) -> bool:
    """Returns whether some partial events were never followed by their author's whole reply."""
    streaming = set()
    for item in filter(is_event, items):
        if not (item.get("content") or {}).get("parts"):
            continue
        speaker = item["author"], field(item, "invocationId")
        if item.get("partial"):
            streaming.add(speaker)
        else:
            streaming.discard(speaker)
    return bool(streaming)


def why_it_broke(items: Sequence[Any]) -> str | None:
    """Returns the error with which a session ends, if it does."""
    # An event that only changes the session's state may follow the error.
    telling = [item for item in items if not is_event(item) or item.get("content") or field(item, "errorCode")]
    last = telling[-1] if telling else None
    if last is None or not is_event(last) or not field(last, "errorCode") or (last.get("content") or {}).get("parts"):
        return None
    return str(field(last, "errorMessage") or field(last, "errorCode"))
