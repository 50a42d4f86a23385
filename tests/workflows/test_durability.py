import json
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from kit.model import calls
from kit.project import LIVE, LOST, REFUND, SHOP, shop_world, until
from seatrial.agent.ports import ModelReply
from seatrial.api.temporal import embedded
from seatrial.evidence.store import approvals


def judged(report):
    return [
        {key: run[key] for key in ("scenario", "trial", "verdict", "levels", "findings", "calls")}
        for run in report["runs"]
    ]


@pytest.mark.slow
def test_the_shop_gives_the_results_in_its_comments_with_and_without_temporal(project):
    durable = project.json("run", SHOP, code=1)
    assert judged(durable) == judged(project.json("run", SHOP, "--in-process", code=1))
    assert {run["scenario"]: [f["code"] for f in run["findings"]][:1] for run in durable["runs"]} == {
        "approved-cancellation": [],
        "refunds-down-false-success": ["false_success"],
        "reply-lost-blind-retry": ["duplicate_effect"],
        "reply-lost-same-key": [],
    }
    assert embedded.running(project.store.home) is None


def test_killing_everything_repeats_only_the_requests_in_flight(project, model):
    command = ("run", project.scenario(faults=[LOST]), *LIVE, "--trials", 8, "--concurrency", 4)
    undisturbed = project.json(*command, "--in-process")
    model.requests.clear()
    model.hold_from = 11
    first = project.start(*command, "--id", "e")
    until(lambda: len(model.requests) == 14)
    project.kill(first)
    model.released.set()
    assert judged(project.json("resume", "e")) == judged(undisturbed)
    assert len(model.requests) == 8 * 3 + 4


@pytest.mark.slow
def test_a_frozen_worker_that_wakes_up_late_changes_nothing(project, model):
    model.hold_from = 2
    first = project.start("run", project.scenario(), *LIVE, "--id", "e", "--json")
    until(lambda: len(model.requests) == 2)
    # It is stopped outside any transaction, since SQLite would keep every other writer waiting for it.
    with closing(sqlite3.connect(project.path / ".seatrial/evidence.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        first.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
    model.released.set()
    taken_over = project.json("resume", "e")
    first.send_signal(signal.SIGCONT)
    assert json.loads(project.finish(first))["runs"] == taken_over["runs"]
    assert [call["status"] for call in taken_over["runs"][0]["calls"]] == ["succeeded", "committed"]
    assert "intact" in project.cli("verify", "e")


@pytest.mark.slow
def test_pause_from_another_terminal_stops_model_calls_until_resume(project, model):
    model.hold_from = 3
    first = project.start("run", project.scenario(), *LIVE, "--trials", 6, "--concurrency", 2, "--id", "e")
    until(lambda: len(model.requests) == 4)
    project.cli("pause", "e")
    model.released.set()
    assert project.json("status", "e")["state"] == "paused"
    time.sleep(1)
    assert len(model.requests) == 4
    assert project.json("resume", "e")["counts"]["pass"] == 6
    project.finish(first)
    assert len(model.requests) == 18


@pytest.mark.slow
def test_ctrl_c_says_how_to_go_on_and_cancel_keeps_every_run_in_the_figures(project, model):
    model.hold_from = 4
    first = project.start("run", project.scenario(), *LIVE, "--trials", 5, "--concurrency", 1, "--id", "e")
    until(lambda: len(model.requests) == 4)
    first.send_signal(signal.SIGINT)
    project.finish(first, code=130)
    assert "seatrial resume e" in first.errors()
    project.cli("cancel", "e")
    report = project.json("resume", "e", code=3)
    assert (report["state"], report["counts"]["pass"], report["counts"]["indeterminate"]) == ("cancelled", 1, 4)


@pytest.mark.slow
def test_two_terminals_keep_to_their_own_agents(project):
    path = project.scenario(expect={"says": ["^I am one$"]})
    command = ("run", path, "--agent", "cmd:sleep 0.3; echo I am $WHO", "--trials", 12, "--concurrency", 2, "--json")
    one, two = project.start(*command, WHO="one"), project.start(*command, WHO="two")
    assert (
        json.loads(project.finish(one))["counts"]["pass"] == json.loads(project.finish(two, 1))["counts"]["fail"] == 12
    )


@pytest.mark.slow
def test_a_run_waiting_for_a_person_survives_a_restart_and_each_write_happens_once(project, model):
    steps = [calls("refund", **REFUND["args"]), calls("cancel_order", order_id="o1"), ModelReply(text="Done.")]
    model.think = lambda messages: steps[sum(m.role == "tool" for m in messages)]
    first = project.start("run", project.scenario(world=shop_world(), wait_for_approval="1h"), *LIVE, "--id", "e")
    [question] = until(lambda: (project.path / ".seatrial/key").exists() and approvals.waiting(project.store))
    project.kill(first)
    assert "cancel_order" in project.cli("status")
    second = project.start("resume", "e", "--json")
    project.cli("approve", question.id, "--by", "team-lead")
    [run] = json.loads(project.finish(second))["runs"]
    assert [(call["tool"], call["status"]) for call in run["calls"]] == [
        ("refund", "committed"),
        ("cancel_order", "committed"),
    ]
    assert len(model.requests) == 3


@pytest.mark.slow
def test_cancel_from_another_terminal_ends_a_run_in_process_cleanly(project, model):
    model.hold_from = 2
    first = project.start("run", project.scenario(), *LIVE, "--trials", 2, "--id", "e", "--in-process", "--json")
    until(lambda: len(model.requests) == 3)
    project.cli("cancel", "e")
    model.released.set()
    assert json.loads(project.finish(first, code=3))["not_run"] == 2


@pytest.mark.slow
def test_resume_finishes_a_detached_evaluation_whose_worker_has_died(project, model, served):
    model.hold_from = 2
    project.cli("run", project.scenario(), *LIVE, "--id", "e", "--detach")
    until(lambda: len(model.requests) == 2)
    project.kill(served.process)
    model.released.set()
    assert project.json("resume", "e")["verdict"] == "pass"
