"""Reads a list of messages or items in any provider's or library's format."""

from typing import Any, NamedTuple

from ..agent.dialects import CHAT, MESSAGES, RESPONSES
from ..agent.dialects.base import Dialect, Json, text_of
from ..agent.dialects.gemini import field
from ..agent.ports import Message
from .shapes import adk
from .shapes.hosted import with_ordinary_calls
from .shapes.libraries import as_chat, is_from_a_library, langchain_message
from .shapes.spellings import as_plain
from .unread import unread_parts

LISTS = ("messages", "input", "contents")
"""The fields in which a request holds its conversation."""


class MessagesRead(NamedTuple):
    """The messages that were read, and the parts that could hold a call and were not."""

    messages: list[Message]
    unread: list[str]


def read_items(items: list[Json], request: Json | None = None) -> MessagesRead:
    """`request` is the body that the items came in, which may hold instructions."""
    body, items = request or {}, with_ordinary_calls(as_plain(adk.as_messages(items)))
    dialect: Dialect
    if any(map(is_from_a_library, items)):
        system = field(body, "systemInstruction") or body.get("system")
        parts = system.get("parts") if isinstance(system, dict) else system
        items, dialect = as_chat([*([{"role": "system", "content": parts}] if parts else ()), *items]), CHAT
    else:
        dialect = _dialect(body, items)
    messages = dialect.read_prompt({**body, "messages": items, "input": items})
    return MessagesRead(messages, list(unread_parts(items, dialect.call_parts)))


def read_response(response: Any) -> MessagesRead:
    """Reads a model's answer, as its provider sent it or as a library holds it."""
    first, *others = _alternatives(response) or [[]]
    said = read_items(first)
    if any(message.calls for other in others for message in read_items(other).messages):
        said.unread.append("a call in a choice other than the first")
    return said


def _alternatives(response: Any) -> list[list[Json]]:
    """Returns the items of each of a response's choices."""
    match response:
        case {"choices": choices}:
            return [[{**each["message"], "role": "assistant"}] for each in choices]
        case {"candidates": candidates}:
            return [[{"parts": [], **(each.get("content") or {}), "role": "model"}] for each in candidates]
        case {"generations": [first, *_]}:
            listed = first if isinstance(first, list) else response["generations"]
            return [[each.get("message") or {"role": "assistant", "content": each["text"]}] for each in listed]
        case {"output": {"message": message}} | {"message": dict(message)}:
            return [[message]]
        case {"output": list(items)} | list(items):
            return [items]
        case dict() if langchain_message(response) or response.get("type") == "function_call":
            return [[response]]
        case dict() if response.keys() & {"content", "parts", "tool_calls", "role"}:
            return [[{**response, "role": "assistant"}]]
        case dict():
            return [[{**response, "role": "assistant", "content": text_of(response)}]]
    return [[{"role": "assistant", "content": text_of(response)}]]


def _dialect(body: Json, items: list[Json]) -> Dialect:
    if any("role" not in item for item in items):
        return RESPONSES if all("role" in item or "type" in item for item in items) else CHAT
    blocks = {part.get("type") for item in items if isinstance(item.get("content"), list) for part in item["content"]}
    chat = any(item["role"] == "tool" or item.get("tool_calls") or item.get("function_call") for item in items)
    return MESSAGES if not chat and (body.get("system") or {"tool_use", "tool_result"} & blocks) else CHAT
