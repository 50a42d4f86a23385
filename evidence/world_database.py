"""The database of a real system under test, which a run may copy and whose state is read as evidence."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import SQLAlchemyError

from ..common.values import Row
from .store.database import database_url, driver_options

DATABASE_ERRORS = (SQLAlchemyError, sqlite3.Error)

OF_A_DATABASE = ("", "-wal", "-shm", "-journal")
"""What the names of a SQLite database's files end in."""


@dataclass(frozen=True)
class WorldDatabase:
    """A SQLite file or a PostgreSQL database."""

    url: URL

    @classmethod
    def at(cls, address: str, directory: Path) -> "WorldDatabase":
        """The path of a SQLite file starts from the given directory."""
        given = cls(database_url(address))
        return cls(given.url.set(database=str(directory / given.name))) if given.is_file else given

    @property
    def name(self) -> str:
        return self.url.database or ""

    @property
    def backend(self) -> str:
        return self.url.get_backend_name()

    @property
    def address(self) -> str:
        """Its URL as other programs take it, with the password and without our driver."""
        return self.url.set(drivername=self.backend).render_as_string(hide_password=False)

    def sibling(self, name: str, folder: Path) -> "WorldDatabase":
        """Names another database on the same server, or another file in the given folder."""
        return WorldDatabase(self.url.set(database=str(folder / f"{name}.db") if self.is_file else name))

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Gives a connection whose SELECTs all see the database as it was at one moment."""
        with _connected(self.url) as db:
            db.execution_options(no_parameters=True)
            if self.is_file:
                db.exec_driver_sql("BEGIN")
            elif self.backend == "postgresql":
                db.execution_options(isolation_level="REPEATABLE READ")
            yield db

    def tables(self) -> dict[str, str]:
        """Returns a SELECT of each table, by the table's name."""
        with self.reading() as db:
            quoted = db.dialect.identifier_preparer.quote
            return {name: f"SELECT * FROM {quoted(name)}" for name in sorted(inspect(db).get_table_names())}

    def copy_from(self, template: "WorldDatabase") -> None:
        self.drop()
        if not self.is_file:
            return self._administer("CREATE DATABASE {} TEMPLATE {}", self.name, template.name)
        source = sqlite3.connect(f"{Path(template.name).as_uri()}?mode=ro", uri=True)
        with closing(source), closing(sqlite3.connect(self.name)) as copy:
            return source.backup(copy)

    def drop(self) -> None:
        if not self.is_file:
            return self._administer("DROP DATABASE IF EXISTS {} WITH (FORCE)", self.name)
        for suffix in OF_A_DATABASE:
            Path(f"{self.name}{suffix}").unlink(missing_ok=True)
        return None

    @property
    def is_file(self) -> bool:
        return self.backend == "sqlite"

    def _administer(self, statement: str, *names: str) -> None:
        # PostgreSQL copies no template that has a connection, so this goes through the maintenance database.
        with _connected(self.url.set(database="postgres")) as db:
            sql = statement.format(*map(db.dialect.identifier_preparer.quote, names))
            db.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(sql)


@contextmanager
def _connected(url: URL) -> Iterator[Connection]:
    with create_engine(url, poolclass=NullPool, connect_args=driver_options(url)).connect() as db:
        yield db


def plain_row(row: Mapping[Any, Any]) -> Row:
    numbers = {str(name): float(value) if isinstance(value, Decimal) else value for name, value in row.items()}
    plain: Row = to_jsonable_python(numbers, bytes_mode="base64", inf_nan_mode="strings", fallback=str)
    return plain
