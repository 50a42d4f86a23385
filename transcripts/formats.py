"""Tell which format a record is in, by its shape, and read it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..agent.dialects.base import Json
from ..agent.ports import Message
from ..common.errors import SHAPE_ERRORS
from ..common.values import brief, is_number
from ..evidence.plugins import PluginError
from ..evidence.telemetry.span import Span
from .conversations import LISTS, read_items, read_response
from .files import Placed, values_in
from .log_formats import LOG_FORMATS, LogRecord, recognised
from .programs import gemini_cli
from .programs.coding_agents import SessionLogs
from .shapes import adk
from .shapes.endings import CUT_OFF, is_cut_off
from .shapes.fences import with_fenced_calls
from .shapes.layout import USUAL, LogLayout, at, decoded, rewritten
from .shapes.libraries import is_from_a_library
from .shapes.requests import lists_of_messages, reply_in, responses_request, why_it_failed, with_chains_joined
from .shapes.spellings import is_notice, is_wrapped
from .sizes import CONVERSATION, values_within_limit
from .tracing.spans import holds_spans, spans_in
from .tracing.traces import read_trace
from .transcript import Transcript, Unreadable, tools_in
from .unread import stray_calls

OPEN_TRACES = 1000
"""A trace is taken to be complete once this many others have had spans after its last."""
EARLIER_SPANS = "this trace's earlier spans, which were judged apart (sort the file by trace)"
FORMATS = (
    "audit reads the messages of OpenAI, Anthropic, Gemini, Bedrock, LangChain, pydantic-ai and the Vercel AI SDK, "
    "the logs of Claude Code, Codex, Gemini CLI, Google ADK, Inspect, tau-bench and tau2-bench, and traces from "
    "OpenTelemetry, Langfuse and LangSmith; rules can describe any other shape under `log`"
)

Read = Transcript | Unreadable


def read_transcripts(path: Path, name: str, layout: LogLayout | None = None) -> Iterator[Read]:
    """Yields each transcript in a file, or why it is unreadable. `name` is for those with no id of their own."""
    reads = transcripts_in(values_within_limit(path), str(path), name, layout)
    if first := next(reads, None):
        yield from chain([first], reads)
    elif next(values_in(path), None):
        yield Unreadable(str(path), f"nothing in it is a message, a model's answer or a tool call; {FORMATS}")
    else:
        yield Unreadable(str(path), "it is empty, so there is no transcript in it to judge")


class _Assembly:
    """Puts together the transcripts that take many lines of a file. A damaged line may have been any open one's."""

    def __init__(self, path: str, name: str, layout: LogLayout) -> None:
        self._path, self._name, self._layout = path, name, layout
        self._loose: dict[str, list[Json]] = {}
        self._conversation = ""
        self._sessions = SessionLogs()
        self._traces: dict[str, list[Span]] = {}
        self._damage: str | None = None
        self._damage_near: dict[str, str] = {}
        """For each trace, a damaged line that came while it was open, or that may have been its first."""
        self._traces_since_damage = 0
        self._closed: set[int] = set()
        """The hash of each trace's id that was taken to be complete."""

    def take(self, place: str, value: Any, name: str) -> Iterator[Read]:
        """Yields what a value completes. `name` is for a value that is a whole record, and has no id."""
        if self._layout.format or at(value, self._layout.messages) is not None:
            yield from self._whole(place, value, name)
        elif is_notice(value):
            return
        elif self._is_loose(value):
            names = (at(value, path) for path in (self._layout.id, *CONVERSATION))
            self._conversation = next((str(each) for each in names if each), self._conversation)
            # Instructions that come first may name no conversation.
            self._loose.setdefault(self._conversation, self._loose.pop("", [])).append(value)
        elif holds_spans(value):
            try:
                for span in spans_in(value):
                    self._add(span)
            except SHAPE_ERRORS as error:
                yield self.damaged(Unreadable.because(place, error))
            while len(self._traces) > OPEN_TRACES:
                yield from self._close(next(iter(self._traces)))
        elif not self._sessions.take(value):
            yield from self._whole(place, value, name)

    def _is_loose(self, value: Any) -> bool:
        if not isinstance(value, dict) or self._sessions.claims(value) or gemini_cli.opens_a_log(value):
            return False
        is_as_described = any(at(value, path) is not None for path in (self._layout.role, self._layout.tool))
        if is_as_described and not self._layout.messages and "messages" not in value:
            return True
        return _is_message(value, among_messages=bool(self._loose))

    def _whole(self, place: str, value: Any, name: str) -> Iterator[Read]:
        for read in _records(place, value, name, self._layout):
            yield self.damaged(read) if isinstance(read, Unreadable) else read

    def damaged(self, line: Unreadable) -> Unreadable:
        self._damage, self._traces_since_damage = line.place, 0
        self._damage_near |= dict.fromkeys(self._traces, line.place)
        return line

    def rest(self) -> Iterator[Read]:
        """Yields what is still open at the end of the file."""
        place, only = self._path, len(self._loose) == 1
        listed = (
            _records(place, messages, self._name if only else key, self._layout)
            for key, messages in self._loose.items()
        )
        for read in chain(self._sessions.transcripts(place, self._name), *listed):
            yield _lacking(self._damage, read)
        for trace in list(self._traces):
            yield from self._close(trace)

    def _add(self, span: Span) -> None:
        if self._damage and span.trace not in self._traces and self._traces_since_damage < OPEN_TRACES:
            self._traces_since_damage += 1
            self._damage_near[span.trace] = self._damage
        self._traces[span.trace] = self._traces.pop(span.trace, [])
        self._traces[span.trace].append(span)

    def _close(self, trace: str) -> Iterator[Read]:
        damage = self._damage_near.pop(trace, None)
        is_late = hash(trace) in self._closed
        self._closed.add(hash(trace))
        try:
            read = read_trace(self._traces.pop(trace))
            if read and is_late:
                read = replace(read, unread=[*read.unread, EARLIER_SPANS])
            if read:
                yield _lacking(damage, read)
        except SHAPE_ERRORS as error:
            yield Unreadable.because(f"{self._path}: trace {trace}", error)


def transcripts_in(
    values: Iterable[Placed | Unreadable], source: str, name: str, layout: LogLayout | None = None
) -> Iterator[Read]:
    """Yields each transcript in the JSON values of a file or a request, which messages call `source`."""
    layout = layout or USUAL
    if layout.format:
        LOG_FORMATS.versions([layout.format])
    else:
        values = with_chains_joined(values)
    for read in _assembled(values, _Assembly(source, name, layout), name):
        yield with_fenced_calls(read, layout.fenced) if layout.fenced and isinstance(read, Transcript) else read


def _assembled(values: Iterable[Placed | Unreadable], assembly: _Assembly, name: str) -> Iterator[Read]:
    for number, found in enumerate(values, 1):
        if isinstance(found, Unreadable):
            yield assembly.damaged(found)
        else:
            yield from assembly.take(*found, name if number == 1 else f"{name}#{number}")
    yield from assembly.rest()


def _lacking(damage: str | None, read: Read) -> Read:
    if damage is None or isinstance(read, Unreadable):
        return read
    return replace(read, unread=[*read.unread, f"{damage}, which could not be read"])


def _is_message(value: Any, *, among_messages: bool) -> bool:
    """Returns whether a value is one message or item of a conversation, as opposed to a whole record."""
    if not isinstance(value, dict):
        return False
    item = "type" in value and not value.keys() & {"messages", "request", "traj"} and not holds_spans(value)
    return (
        "role" in value
        or is_from_a_library(value)
        or is_wrapped(value)
        or adk.is_event(value)
        or (item and (among_messages or str(value["type"]).startswith("function_call")))
    )


def _records(place: str, value: Any, name: str, layout: LogLayout) -> Iterator[Read]:
    # A plug-in is given the whole value, whose `samples` may be anything.
    is_for_a_plugin = layout.format is not None and layout.format not in LOG_FORMATS.own
    held = None if is_for_a_plugin else _key_of_records(value)
    for i, record in enumerate(value[held] if held else [value]):
        try:
            yield _record(record, value if held else None, name, layout)
        except (PluginError, *SHAPE_ERRORS) as error:
            yield Unreadable.because(f"{place}: {held}[{i}]" if held else place, error)


def _key_of_records(value: Any) -> str | None:
    """Returns the key under which a benchmark's file lists its records, if this is such a file."""
    if not isinstance(value, dict):
        return None
    # An empty list would make the value vanish, although it may be a conversation itself.
    return next((key for key in ("simulations", "samples") if isinstance(value.get(key), list) and value[key]), None)


def _record(record: Any, holder: Json | None, name: str, layout: LogLayout) -> Transcript:
    if layout.format:
        return LOG_FORMATS[layout.format].read(LogRecord(record, name, holder))
    if isinstance(record, list):
        record, layout = {"messages": record}, layout.model_copy(update={"messages": None})
    if not isinstance(record, dict):
        raise ValueError(f"it is no object and no list; {FORMATS}")
    log_format = None if layout.messages else recognised(record)
    if log_format:
        return log_format.read(LogRecord(record, name, holder))
    return _conversation(record, name, layout)


def _messages_in(record: Json, layout: LogLayout) -> tuple[str, Json, Any]:
    """Returns where a record has its messages, the request's body that holds them, and the messages."""
    if layout.messages:
        if at(record, layout.messages) is None:
            raise ValueError(f"it has no `{layout.messages}`, which the rules give under log.messages")
        holder = at(record, layout.messages.rpartition(".")[0])
        return layout.messages, holder if isinstance(holder, dict) else record, decoded(at(record, layout.messages))
    if request := responses_request(record):
        return "input", request, request["input"]
    body = record["request"] if isinstance(record.get("request"), dict) else record
    key = next((key for key in LISTS if key in body), None)
    found = [] if key and isinstance(body[key], list) else list(lists_of_messages(record))
    if len(found) > 1:
        paths = brief(", ".join(path for path, _, _ in found), 80)
        raise ValueError(f"it has messages under each of {paths}; name one in the rules, under log.messages")
    if found:
        return found[0]
    if key is None:
        raise ValueError(f"it has {brief(', '.join(body), 80) or 'no field'}, but no `messages`; {FORMATS}")
    return key, body, body[key]


def _conversation(record: Json, name: str, layout: LogLayout) -> Transcript:
    """Reads a transcript from a model request's body, and from the response if the record has one."""
    key, body, items = _messages_in(record, layout)
    messages, unread, passed_over = _read_messages(key, body, items, layout)
    broke = adk.why_it_broke(items) or why_it_failed(reply_in(record))
    if not (messages or unread or broke):
        raise ValueError("it has no messages")
    if isinstance(body.get("instructions"), str) and not any(message.role == "system" for message in messages):
        messages = [Message(role="system", text=body["instructions"]), *messages]

    response = _response_in(record, messages, broke=bool(broke))
    if response:
        said = read_response(response)
        messages = messages + said.messages
        unread = unread + said.unread
        if not said.messages and not broke:
            messages.append(Message(role="assistant"))

    unread = [*unread, *passed_over] or list(stray_calls(record, _tools_called(messages)))
    if not broke and _ends_unfinished(items, response):
        unread.append(CUT_OFF)
    return Transcript(
        _name_of(record, name, layout),
        messages,
        tools=tools_in(body.get("tools")),
        reward=_reward_of(record),
        broke=broke,
        unread=[*unread, *_parts_kept_elsewhere(record, key, body)],
    )


def _read_messages(key: str, body: Json, items: Any, layout: LogLayout) -> tuple[list[Message], list[str], list[str]]:
    """Returns the messages, the parts of them that were not read, and the parts that the layout passed over."""
    if items == []:
        raise ValueError("it has no messages")
    if not isinstance(items, list):
        raise ValueError(f"its `{key}` is no list of messages; {FORMATS}")
    try:
        chat, passed_over = rewritten(items, layout)
        messages, unread = read_items(chat, body)
    except SHAPE_ERRORS as error:
        raise ValueError(f"in `{key}`, {Unreadable.because('', error).problem}; {FORMATS}") from None
    return messages, unread, passed_over


def _response_in(record: Json, messages: list[Message], *, broke: bool) -> Any:
    """Returns the model's answer where the record keeps it apart from the messages, or None."""
    response = reply_in(record)
    if not response and "choices" in record:
        response = record
    if not response or not isinstance(response, dict):
        # Some logs keep the answer beside the messages, and some both there and among them.
        if messages and messages[-1].role == "assistant":
            return None
        response = response or record.get("output")
    if broke and isinstance(response, dict) and "output" not in response:
        return None
    return response


def _ends_unfinished(items: list[Any], response: Any) -> bool:
    if adk.has_an_unfinished_reply(items):
        return True
    if response:
        return is_cut_off(response[-1] if isinstance(response, list) else response)
    # An event that only changes a session's state may follow the reply.
    spoken = [item for item in items if not is_notice(item) and (not adk.is_event(item) or item.get("content"))]
    return any(map(is_cut_off, spoken[-1:]))


def _tools_called(messages: list[Message]) -> set[str]:
    return {call.name for message in messages if message.role == "assistant" for call in message.calls}


def _parts_kept_elsewhere(record: Json, key: str, body: Json) -> Iterator[str]:
    if body.get("previous_response_id"):
        yield "the turns before its previous_response_id"
    if key == "input" and responses_request(record) and body.get("conversation"):
        yield "the earlier turns of its conversation, which the provider keeps"
    if record.get("observations"):
        yield "its observations, which it names but does not hold"


def _name_of(record: Json, default: str, layout: LogLayout) -> str:
    if at(record, layout.id) is not None:
        return str(at(record, layout.id))
    for key in ("task_id", "scenario", "id", "conversation_id"):
        if key in record:
            return str(record[key])
    return default


def _reward_of(record: Json) -> float | None:
    reward: Any = record.get("reward")
    return float(reward) if isinstance(reward, bool) or is_number(reward) else None
