"""Bring a database up to this release's tables, or check that a later release's tables will do.

A revision that only adds is named like `0007_beside_0005`. Releases at revision 0005 or later can then go on using the
database, which they learn from that name alone.
"""

import logging
import time
from pathlib import Path

from sqlalchemy import Connection, Engine, column, inspect, select, table, text
from sqlalchemy.exc import OperationalError

from ....common.errors import BadInput

log = logging.getLogger("seatrial")

HEAD = "0005"
BESIDE = "_beside_"
ADVISORY_LOCK = 0x5EA7
LOCK_TIMEOUT = "500ms"
"""While a migration waits for a table, as it does behind a backup, every other process's queries wait behind it."""
TABLE_IS_BUSY = ("55P03", "40P01")
REST_BETWEEN_TRIES = 2.0


class NewerDatabase(BadInput):
    """A newer release of Seatrial has changed the database in a way that this one cannot work with."""


def migrate(engine: Engine, schema: str | None = None) -> None:
    """Upgrades the tables. Several processes may call it at once, and it imports Alembic only if there is work."""
    with engine.connect() as connection:
        if not _is_behind(connection, schema):
            return
    while True:
        try:
            _upgrade(engine, schema)
            return
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) not in TABLE_IS_BUSY:
                raise
        log.warning("The migration is waiting for a table that is in use.")
        time.sleep(REST_BETWEEN_TRIES)


def check_compatible(engine: Engine) -> None:
    """Raises `NewerDatabase` if the database has since been migrated beyond what this release can use."""
    with engine.connect() as connection:
        _is_behind(connection, None)


def _upgrade(engine: Engine, schema: str | None) -> None:
    from alembic import command
    from alembic.config import Config

    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.execute(text("BEGIN IMMEDIATE"))
        else:
            connection.execute(text(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})"))
            connection.execute(text(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'"))
        # Another release may have migrated it while this one waited for the lock.
        if not _is_behind(connection, schema):
            return
        if schema:
            quoted = engine.dialect.identifier_preparer.quote_schema(schema)
            connection.execute(text(f"CREATE SCHEMA IF NOT EXISTS {quoted}"))
            connection.execute(text(f"SET LOCAL search_path TO {quoted}"))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(config, HEAD)


def _is_behind(connection: Connection, schema: str | None) -> bool:
    """Whether the database needs migrating. Raises `NewerDatabase` if it is too far ahead."""
    revision = _revision(connection, schema)
    if revision is None:
        return True
    ours = HEAD.partition(BESIDE)[0]
    number, _, oldest = revision.partition(BESIDE)
    if (oldest or number) > ours:
        raise NewerDatabase(
            f"the database was migrated by a newer Seatrial (revision {number}), "
            f"which this one (revision {ours}) cannot run beside; upgrade this one"
        )
    return number < ours


def _revision(connection: Connection, schema: str | None) -> str | None:
    if not inspect(connection).has_table("alembic_version", schema):
        return None
    versions = table("alembic_version", column("version_num"), schema=schema)
    revision: str | None = connection.scalar(select(versions))
    return revision
