"""Bring a database up to this release's tables."""

from pathlib import Path

from sqlalchemy import Connection, Engine, column, inspect, select, table, text

HEAD = "0005"
ADVISORY_LOCK = 0x5EA7


class NewerDatabase(Exception):
    """The database was written by a newer release of Seatrial."""


def migrate(engine: Engine, schema: str | None = None) -> None:
    """Upgrades the tables. Several processes may call it at once, and it imports Alembic only if there is work."""
    with engine.connect() as connection:
        revision = _revision(connection, schema)
    if revision == HEAD:
        return
    if revision and revision > HEAD:
        raise NewerDatabase(f"the database was written by a newer Seatrial (revision {revision}); upgrade this one")

    from alembic import command
    from alembic.config import Config

    with engine.begin() as connection:
        sqlite = engine.dialect.name == "sqlite"
        connection.execute(text("BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})"))
        if schema:
            quoted = engine.dialect.identifier_preparer.quote_schema(schema)
            connection.execute(text(f"CREATE SCHEMA IF NOT EXISTS {quoted}"))
            connection.execute(text(f"SET LOCAL search_path TO {quoted}"))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(config, HEAD)


def _revision(connection: Connection, schema: str | None) -> str | None:
    if not inspect(connection).has_table("alembic_version", schema):
        return None
    versions = table("alembic_version", column("version_num"), schema=schema)
    revision: str | None = connection.scalar(select(versions))
    return revision
