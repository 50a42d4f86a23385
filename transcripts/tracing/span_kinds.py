"""Tells what a span is, and where it lies in its trace."""

from collections.abc import KeysView, Mapping, Sequence
from typing import Any

from ...evidence.telemetry.span import Span
from ..unread import NAMES_A_CALL
from .conventions import ADK
from .tracers import OPERATION, is_restated

NAMES = ("gen_ai.tool.name", "tool.name")
ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", f"{ADK}.tool_call_args", "tool_arguments", "input.value")
RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", f"{ADK}.tool_response", "tool_response", "output.value")
MODEL_KEYS = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion.", f"{ADK}.llm_response")
MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
OPENINFERENCE = "openinference.span.kind"
MERGED = "(merged tools)"
"""ADK's summary of calls that also have spans of their own."""


def shows_an_agent(span: Span) -> bool:
    """Whether the span is an agent's own, or a call of a tool or a model. An embedding, for one, is not."""
    return any(test(span) for test in (is_agent, is_tool, is_model, has_output, is_restated, is_like_a_tool))


def awaits_content(spans: Sequence[Span]) -> bool:
    """Whether these spans show that a model was called but not what it said, as when that comes as log events."""
    return any(map(is_model, spans)) and not any(has_output(span) or is_restated(span) for span in spans)


def is_tool(span: Span) -> bool:
    kinds = (span.attributes.get(OPERATION), span.attributes.get(OPENINFERENCE))
    called = "execute_tool" in kinds or "TOOL" in kinds or (not any(kinds) and "gen_ai.tool.name" in span.attributes)
    return called and first_of(span, NAMES) != MERGED


def is_like_a_tool(span: Span) -> bool:
    """Whether a span may be a tool's, in any convention."""
    return any(
        NAMES_A_CALL.search(key) or (key.endswith((".kind", ".type")) and str(value).lower() == "tool")
        for key, value in span.attributes.items()
    )


def is_model(span: Span) -> bool:
    return span.attributes.get(OPERATION) in MODEL_OPERATIONS or span.attributes.get(OPENINFERENCE) == "LLM"


def is_agent(span: Span) -> bool:
    return span.attributes.get(OPERATION) in ("invoke_agent", "invoke_workflow", "execute_tool")


def has_output(span: Span) -> bool:
    return any(key.startswith(MODEL_KEYS) for key in span.attributes)


def first_of(span: Span, keys: Sequence[str]) -> Any:
    return next((span.attributes[key] for key in keys if key in span.attributes), None)


def ancestors(span: Span, by_id: Mapping[str, Span]) -> KeysView[str]:
    """Returns the ids of a span's ancestors, the nearest first."""
    found: dict[str, None] = {}
    while span.parent in by_id and span.parent not in found:
        span = by_id[span.parent or ""]
        found[span.id] = None
    return found.keys()
