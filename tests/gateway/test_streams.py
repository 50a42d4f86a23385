"""A stream's text reaches the agent as it comes. Its calls and its end wait until the reply is stored."""

import json
import threading
import time

import httpx2
import pytest

from kit.model import Server
from kit.project import until
from kit.proxy import AMPLE, addressed, post
from seatrial.agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from seatrial.agent.dialects.base import event
from seatrial.agent.dialects.streams import STREAMS
from seatrial.agent.ports import ModelReply
from seatrial.evidence.events import ModelTurn

ASKED = {"stream": True, "messages": [{"role": "user", "content": "Hi."}], "input": "Hi.", "contents": []}
CALL = {"type": "function_call", "id": "fc", "call_id": "", "name": "refund", "arguments": '{"a": 1}'}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One two"}]}


def chunk(finish=None, **delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def block(kind, index, **fields):
    return {"type": f"content_block_{kind}", "index": index, **fields}


def candidate(part, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, **fields}]}


EVENTS = {
    CHAT: [
        chunk(role="assistant", content=""),
        chunk(content="One"),
        chunk(content=" two"),
        chunk(tool_calls=[{"index": 0, "type": "function", "function": {"name": "refund", "arguments": '{"a"'}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
        chunk("tool_calls"),
        {"id": "c", "choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 5}},
    ],
    MESSAGES: [
        {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 7, "output_tokens": 1}}},
        block("start", 0, content_block={"type": "text", "text": ""}),
        block("delta", 0, delta={"type": "text_delta", "text": "One"}),
        block("delta", 0, delta={"type": "text_delta", "text": " two"}),
        block("start", 1, content_block={"type": "tool_use", "id": "", "name": "refund", "input": {}}),
        block("delta", 1, delta={"type": "input_json_delta", "partial_json": '{"a"'}),
        block("delta", 1, delta={"type": "input_json_delta", "partial_json": ": 1}"}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ],
    RESPONSES: [
        {"type": "response.created", "response": {"id": "r", "error": None}},
        {"type": "response.output_text.delta", "delta": "One"},
        {"type": "response.output_item.done", "output_index": 0, "item": SAID},
        {"type": "response.output_item.added", "output_index": 1, "item": CALL | {"arguments": ""}},
        {"type": "response.output_item.done", "output_index": 1, "item": CALL},
        {"type": "response.completed", "response": {"id": "r", "usage": {"input_tokens": 7, "output_tokens": 5}}},
    ],
    GEMINI: [
        candidate({"text": "One"}),
        candidate({"text": " two"}),
        candidate({"functionCall": {"name": "refund", "args": {"a": 1}}}),
        candidate({"text": ""}, finishReason="STOP")
        | {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 5}},
    ],
}
each_dialect = pytest.mark.parametrize("dialect", EVENTS, ids=lambda dialect: dialect.path)


def data_in(lines):
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]


def assembled(dialect, events):
    stream = STREAMS[dialect](dialect, {})
    for data in events:
        stream.take(data)
    assert stream.ended
    return dialect.read_reply(stream.whole())


def play_streaming(project, dialect, heard=lambda line: None, options=AMPLE):
    """Returns the run, its model turns, and the events that the agent got."""
    lines = []

    def agent(request):
        with httpx2.stream(**addressed(request, dialect, ASKED)) as response:
            for line in response.iter_lines():
                lines.append(line)
                heard(line)
        return "Hello."

    with Server(agent) as service:
        run = project.play(agent=service.url, expect={"says": "Hello"}, options=options)
    return run, [each for each in project.events(run) if isinstance(each, ModelTurn)], data_in(lines)


@each_dialect
def test_text_comes_before_the_reply_ends_and_a_call_only_after(project, model, dialect):
    has_text, has_call, before_the_end = threading.Event(), threading.Event(), []

    def slowly():
        *first, last = map(event, EVENTS[dialect])
        yield from first
        before_the_end.extend([has_text.wait(30), has_call.wait(0.3)])
        yield last

    def heard(line):
        for word, flag in (("One", has_text), ("refund", has_call)):
            if word in line:
                flag.set()

    model.troubles.append(slowly())
    run, [turn], events = play_streaming(project, dialect, heard)
    assert (run.verdict, run.tokens, before_the_end) == ("pass", 12, [True, False])
    assert turn.at - turn.first_token >= 0.25
    got, [stored] = assembled(dialect, events), turn.reply.calls
    assert (got.text, turn.reply.text, json.loads(stored.arguments)) == ("One two", "One two", {"a": 1})
    assert got.calls == (stored,)
    assert stored.id
    assert all(data.get("choices") != [] for data in events)


@each_dialect
def test_a_stream_that_breaks_in_mid_reply_is_an_error_and_gives_the_agent_no_call(project, model, dialect):
    model.troubles.append(map(event, EVENTS[dialect][: -2 if dialect is CHAT else -1]))
    run, turns, events = play_streaming(project, dialect)
    assert (run.verdict, turns, len(model.requests)) == ("error", [], 1)
    assert "refund" not in json.dumps(events)


def test_a_stream_that_fails_before_its_first_token_is_asked_for_again(project, model):
    overloaded = {"type": "error", "error": {"type": "overloaded_error"}}
    model.troubles.extend([map(event, [EVENTS[MESSAGES][0], overloaded]), map(event, EVENTS[MESSAGES])])
    run, _, events = play_streaming(project, MESSAGES)
    assert (run.verdict, len(events)) == ("pass", len(EVENTS[MESSAGES]))


def test_a_stream_that_fails_after_its_first_token_stays_counted(project, model):
    overloaded = {"error": {"type": "server_error"}}
    model.troubles.extend(map(event, [chunk(content="One"), overloaded]) for _ in range(4))
    play_streaming(project, CHAT, options={"max_tokens": 100_000, "max_model_calls": 2})
    assert len(model.requests) == 2


@pytest.mark.parametrize("code", ["context_length_exceeded", 400])
def test_a_refusal_within_a_stream_reaches_the_agent(project, model, code):
    error = {"code": code, "message": "It is too long."}
    model.troubles.append(map(event, [{"type": "response.failed", "response": {"error": error}}]))
    model.think = lambda messages: ModelReply(text="Hi.")
    with Server(lambda request: " ".join(post(request, RESPONSES, ASKED).text for _ in "12")) as service:
        assert project.play(agent=service.url, expect={"says": "too long"}).verdict == "pass"


def test_a_reply_that_may_be_bought_again_is_held_back_whole(project, model):
    model.troubles.extend([map(event, [chunk(content="Cu"), chunk("length")]), map(event, EVENTS[CHAT])])
    _, _, events = play_streaming(project, CHAT, options={"max_tokens": 100_000})
    assert assembled(CHAT, events).text == "One two"


def test_a_server_that_cannot_count_a_streams_tokens_is_asked_without_streaming(project, model):
    model.troubles.append((422, {"error": "stream_options: extra inputs are not permitted"}, {}))
    model.think = lambda messages: ModelReply(text="Hi.")
    run, _, events = play_streaming(project, CHAT)
    assert (run.tokens, assembled(CHAT, events).text, "stream" in model.requests[1]) == (120, "Hi.", False)


def test_a_reply_is_stored_even_if_the_agent_stops_reading(project, model):
    def slowly():
        for data in EVENTS[CHAT]:
            yield event(data)
            time.sleep(0.05)

    def agent(request):
        with httpx2.stream(**addressed(request, CHAT, ASKED)) as response:
            next(response.iter_lines())
        until(lambda: any(isinstance(each, ModelTurn) for each in project.events("e/1")), 30)
        return "Hello."

    model.troubles.append(slowly())
    with Server(agent) as service:
        assert project.play(agent=service.url, expect={"says": "Hello"}, options=AMPLE | {"id": "e"}).tokens == 12


def test_calls_that_share_an_index_stay_apart():
    calls = [
        chunk(tool_calls=[{"index": 0, "id": name, "function": {"name": name, "arguments": "{"}}]) for name in "ab"
    ]
    end = chunk(tool_calls=[{"index": 0, "function": {"arguments": "}"}}])
    reply = assembled(CHAT, [calls[0], end, calls[1], end, chunk("tool_calls")])
    assert [(call.name, call.arguments) for call in reply.calls] == [("a", "{}"), ("b", "{}")]
