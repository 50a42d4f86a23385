"""Open the database: SQLite in the home folder, or whatever `SEATRIAL_DATABASE_URL` names."""

import selectors
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Pool, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DataError, OperationalError, SQLAlchemyError
from sqlalchemy.sql import Insert

from ...common.settings import SETTINGS
from .migrations import migrate

BUSY_SECONDS = 30
POSTGRES_PATIENCE = {"connect_timeout": 10, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
"""Without these, a server that has dropped off the network keeps a request waiting for many minutes."""
PING_SECONDS = 5
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")
DatabaseError = SQLAlchemyError
DatabaseUnavailable = OperationalError
"""The kind of `DatabaseError` that may pass, such as a lost connection or a lock that is held too long."""
UnstorableValue = DataError
"""The kind that a value brings about, such as text with a NUL in it."""


def is_damage(error: DatabaseError) -> bool:
    """Whether the database found its own files corrupt, which no retry mends."""
    cause = getattr(error, "orig", None)
    return str(getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)).startswith(DAMAGE)


def trouble_with_database(error: DatabaseError) -> str:
    advice = "; restore it from a copy" if is_damage(error) else ""
    return f"cannot use the database: {getattr(error, 'orig', None) or error}{advice}"


def database_url(text: str) -> URL:
    try:
        url = make_url(text)
    except ValueError:
        url = None
    if url is None or "@" in (url.host or ""):
        # The parser's message, or the driver's, would quote the part of the password that it took for the host.
        raise ValueError("its address cannot be read; check the port, and write an @ in the password as %40")
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def connect(home: Path, *, scratch: bool = False) -> Engine:
    """Opens the configured database, or else a file in `home`. A scratch one is always that file."""
    configured = None if scratch else SETTINGS.database_url
    url = database_url(configured) if configured else URL.create("sqlite", database=str(home / "evidence.db"))
    return _migrated(_engine(url), home)


def connect_to_project(main: Engine, home: Path, project: str) -> Engine:
    """Opens a project's own tables: a file beside the main one in SQLite, and a schema in PostgreSQL."""
    if main.dialect.name == "sqlite":
        file = Path(main.url.database or "")
        return _migrated(_engine(main.url.set(database=str(file.with_stem(f"{file.stem}-{project}")))), home)
    migrate(main, schema := f"project_{project}")
    return main.execution_options(schema_translate_map={None: schema})


def schemas_of(engine: Engine) -> dict[str | None, str | None] | None:
    """Returns where an engine's statements find their tables, if that is not the default schema."""
    return engine.get_execution_options().get("schema_translate_map")


def driver_options(url: URL) -> dict[str, Any]:
    """Keeps psycopg from preparing statements, which would outlive their transaction.

    Behind a pooler such as PgBouncer, the next transaction may have another server connection. So nothing here may
    rely on a session: a lock is `pg_advisory_xact_lock`, a setting is `SET LOCAL`, and a statement names its schema.
    """
    return {"prepare_threshold": None} if url.drivername == "postgresql+psycopg" else {}


def _ping(connection: Any) -> bool:
    """Checks a psycopg connection before it is used, and gives up on one that stays silent.

    When PostgreSQL goes away, PgBouncer holds the next query for two minutes, over a socket that stays healthy.
    """
    from psycopg import OperationalError as ConnectionLost

    wire = connection.pgconn
    wire.send_query(b";")
    with selectors.DefaultSelector() as selector:
        selector.register(wire.socket, selectors.EVENT_READ)
        while True:
            if wire.is_busy():
                if not selector.select(PING_SECONDS):
                    connection.close()
                    raise ConnectionLost(f"the server gave no answer in {PING_SECONDS} s")
                wire.consume_input()
            elif (result := wire.get_result()) is None:
                return True
            elif result.error_message:
                problem = result.error_message.decode(errors="replace")
                connection.close()
                raise ConnectionLost(problem)


def _engine(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        patience = {name: value for name, value in POSTGRES_PATIENCE.items() if name not in url.query}
        options = patience | driver_options(url)
        engine = create_engine(url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
        if engine.driver == "psycopg":
            engine.dialect.do_ping = _ping  # type: ignore[assignment,method-assign]
        return engine
    engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True)
    event.listen(engine, "connect", _write_ahead)
    return engine


def _migrated(engine: Engine, home: Path) -> Engine:
    # Switching a new SQLite file to write-ahead mode does not wait for a busy one, as other statements do.
    with FileLock(home / "database.lock"):
        migrate(engine)
    return engine


@dataclass
class KeptConnection:
    """The one connection of a pool that stays checked out, for whichever thread finds it free."""

    connection: Connection | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@cache
def _kept(pool: Pool) -> KeptConnection:
    return KeptConnection()


@contextmanager
def one_statement(engine: Engine) -> Iterator[Connection]:
    """Yields a connection on which each statement commits itself.

    The database then holds its lock only while it works, and not while this thread waits for Python's.
    """
    if not (kept := _kept(engine.pool)).lock.acquire(blocking=False):
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db, db.begin():
            yield db
        return
    try:
        kept.connection = kept.connection or engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        with kept.connection.execution_options(schema_translate_map=schemas_of(engine)).begin():
            yield kept.connection
    finally:
        kept.lock.release()


def _write_ahead(connection: sqlite3.Connection, _: Any) -> None:
    """Puts SQLite in write-ahead mode. Commits survive a killed process, but a power cut can lose the last ones."""
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA wal_autocheckpoint=4000"
    )


def insert_for(engine: Engine, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that can say what to do about a conflict."""
    return sqlite.insert(table) if engine.dialect.name == "sqlite" else postgresql.insert(table)


@lru_cache(maxsize=1024)
def insert_new(engine: Engine, table: Table) -> Insert:
    """An insert that leaves a row with the same key as it is."""
    return insert_for(engine, table).on_conflict_do_nothing()
