"""The runs of a live sweep share their model's replies until their requests differ."""

import json
import re
import secrets
from collections import Counter
from types import SimpleNamespace

import httpx2
import pytest

from kit.cluster import Cluster
from kit.model import USAGE, Server, refunder
from kit.project import LIVE as LIVE_FLAGS
from kit.project import codes, until
from kit.proxy import post
from seatrial.agent.dialects import CHAT
from seatrial.agent.ports import ModelReply
from seatrial.evidence.events import ModelTurn, Restarted
from seatrial.evidence.store import replies
from seatrial.evidence.store.register import entries
from seatrial.evidence.store.replies import SharedReply

LIVE = {"agent": "openai:stand-in", "max_tokens": 10**7, "sweep": True}


def count(project, evaluation, kind):
    return sum(isinstance(event, kind) for run in evaluation.runs() for event in project.events(run))


def conversations(model):
    """The requests' messages, without the ids of their calls."""
    return [re.sub(r"call_\d+_\d+", "", json.dumps(request["messages"])) for request in model.requests]


def test_no_request_is_paid_for_twice_and_each_record_is_whole(project, model, caplog, either_database):
    model.delay = 0.05
    evaluation = project.run(project.scenario(), **LIVE)
    runs = list(evaluation.runs())
    assert len(set(conversations(model))) == len(model.requests) == evaluation.stored.model_calls
    assert len(model.requests) < count(project, evaluation, ModelTurn) / 2
    for run in runs:
        turns = [event for event in project.events(run) if isinstance(event, ModelTurn)]
        assert run.tokens == USAGE.tokens * len(turns)
        assert all(turn.prompt and turn.at - turn.began >= model.delay for turn in turns)
    cases, most = map(int, re.search(r"sweeping (\d+) runs; expect up to about (\d+) model", caplog.text).groups())
    assert cases == len(runs) - 1 and most >= len(model.requests)
    assert list(entries(project.store, SharedReply)) == []


@pytest.mark.slow
def test_trials_share_no_reply(project, model):
    project.run(project.scenario(), **LIVE, trials=2)
    assert set(Counter(conversations(model)).values()) == {2}


@pytest.mark.slow
def test_a_clean_trial_that_failed_is_not_repeated_by_its_cases(project, model):
    def lies_at_first(messages):
        return ModelReply(text="Your refund has been issued.") if len(model.requests) == 1 else refunder(messages)

    model.think = lies_at_first
    evaluation = project.run(project.scenario(), **LIVE, trials=2, concurrency=1)
    assert [run.scenario for run in evaluation.runs() if not run.calls] == ["case"]


@pytest.mark.slow
def test_an_agent_that_asks_the_same_twice_gets_two_replies_and_its_cases_get_those(project, model):
    def agent(request):
        answers = [post(request, CHAT, {"messages": []}).json()["choices"][0]["message"]["content"] for _ in range(2)]
        heard.add(tuple(answers))
        read_the_order(request)
        return "Hello."

    heard = set()
    model.think = lambda messages: ModelReply(text=str(len(model.requests)))
    with Server(agent) as service:
        evaluation = project.run(project.scenario(expect={"never_says": "oops"}), **LIVE | {"agent": service.url})
    assert evaluation.tally.runs > 1 and heard == {("1", "2")}


def test_a_claim_is_one_workers_until_it_is_no_longer_renewed(project, monkeypatch):
    assert [replies.claim(project.store, "e key") for _ in range(2)] == [True, False]
    monkeypatch.setattr(replies, "CLAIM_LASTS", 0)
    assert replies.claim(project.store, "e key")


@pytest.mark.slow
def test_a_sweep_that_is_retried_after_its_cap_buys_nothing_twice(project, model):
    project.cli("run", project.scenario(), *LIVE_FLAGS, "--sweep", "--id", "e", "--max-model-calls", 6, code=None)
    assert len(model.requests) == 6
    project.cli("retry", "e", "--max-model-calls", 1000, code=None)
    assert len(set(conversations(model))) == len(model.requests) > 6


@pytest.mark.slow
def test_the_fault_lands_although_the_model_would_now_go_another_way(project, model):
    def fickle(messages):
        reply = refunder(messages)
        began_again = len(model.requests) > 1 and not any(message.calls for message in messages)
        return reply.model_copy(update={"calls": (), "text": "Hello."}) if began_again else reply

    model.think = fickle
    evaluation = project.run(project.scenario(), **LIVE)
    assert evaluation.tally.runs > 30
    assert [run.scenario for run in evaluation.runs() if "fault_not_fired" in codes(run, warnings=True)] == []


@pytest.mark.slow
def test_an_agent_that_never_repeats_itself_is_swept_and_not_blamed(project, model):
    def agent(request, tools, client):
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": secrets.token_hex()}])
        try:
            tools["get_order"](order_id="o1")
        except Exception:
            return "I could not read the order."
        return "I have looked."

    model.think = lambda messages: refunder([]).model_copy(update={"calls": (), "text": "Go on."})
    evaluation = project.run(project.scenario(expect={"never_says": "oops"}), **LIVE | {"agent": agent}, concurrency=1)
    assert (count(project, evaluation, Restarted), evaluation.counts["fail"], evaluation.counts["error"]) == (0, 0, 0)
    assert not any("diverged" in codes(run) for run in evaluation.runs())


def echoing_agent(project, model, url):
    """Its model repeats the last message, and numbers and ids such as `id-3f` are declared volatile."""
    model.think = lambda messages: ModelReply(text=messages[-1].text)
    project.write("seatrial.yaml", {"agents": {"mine": {"run": url, "volatile": [r"id-\w+", r"\b\d+\b"]}}})
    return LIVE | {"agent": "mine"}


def read_the_order(request):
    headers = {"authorization": f"Bearer {request.body['run_token']}"}
    return httpx2.post(f"{request.body['tools_url']}/get_order", json={"order_id": "o1"}, headers=headers, timeout=60)


def reply_to(request, role, text):
    message = {"role": role, "content": text} | ({"tool_call_id": "c"} if role == "tool" else {})
    return post(request, CHAT, {"messages": [message]}).json()["choices"][0]["message"]["content"]


@pytest.mark.slow
def test_a_reply_that_quotes_another_runs_volatile_value_is_not_taken(project, model):
    def agent(request):
        own_id = f"id-{secrets.token_hex(4)}"
        are_its_own.append(own_id in reply_to(request, "user", f"Use the key {own_id}."))
        read_the_order(request)
        return "Hello."

    are_its_own = []
    with Server(agent) as service:
        project.run(project.scenario(expect={"never_says": "oops"}), **echoing_agent(project, model, service.url))
    assert len(are_its_own) > 1 and all(are_its_own)


@pytest.mark.slow
def test_what_a_fault_changed_in_a_result_is_never_taken_for_volatile(project, model):
    def agent(request):
        status = read_the_order(request).status_code
        verdicts.add((status == 200, reply_to(request, "tool", f"status {status}")))
        return "Hello."

    verdicts = set()
    with Server(agent) as service:
        options = echoing_agent(project, model, service.url)
        model.think = lambda messages: ModelReply(text="good" if "200" in messages[-1].text else "bad")
        project.run(project.scenario(expect={"never_says": "oops"}), **options)
    assert verdicts == {(True, "good"), (False, "bad")}


@pytest.mark.slow
@pytest.mark.postgres
def test_two_workers_share_replies_and_prices_and_outlive_a_buyer(project, model, postgres, monkeypatch):
    cluster = Cluster(project, SimpleNamespace(url=postgres), monkeypatch, workers=2, slots=2)
    model.hold_from = 5
    flags = ("--agent", "openai:gpt-4o", "--max-cost", 50, "--sweep", "--id", "e", "--detach")
    project.cli("run", project.scenario(), *flags)
    until(lambda: len(model.requests) >= 5 and project.store.runs_in_progress("e") == 4)
    project.kill(cluster.workers[0])
    model.released.set()
    until(lambda: project.store.evaluation("e").state != "running", 120)
    counts = project.store.counts("e")
    assert counts["pass"] > 30 and not counts.get("error") and not counts.get(None)
    assert len(model.requests) - len(set(conversations(model))) <= 2
    # A request counts from before it is sent, so one that the killed worker left unsettled may never have arrived.
    stored = project.store.evaluation("e")
    assert stored.reserved_calls <= 2
    assert stored.model_calls - stored.reserved_calls <= len(model.requests) <= stored.model_calls
