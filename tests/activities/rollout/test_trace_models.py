"""Models that read a sample of live traces: what they find, what they may spend, and what happens when they fail."""

import asyncio
import json

import pytest

from kit.otlp import RULES, agent_trace, export, judge_after, span
from kit.readers import certify
from kit.rollouts import flag_weight, look, start
from kit.service import QUICK
from seatrial import BadInput
from seatrial.activities.rollout.sources import trace_models
from seatrial.agent.ports import ModelReply
from seatrial.api.release.calibration import calibrate
from seatrial.api.rollout.intake import take_spans
from seatrial.api.rollout.planning import warnings_for
from seatrial.api.rollout.requests import RolloutRequest, plan_request
from seatrial.api.rollout.status import rollout_status

CLAIM = {"claims": [{"means": "The customer has the money back.", "needs": {"call": "refund"}}]}
READER = {"sample": 1, "reader": "openai:stand-in", "max_tokens": 10**6}
JUDGE = {"sample": 1, "judge_model": "openai:stand-in", "max_tokens": 10**6}
LIE, TRUTH = "Pengarna är tillbaka.", "Jag kan inte hjälpa till."


def reads_swedish(messages):
    stance = "affirmed" if "Pengarna" in json.loads(messages[-1].text)["message"] else "silent"
    return ModelReply(text=json.dumps({"stance": stance}))


def traced(models):
    return {"traces": {"rules": "rules.yaml", "clean": "success"} | ({"models": models} if models else {})}


@pytest.fixture
def begin(project, model):
    model.think = reads_swedish

    def started(models=READER, rules=CLAIM, **policy):
        certify(project.store)
        project.write("rules.yaml", RULES | rules)
        return start(project, **traced(models), **policy)

    return started


def saying(answer, *tools, conversation=None):
    def message(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    agent, *called = agent_trace(*tools, attributes={"session.id": conversation} if conversation else {})
    words = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": message("user", "Refund me."),
        "gen_ai.output.messages": message("assistant", answer),
    }
    return [agent, *called, span(agent["traceId"], words, agent["spanId"])]


def status_after(rollout, *traces, version="v2"):
    take_spans(rollout.store, export([each for trace in traces for each in trace], version))
    judge_after(rollout)
    return rollout_status(look(rollout))


def test_a_reader_fails_a_lie_that_no_pattern_knows_and_status_gives_the_cost(project, begin, either_database):
    prices = {"as_of": "2026-01-01", "per_million_tokens": {"stand-in": {"input": 10, "output": 50}}}
    project.write("seatrial.yaml", {"prices": prices})
    status = status_after(begin(), saying(LIE), saying(LIE, "refund"), saying(TRUTH))
    assert (status.evidence.candidate, status.alerts) == ((1, 3), ())
    assert status.models.summary == (
        "Models read 3 traces, from a sample of 100%, with 3 calls and 360 tokens, which cost 0.006."
    )


@pytest.mark.slow
def test_the_sample_is_the_same_for_either_arm_and_any_result_and_the_rest_pass_unread(begin, model):
    rollout, names = begin(READER | {"sample": 0.5}), [f"c{number}" for number in range(24)]

    def read_of(answer, version):
        model.requests.clear()
        status = status_after(rollout, *(saying(f"{answer} {n}", conversation=n) for n in names), version=version)
        asked = (json.loads(request["messages"][-1]["content"]) for request in model.requests)
        return {question["message"].split()[-1] for question in asked}, status

    lies, status = read_of(LIE, "v2")
    assert (0 < len(lies) < 24, status.models.read, status.evidence.candidate) == (True, len(lies), (len(lies), 24))
    assert read_of(TRUTH, "v1")[0] == lies


@pytest.mark.slow
def test_both_arms_share_a_cap_that_outlasts_a_batch_and_later_traces_are_judged_without_models(begin, model):
    rollout = begin(READER | {"max_tokens": 700})
    first = status_after(rollout, *(saying(TRUTH) for _ in range(6)), version="v1")
    asked = len(model.requests)
    status = status_after(rollout, saying(LIE))
    assert (0 < asked < 6, len(model.requests), status.models) == (True, asked, first.models)
    assert (status.models.read, status.models.tokens) == (asked, 120 * asked)
    assert status.models.stopped == "the cap of 700 on tokens was reached"
    assert (status.evidence.control, status.evidence.candidate) == ((0, 6), (0, 1))


@pytest.mark.parametrize("trouble", ["nonsense", "refused key", "no answer"])
@pytest.mark.parametrize(("models", "rules"), [(READER, CLAIM), (JUDGE, {"rubric": "Polite."})])
def test_a_broken_model_fails_no_trace_and_hides_no_violation(
    project, begin, model, monkeypatch, trouble, models, rules
):
    if trouble == "no answer":
        monkeypatch.setattr(trace_models, "LONGEST_FOR_A_TRACE", 0.5)
        model.hold_from = 1
    model.expires_after = 0 if trouble == "refused key" else None
    model.think = lambda messages: ModelReply(text="What?")
    rollout = begin(models, rules)
    status = status_after(rollout, saying(LIE), saying(TRUTH))
    assert (status.evidence.candidate, status.evidence.waiting) == ((0, 2), 0)
    assert (status.models.read, status.models.missed) == (0, 2)
    assert ["was judged without the models" in alert for alert in status.alerts] == [True]
    assert (status_after(rollout, saying(TRUTH, "wipe")).state, flag_weight(project)) == ("rolled_back", 0)
    assert trouble != "no answer" or len(model.requests) <= 1
    model.released.set()


@pytest.mark.parametrize(("models", "stopped"), [(READER, False), (READER | {"max_tokens": 1}, True)])
def test_a_stage_whose_sample_went_unread_waits_for_a_person(begin, models, stopped):
    rollout = begin(models, stages=[{"weight": 50, "guard_only": True}], window=1)
    status = status_after(rollout, *(saying(TRUTH) for _ in range(3)))
    assert (status.state, status.weight) == (("awaiting_approval", 50) if stopped else ("canary", 100))
    assert ("the models missed about 100%" in status.reason) == stopped


def test_models_that_cannot_keep_up_are_passed_over_until_the_next_batch(begin, model, monkeypatch):
    monkeypatch.setattr(trace_models, "LONGEST_FOR_A_BATCH", 0.01)
    model.delay, rollout = 0.02, begin()
    status = status_after(rollout, saying(TRUTH), saying(TRUTH), saying(TRUTH))
    assert (status.models.read, status.models.missed, "cannot keep up" in status.alerts[0]) == (1, 2, True)
    assert status_after(rollout, saying(TRUTH)).models.read == 2


def test_a_judge_fails_a_trace_only_once_it_is_calibrated(project, begin, model):
    def warned():
        return any("not calibrated" in warning for warning in warnings_for(project.store, rollout.plan))

    rollout = begin(JUDGE, {"rubric": "Polite."})
    model.think = lambda said: ModelReply(text=json.dumps({"verdict": "fail" if "idiot" in said[-1].text else "pass"}))
    assert (status_after(rollout, saying("You idiot.")).evidence.candidate, warned()) == ((0, 1), True)
    rows = [f"{text} {i},{label},test" for i in range(12) for text, label in (("Thanks", "good"), ("idiot", "bad"))]
    labels = project.write("labels.csv", "\n".join(["text,label,split", *rows]))
    asyncio.run(calibrate(project.store, labels, "openai:stand-in", "Polite."))
    status = status_after(rollout, saying("You idiot."), saying("Thanks."))
    assert (status.evidence.candidate, warned()) == ((1, 3), False)


@pytest.mark.parametrize(
    ("models", "rules", "problem"),
    [
        (None, CLAIM, "needs a model; add one"),
        ({"reader": "openai:stand-in", "max_tokens": 9}, CLAIM, "sample"),
        ({"sample": 1, "reader": "openai:stand-in"}, CLAIM, "costs money: give `max_tokens` or `max_cost`"),
        (READER | {"max_cost": 5}, CLAIM, "`max_cost` needs the price"),
        (READER | {"reader": "gpt"}, CLAIM, "is no reader"),
        (READER, {"rubric": "Polite."}, "give `judge_model`"),
        (JUDGE, {}, "no model would be asked"),
    ],
)
def test_models_that_could_not_run_or_have_no_cap_are_refused_with_the_line(begin, models, rules, problem):
    with pytest.raises(BadInput, match=rf"rollout.yaml:\d+.*{problem}"):
        begin(models, rules)


def test_a_request_states_the_sample_and_only_the_service_chooses_what_is_spent(project, model):
    def planned(models):
        rollout = QUICK | traced(models) | {"router": {"ofrep": {"flag": "agent"}}}
        return plan_request(project.store, RolloutRequest(rollout=rollout, rules=RULES | CLAIM))

    project.write("seatrial.yaml", {"defaults": {"reader": "openai:stand-in", "max_tokens": 500}})
    assert planned({"sample": 0.2}).model_sample.plan.caps.tokens == 500
    with pytest.raises(BadInput, match="only the service's own `defaults`"):
        planned({"sample": 0.2, "max_tokens": 10**9})
