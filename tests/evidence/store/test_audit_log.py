import pytest
from sqlalchemy import delete, select, update

from kit.project import DONE, REFUND
from kit.rollouts import start
from seatrial.api import home, tokens
from seatrial.api.rekey import rekey
from seatrial.api.rollout import steering
from seatrial.api.run.status import verify
from seatrial.common.errors import BadInput
from seatrial.evidence.store import audit_log, rotation
from seatrial.evidence.store.tables import action_chains, actions


@pytest.fixture
def store(project, either_database):
    project.run(project.scenario(script=[REFUND, DONE]), id="e")
    start(project)
    for command in ("pause", "pause", "resume"):
        steering.steer(project.store, "r", command, "operator", None)
    return project.store


def test_each_change_is_logged_once_and_a_refused_one_is_not(store):
    with pytest.raises(BadInput):
        steering.steer(store, "r", "promote", "operator", "from elsewhere", from_weight=50)
    logged = [action.what for action in audit_log.latest(store.engine, store.keys, 9)]
    assert logged == ["started evaluation", "started rollout", "paused rollout", "resumed rollout"]
    assert verify(store, None).problems == []


EARLIER_LINK = select(actions.c.link).where(actions.c.number == 3).scalar_subquery()
EDITS = {
    "edited": [update(actions).where(actions.c.number == 2).values(body=actions.c.body + " ")],
    "removed": [delete(actions).where(actions.c.number == 2)],
    "emptied": [delete(actions)],
    "without its head": [delete(action_chains)],
    "cut": [delete(actions).where(actions.c.number == 4)],
    "cut with its head": [
        delete(actions).where(actions.c.number == 4),
        update(action_chains).values(length=3, head=EARLIER_LINK),
    ],
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_found_and_is_not_covered_by_later_entries_or_a_new_key(project, store, edit):
    with store.engine.begin() as db:
        for statement in EDITS[edit]:
            db.execute(statement)
    assert verify(store, "e").problems[0].startswith("the audit log: ")
    assert steering.steer(store, "r", "abort", "operator", None).state.ending
    assert verify(store, None).problems
    assert rekey(store).unverified == ["the audit log"]


def test_a_rotation_reaches_every_project_and_is_finished_by_repeating_it(project, monkeypatch, either_database):
    monkeypatch.setenv("SEATRIAL_KEY", "old")
    made = {name: tokens.create(project.store, "ci", name, "viewer", "admin") for name in ("a", "b")}
    for name in made:
        monkeypatch.setenv("SEATRIAL_PROJECT_NAME", name)
        project.run(project.scenario(script=[REFUND, DONE]), id="e")
    monkeypatch.delenv("SEATRIAL_PROJECT_NAME")
    monkeypatch.setenv("SEATRIAL_NEW_KEY", "new")
    rotation.rotate(project.store.of_project("b"), "new")
    home._opened.cache_clear()
    assert rekey(project.store).unverified == []
    monkeypatch.setenv("SEATRIAL_KEY", "new")
    for name, token in made.items():
        assert verify(project.store.of_project(name), "e").problems == []
        assert tokens.by_digest(project.store)[tokens.digest_of(project.store, token)].project == name
