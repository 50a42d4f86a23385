"""Tenants, signals and guards that are ratios, through the store."""

import pytest
from pydantic import ValidationError

from kit import otlp, rollouts
from kit.model import Server
from kit.service import traffic
from seatrial.api.rollout import intake
from seatrial.common.errors import BadInput
from seatrial.evidence.outcomes import Outcome
from seatrial.scenarios.formats.production.guards import Guard


def means(rollout):
    return {signal.name: signal.candidate for signal in rollout.state.evidence.signals}


def test_a_small_groups_evidence_carries_over_to_the_next_stage(project, either_database):
    def of_the_tenant(stage):
        arms = ["control", "control", "control", "candidate"] * 5
        return [
            {"id": f"{stage}-{i}", "arm": arm, "success": arm == "control", "tenant": "small"}
            for i, arm in enumerate(arms)
        ]

    rollout = rollouts.after(rollouts.start(project), of_the_tenant(1) + traffic(25, 2000))
    assert (rollout.state.stage, rollout.state.ending) == (1, None)
    rollout = rollouts.after(rollout, of_the_tenant(2))
    assert "the tenant 'small', where it failed 10 of 10" in rollout.state.reason
    assert rollouts.flag_weight(project) == 0


def test_signals_may_come_before_or_after_the_label_and_never_change_it(project, either_database):
    rollout, turn = rollouts.start(project), {"arm": "candidate", "conversation": "c"}
    rollouts.send(rollout, [turn | {"id": "1", "success": None, "signals": {"turns": 1, "gave_up": False}}])
    rollouts.send(rollout, [turn | {"id": "1", "success": True}, turn | {"id": "2", "success": False}])
    rollout = rollouts.after(rollout, [turn | {"id": "2", "success": True, "signals": {"turns": 2, "gave_up": True}}])
    assert (means(rollout), rollout.state.evidence.candidate) == ({"gave_up": 1, "turns": 3}, (1, 1))


def test_under_sampled_labels_one_labelled_turn_labels_its_conversation(project):
    rollout = rollouts.start(project, labels="sampled", label_deadline="0s")
    labels = {"a": [None, True], "b": [None, False], "c": [None, None]}
    turns = [
        {"id": f"{name}{i}", "arm": "candidate", "conversation": name, "success": label}
        for name, each in labels.items()
        for i, label in enumerate(each)
    ]
    evidence = rollouts.after(rollout, turns).state.evidence
    assert (evidence.candidate, evidence.candidate_without_label) == ((1, 2), 1)


@pytest.mark.parametrize("signals", [{"a": "yes"}, {"a b": 1}, {"a": float("nan")}, {str(i): 1 for i in range(21)}])
def test_a_signal_that_is_no_flag_or_number_is_refused(signals):
    with pytest.raises(ValidationError):
        Outcome(id="1", arm="control", success=True, signals=signals)


@pytest.mark.parametrize("rules", [{"rules": "rules.yaml"}, {}])
@pytest.mark.parametrize(
    ("tool", "wrote", "handed_off"),
    [("refund", 1, 0), ("getOrder", 0, 0), ("mcp__shop__get_order", 0, 0), ("desk.transfer_to_human", 0, 1)],
)
def test_a_trace_gives_its_signals_and_counts_its_tokens_once(project, rules, tool, wrote, handed_off):
    project.write("rules.yaml", otlp.RULES)
    rollout = rollouts.start(project, traces={"clean": "success", **rules})
    usage = {"gen_ai.usage.input_tokens": "100", "gen_ai.usage.output_tokens": "20", "operation.cost": "0.5"}
    spans = otlp.agent_trace(tool, attributes=usage)
    said = '[{"role": "assistant", "parts": [{"type": "text", "content": "Hello."}]}]'
    chat = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": said, **usage}
    intake.take_spans(project.store, otlp.export([*spans, otlp.span(spans[0]["traceId"], chat, spans[0]["spanId"])]))
    otlp.judge_after(rollout)
    expected = {"wrote": wrote, "handed_off": handed_off, "tool_error": 0, "steps": 1, "tokens": 120, "cost": 0.5}
    assert means(rollouts.look(rollout)) == expected


@pytest.mark.parametrize(("kind", "failed"), [("TimeoutError", 1), ("504", 1), ("PermissionError", 0)])
def test_a_resend_is_blind_where_only_the_errors_type_shows_that_the_write_broke_off(project, kind, failed):
    project.write("rules.yaml", otlp.RULES)
    rollout = rollouts.start(project, **otlp.TRACED)
    agent, first, again = otlp.agent_trace("refund", "refund")
    first["status"] = {"code": 2}
    first["attributes"][-1] = {"key": "error.type", "value": {"stringValue": kind}}
    intake.take_spans(project.store, otlp.export([agent, first, again]))
    otlp.judge_after(rollout)
    assert rollouts.look(rollout).state.evidence.candidate == (failed, 1)


def test_a_guard_that_is_a_ratio_remembers_the_control_once_that_has_no_traffic(project):
    values = {"v1": ["2"], "v2": ["2.9"]}

    def respond(request):
        series = [{"value": [0, value]} for value in values["v2" if "v2" in request.path else "v1"]]
        return {"status": "success", "data": {"resultType": "vector", "result": series}}

    def reading(rollout):
        return rollouts.look(rollouts.look(rollout.fresh())).state.guards["waits"].last

    with Server(respond) as prometheus:
        guard = {
            "name": "waits",
            "prometheus": prometheus.url,
            "query": "w{v='$version'}",
            "at_most": "1.5x",
            "every": "1ms",
        }
        rollout = rollouts.start(project, guards=[guard], stages=[50], roll_back_after=9)
        assert reading(rollout) == "clean"
        rollouts.promote(rollout, 50)
        values["v1"] = ["NaN"]
        assert reading(rollout) == "clean"
        values["v2"] = ["3.1"]
        assert reading(rollout) == "breach"
        values["v2"] = ["+Inf"]
        assert reading(rollout) == "breach"
        values["v2"] = []
        assert reading(rollout) == "unknown"
        with pytest.raises(BadInput, match=r"needs \$version"):
            rollouts.start(project, id="other", guards=[guard | {"query": "w"}])


@pytest.mark.parametrize(("bound", "too_far"), [({"at_most": "1.5x"}, -0.9), ({"at_least": "0.9x"}, -2.3)])
def test_a_ratio_to_a_negative_control_allows_an_equal_candidate(bound, too_far):
    guard = Guard(name="score", prometheus="unused", query="s{v='$version'}", **bound)
    assert (guard.allows(-2, -2), guard.allows(too_far, -2)) == (True, False)
