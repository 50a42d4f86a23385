"""Finds the rows of a PostgreSQL table that were written, from the transaction that each row names as `xmin`."""

from dataclasses import dataclass
from typing import NamedTuple, cast

from sqlalchemy import Connection, text

from .tracking import WrittenRows

PRIMARY_KEY = text("""
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum)
    FROM pg_class
    JOIN pg_index ON indrelid = pg_class.oid AND indisprimary
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum = ANY(indkey)
    WHERE pg_class.oid = to_regclass(:name) AND relkind = 'r' AND NOT (relhassubclass OR relrowsecurity)
""")
DEFINITION = text("""
    SELECT string_agg(concat_ws(' ', attrelid, attnum, xmin), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = to_regclass(:name)
""")
OLDEST_OPEN = text("SELECT CAST(CAST(pg_snapshot_xmin(pg_current_snapshot()) AS xid) AS text)")


class TableMark(NamedTuple):
    """Where a table stood at one reading."""

    definition: str
    """It differs once a column is added, dropped or altered, which need not write any row."""
    oldest_open: str
    """The reading showed the work of every transaction before this one."""


@dataclass(frozen=True)
class PostgresVersions:
    """A `Tracker` for tables that have a primary key."""

    db: Connection

    def key_of(self, table: str) -> str | None:
        columns = self.db.scalar(PRIMARY_KEY, {"name": table})
        return f"CAST(ROW({columns}) AS text)" if columns else None

    def mark(self, table: str) -> TableMark:
        return TableMark(self.db.scalar(DEFINITION, {"name": table}), self.db.scalar(OLDEST_OPEN))

    def written_since(self, mark: object, table: str) -> WrittenRows | None:
        earlier = cast(TableMark, mark)
        if earlier.definition != self.mark(table).definition:
            return None
        return WrittenRows(f"age(xmin) <= age(CAST('{earlier.oldest_open}' AS xid))")
