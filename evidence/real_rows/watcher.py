"""Keeps the rows of a real database's collections up to date."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection

from ...common.values import Row
from ..events import Change
from ..state import changes_between
from ..world_database import WorldDatabase, plain_row
from .postgres_versions import PostgresVersions
from .sqlite_pages import SqlitePages
from .tracking import PlainSelect, Tracker

TRACKERS: dict[str, Callable[[Connection], Tracker]] = {"sqlite": SqlitePages, "postgresql": PostgresVersions}
FEW_ROWS = 200
"""Up to this many rows are fetched sooner than their changes are found."""


class RowReading(NamedTuple):
    """A collection's rows. All that differs from the reading before lies in `old` and `new`."""

    rows: list[Row]
    old: Sequence[Row]
    new: Sequence[Row]

    def changes(self, collection: str) -> list[Change]:
        return changes_between(collection, self.old, self.new)


@dataclass
class WatchedQuery:
    """One SELECT, with the rows that it last gave."""

    sql: str
    _rows: dict[Any, Row] = field(default_factory=dict)
    """By their keys in the database, or else by their positions."""
    _mark: object = None
    _columns: list[str] = field(default_factory=list)
    _converted: dict[str, Row] = field(default_factory=dict)
    """The rows of the last whole reading, by their values, since it is slow to make JSON of a row."""

    def read(self, db: Connection, tracker: Tracker | None, *, in_full: bool) -> RowReading:
        plain = PlainSelect.parse(self.sql)
        key = tracker.key_of(plain.table) if plain and tracker else None
        mark, self._mark = self._mark, None
        if tracker is None or plain is None or key is None:
            return self._read_all(db, self.sql, keyed=False)
        reading = None if in_full or mark is None else self._read_written(db, tracker, plain, key, mark)
        reading = reading or self._read_all(db, plain.rows(key), keyed=True)
        if len(reading.rows) > FEW_ROWS:
            self._mark = tracker.mark(plain.table)
        return reading

    def _read_written(
        self, db: Connection, tracker: Tracker, plain: PlainSelect, key: str, mark: object
    ) -> RowReading | None:
        written = tracker.written_since(mark, plain.table)
        if written is None:
            return None
        records = db.exec_driver_sql(plain.rows(key, written.condition))
        new = {record[-1]: self._row_of(record[:-1]) for record in records}
        old = {name: self._rows[name] for name in (*new, *written.keys) if name in self._rows}
        # A row that went without a trace shows in the count.
        if len(self._rows) - len(old) + len(new) != db.exec_driver_sql(plain.count()).scalar():
            return None
        for name in old.keys() - new.keys():
            del self._rows[name]
        self._rows.update(new)
        return RowReading(list(self._rows.values()), list(old.values()), list(new.values()))

    def _read_all(self, db: Connection, sql: str, *, keyed: bool) -> RowReading:
        result = db.exec_driver_sql(sql)
        columns = list(result.keys())[: -1 if keyed else None]
        known = self._converted if columns == self._columns else {}
        old, rows = list(self._rows.values()), {}
        self._columns, self._converted = columns, {}
        for position, record in enumerate(result.all()):
            values = record[: len(columns)]
            spelling = repr(values)
            row = known.pop(spelling) if spelling in known else self._row_of(values)
            self._converted[spelling] = row
            rows[record[-1] if keyed else position] = row
        self._rows = rows
        new = list(rows.values())
        return RowReading(new, old, new)

    def _row_of(self, values: Sequence[Any]) -> Row:
        return plain_row(dict(zip(self._columns, values, strict=True)))


class RowWatcher:
    """Reads some SELECTs, each time in one transaction. It leaves nothing in the database, not even a connection."""

    def __init__(self, database: WorldDatabase) -> None:
        self._database = database
        self._queries: dict[str, WatchedQuery] = {}
        # A reading that was given up for its time may still be under way in its thread.
        self._lock = threading.Lock()

    def read(self, queries: Mapping[str, str], *, in_full: bool = False) -> dict[str, RowReading]:
        with self._lock, self._database.reading() as db:
            kind = TRACKERS.get(self._database.backend)
            tracker = kind(db) if kind else None
            return {
                name: self._queries.setdefault(name, WatchedQuery(sql)).read(db, tracker, in_full=in_full)
                for name, sql in queries.items()
            }
