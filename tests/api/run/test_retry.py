"""`retry` makes errored and unmade runs again, and nothing else."""

import asyncio
import json

import httpx2
import pytest

from kit.model import Server
from kit.project import DONE, LIVE, codes, ruled, shop_world, until
from seatrial import BadInput
from seatrial.api.run import running
from seatrial.api.run.evaluation import Evaluation
from seatrial.api.run.prune import prune
from seatrial.api.run.retry import retry
from seatrial.api.run.status import verify
from seatrial.api.run.transfer import export
from seatrial.evaluators.run import judge
from seatrial.evidence.store import tables

PAID = {"agent": "openai:stand-in", "max_tokens": 10**7, "id": "e", "concurrency": 1}


def retried(project, **caps):
    reopened = retry(project.store, "e", caps)

    async def go_on():
        await running.unpause(project.store, "e")
        await running.run_evaluation(project.store, "e")

    asyncio.run(go_on())
    assert verify(project.store, "e").problems == []
    return reopened, Evaluation(project.store, "e")


def errored(project, model, after, path=None, **options):
    model.expires_after, model.refusal = after, (400, {"error": {"message": "Not this one."}}, {})
    evaluation = project.run(path or project.scenario(), **PAID | options)
    model.expires_after = None
    assert evaluation.counts["error"]
    return evaluation


class Shop(Server):
    """A real refund service. A DELETE empties it."""

    def __init__(self):
        super().__init__()
        self.refunds, self.writes = [], 0

    def respond(self, request):
        if request.command == "POST" and request.path == "/refunds":
            self.writes += 1
            self.refunds.append({"id": self.writes, **request.body})
            return self.refunds[-1]
        return {"status": "paid"} if request.path.startswith("/order") else self.refunds

    def world(self, **source):
        tools = {
            "get_order": {"public": True, "http": {"url": f"{self.url}/order", "method": "GET"}},
            "refund": {"public": True, "http": {"url": f"{self.url}/refunds"}},
        }
        collections = {"refunds": f"{self.url}/refunds"}
        return {"name": "real", "tools": tools, "source": {"collections": collections, "settle": "200ms", **source}}


def test_an_errored_run_goes_on_from_its_journal_and_a_fail_stays(project, model, either_database):
    paths = [project.scenario("a", expect={"says": ["never said"]}), project.scenario("b")]
    model.expires_after = 5
    project.run(*paths, **PAID)
    model.expires_after = None
    reopened, evaluation = retried(project)
    assert (reopened.runs, [run.verdict for run in evaluation.runs()], len(model.requests)) == (1, ["fail", "pass"], 6)
    [record] = [event for event in project.events("e/2") if event.kind == "retried"]
    assert (record.verdict, "The key has expired." in record.reason) == ("error", True)
    assert retry(project.store, "e", {}).runs == 0


@pytest.mark.slow
def test_the_command_raises_a_cap_and_makes_the_unmade_runs(project, model):
    project.cli("run", project.scenario(), *LIVE, "--trials", 6, "--max-model-calls", 8, "--id", "e", code=3)
    assert "give a higher --max-model-calls" in project.cli("retry", "e", "--max-tokens", 10**7, code=2)
    report = project.json("retry", "e", "--max-model-calls", 18)
    assert (report["counts"]["pass"], report["state"], len(model.requests)) == (6, "finished", 18)


@pytest.mark.slow
def test_the_shared_workers_take_a_retry_under_its_new_cap(project, model, served):
    project.cli("run", project.scenario(), *LIVE, "--trials", 4, "--max-model-calls", 5, "--id", "e", "--detach")
    until(lambda: project.store.evaluation("e").finished)
    project.cli("retry", "e", "--max-model-calls", 12, "--detach")
    until(lambda: project.store.evaluation("e").finished)
    assert (project.store.counts("e"), len(model.requests)) == ({"pass": 4}, 12)


def test_a_cap_cannot_be_lowered_or_added(project, model):
    errored(project, model, 0)
    for caps in ({"max_tokens": 10}, {"max_cost": 10}):
        with pytest.raises(BadInput, match="can only raise a cap"):
            retry(project.store, "e", caps)


def test_unmade_runs_are_not_spent_on_a_key_that_has_since_expired(project, model):
    project.run(project.scenario(), trials=12, max_runs=1, **PAID)
    model.expires_after = 0
    assert retried(project, max_runs=12)[1].stored.stopped
    assert project.store.counts("e") == {"pass": 1, "error": 3, None: 8}


@pytest.mark.slow
def test_what_failed_before_an_error_is_not_rolled_again_by_an_agent_that_diverges(project):
    made = []

    def agent(request):
        made.append(
            httpx2.post(
                f"{request.body['tools_url']}/refund",
                json={"order_id": "o1", "amount": 50 if made else 5},
                headers={"Authorization": f"Bearer {request.body['run_token']}"},
            )
        )
        return {"text": DONE["say"]} if made[1:] else (503, {}, {})

    with Server(agent) as service:
        path = project.scenario(expect={"arguments": [{"tool": "refund", "args": {"amount": 50}}]})
        [first] = project.run(path, agent=service.url, id="e").runs()
        assert ruled(first) == ("error", {"harness_error", "wrong_argument"})
        [again] = retried(project)[1].runs()
    assert (again.verdict, "wrong_argument" in codes(again)) == ("fail", True)


def test_a_retry_does_not_make_old_evidence_fresh(project, model):
    finished = errored(project, model, 3, trials=2).stored.finished
    evaluation = retried(project)[1]
    assert (evaluation.verdict, evaluation.stored.finished) == ("pass", finished)


@pytest.mark.parametrize("status", [401, pytest.param(503, marks=pytest.mark.slow)])
def test_an_outage_after_a_real_write_leaves_the_run_open_and_its_state_in_place(project, model, status):
    model.expires_after, model.refusal = 2, (status, {}, {})
    with Shop() as shop:
        stopped = project.run(project.scenario(world=shop.world(cleanup="touch cleaned")), **PAID).stored
        assert (stopped.stopped, project.store.counts("e"), (project.path / "cleaned").exists()) == (
            True,
            {None: 1},
            False,
        )
        model.expires_after = None
        assert (retried(project)[1].verdict, shop.writes, len(model.requests)) == ("pass", 1, 3)


def test_a_real_write_is_answered_from_the_journal(project, model):
    with Shop() as shop:
        errored(project, model, 2, project.scenario(world=shop.world()))
        assert (retried(project)[1].verdict, shop.writes) == ("pass", 1)


@pytest.mark.parametrize("command", ["setup", "cleanup"])
def test_a_run_that_wrote_to_state_that_is_gone_is_left_as_it_was(project, model, command):
    with Shop() as shop:
        before = errored(project, model, 2, project.scenario(world=shop.world(**{command: "true"}))).stored
        reopened, evaluation = retried(project)
    assert (reopened.runs, shop.writes, evaluation.stored) == (0, 1, before)
    assert ["never sent twice" in why for why in reopened.left] == [True]


def test_a_run_that_had_not_written_gets_its_state_set_up_again(project, model):
    with Shop() as shop:
        errored(project, model, 1, project.scenario(world=shop.world(setup="echo ran >> ran")))
        assert (retried(project)[1].verdict, shop.writes) == ("pass", 1)
    assert (project.path / "ran").read_text().count("ran") == 2


def test_a_pruned_run_is_left_as_it_was(project, model):
    errored(project, model, 2)
    prune(project.store, 0, None)
    reopened, evaluation = retried(project)
    assert (reopened.runs, dict(reopened.left), evaluation.counts["error"]) == (
        0,
        {"its journal has been pruned": 1},
        1,
    )


def test_an_edited_verdict_is_not_sealed_again(project, model):
    errored(project, model, 3, trials=2)
    with project.store.engine.begin() as db:
        db.execute(tables.runs.update().where(tables.runs.c.number == 1).values(verdict="error"))
    with pytest.raises(BadInput, match="its verdict was edited"):
        retry(project.store, "e", {})


def test_the_verdicts_of_two_releases_are_not_mixed(project, model, monkeypatch):
    errored(project, model, 0)
    monkeypatch.setattr(judge, "VERSION", "next")
    with pytest.raises(BadInput, match="judged by another release"):
        retry(project.store, "e", {})


@pytest.mark.slow
def test_an_evaluation_that_is_being_worked_on_is_left_alone(project, model):
    model.hold_from = 1
    first = project.start("run", project.scenario(), *LIVE, "--id", "e", "--in-process")
    until(lambda: model.requests)
    with pytest.raises(BadInput, match="being worked on"):
        retry(project.store, "e", {})
    model.released.set()
    project.finish(first)


@pytest.mark.slow
def test_a_sweep_goes_on_from_a_clean_run_that_was_an_error(project, model):
    errored(project, model, 0, sweep="single", concurrency=8)
    calm = project.run(project.scenario(), **PAID | {"id": "calm", "sweep": "single", "concurrency": 8})
    assert retried(project)[1].counts == calm.counts


def test_the_payloads_that_are_kept_for_a_retry_are_not_exported(project, model, monkeypatch):
    world = shop_world(secrets=["status"])
    lines = [json.loads(line) for line in export(errored(project, model, 2, project.scenario(world=world)))]
    assert lines[1]["exact"] == {}
    assert retried(project)[1].verdict == "pass"
