"""The store behind a real PgBouncer in transaction pooling."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, text

from kit.postgres import PgBouncer, Postgres
from kit.project import DONE, REFUND
from kit.rollouts import VIOLATION, start
from kit.service import traffic
from kit.teams import Team, bearer, client
from seatrial.evidence.store import database

pytestmark = pytest.mark.postgres

LEFT_IN_THE_SESSION = text("""
    SELECT name FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_cursors WHERE is_holdable
    UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
""")


@pytest.fixture
def pooled(postgres, monkeypatch):
    with PgBouncer(postgres) as pooler:
        monkeypatch.setenv("SEATRIAL_DATABASE_URL", pooler.url)
        left_in_sessions(pooler.url, 3)
        yield pooler.url


def left_in_sessions(url, count):
    """Holds so many server connections at once, which also makes PgBouncer open them."""
    engine = create_engine(url, poolclass=NullPool)
    connections = [engine.connect() for _ in range(count)]
    left = [name for db in connections for name in db.scalars(LEFT_IN_THE_SESSION)]
    for db in connections:
        db.close()
    return left


def test_runs_and_rollouts_of_two_projects_work_and_leave_nothing_in_a_session(project, pooled, monkeypatch):
    a, b, http = Team(project, "a"), Team(project, "b"), client(project)
    monkeypatch.setenv("SEATRIAL_PROJECT_NAME", "a")
    project.run(project.scenario(script=[REFUND, DONE]), id="e", trials=8)
    start(project)
    for outcomes in [*(traffic(25, 8) for _ in range(8)), [VIOLATION]]:
        http.post("/v1/rollouts/r/outcomes", json=outcomes, headers=bearer(a.tokens["outcomes"])).raise_for_status()

    def get(team, path):
        return http.get(f"/v1/{path}", headers=bearer(team.tokens["viewer"]))

    assert get(a, "evaluations/e").json()["counts"]["pass"] == 8
    assert get(a, "rollouts/r").json()["state"] == "rolled_back"
    assert [get(team, "verification").status_code for team in (a, b)] == [200, 200]
    assert get(b, "rollouts/r").status_code == 404
    assert left_in_sessions(pooled, 12) == []


def test_several_processes_can_migrate_a_new_database_together(project, pooled):
    def create(name):
        # Each has a folder of its own, so that only the database's lock keeps them apart.
        own = {"SEATRIAL_HOME": str(project.path / name), "SEATRIAL_KEY": "k" * 32}
        project.cli("tokens", "create", name, "--project", "a", "--role", "viewer", **own)

    with ThreadPoolExecutor() as pool:
        list(pool.map(create, "xy"))
    assert left_in_sessions(pooled, 6) == []


def test_an_outage_behind_it_is_noticed_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PING_SECONDS", 1)
    with Postgres() as server, PgBouncer(server.url) as pooler:
        monkeypatch.setenv("SEATRIAL_DATABASE_URL", pooler.url)
        engine = database.connect(tmp_path)
        with database.one_statement(engine) as db:
            db.execute(text("SELECT 1"))
        with engine.connect() as db:
            db.execute(text("SELECT 1"))
        server.crash()
        try:
            time.sleep(0.5)
            began = time.monotonic()
            with pytest.raises(database.DatabaseUnavailable), engine.connect() as db:
                db.execute(text("SELECT 1"))
            with pytest.raises(database.DatabaseUnavailable), database.one_statement(engine) as db:
                db.execute(text("SELECT 1"))
            assert time.monotonic() - began < 15
        finally:
            server.start()
