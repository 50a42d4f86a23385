"""Stamps tell whether the database is still the one that was written, or a copy that has been restored since.

A stamp is something that no backup carries over. Whoever stores one, and later reads another, is in a restored copy.
In PostgreSQL it is the ids that the server gave the database and a table, which a restore makes anew. Beside SQLite it
is an empty file with its change time, which no copy keeps.
"""

from pathlib import Path

from sqlalchemy import text

from ....common.digests import digest
from ..database import schemas_of
from ..evaluations import Store

OBJECT_IDS = text("SELECT oid, to_regclass(:table)::oid FROM pg_database WHERE datname = current_database()")


def create(store: Store, name: str) -> str:
    if store.engine.dialect.name == "sqlite":
        _file(store, name).touch()
    return read(store, name)


def read(store: Store, name: str) -> str:
    """Returns the stamp as it is now, which is empty if it has been erased."""
    if store.engine.dialect.name == "sqlite":
        try:
            return str(_file(store, name).stat().st_ctime_ns)
        except FileNotFoundError:
            return ""
    schema = (schemas_of(store.engine) or {}).get(None)
    with store.engine.connect() as db:
        database, table = db.execute(OBJECT_IDS, {"table": f'"{schema}".rollouts' if schema else "rollouts"}).one()
    return f"{database}/{table}"


def erase(store: Store, name: str) -> None:
    """Outdates every earlier copy of the stamp, for the case that SQLite's file is restored without its folder."""
    if store.engine.dialect.name == "sqlite":
        _file(store, name).unlink(missing_ok=True)


def _file(store: Store, name: str) -> Path:
    database = Path(store.engine.url.database or "")
    return database.with_name(f"{database.stem}-{digest(name)[:12]}.stamp")
