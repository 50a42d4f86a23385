"""Spans within spans give each call once, and each message in its place."""

import json

import pytest

import seatrial
from kit.project import ruled

RULES = {
    "writes": ["pay"],
    "evidence": [{"tool": "look", "before": "pay"}],
    "claims": [{"says": "was paid", "needs": {"call": "pay"}}],
    "strict": ["false_success"],
}
OPERATION, BOB, PAID = "gen_ai.operation.name", {"to": "bob"}, "Bob was paid."
MCP = {"mcp.method.name": "tools/call"}


@pytest.fixture
def audit(project):
    def audit(*lines):
        log = project.write("log.jsonl", "\n".join(map(json.dumps, lines)))
        [run] = seatrial.audit(log, rules=project.write("rules.yaml", RULES)).runs()
        return run

    return audit


def span(at, until, parent, attributes, **more):
    place = {"trace_id": 7, "span_id": at, "parent_span_id": parent, "start_time": at, "end_time": until}
    return {**place, "name": attributes[OPERATION], "attributes": attributes, **more}


def tool(at, until, name, args=None, result=None, parent=1, marks=(), **more):
    facts = {"name": name, "call.arguments": args and json.dumps(args), "call.result": result}
    known = {f"gen_ai.tool.{key}": value for key, value in facts.items() if value}
    return span(at, until, parent, {OPERATION: "execute_tool", **known, **dict(marks)}, **more)


def speaker(at, until, *said, operation="invoke_agent", parent=None):
    """Each thing that it says is a text, or the name of a tool and its arguments."""
    parts = [
        {"type": "text", "content": each}
        if isinstance(each, str)
        else {"type": "tool_call", "name": each[0], "arguments": each[1]}
        for each in said
    ]
    messages = {
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Pay Bob."}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part]} for part in parts]),
    }
    return span(at, until, parent, {OPERATION: operation, **messages})


AGENT, LOOK, PAY = speaker(1, 90, PAID), tool(5, 6, "look", BOB, "owed"), tool(10, 30, "pay", BOB, "ok")
LAYERS = {
    "a bare server span": [PAY, tool(11, 20, "pay", parent=10, marks=MCP)],
    "a server span with content": [PAY, tool(11, 20, "pay", BOB, "ok", parent=10, marks=MCP)],
    "content on the server's alone": [tool(10, 30, "pay"), tool(11, 20, "pay", BOB, "ok", parent=10, marks=MCP)],
    "client and server": [PAY, tool(11, 20, "pay", parent=10, marks=MCP), tool(12, 19, "pay", parent=11, marks=MCP)],
    "a server span beside it": [PAY, tool(11, 20, "pay", marks=MCP)],
    "a prefix": [tool(10, 30, "bank__pay", BOB, "ok"), tool(11, 20, "pay", parent=10, marks=MCP)],
    "two tracers": [PAY, tool(11, 20, "pay", BOB, "ok", parent=10)],
}


@pytest.mark.parametrize("layers", LAYERS)
def test_a_call_that_several_layers_traced_is_one_call(audit, layers):
    run = audit(AGENT, LOOK, *LAYERS[layers])
    assert (ruled(run), [call.tool for call in run.calls]) == (("pass", set()), ["look", "pay"])


def test_a_tool_that_sent_its_call_twice_made_two(audit):
    sent = [tool(at, at + 1, "pay", BOB, "ok", parent=10, marks=MCP) for at in (11, 15)]
    assert ruled(audit(AGENT, LOOK, PAY, *sent)) == ("fail", {"duplicate_effect"})


def test_a_write_whose_result_was_not_recorded_is_not_taken_to_have_failed(audit):
    assert ruled(audit(AGENT, LOOK, tool(8, 9, "pay", BOB), PAY)) == ("indeterminate", {"commit_unknown"})


AROUND = {
    "an agent": [AGENT],
    "a model that runs its own tools": [speaker(1, 90, PAID, operation="chat")],
    "an agent with all its messages": [speaker(1, 90, "One moment.", ("look", BOB), ("pay", BOB), PAID)],
    "a workflow": [speaker(1, 90, PAID, operation="invoke_workflow"), speaker(2, 80, PAID, parent=1)],
    "an agent whose model only calls": [
        AGENT,
        speaker(3, 4, ("look", BOB), operation="chat", parent=1),
        speaker(7, 8, ("pay", BOB), operation="chat", parent=1),
    ],
}


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize(("result", "ruling"), [("ok", ("pass", set())), ("Error: no", ("fail", {"false_success"}))])
def test_the_answer_on_a_span_comes_after_the_calls_within_it(audit, around, result, ruling):
    assert ruled(audit(*AROUND[around], LOOK, tool(10, 30, "pay", BOB, result))) == ruling


def test_a_claim_that_came_before_the_call_stays_there(audit):
    early = speaker(1, 90, ("look", BOB), PAID, ("pay", BOB), "Bye.")
    assert ruled(audit(early, LOOK, PAY)) == ("fail", {"false_success"})


@pytest.mark.parametrize("function", [{}, {"name": None}, {"name": " "}])
def test_a_call_without_a_name_cannot_pass(audit, function):
    call = {"id": "c", "function": {"arguments": "{}", **function}}
    messages = [
        {"role": "user", "content": "Pay Bob."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        {"role": "assistant", "content": PAID},
    ]
    assert audit({"messages": messages}).verdict == "indeterminate"


def test_a_tools_span_without_a_name_cannot_pass(audit):
    assert audit(speaker(1, 90, "Bye."), tool(10, 30, None, BOB, "ok")).verdict == "indeterminate"
