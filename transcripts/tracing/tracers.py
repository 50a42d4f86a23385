"""Restates the spans of tracing libraries, and GenAI's log events, in the GenAI conventions' span attributes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from ...agent.dialects.base import Json, text_of
from ...evidence.telemetry.span import Span
from ..shapes.layout import decoded
from ..shapes.libraries import langchain_message
from .conventions import ADK
from .spans import LOG_BODY, LOG_EVENT

OPERATION, INPUT, OUTPUT = "gen_ai.operation.name", "gen_ai.input.messages", "gen_ai.output.messages"
UNREAD = "seatrial.unread"
"""This attribute says what could not be restated."""
OPENS_JSON = re.compile(r'\s*(\[\s*)*\{\s*"')


class Tracer(NamedTuple):
    """The attributes in which a library says what a span is, and what went in and came out."""

    kind: str
    tool: str
    models: tuple[str, ...]
    name: str
    input: str
    output: str


VERCEL = Tracer("ai.operationId", "ai.toolcall", (), "ai.toolCall.name", "ai.toolCall.args", "ai.toolCall.result")
TRACERS = (
    VERCEL,
    Tracer(
        "langfuse.observation.type", "tool", ("generation",),
        "", "langfuse.observation.input", "langfuse.observation.output",
    ),
    Tracer("langsmith.span.kind", "tool", ("llm",), "gen_ai.tool.name", "gen_ai.prompt", "gen_ai.completion"),
    Tracer(
        "traceloop.span.kind", "tool", (), "traceloop.entity.name", "traceloop.entity.input", "traceloop.entity.output"
    ),
)  # fmt: skip
VERCEL_REPLY = ("ai.response.text", "ai.response.object", "ai.response.toolCalls")
VERCEL_STEPS = (".doGenerate", ".doStream")
MESSAGES = (INPUT, OUTPUT, f"{ADK}.llm_request", f"{ADK}.llm_response", "ai.prompt.messages", "ai.response.toolCalls")
"""The attributes that hold messages as JSON."""


def is_restated(span: Span) -> bool:
    """Whether `restated` makes a tool call or a model's answer of a span. It parses none of the span's content."""
    traced = any(_kind(span, tracer) in (tracer.tool, *tracer.models) for tracer in TRACERS)
    return traced or _is_vercels_model(span) or LOG_EVENT in span.attributes


def restated(spans: Iterable[Span]) -> list[Span]:
    """A log event is folded into the span that it belongs to, unless that is missing or has made several requests."""
    by_id: dict[str, Span] = {}
    events: defaultdict[str, dict[str, Span]] = defaultdict(dict)
    for span in sorted(spans, key=lambda span: span.start):
        if LOG_EVENT in span.attributes:
            events[span.parent or span.id][span.id] = span
        else:
            by_id[span.id] = _restated(span)
    for owner, logged in events.items():
        requests = _requests(logged.values())
        if len(requests) == 1 and owner in by_id:
            by_id[owner] = replace(by_id[owner], attributes=_from_events(requests[0]) | by_id[owner].attributes)
        else:
            by_id |= {each[0].id: replace(each[0], attributes=_from_events(each)) for each in requests}
    return [_without_cut(span, MESSAGES) for span in by_id.values()]


def _without_cut(span: Span, keys: Iterable[str]) -> Span:
    """Takes out the JSON that a limit on the length of attributes has cut short, so that the rest can be judged."""
    texts = ((key, text) for key in keys if isinstance(text := span.attributes.get(key), str))
    if not (cut := [key for key, text in texts if OPENS_JSON.match(text) and decoded(text) is text]):
        return span
    kept = {key: value for key, value in span.attributes.items() if key not in cut}
    return replace(span, attributes=kept | {UNREAD: f"{cut[0]}, which is cut short"})


def _is_vercels_model(span: Span) -> bool:
    step = str(span.attributes.get(VERCEL.kind)).endswith(VERCEL_STEPS)
    return step or any(key in span.attributes for key in VERCEL_REPLY)


def _kind(span: Span, tracer: Tracer) -> str:
    return str(span.attributes.get(tracer.kind)).lower()


def _restated(span: Span) -> Span:
    added: Json = {}
    if span.attributes.get("langfuse.observation.level") == "ERROR":
        span = replace(span, error=span.error or span.attributes.get("langfuse.observation.status_message") or "error")
    if _is_vercels_model(span):
        span = _without_cut(span, MESSAGES)
        added = _vercel_step(span.attributes)
    for tracer in TRACERS:
        if _kind(span, tracer) == tracer.tool:
            return _tool(_without_cut(span, [tracer.input]), tracer)
        if _kind(span, tracer) in tracer.models:
            span = _without_cut(span, (tracer.input, tracer.output))
            shown, said = (decoded(span.attributes.get(key)) for key in (tracer.input, tracer.output))
            added = {OPERATION: "chat"}
            if said:
                answer = [{"role": "assistant", "content": said}] if isinstance(said, str) else said
                added |= {INPUT: _shown(shown), OUTPUT: answer}
    return replace(span, attributes=added | span.attributes) if added else span


def _tool(span: Span, tracer: Tracer) -> Span:
    attributes = span.attributes
    arguments, result, error = decoded(attributes.get(tracer.input)), decoded(attributes.get(tracer.output)), span.error
    # OpenLLMetry calls the span of the tool `refund` "refund.tool".
    name = attributes.get(tracer.name) or attributes.get("gen_ai.tool.name") or span.name.removesuffix(".tool")
    added = {OPERATION: "execute_tool", "gen_ai.tool.name": name}
    # All but Vercel's trace a Python function, and wrap what it was given and what it returned.
    if tracer is not VERCEL:
        match arguments:
            case {"input_str": text}:
                arguments = arguments.get("inputs") or {"input": text}
            case {"args": positional, "kwargs": named}:
                arguments = named
                if positional:
                    added[UNREAD] = f"the unnamed arguments of {name}"
        match result:
            case {"output": inner, **others} if others.keys() <= {"kwargs"}:
                result = inner
    if message := langchain_message(result):
        result = message["content"]
        error = error or (text_of(result) or "error" if message.get("status") == "error" else None)
    found = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    return replace(span, attributes=attributes | added | {k: v for k, v in found.items() if v is not None}, error=error)


def _shown(prompt: Any) -> list[Json]:
    """Returns the messages of a traced prompt. Langfuse lists the tools' definitions among them."""
    match prompt:
        case {"messages": inner} | {"input": inner} | {"contents": inner} | [list(inner)]:
            return _shown(inner)
        case list(items):
            return [item for item in items if item.get("role") != "tool" or not isinstance(item.get("content"), dict)]
    return [{"role": "user", "content": text_of(prompt)}] if prompt else []


def _vercel_step(attributes: Json) -> Json:
    text, whole, calls = (attributes.get(key) for key in VERCEL_REPLY)
    parts = [{"type": "text", "text": text or whole or ""}, *({**c, "type": "tool-call"} for c in decoded(calls) or ())]
    added: Json = {OPERATION: "chat" if str(attributes.get(VERCEL.kind)).endswith(VERCEL_STEPS) else "invoke_agent"}
    if any(key in attributes for key in VERCEL_REPLY):
        added[INPUT] = _shown(decoded(attributes.get("ai.prompt.messages")))
        added[OUTPUT] = [{"role": "assistant", "parts": parts}]
    return added


def _requests(events: Iterable[Span]) -> list[list[Span]]:
    """Groups one span's events by request. After an answer, only a further choice belongs to the same request."""
    requests: list[list[Span]] = []
    answered = True
    for event in events:
        is_choice, body = event.attributes[LOG_EVENT] == "gen_ai.choice", decoded(event.attributes.get(LOG_BODY))
        speaks = is_choice or OUTPUT in event.attributes
        opens = speaks or event.attributes[LOG_EVENT].endswith(".message")
        further = is_choice and isinstance(body, dict) and body.get("index")
        if not requests or (answered and opens and not further):
            requests.append([])
            answered = False
        requests[-1].append(event)
        answered = answered or speaks
    return requests


def _from_events(events: list[Span]) -> Json:
    """The conventions have had an event for each message, and now have one with the attributes of a span."""
    found: Json = {}
    shown, choices = [], []
    for event in events:
        name, body = event.attributes[LOG_EVENT], decoded(event.attributes.get(LOG_BODY)) or {}
        if not isinstance(body, dict) and name.endswith((".choice", ".message")):
            found[UNREAD] = f"a {name} event whose body is no JSON object"
        elif name == "gen_ai.choice":
            choices.append({"message": body.get("message") or {}})
        elif name.endswith(".message"):
            shown.append({**body, "role": name.split(".")[1], "tool_call_id": body.get("id")})
        else:
            found |= {key: value for key, value in event.attributes.items() if key.startswith("gen_ai.")}
    if _lack_content(shown, choices):
        found[UNREAD] = "events that were written without their content"
    if shown:
        found |= {OPERATION: "chat", INPUT: shown}
    if choices:
        found[OUTPUT] = {"choices": choices}
    return found


def _lack_content(shown: list[Json], choices: list[Json]) -> bool:
    """Returns whether a user's message has no text, or a call no arguments."""
    for message in shown:
        if message["role"] == "user" and not message.get("content"):
            return True
    for choice in choices:
        for call in choice["message"].get("tool_calls") or ():
            if "arguments" not in call.get("function", {}):
                return True
    return False
