"""This module turns the spans of one trace into a transcript."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, takewhile

from ...agent.dialects.base import text_of
from ...agent.ports import Message
from ...evidence.telemetry.span import Span
from ..shapes.endings import CUT_OFF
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
    by_id = _normalized_spans(spans)
    tools = list(filter(is_tool, by_id.values()))
    speaking = [span for span in by_id.values() if not is_tool(span) and has_output(span)]
    models = _without_repeats(_model_answers(speaking), by_id)
    if tools:
        hands_off = any("handoff" in span.name.lower() for span in by_id.values())
        tools = paired(tools, models, speaking, hands_off=hands_off)
        by_id |= _by_id(tools)
    unread = list(_unread(by_id, tools, speaking))
    if models and conventions.is_unfinished(models[-1].attributes):
        unread.append(CUT_OFF)
    if not (tools or models or unread):
        return None
    began = min(span.start for span in spans)
    ended = max(span.end for span in spans)
    return Transcript(
        name=spans[0].trace,
        messages=_messages(by_id, tools, models, speaking),
        seconds=ended - began,
        blind=any(map(_lacks_content, tools)),
        began=began,
        unread=unread,
    )


def _by_id(spans: Iterable[Span]) -> dict[str, Span]:
    return {span.id: span for span in spans}


def _normalized_spans(spans: Sequence[Span]) -> dict[str, Span]:
    """Returns the spans by id and in order of time, in one convention, with each call once and sub-agents nested."""
    in_order = sorted(restated(spans), key=lambda span: span.start)
    by_id = with_each_call_once(_by_id(in_order))
    return by_id | _by_id(_under_their_tools(by_id))


def _model_answers(speaking: Sequence[Span]) -> Sequence[Span]:
    """An agent's span repeats what its model said, so it counts only where no model's span has any output."""
    return [span for span in speaking if not is_agent(span)] or speaking


def _lacks_content(tool: Span) -> bool:
    return first_of(tool, ARGUMENTS) is None and first_of(tool, RESULTS) is None


def _messages(by_id: dict[str, Span], tools: list[Span], models: list[Span], speaking: list[Span]) -> list[Message]:
    within = _sub_agents(models, tools, by_id)
    own_tools = [span for span in tools if span.id not in within]
    turns: list[Span] = []
    for span in models:
        turns += message_by_message(span, () if span.id in within else own_tools)
    answer = list(closing_answer(models, speaking))
    ordered = sorted([*turns, *answer, *tools], key=_position)
    if tools:
        return list(_with_tool_spans(ordered, within))
    return list(_from_messages([*models, *answer]))


def _under_their_tools(by_id: Mapping[str, Span]) -> Iterator[Span]:
    """Some tracers put a sub-agent beside the tool that ran it. It ran during that call, on one of its arguments."""
    tools = list(filter(is_tool, by_id.values()))
    for model in filter(is_model, by_id.values()):
        above = [by_id[each] for each in ancestors(model, by_id)]
        running = [tool for tool in tools if tool.start < model.start and model.end <= tool.end]
        if not running or any(map(is_tool, above)):
            continue
        tool = _tool_that_gave_the_task(model, running)
        agent = next(filter(is_agent, above), None)
        if tool and agent and agent.id not in ancestors(tool, by_id):
            yield replace(agent, parent=tool.id)


def _tool_that_gave_the_task(model: Span, tools: Sequence[Span]) -> Span | None:
    """Returns the first tool that has the model's first user message among its arguments."""
    requests = [message.text for message in conventions.inputs(model.attributes) if message.role == "user"]
    if not requests:
        return None
    task = json.dumps(requests[0], ensure_ascii=False)
    return next((tool for tool in tools if task in call_in(tool).arguments), None)


def _without_repeats(models: Sequence[Span], by_id: Mapping[str, Span]) -> list[Span]:
    """A model span within another repeats it, unless a tool or another agent lies between them."""
    ids = {span.id for span in models}

    def repeats(span: Span) -> bool:
        around = (by_id[each] for each in ancestors(span, by_id))
        return next((each.id in ids for each in around if each.id in ids or is_tool(each) or is_agent(each)), False)

    return [span for span in models if not repeats(span)]


def _unread(by_id: Mapping[str, Span], tools: Sequence[Span], speaking: Sequence[Span]) -> Iterator[str]:
    """Yields what could hold a call and is not read: a tool's span in another convention, or a model's answer."""
    calls = set(_by_id(tools))
    calls_and_speaking = calls.union(_by_id(speaking))
    calls_and_answers = calls.union(_by_id(_model_answers(speaking)))
    tool_names = {first_of(span, NAMES) or span.name for span in tools}
    around_an_answer = set(chain.from_iterable(ancestors(span, by_id) for span in speaking))
    for span in by_id.values():
        if span.attributes.get(UNREAD):
            yield span.attributes[UNREAD]
        if span.id in calls_and_speaking:
            continue
        above = ancestors(span, by_id)
        is_answered = span.id in around_an_answer or not calls_and_answers.isdisjoint(above)
        if _may_be_another_tool(span, tool_names) and calls.isdisjoint(above):
            yield f"the span {span.name}"
        elif is_model(span) and not span.error and not is_answered:
            yield f"the answer of {span.name or 'a model'}, which was not recorded (is content capture off?)"
    for span in speaking:
        yield from conventions.outputs(span.attributes).unread


def _may_be_another_tool(span: Span, tool_names: Collection[str]) -> bool:
    """Returns whether a span looks like a tool's, and is neither an agent's nor a repeat of a tool that was read."""
    if is_agent(span) or first_of(span, NAMES) in (MERGED, *tool_names):
        return False
    return is_like_a_tool(span)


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
            message = span.attributes[SAYS]
            if message is None:
                yield from tracker.new_in(span)
            turn = message and message.text
            closing = []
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
