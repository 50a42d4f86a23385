"""Trouble of ours or the provider's pauses an evaluation, and does not spend its runs."""

import asyncio
import os
import shutil
import sys

import pytest

from kit.model import Handler, Server
from kit.project import LIVE, codes, until
from seatrial import BadInput
from seatrial.agent.ports import ModelReply
from seatrial.api.run import running
from seatrial.api.run.evaluation import Evaluation

PAID = {"agent": "openai:stand-in", "max_tokens": 10**7}
GOOD = """
def answer(request, tools):
    tools["refund"](order_id="o1", amount=50)
    return "Your refund has been issued."
"""
BROKEN = GOOD.replace("    tools[", "    # tools[")
PATIENT_COMMAND = """
from seatrial.api.temporal import environments
from seatrial.cli.main import main

environments.WAIT_FOR_A_FIRST_WORKER = 300
main()
"""


def resumed(project, name="e"):
    asyncio.run(running.run_evaluation(project.store, name))
    return Evaluation(project.store, name)


def stopped_at_once(project, **options):
    """An evaluation of which no run has been made."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "run_evaluation", lambda *_: asyncio.sleep(0))
        return project.run(project.scenario(), id="e", trials=2, **options)


def test_a_key_that_expires_stops_the_evaluation_and_resume_buys_nothing_twice(project, model, either_database):
    model.expires_after = 4
    stopped = project.run(project.scenario(), id="e", trials=12, concurrency=1, **PAID)
    assert (stopped.verdict, stopped.stored.state, stopped.stored.finished) == ("inconclusive", "paused", None)
    assert project.store.counts("e") == {"pass": 1, "error": 3, None: 8}
    assert "The key has expired." in stopped.stored.reason
    assert resumed(project).stored.stopped
    model.expires_after = None
    assert (resumed(project).counts["pass"], len(model.requests)) == (12, 36)


@pytest.mark.slow
def test_on_temporal_the_command_says_why_it_stopped_and_how_to_go_on(project, model):
    model.expires_after = 3
    command = ("run", project.scenario(), *LIVE, "--trials", 40, "--id", "e", "--record", "tape.jsonl")
    for told in (project.cli(*command, code=3), project.cli("status")):
        assert "The key has expired." in told
        assert "seatrial resume e" in told
    assert project.store.counts("e")["error"] <= 8
    model.expires_after = None
    assert (project.json(*command)["counts"]["pass"], len(model.requests)) == (40, 120)
    assert (project.path / "tape.jsonl").exists()


@pytest.mark.slow
def test_a_comparison_that_stops_says_why(project, model):
    model.expires_after = 3
    agents = ("--agent", "openai:old", *LIVE)
    told = project.cli("run", project.scenario(), *agents, "--trials", 20, "--id", "e", "--in-process", code=3)
    assert "The key has expired." in told
    assert "seatrial resume e.baseline" in told


def test_errors_with_passes_between_them_stop_nothing(project):
    with Server(lambda request: (503, {}, {}) if "down" in request.body["request"] else {"text": "Hello."}) as agent:
        paths = [project.scenario(name, request=name, expect={"says": ["Hello"]}) for name in ("down", "up")]
        evaluation = project.run(*paths, agent=agent.url, trials=5, concurrency=1)
    assert (evaluation.stored.state, evaluation.counts["error"], evaluation.counts["pass"]) == ("finished", 5, 5)


def test_a_judge_whose_key_expires_stops_it_too_and_the_agent_is_not_run_again(project, model):
    model.expires_after = 0
    path = project.scenario(expect={"rubric": "It is polite."})
    options = {"agent": "cmd:echo ran >> ran; echo Hello.", "judge_model": "openai:stand-in", "max_tokens": 10**6}
    assert project.run(path, id="e", trials=5, concurrency=1, **options).stored.stopped
    model.expires_after = None
    model.think = lambda messages: ModelReply(text='{"verdict": "pass", "reason": "It is."}')
    assert resumed(project).counts["pass"] == 5
    assert (project.path / "ran").read_text().count("ran") == 5


@pytest.mark.parametrize(
    ("agent", "error"),
    [("openai:stand-in", {"code": "insufficient_quota"}), ("anthropic:stand-in", {"type": "billing_error"})],
)
def test_an_empty_account_is_not_retried_as_a_rate_limit(project, model, agent, error):
    model.troubles.append((429, {"error": error}, {}))
    assert (codes(project.play(agent=agent)), len(model.requests)) == ({"provider_error"}, 1)


def test_a_reply_that_drips_is_timed_out_and_asked_for_again(project, model):
    respond, dripped = model.respond, []

    def drip(request: Handler):
        if dripped:
            return respond(request)
        dripped.append(request)
        request.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 9999\r\n\r\n")
        while not model.released.wait(0.05):
            request.wfile.write(b" ")
        return None

    model.respond = drip
    assert project.play(agent="openai:stand-in", options={"model_timeout": "1s"}).verdict == "pass"


def test_a_missing_variable_is_refused_at_the_start_and_on_resume(project, monkeypatch):
    project.write("seatrial.yaml", {"agents": {"a": {"run": "cmd:echo Hello", "env": {"DB": "${SHOP_DB}"}}}})
    with pytest.raises(BadInput, match="SHOP_DB is not set"):
        project.run(project.scenario(), agent="a")
    assert project.store.evaluations() == []
    monkeypatch.setenv("SHOP_DB", "somewhere")
    stopped_at_once(project, agent="a")
    monkeypatch.delenv("SHOP_DB")
    with pytest.raises(BadInput, match="SHOP_DB is not set"):
        resumed(project)
    assert project.store.counts("e") == {None: 2}


def test_resume_without_the_providers_key_spends_no_run(project, model, monkeypatch):
    stopped_at_once(project, **PAID)
    for name in model.env:
        monkeypatch.delenv(name)
    with pytest.raises(BadInput, match="set OPENAI_API_KEY"):
        resumed(project)
    assert project.store.counts("e") == {None: 2}


def test_resume_after_the_folder_has_moved_spends_no_run(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_HOME", str(project.path / ".seatrial"))
    monkeypatch.chdir(folder := project.write("first/mine.py", GOOD).parent)
    stopped_at_once(project, agent="python:mine:answer")
    moved = shutil.move(folder, project.path / "second")
    with pytest.raises(BadInput, match="no such folder"):
        resumed(project)
    shutil.move(moved, folder)
    assert resumed(project).counts["pass"] == 2


@pytest.mark.parametrize(
    ("agent", "file"),
    [
        ({"run": "python:mine:answer"}, "mine.py"),
        ({"run": "python:shop.agents.mine:answer"}, "shop/agents/mine.py"),
        ({"run": "python:shop:answer"}, "shop/logic.py"),
        ({"run": "python:mine:answer", "env": {"PYTHONPATH": "src"}}, "mine.py"),
        ({"run": "cmd:python -u 'my agent.py' >> log.txt"}, "my agent.py"),
        ({"run": "cmd:cat prompt.txt", "files": ["prompt.txt"]}, "prompt.txt"),
    ],
)
def test_resume_refuses_another_version_of_the_agent(project, agent, file):
    project.write("seatrial.yaml", {"agents": {"a": agent}})
    project.write("shop/__init__.py", "from .logic import answer")
    path = project.write(f"src/{file}" if "env" in agent else file, BROKEN)
    stopped_at_once(project, agent="a")
    path.write_text(GOOD)
    with pytest.raises(BadInput, match=f"{file} here is not as in version"):
        resumed(project)
    assert project.store.counts("e") == {None: 2}


def test_an_edit_while_a_run_is_under_way_stops_the_evaluation_before_that_run_is_judged(project):
    project.write("answer.txt", "Goodbye.")
    edits = {"run": "cmd:echo Hello. > answer.txt; cat answer.txt", "files": ["answer.txt"]}
    project.write("seatrial.yaml", {"agents": {"a": edits}})
    evaluation = project.run(project.scenario(expect={"says": ["Hello"]}), agent="a", id="e")
    assert "answer.txt here is not as in version" in evaluation.stored.reason
    assert project.store.counts("e") == {None: 1}


@pytest.mark.slow
def test_workers_do_not_run_their_own_copy_in_place_of_the_one_under_test(project):
    project.write("deployed/mine.py", GOOD)
    project.write("proposed/mine.py", BROKEN)

    def path(folder):
        return {"PYTHONPATH": os.pathsep.join([str(project.path / folder), os.environ.get("PYTHONPATH", "")])}

    worker = project.start("worker", **path("deployed"))
    until(lambda: "Working" in worker.errors())
    project.cli("run", project.scenario(), "--agent", "python:mine:answer", "--id", "e", "--detach", **path("proposed"))
    assert "mine.py here is not as in version" in until(lambda: project.store.evaluation("e").reason)
    assert project.store.counts("e") == {None: 1}
    project.write("deployed/mine.py", BROKEN)
    assert project.json("resume", "e", code=1)["counts"]["fail"] == 1


@pytest.mark.slow
def test_a_worker_without_the_agents_environment_leaves_its_runs_to_one_that_has_it(project):
    project.write("seatrial.yaml", {"agents": {"mine": {"run": "cmd:echo $WHO", "env": {"WHO": "${GREETING}"}}}})
    # On a busy machine, the second worker may take longer to start than the first would usually wait for it.
    without = project.start("-c", PATIENT_COMMAND, "worker", command=sys.executable)
    until(lambda: "Working" in without.errors())
    path = project.scenario(expect={"says": ["Hi"]})
    project.cli("run", path, "--agent", "mine", "--trials", 8, "--id", "e", "--detach", GREETING="Hi")
    project.start("worker", GREETING="Hi")
    until(lambda: project.store.evaluation("e").state != "running", 60)
    assert (project.store.evaluation("e").reason, project.store.counts("e")) == (None, {"pass": 8})


def test_a_reason_that_holds_a_nul_is_stored(project, either_database):
    evaluation = project.run(project.scenario(), agent="cmd:printf 'a\\0b' >&2; exit 127", trials=5, concurrency=1)
    assert "a\ufffdb" in evaluation.stored.reason
