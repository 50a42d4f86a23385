"""However a command ends, it leaves nothing running, prints no traceback, and exits with the true code."""

import json
import signal
import sqlite3
import time
from contextlib import closing

import httpx2
import psutil
import pytest

from kit.model import Server
from kit.project import COMMAND, DONE, READ, REFUND, is_gone, ruled, until
from seatrial.agent.dialects import CHAT
from seatrial.agent.ports import ModelReply

HALF_AN_EMOJI = "Hello \ud83d"
GREETS = {"says": ["Hello"]}


@pytest.mark.slow
@pytest.mark.parametrize("times", [1, 200], ids=["once", "again and again"])
def test_a_hang_up_ends_the_server_and_the_agent_and_loses_nothing(project, times):
    agent = "cmd:test -e began || { touch began; sleep 300; }; echo Hello"
    command = project.start("run", project.scenario(expect=GREETS), "--agent", agent, "--id", "e")
    until((project.path / "began").exists)
    started = psutil.Process(command.pid).children(recursive=True)
    # A terminal that closes sends one, and its shell sends another.
    for _ in range(times):
        command.send_signal(signal.SIGHUP)
        time.sleep(0.002)
    project.finish(command, 130)
    assert len(started) >= 2
    until(lambda: all(is_gone(process.pid) for process in started), 10)
    assert project.json("resume", "e")["verdict"] == "pass"


@pytest.mark.parametrize(
    "line", ["RUN | true", "RUN --json 2>&1 | true", "RUN >&- 2>&-"], ids=["pipe", "both piped", "closed"]
)
@pytest.mark.slow
def test_a_pass_exits_0_when_nobody_reads_it(project, line):
    run = f"{COMMAND} run {project.scenario(script=[READ, REFUND, DONE])} --in-process --id e"
    project.finish(project.start("-o", "pipefail", "-c", line.replace("RUN", run), command="bash"))
    assert project.store.counts("e") == {"pass": 1}


def test_output_that_cannot_be_written_is_an_error_and_no_fail(project):
    run = f"{COMMAND} run {project.scenario(script=[READ, REFUND, DONE])} --in-process --json"
    project.finish(shell := project.start("-c", f"touch out; {run} 1<out", command="bash"), 2)
    assert "cannot write its output" in shell.errors()


def test_half_an_emoji_from_a_model_is_read_as_text(project, model):
    reply = json.dumps(CHAT.write_reply(ModelReply(text="TEXT"), "m")).replace('"TEXT"', json.dumps(HALF_AN_EMOJI))
    model.troubles.append((200, json.loads(reply), {}))
    assert project.play(agent="openai:m", expect=GREETS).verdict == "pass"


@pytest.mark.parametrize("agent", ["python:mine:answer", "cmd:cat answer.json"])
def test_half_an_emoji_from_a_program_is_read_as_text(project, agent):
    project.write("mine.py", f"def answer(request):\n    return {HALF_AN_EMOJI!r}\n")
    project.write("answer.json", json.dumps({"text": HALF_AN_EMOJI}))
    assert project.play(agent=agent, expect=GREETS).verdict == "pass"


def test_half_an_emoji_in_a_prompt_or_a_result_is_read_as_text(project, model):
    def agent(request):
        def post(url, body):
            headers = {"Authorization": f"Bearer {request.body['run_token']}", "Content-Type": "application/json"}
            statuses.append(httpx2.post(url, content=json.dumps(body), headers=headers, timeout=60).status_code)

        post(f"{request.body['tools_url']}/echo", {})
        messages = [{"role": "user", "content": HALF_AN_EMOJI}]
        post(f"{request.body['openai_base_url']}/chat/completions", {"model": "m", "messages": messages})
        return {"text": HALF_AN_EMOJI}

    statuses, model.think = [], lambda messages: ModelReply(text="Hello")
    with Server(agent) as service, Server(lambda request: {"said": HALF_AN_EMOJI}) as tool:
        world = {"name": "real", "tools": {"echo": {"public": True, "writes": False, "http": {"url": tool.url}}}}
        run = project.play(agent=service.url, world=world, expect=GREETS)
    assert (ruled(run), statuses) == (("pass", set()), [200, 200])


def test_an_amount_of_400_digits_fails_its_sum(project):
    huge = {"call": "refund", "raw_args": f'{{"order_id": "o1", "amount": {10**400}}}'}
    run = project.play(huge, DONE, expect={"outcome": [{"sum": "refunds", "field": "amount", "equals": 5}]})
    assert (run.verdict, "larger than any number" in run.failures[0].message) == ("fail", True)


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("pyhton agent.py", "error"),
        ("python agnet.py", "error"),
        ("python -m agnet", "error"),
        ("./agent.py", "error"),
        ("python 'agent.py", "error"),
        ("cd nowhere && python agent.py", "error"),
        ("python agent.py", "fail"),
    ],
)
def test_a_mistyped_command_is_not_blamed_on_the_agent(project, command, verdict):
    project.write("agent.py", "raise KeyError('unknown order')")
    assert project.play(agent=f"cmd:{command}").verdict == verdict


@pytest.mark.parametrize(("status", "verdict"), [(500, "fail"), (502, "error"), (503, "error"), (504, "error")])
def test_a_service_that_is_down_behind_its_proxy_is_not_blamed(project, status, verdict):
    with Server(lambda request: (status, {}, {})) as service:
        assert project.play(agent=service.url).verdict == verdict


def damage(project, table):
    project.store.engine.dispose()
    with closing(sqlite3.connect(path := project.store.home / "evidence.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
        [(size,)] = db.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@pytest.mark.parametrize(
    "command",
    [
        ["verify", "e"],
        pytest.param(["show", "e/1"], marks=pytest.mark.slow),
        pytest.param(["run", "case.yaml", "--in-process"], marks=pytest.mark.slow),
        pytest.param(["run", "case.yaml"], marks=pytest.mark.slow),
    ],
    ids=" ".join,
)
def test_a_damaged_page_of_the_database_is_an_error_that_says_so(project, command):
    project.run(project.scenario(script=[READ, REFUND, DONE]), id="e")
    damage(project, "events")
    printed = project.finish(process := project.start(*command), None) + process.errors()
    assert "database disk image is malformed; restore it from a copy" in printed
    # An evaluation that has stopped itself is inconclusive, unless its summary needs the damaged page too.
    assert process.returncode == (3 if "it has stopped" in printed else 2)
