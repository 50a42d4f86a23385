"""Rewrites chat messages that are wrapped in `message`, or spelt in camel case, as plain ones.

Calls that are not understood keep their field, where `unread` finds them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ...agent.dialects.base import Json, arguments_of, text_of
from ...evidence.fate.jobs import STOPPED, status_of
from ...evidence.fate.results import ERROR_FIELDS, STATUS_FIELDS, SUCCESS_FIELDS, fields_of, read_result

SPEAKERS = ("user", "assistant", "system", "tool")
WRAPPER_TYPES = (None, "message", "tool_result", *SPEAKERS)
"""Under any other type, such as `message_update`, the same message may come many times."""
NOTICES = ("session", "session_info", "model_change", "thinking_level_change", "label", "compaction", "branch_summary")
"""The entries that pi keeps between its wrapped messages."""
CALL_LISTS = ("toolCalls", "toolInvocations")
CALL_IDS = ("toolCallId", "callId", "id")
NAMES = ("name", "toolName", "tool")
ARGUMENTS = ("arguments", "args", "input", "parameters", "params")
RESULTS = ("result", "output")
FINISHED = ("success", "succeeded", "complete", "completed", "done", "finished", "ok", "result", "output-available")


def is_wrapped(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("type") not in WRAPPER_TYPES or "content" in item:
        return False
    inner = item.get("message")
    if isinstance(inner, dict):
        return "role" in inner or "role" in item or item.get("type") in SPEAKERS
    return isinstance(inner, str) and "role" in item


def is_notice(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("type") not in NOTICES:
        return False
    return item.keys() >= {"id", "timestamp"} and not any(isinstance(value, list) for value in item.values())


def as_plain(items: Sequence[Json]) -> list[Json]:
    messages = [_unwrapped(item) if is_wrapped(item) else item for item in items if not is_notice(item)]
    plain: list[Json] = []
    for number, message in enumerate(messages):
        following = messages[number + 1].get("role") if number + 1 < len(messages) else "user"
        if "role" in message:
            plain += _in_snake_case(message, number, ends_the_turn=following == "user")
        else:
            plain.append(message)
    return plain


def _unwrapped(item: Json) -> Json:
    inner = item["message"] if isinstance(item["message"], dict) else {"content": item["message"]}
    around = {key: value for key, value in item.items() if key not in ("type", "message")}
    return {"role": item.get("type")} | around | inner


def _in_snake_case(message: Json, number: int, *, ends_the_turn: bool) -> Iterator[Json]:
    """A call may hold its own result. If the agent then says no more, the message's text is its answer."""
    if message["role"] in ("tool", "toolResult") and "toolCallId" in message:
        content = _first(message, ("content", *RESULTS))
        result = {"tool_call_id": message["toolCallId"], "content": content, "is_error": is_marked_failed(message)}
        yield message | {"role": "tool"} | result
        return
    rest, calls = _without_calls(message)
    if not calls or not all(map(_is_understood, calls)):
        yield message
        return
    ids = [str(_first(call, CALL_IDS) or _made_up_id(call, number, i)) for i, call in enumerate(calls)]
    results = [_result(call, call_id) for call, call_id in zip(calls, ids, strict=True) if _has_result(call)]
    asked = rest | {"tool_calls": list(map(_asked, calls, ids))}
    answer = rest.get("content")
    if ends_the_turn and len(results) == len(calls) and answer and isinstance(answer, str):
        yield from [asked | {"content": None}, *results, {"role": message["role"], "content": answer}]
    else:
        yield from [asked, *results]


def _without_calls(message: Json) -> tuple[Json, list[Any]]:
    """Returns a message less its camel-case calls, and those calls."""
    if message.get("tool_calls"):
        return message, []
    for key in CALL_LISTS:
        if message.get(key) and isinstance(message[key], list):
            rest = {name: value for name, value in message.items() if name != key}
            return rest, [_with_listed_result(call, message.get("toolResults")) for call in message[key]]
    content = message.get("content")
    calls = list(filter(_is_call_part, content)) if isinstance(content, list) else []
    if not calls:
        return message, []
    return message | {"content": [part for part in message["content"] if not _is_call_part(part)]}, calls


def _with_listed_result(call: Any, results: Any) -> Any:
    """A message may list its results beside its calls, each under its call's id."""
    if not isinstance(call, dict) or not isinstance(results, list) or _first(call, CALL_IDS) is None:
        return call
    for result in results:
        if isinstance(result, dict) and _first(result, CALL_IDS) == _first(call, CALL_IDS):
            return call | _marks_of(result) | {"result": _first(result, (*RESULTS, "content"))}
    return call


def _is_call_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "toolCall"


def _is_understood(call: Any) -> bool:
    """A call that shows no arguments may have them under a name that is not known here."""
    if not isinstance(call, dict):
        return False
    function = _function(call)
    if not isinstance(_first(function, NAMES), str):
        return False
    known = {*CALL_IDS, *NAMES, *RESULTS, "type", "status", "state", "error", "isError"}
    return bool(function.keys() & ARGUMENTS) or function.keys() <= known


def _function(call: Json) -> Json:
    return call["function"] if isinstance(call.get("function"), dict) else call


def _first(holder: Json, keys: Sequence[str]) -> Any:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def _made_up_id(call: Json, number: int, place: int) -> str:
    """Without an id, a call is answered by the next result, unless it holds its own."""
    return f"call-{number}-{place}" if _has_result(call) else ""


def _asked(call: Json, call_id: str) -> Json:
    function = _function(call)
    arguments = arguments_of(_first(function, ARGUMENTS) or {})
    return {"id": call_id, "function": {"name": _first(function, NAMES), "arguments": arguments}}


def _has_result(call: Json) -> bool:
    """What a call holds is its result only if its status, where it has one, says that it has finished."""
    if is_marked_failed(call):
        return True
    status = status_of(call).lower()
    return _first(call, RESULTS) is not None and (not status or status in FINISHED)


def _result(call: Json, call_id: str) -> Json:
    return result_message(call_id, _first(call, (*RESULTS, "error")), failed=is_marked_failed(call))


def _marks_of(call: Json) -> Json:
    """Returns the fields beside a result in which a log says how the call went."""
    marks = (*ERROR_FIELDS, *SUCCESS_FIELDS, *STATUS_FIELDS)
    return {name: value for name, value in fields_of(call).items() if name in marks}


def is_marked_failed(call: Json) -> bool:
    return read_result(_marks_of(call), of_write=True) == "failed" or bool(STOPPED.search(status_of(call)))


def result_message(call_id: str, value: Any, *, failed: bool) -> Json:
    # An empty list is a result here, and not a text of no parts.
    text = "[]" if value == [] else text_of(value)
    return {"role": "tool", "tool_call_id": call_id, "content": text, "is_error": failed}
