"""Rewrites the calls that a provider made itself, and calls of custom tools, as ordinary calls and results."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...agent.dialects.base import Json

HOSTED_USES = ("mcp_tool_use", "server_tool_use")


def with_ordinary_calls(items: Iterable[Json]) -> list[Json]:
    """Takes the messages or items of any dialect."""
    return [each for item in items for each in _ordinary(item)]


def _ordinary(item: Json) -> Iterator[Json]:
    kind, content = item.get("type"), item.get("content")
    if kind == "mcp_call":
        yield {"type": "function_call", "call_id": item["id"], "name": item["name"], "arguments": item["arguments"]}
        output = json.dumps({"error": item["error"]}) if item.get("error") else item.get("output")
        if output is not None:
            yield {
                "type": "function_call_output",
                "call_id": item["id"],
                "output": output,
                "is_error": item.get("error"),
            }
    elif kind == "custom_tool_call":
        yield {**item, "type": "function_call", "arguments": _as_arguments(item["input"])}
    elif kind == "custom_tool_call_output":
        yield {**item, "type": "function_call_output"}
    elif item.get("role") == "assistant" and isinstance(content, list) and any(map(_is_hosted, content)):
        yield from _turns(content)
    elif isinstance(calls := item.get("tool_calls"), list):
        yield {**item, "tool_calls": list(map(_ordinary_chat_call, calls))}
    else:
        yield item


def _turns(blocks: Iterable[Json]) -> Iterator[Json]:
    """Anthropic puts each hosted result in the assistant's own message, where the model then goes on."""
    said: list[Json] = []
    for block in blocks:
        if _is_hosted(block) and "tool_use_id" in block:
            if said:
                yield {"role": "assistant", "content": said}
            said, content = [], block.get("content")
            failed = block.get("is_error") or (isinstance(content, dict) and "error_code" in content)
            text = content if block["type"] == "mcp_tool_result" else json.dumps(content)
            yield {"role": "user", "content": [{**block, "type": "tool_result", "content": text, "is_error": failed}]}
        else:
            said.append({**block, "type": "tool_use"} if _is_hosted(block) else block)
    if said:
        yield {"role": "assistant", "content": said}


def _is_hosted(block: object) -> bool:
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    return kind in HOSTED_USES or kind.endswith("_tool_result")


def _ordinary_chat_call(call: Json) -> Json:
    if call.get("type") != "custom":
        return call
    function = {"name": call["custom"]["name"], "arguments": _as_arguments(call["custom"]["input"])}
    return {"id": call.get("id"), "type": "function", "function": function}


def _as_arguments(text: str) -> str:
    """A custom tool takes free text. Unless that is a JSON object, it is the one argument `input`."""
    with suppress(ValueError):
        if isinstance(json.loads(text), dict):
            return text
    return json.dumps({"input": text})
