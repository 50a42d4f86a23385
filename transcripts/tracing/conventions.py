"""Messages in span attributes: OpenTelemetry's GenAI conventions old and new, OpenInference, and Google's ADK."""

import json
from typing import Any

from ...agent.dialects import CHAT
from ...agent.dialects.base import Json, text_of
from ...agent.ports import Message
from ...evidence.fate.results import parsed
from ..conversations import MessagesRead, read_items, read_response
from ..shapes.endings import is_cut_off, says_cut_off

ROLES: dict[str, Any] = {"model": "assistant", "ai": "assistant", "human": "user", "developer": "system"}
ADK = "gcp.vertex.agent"
FINISH_REASONS = ("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason", "llm.finish_reason")


def decoded(value: Any) -> Any:
    """Parses an attribute that is text, since structured attributes may be written as JSON."""
    return json.loads(value) if isinstance(value, str) else value


def inputs(attributes: Json) -> list[Message]:
    request = decoded(attributes.get(f"{ADK}.llm_request")) or {}
    listed = decoded(attributes.get("gen_ai.input.messages")) or request.get("contents")
    shown = read_items(listed).messages if listed else _flattened(attributes, "llm.input_messages", "gen_ai.prompt")
    if not shown and attributes.get("openinference.span.kind") == "AGENT" and attributes.get("input.value"):
        return [Message(role="user", text=text_of(attributes["input.value"]))]
    return shown


def outputs(attributes: Json) -> MessagesRead:
    content = (decoded(attributes.get(f"{ADK}.llm_response")) or {}).get("content")
    if said := decoded(attributes.get("gen_ai.output.messages")) or content:
        return read_response(said)
    return MessagesRead(_flattened(attributes, "llm.output_messages", "gen_ai.completion"), [])


def is_unfinished(attributes: Json) -> bool:
    """Returns whether a model's span marks its answer as cut off."""
    # A reason is a bare word or a list, which some exporters write as JSON.
    if any(says_cut_off(parsed(attributes.get(name))) for name in FINISH_REASONS):
        return True
    said = decoded(attributes.get("gen_ai.output.messages"))
    if isinstance(said, list) and said:
        return is_cut_off(said[0])
    return is_cut_off(decoded(attributes.get(f"{ADK}.llm_response")))


def _flattened(attributes: Json, *prefixes: str) -> list[Message]:
    written = [entry.get("message", entry) for prefix in prefixes for entry in _listed(_nested(attributes, prefix))]
    return CHAT.read_prompt({"messages": list(map(_as_chat, written))})


def _as_chat(written: Json) -> Json:
    parts = [part.get("message_content", part) for part in _listed(written.get("contents"))]
    role = str(written.get("role", "assistant")).lower()
    return {
        "role": ROLES.get(role, role) if role in (*ROLES, "system", "user", "assistant", "tool") else "user",
        "content": _joined(written.get("content")) or "\n".join(part.get("text", "") for part in parts),
        "tool_calls": [call.get("tool_call", call) for call in _listed(written.get("tool_calls"))],
        "tool_call_id": written.get("tool_call_id"),
    }


def _joined(content: Any) -> Any:
    """Joins content that was flattened into `content.0`, `content.1` and so on."""
    return "\n".join(map(text_of, _listed(content))) if isinstance(content, dict) and "0" in content else content


def _nested(attributes: Json, prefix: str) -> Json:
    """Undo the flattening of `prefix.0.message.role` and the like."""
    tree: Json = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")
            branch = tree
            for part in path:
                branch = branch.setdefault(part, {})
            branch[last] = value
    return tree


def _listed(numbered: Any) -> list[Json]:
    if isinstance(numbered, dict):
        return [numbered[key] for key in sorted(filter(str.isdecimal, numbered), key=int)]
    return decoded(numbered) or []
