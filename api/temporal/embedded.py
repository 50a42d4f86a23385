"""The embedded Temporal server. Commands share one, and the last to let go of its lease stops it."""

import fcntl
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from filelock import FileLock

from ...common.errors import BadInput
from .install import temporal_cli

LOOPBACK = "127.0.0.1"
STARTUP = 60.0
START_TRIES = 4
"""The server binds about ten ports some time after they were found free, and exits if one has been taken since."""
PRAGMAS = ("journal_mode=WAL", "synchronous=NORMAL")
SETTINGS = ("system.enableActivityEagerExecution=true",)
SEARCH_ATTRIBUTES = ("SeatrialProject", "SeatrialAgent", "SeatrialRoute")
RUNTIME = {"GOGC": "400"}
"""With less frequent collections, the server takes about a seventh less processor time."""


@dataclass(frozen=True)
class EmbeddedServer:
    """The process and ports of an embedded Temporal server."""

    pid: int
    port: int
    ui_port: int | None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def process(self) -> psutil.Process | None:
        """The server's process, or None where it is gone or its id has passed to another."""
        with suppress(psutil.Error):
            if {"start-dev", str(self.port)} <= set((process := psutil.Process(self.pid)).cmdline()):
                return process
        return None

    def stop(self) -> None:
        """Kills the server. Its database is safe against a kill, and a graceful stop takes seconds."""
        if process := self.process:
            with suppress(psutil.Error):
                process.kill()
            while self.process:
                time.sleep(0.005)


def running(home: Path) -> EmbeddedServer | None:
    with suppress(OSError, ValueError):
        if (server := EmbeddedServer(**json.loads((home / "temporal" / "server.json").read_text()))).process:
            return server
    return None


def is_up(home: Path) -> bool:
    """Whether connecting would find a server, rather than start one."""
    return _has_cluster() or running(home) is not None


def leased_if_needed(home: Path, *, ui: bool = False) -> AbstractContextManager[EmbeddedServer | None]:
    return nullcontext() if _has_cluster() else _leased(home, ui)


def _has_cluster() -> bool:
    return bool(os.environ.get("TEMPORAL_ADDRESS") or os.environ.get("TEMPORAL_PROFILE"))


@contextmanager
def _leased(home: Path, ui: bool) -> Iterator[EmbeddedServer]:
    folder = home / "temporal"
    folder.mkdir(exist_ok=True)
    with (folder / "lease").open("w") as lease:
        try:
            with FileLock(folder / "start.lock"):
                fcntl.flock(lease, fcntl.LOCK_SH)
                if (server := running(home)) is None or not _answers(server, within=10):
                    server = _start(folder, server, ui)
            yield server
        finally:
            with FileLock(folder / "start.lock"), suppress(BlockingIOError):
                fcntl.flock(lease, fcntl.LOCK_UN)
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if last := running(home):
                    last.stop()
                fcntl.flock(lease, fcntl.LOCK_UN)


def _start(folder: Path, stale: EmbeddedServer | None, ui: bool) -> EmbeddedServer:
    if stale:
        stale.stop()
    for _ in range(START_TRIES):
        if _answers(server := _launch(folder, ui), within=STARTUP):
            (folder / "made").touch()
            return server
        if server.process:
            break
    raise BadInput(f"the embedded Temporal server did not start: {(folder / 'server.log').read_text()[-500:].strip()}")


def _launch(folder: Path, ui: bool) -> EmbeddedServer:
    # The dev server cannot open a database whose creation was cut off.
    if not (folder / "made").exists():
        for file in folder.glob("temporal.db*"):
            file.unlink()
    port, ui_port = free_port(), free_port() if ui else None
    command = [
        *(temporal_cli(), "server", "start-dev", "--ip", LOOPBACK, "--port", str(port), "--log-level", "error"),
        *("--db-filename", str(folder / "temporal.db"), f"--ui-port={ui_port}" if ui else "--headless"),
        *(f"--sqlite-pragma={pragma}" for pragma in PRAGMAS),
        *(f"--dynamic-config-value={setting}" for setting in SETTINGS),
        *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
    ]
    with (folder / "server.log").open("w") as output:
        # In a session of its own, so that Ctrl-C in one terminal does not take it from the others.
        child = subprocess.Popen(
            command,
            env=RUNTIME | dict(os.environ),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=child.wait, daemon=True).start()
    server = EmbeddedServer(child.pid, port, ui_port)
    (folder / "server.json").write_text(json.dumps(asdict(server)))
    return server


def _answers(server: EmbeddedServer, within: float) -> bool:
    """Waits until the server itself greets a caller on its port, as gRPC does once it serves.

    An accepted connection is not enough: the server opens the port once to try it, and another program may hold it.
    """
    began = time.monotonic()
    while time.monotonic() - began < within and psutil.pid_exists(server.pid):
        with suppress(OSError, psutil.Error), socket.create_connection((LOOPBACK, server.port), timeout=1) as probe:
            if probe.recv(1) and _listens(server):
                return True
        time.sleep(0.01)
    return False


def _listens(server: EmbeddedServer) -> bool:
    sockets = psutil.Process(server.pid).net_connections("tcp4")
    return any(found.status == psutil.CONN_LISTEN and found.laddr.port == server.port for found in sockets)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])
