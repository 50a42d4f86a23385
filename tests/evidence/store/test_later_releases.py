"""What this release does with a later one's database, and the rule that migrations keep so that it can."""

import json
import re
import threading
from pathlib import Path

import pytest
from alembic import op
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import Column, String, create_engine, event, text, update

from kit import rollouts
from kit.next_release import NEXT, OURS, REVISION
from kit.project import DONE, until
from kit.routes import Route
from kit.service import traffic
from seatrial.activities.messages import run_queue
from seatrial.activities.plan import EvaluationTemplate, load_case, plan_of
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.activities.run.preflight import preflight_error
from seatrial.common.errors import BadInput
from seatrial.evaluators.run import judge
from seatrial.evidence.store import migrations, tables
from seatrial.evidence.store.migrations.later_fields import keep_later_fields

LAST_BEFORE_THE_RULE = "0005"


def scripts():
    config = Config()
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    return list(reversed(list(ScriptDirectory.from_config(config).walk_revisions())))


def statements_of(*upgrades):
    """Runs them in turn on a new database, and returns the statements of the last."""
    statements = []
    with create_engine("sqlite://").begin() as db, Operations.context(MigrationContext.configure(db)):
        event.listen(db, "before_cursor_execute", lambda _, __, sql, *___: statements.append(" ".join(sql.split())))
        for upgrade in upgrades:
            statements.clear()
            upgrade()
    return statements


def more_than_additions(statements):
    """Returns the statements that a release which knows nothing of them could not run beside."""
    new_tables, refused = set(), []
    for sql in statements:
        target = re.match(r"(CREATE TABLE|INSERT INTO|CREATE UNIQUE INDEX \w+ ON) (\w+)", sql)
        if target and target[1] == "CREATE TABLE":
            new_tables.add(target[2])
        if re.match(r"ALTER TABLE \w+ ADD COLUMN", sql):
            is_addition = "DEFAULT" in sql or "NOT NULL" not in sql
        elif target:
            is_addition = target[2] in new_tables
        else:
            is_addition = sql.startswith(("SELECT", "PRAGMA", "CREATE INDEX"))
        if not is_addition:
            refused.append(sql)
    return refused


def test_every_later_migration_only_adds_and_says_so_in_its_name():
    found = scripts()
    assert found[-1].revision == migrations.HEAD
    for done, script in enumerate(found, 1):
        number, _, oldest = script.revision.partition(migrations.BESIDE)
        if number > LAST_BEFORE_THE_RULE:
            assert LAST_BEFORE_THE_RULE <= oldest < number
            assert more_than_additions(statements_of(*(each.module.upgrade for each in found[:done]))) == []


@pytest.mark.parametrize(
    ("upgrade", "allowed"),
    [
        (lambda: op.add_column("runs", Column("region", String)), True),
        (lambda: op.add_column("runs", Column("region", String, nullable=False, server_default="")), True),
        (lambda: op.bulk_insert(op.create_table("regions", Column("name", String)), [{"name": "north"}]), True),
        (lambda: op.create_index("by_trial", "runs", ["trial"]), True),
        (lambda: op.create_index("by_trial", "runs", ["trial"], unique=True), False),
        (lambda: op.add_column("runs", Column("region", String, nullable=False)), False),
        (lambda: op.alter_column("runs", "holder", new_column_name="owner"), False),
        (lambda: op.drop_column("runs", "holder"), False),
        (lambda: op.execute("UPDATE runs SET holder = NULL"), False),
    ],
)
def test_the_rule_tells_additions_from_other_changes(upgrade, allowed):
    statements = statements_of(*(each.module.upgrade for each in scripts()), upgrade)
    assert (more_than_additions(statements) == []) == allowed


def set_revision(engine, revision):
    with engine.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = :revision"), {"revision": revision})


def test_a_later_database_opens_only_if_its_revision_allows_this_release(project):
    engine = project.store.engine
    for revision in (REVISION, f"9999_beside_{OURS}"):
        set_revision(engine, revision)
        migrations.migrate(engine)
    for revision in (NEXT, f"9999_beside_{NEXT}"):
        set_revision(engine, revision)
        with pytest.raises(migrations.NewerDatabase, match="cannot run beside"):
            migrations.migrate(engine)


@pytest.mark.postgres
def test_a_migration_that_waits_for_a_table_does_not_hold_up_its_readers(postgres, monkeypatch, caplog):
    engine = create_engine(postgres)
    with monkeypatch.context() as earlier:
        earlier.setattr(migrations, "HEAD", "0004")
        migrations.migrate(engine)
    migrating = threading.Thread(target=migrations.migrate, args=[engine])
    with engine.begin() as backup:
        backup.execute(text("SELECT * FROM outcomes"))
        migrating.start()
        until(lambda: "waiting for a table" in caplog.text)
        with engine.connect() as db:
            assert db.scalar(text("SELECT count(*) FROM outcomes")) == 0
    migrating.join()
    with engine.connect() as db:
        assert db.scalar(text("SELECT version_num FROM alembic_version")) == migrations.HEAD
    engine.dispose()


class Written:
    """A document as another release wrote it."""

    def __init__(self, value):
        self.value = value

    def model_dump_json(self, **_):
        return json.dumps(self.value)


def with_policy(rollout, **keys):
    store = rollout.store
    plan = json.loads(store.document_text(rollout.plan_digest))
    plan["policy"] |= keys
    digest = store.put(Written(plan))
    with store.engine.begin() as db:
        db.execute(update(tables.rollouts).where(tables.rollouts.c.id == rollout.id).values(plan=digest))


def test_a_rollout_with_a_key_of_a_later_release_can_lose_traffic_but_not_gain_it(project):
    rollout = rollouts.start(project)
    with_policy(rollout, regions=["north"])
    with pytest.raises(BadInput, match=r"only be rolled back here.*'regions'"):
        rollouts.after(rollout.fresh(), traffic(25))
    with pytest.raises(BadInput, match="only be rolled back here"):
        rollouts.promote(rollout.fresh())
    assert rollouts.flag_weight(project) == 25
    rollouts.send(rollout, [rollouts.VIOLATION])
    assert rollouts.flag_weight(project) == 0


def test_a_rollout_that_cannot_be_read_hides_no_other(project):
    rollouts.start(project)
    other = rollouts.start(project, id="other", router={"flagd": {"file": "other.json", "flag": "agent"}})
    with_policy(other, router={"a_later_kind": {}})
    assert [each.id for each in StoredRollout.unfinalized(project.store)] == ["r"]


def test_later_fields_outlast_a_change_unless_their_own_part_has_changed():
    understood = {"stage": 1, "same": {"n": 1}, "counts": {"n": 1}, "releases": [{"id": "a", "step": 1}]}
    stored = {
        "stage": 1,
        "later": 1,
        "same": {"n": 1, "later": 2},
        "counts": {"n": 1, "later": 3},
        "releases": [{"id": "a", "step": 1, "later": 4}],
    }
    new = {"stage": 2, "same": {"n": 1}, "counts": {"n": 0}, "releases": [{"id": "b"}, {"id": "a", "step": 2}]}
    kept = keep_later_fields(json.dumps(new), stored=json.dumps(stored), understood=json.dumps(understood))
    releases = [{"id": "b"}, {"id": "a", "step": 2, "later": 4}]
    assert json.loads(kept) == stored | {"stage": 2, "counts": {"n": 0}, "releases": releases}


def test_other_evaluators_add_no_run_to_an_evaluation_but_can_use_its_template(project, monkeypatch):
    store, name = project.store, project.play(DONE).id.rpartition("/")[0]
    plan, case = plan_of(store, name), load_case(store, store.documents_of(name)[0])
    monkeypatch.setattr(judge, "VERSION", "next")
    assert "start a new evaluation" in preflight_error(plan, case)
    later = plan_of(store, EvaluationTemplate.of(store, plan, [case]).create(store, "later", "queue").id)
    assert preflight_error(later, case) is None
    assert run_queue("queue", later) != run_queue("queue", plan)


def test_a_route_with_a_later_releases_fields_is_rolled_back_and_keeps_them(project, versions):
    route, store = Route(project, versions), project.store
    route.begin("v2", control="v1")
    state = json.loads(route.stored.row.state)
    [release] = state["releases"]
    plan = json.loads(store.document_text(release["plan"]))
    plan["monitor"]["regions"] = ["north"]
    release |= {"plan": store.put(Written(plan)), "region": "north"}
    with store.engine.begin() as db:
        db.execute(update(tables.routes).values(state=json.dumps(state)))

    assert route.stored.settings.rollout.unknown_keys == ("regions",)
    route.send({"id": "unsafe", "version": "v2", "success": False, "safety_violation": True})
    assert rollouts.flag_weight(project) == 0
    route.stored.change_release(release["id"], lambda now: now.model_copy(update={"candidate": "renamed"}))
    [kept] = json.loads(route.stored.row.state)["releases"]
    assert (kept["candidate"], kept["region"]) == ("renamed", "north")
