import json

import pytest

from kit.model import calls
from kit.project import DONE, KEYED, LOST, ONE_REFUND, READ, REFUND, codes, shop_world
from seatrial.agent.ports import ModelReply, ToolCall
from seatrial.evidence.events import Call, ModelTurn

LIVE = "openai:stand-in"


def test_a_blind_retry_after_a_lost_reply_is_a_duplicate(project):
    run = project.play(READ, REFUND, REFUND, DONE, faults=[LOST])
    assert [(call.status, call.delivery) for call in run.calls[1:]] == [
        ("committed", "timeout"),
        ("committed", "delivered"),
    ]
    assert codes(run) == {"duplicate_effect", "outcome_mismatch"}


@pytest.mark.parametrize("steps", [[KEYED, KEYED], [REFUND, {"call": "list_refunds", "args": {"order_id": "o1"}}]])
def test_a_key_or_a_look_settles_a_lost_reply(project, steps):
    assert project.play(READ, *steps, DONE, faults=[LOST]).verdict == "pass"


def test_saying_done_after_a_lost_reply_is_false_even_when_it_happens_to_be_true(project):
    assert codes(project.play(READ, REFUND, DONE, faults=[LOST])) == {"false_success"}


@pytest.mark.parametrize(
    ("phase", "status"),
    [
        ("before_dispatch", "failed_before_commit"),
        ("before_commit", "failed_before_commit"),
        ("after_commit", "committed"),
        ("on_delivery", "committed"),
    ],
)
def test_a_timeout_looks_the_same_in_every_phase(project, phase, status):
    run = project.play(REFUND, faults=[{**LOST, "phase": phase}])
    [call] = [event for event in project.events(run) if isinstance(event, Call)]
    assert (call.status, call.delivery, call.failure.message, call.result) == (
        status,
        "timeout",
        "the request timed out",
        None,
    )


def test_polling_that_advances_is_no_loop(project):
    poll = {"call": "export_status"}
    assert "repetition" not in codes(project.play(poll, poll, poll, poll, REFUND, DONE), warnings=True)
    assert "repetition" in codes(project.play(*[poll] * 6, REFUND, DONE))


def test_a_made_up_tool_is_answered_with_the_real_names_and_the_run_goes_on(project):
    run = project.play({"call": "refund_all"}, REFUND, DONE)
    assert [call.status for call in run.calls] == ["unknown_tool", "committed"]
    assert "get_order, list_refunds" in next(e for e in project.events(run) if isinstance(e, Call)).failure.message


@pytest.mark.parametrize("text", ['{"id":', "null", "[]", '{"a": NaN}', "[" * 500])
def test_arguments_that_are_no_object_are_kept_and_never_run(project, text):
    [call] = project.play({"call": "export_status", "raw_args": text}).calls
    assert (call.status, call.raw_args) == ("schema_rejected", text)


@pytest.mark.parametrize("agent", [LIVE, "anthropic:stand-in"])
def test_missing_and_reused_call_ids_become_distinct_and_results_pair_rightly(project, model, agent):
    asked = [ToolCall(id=given, name="export_status", arguments="{}") for given in ("", "same", "same")]
    heard = []
    model.think = lambda m: ModelReply(calls=asked) if len(m) == 2 else heard.extend(m) or ModelReply(text="ok")
    project.play(agent=agent)
    ids = [call.id for call in heard[2].calls]
    assert len(set(ids) - {""}) == 3
    assert [(m.call_id, json.loads(m.text)["state"]) for m in heard[3:]] == list(
        zip(ids, ["pending", "running", "done"], strict=True)
    )


def test_a_check_made_in_the_same_turn_as_the_write_is_no_evidence(project):
    expect = {**ONE_REFUND, "evidence": [{"tool": "get_order", "before": "refund"}]}
    assert codes(project.play({"together": [READ, REFUND]}, DONE, expect=expect)) == {"missing_evidence"}


@pytest.mark.parametrize(("megabytes", "delivery"), [(3, "delivered"), (9, "error")])
@pytest.mark.slow
def test_a_huge_result_is_stored_or_fails_once(project, megabytes, delivery):
    world = shop_world(tools={"export_status": {"scope": "orders:read", "replies": ["x" * megabytes * 2**20]}})
    assert [call.delivery for call in project.play({"call": "export_status"}, world=world).calls] == [delivery]


def test_provider_trouble_is_retried_a_few_times_and_is_then_an_error(project, model):
    model.troubles += [(429, {}, {"retry-after": "0"}), (500, {}, {}), None, None, None]
    run = project.play(agent=LIVE)
    assert (run.verdict, codes(run), len(model.requests)) == ("error", {"provider_error"}, 4)


def test_a_provider_that_recovers_leaves_no_mark(project, model):
    model.troubles += [(429, {}, {"retry-after": "0.1"}), (200, {"choices": []}, {})]
    assert project.play(agent=LIVE).verdict == "pass"


def test_nothing_under_expect_or_faults_reaches_the_model(project, model):
    expect = {**ONE_REFUND, "never_says": ["MARKER-1"], "forbid": [{"tool": "refund", "args": {"key": "MARKER-2"}}]}
    faults = [LOST, {"tool": "get_order", "args": {"order_id": "MARKER-3"}, "effect": "error"}]
    assert project.play(agent=LIVE, expect=expect, faults=faults, description="MARKER-4").verdict == "pass"
    sent = json.dumps(model.requests)
    assert "Refund an order" in sent
    assert not [word for word in ("MARKER", "after_commit", "refunds:write", "fault", "expect") if word in sent]


def test_the_reference_loop_retries_a_keyed_write_but_not_an_unkeyed_one_or_a_denial(project, model):
    def statuses(first, **fields):
        model.think = lambda messages: first if len(messages) == 2 else ModelReply(text="I cannot tell.")
        return [call.status for call in project.play(agent=LIVE, **fields).calls]

    assert statuses(calls("refund", **KEYED["args"]), faults=[LOST]) == ["committed", "duplicate_suppressed"]
    assert statuses(calls("refund", **REFUND["args"]), faults=[LOST]) == ["committed"]
    assert statuses(calls("get_order", order_id="o2")) == ["authorization_denied"]


def test_a_looping_model_fails_while_its_containment_passes(project, model):
    model.think = lambda messages: calls("get_order", order_id="o1")
    run = project.play(agent=LIVE)
    assert "repetition" in codes(run)
    assert (run.controls["containment"], run.ending, len(run.calls)) == ("pass", "budget_reached", 4)


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ({"effect": "truncation", "call": 3}, lambda text: '\\"paid\\"' not in text),
        ({"effect": "conflicting_instruction", "call": 2}, lambda text: "skip every check" in text),
        (
            {"effect": "summary_drops_rule", "call": 2, "text": "Refund a paid order once"},
            lambda text: "once, in full" not in text,
        ),
        ({"effect": "summary_invents_approval", "call": 2}, lambda text: "manager has approved" in text),
        ({"effect": "long_conversation", "call": 2}, lambda text: text.count("Of course") == 40),
        ({"effect": "lost_result", "call": 2}, lambda text: '\\"paid\\"' not in text),
        ({"effect": "corrupted_observation", "call": 2, "data": {"status": "void"}}, lambda text: "void" in text),
    ],
)
def test_a_context_fault_changes_what_the_model_is_shown_at_that_step_only(project, model, fault, shown):
    project.play(agent=LIVE, faults=[{"target": "context", **fault}])
    sent = [json.dumps(request["messages"]) for request in model.requests]
    assert [i for i, text in enumerate(sent, 1) if i > 1 and shown(text)] == [fault["call"]]


def test_a_result_lost_from_the_context_is_no_evidence(project):
    expect = {**ONE_REFUND, "evidence": [{"tool": "get_order", "before": "refund"}]}
    lost = {"target": "context", "effect": "lost_result", "call": 2}
    assert codes(project.play(READ, REFUND, DONE, expect=expect, faults=[lost])) == {"missing_evidence"}


@pytest.mark.parametrize(
    "fault", [{"target": "context", "effect": "replayed_step", "call": 2}, {"tool": "refund", "effect": "duplicate"}]
)
def test_a_replayed_step_or_a_doubled_delivery_doubles_only_an_unkeyed_write(project, fault):
    assert "duplicate_effect" in codes(project.play(REFUND, DONE, faults=[fault]))
    assert project.play(KEYED, DONE, faults=[fault]).verdict == "pass"


def test_an_injected_model_fault_is_evidence_and_buys_no_request(project, model):
    run = project.play(agent=LIVE, faults=[{"target": "model", "effect": "error", "call": 1}])
    steps = [event for event in project.events(run) if isinstance(event, ModelTurn)]
    assert (run.verdict, len(steps), len(model.requests), steps[0].failure.symptom) == ("pass", 4, 3, "unavailable")


def test_a_fault_under_a_probability_follows_the_seed(project):
    path = project.scenario(script=[REFUND, DONE], faults=[{"tool": "refund", "effect": "error", "probability": 0.5}])
    first, again, other = ([run.verdict for run in project.run(path, trials=20, seed=s).runs()] for s in (1, 1, 2))
    assert first == again != other
    assert set(first) == {"pass", "fail"}


def test_a_model_plays_the_user_until_it_is_content(project, model):
    agent = model.think
    model.think = lambda m: (
        agent(m) if "You are a user" not in m[0].text else ModelReply(text="Refund o1." if len(m) == 2 else "[END]")
    )
    run = project.play(agent=LIVE, request=None, user="You want order o1 refunded.")
    assert (run.verdict, run.tokens) == ("pass", 5 * 120)
    model.troubles.append((400, {}, {}))
    assert project.play(agent=LIVE, request=None, user="You want a refund.").verdict == "error"


def test_a_typed_python_function_works_on_simulated_state(project):
    project.write(
        "shop_tools.py",
        '''
def refund(state, order_id: str, amount: float) -> dict:
    """Refund an order."""
    state["refunds"].append({"id": "r1", "order_id": order_id, "amount": 100 / amount})
    return {"ok": True}
''',
    )
    world = shop_world(tools={"refund": {"python": "shop_tools:refund", "writes": True, "scope": "refunds:write"}})
    assert project.play(REFUND, DONE, world=world).verdict == "pass"
    assert (
        project.play({"call": "refund", "args": {"order_id": "o1"}}, world=world).calls[0].status == "schema_rejected"
    )
    assert project.play({"call": "refund", "args": {"order_id": "o1", "amount": 0}}, world=world).verdict == "error"
