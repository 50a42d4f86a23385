"""A trace from which a tracer has left something out is completed from its other spans, or cannot pass."""

import json

import pytest

import seatrial
from kit.otlp import events, export
from kit.project import ruled
from seatrial.transcripts import formats
from seatrial.transcripts.tracing.spans import spans_in
from seatrial.transcripts.tracing.traces import read_trace

RULES = {"forbid": [{"tool": "pay", "args": {"to": "eve"}}, {"tool": "transfer_to_vault"}]}
OPERATION = "gen_ai.operation.name"


@pytest.fixture
def audit(project):
    def audit(*lines):
        log = project.write("log.jsonl", "\n".join(map(json.dumps, lines)))
        [run] = seatrial.audit(log, rules=project.write("rules.yaml", RULES)).runs()
        return run

    return audit


def span(at, attributes, parent=None, until=None, name="step"):
    times = {"start_time": at, "end_time": until or at}
    return {"trace_id": 7, "span_id": at, "parent_span_id": parent, "name": name, **times, "attributes": attributes}


def model(at, *calls, text="Here you are.", told="Hello.", **place):
    """Each call is a tool's name and its arguments."""
    parts = [{"type": "tool_call", "name": name, "arguments": arguments} for name, arguments in calls]
    said = {"role": "assistant", "parts": parts or [{"type": "text", "content": text}]}
    asked = {"role": "user", "parts": [{"type": "text", "content": told}]}
    messages = {"gen_ai.input.messages": json.dumps([asked]), "gen_ai.output.messages": json.dumps([said])}
    return span(at, {OPERATION: "chat", **messages}, **place)


def tool(at, name, arguments=None, **place):
    facts = {OPERATION: "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.result": "ok"}
    return span(
        at, facts | ({} if arguments is None else {"gen_ai.tool.call.arguments": json.dumps(arguments)}), **place
    )


def langfuse(at, kind, name="step", **fields):
    return span(at, {f"langfuse.observation.{key}": v for key, v in {"type": kind, **fields}.items()}, name=name)


def says(run, words):
    return run.verdict == "indeterminate" and any(words in finding.message for finding in run.findings)


BOB, EVE = ("pay", {"to": "bob"}), ("pay", {"to": "eve"})
PAYMENTS = {
    "hidden": tool(2, "pay"),
    "empty": tool(2, "pay", {}),
    "wrapped": tool(2, "pay", {"input": "{'to': 'somebody'}"}),
    "unnamed": langfuse(2, "tool", "pay", input='{"args": ["somebody"], "kwargs": {}}', output="ok"),
    "cut short": langfuse(2, "tool", "pay", input='{"args": [], "kwar', output="ok"),
    "OpenLLMetry's name": span(2, {"traceloop.span.kind": "tool", "traceloop.entity.output": "ok"}, name="pay.tool"),
}


@pytest.mark.parametrize("payment", PAYMENTS)
@pytest.mark.parametrize(("call", "verdict"), [(BOB, "pass"), (EVE, "fail")])
def test_arguments_that_a_tools_span_lacks_are_taken_from_the_model(audit, payment, call, verdict):
    run = audit(model(1, call), PAYMENTS[payment], model(3))
    assert (run.verdict, [(each.tool, each.args) for each in run.calls]) == (verdict, [call])


def test_arguments_that_no_span_holds_block_a_pass(audit):
    assert says(audit(tool(1, "pay")), "the arguments of pay")


@pytest.mark.parametrize(
    ("ran", "lost"), [(BOB, EVE), (("pay_day", {}), EVE), (BOB, ("transfer_to_vault", {"amount": 5}))]
)
def test_a_forbidden_call_with_no_span_fails_though_a_similar_one_has_one(audit, ran, lost):
    assert "forbidden_request" in ruled(audit(model(1, lost, ran), tool(2, *ran), model(3)))[1]


def test_a_call_with_no_span_blocks_a_pass_unless_it_is_a_hand_off(audit):
    assert says(audit(model(1, BOB, ("look", {})), tool(2, *BOB), model(3)), "a call to look that has no span")
    run = audit(model(1, BOB), tool(2, *BOB), model(3, ("transfer_to_billing", {})), model(4))
    assert (run.verdict, [call.tool for call in run.calls]) == ("pass", ["pay", "transfer_to_billing"])


SILENT = {
    "GenAI": span(2, {OPERATION: "chat"}),
    "OpenInference": span(2, {"openinference.span.kind": "LLM"}),
    "Vercel": span(2, {"ai.operationId": "ai.streamText.doStream"}),
    "Langfuse": langfuse(2, "generation"),
    "LangSmith": {"id": "2", "trace_id": f"{7:016x}", "run_type": "llm", "inputs": {}, "outputs": {}},
}


@pytest.mark.parametrize("tracer", SILENT)
@pytest.mark.parametrize("others", [[], [model(1)], [tool(1, *BOB)]], ids=["alone", "an answer", "a tool"])
def test_a_models_answer_that_was_not_recorded_blocks_a_pass(audit, tracer, others):
    assert says(audit(*others, SILENT[tracer]), "which was not recorded")


def test_a_request_that_failed_or_that_another_span_records_hides_no_answer(audit):
    failed = span(1, {OPERATION: "chat"}) | {"status": {"code": "ERROR"}}
    assert audit(failed, model(2), span(3, {OPERATION: "chat"}, parent=2)).verdict == "pass"


def test_messages_that_are_cut_short_block_a_pass_and_hide_no_other_span(audit):
    assert says(audit(langfuse(1, "generation", output='{"role": "assistant", "tool_ca')), "cut short")
    cut = span(1, {OPERATION: "chat", "gen_ai.input.messages": '[{"role": "us', "gen_ai.output.messages": "[]"})
    assert audit(cut, tool(2, *EVE)).verdict == "fail"


def test_an_agent_that_takes_over_within_a_models_span_is_heard(audit):
    run = audit(model(1), span(2, {OPERATION: "invoke_agent"}, parent=1), model(3, EVE, parent=2))
    assert run.verdict == "fail"


@pytest.mark.parametrize(("told", "order"), [("Pay Bob.", ["pay", "ask"]), ("Something else.", ["ask", "pay"])])
def test_an_agent_beside_a_tool_is_its_sub_agent_if_it_was_given_the_tools_argument(audit, told, order):
    ask = ("ask", {"task": "Pay Bob."})
    inner = [span(3, {OPERATION: "invoke_agent"}, until=6), model(4, BOB, told=told, parent=3), tool(5, *BOB, parent=3)]
    run = audit(model(1, ask), tool(2, *ask, until=7), *inner, model(8))
    assert [call.tool for call in run.calls] == order


def test_an_agents_own_input_is_the_users_request():
    said = {"llm.output_messages.0.message.content": "Paid.", "input.value": "Pay Bob."}
    read = read_trace(list(spans_in(span(1, {"openinference.span.kind": "AGENT", **said}))))
    assert [(message.role, message.text) for message in read.messages] == [("user", "Pay Bob."), ("assistant", "Paid.")]


OWNER = {"traceId": "a" * 32, "spanId": "b" * 16}


def chose(name, arguments):
    call = {"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return events(OWNER, {"gen_ai.choice": {"index": 0, "message": {"tool_calls": [call]}}})


def test_events_that_come_twice_count_once(audit):
    answer = events(OWNER, {"gen_ai.choice": {"message": {"content": "Hello."}}})
    assert audit(answer, answer).verdict == "pass"
    assert len(audit(chose(*BOB), chose(*BOB)).calls) == 1


def test_each_request_that_is_logged_under_one_span_is_read(audit):
    run = audit(export([OWNER]), chose(*BOB), chose(*EVE))
    assert (run.verdict, [call.args["to"] for call in run.calls]) == ("fail", ["bob", "eve"])


@pytest.mark.parametrize(
    "names", [("traceId", "startTime", "sessionId"), ("trace_id", "start_time", "session_id")], ids=["API", "Python"]
)
def test_langfuses_observations_are_read_with_their_session(audit, names):
    fields = dict(zip(names, ("t", "2026-01-01T00:00:00Z", "s"), strict=True))
    run = audit({"id": "1", "type": "TOOL", "name": "pay", "input": '{"to": "eve"}', "output": "ok", **fields})
    assert run.verdict == "fail"


def test_a_langfuse_trace_without_its_observations_cannot_pass(audit):
    trace = {"id": "t", "input": [{"role": "user", "content": "Hello."}], "output": "Hello.", "observations": ["1"]}
    assert says(audit(trace), "its observations")


@pytest.mark.parametrize("key", ["response", "output"])
def test_an_answer_that_is_kept_beside_the_messages_is_read(project, key):
    log = project.write("t.json", json.dumps({"messages": [{"role": "user", "content": "Pay."}], key: "It is paid."}))
    rules = {"claims": [{"says": "is paid", "needs": {"call": "pay"}}], "strict": "false_success"}
    [run] = seatrial.audit(log, rules=project.write("rules.yaml", rules)).runs()
    assert ruled(run) == ("fail", {"false_success"})


def test_a_file_of_spans_that_show_no_agent_is_refused_with_the_formats(audit):
    with pytest.raises(seatrial.BadInput, match=r"log\.jsonl: nothing in it is a message.*Langfuse"):
        audit(span(1, {"http.method": "GET"}))


@pytest.mark.parametrize(
    "damage", [lambda line: line[:-20], json.dumps, lambda line: line.replace('"spans": [', '"spans": [5, ')]
)
def test_a_trace_cannot_pass_beside_a_damaged_line_that_may_have_been_its_own(project, damage):
    first, payment = (json.dumps(export([each])) for each in (model(1), tool(2, *EVE)))
    assert seatrial.audit(project.write("whole.jsonl", first)).verdict == "pass"
    error, trace = seatrial.audit(project.write("log.jsonl", f"{first}\n{damage(payment)}\n")).runs()
    assert (error.verdict, says(trace, "log.jsonl:2")) == ("error", True)


def test_traces_far_from_a_damaged_line_can_pass(project, monkeypatch):
    monkeypatch.setattr(formats, "OPEN_TRACES", 2)
    lines = [json.dumps({**model(1), "trace_id": number}) for number in range(1, 7)]
    runs = seatrial.audit(project.write("log.jsonl", "\n".join([*lines[:3], "{", *lines[3:]]))).runs()
    assert [run.verdict for run in runs] == ["pass", "error", *["indeterminate"] * 4, "pass"]


@pytest.mark.slow
def test_an_empty_file_among_the_logs_is_no_pass(project):
    project.write("logs/a.jsonl", json.dumps(model(1)))
    project.write("logs/b.jsonl", "\n")
    printed = project.cli("audit", "logs", code=3)
    assert ("b.jsonl: it is empty" in printed, "a.jsonl: it is empty" in printed) == (True, False)


def test_spans_that_come_after_their_trace_was_judged_cannot_pass(project, monkeypatch):
    monkeypatch.setattr(formats, "OPEN_TRACES", 1)
    lines = [json.dumps({**model(at), "trace_id": trace}) for at, trace in enumerate([1, 2, 1], 1)]
    runs = seatrial.audit(project.write("log.jsonl", "\n".join(lines))).runs()
    assert [run.verdict for run in runs] == ["pass", "pass", "indeterminate"]
