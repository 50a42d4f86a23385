"""Starts the runs of a `python:` agent as forks of servers that have imported its libraries.

An agent's first run starts cold, and says what it imported. `agent/warm/watch.py` finds what must be left to each run.
Each server has a hash seed of its own, so a scenario's trials take the servers in turn, and those are replaced.
"""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...agent.warm.messages import Exited, Fork, Needs, Started, Unfit, decode, encode
from ...agent.warm.needs import is_within
from ...common.runtime.timeouts import awake_timeout
from ...evidence.events import EndCause
from ...gateway.refusal import Halt
from .dotted_names import dotted_names
from .processes import MARK, Process, Program

SERVERS = 6
RUNS_OF_A_SERVER = 100
MOST_SETBACKS = 12
"""After so many servers in a row were spoilt or lost, all of the agent's runs start cold."""
LONGEST_WAIT = 60.0
"""For the first run to be loaded, and for a server to answer."""
IDLE = 60.0
HOST = "seatrial.agent.host"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Forked:
    """A run's process, whose exit its server reports."""

    pid: int
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def wait(self) -> int:
        try:
            line = await self.reader.readline()
        finally:
            self.writer.close()
        news = decode(line) if line else None
        if not isinstance(news, Exited):
            raise Halt(EndCause.HARNESS, "the process that started the agent's run was killed")
        return news.status


class ForkServer:
    """A running server. Once it is retired, it exits with its last run."""

    def __init__(self, control: socket.socket, process: Process) -> None:
        self.runs = 0
        self.retired = self.has_failed = False
        self.exit = asyncio.ensure_future(process.wait())
        self._control, self._process = control, process
        self._sent: set[str] = set()
        self._idle = asyncio.get_running_loop().call_later(IDLE, self.retire)

    @classmethod
    async def start(cls, program: Program, variables: Mapping[str, str]) -> "ForkServer":
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        # Python notes at its start whether a stream can seek, so the server's must be pipes as a run's are.
        empty, unused = os.pipe()
        os.close(unused)
        output, written = os.pipe()
        try:
            await asyncio.get_running_loop().connect_read_pipe(asyncio.Protocol, os.fdopen(output, "rb", 0))
            program = replace(program, command=[*program.command, str(theirs.fileno())], inherits=[theirs.fileno()])
            return cls(ours, await program.start(variables, [empty, written, written]))
        except BaseException:
            ours.close()
            raise
        finally:
            theirs.close()
            os.close(empty)
            os.close(written)

    async def fork(self, request: Fork, descriptors: Sequence[int]) -> Forked | Unfit | None:
        """Returns None if the server is lost."""
        self.runs += 1
        self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(IDLE, self.retire)
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno(), *descriptors])
            needs = self._unsent(request.needs)
            reader, writer = await asyncio.open_connection(sock=ours, limit=2**22)
        except OSError:
            ours.close()
            return None
        answer = None
        try:
            writer.write(encode(replace(request, needs=needs)).encode())
            async with awake_timeout(LONGEST_WAIT):
                line = await reader.readline()
            answer = decode(line) if line else None
        except TimeoutError:
            # It hangs in an import, and so would never notice that it is retired.
            await self.kill()
        except OSError:
            pass
        finally:
            if not isinstance(answer, Started):
                writer.close()
        if isinstance(answer, Started):
            return Forked(answer.pid, reader, writer)
        return answer if isinstance(answer, Unfit) else None

    def retire(self) -> None:
        self.retired = True
        self._idle.cancel()
        self._control.close()

    async def kill(self) -> None:
        self.retire()
        if not self.exit.done():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        await self.exit

    def _unsent(self, needs: Needs) -> Needs:
        libraries = [name for name in needs.libraries if name not in self._sent]
        self._sent.update(libraries)
        return replace(needs, libraries=libraries)


class WarmStarts:
    """One agent's servers, and what its runs have shown about its imports."""

    def __init__(self, server: Program, own_files: Sequence[Path]) -> None:
        self._program = server
        self._dotted_names = dotted_names(own_files)
        self._libraries = {HOST: None}
        """In the order of their imports."""
        self._own_modules: set[str] = set()
        self._set_by_the_agent: set[str] = set()
        self._of_the_run: set[str] = set()
        self._unfit: set[str] = set()
        self._servers: dict[int, ForkServer] = {}
        self._running: set[ForkServer] = set()
        self._setbacks = 0
        self._begun = self._has_learnt = self._proven = self._has_patched = False
        self._first_loaded = asyncio.Event()
        self._starting, self._proving = asyncio.Lock(), asyncio.Lock()

    def learn(self, needs: Needs) -> None:
        for name in needs.libraries:
            if self._would_hide_a_missing_import(name):
                # A server refuses to import the agent's own modules, even for a library.
                self._own_modules.add(name)
                self._leave_out(Unfit({name: "may be used by runs that do not import it"}))
            if not is_within(name, self._unfit):
                self._libraries[name] = None
        self._own_modules.update(needs.own_modules)
        self._note_varying(self._set_by_the_agent, needs.variables)
        self._has_learnt = True
        if needs.has_patched and not self._has_patched:
            logger.debug("Each run starts cold, since the agent patches a library.")
            self._has_patched = True

    def stop_waiting(self) -> None:
        """A run has been loaded, or has failed to be."""
        self._first_loaded.set()

    async def fork(
        self, turn: int, program: Program, variables: Mapping[str, str], streams: Sequence[int]
    ) -> Forked | None:
        """Returns a process that is as `program` would be with these variables, or None if it has to start cold."""
        if not self._begun:
            self._begun = True
            return None
        with suppress(TimeoutError):
            async with awake_timeout(LONGEST_WAIT):
                await self._first_loaded.wait()
        if not self._has_learnt or self._has_patched:
            return None
        moved = {name: value for name, value in program.env.items() if self._program.env.get(name) != value}
        self._note_varying(self._of_the_run, [*moved, *variables])
        # One server finds the unfit modules, before the others spend an import on that.
        async with self._proving:
            if not self._proven:
                self._proven = True
                return await self._fork(turn % SERVERS, program, variables, streams)
        return await self._fork(turn % SERVERS, program, variables, streams)

    async def close(self) -> None:
        for server in list(self._running):
            await server.kill()

    async def _fork(
        self, place: int, program: Program, variables: Mapping[str, str], streams: Sequence[int]
    ) -> Forked | None:
        # A server is told no token or key. The mark is as long as a run's, which is written over it.
        blank = dict.fromkeys(variables, "") | {MARK: "-" * len(variables[MARK])}
        environment = program.environment(variables)
        while self._setbacks < MOST_SETBACKS:
            server = await self._server(place, blank)
            # A server also serves runs that have other variables than the run for which it was started.
            varying = {name: environment.get(name) for name in self._of_the_run}
            request = Fork(self._needs(), program.directory, varying, [0, 1, 2, *program.inherits])
            answer = await server.fork(request, [*streams, *program.inherits])
            if isinstance(answer, Forked):
                self._setbacks = 0
                return answer
            if not server.has_failed:
                server.has_failed = True
                # A server that is lost, unlike a spoilt one, has shown nothing that the next could avoid.
                self._setbacks += 1 if answer else MOST_SETBACKS // 2
                server.retire()
            if answer is None:
                return None
            self._leave_out(answer)
        return None

    async def _server(self, place: int, blank: Mapping[str, str]) -> ForkServer:
        async with self._starting:
            server = self._servers.get(place)
            if server and not server.retired and not server.exit.done() and server.runs < RUNS_OF_A_SERVER:
                return server
            if server:
                server.retire()
            new = self._servers[place] = await ForkServer.start(self._program, blank)
            self._running.add(new)
            new.exit.add_done_callback(lambda _: self._running.discard(new))
            return new

    def _would_hide_a_missing_import(self, module: str) -> bool:
        """Whether the agent's code may name `package.module`, which is there neither at its start nor with the package.

        A module that comes with its package is listed before it.
        """
        is_late = self._has_learnt and module not in self._libraries
        may_be_named = self._dotted_names is None or module in self._dotted_names
        return is_late and may_be_named and module.rpartition(".")[0] in self._libraries

    def _needs(self) -> Needs:
        return Needs(list(self._libraries), sorted(self._own_modules), sorted(self._set_by_the_agent))

    def _leave_out(self, unfit: Unfit) -> None:
        for name in unfit.reasons.keys() - self._unfit:
            logger.debug("Each run imports %s for itself, since it %s.", name, unfit.reasons[name])
        self._unfit.update(unfit.reasons)
        self._libraries = {name: None for name in self._libraries if not is_within(name, self._unfit)}

    def _note_varying(self, known: set[str], variables: Sequence[str]) -> None:
        """A library that is already imported may have read a variable which is only now known to vary."""
        if not known.issuperset(variables):
            known.update(variables)
            for server in self._servers.values():
                server.retire()


@dataclass(frozen=True)
class WarmProgram:
    """Starts one run's process as a fork if it can, and else as `cold`."""

    cold: Program
    starts: WarmStarts
    turn: int

    async def start(self, variables: Mapping[str, str], streams: Sequence[int]) -> Process:
        forked = await self.starts.fork(self.turn, self.cold, variables, streams)
        return forked or await self.cold.start(variables, streams)
