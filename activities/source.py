"""A real system's state: set up for one run, read to a consistency point, and cleaned up."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import httpx2
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import SQLAlchemyError

from seatrial.activities.processes import started
from seatrial.agent.ports import digest
from seatrial.evidence.database import database_url
from seatrial.evidence.events import Cause, Snapshot
from seatrial.evidence.values import Row, State, brief, fill
from seatrial.gateway.refusal import Halt
from seatrial.gateway.remote import each_with_environment, variables, with_environment
from seatrial.gateway.services import filled_url
from seatrial.scenarios.world import Collections, Source

POLL = 0.1
READ_TIMEOUT, COMMAND_TIMEOUT = 30.0, 300.0
UNREADABLE = (SQLAlchemyError, sqlite3.Error, httpx2.HTTPError, ValidationError, ValueError, OSError)


@dataclass(frozen=True)
class RealState:
    source: Source
    directory: Path
    name: str
    """Unique to the run, and the same after a restart."""
    home: Path
    http: httpx2.AsyncClient

    @cached_property
    def template(self) -> URL | None:
        if not self.source.database:
            return None
        url = database_url(with_environment(self.source.database))
        return url.set(database=str(self.directory / (url.database or ""))) if _is_file(url) else url

    @cached_property
    def database(self) -> URL | None:
        if self.template is None or not self.source.clone:
            return self.template
        own = str(self.home / f"{self.name}.db") if _is_file(self.template) else self.name
        return self.template.set(database=own)

    @property
    def facts(self) -> Row:
        """What `$run` holds."""
        url = self.database and self.database.set(drivername=self.database.get_backend_name())
        database = {"database": url.database, "database_url": url.render_as_string(False)} if url else {}
        return {"id": self.name, **database}

    async def set_up(self) -> Snapshot:
        try:
            if self.source.clone:
                await asyncio.to_thread(self._clone)
            await self._command(self.source.setup)
            return self._snapshot("initial", await self._read(), 1)
        except UNREADABLE as error:
            raise Halt(Cause.HARNESS, f"cannot set up the world's source: {_why(error)}") from None

    async def settle(self, holds: Callable[[State], bool]) -> Snapshot:
        """Read until two readings agree and show the outcome, or until the deadline."""
        deadline, attempts, previous = time.monotonic() + self.source.settle, 0, None
        while True:
            attempts += 1
            try:
                state = await self._read()
            except UNREADABLE as error:
                if time.monotonic() >= deadline:
                    return Snapshot(when="final", source=self._label, attempts=attempts, error=_why(error))
            else:
                if (state == previous and holds(state)) or time.monotonic() >= deadline:
                    return self._snapshot("final", state, attempts)
                previous = state
            await asyncio.sleep(POLL)

    async def clean_up(self) -> None:
        try:
            await self._command(self.source.cleanup)
        finally:
            if self.source.clone:
                await asyncio.to_thread(self._drop)

    @property
    def _label(self) -> str:
        return self.database.get_backend_name() if self.database else "http"

    def _snapshot(self, when: Literal["initial", "final"], state: dict[str, list[Row]], attempts: int) -> Snapshot:
        return Snapshot(when=when, source=self._label, revision=digest(state)[:12], attempts=attempts, state=state)

    async def _read(self) -> dict[str, list[Row]]:
        scope, state = {"run": self.facts}, {}
        urls = {name: url for name, url in self.source.collections.items() if url.startswith(("http", "${"))}
        for name, url in urls.items():
            headers = fill(each_with_environment(self.source.headers), scope)
            response = await self.http.get(filled_url(url, scope), headers=headers, timeout=READ_TIMEOUT)
            state[name] = response.raise_for_status().json()
        if queries := {name: sql for name, sql in self.source.collections.items() if name not in urls}:
            async with asyncio.timeout(READ_TIMEOUT):
                state |= await asyncio.to_thread(self._select, fill(queries, scope))
        return TypeAdapter(Collections).validate_python(state)

    def _select(self, queries: dict[str, str]) -> dict[str, list[Row]]:
        if self.database is None:
            raise ValueError("a SELECT needs the key database")
        with _connected(self.database) as db:
            cursor = db.execution_options(no_parameters=True)
            return {
                name: [_plain(row) for row in cursor.exec_driver_sql(sql).mappings()] for name, sql in queries.items()
            }

    def _clone(self) -> None:
        assert self.template and self.database
        self._drop()
        if not _is_file(self.template):
            return self._administer("CREATE DATABASE {copy} TEMPLATE {template}")
        source = sqlite3.connect(f"{Path(self.template.database or '').as_uri()}?mode=ro", uri=True)
        with closing(source), closing(sqlite3.connect(self.database.database or "")) as copy:
            return source.backup(copy)

    def _drop(self) -> None:
        assert self.template
        if not _is_file(self.template):
            self._administer("DROP DATABASE IF EXISTS {copy} WITH (FORCE)")
        for file in self.home.glob(f"{self.name}.db*"):
            file.unlink()

    def _administer(self, statement: str) -> None:
        """From the maintenance database, since PostgreSQL copies no template that has a connection."""
        assert self.template
        with _connected(self.template.set(database="postgres")) as db:
            quote = db.dialect.identifier_preparer.quote
            sql = statement.format(copy=quote(self.name), template=quote(self.template.database or ""))
            db.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(sql)

    async def _command(self, command: str | None) -> None:
        if command:
            async with started(["/bin/sh", "-c", command], str(self.directory), variables(self.facts)) as child:
                child.send("", last=True)
                if await asyncio.wait_for(child.read(line=False), COMMAND_TIMEOUT) is None:
                    raise OSError(f"`{command}` {child.failure}")


def _is_file(url: URL) -> bool:
    return url.get_backend_name() == "sqlite"


@contextmanager
def _connected(url: URL) -> Iterator[Connection]:
    with create_engine(url, poolclass=NullPool).connect() as db:
        yield db


def _plain(row: Mapping[Any, Any]) -> Row:
    numbers = {str(name): float(value) if isinstance(value, Decimal) else value for name, value in row.items()}
    plain: Row = to_jsonable_python(numbers, bytes_mode="base64", inf_nan_mode="strings", fallback=str)
    return plain


def _why(error: Exception) -> str:
    return brief(str(getattr(error, "orig", None) or error) or type(error).__name__, 300)
