"""The connection over which a `python:` agent's process is asked for its state."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ...common.runtime.timeouts import awake_timeout

LARGEST_STATE = 2**27
LONGEST_READING = 30


class StateChannel:
    """The harness's end. `agent.state_reader` answers at the other."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, theirs: socket.socket) -> None:
        self._reader, self._writer = reader, writer
        self.theirs = theirs
        """For the agent's process to inherit. Close it here once that has started, so that its exit is noticed."""
        self._asked = 0
        self._lock = asyncio.Lock()

    async def read(self) -> dict[str, Any]:
        """Returns what the state's function returns now, or raises `OSError` or `ValueError`."""
        async with self._lock:
            try:
                async with awake_timeout(LONGEST_READING):
                    reading = await self._next_reading()
            except TimeoutError:
                raise OSError(f"it did not return in {LONGEST_READING} s") from None
        if "error" in reading:
            raise ValueError(reading["error"])
        return dict(reading["state"])

    async def _next_reading(self) -> dict[str, Any]:
        self._asked += 1
        self._writer.write(b"%d\n" % self._asked)
        while line := await self._reader.readline():
            reading: dict[str, Any] = json.loads(line)
            # A reading that was given up may still be answered.
            if reading["number"] == self._asked:
                return reading
        raise OSError("the agent's process has ended")


@asynccontextmanager
async def state_channel() -> AsyncIterator[StateChannel]:
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_connection(sock=ours, limit=LARGEST_STATE)
        try:
            yield StateChannel(reader, writer, theirs)
        finally:
            writer.transport.abort()
