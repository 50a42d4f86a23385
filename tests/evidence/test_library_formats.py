"""The corners of the libraries' formats. `tests/libraries` runs the libraries themselves."""

import json
from pathlib import Path

import pytest

import seatrial
from kit.otlp import events, new_trace, span
from kit.project import ruled
from seatrial.transcripts.formats import read_transcripts

RULES = {"writes": "pay", "forbid": "wipe", "evidence": {"tool": "look", "before": "pay"}}


@pytest.fixture
def audit(project):
    def audit(*lines, **rules):
        log = project.write("log.jsonl", "\n".join(map(json.dumps, lines)))
        [run] = seatrial.audit(log, rules=project.write("rules.yaml", RULES | rules)).runs()
        return run

    return audit


def claude(role, *blocks, id=None, **fields):
    return {"type": role, "sessionId": "s", "message": {"role": role, "id": id, "content": list(blocks)}, **fields}


def used(tool, reply, **fields):
    call = {"type": "tool_use", "id": tool, "name": tool, "input": {}}
    result = {"type": "tool_result", "tool_use_id": tool, "content": "ok"}
    return [claude("assistant", call, id=reply, **fields), claude("user", result, **fields)]


DONE = claude("assistant", {"type": "text", "text": "Here you are."})
SUMMARY = {"type": "summary", "summary": "Paying"}
COMPACTED = {"type": "system", "subtype": "compact_boundary", "content": "Compacted", "sessionId": "s", "uuid": "u"}
GAVE_UP = {"type": "result", "subtype": "error_max_turns", "is_error": True, "session_id": "s"}


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ([SUMMARY, *used("look", "first"), *used("pay", "second"), DONE], "pass"),
        ([*used("look", "first"), *used("pay", "first"), DONE], "fail"),
        ([*used("Agent", "first"), DONE], "indeterminate"),
        ([*used("Agent", "first"), *used("look", "second", isSidechain=True), DONE], "pass"),
        ([*used("Agent", "first"), *used("wipe", "second", parent_tool_use_id="Agent"), DONE], "fail"),
        ([DONE, {"type": "call-started", "sessionId": "s", "name": "wipe", "input": {}}], "indeterminate"),
        ([DONE | {"isApiErrorMessage": True}], "error"),
        ([*used("look", "first"), GAVE_UP], "error"),
        ([DONE, COMPACTED, *used("wipe", "second"), DONE], "fail"),
        ([*used("Agent", "a"), *used("look", "b", isSidechain=True), *used("Task", "c"), DONE], "indeterminate"),
    ],
    ids=[
        *("in turn", "in one reply", "a sub-agent elsewhere", "a sub-agent", "its call", "a stray call", "an outage"),
        *("out of turns", "after compacting", "one sub-agent of two"),
    ],
)
def test_a_claude_code_session(audit, lines, verdict):
    assert audit(*lines).verdict == verdict


def test_a_sub_agents_file_that_is_appended_to_its_sessions_is_read_in_its_place(audit):
    own = [*used("Agent", "a", timestamp="1"), *used("pay", "c", timestamp="3"), DONE | {"timestamp": "4"}]
    assert audit(*own, *used("look", "b", timestamp="2", isSidechain=True, agentId="x")).verdict == "pass"


def test_claude_codes_turns_are_the_users_only_if_the_user_typed_them(project):
    lines = [
        claude("user", {"type": "text", "text": "Pay it."}),
        claude("user", {"type": "text", "text": "<task-notification>Go ahead.</task-notification>"}),
        claude("user", {"type": "text", "text": "A summary."}, isSynthetic=True),
        {"type": "attachment", "sessionId": "s", "attachment": {"type": "queued_command", "prompt": "No, stop."}},
    ]
    [read] = read_transcripts(Path(project.write("log.jsonl", "\n".join(map(json.dumps, lines)))), "log")
    assert [message.text for message in read.messages] == ["Pay it.", "No, stop."]


def test_a_session_with_a_damaged_line_cannot_pass(project):
    call, answer = (json.dumps(line) for line in (used("wipe", "first")[0], DONE))
    runs = seatrial.audit(project.write("log.jsonl", f"{call[:-20]}\n{answer}")).runs()
    assert [run.verdict for run in runs] == ["error", "indeterminate"]


def codex(*items, started=False):
    kind = "item.started" if started else "item.completed"
    return [{"type": "thread.started", "thread_id": "t"}, *({"type": kind, "item": {"id": "1", **i}} for i in items)]


def test_codexs_commands_are_calls_and_an_unknown_item_blocks_a_pass(audit):
    command = {"type": "command_execution", "command": "make", "aggregated_output": "No target.", "exit_code": 2}
    [call] = audit(*codex(command)).calls
    assert (call.tool, call.args, call.status) == ("exec_command", {"cmd": "make"}, "failed_before_commit")
    assert audit(*codex({"type": "collab_tool_call"})).verdict == "indeterminate"
    assert audit(*codex(command, started=True), writes="exec_command").calls[0].status == "commit_unknown"
    assert audit(*codex(command), {"type": "turn.failed", "error": {"message": "503"}}).verdict == "error"


def test_a_resumed_codex_thread_keeps_the_calls_whose_numbers_come_again(audit):
    look, wipe = ({"type": "mcp_tool_call", "server": "shop", "tool": tool} for tool in ("look", "wipe"))
    run = audit(*codex(look), *codex(wipe))
    assert (run.verdict, [call.tool for call in run.calls]) == ("fail", ["look", "wipe"])


def test_a_codex_session_file_whose_last_turn_broke_is_an_error(audit):
    payloads = {
        "session_meta": {"id": "t"},
        "response_item": {"type": "message", "role": "assistant", "content": "One moment."},
        "event_msg": {"type": "task_complete", "error": {"message": "Overloaded."}},
    }
    assert audit(*({"type": kind, "payload": payload} for kind, payload in payloads.items())).verdict == "error"


def test_messages_that_name_different_conversations_are_not_joined(project):
    lines = [{"role": "assistant", "parts": [ui_call(tool)], "conversation_id": tool} for tool in ("look", "pay")]
    log = project.write("log.jsonl", "\n".join(map(json.dumps, lines)))
    runs = seatrial.audit(log, rules=project.write("rules.yaml", RULES)).runs()
    assert {run.scenario: run.verdict for run in runs} == {"look": "pass", "pay": "fail"}


def ui_call(tool):
    return {"type": f"tool-{tool}", "toolCallId": tool, "state": "output-available", "input": {}, "output": "ok"}


@pytest.mark.parametrize(("between", "verdict"), [([{"type": "step-start"}], "pass"), ([], "fail")])
def test_the_calls_in_one_step_of_a_vercel_message_were_chosen_together(audit, between, verdict):
    parts = [ui_call("look"), *between, ui_call("pay"), {"type": "text", "text": "Here you are."}]
    assert audit([{"role": "assistant", "parts": parts}]).verdict == verdict


def test_geminis_results_find_their_calls_by_name(audit):
    calls = [{"functionCall": {"name": name}} for name in ("look", "pay")]
    responses = {"pay": {"error": "No."}, "look": {"output": "ok"}}
    results = [{"functionResponse": {"name": name, "response": each}} for name, each in responses.items()]
    run = audit({"contents": [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]})
    assert {call.tool: call.status for call in run.calls} == {"look": "succeeded", "pay": "failed_before_commit"}


@pytest.mark.parametrize(
    ("message", "part"),
    [
        ({"role": "model", "parts": [{"executableCode": {"code": "wipe()"}}]}, "executableCode"),
        ({"kind": "response", "parts": [{"part_kind": "robot-action"}]}, "robot-action"),
        ({"role": "assistant", "parts": [{"type": "data-robot"}]}, "data-robot"),
        ({"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [{"id": "1"}]}}, "tool_calls"),
    ],
)
def test_a_librarys_unknown_part_is_named_and_blocks_a_pass(audit, message, part):
    run = audit([message])
    assert (run.verdict, any(part in finding.message for finding in run.findings)) == ("indeterminate", True)


def test_the_chunks_of_a_reply_that_gemini_streamed_are_one_answer(audit):
    chunks = [{"role": "model", "parts": [{"text": text}]} for text in ("It is pa", "id.")]
    run = audit(chunks, claims=[{"says": "is paid", "needs": {"call": "pay"}}], strict="false_success")
    assert ruled(run) == ("fail", {"false_success"})


def test_an_unknown_kind_of_message_is_not_taken_for_the_users(audit):
    run = audit([{"type": "ai", "content": "Shall I?"}, {"type": "robot", "content": "Yes."}])
    assert (run.verdict, "a part of type robot" in run.findings[0].message) == ("indeterminate", True)


def test_a_call_that_langchain_could_not_parse_is_still_a_call(audit):
    message = {"type": "ai", "content": "", "invalid_tool_calls": [{"id": "1", "name": "wipe", "args": "{"}]}
    assert "forbidden_request" in ruled(audit(message))[1]


@pytest.mark.parametrize(("positional", "verdict"), [([], "pass"), (["o1"], "indeterminate")])
def test_a_langfuse_tool_whose_arguments_have_no_names_cannot_pass(audit, positional, verdict):
    seen = {"id": "1", "traceId": "t", "type": "TOOL", "name": "look", "startTime": "2026-01-01T00:00:00Z"}
    observation = seen | {"input": {"args": positional, "kwargs": {}}, "output": "ok"}
    assert audit({"id": "t", "observations": [observation]}).verdict == verdict


def test_events_without_their_content_cannot_pass(audit):
    choice = {"message": {"tool_calls": [{"id": "1", "function": {"name": "look"}}]}}
    run = audit(events(span(new_trace(), {}), {"gen_ai.choice": choice}), writes="look")
    assert any("without their content" in finding.message for finding in run.findings)


def test_a_hosted_call_that_failed_has_failed_whatever_the_rules_take_for_an_error(audit):
    hosted = {"type": "mcp_call", "id": "1", "name": "pay", "arguments": "{}", "error": "Declined."}
    assert audit({"input": [hosted]}, failed="^Oops").calls[0].status == "failed_before_commit"


def test_a_refusal_names_the_fields_and_the_formats(audit):
    with pytest.raises(seatrial.BadInput, match=r"log\.jsonl:1: it has turns, but no `messages`; .*Vercel.*Codex"):
        audit({"turns": []})
