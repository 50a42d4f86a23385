"""A real system's state: set up for one run, read to a consistency point, and cleaned up."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import httpx2
from pydantic import TypeAdapter, ValidationError

from ....common.digests import digest
from ....common.errors import BadInput, Undecidable
from ....common.runtime.timeouts import awake_timeout
from ....common.values import Row, State, brief, fill
from ....evidence.events import Change, EndCause, Snapshot
from ....evidence.real_rows.files import file_rows
from ....evidence.real_rows.watcher import RowReading, RowWatcher
from ....evidence.state import changed, changes_from
from ....evidence.world_database import DATABASE_ERRORS, WorldDatabase
from ....gateway.clock import RunClock
from ....gateway.refusal import Halt
from ....gateway.tools.remote import VARIABLE, each_with_environment, variables, with_environment
from ....gateway.tools.services import filled_url
from ....scenarios.formats.world import FILES, Collections, Source, is_url
from ...agents.private_copy import PrivateCopy
from ...agents.processes import Program, started

POLL = 0.1
READ_TIMEOUT, COMMAND_TIMEOUT = 30.0, 300.0
UP_TO_ITS_NAME = re.compile(r"^([^/]*//[^/?]*)[^?]*")
"""The start of a database's address. `urllib` would drop the slashes of one that names no host."""
COLLECTIONS = TypeAdapter(Collections)
UNREADABLE = (*DATABASE_ERRORS, httpx2.HTTPError, ValidationError, ValueError, OSError, BadInput)


class OriginalReached(Halt):
    """The agent has not kept to its copy of the state, so that no further run may be made."""

    def __init__(self, how: str) -> None:
        advice = "have it find its data by a relative path, beside its own code, or in a variable"
        super().__init__(EndCause.HARNESS, f"{how}; {advice}")


@dataclass
class RealState:
    """Sets up, reads and cleans up the database or HTTP state of a real system for one run."""

    source: Source
    directory: Path
    name: str
    """Unique to the run, and the same after a restart."""
    home: Path
    http: httpx2.AsyncClient
    beside_others: bool = False
    """Whether other runs may be under way at the same time."""
    project: Path | None = None
    """The folder in which the agent runs."""
    _at_the_start: State | None = field(default=None, init=False)
    _last_seen: State | None = field(default=None, init=False)
    """The state at the last reading, with its rows in the journal's order."""

    @property
    def shared(self) -> bool:
        """Whether another run's writes can show in this one's state."""
        return self.beside_others and not all(map(self._is_its_own, self.source.collections.values()))

    def _is_its_own(self, collection: str) -> bool:
        headers = self.source.headers.values() if is_url(collection) else ()
        if any("$run." in text for text in (collection, *headers)):
            return True
        return self.source.clone and not is_url(collection)

    @cached_property
    def _watcher(self) -> RowWatcher:
        if self.database is None:
            raise ValueError("a SELECT needs the key database")
        return RowWatcher(self.database)

    @cached_property
    def template(self) -> WorldDatabase | None:
        address = self.source.database
        return WorldDatabase.at(with_environment(address), self.directory) if address else None

    @cached_property
    def database(self) -> WorldDatabase | None:
        if self.template is None or not self.source.clone:
            return self.template
        if self.source.in_place and self.template.is_file and self.copy:
            return WorldDatabase(self.template.url.set(database=str(self.copy.path_of(self._database_file))))
        return self.template.sibling(self.name, self.home)

    @cached_property
    def copy(self) -> PrivateCopy | None:
        """Where the agent runs, if it is to find its state where it always does."""
        if not (self.source.is_copied_in_place and self.project):
            return None
        originals, addresses = [self._folder] if self.source.folder else [], {}
        if self.source.in_place and self.template and self.template.is_file:
            originals.append(self._database_file)
        elif self.source.in_place and (variable := VARIABLE.fullmatch(self.source.database or "")):
            addresses[variable[1]] = UP_TO_ITS_NAME.sub(rf"\1/{self.name}", with_environment(variable[0]))
        return PrivateCopy(self.name, self.project.resolve(), originals, addresses)

    @property
    def _folder(self) -> Path:
        return (self.directory / (self.source.folder or "")).resolve()

    @property
    def _database_file(self) -> Path:
        assert self.template is not None
        return Path(self.template.name).resolve()

    @property
    def facts(self) -> Row:
        """What `$run` holds."""
        database = {"database": self.database.name, "database_url": self.database.address} if self.database else {}
        return {"id": self.name, **database}

    async def set_up(self) -> Snapshot:
        try:
            await asyncio.to_thread(self._make_copies)
            await self._command(self.source.setup)
            snapshot = self._snapshot("initial", await self._read(), 1)
        except UNREADABLE as error:
            raise Halt(EndCause.HARNESS, f"cannot set up the world's source: {_why(error)}") from None
        self._at_the_start = self._last_seen = snapshot.state
        return snapshot.model_copy(update={"shared": self.shared or None})

    def _make_copies(self) -> None:
        if self.source.folder and not self._folder.is_dir():
            raise OSError(f"there is no folder {self._folder}")
        if self.copy:
            self.copy.make()
        if self.source.clone and self.template and self.database:
            self.database.copy_from(self.template)
        if self.copy:
            self.copy.keep_spare()

    async def require_originals_untouched(self) -> None:
        if self.copy is None:
            return
        if how := await asyncio.to_thread(self.copy.trespass, self.home):
            raise OriginalReached(how)
        if self.copy.addresses and self.template and self._at_the_start and not self.source.setup:
            readings = await asyncio.to_thread(RowWatcher(self.template).read, self._queries, in_full=True)
            if changes_from(self._at_the_start, {name: reading.rows for name, reading in readings.items()}):
                raise OriginalReached(f"the database {self.template.name} itself has changed during the run")

    async def changes_since(self, known: State) -> tuple[Change, ...] | None:
        is_up_to_date, self._last_seen = known == self._last_seen, None
        try:
            fetched, selected = await self._fetch(), await self._select(in_full=False)
        except UNREADABLE:
            return None
        changes = changes_from(known, fetched)
        for name, reading in selected.items():
            changes += tuple(reading.changes(name)) if is_up_to_date else changes_from(known, {name: reading.rows})
        self._last_seen = changed(known, changes)
        # A server's whole database is read again only where a write has not shown in the copy.
        if self.copy and (self.copy.originals or not changes):
            await self.require_originals_untouched()
        return changes

    async def settle(self, holds: Callable[[State], bool]) -> Snapshot:
        """Read until two readings agree and show the outcome, or until the deadline."""
        clock, attempts, previous = RunClock(virtual=False), 0, None
        while True:
            attempts += 1
            # A slow reading may show the state as it was when it began, so the last must begin after the deadline.
            is_last = clock.time() >= self.source.settle
            try:
                state = await self._read()
            except UNREADABLE as error:
                if clock.time() >= self.source.settle:
                    return Snapshot(when="final", source=self._label, attempts=attempts, error=_why(error))
            else:
                if (state == previous and _surely(holds, state)) or is_last:
                    return self._snapshot("final", state, attempts)
                previous = state
            await asyncio.sleep(POLL)

    async def clean_up(self) -> None:
        try:
            await self._command(self.source.cleanup)
        finally:
            await self.discard_copies()

    async def discard_copies(self) -> None:
        try:
            if self.source.clone and self.database:
                await asyncio.to_thread(self.database.drop)
        finally:
            if self.copy:
                await asyncio.to_thread(self.copy.remove)

    @property
    def _label(self) -> str:
        return self.database.backend if self.database else "folder" if self.source.folder else "http"

    def _snapshot(self, when: Literal["initial", "final"], state: dict[str, list[Row]], attempts: int) -> Snapshot:
        return Snapshot(when=when, source=self._label, revision=digest(state)[:12], attempts=attempts, state=state)

    async def _read(self) -> dict[str, list[Row]]:
        self._last_seen = None
        fetched, selected = await self._fetch(), await self._select(in_full=True)
        return fetched | {name: reading.rows for name, reading in selected.items()}

    async def _fetch(self) -> dict[str, list[Row]]:
        scope, state = {"run": self.facts}, {}
        for name, url in self.source.collections.items():
            if is_url(url):
                headers = fill(each_with_environment(self.source.headers), scope)
                async with awake_timeout(READ_TIMEOUT):
                    response = await self.http.get(filled_url(url, scope), headers=headers)
                state[name] = response.raise_for_status().json()
        if self.source.folder and self.copy:
            state[FILES] = await asyncio.to_thread(file_rows, self.copy.path_of(self._folder))
        return COLLECTIONS.validate_python(state)

    @property
    def _queries(self) -> dict[str, str]:
        queries = {name: sql for name, sql in self.source.collections.items() if not is_url(sql)}
        return dict(fill(queries, {"run": self.facts}))

    async def _select(self, *, in_full: bool) -> dict[str, RowReading]:
        if not self._queries:
            return {}
        async with awake_timeout(READ_TIMEOUT):
            return await asyncio.to_thread(self._watcher.read, self._queries, in_full=in_full)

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
