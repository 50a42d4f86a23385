"""This module turns the spans of one trace into a transcript."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from ...agent.dialects.base import text_of
from ...agent.ports import Message
from ...evidence.telemetry.span import Span
from ..transcript import Transcript
from . import conventions
from .nesting import SAYS, closing_answer, message_by_message, with_each_call_once
from .pairing import NEVER_RAN, call_in, paired
from .span_kinds import (
    ARGUMENTS,
    MERGED,
    NAMES,
    RESULTS,
    ancestors,
    awaits_content,
    first_of,
    has_output,
    is_agent,
    is_like_a_tool,
    is_model,
    is_tool,
    shows_an_agent,
)
from .tracers import UNREAD, restated

__all__ = ["awaits_content", "read_trace", "shows_an_agent"]


def read_trace(spans: Sequence[Span]) -> Transcript | None:
    """Returns the transcript of a trace, or None if the trace holds nothing of an agent's."""
    by_id = {span.id: span for span in sorted(restated(spans), key=lambda span: span.start)}
    by_id = with_each_call_once(by_id)
    by_id |= {span.id: span for span in _under_their_tools(by_id)}
    tools = [span for span in by_id.values() if is_tool(span)]
    speaking = [span for span in by_id.values() if not is_tool(span) and has_output(span)]
    models = _without_repeats([span for span in speaking if not is_agent(span)] or speaking, by_id)
    if tools:
        hands_off = any("handoff" in span.name.lower() for span in by_id.values())
        tools = paired(tools, models, speaking, hands_off=hands_off)
        by_id |= {span.id: span for span in tools}
    unread = list(_unread(by_id, tools, speaking))
    if not (tools or models or unread):
        return None
    within = _sub_agents(models, tools, by_id)
    own_tools = [span for span in tools if span.id not in within]
    turns = [part for span in models for part in message_by_message(span, () if span.id in within else own_tools)]
    answer = list(closing_answer(models, speaking))
    ordered = sorted([*turns, *answer, *tools], key=_position)
    return Transcript(
        name=spans[0].trace,
        messages=list(_with_tool_spans(ordered, within) if tools else _from_messages([*models, *answer])),
        seconds=max(span.end for span in spans) - min(span.start for span in spans),
        blind=any(first_of(span, ARGUMENTS) is None and first_of(span, RESULTS) is None for span in tools),
        began=min(span.start for span in spans),
        unread=unread,
    )


def _under_their_tools(by_id: Mapping[str, Span]) -> Iterator[Span]:
    """Some tracers put a sub-agent beside the tool that ran it. It ran during that call, on one of its arguments."""
    tools = [span for span in by_id.values() if is_tool(span)]
    for span in (span for span in by_id.values() if is_model(span)):
        above = ancestors(span, by_id)
        during = [tool for tool in tools if tool.start < span.start and span.end <= tool.end]
        if during and not any(is_tool(by_id[each]) for each in above):
            told = (
                json.dumps(m.text, ensure_ascii=False) for m in conventions.inputs(span.attributes) if m.role == "user"
            )
            task, agent = next(told, None), next((by_id[each] for each in above if is_agent(by_id[each])), None)
            tool = next((tool for tool in during if task and task in call_in(tool).arguments), None)
            if tool and agent and agent.id not in ancestors(tool, by_id):
                yield replace(agent, parent=tool.id)


def _without_repeats(models: Sequence[Span], by_id: Mapping[str, Span]) -> list[Span]:
    """A model span within another repeats it, unless a tool or another agent lies between them."""
    ids = {span.id for span in models}

    def repeats(span: Span) -> bool:
        around = (by_id[each] for each in ancestors(span, by_id))
        return next((each.id in ids for each in around if each.id in ids or is_tool(each) or is_agent(each)), False)

    return [span for span in models if not repeats(span)]


def _unread(by_id: Mapping[str, Span], tools: Sequence[Span], speaking: Sequence[Span]) -> Iterator[str]:
    """Yields what could hold a call and is not read: a tool's span in another convention, or a model's answer."""
    calls, ran = {span.id for span in tools}, {first_of(span, NAMES) or span.name for span in tools}
    answers = {span.id for span in speaking if not is_agent(span)} or {span.id for span in speaking}
    known, answered = calls | {span.id for span in speaking}, {a for s in speaking for a in ancestors(s, by_id)}
    for span in by_id.values():
        yield from filter(None, [span.attributes.get(UNREAD)])
        if span.id in known:
            continue
        above = ancestors(span, by_id)
        repeated = first_of(span, NAMES) in (MERGED, *ran) or is_agent(span)
        if is_like_a_tool(span) and not repeated and not calls & above:
            yield f"the span {span.name}"
        elif is_model(span) and not (span.error or span.id in answered or (answers | calls) & above):
            yield f"the answer of {span.name or 'a model'}, which was not recorded (is content capture off?)"
    for span in speaking:
        yield from conventions.outputs(span.attributes).unread


def _sub_agents(models: Sequence[Span], tools: Sequence[Span], by_id: dict[str, Span]) -> dict[str, str]:
    """Returns, for each span of a sub-agent, the tool's span in which that agent ran."""

    def nearest(span: Span, among: Collection[str]) -> str | None:
        return next((each for each in ancestors(span, by_id) if each in among), None)

    calls = {span.id for span in tools}
    agents = {agent for span in models if (agent := nearest(span, calls))}
    return {span.id: agent for span in (*models, *tools) if agents and (agent := nearest(span, agents))}


def _position(span: Span) -> tuple[float, float]:
    return float(span.attributes.get("seatrial.seq", 0)), span.start


def _with_tool_spans(spans: Sequence[Span], within: Mapping[str, str]) -> Iterator[Message]:
    """Yields a trace's messages. Tool spans say what was called, and model spans which calls were chosen together."""
    tracker, turn = _InputTracker(), None
    asked: list[Span] = []
    closing: list[Message] = []
    delegated: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        # A sub-agent's turns come before the results of the turn that called it, which it cannot have seen.
        if agent := within.get(span.id):
            if is_tool(span):
                delegated[agent].append(span)
            else:
                yield from _turn(None, delegated.pop(agent, ()))
            continue
        if not is_tool(span) or turn is None:
            yield from _last_turns(delegated)
            yield from _turn(turn, asked)
            asked = []
        if is_tool(span):
            asked.append(span)
        elif SAYS in span.attributes:
            yield from closing
            yield from tracker.new_in(span) if span.attributes[SAYS] is None else ()
            turn, closing = span.attributes[SAYS] and span.attributes[SAYS].text, []
        else:
            yield from closing
            yield from tracker.new_in(span)
            first, *later = conventions.outputs(span.attributes).messages or [Message(role="assistant")]
            turn = first.text
            closing = [Message(role="assistant", text=message.text) for message in later if message.text]
    yield from _last_turns(delegated)
    yield from _turn(turn, asked)
    yield from closing


def _last_turns(delegated: dict[str, list[Span]]) -> Iterator[Message]:
    for agent in list(delegated):
        yield from _turn(None, delegated.pop(agent))


def _turn(text: str | None, tools: Sequence[Span]) -> Iterator[Message]:
    if text or tools:
        yield Message(role="assistant", text=text or "", calls=tuple(map(call_in, tools)))
    for span in (span for span in tools if NEVER_RAN not in span.attributes):
        result = span.error or first_of(span, RESULTS)
        text = f"(unrecorded result of {span.id})" if result is None else text_of(result)
        yield Message(role="tool", text=text, call_id=span.id, failed=span.error is not None)


def _from_messages(steps: Sequence[Span]) -> Iterator[Message]:
    tracker, waiting = _InputTracker(), set[str | None]()
    for span in steps:
        # Ids may repeat, so only the results after the model's last turn are new.
        newest = takewhile(lambda message: message.role != "assistant", reversed(conventions.inputs(span.attributes)))
        yield from reversed([m for m in newest if m.role == "tool" and m.call_id in waiting])
        yield from tracker.new_in(span)
        yield from (said := conventions.outputs(span.attributes).messages)
        waiting = {call.id for message in said for call in message.calls}


class _InputTracker:
    """A filter that picks the new messages out of each model span, which repeats the conversation so far."""

    def __init__(self) -> None:
        self._latest: list[str] | None = None

    def new_in(self, span: Span) -> list[Message]:
        shown = conventions.inputs(span.attributes)
        known, self._latest = self._latest, [message.text for message in shown if message.role == "user"]
        if known is None:
            return shown
        return shown[-1:] if shown and shown[-1].role == "user" and self._latest != known else []
