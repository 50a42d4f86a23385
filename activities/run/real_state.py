"""A real system's state: set up for one run, read to a consistency point, and cleaned up."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import httpx2
from pydantic import TypeAdapter, ValidationError

from ...common.digests import digest
from ...common.errors import Undecidable
from ...common.timeouts import awake_timeout
from ...common.values import Row, State, brief, fill
from ...evidence.events import Change, EndCause, Snapshot
from ...evidence.state import changes_from
from ...evidence.world_database import DATABASE_ERRORS, WorldDatabase
from ...gateway.clock import RunClock
from ...gateway.refusal import Halt
from ...gateway.tools.remote import each_with_environment, variables, with_environment
from ...gateway.tools.services import filled_url
from ...scenarios.formats.world import Collections, Source
from ..agents.processes import Program, started

POLL = 0.1
READ_TIMEOUT, COMMAND_TIMEOUT = 30.0, 300.0
UNREADABLE = (*DATABASE_ERRORS, httpx2.HTTPError, ValidationError, ValueError, OSError)


@dataclass(frozen=True)
class RealState:
    """Sets up, reads and cleans up the database or HTTP state of a real system for one run."""

    source: Source
    directory: Path
    name: str
    """Unique to the run, and the same after a restart."""
    home: Path
    http: httpx2.AsyncClient

    @cached_property
    def template(self) -> WorldDatabase | None:
        address = self.source.database
        return WorldDatabase.at(with_environment(address), self.directory) if address else None

    @cached_property
    def database(self) -> WorldDatabase | None:
        return self.template.sibling(self.name, self.home) if self.template and self.source.clone else self.template

    @property
    def facts(self) -> Row:
        """What `$run` holds."""
        database = {"database": self.database.name, "database_url": self.database.address} if self.database else {}
        return {"id": self.name, **database}

    async def set_up(self) -> Snapshot:
        try:
            if self.source.clone and self.template and self.database:
                await asyncio.to_thread(self.database.copy_from, self.template)
            await self._command(self.source.setup)
            return self._snapshot("initial", await self._read(), 1)
        except UNREADABLE as error:
            raise Halt(EndCause.HARNESS, f"cannot set up the world's source: {_why(error)}") from None

    async def changes_since(self, known: State) -> tuple[Change, ...] | None:
        try:
            return changes_from(known, await self._read())
        except UNREADABLE:
            return None

    async def settle(self, holds: Callable[[State], bool]) -> Snapshot:
        """Read until two readings agree and show the outcome, or until the deadline."""
        clock, attempts, previous = RunClock(virtual=False), 0, None
        while True:
            attempts += 1
            try:
                state = await self._read()
            except UNREADABLE as error:
                if clock.time() >= self.source.settle:
                    return Snapshot(when="final", source=self._label, attempts=attempts, error=_why(error))
            else:
                if (state == previous and _surely(holds, state)) or clock.time() >= self.source.settle:
                    return self._snapshot("final", state, attempts)
                previous = state
            await asyncio.sleep(POLL)

    async def clean_up(self) -> None:
        try:
            await self._command(self.source.cleanup)
        finally:
            if self.source.clone and self.database:
                await asyncio.to_thread(self.database.drop)

    @property
    def _label(self) -> str:
        return self.database.backend if self.database else "http"

    def _snapshot(self, when: Literal["initial", "final"], state: dict[str, list[Row]], attempts: int) -> Snapshot:
        return Snapshot(when=when, source=self._label, revision=digest(state)[:12], attempts=attempts, state=state)

    async def _read(self) -> dict[str, list[Row]]:
        scope, state = {"run": self.facts}, {}
        urls = {name: url for name, url in self.source.collections.items() if url.startswith(("http", "${"))}
        for name, url in urls.items():
            headers = fill(each_with_environment(self.source.headers), scope)
            async with awake_timeout(READ_TIMEOUT):
                response = await self.http.get(filled_url(url, scope), headers=headers)
            state[name] = response.raise_for_status().json()
        if queries := {name: sql for name, sql in self.source.collections.items() if name not in urls}:
            if self.database is None:
                raise ValueError("a SELECT needs the key database")
            async with awake_timeout(READ_TIMEOUT):
                state |= await asyncio.to_thread(self.database.select, fill(queries, scope))
        return TypeAdapter(Collections).validate_python(state)

    async def _command(self, command: str | None) -> None:
        if command:
            async with started(
                Program(["/bin/sh", "-c", command], str(self.directory)), variables(self.facts)
            ) as child:
                child.send("", last=True)
                async with awake_timeout(COMMAND_TIMEOUT):
                    if await child.read(line=False) is None:
                        raise OSError(f"`{command}` {child.failure}")


def _why(error: Exception) -> str:
    return brief(str(getattr(error, "orig", None) or error) or type(error).__name__, 300)


def _surely(holds: Callable[[State], bool], state: State) -> bool:
    try:
        return holds(state)
    except Undecidable:
        return False
