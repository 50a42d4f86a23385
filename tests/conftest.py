import gc
import os
import secrets
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy import NullPool, create_engine, make_url

from kit.model import ModelServer
from kit.postgres import Postgres
from kit.project import Project
from kit.routes import Versions
from kit.service import Served

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Under `nohup`, the commands that the tests start would ignore a hang-up too. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_finish():
    """With every test module loaded, a full garbage collection stalls the process for a second or more."""
    gc.set_threshold(50_000)
    gc.freeze()


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("SEATRIAL_", "TEMPORAL_", "OPENAI_", "ANTHROPIC_", "OTEL_"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    yield (made := Project(tmp_path))
    made.close()


@pytest.fixture
def model(project, monkeypatch):
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
        server.released.set()


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database."""
    url, name = make_url(postgres_server.url), f"test_{secrets.token_hex(6)}"
    with create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool).connect() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
    return url.set(database=name).render_as_string(hide_password=False)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def either_database(request, project, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("SEATRIAL_DATABASE_URL", request.getfixturevalue("postgres"))
    yield
    project.store.engine.dispose()


@pytest.fixture
def served(project):
    yield (service := Served(project))
    assert "Traceback" not in service.process.errors(), service.process.errors()


@pytest.fixture
def versions():
    with Versions() as deployed:
        yield deployed
