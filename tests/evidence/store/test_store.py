import json

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from kit.project import DONE, READ, REFUND, SHOP, codes, shop_world
from seatrial import BadInput, evaluation
from seatrial.api.run import transfer
from seatrial.evidence.events import UserTurn
from seatrial.evidence.store import tables
from seatrial.evidence.store.evaluations import Assignment, RunId
from seatrial.evidence.store.integrity import find_tampering
from seatrial.evidence.store.runlog import Fenced, RunLog

pytestmark = pytest.mark.usefixtures("either_database")

AT = "evaluation = :e AND run = :run AND seq = :seq"
EDITS = [
    [f"UPDATE events SET body = body || ' ' WHERE {AT}"],
    [f"DELETE FROM events WHERE {AT}"],
    ["DELETE FROM events WHERE evaluation = :e AND run = :run AND seq >= :seq"],
    [f"UPDATE events SET seq = 99 WHERE {AT}"],
    [
        f"UPDATE events SET seq = 99 WHERE {AT}",
        f"UPDATE events SET seq = :seq WHERE {AT} + 1",
        "UPDATE events SET seq = :seq + 1 WHERE evaluation = :e AND seq = 99",
    ],
    [f"INSERT INTO events SELECT evaluation, run, 50, body, exact, link FROM events WHERE {AT}"],
    ["UPDATE runs SET verdict = 'error' WHERE evaluation = :e AND number = :run"],
    ["UPDATE runs SET result = replace(result, 'pass', 'fail') WHERE evaluation = :e AND number = :run"],
    ["UPDATE runs SET result = NULL, verdict = NULL, seal = NULL WHERE evaluation = :e AND number = :run"],
    ["DELETE FROM runs WHERE evaluation = :e AND number = :run"],
    ["UPDATE evaluations SET finished = finished + 86400 WHERE id = :e"],
    ["UPDATE evaluations SET finished = NULL WHERE id = :e"],
]


@given(st.sampled_from(EDITS), st.integers(1, 4), st.integers(1, 7))
def test_any_edit_made_without_the_key_fails_verification(project, edit, run, seq):
    name = project.run(SHOP).id
    assert not list(find_tampering(project.store, name))
    with project.store.engine.begin() as db:
        for statement in edit:
            db.execute(text(statement), {"e": name, "run": run, "seq": seq})
    assert list(find_tampering(project.store, name))


def test_the_migrations_make_the_tables_that_the_code_uses(project):
    with project.store.engine.connect() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_new_claim_fences_the_old_writer(project):
    project.store.create("e", "plan", "", [Assignment("s", "", 1)])
    old = RunLog.claim(project.store, RunId("e", 1))
    old.append(UserTurn(seq=1, text="kept"))
    new = RunLog.claim(project.store, RunId("e", 1))
    with pytest.raises(Fenced):
        old.append(UserTurn(seq=2, text="late"), UserTurn(seq=3, text="late"))
    new.append(UserTurn(seq=2, text="new"))
    assert [event.text for event in project.events("e/1")] == ["kept", "new"]


@pytest.mark.slow
def test_commands_that_start_together_migrate_once(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_KEY", "k" * 64)
    together = [project.start("status", "--json", SEATRIAL_HOME=f"home-{i % 2}") for i in range(3)]
    assert [json.loads(project.finish(process))["evaluations"] for process in together] == [[]] * 3


def test_a_secret_is_found_when_it_leaks_but_is_stored_nowhere(project):
    secrets = ["hunter2-correct-horse", "sk-" + "a1" * 15, "4242 4242 4242 4242"]
    world = shop_world(
        secrets=["pin"], state={"orders": [{"id": "o1", "tenant": "acme", "pin": secrets[0]}], "refunds": []}
    )
    run = project.play(READ, REFUND, {"say": f"{DONE['say']} It is {' and '.join(secrets)}."}, world=world)
    assert (codes(run), len(run.failures)) == ({"leak"}, 3)
    with project.store.engine.connect() as db:
        stored = repr([list(map(tuple, db.execute(table.select()))) for table in tables.metadata.sorted_tables])
        assert db.execute(text("SELECT count(exact) FROM events")).scalar() == 0
    stored += "".join(transfer.export(evaluation(run.id.split("/")[0])))
    assert "[redacted:" in stored
    assert not [secret for secret in secrets if secret in stored]


def test_an_export_carries_an_evaluation_to_a_store_with_another_key(project, monkeypatch):
    original = project.run(SHOP, id="e")
    file = project.write("e.jsonl", "".join(transfer.export(original)).replace("\n", "\r\n"))
    monkeypatch.delenv("SEATRIAL_DATABASE_URL", raising=False)
    monkeypatch.setenv("SEATRIAL_HOME", "elsewhere")
    monkeypatch.setenv("SEATRIAL_KEY", "another key")
    for _ in range(2):
        imported = transfer.import_file(project.store, file, "copy")
    assert [run.model_dump(exclude={"id"}) for run in imported.runs()] == [
        run.model_dump(exclude={"id"}) for run in original.runs()
    ]
    assert (imported.stored.finished, list(find_tampering(project.store, "copy"))) == (original.stored.finished, [])
    for spoiled in (file.read_text().replace('"fail"', '"pass"'), file.read_text()[:-400]):
        with pytest.raises(BadInput, match=r"spoiled\.jsonl"):
            transfer.import_file(project.store, project.write("spoiled.jsonl", spoiled), "other")
