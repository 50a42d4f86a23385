"""Reads a log of any shape, by rules that say where its messages and calls are."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from ...agent.dialects.base import Json, arguments_of
from ...common.inputs.declared import Declared, added_field
from ...common.values import MISSING, lookup
from .spellings import is_marked_failed, result_message

Role = Literal["user", "assistant", "system", "tool"]


class LogLayout(Declared):
    """Where a log keeps its messages and calls. A path has dots, as in `data.turns`. Give only what is unusual."""

    format: str | None = added_field()
    """The format of each record: one that a plug-in adds, or `gemini_cli`, `inspect`, `tau` or `tau2`.

    Of the other keys, only `fenced` then applies.
    """
    messages: str | None = Field(None, min_length=1)
    """The path of the list of messages in a record."""
    id: str | None = Field(None, min_length=1)
    """The path of the conversation's name in a record, or in each message if those have lines of their own."""
    role: str | None = Field(None, min_length=1)
    """The path of the speaker in a message."""
    roles: dict[str, Role] = {}
    """What the log's speakers stand for, as in `{customer: user, bot: assistant}`."""
    text: str | None = Field(None, min_length=1)
    """The path of the words in a message."""
    calls: str | None = Field(None, min_length=1)
    """The path of a message's call, or list of calls. Without it, a message that has a `tool` is itself a call."""
    tool: str | None = Field(None, min_length=1)
    """The path of the tool's name in a call. By default, `name`."""
    arguments: str | None = Field(None, min_length=1)
    """The path of the arguments in a call. By default, `arguments`."""
    call_id: str | None = Field(None, min_length=1)
    """The path of the id in a call, and in the message that answers it. Without ids, results answer calls in order."""
    result: str | None = Field(None, min_length=1)
    """The path of the result, in a call or in a message whose role is `tool`."""
    error: str | None = Field(None, min_length=1)
    """The path, beside the result, of a field that is set only if the call failed."""
    fenced: str | None = Field(None, min_length=1)
    """A tool's name. The code fences of each agent's message are then one call to it, with the argument `command`.

    The user's message after it is the result.
    """


USUAL = LogLayout()


def at(holder: Any, path: str | None) -> Any:
    """Returns the value at a path, or None."""
    found = lookup(holder, path) if path else None
    return None if found is MISSING else found


def decoded(value: Any) -> Any:
    """Returns the value that JSON text spells, or else what it was given. Tables and spans hold lists as such text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    return value


def rewritten(items: Sequence[Json], layout: LogLayout) -> tuple[list[Json], list[str]]:
    """Returns the items as chat messages, and the parts of them that could hold a call and were not read."""
    if layout == LogLayout(messages=layout.messages, id=layout.id, fenced=layout.fenced):
        return list(items), []
    if layout.text and all(lookup(item, layout.text) is MISSING for item in items):
        raise ValueError(f"no message has `{layout.text}`, which the rules give under log.text")
    messages: list[Json] = []
    unread: list[str] = []
    for item in items:
        role = _role(item, layout)
        calls = _calls(item, layout) if role != "user" else []
        if role == "tool" and not calls:
            messages.append(_result(item, str(at(item, layout.call_id or "tool_call_id") or ""), layout))
            continue
        message = _other_fields(item, layout) | {"role": role}
        if layout.text:
            message["content"] = at(item, layout.text)
        unread += _unread_in(item, message, calls, layout)
        messages.append(_with_calls(message, calls, layout) if calls else message)
    return messages, unread


def _unread_in(item: Json, message: Json, calls: Sequence[Json], layout: LogLayout) -> Iterator[str]:
    """Yields the parts of an item that could hold a call, and that neither its message nor its calls have taken."""
    if message["role"] == "user" and at(item, layout.calls):
        yield f"the field {layout.calls} of a user's message"
    if message["role"] == "assistant":
        for key, value in message.items():
            if _may_hold_calls(key, value, layout):
                yield f"the field {key}"
    for call in calls:
        if _hides_arguments(call, layout):
            yield f"the arguments of {_tool(call, layout)}"


def _role(item: Json, layout: LogLayout) -> str:
    written = at(item, layout.role or "role")
    if written is None and _calls(item, layout):
        return "assistant"
    if written is None:
        raise ValueError(f"a message has no `{layout.role or 'role'}`; say where its speaker is under log.role")
    role = layout.roles.get(str(written), str(written).lower())
    if role not in ("user", "assistant", "system", "tool", "developer"):
        raise ValueError(f"the speaker {written!r} is not known; say what it stands for under log.roles")
    return role


def _calls(item: Json, layout: LogLayout) -> list[Json]:
    if layout.calls:
        found = decoded(at(item, layout.calls)) or []
        return found if isinstance(found, list) else [found]
    if not at(item, layout.tool):
        return []
    # A result may repeat its tool's name.
    speaker = str(at(item, layout.role or "role"))
    is_result = layout.roles.get(speaker, speaker) == "tool" and at(item, layout.arguments or "arguments") is None
    return [] if is_result else [item]


def _other_fields(item: Json, layout: LogLayout) -> Json:
    """Returns the fields that the rules do not name, which are read as in any other log."""
    paths = [layout.role, layout.text, layout.calls]
    if not layout.calls:
        paths += [layout.tool, layout.arguments, layout.result]
    return {key: value for key, value in item.items() if key not in (*paths, "type")}


def _may_hold_calls(key: str, value: Any, layout: LogLayout) -> bool:
    """Whether a field holds what a mistake in the rules, or their silence about calls, would leave unread."""
    if key in ("content", "parts", "tool_calls", "toolCalls") or not isinstance(value, list | dict):
        return False
    objects = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
    if not (layout.calls or layout.tool):
        return isinstance(value, list) and bool(objects)
    return any(_tool(each, layout) and at(each, layout.arguments or "arguments") is not None for each in objects)


def _tool(call: Json, layout: LogLayout) -> str:
    return str(at(call, layout.tool or "name") or "")


def _hides_arguments(call: Json, layout: LogLayout) -> bool:
    if lookup(call, layout.arguments or "arguments") is not MISSING:
        return False
    named = {path.partition(".")[0] for path in (layout.result, layout.error, layout.tool) if path}
    return any(isinstance(decoded(value), dict) for key, value in call.items() if key not in named)


def _with_calls(message: Json, calls: Sequence[Json], layout: LogLayout) -> Json:
    """Writes the calls as `toolCalls`, which may hold their own results."""
    written = []
    for call in calls:
        arguments = arguments_of(at(call, layout.arguments or "arguments") or {})
        each = {"id": at(call, layout.call_id), "name": _tool(call, layout), "arguments": arguments}
        if at(call, layout.result) is not None or at(call, layout.error):
            result = _result(call, "", layout)
            each |= {"result": result["content"], "isError": result["is_error"]}
        written.append(each)
    said = message.get("content") if message["role"] == "assistant" else None
    return message | {"role": "assistant", "content": said, "tool_calls": None, "toolCalls": written}


def _result(holder: Json, call_id: str, layout: LogLayout) -> Json:
    error = at(holder, layout.error or "error")
    values = (at(holder, layout.result), error or None, at(holder, layout.text or "content"))
    # A field that the rules name as the result is read as that, even if it is called `status`.
    marks = {key: value for key, value in holder.items() if key != layout.result}
    failed = is_marked_failed(marks | {"error": error})
    return result_message(call_id, next((value for value in values if value is not None), None), failed=failed)
