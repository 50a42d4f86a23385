"""State that lives in a `python:` agent's process. It begins and ends with that, so each run has its own."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

from ...common.values import Row, State, brief, well_formed
from ...evidence.events import EndCause, Snapshot
from ...gateway.journal import Journal
from ...gateway.refusal import Halt
from ...scenarios.python_tools.workspace import as_rows
from ..run.world.real_state import UNREADABLE, RealState
from .state_channel import StateChannel

NOT_STARTED = "the agent's process did not start"


@dataclass
class ProcessState(RealState):
    """Reads the state through the source's `python` function, for as long as the agent's process lives."""

    _channel: StateChannel | None = field(default=None, init=False)
    _final: Snapshot | None = field(default=None, init=False)

    @asynccontextmanager
    async def followed(self, channel: StateChannel, journal: Journal) -> AsyncIterator[None]:
        """Journals the state of an agent that has just been loaded, and reads it again before the agent is ended."""
        self._channel, self._final = channel, None
        try:
            with journal.clock.stopped():
                journal.append(self._snapshot("initial", await self._read(), 1))
        except UNREADABLE as error:
            raise Halt(EndCause.HARNESS, self._cannot_read(error)) from None
        try:
            yield
        finally:
            try:
                with journal.clock.stopped():
                    self._final = self._snapshot("final", await self._read(), 1)
            except UNREADABLE as error:
                self._final = Snapshot(when="final", source=self._label, error=self._cannot_read(error))
            self._channel = None

    async def settle(self, holds: Callable[[State], bool]) -> Snapshot:
        """Nothing can land late, since the process has ended."""
        return self._final or Snapshot(when="final", source=self._label, error=NOT_STARTED)

    @cached_property
    def copy(self) -> None:
        return None

    @property
    def _label(self) -> str:
        return "python"

    def _cannot_read(self, error: Exception) -> str:
        return f"cannot read the state through {self.source.python}: {brief(str(error), 300)}"

    async def _fetch(self) -> dict[str, list[Row]]:
        if self._channel is None:
            raise OSError(NOT_STARTED)
        state = well_formed(await self._channel.read())
        if missing := [name for name in self.source.holds if name not in state]:
            raise ValueError(f"it returned no collection named {missing[0]}")
        return {name: as_rows(state[name]) for name in self.source.holds or state}
