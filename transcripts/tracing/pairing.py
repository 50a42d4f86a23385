"""Pairs the calls that a model asked for with the spans of the tools that ran. Each fills in what the other lacks."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...agent.dialects.base import Json, arguments_of
from ...agent.ports import ToolCall
from ...evidence.handoffs import agent_name
from ...evidence.telemetry.span import Span
from . import conventions
from .span_kinds import ARGUMENTS, NAMES, RESULTS, first_of
from .tracers import OPERATION, UNREAD

HANDOFF = re.compile(r"handoff to (.+)")
"""OpenInference's span for a hand-off. Its input is the name of the agent that hands off, and not the model's."""
NEVER_RAN = "seatrial.never_ran"
"""Marks a span that stands for a call which the trace shows only as the model's request."""
FITS: tuple[Callable[[ToolCall, ToolCall], bool], ...] = (
    lambda ran, asked: (ran.id, ran.name) == (asked.id, asked.name),
    lambda ran, asked: ran.name == asked.name and fields_in(ran) == fields_in(asked),
    lambda ran, asked: ran.name == asked.name,
    lambda ran, asked: ran.id == asked.id or asked.name.endswith(f"_{ran.name}") or asked.name in _words(ran.name),
)
"""How a span is recognised as a call's, the surest way first. Either name may have a namespace that the other lacks."""


def call_in(span: Span) -> ToolCall:
    name = first_of(span, NAMES)
    if name is None and (handoff := HANDOFF.fullmatch(span.name)):
        return ToolCall(id=span.id, name=f"transfer_to_{agent_name(handoff[1])}", arguments="{}")
    arguments = arguments_of(first_of(span, ARGUMENTS) or {})
    return ToolCall(id=span.id, name=name or span.name.removeprefix("execute_tool").strip(), arguments=arguments)


def paired(tools: Sequence[Span], models: Sequence[Span], repeats: Sequence[Span], *, hands_off: bool) -> list[Span]:
    """Returns the tools' spans, and one more for each call that has none.

    `repeats` should say only what `models` do. `hands_off` tells whether some other span shows a hand-off.
    """
    asked = _asked(models)
    names = {call.name for call in asked}
    asked |= {call: span for call, span in _asked(repeats).items() if call.name not in names}
    ran = {
        span.id: call_in(span).model_copy(update={"id": str(span.attributes.get("gen_ai.tool.call.id"))})
        for span in tools
    }
    found: dict[str, ToolCall] = {}
    for fits in FITS:
        for span_id in [each for each in ran if each not in found]:
            if call := next((call for call in asked if fits(ran[span_id], call)), None):
                found[span_id] = call
                del asked[call]
    missing = (_in_place_of(call, model, f"{model.id}/{i}", hands_off) for i, (call, model) in enumerate(asked.items()))
    return [*(_completed(span, found.get(span.id)) for span in tools), *missing]


def _asked(models: Sequence[Span]) -> dict[ToolCall, Span]:
    said = ((message, span) for span in models for message in conventions.outputs(span.attributes).messages)
    return {call: span for message, span in said for call in message.calls}


def _completed(span: Span, asked: ToolCall | None) -> Span:
    """A tracer may hide a tool's arguments, cut them, wrap them or leave them unnamed. The model's are used then."""
    attributes, own = span.attributes, call_in(span)
    if asked is None:
        hidden = first_of(span, ARGUMENTS) is None and first_of(span, RESULTS) is not None
        return replace(span, attributes={UNREAD: f"the arguments of {own.name}"} | attributes) if hidden else span
    if not own.name:
        attributes = attributes | {NAMES[0]: asked.name}
        span = replace(span, attributes=attributes)
    if HANDOFF.fullmatch(span.name) or (UNREAD not in attributes and fields_in(own).keys() & fields_in(asked).keys()):
        return span
    kept = {key: value for key, value in attributes.items() if key != UNREAD}
    return replace(span, attributes=kept | {ARGUMENTS[0]: asked.arguments})


def _in_place_of(call: ToolCall, model: Span, span_id: str, hands_off: bool) -> Span:
    """A hand-off is asked for as a call, but most tracers give it no tool's span."""
    attributes: Json = {OPERATION: "execute_tool", NAMES[0]: call.name, ARGUMENTS[0]: call.arguments}
    attributes["seatrial.seq"] = model.attributes.get("seatrial.seq", 0)
    if not (call.name.startswith("transfer_to_") and (hands_off or not fields_in(call))):
        attributes |= {NEVER_RAN: True, UNREAD: f"a call to {call.name} that has no span"}
    return replace(model, id=span_id, attributes=attributes, error=None)


def fields_in(call: ToolCall) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := json.loads(call.arguments), dict):
            return fields
    return {}


def _words(name: str) -> list[str]:
    return re.split(r"__|[\s./:]", name)
