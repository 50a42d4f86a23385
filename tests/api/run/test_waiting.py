"""Nothing that waits, and nothing that Temporal loses, holds an evaluation up for ever."""

import shutil
import threading

import pytest

from kit.model import Server
from kit.project import DONE, LIVE, READ, REFUND, until
from kit.service import Served
from seatrial.activities.connections import Connections
from seatrial.activities.messages import RunRef
from seatrial.activities.run.runner import EvaluationRunner
from seatrial.api.run import planning
from seatrial.api.run.selection import selected
from seatrial.evidence.store import approvals
from seatrial.evidence.store.evaluations import RunId

CANCEL = {"call": "cancel_order", "args": {"order_id": "o1"}}


def one_that_waits_and_one_that_does_not(project, world=None):
    common = {"world": world, "expect": {"says": ["issued"]}}
    return [
        project.scenario("a", script=[CANCEL, DONE], wait_for_approval="1h", **common),
        project.scenario("b", script=[READ, DONE], **common),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("engine", [[], ["--in-process"]], ids=["temporal", "in process"])
def test_a_run_that_waits_for_approval_gives_its_place_to_the_others(project, engine):
    paths = one_that_waits_and_one_that_does_not(project)
    command = project.start("run", *paths, "--trials", 2, "--concurrency", 1, "--id", "e", *engine)
    until(lambda: project.store.counts("e")["pass"] == 2 and len(approvals.waiting(project.store, "e")) == 2)
    for run in ("e/3", "e/1"):
        project.cli("approve", run, "--by", "lead")
        until(lambda run=run: project.store.run(RunId.parse(run)).verdict)
    project.finish(command)


@pytest.mark.slow
def test_runs_that_take_turns_on_a_real_system_do_not_overlap_while_one_waits(project):
    with Server(lambda request: [] if request.command == "GET" else {"status": "ok"}) as shop:
        tools = {name: {"public": True, "http": {"url": shop.url}} for name in ("get_order", "cancel_order")}
        tools["cancel_order"]["approval"] = "required"
        source = {"collections": {"refunds": shop.url}, "setup": "echo reset >> resets", "settle": "100ms"}
        paths = one_that_waits_and_one_that_does_not(project, {"name": "real", "tools": tools, "source": source})
        command = project.start("run", *paths, "--concurrency", 1, "--id", "e", "--in-process")
        until(lambda: approvals.waiting(project.store, "e") and not project.store.runs_in_progress("e"))
        assert not project.json("status", "e")["done"]
        assert (project.path / "resets").read_text() == "reset\n"
        project.cli("approve", "e/1", "--by", "lead")
        project.finish(command)


def test_a_batch_has_room_for_a_thousand_runs_at_once(project):
    path = project.scenario(script=[READ, REFUND, DONE])
    options = [{"trials": 2500, "concurrency": 1000}]
    [template] = planning.templates_for(project.store, lambda *given: selected([path], *given), options)
    name = planning.create(project.store, template, "e", "in_process")
    assert len(EvaluationRunner(project.store, Connections()).next_batch(RunRef(name, 0))) >= 1000


@pytest.mark.slow
def test_one_workers_reservation_does_not_cap_anothers_run(project, model):
    """The cap holds all the requests, but only one reservation at a time."""
    workers = [project.start("worker", "--slots", 1) for _ in range(2)]
    until(lambda: all("Working" in worker.errors() for worker in workers))
    project.write("seatrial.yaml", {"agents": {"a": {"run": "openai:m", "settings": {"max_tokens": 4000}}}})
    model.hold_from = 1
    project.cli("run", project.scenario(), "--agent", "a", "--max-tokens", 5000, "--trials", 2, "--id", "e", "--detach")
    until(lambda: model.requests and project.store.runs_in_progress("e") == 2)
    threading.Timer(8, model.released.set).start()
    assert project.json("resume", "e")["counts"]["pass"] == 2


@pytest.mark.slow
def test_after_temporals_database_is_lost_evaluations_and_schedules_go_on(project, model):
    first, model.hold_from = Served(project), 3
    project.cli("schedule", "create", "nightly", project.scenario(script=[READ, REFUND, DONE]), "--cron", "0 2 29 2 *")
    project.cli("run", "case.yaml", *LIVE, "--id", "running", "--detach")
    until(lambda: len(model.requests) == 3)
    project.cli("run", "case.yaml", *LIVE, "--id", "paused", "--detach")
    project.cli("pause", "paused")
    project.kill(first.process)
    shutil.rmtree(project.store.home / "temporal")
    model.released.set()

    second = Served(project)
    assert second.post("/v1/evaluations/paused/resume").status_code == 200
    until(lambda: not project.store.unfinished())
    assert [project.store.counts(name) for name in ("running", "paused")] == [{"pass": 1}] * 2
    until(lambda: [each["name"] for each in project.json("schedule", "list")["schedules"]] == ["nightly"])


@pytest.mark.slow
def test_resume_over_http_refuses_what_nothing_would_work_on(project, model, served):
    model.expires_after = 0
    project.run(project.scenario(), agent="openai:m", max_tokens=10**6, trials=5, concurrency=1, id="e")
    answer = served.post("/v1/evaluations/e/resume")
    assert (answer.status_code, "seatrial resume e" in answer.json()["error"]) == (400, True)
