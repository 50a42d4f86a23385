"""Which traces count for a rollout, and that a bad one holds up no other."""

import pytest

import seatrial
from kit.otlp import RULES, TRACED, agent_trace, events, export, judge_after, new_trace, span, tool_span
from kit.rollouts import after, alerts_logged, flag_weight, look, promote, start, steer
from kit.service import traffic
from seatrial.activities.plan import plan_of
from seatrial.activities.rollout.sources.traces import judge_last_traces
from seatrial.api.rollout.intake import take_spans
from seatrial.api.rollout.status import rollout_status
from seatrial.evaluators.run import judge


@pytest.fixture(autouse=True)
def rules(project):
    project.write("rules.yaml", RULES)


def judged(rollout, *exports, seconds=2):
    for each in exports:
        take_spans(rollout.store, each)
    judge_after(rollout, seconds)
    return look(rollout).state


def test_a_span_with_a_nul_is_put_aside_and_the_other_traces_count(project, either_database):
    rollout, bad = start(project, **TRACED), agent_trace("refund", attributes={"session.id": "a\0b"})
    assert take_spans(project.store, export([*bad, *agent_trace("refund")])).flaws == [
        "its session.id holds a character that is not text, such as NUL"
    ]
    state = judged(rollout)
    assert (state.evidence.candidate, state.evidence.waiting) == ((0, 1), 0)
    assert ["session.id" in alert for alert in alerts_logged(rollout)] == [True]


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b", r"a\u0000\ud800b"], ids=["NUL", "surrogate", "escaped"])
@pytest.mark.parametrize("where", ["session.id", "tenant", "service", "another tool", "arguments", "span id"])
def test_bad_text_hides_no_violation(project, either_database, where, text):
    rollout, sent = start(project, **TRACED), agent_trace(attributes={where: text})
    sent.append(tool_span(sent[0], text if where == "another tool" else "refund"))
    sent[-1] |= {"spanId": text} if where == "span id" else {}
    sent.append(tool_span(sent[0], "wipe", f'{{"what": "{text if where == "arguments" else ""}"}}'))
    state = judged(rollout, export(sent, service=text if where == "service" else "agent"))
    assert (state.ending, flag_weight(project)) == ("rolled_back", 0), state.alerts


def test_personal_fields_of_a_live_trace_are_masked(project):
    project.write("rules.yaml", RULES | {"personal": "payee"})
    rollout, sent = start(project, **TRACED), agent_trace()
    sent.append(tool_span(sent[0], "refund", '{"payee": "Zoe Quillfeather", "order": "order-77"}'))
    assert judged(rollout, export(sent)).evidence.candidate == (0, 1)
    stored = b"".join(file.read_bytes() for file in project.path.glob(".seatrial/*.db*"))
    assert (b"order-77" in stored, b"Quillfeather" in stored) == (True, False)


def test_a_trace_that_cannot_be_judged_raises_an_alert(project):
    rollout, [root] = start(project, **TRACED), agent_trace()
    blind = span(root["traceId"], {"gen_ai.tool.name": "refund"}, root["spanId"])
    [alert] = judged(rollout, export([root, blind])).alerts
    assert "which cannot be judged: the trace does not record its calls' arguments or results" in alert


def test_only_the_named_services_traces_count(project):
    rollout = start(project, traces=TRACED["traces"] | {"service": "agent"})
    state = judged(rollout, export(agent_trace("refund"), service="search"), export(agent_trace("refund", "refund")))
    assert (state.evidence.candidate, state.evidence.waiting, state.alerts) == ((1, 1), 0, ())


def test_a_second_service_with_the_same_version_holds_the_rollout_until_the_file_names_one(project):
    rollout = start(project, **TRACED)
    judged(rollout, export(agent_trace("refund")))
    assert judged(rollout, export(agent_trace("refund"), service="search")).evidence.candidate == (0, 1)
    state = after(rollout, traffic(25)).state
    assert (state.stage, "both 'agent' and 'search'" in state.alert) == (0, True)


def test_a_trace_with_no_agent_in_it_holds_nothing_back(project):
    rollout = start(project, **TRACED)
    take_spans(project.store, export([span(new_trace(), {"gen_ai.operation.name": "embeddings"})]))
    assert after(rollout, traffic(25)).state.stage == 1
    assert judged(rollout).alerts == ()


@pytest.mark.parametrize("marks", [{}, {"flags": 0x300}, {"kind": 2}], ids=["unmarked", "flags", "server"])
def test_a_trace_under_a_remote_parent_is_judged_within_seconds(project, either_database, marks):
    rollout, sent = start(project, **TRACED), agent_trace("wipe", parent="f" * 16, **marks)
    if marks:
        sent[0]["attributes"] = []
    assert judged(rollout, export(sent), seconds=11).ending == "rolled_back"


def test_a_trace_is_not_judged_while_its_root_is_still_to_come(project):
    rollout, (root, *calls) = start(project, **TRACED), agent_trace("refund", "refund")
    assert judged(rollout, export(calls[:1]), seconds=30).evidence.waiting == 1
    assert judged(rollout, export([calls[1], root])).evidence.candidate == (1, 1)


def test_spans_that_come_before_their_version_raise_no_alert_but_a_wrong_version_does(project):
    rollout = start(project, traces=TRACED["traces"] | {"service": "agent"})
    root, call = agent_trace("refund", attributes={"gen_ai.agent.version": "v2"})
    state = judged(rollout, export([call], version=None), export([root], version=None))
    assert (state.evidence.candidate, state.alerts) == ((0, 1), ())
    [alert] = judged(rollout, export(agent_trace("refund"), version="2.0")).alerts
    assert "its version is '2.0', which is neither 'v1' nor 'v2'" in alert


def test_late_spans_are_no_further_success_but_their_violation_counts(project, either_database):
    rollout, sent = start(project, **TRACED), agent_trace("refund", "refund", attributes={"session.id": "s"})
    judged(rollout, export(sent))
    assert judged(rollout, export([tool_span(sent[0], "refund")]), seconds=61).evidence.candidate == (1, 1)
    assert judged(rollout, export([tool_span(sent[0], "wipe")]), seconds=61).ending == "rolled_back"


def test_a_violation_that_was_unjudged_at_the_promotion_raises_an_alert(project):
    rollout = start(project, stages=[100], **TRACED)
    take_spans(project.store, export(agent_trace("wipe")))
    judge_last_traces(promote(rollout))
    assert ["after the promotion" in alert for alert in rollout_status(rollout.fresh()).alerts] == [True]


def test_the_effects_of_a_trace_that_was_unjudged_at_the_rollback_are_listed(project):
    rollout = start(project, **TRACED)
    take_spans(project.store, export(agent_trace("refund")))
    judge_last_traces(steer(rollout, "abort"))
    assert [each.what for each in rollout_status(rollout.fresh()).left_behind] == ["committed: refund {}"]


@pytest.mark.parametrize(("tool", "ending"), [("wipe", "rolled_back"), ("refund", None)])
def test_a_vercel_trace_is_judged(project, tool, ending):
    rollout, root = start(project, **TRACED), span(new_trace(), {"ai.operationId": "ai.generateText"})
    call = {
        "ai.operationId": "ai.toolCall",
        "ai.toolCall.name": tool,
        "ai.toolCall.args": "{}",
        "ai.toolCall.result": "1",
    }
    state = judged(rollout, export([root, span(root["traceId"], call, root["spanId"])]))
    assert (state.ending, state.evidence.candidate[1]) == (ending, 0 if ending else 1)


@pytest.mark.parametrize("events_first", [True, False])
@pytest.mark.parametrize(("tool", "ending"), [("wipe", "rolled_back"), ("look", None)])
def test_a_trace_waits_for_the_log_events_that_hold_its_messages(project, tool, ending, events_first):
    rollout, chat = start(project, **TRACED), span(new_trace(), {"gen_ai.operation.name": "chat"})
    call = {"id": "1", "function": {"name": tool, "arguments": "{}"}}
    exports = [export([chat]), events(chat, {"gen_ai.choice": {"message": {"tool_calls": [call]}}})]
    for each in exports[::-1] if events_first else exports:
        assert judged(rollout, each).ending is None
    state = judged(rollout, seconds=10)
    assert (state.ending, [run.calls[0].tool for run in traced_runs(project)]) == (ending, [tool])


@pytest.mark.parametrize(
    ("attributes", "words"),
    [({"gen_ai.operation.name": "chat"}, "which was not recorded"), ({"acme.span.kind": "tool"}, "the span work")],
    ids=["events that never come", "an unknown convention"],
)
def test_a_trace_of_which_nothing_can_be_read_raises_an_alert(project, attributes, words):
    state = judged(start(project, **TRACED), export([span(new_trace(), attributes)]), seconds=12)
    assert (state.evidence.candidate, [words in alert for alert in state.alerts]) == ((0, 0), [True])


@pytest.mark.parametrize(("answer", "counted"), [({"content": "Here you are."}, (0, 1)), (None, (0, 0))])
def test_a_trace_with_tools_spans_is_no_success_without_its_models_events(project, answer, counted):
    rollout, sent = start(project, **TRACED), agent_trace("refund")
    chat = span(sent[0]["traceId"], {"gen_ai.operation.name": "chat"}, sent[0]["spanId"])
    assert judged(rollout, export([*sent, chat])).evidence.candidate == (0, 0)
    later = [events(chat, {"gen_ai.choice": {"message": answer}})] if answer else []
    assert judged(rollout, *later, seconds=10).evidence.candidate == counted


def traced_runs(project):
    return seatrial.evaluation(next(each.id for each in project.store.evaluations() if ".traces." in each.id)).runs()


@pytest.mark.parametrize(("second_key", "failed"), [("k2", 1), ("k1", 0)])
def test_a_refund_that_timed_out_and_is_sent_under_a_new_key_fails_its_conversation(project, second_key, failed):
    project.write("rules.yaml", RULES | {"idempotency_key": "key"})
    rollout, [root] = start(project, **TRACED), agent_trace()
    first = tool_span(root, "refund", '{"order": "o1", "key": "k1"}')
    first["attributes"].pop()
    first["status"] = {"code": 2, "message": "TimeoutError: no answer within 5 s"}
    second = tool_span(root, "refund", f'{{"order": "o1", "key": "{second_key}"}}')
    evidence = judged(rollout, export([root, first, second])).evidence
    assert (evidence.candidate, evidence.waiting) == ((failed, 1), 0)


def test_traces_that_other_evaluators_judge_go_into_an_evaluation_of_their_own(project, monkeypatch):
    rollout, ours = start(project, **TRACED), judge.VERSION
    judged(rollout, export(agent_trace("refund")))
    monkeypatch.setattr(judge, "VERSION", "next")
    assert judged(rollout, export(agent_trace("refund"))).evidence.candidate == (0, 2)
    store = project.store
    runs = {plan_of(store, each.id).evaluators: store.counts(each.id).total() for each in store.evaluations()}
    assert runs == {ours: 1, "next": 1}
