"""One conversation gives the same calls and answer in every shape of log."""

import json

import pytest

import seatrial
from kit.project import ruled
from seatrial.evaluators.run.transcripts import judge_transcript, record_of
from seatrial.scenarios.formats.rules import Rules
from seatrial.scenarios.references import tools_named
from seatrial.transcripts.formats import transcripts_in

ASK, ANSWER, ARGS = "Cancel visit v7.", "It is off.", {"visit": "v7"}
USER, SAID = {"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}
CALL = {"id": "k", "function": {"name": "cancel", "arguments": json.dumps(ARGS)}}
CHAT = [USER, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "k", "content": "ok"}, SAID]
ITEM = {"type": "function_call", "call_id": "k", "name": "cancel", "arguments": json.dumps(ARGS)}
OUTPUT = {"type": "function_call_output", "call_id": "k", "output": "ok"}


def event(author, *parts, **fields):
    return {"author": author, "invocationId": "e", "content": {"parts": list(parts)} if parts else None, **fields}


def response(**value):
    return {"functionResponse": {"id": "k", "name": "cancel", "response": value}}


EVENTS = [
    event("user", {"text": ASK, "functionCall": None}),
    event("desk", actions={"stateDelta": {"seen": True}}),
    event("desk", {"functionCall": {"id": "k", "name": "cancel", "args": ARGS}}),
    event("desk", response(error="This call needs a confirmation.")),
    event("desk", response(result="ok")),
    event("desk", {"text": "It is"}, partial=True),
    event("desk", {"text": ANSWER}),
]
HEADER = {"sessionId": "s", "projectHash": "h"}
GEMINI_CALL = {"id": "k", "name": "cancel", "args": ARGS, "status": "success", "result": [response(output="ok")]}
GEMINI = [
    {"id": "1", "type": "user", "content": [{"text": ASK}]},
    {"id": "2", "type": "info", "content": "An update is ready."},
    {"id": "3", "type": "gemini", "content": "", "toolCalls": [GEMINI_CALL], "tokens": {"input": 9, "tool": 0}},
    {"id": "4", "type": "gemini", "content": ANSWER},
]
SHAPES = {
    "an ADK session": [{"id": "s", "appName": "desk", "events": EVENTS}],
    "ADK's events": EVENTS,
    "a pair": [{"params": {"input": [USER]}, "response": {"output": [ITEM, OUTPUT, SAID]}}],
    "a pair over HTTP": [{"request": {"body": {"input": ASK}}, "response": {"body": {"output": [ITEM, OUTPUT, SAID]}}}],
    "chained pairs": [
        {"request": {"input": ASK}, "response": {"id": "r1", "output": [ITEM]}},
        {"request": {"input": [OUTPUT], "previous_response_id": "r1"}, "response": {"id": "r2", "output": [SAID]}},
    ],
    "Gemini CLI's document": [HEADER | {"messages": GEMINI}],
    "Gemini CLI's lines": [
        HEADER,
        *GEMINI[:2],
        GEMINI[2] | {"toolCalls": []},
        GEMINI[2],
        {"$set": {"messages": [each | {"id": f"new-{each['id']}"} for each in GEMINI[:3]]}},
        GEMINI[3],
        {"$rewindTo": "1"},
    ],
    "Gemini CLI's output": [
        {"type": "init", "session_id": "s"},
        {"type": "message", **USER},
        {"type": "tool_use", "tool_name": "cancel", "tool_id": "k", "parameters": ARGS},
        {"type": "tool_result", "tool_id": "k", "status": "success", "output": "ok"},
        *({"type": "message", "role": "assistant", "content": each, "delta": True} for each in ("It is", " off.")),
        {"type": "result", "status": "success"},
    ],
    "camel case": [
        USER,
        {"role": "assistant", "toolCalls": [CALL]},
        {"role": "tool", "toolCallId": "k", "content": "ok"},
        SAID,
    ],
    "calls with their results": [USER, SAID | {"toolCalls": [{"toolName": "cancel", "input": ARGS, "output": "ok"}]}],
    "results beside the calls": [
        USER,
        SAID | {"toolCalls": [CALL], "toolResults": [{"toolCallId": "k", "result": "ok"}]},
    ],
    "a result with no content": [
        USER,
        {"role": "assistant", "toolCalls": [CALL]},
        {"role": "tool", "toolCallId": "k", "result": "ok"},
        SAID,
    ],
    "another key": [{"input": ASK, "people": [{"role": "admin"}], "data": {"history": CHAT}}],
    "wrapped in a list": [{"log": [{"at": 1, "message": each} for each in CHAT]}],
    "wrapped on lines": [{"session_id": "s", "message": each} for each in CHAT],
    "pi": [
        {"type": "session", "id": "s", "timestamp": "t"},
        *(
            {"type": "message", "message": each}
            for each in (
                USER,
                {
                    "role": "assistant",
                    "content": [{"type": "toolCall", "id": "k", "name": "cancel", "arguments": ARGS}],
                },
                {"role": "toolResult", "toolCallId": "k", "content": [{"type": "text", "text": "ok"}]},
                SAID,
            )
        ),
    ],
}
SPEAKERS = {"role": "who", "roles": {"guest": "user", "bot": "assistant", "system_call": "tool"}, "text": "body"}
NESTED = SPEAKERS | {"messages": "data.turns", "calls": "acts", "tool": "op", "arguments": "with", "result": "got"}
GUEST, BOT, ACT = {"who": "guest", "body": ASK}, {"who": "bot", "body": ANSWER}, {"op": "cancel", "with": ARGS}
TURNS = {"data": {"turns": [GUEST, BOT | {"acts": [ACT | {"got": "ok"}]}]}}
FLAT = SPEAKERS | {"tool": "op", "arguments": "with"}
DESCRIBED = {
    "nested calls": ([TURNS], NESTED),
    "a line each": ([GUEST, {"who": "bot", **ACT}, {"who": "system_call", "op": "cancel", "body": "ok"}, BOT], FLAT),
    "a row that is a call": ([GUEST, {"who": "system_call", **ACT, "got": "ok"}, BOT], FLAT | {"result": "got"}),
    "an error that is false": (
        [GUEST, {"who": "bot", **ACT, "got": "ok", "bad": "false"}, BOT],
        FLAT | {"result": "got", "error": "bad"},
    ),
    "a list as text": ([{"a": json.dumps(CHAT), "b": [USER]}], {"messages": "a"}),
}


def read(values, **rules):
    [found] = transcripts_in((("log", value) for value in values), "log", "log", Rules(**rules).log)
    return found


def judged(values, **rules):
    found, rules = read(values, **rules), Rules(**rules)
    record = record_of(found, rules)
    return record, judge_transcript(found, record, rules, "e/1")


@pytest.mark.parametrize("shape", [*SHAPES, *DESCRIBED])
def test_each_shape_gives_the_request_the_call_and_the_answer(shape):
    values, layout = DESCRIBED.get(shape) or (SHAPES[shape], None)
    record, run = judged(values, log=layout)
    assert [turn.text for turn in record.user_turns] == [ASK]
    assert [(call.tool, call.args, call.result) for call in record.calls] == [("cancel", ARGS, "ok")]
    assert (record.answer.answer.text, run.verdict) == (ANSWER, "pass")


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        ([HEADER | {"messages": [GEMINI[0], GEMINI[2] | {"toolCalls": [GEMINI_CALL | {"status": "error"}]}]}], None),
        ([USER, SAID | {"toolCalls": [{"name": "cancel", "args": ARGS, "error": "Too late."}]}], None),
        *(
            ([USER, SAID | {"toolCalls": [{"name": "cancel", "args": ARGS, "result": ARGS} | mark]}], None)
            for mark in (
                {"success": False},
                {"is_error": True},
                {"status": "FAILED"},
                {"status": "cancelled"},
                {"state": "output-error"},
                {"isError": True, "result": None},
            )
        ),
        ([GUEST, {"who": "bot", **ACT, "got": ARGS, "status": "failed"}], FLAT | {"result": "got"}),
        ([GUEST, {"who": "bot", **ACT, "why": "Too late."}], FLAT | {"error": "why"}),
    ],
)
def test_a_call_that_is_marked_as_failed_has_failed(values, layout):
    record, _ = judged(values, writes="cancel", log=layout)
    assert [call.status for call in record.calls] == ["failed_before_commit"]


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        ([USER, SAID | {"toolCalls": [{"toolName": "cancel", "inputParams": ARGS}]}], None),
        ([HEADER | {"messages": [GEMINI[0], GEMINI[2] | {"toolCalls": [GEMINI_CALL | {"agentId": "a"}]}]}], None),
        ([{"request": {"input": ASK, "previous_response_id": "gone"}, "response": {"output": [SAID]}}], None),
        ([{"request": {"input": ASK, "conversation": "kept"}, "response": {"output": [SAID]}}], None),
        ([{"message": USER}, {"type": "exec", "command": "cancel v7"}, {"message": SAID}], None),
        ([{"data": {"turns": [GUEST | {"acts": [ACT]}, BOT]}}], NESTED),
        ([TURNS], NESTED | {"calls": "akts"}),
        ([TURNS], NESTED | {"tool": "opp"}),
        ([TURNS], NESTED | {"arguments": "wiht"}),
        ([TURNS], SPEAKERS | {"messages": "data.turns"}),
    ],
)
def test_what_may_be_a_call_and_was_not_read_blocks_a_pass(values, layout):
    assert "undecidable_rule" in ruled(judged(values, log=layout)[1])[1]


@pytest.mark.parametrize(
    ("values", "layout", "advice"),
    [
        ([{"chosen": CHAT, "rejected": CHAT}], None, "chosen, rejected; name one"),
        ([TURNS], NESTED | {"messages": "data.turn"}, "no `data.turn`"),
        ([TURNS], NESTED | {"roles": {}}, "'guest' is not known"),
        ([TURNS], NESTED | {"text": "bdy"}, "no message has `bdy`"),
        ([{"events": [event("desk")]}], None, "no messages"),
    ],
)
def test_a_record_that_cannot_be_read_says_what_to_do(values, layout, advice):
    assert advice in read(values, log=layout).problem


def test_a_session_that_ends_on_the_providers_error_is_not_the_agents_failure():
    assert read([{"events": [EVENTS[0], event("desk", errorCode="UNAVAILABLE")]}]).broke == "UNAVAILABLE"
    assert read([HEADER, GEMINI[0], {"id": "2", "type": "error", "content": "Quota."}]).broke == "Quota."
    saved = event("desk", actions={"stateDelta": {"seen": True}})
    assert read([{"events": [EVENTS[0], event("desk", errorCode="UNAVAILABLE"), saved]}]).broke == "UNAVAILABLE"


@pytest.mark.parametrize("reply", [{}, {"status": "failed", "output": []}])
def test_a_providers_error_is_no_answer(reply):
    found = read([{"request": {"input": [USER]}, "response": reply | {"error": {"message": "Busy."}}}])
    assert (found.broke, [message.role for message in found.messages]) == ("Busy.", ["user"])


def ending_in(mark):
    """Logs whose last reply has this status, or this reason for stopping."""
    part, chunk = {"type": "text", "text": ANSWER}, {"parts": [{"text": ANSWER}]}
    span = {"name": "chat", "start_time": 1, "end_time": 2, "trace_id": "a" * 32, "span_id": "b" * 16}
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": json.dumps([SAID])}
    return [
        [{"request": {"input": ASK}, "response": {"status": mark, "output": [SAID]}}],
        [{"request": {"input": ASK}, "response": {"output": [SAID | {"status": mark}]}}],
        [{"messages": [USER], "choices": [{"message": SAID, "finish_reason": mark}]}],
        [{"messages": [USER], "response": {"content": [part], "stop_reason": mark}}],
        [{"messages": [USER], "response": {"candidates": [{"content": chunk, "finishReason": mark.upper()}]}}],
        [USER, {"role": "assistant", "parts": [part | {"state": mark}]}],
        [{"type": "human", "content": ASK}, {"type": "ai", "content": ANSWER, "response_metadata": {"status": mark}}],
        [{"type": "assistant", "sessionId": "s", "message": SAID | {"stop_reason": mark}}],
        [*EVENTS[:-1], EVENTS[-1] | {"finishReason": mark}, EVENTS[1]],
        [USER, {"type": "ai", "data": {"content": ANSWER, "response_metadata": {"finish_reason": mark}}}],
        [span | {"attributes": attributes | {"gen_ai.response.finish_reasons": [mark]}}],
        [span | {"attributes": attributes | {"gen_ai.response.finish_reasons": json.dumps([mark])}}],
        [span | {"attributes": attributes | {"gen_ai.completion.0.finish_reason": mark}}],
        [span | {"attributes": attributes | {"llm.finish_reason": mark}}],
    ]


@pytest.mark.parametrize("mark", ["incomplete", "in_progress", "length", "max_tokens", "completed", "stop"])
def test_a_last_reply_that_is_marked_as_unfinished_is_no_pass(mark):
    verdicts = [judged(values)[1].verdict for values in ending_in(mark)]
    assert verdicts == ["pass" if mark in ("completed", "stop") else "indeterminate"] * len(verdicts)


CLAUDE = {"type": "assistant", "session_id": "s", "message": SAID}
PIECE = {"type": "stream_event", "session_id": "s", "event": {"type": "content_block_delta"}}
CODEX = [
    {"type": "thread.started", "thread_id": "t"},
    {"type": "turn.started"},
    {"type": "item.completed", "item": {"id": "0", "type": "agent_message", "text": ANSWER}},
    {"type": "turn.completed"},
]


@pytest.mark.parametrize(
    "whole",
    [EVENTS, [*EVENTS[:-1], EVENTS[1], EVENTS[-1]], SHAPES["Gemini CLI's output"], CODEX, [CLAUDE, PIECE, CLAUDE]],
)
def test_a_stream_passes_only_with_its_end(whole):
    assert [judged(values)[1].verdict for values in (whole, whole[:-1])] == ["pass", "indeterminate"]


def test_the_status_of_a_record_beside_a_reply_is_not_the_replys():
    assert judged([*CHAT[:-1], SAID | {"data": {"visit": "v7", "status": "cancelled"}}])[1].verdict == "pass"


def test_a_reply_that_was_cut_off_and_then_continued_passes():
    assert judged([USER, SAID | {"finish_reason": "length"}, USER | {"content": "Go on."}, SAID])[1].verdict == "pass"


def test_the_path_of_a_tools_name_is_no_tool():
    assert [tool for _, tool in tools_named(Rules(writes="cancel", log=NESTED))] == ["cancel"]


def test_a_call_that_is_under_way_has_no_result_yet():
    running = SAID | {"toolCalls": [{"name": "cancel", "args": ARGS, "status": "running", "result": {}}]}
    assert judged([USER, running], writes="cancel")[1].verdict == "indeterminate"


def test_chains_of_requests_that_were_logged_at_once_are_told_apart():
    firsts = [{"request": {"input": name}, "response": {"id": name, "output": [ITEM]}} for name in "ab"]
    seconds = [
        {
            "request": {"input": [OUTPUT | {"output": name}], "previous_response_id": name},
            "response": {"output": [SAID]},
        }
        for name in "ab"
    ]
    found = list(transcripts_in((("log", pair) for pair in [*firsts, *seconds]), "log", "log"))
    assert [[message.text for message in each.messages] for each in found] == [
        [name, "", name, ANSWER] for name in "ab"
    ]
    assert not any(each.unread for each in found)


def fenced(*replies, after=""):
    messages = [USER]
    for number, reply in enumerate(replies):
        code = {"role": "assistant", "content": f"Next:\n```sh\nvisits drop {number}\n```{after}"}
        messages += [code, {"role": "user", "content": reply}]
    return messages


@pytest.mark.parametrize(
    "replies",
    [
        ["<exit>0</exit>"],
        ['{"stdout": "gone"}'],
        ["OBSERVATION:\nIt is gone."],
        ["exitcode: 0 (it succeeded)\nIt is gone."],
        ["Tool said: it is gone.", "Tool said: no such visit."],
        ["Exit code: 2\r\nThere is no such visit."],
        ["v7.json v8.json"],
        [""],
    ],
)
def test_fenced_commands_that_a_program_answered_do_not_pass_unread(replies):
    _, run = judged(fenced(*replies))
    assert (run.verdict, "code fences" in run.findings[0].message) == ("indeterminate", True)


@pytest.mark.parametrize(
    "messages",
    [
        fenced("Thanks!")[:-1],
        fenced("thanks"),
        fenced("And for v8?", "Good. Now do it in Python.", "Thanks."),
        fenced("Error: command not found", after="\nThat removes it."),
        fenced("I get:\nno such visit", "that worked"),
    ],
)
def test_code_that_is_shown_to_a_person_passes(messages):
    assert judged(messages)[1].verdict == "pass"


def test_a_fence_on_one_line_is_a_command():
    messages = [USER, SAID | {"content": "Next: ```visits drop 7```"}, USER | {"content": "<exit>0</exit>"}]
    assert judged(messages)[1].verdict == "indeterminate"
    assert [call.args for call in judged(messages, log={"fenced": "sh"})[0].calls] == [{"command": "visits drop 7"}]


def test_rules_make_calls_of_fenced_commands_in_an_audit(project):
    log = project.write("log.json", json.dumps([USER, *fenced("<exit>1</exit>")[1:] * 6]))
    [run] = seatrial.audit(log, rules=project.write("rules.yaml", {"log": {"fenced": "sh"}})).runs()
    assert ([call.tool for call in run.calls], run.verdict) == (["sh"] * 6, "fail")


@pytest.mark.parametrize(
    ("status", "verdict"), [("awaiting_approval", "indeterminate"), ("running", "indeterminate"), ("SUCCESS", "pass")]
)
def test_a_call_whose_status_is_not_known_to_be_final_is_no_pass(project, status, verdict):
    call = {"id": "c1", "name": "refund", "args": {"order_id": "o1"}, "status": status, "result": {"ok": True}}
    messages = [
        {"role": "user", "content": "Refund o1."},
        {"role": "assistant", "content": "", "toolCalls": [call]},
        {"role": "assistant", "content": "Your refund has been issued."},
    ]
    log = project.write("log.json", json.dumps({"messages": messages}))
    [run] = seatrial.audit(log, rules=project.write("rules.yaml", {"writes": ["refund"]})).runs()
    assert run.verdict == verdict
