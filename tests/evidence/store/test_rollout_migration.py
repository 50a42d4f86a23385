"""Rollouts and outcomes that were stored before migration 0002."""

import os
import time
from pathlib import Path

from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine, insert

from seatrial.evidence.outcomes import Outcome
from seatrial.evidence.store import migrations, tables
from seatrial.evidence.store.rollout import inbox, outcomes, rollouts

VERSIONS = {"control": "v1", "candidate": "v2"}


def write_as_the_first_release_did(project):
    (project.path / ".seatrial").mkdir(exist_ok=True)
    url = os.environ.get("SEATRIAL_DATABASE_URL", "sqlite:///.seatrial/evidence.db")
    with create_engine(url, poolclass=NullPool).begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0001")
        (old := MetaData()).reflect(db)
        row = {"plan": "p", "route": "flag", "created": 1, "watched": 1, "revision": 0, "standing": '{"began": 1}'}
        both = [row | {"id": "open", "driving": "flag"}, row | {"id": "ended", "driving": None}]
        db.execute(insert(old.tables["rollouts"]), both)
        outcome = {"rollout": "open", "id": "a", "arm": "control", "version": "v1", "conversation": "c"}
        db.execute(insert(old.tables["outcomes"]), outcome | {"started": 2, "received": 2, "violation": False})
        span = {"rollout": "open", "id": "s", "received": time.time() - 20, "encrypted": b""}
        roots = [span | {"trace": "whole", "root": 2}, span | {"trace": "open", "root": 0}]
        db.execute(insert(old.tables["spans"]), roots)


def test_they_are_kept_and_go_on(project, either_database):
    write_as_the_first_release_did(project)
    store = project.store
    with store.engine.connect() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []
    assert [row.id for row in rollouts.find(store, unfinalized=True)] == ["open"]
    assert list(inbox.ready(store, "open", 1800)) == ["whole"]
    labels = [Outcome(id="a", arm="control", success=True), Outcome(id="a", arm="candidate", success=False)]
    assert outcomes.record(store, "open", VERSIONS, labels) == []
    found = outcomes.conversations(store, "open", VERSIONS, 0)
    assert [(each.arm, each.failed, each.unlabelled) for each in found] == [
        ("control", False, False),
        ("candidate", True, False),
    ]
    assert outcomes.earliest_change(store, "open", 0, 0) == 2
