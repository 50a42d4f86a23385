"""Detached evaluations wait for a worker that has their environment, and say so."""

import asyncio
import time

import pytest
from sqlalchemy import event

from kit.project import LIVE, until
from seatrial.api.run.status import status_of
from seatrial.api.temporal import connection
from seatrial.api.temporal.shared_workers import shared_workers

pytestmark = pytest.mark.slow


def test_a_paused_evaluation_does_not_keep_another_from_saying_what_is_missing(project):
    project.write("seatrial.yaml", {"agents": {"mine": {"run": "cmd:echo $WHO", "env": {"WHO": "${GREETING}"}}}})
    worker = project.start("worker")
    until(lambda: "Working" in worker.errors())
    for name in "ab":
        project.cli("run", project.scenario(), "--agent", "mine", "--id", name, "--detach", GREETING="Hi")
    until(lambda: all(project.store.evaluation(name).stopped for name in "ab"), 40)
    time.sleep(4)
    project.cli("resume", "a", "--detach")
    assert "GREETING is not set" in until(lambda: project.store.evaluation("a").reason, 20)


def test_once_its_only_worker_is_killed_it_says_what_it_waits_for_and_can_be_retried(project, model):
    model.hold_from = 1
    worker = project.start("worker")
    until(lambda: "Working" in worker.errors())
    project.cli("run", project.scenario(), *LIVE, "--id", "e", "--detach")
    until(lambda: model.requests)
    assert status_of(project.store, "e").reason is None
    project.kill(worker)
    model.released.set()
    until(lambda: not project.store.is_worked_on("e"))
    waiting = project.cli("status")
    project.cli("pause", "e")
    retried = project.cli("retry", "e", code=None)
    assert ("waits for a worker" in waiting, "being worked on" in retried) == (True, False), waiting + retried


def test_an_idle_worker_does_not_look_for_evaluations_until_the_watchdog_sees_one(project):
    looks = []

    def note(_connection, _cursor, statement, parameters, *_):
        if "evaluations.queue =" in statement and project.store.rollout_queue in parameters:
            looks.append(statement)

    async def work():
        async with shared_workers(store, 2):
            await asyncio.sleep(1)
            event.listen(store.engine, "before_cursor_execute", note)
            await asyncio.sleep(7)
            assert looks == []
            await asyncio.to_thread(project.cli, "run", path, "--agent", waits, "--id", "e", "--detach")
            await asyncio.to_thread(until, lambda: looks)
            (project.path / "go").touch()
            await asyncio.to_thread(until, lambda: store.evaluation("e").finished)

    store, path = project.store, project.scenario()
    waits = "cmd:until test -e go; do sleep 0.1; done; echo Hi"
    asyncio.run(work())


def test_a_worker_without_the_folder_leaves_a_schedules_turn_to_another(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_HOME", str(project.path / ".seatrial"))
    folder = project.write("first/mine.py", "def answer(request):\n    return 'Hi'\n").parent
    worker = project.start("worker")
    until(lambda: "Working" in worker.errors())
    options = ("--agent", "python:mine:answer", "--cron", "0 2 29 2 *")
    path = project.scenario(expect={"says": ["Hi"]})
    project.finish(project.start("schedule", "create", "nightly", path, *options, cwd=folder))

    async def trigger():
        async with connection.connected(project.store) as client:
            await client.get_schedule_handle(f"{project.store.shared_queue}/nightly").trigger()

    away = folder.rename(project.path / "away")
    asyncio.run(trigger())
    until(lambda: project.store.evaluations() or "left to another worker" in worker.errors())
    away.rename(folder)
    [ended] = until(lambda: [each for each in project.store.evaluations() if each.state != "running"])
    assert (ended.reason, project.store.counts(ended.id)) == (None, {"pass": 1})
