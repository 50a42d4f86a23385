"""What a database must tell for only the changed rows of a collection to be fetched."""

import re
from dataclasses import dataclass
from typing import Protocol

PLAIN = re.compile(
    r"""\s*select\s+(?P<columns>[\w\s,."*]+?)\s+from\s+(?P<table>[\w."]+)
    (?:\s+where\s+(?P<condition>[^();]+?))?(?P<order>\s+order\s+by\s+[\w\s,."]+)?[\s;]*""",
    re.IGNORECASE | re.VERBOSE,
)
BEYOND_THE_ROW = re.compile(
    r"\b(from|distinct|in|group|having|window|limit|offset|fetch|for|union|intersect|except)\b"
    r"|\b(current_\w+|localtime\w*|now|today|tomorrow|yesterday)\b|--|/\*",
    re.IGNORECASE,
)
"""With one of these, a row of the result may depend on other rows, or on the clock."""


@dataclass(frozen=True)
class PlainSelect:
    """A SELECT of one table's columns. Each row of its result follows from one row of the table alone."""

    columns: str
    table: str
    condition: str
    order: str

    @classmethod
    def parse(cls, sql: str) -> "PlainSelect | None":
        found = PLAIN.fullmatch(sql)
        if found is None:
            return None
        parts = found.groupdict("")
        if any(BEYOND_THE_ROW.search(part) for part in parts.values()):
            return None
        return cls(parts["columns"], parts["table"], parts["condition"] or "1 = 1", parts["order"])

    def rows(self, key: str, among: str = "1 = 1") -> str:
        """Returns the SELECT with each row's key as its last column."""
        where = f"({self.condition}) AND {among}"
        return f"SELECT {self.columns}, {key} AS seatrial_key FROM {self.table} WHERE {where}{self.order}"

    def count(self) -> str:
        # SQLite counts a whole table without reading its rows, but only if there is no WHERE.
        where = "" if self.condition == "1 = 1" else f" WHERE {self.condition}"
        return f"SELECT count(*) FROM {self.table}{where}"


@dataclass(frozen=True)
class WrittenRows:
    """The rows of a table that may have been written between two readings."""

    condition: str
    """It selects those that are still there."""
    keys: frozenset[int] = frozenset()
    """The keys of some that may be gone."""


class Tracker(Protocol):
    """Tells, within one reading's transaction, what was written since an earlier one. It stores nothing there."""

    def key_of(self, table: str) -> str | None:
        """Returns the expression that tells a table's rows apart, or None if its writes cannot be followed."""

    def mark(self, table: str) -> object:
        """Returns what a later reading needs to know of this one."""

    def written_since(self, mark: object, table: str) -> WrittenRows | None:
        """Returns None where it cannot tell."""
