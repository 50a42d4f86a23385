"""Each run of a `python:` agent has a process of its own, which shares nothing with another run's."""

import json
import os
import random
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from kit.project import is_gone, until

LIBRARY = """
import random, uuid
session, seeded, seen = uuid.uuid4().hex, random.Random(7), []
"""
AGENT = """
import json, library

def answer(request):
    library.seen.append(request)
    return json.dumps([hash("refund"), library.session, library.seeded.random(), len(library.seen)])
"""


def answers(project, evaluation):
    return [json.loads(project.events(run)[1].answer.text) for run in evaluation.runs()]


def test_trials_vary_as_new_processes_do(project, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setenv("PYTHONUSERBASE", str(project.path / "user"))
    folder = f"user/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    project.write(f"{folder}/library.py", LIBRARY)
    project.write("mine.py", AGENT)
    path = os.pathsep.join(filter(None, [str(project.path / folder), os.getenv("PYTHONPATH")]))
    agent = {"run": "python:mine:answer", "env": {"PYTHONPATH": path}, "warm_start": True}
    project.write("seatrial.yaml", {"agents": {"mine": agent}})
    evaluation = project.run(project.scenario(expect={"says": "."}), agent="mine", trials=3, concurrency=1)
    hashes, sessions, numbers, requests = zip(*answers(project, evaluation), strict=True)
    assert len(set(hashes)) == len(set(sessions)) == 3
    assert set(numbers) == {random.Random(7).random()}
    assert set(requests) == {1}


def test_a_daemon_that_a_run_forks_ends_with_it(project):
    def agent(request):
        read, written = os.pipe()
        if os.fork() == 0:
            os.setsid()
            os.write(written, str(os.getpid()).encode())
            signal.pause()
        return os.read(read, 20).decode()

    [pid] = answers(project, project.run(project.scenario(expect={"says": "."}), agent=agent))
    until(lambda: is_gone(pid), 10)


def test_a_run_can_rewrap_its_streams_and_start_processes(project):
    project.write(
        "mine.py",
        """
import io, multiprocessing, subprocess, sys
sys.stdout.reconfigure(encoding="utf-8")
sys.stderr = io.TextIOWrapper(sys.stderr.buffer, encoding="utf-8")

def answer(request):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return f"{pool.apply(abs, [-2])} {subprocess.run('exit 3', shell=True).returncode} {sys.stdin.read()!r}"
""",
    )
    scenario = project.scenario(expect={"says": "2 3 ''"})
    evaluation = project.run(scenario, agent="python:mine:answer", trials=1)
    assert [(run.verdict, run.failures) for run in evaluation.runs()] == [("pass", [])]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_evaluation_leaves_no_pipe_open(project):
    def pipes():
        found = set()
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                found.add(str(descriptor.readlink()))
        return {target for target in found if target.startswith("pipe:")}

    project.write("mine.py", "def answer(request):\n    return 'fine'\n")
    before = pipes()
    project.run(project.scenario(expect={"says": "fine"}), agent="python:mine:answer", trials=2)
    assert pipes() - before == set()
