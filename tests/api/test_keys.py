"""The store knows its key, and `rekey` rotates it without losing anything or vouching for an edit."""

import asyncio
import gzip
import sqlite3
from contextlib import closing

import pytest

from kit.project import DONE, READ, REFUND, ROOT, shop_world, until
from kit.service import Served
from seatrial import BadInput
from seatrial.api import home
from seatrial.api.rekey import rekey
from seatrial.api.run import running
from seatrial.api.run.prune import prune
from seatrial.api.run.status import list_evaluations, verify, waiting_approvals
from seatrial.api.run.transfer import export, import_file
from seatrial.evidence.secrets.keys import Keys
from seatrial.evidence.store import integrity, keyring, rotation, tables

PAID = {"agent": "openai:stand-in", "max_tokens": 10**7}


def reopened(project):
    """The store as a new process would open it."""
    home._opened.cache_clear()
    return project.store


def rotated(project, monkeypatch, new="second"):
    monkeypatch.setenv("SEATRIAL_NEW_KEY", new)
    done = rekey(project.store)
    monkeypatch.setenv("SEATRIAL_KEY", new)
    return done


@pytest.fixture
def keyed(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_KEY", "first")


@pytest.fixture
def mixed(project, monkeypatch):
    """The first release wrote `ours` under the key `saved`, and `theirs` and `waits` under the key `stray`."""
    (project.path / ".seatrial").mkdir()
    with closing(sqlite3.connect(project.path / ".seatrial/evidence.db")) as db:
        db.executescript(gzip.decompress((ROOT / "tests/saved/0.1.0-two-keys/mixed.sql.gz").read_bytes()).decode())
    monkeypatch.setenv("SEATRIAL_KEY", "saved")


def test_a_command_with_no_key_or_another_is_refused_and_makes_none(project, monkeypatch, keyed, either_database):
    project.play(READ, REFUND, DONE)
    with monkeypatch.context() as patch:
        patch.setenv("SEATRIAL_KEY", "another")
        with pytest.raises(BadInput, match="SEATRIAL_KEY is not the key of this database"):
            project.play(READ, REFUND, DONE)
        patch.delenv("SEATRIAL_KEY")
        with pytest.raises(BadInput, match="SEATRIAL_KEY is not set"):
            project.play(READ, REFUND, DONE)
    assert (len(list_evaluations(project.store)), keyring.secrets_in(project.store.home)) == (1, [])


@pytest.mark.slow
def test_after_a_rotation_all_goes_on_and_the_old_key_opens_nothing(
    project, model, monkeypatch, keyed, either_database
):
    path = project.scenario(world=shop_world(secrets=["status"]))
    project.run(path, id="pruned", **PAID)
    prune(project.store, 0, None)
    tape = project.write("tape.jsonl", "".join(export(project.run(path, id="recorded", record=True, **PAID))))
    model.expires_after = 8
    assert project.run(path, id="stopped", trials=5, concurrency=1, **PAID).stored.stopped
    model.expires_after, queue = None, project.store.shared_queue
    monkeypatch.setattr(rotation, "PAGE", 2)

    assert rotated(project, monkeypatch).unverified == []
    asyncio.run(running.run_evaluation(store := project.store, "stopped"))
    assert (store.counts("stopped"), len(model.requests), store.shared_queue) == ({"pass": 5}, 21, queue)
    assert [verify(store, name).problems for name in ("pruned", "recorded", "stopped")] == [[], [], []]
    with store.engine.connect() as db:
        columns = (tables.documents.c.encrypted, tables.events.c.exact, tables.keys.c.wrapped)
        encrypted = [data for column in columns for data in db.scalars(column.table.select().with_only_columns(column))]
    assert not any(map(Keys("first").opens, filter(None, encrypted)))
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="is not the key"):
        patch.setenv("SEATRIAL_KEY", "first")
        reopened(project)
    assert import_file(store, tape, "again").counts["pass"] == 1
    assert project.json("run", path, "--agent", "openai:stand-in", "--replay", tape, "--in-process")["counts"]["pass"]


def test_a_rotation_does_not_vouch_for_an_edit(project, monkeypatch, keyed, either_database):
    project.run(project.scenario(script=[DONE]), id="e")
    with project.store.engine.begin() as db:
        db.execute(tables.runs.update().values(verdict="pass"))
    assert rotated(project, monkeypatch).unverified == ["e"]
    assert verify(project.store, "e").problems


@pytest.mark.parametrize("step", ["_reseal_run", "rotate"])
def test_a_rotation_of_the_key_file_that_is_cut_off_loses_nothing(project, monkeypatch, either_database, step):
    project.run(project.scenario(script=[READ, REFUND, DONE]), id="e")
    whole = getattr(rotation, step)

    def cut_off(*args):
        whole(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rotation, step, cut_off)
        rekey(project.store)
    assert verify(reopened(project), "e").problems == []
    rekey(project.store)
    assert (verify(reopened(project), "e").problems, len(keyring.secrets_in(project.store.home))) == ([], 1)


@pytest.mark.parametrize("given", ["new\n", " new", "two\nlines"])
def test_a_key_that_the_key_file_would_not_give_back_is_refused(project, monkeypatch, given):
    with pytest.raises(BadInput, match="must be one line"):
        rotated(project, monkeypatch, given)


def test_a_process_from_before_a_rotation_writes_nothing(project, monkeypatch, keyed):
    stale = project.store
    stale.create("e", "", "")
    rotated(project, monkeypatch)
    with pytest.raises(BadInput, match="key was changed"):
        integrity.seal_evaluation(stale, "e")


@pytest.mark.slow
@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", 0]], ids=["worker", "serve"])
def test_a_worker_from_before_a_rotation_exits_and_says_why(project, command):
    worker = project.start(*command)
    until(lambda: "Working" in worker.errors() or "Serving" in worker.errors())
    assert "The store has its new key." in project.cli("rekey")
    project.finish(worker, 2)
    assert "start it again with the new key" in worker.errors()


def test_each_key_of_a_mixed_store_keeps_its_own_through_a_prune_and_a_rotation(project, monkeypatch, mixed):
    assert ([each.id for each in list_evaluations(project.store)], waiting_approvals(project.store)) == (["ours"], [])
    assert prune(project.store, 0, None).runs_emptied == 1
    with pytest.raises(BadInput, match="a key that this database already has"):
        rotated(project, monkeypatch, "stray")
    assert rotated(project, monkeypatch).unverified == []
    assert verify(project.store, "ours").problems == []
    monkeypatch.setenv("SEATRIAL_KEY", "stray")
    assert [each.id for each in list_evaluations(project.store)] == ["waits", "theirs"]
    assert (verify(project.store, "theirs").problems, len(waiting_approvals(project.store))) == ([], 1)


@pytest.mark.slow
def test_the_service_and_the_commands_work_on_a_mixed_store(project, mixed):
    served = Served(project)
    [failure] = project.json("failures", "list")["failures"]
    for page in ("/", "/metrics", "/healthz", "/v1/evaluations", "/failures", f"/failures/{failure['id']}"):
        assert (page, served.get(page).status_code) == (page, 200)
    assert "another key" in served.get("/v1/evaluations/theirs").json()["error"]
    project.cli("failures", "show", failure["id"])
    project.cli("run", project.scenario(script=[READ, REFUND, DONE]), "--id", "new", "--detach")
    assert until(lambda: project.store.counts("new")["pass"])
    assert "Traceback" not in served.process.errors()
