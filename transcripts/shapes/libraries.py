"""Rewrites the messages of agent libraries, Gemini, Bedrock and the GenAI conventions as chat messages.

A part that is not known here is left in its message, where `unread` finds it.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

from ...agent.dialects.base import Json, arguments_of, text_of
from ...agent.dialects.gemini import field, outcome_of

ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "request": "user", "response": "assistant"}
LANGCHAIN_TYPES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "tool": "tool",
}
FOREIGN_PARTS = ("tool-call", "tool-result", "tool_call", "tool_call_response")
NO_CALL_IN = {
    *("text", "thought", "thoughtsignature", "inlinedata", "filedata", "videometadata", "mediaresolution"),
    *("partmetadata", "image", "document", "video", "reasoningcontent", "cachepoint", "guardcontent"),
}
"""The fields of Gemini's and Bedrock's parts that are known to be harmless, in lower case and without underscores."""


class _Result(NamedTuple):
    id: str | None
    name: str | None
    value: Any
    failed: bool


class _Call(NamedTuple):
    id: str | None
    name: str
    arguments: Any


class _Instruction(NamedTuple):
    text: str


Part = _Call | _Result | _Instruction | Json
NEXT_STEP: Json = {"type": "step-start"}
"""Marks the start of another model turn within one message."""


def is_from_a_library(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    content = item.get("content")
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    typeless = item.get("role") != "tool" and any("type" not in part for part in parts)
    foreign = any(part.get("type") in FOREIGN_PARTS for part in parts)
    return "parts" in item or langchain_message(item) is not None or ("role" in item and (typeless or foreign))


def langchain_message(item: Any) -> Json | None:
    """Returns the fields of a LangChain message with its role, in whichever of its three forms it was saved."""
    # Claude Code's notices have a `type` and a `content` too, and each has a `uuid`.
    if not isinstance(item, dict) or item.keys() & {"role", "uuid"}:
        return None
    fields = item.get("kwargs" if "lc" in item else "data", item)
    if not (isinstance(fields, dict) and "content" in fields):
        return None
    role = LANGCHAIN_TYPES.get(str(fields.get("type", item.get("type"))))
    return fields | {"role": role} if role else None


def as_chat(items: Iterable[Json]) -> list[Json]:
    open_calls: list[_Call] = []
    return [
        message
        for item in _with_chunks_joined(items)
        for message in _messages(langchain_message(item) or item, open_calls)
    ]


def _with_chunks_joined(items: Iterable[Json]) -> Iterator[Json]:
    """Gemini's chat history keeps each chunk of a streamed reply as a turn of its own."""
    for is_reply, run in groupby(items, lambda item: item.get("role") == "model" and "parts" in item):
        if not is_reply:
            yield from run
            continue
        chunks, parts = list(run), list[Json]()
        for first, *rest in filter(None, (chunk["parts"] for chunk in chunks)):
            if parts and _is_text(parts[-1]) and _is_text(first):
                first = first | {"text": parts.pop()["text"] + first["text"]}
            parts += [first, *rest]
        yield chunks[0] | {"parts": parts}


def _is_text(part: Json | str) -> bool:
    return isinstance(part, dict) and bool(part.get("text")) and not part.get("thought")


def _messages(item: Json, open_calls: list[_Call]) -> Iterator[Json]:
    """Yields each step of a message, followed by the results that it holds. Calls in one step were chosen together."""
    if not item.keys() & {"role", "kind", "parts"}:
        yield {"role": "system", "content": [{"type": item.get("type") or "unknown"}]}
        return
    role = _role_of(item)
    parts = item.get("parts", item.get("content"))
    fields = {key: value for key, value in item.items() if key not in ("parts", "content", "invalid_tool_calls")}
    listed_calls = [*(item.get("tool_calls") or ()), *(item.get("invalid_tool_calls") or ())]
    if not isinstance(parts, list) or (role == "tool" and "tool_call_id" in item):
        yield fields | {"role": role, "content": parts, "tool_calls": listed_calls}
        return
    for number, step in enumerate(_steps(chain.from_iterable(map(_parts, parts)))):
        calls = _calls_not_listed(step, listed_calls)
        open_calls += calls
        tool_calls = [_as_tool_call(call) for call in calls]
        if number == 0:
            tool_calls = listed_calls + tool_calls
        yield from _messages_of_step(step, role, fields | {"tool_calls": tool_calls}, open_calls)


def _role_of(item: Json) -> Any:
    written: Any = item.get("role", item.get("kind", "user"))
    return ROLES.get(written, written)


def _calls_not_listed(step: list[Part], listed_calls: list[Json]) -> list[_Call]:
    """LangChain lists a call both as a part and under `tool_calls`."""
    calls = []
    for part in step:
        if not isinstance(part, _Call):
            continue
        is_listed = part.id and any(call.get("id") == part.id for call in listed_calls)
        if not is_listed:
            calls.append(part)
    return calls


def _messages_of_step(step: list[Part], role: Any, fields: Json, open_calls: list[_Call]) -> Iterator[Json]:
    """The model's results follow its message. Anybody else's answer earlier calls, and so come first."""
    content, results = [], []
    for part in step:
        if isinstance(part, dict):
            content.append(part)
        elif isinstance(part, _Result):
            results.append(_answer(part, open_calls))
        elif isinstance(part, _Instruction):
            yield {"role": "system", "content": part.text}
    message = fields | {"role": "system" if role == "tool" else role, "content": content}
    has_something = bool(content or fields["tool_calls"])
    if role == "assistant":
        if has_something or not step:
            yield message
        yield from results
    else:
        yield from results
        if has_something:
            yield message


def _steps(parts: Iterable[Part]) -> list[list[Part]]:
    """Text that follows a result is the model's next step too."""
    steps: list[list[Part]] = [[]]
    for part in parts:
        after_a_result = isinstance(part, dict) and steps[-1] and isinstance(steps[-1][-1], _Result)
        if steps[-1] and (part is NEXT_STEP or after_a_result):
            steps.append([])
        if part is not NEXT_STEP:
            steps[-1].append(part)
    return steps


def _as_tool_call(call: _Call) -> Json:
    return {
        "id": call.id or call.name,
        "function": {"name": call.name, "arguments": arguments_of(call.arguments or {})},
    }


def _answer(result: _Result, open_calls: list[_Call]) -> Json:
    """A result without an id answers the oldest open call of its tool."""
    fitting = (
        call for call in open_calls if (call.id == result.id if call.id and result.id else call.name == result.name)
    )
    if call := next(fitting, None):
        open_calls.remove(call)
    answered = (call.id or call.name) if call else result.id or result.name
    return {"role": "tool", "tool_call_id": answered, "content": text_of(result.value), "is_error": result.failed}


def _parts(part: Json | str) -> Iterable[Part]:
    if isinstance(part, str):
        return [_text(part)]
    if "part_kind" in part:
        return _pydantic_ai(part)
    if "type" not in part:
        return _gemini_or_bedrock(part)
    return _vercel(part) if "toolCallId" in part or "-" in part["type"] else _typed(part)


def _text(text: Any) -> Json:
    return {"type": "text", "text": text_of(text)}


def _typed(part: Json) -> Iterator[Part]:
    """Reads a part of the GenAI conventions, or one that LangChain has kept in its provider's format."""
    match part["type"]:
        case "text":
            yield _text(part.get("content") or part.get("text"))
        case "tool_call" | "tool_use" | "function_call":
            arguments = part.get("arguments") or part.get("args") or part.get("input")
            yield _Call(part.get("call_id") or part.get("id"), part["name"], arguments)
        case "tool_call_response":
            yield _Result(part.get("id"), part.get("name"), part.get("response", part.get("result")), failed=False)
        case "tool_result":
            yield _Result(part["tool_use_id"], None, part.get("content"), bool(part.get("is_error")))
        case _:
            yield part


def _vercel(part: Json) -> Iterator[Part]:
    """Reads a part of a model message, or of a UI message, in which one part holds both a call and its result."""
    kind, call = part["type"], part.get("toolCallId")
    if kind == "step-start":
        yield NEXT_STEP
    elif kind == "tool-call":
        yield _Call(call, part["toolName"], part.get("input", part.get("args")))
    elif kind == "tool-result":
        output: Any = part.get("output")
        match output:
            case {"type": str(tag)}:
                value, failed = output.get("value", output), tag.startswith(("error", "execution-denied"))
            case _:
                value, failed = part.get("result", output), bool(part.get("isError"))
        yield _Result(call, part.get("toolName"), value, failed)
    elif "state" in part and call:
        yield _Call(call, part.get("toolName") or kind.removeprefix("tool-"), part.get("input", part.get("rawInput")))
        if part["state"].startswith("output-") and not part.get("preliminary"):
            failed = part["state"] != "output-available"
            yield _Result(call, None, part.get("errorText", "denied") if failed else part.get("output"), failed)
    elif not kind.startswith(("source-", "tool-approval-")):
        yield part


def _pydantic_ai(part: Json) -> Iterator[Part]:
    kind, call, tool = part["part_kind"], part.get("tool_call_id"), part.get("tool_name")
    if kind.endswith("tool-call"):
        yield _Call(call, part["tool_name"], part.get("args"))
    elif kind.endswith("tool-return") or (kind == "retry-prompt" and tool):
        yield _Result(
            call, tool, part["content"], kind == "retry-prompt" or part.get("outcome", "success") != "success"
        )
    elif kind in ("user-prompt", "text"):
        content = part["content"]
        yield from (
            _text(each) for each in (content if isinstance(content, list) else [content]) if isinstance(each, str)
        )
    elif kind == "system-prompt" or kind.startswith(("retry-", "instruction")):
        # The library wrote it, so it is no turn of the user's.
        yield _Instruction(text_of(part.get("content")))
    else:
        yield {"type": kind}


def _gemini_or_bedrock(part: Json) -> Iterator[Part]:
    if call := field(part, "functionCall"):
        yield _Call(call.get("id"), call["name"], call.get("args"))
    elif result := field(part, "functionResponse"):
        yield _Result(result.get("id"), result.get("name"), *outcome_of(result))
    elif call := part.get("toolUse"):
        yield _Call(call["toolUseId"], call["name"], call.get("input"))
    elif result := part.get("toolResult"):
        texts = (each["text"] if "text" in each else json.dumps(each.get("json", each)) for each in result["content"])
        yield _Result(result["toolUseId"], None, "\n".join(texts), result.get("status") == "error")
    else:
        if part.get("text") and not part.get("thought"):
            yield _text(part["text"])
        for key, value in part.items():
            if value and key.replace("_", "").lower() not in NO_CALL_IN:
                yield {"type": key}
