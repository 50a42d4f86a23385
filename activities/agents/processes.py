"""Programs that a run starts. Their output is bounded, and nothing of them outlives the run."""

import asyncio
import os
import re
import secrets
import signal
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

import psutil

from ...common.runtime.timeouts import awake_timeout
from ...common.values import last_lines
from ...evidence.events import EndCause
from ...gateway.refusal import Halt

MAX_OUTPUT = 2**20
KEPT_LOGS = 256 * 1024
MARK = "SEATRIAL_PROCESS"
HARNESS_ONLY = re.compile(
    r"SEATRIAL_(KEY|NEW_KEY|DATABASE_URL|TOKEN|OUTCOME_TOKEN|CLIENT_SECRET)|TEMPORAL_\w+|OTEL_\w*HEADERS"
)
"""The variables that no program of a run inherits."""
NOT_FOR_AGENTS = re.compile(rf"{HARNESS_ONLY.pattern}|PG[A-Z]+")
"""PostgreSQL's variables may open the store. A world's own `setup` command keeps them."""


class Tail:
    """The end of what some programs printed."""

    def __init__(self) -> None:
        self._data, self._cut = bytearray(), False

    def write(self, data: bytes | bytearray) -> None:
        self._data += data
        self._cut = self._cut or len(self._data) > KEPT_LOGS
        del self._data[:-KEPT_LOGS]

    @property
    def text(self) -> str:
        """A word that lost its beginning is left out, as it may be part of a secret."""
        text = self._data.decode(errors="replace")
        return re.sub(r"^\S*", "[earlier output is left out]", text) if self._cut else text


class Process(Protocol):
    @property
    def pid(self) -> int: ...

    async def wait(self) -> int: ...


class Startable(Protocol):
    async def start(self, variables: Mapping[str, str], streams: Sequence[int]) -> Process: ...


@dataclass(frozen=True)
class Program:
    """A command that is started afresh each time."""

    command: Sequence[str]
    directory: str
    env: Mapping[str, str] = field(default_factory=dict)
    withheld: re.Pattern[str] = HARNESS_ONLY
    inherits: Sequence[int] = ()
    """Further descriptors that it gets."""

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not self.withheld.fullmatch(name)}
        return {**inherited, **self.env, **variables}

    async def start(self, variables: Mapping[str, str], streams: Sequence[int]) -> Process:
        """Starts it in a session of its own, with these further variables and these three standard streams."""
        try:
            return await asyncio.create_subprocess_exec(
                *self.command,
                cwd=self.directory,
                env=self.environment(variables),
                start_new_session=True,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                pass_fds=self.inherits,
            )
        except OSError as error:
            problem = f"cannot start {self.command[0]} in {self.directory}: {error.strerror}"
            raise Halt(EndCause.HARNESS, problem) from None


class PipeReader(asyncio.Protocol):
    """Hands on what arrives in a pipe, until the last writer closes it."""

    def __init__(self, receive: Callable[[bytes], None]) -> None:
        self._receive, self.closed = receive, asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._receive(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Child:
    """A running program, with its bounded output and the end of its standard error."""

    def __init__(self, logs: Tail) -> None:
        self.output, self.errors, self._logs = bytearray(), Tail(), logs
        self.status: int | None = None
        self._changed = asyncio.Event()
        self._readers: list[PipeReader] = []

    async def start(self, program: Startable, variables: Mapping[str, str], stack: ExitStack, *, loud: bool) -> Process:
        """Connects the pipes, which `stack` then closes, and starts the program."""
        loop = asyncio.get_running_loop()
        with ExitStack() as theirs:
            (stdin, ours), *outputs = os.pipe(), os.pipe(), os.pipe()
            streams = [stdin, *(written for _, written in outputs)]
            for stream in streams:
                theirs.callback(os.close, stream)
            self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(ours, "wb", 0))
            stack.callback(self._close_stdin)
            for (read, _), receive in zip(outputs, (self._on_output, self._on_errors), strict=True):
                transport, reader = await loop.connect_read_pipe(partial(PipeReader, receive), os.fdopen(read, "rb", 0))
                self._readers.append(reader)
                stack.callback(transport.close)
            process = await program.start(variables, [*streams[:2], 2] if loud else streams)
        self._exit = asyncio.ensure_future(process.wait())
        self._exit.add_done_callback(lambda _: self._changed.set())
        return process

    def send(self, text: str, *, last: bool) -> None:
        self._stdin.write(text.encode())
        if last:
            self._stdin.write_eof()

    async def read(self, *, line: bool) -> str | None:
        """Returns the next line, or all that the process writes before it exits, or None if it fails first."""
        while not (self._exit.done() or (line and b"\n" in self.output) or len(self.output) > MAX_OUTPUT):
            await self._changed.wait()
            self._changed.clear()
        if self._exit.done():
            self.status = self._exit.result()
            await self.drained()
        if len(self.output) > MAX_OUTPUT:
            raise Halt(EndCause.AGENT_CRASH, f"it wrote more than the limit of {MAX_OUTPUT // 2**20} MB as its answer")
        if b"\n" not in self.output if line else self.status:
            return None
        text, _, self.output = self.output.partition(b"\n") if line else (self.output, bytearray(), bytearray())
        return text.decode(errors="replace")

    async def drained(self) -> None:
        """Waits for its exit and the last of its output. A child that it left behind may hold the pipes for ever."""
        with suppress(TimeoutError):
            async with awake_timeout(0.5):
                for reader in self._readers:
                    await reader.closed.wait()
                await asyncio.wait([self._exit])

    @property
    def failure(self) -> str:
        last = last_lines(self.errors.text)
        return f"exited with status {self.status}" + (f": {last}" if last else "")

    def _close_stdin(self) -> None:
        if not self._stdin.is_closing() or self._stdin.get_write_buffer_size():
            self._stdin.abort()

    def _on_output(self, data: bytes) -> None:
        self.output += data if len(self.output) <= MAX_OUTPUT else b""
        self._changed.set()

    def _on_errors(self, data: bytes) -> None:
        self.errors.write(data)
        self._logs.write(data)


@asynccontextmanager
async def started(
    program: Startable, variables: Mapping[str, str], logs: Tail | None = None, *, loud: bool = False
) -> AsyncIterator[Child]:
    """Starts a program, and kills it on leaving. `logs` gets what it printed, but for the output that was read.

    A `loud` one writes to this process's standard error instead.
    """
    mark, older, logs = secrets.token_hex(8), set(psutil.pids()), logs or Tail()
    with ExitStack() as pipes:
        process = await (child := Child(logs)).start(program, {**variables, MARK: mark}, pipes, loud=loud)
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await asyncio.shield(asyncio.to_thread(_end_strays, mark, older))
            await child.drained()
            logs.write(child.output)


def _end_strays(mark: str, older: set[int]) -> None:
    """Kills descendants that left the process group, finding them by the mark in their environment."""
    for pid in set(psutil.pids()) - older:
        with suppress(psutil.Error, OSError):
            if _has_mark(pid, mark):
                psutil.Process(pid).kill()


def _has_mark(pid: int, mark: str) -> bool:
    if sys.platform != "linux":
        return psutil.Process(pid).environ().get(MARK) == mark
    # Each run looks at the process of every later one, and parsing their variables would take ten times as long.
    return f"{MARK}={mark}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()
