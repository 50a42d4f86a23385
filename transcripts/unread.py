"""Finds the parts of a transcript that could hold a call and were not read. Any such part blocks a pass."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..agent.dialects.base import Json

HOLDS_NO_CALL = re.compile(
    r"(input_|output_|summary_|redacted_)?(text|image|audio|video|file|document|thinking|reasoning|refusal)(_url)?"
    r"|message|blob|uri|search_result|mcp_list_tools"
)
"""The types of part and item that are known to be harmless. A type that is not known may be a call."""
NAMES_A_CALL = re.compile(r"(tool|function)s?[._-]?(call|use|invocation|request)", re.IGNORECASE)
CALL_IN_TEXT = re.compile(r"<(?:\w+:)?(?:tool_call|tool_use|function_calls?|invoke name=|function=)|\[TOOL_CALLS]")
"""The markup in which models write their calls where no server takes it out of the text."""
TOOL_NAMES = ("name", "tool", "toolname", "function", "functionname")
TOOL_INPUTS = ("arguments", "args", "input", "toolinput", "toolargs")


def stray_calls(record: Any, read: Collection[str]) -> Iterator[str]:
    """Yields what has the shape of a call, anywhere in a record, to a tool that is not among those `read`."""
    waiting = [("", record)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, str) and NAMES_A_CALL.search(key):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if isinstance(value, list):
            waiting += [(key, item) for item in value]
        elif isinstance(value, dict) and not _is_result(value):
            # The record itself may have a name and an input.
            tool = None if value is record else _tool_called(key, value)
            if tool is None:
                waiting += [(name, item) for name, item in value.items() if name not in ("parameters", "input_schema")]
            elif tool not in read:
                yield f"a call to {tool} under {key}"


def _tool_called(key: str, value: Json) -> str | None:
    """Returns the tool's name if the object under this key has the shape of a call."""
    fields = {name.replace("_", "").lower(): item for name, item in value.items()}
    if not NAMES_A_CALL.search(key) and fields.keys().isdisjoint(TOOL_INPUTS):
        return None
    return next((fields[name] for name in TOOL_NAMES if isinstance(fields.get(name), str)), None)


def _is_result(value: Json) -> bool:
    return value.get("role") in ("tool", "function") or value.get("type") in ("tool_result", "function_call_output")


def unread_parts(messages: Iterable[Json], read: Collection[str]) -> Iterator[str]:
    """Yields a description of each. `read` holds the types and keys that the format's reader understands."""
    for message in messages:
        content = message.get("content") if message.get("role") != "tool" else None
        for part in (*([] if "role" in message else [message]), *(content if isinstance(content, list) else ())):
            if kind := unread_type(part, read):
                yield f"a part of type {kind}"
        for call in message.get("tool_calls") or ():
            if call.get("type") == "custom":
                yield "a custom tool call"
        yield from (f"the field {key}" for key in _keys_of_calls(message) if key not in read)


def unread_type(part: Any, read: Collection[str]) -> str | None:
    if not isinstance(part, dict):
        return None
    kind = str(part.get("type") or next(iter(part), "text"))
    return None if kind in read or HOLDS_NO_CALL.fullmatch(kind) else kind


def _keys_of_calls(message: Json) -> Iterator[str]:
    for key, value in message.items():
        if isinstance(value, list | dict) and value and NAMES_A_CALL.search(key):
            yield key
        elif isinstance(value, dict) and key not in ("content", "input", "arguments", "output", "raw_data"):
            # LangChain repeats its calls under `additional_kwargs`, and then nothing is lost.
            yield from (f"{key}.{inner}" for inner in _keys_of_calls(value) if not message.get("tool_calls"))
