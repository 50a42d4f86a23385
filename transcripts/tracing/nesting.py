"""Untangles spans that lie within others: one call that several layers traced, and a span around a whole agent."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf, nextafter

from ...agent.ports import Message
from ...evidence.telemetry.span import Span
from . import conventions
from .pairing import call_in, fields_in
from .span_kinds import ARGUMENTS, RESULTS, ancestors, first_of, is_agent, is_model, is_tool

MCP_METHOD = "mcp.method.name"
SAYS = "seatrial.says"
"""On a span that stands for one moment of a longer one, the message of that moment, or None at its start."""


def with_each_call_once(by_id: Mapping[str, Span]) -> dict[str, Span]:
    """Leaves one span for a call that a framework, an MCP client and an MCP server may each have traced.

    A span that repeats another loses its attributes, and stays only as the parent of its children.
    """
    spans = dict(by_id)
    tools = [span for span in by_id.values() if is_tool(span)]
    inner: defaultdict[str, list[str]] = defaultdict(list)
    for span in tools:
        outer = _tool_above(span, by_id) or _tool_around(span, tools)
        if outer and _is_same_call(outer, span):
            inner[outer.id].append(span.id)

    def fold(outer: str) -> list[str]:
        """Returns the spans that are left of this one and those within it. There are several if it tried again."""
        tries = [each for child in inner.get(outer, ()) for each in fold(child)]
        if not tries:
            return [outer]
        *earlier, last = tries
        for each in earlier:
            asked = {key: value for key, value in spans[outer].attributes.items() if key not in RESULTS}
            spans[each] = replace(spans[each], attributes=spans[each].attributes | asked, name=spans[outer].name)
        merged = _merged(spans[outer], spans[last])
        spans[outer] = replace(merged, start=spans[last].start) if earlier else merged
        spans[last] = replace(spans[last], attributes={}, name="")
        return [*earlier, outer]

    repeats = {each for children in inner.values() for each in children}
    for outermost in inner.keys() - repeats:
        fold(outermost)
    return spans


def _tool_above(span: Span, by_id: Mapping[str, Span]) -> Span | None:
    """Returns the tool's span that this one lies under, unless a model or an agent chose the call in between."""
    for parent in map(by_id.__getitem__, ancestors(span, by_id)):
        if is_tool(parent):
            return parent
        if is_model(parent) or is_agent(parent):
            break
    return None


def _tool_around(span: Span, tools: Sequence[Span]) -> Span | None:
    """An MCP session that outlives its calls can give their spans another parent. Only the times then pair them."""
    if MCP_METHOD not in span.attributes:
        return None
    during = (tool for tool in reversed(tools) if tool.start <= span.start and span.end <= tool.end)
    return next((tool for tool in during if MCP_METHOD not in tool.attributes and _is_same_call(tool, span)), None)


def _is_same_call(outer: Span, inner: Span) -> bool:
    """A framework may put the server's name before the tool's, and either layer may add or hide arguments."""
    asked, made = call_in(outer), call_in(inner)
    has_a_prefix = MCP_METHOD in inner.attributes and re.search(rf"[_./:-]{re.escape(made.name)}$", asked.name)
    if asked.name != made.name and not has_a_prefix:
        return False
    given, received = fields_in(asked), fields_in(made)
    return all(str(given[name]) == str(received[name]) for name in given.keys() & received.keys())


def _merged(outer: Span, inner: Span) -> Span:
    """The outer span says what the agent asked and saw. The inner one fills in what that leaves out."""
    attributes = dict(outer.attributes)
    for keys in (ARGUMENTS, RESULTS):
        if first_of(outer, keys) is None and first_of(inner, keys) is not None:
            attributes[keys[0]] = first_of(inner, keys)
    error = outer.error or (inner.error if first_of(outer, RESULTS) is None else None)
    return replace(outer, attributes=attributes, error=error)


def message_by_message(span: Span, tools: Sequence[Span]) -> Iterator[Span]:
    """Yields a span for each message of one during which tools ran, timed to fall in its place among them."""
    during = sorted(tool.start for tool in tools if span.start <= tool.start < span.end and tool.end <= span.end)
    messages = [message for message in conventions.outputs(span.attributes).messages if message.role == "assistant"]
    if not during or "seatrial.seq" in span.attributes:
        yield span
        return
    yield _moment(span, None, span.start)
    for message in messages:
        asks_later = message.calls or any(later.calls for later in messages[messages.index(message) :])
        at = max(span.start, nextafter(during[0], -inf)) if during and asks_later else span.end
        yield _moment(span, message, at)
        during = during[len(message.calls) :]


def closing_answer(models: Sequence[Span], speaking: Sequence[Span]) -> Iterator[Span]:
    """Yields the answer on an agent's span, where the spans of its model end without one."""
    agents = [span for span in speaking if is_agent(span) and span not in models]
    if not agents or not models:
        return
    agent, model = max(agents, key=lambda span: span.end), max(models, key=lambda span: span.end)
    answer, said = _last_message(agent), _last_message(model)
    if agent.end >= model.end and answer.text and not answer.calls and (said.calls or not said.text):
        parts = [{"role": "assistant", "parts": [{"type": "text", "content": answer.text}]}]
        seq = {"seatrial.seq": inf}
        yield replace(agent, start=agent.end, attributes={"gen_ai.output.messages": json.dumps(parts), **seq})


def _last_message(span: Span) -> Message:
    return next(reversed(conventions.outputs(span.attributes).messages), Message(role="assistant"))


def _moment(span: Span, message: Message | None, at: float) -> Span:
    inputs = span.attributes if message is None else {}
    return replace(span, start=at, attributes={**inputs, SAYS: message})
