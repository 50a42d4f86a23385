"""Finds the rows of a SQLite database that were written, from the pages that differ.

A trigger would tell too, but a tool that lists the schema would see it. See https://sqlite.org/fileformat2.html.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from sqlalchemy import Connection, text

from .tracking import WrittenRows

LARGEST_IMAGE = 128 * 2**20
MOST_ROWS = 20_000
TABLE_LEAF = 13
PAGES_WITHOUT_ROWS = (2, 5, 10)
"""Those of an index, and the inner ones of a table."""
SCHEMA_VERSION = slice(40, 44)
ORDINARY_TABLE = text(
    "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = :name COLLATE NOCASE"
    " AND rootpage > 0 AND sql NOT LIKE '%without%rowid%'"
)


@dataclass
class SqlitePages:
    """A `Tracker` that compares two images of the database."""

    db: Connection

    def key_of(self, table: str) -> str | None:
        fits = self._pragma("page_count") * self._pragma("page_size") <= LARGEST_IMAGE
        return "_rowid_" if fits and self.db.scalar(ORDINARY_TABLE, {"name": table.strip('"')}) else None

    def mark(self, table: str) -> bytes:
        return self._image

    def written_since(self, mark: object, table: str) -> WrittenRows | None:
        before, after, size = cast(bytes, mark), self._image, self._pragma("page_size")
        if before[SCHEMA_VERSION] != after[SCHEMA_VERSION] or len(after) < len(before):
            return None
        # Whose page it is does not matter, since a row that is fetched without need is found unchanged.
        row_ids: set[int] = set()
        for page in _differing_pages(before, after, size):
            if page[0] == TABLE_LEAF:
                row_ids.update(_row_ids(page))
            elif page[0] not in PAGES_WITHOUT_ROWS:
                # The rest of a long value, or the list of free pages, does not say whose row it is.
                return None
        if len(row_ids) > MOST_ROWS:
            return None
        return WrittenRows(f"_rowid_ IN ({', '.join(map(str, row_ids))})", frozenset(row_ids))

    @cached_property
    def _image(self) -> bytes:
        return cast(sqlite3.Connection, self.db.connection.driver_connection).serialize()

    def _pragma(self, name: str) -> Any:
        return self.db.exec_driver_sql(f"PRAGMA {name}").scalar()


def _differing_pages(before: bytes, after: bytes, size: int) -> Iterator[bytes]:
    """Yields both versions of each. The first page holds only the header and the schema."""
    for start in range(size, len(after), size):
        old, new = before[start : start + size], after[start : start + size]
        if old != new:
            yield from filter(None, (old, new))


def _row_ids(leaf: bytes) -> Iterator[int]:
    """Each cell of a table's leaf opens with the size of its row, and then the row's id."""
    for cell in range(int.from_bytes(leaf[3:5])):
        pointer = 8 + 2 * cell
        _, after_the_size = _varint(leaf, int.from_bytes(leaf[pointer : pointer + 2]))
        row_id, _ = _varint(leaf, after_the_size)
        yield row_id - 2**64 if row_id >= 2**63 else row_id


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """Returns a number of one to nine bytes, and where it ends."""
    value = 0
    for end, byte in enumerate(page[start : start + 8], start + 1):
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, end
    return value << 8 | int.from_bytes(page[start + 8 : start + 9]), start + 9
