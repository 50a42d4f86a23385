"""Tells which of Python's audit events, and which calls on an open connection, act on the outside."""

import io
import os
import re
import socket
import stat
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from ..enums import StrEnum


class Outside(StrEnum):
    """The kinds of thing that code can act on. Only these words are stored, since an address may hold a secret."""

    NETWORK = "the network"
    MAIL = "mail"
    PROGRAM = "another program"
    DATABASE = "a database"
    FILE = "a file"
    APPENDED_FILE = "the end of a file"
    LOG = "a file that may be a log"
    BACKGROUND = "work that outlasted the call"


class Act(NamedTuple):
    """One thing that code was about to act on."""

    kind: Outside
    target: str = ""
    """A real path or HOST:PORT, where that is known."""


BEYOND_REFUSAL = {Outside.MAIL, Outside.FILE, Outside.APPENDED_FILE, Outside.BACKGROUND}
"""A server or a database may have refused what it was asked, but an error takes none of these acts back."""
WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
LOG_NAME = re.compile(r"(^|[\W_])logs?([\W_]|$)", re.IGNORECASE)
HOUSEKEEPERS = ("importlib._bootstrap", "logging", "loguru", "tempfile")
"""The files that these modules write are caches, logs and scratch space."""
SENDING = frozenset({"send", "sendall", "sendfile", "write", "writelines"})
QUERYING = frozenset({"execute", "executemany", "executescript", "callproc"})
METHODS = SENDING | QUERYING


def act_of_method(receiver: Any, method: str) -> Act | None:
    """Returns what a call does on a socket, a file or a database that is already open. Python audits none of these."""
    if method in QUERYING:
        return _query(receiver)
    if isinstance(receiver, socket.socket):
        return _sent_to_peer(receiver)
    if isinstance(receiver, io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom | io.FileIO):
        return _written(receiver)
    return None


def _query(receiver: Any) -> Act | None:
    """Knows a driver's cursor or connection by the methods that Python's database API gives it."""
    kind = type(receiver)
    if not (hasattr(kind, "fetchone") or (hasattr(kind, "cursor") and hasattr(kind, "commit"))):
        return None
    sqlite = sys.modules.get("sqlite3")
    if sqlite is None or not isinstance(receiver, sqlite.Connection | sqlite.Cursor):
        return Act(Outside.DATABASE)
    try:
        cursor = sqlite.Cursor(getattr(receiver, "connection", receiver))
        file = cursor.execute("PRAGMA database_list").fetchall()[0][2]
    except sqlite.Error:
        return None  # The connection is unusable, so the call will fail too.
    return Act(Outside.DATABASE, _real_path(file) if file else ":memory:")


def _sent_to_peer(connection: socket.socket) -> Act | None:
    try:
        peer = connection.getpeername()
    except OSError:
        return None
    # A peer with no name is the other half of a pair, such as the one that wakes an event loop.
    return _network(peer) if peer else None


def _written(file: Any) -> Act | None:
    name = getattr(file, "name", None)
    if not isinstance(name, str) or not os.path.isfile(name):  # noqa: PTH113
        return None
    return _file(name, appends="a" in getattr(file, "mode", ""))


def _network(address: Any) -> Act:
    if isinstance(address, tuple):
        return Act(Outside.NETWORK, f"{address[0]}:{address[1]}")
    return Act(Outside.NETWORK, str(address))


def _opened(path: Any, mode: str | None, flags: int) -> Act | None:
    if not flags & WRITING or isinstance(path, int) or _is_a_device(path):
        return None
    return _file(path, appends=bool(flags & os.O_APPEND))


def _is_a_device(path: Any) -> bool:
    try:
        return os.fsdecode(path) in ("/dev/stdout", "/dev/stderr") or stat.S_ISCHR(os.stat(path).st_mode)  # noqa: PTH116
    except (OSError, ValueError):
        return False


def _file(path: Any, *, appends: bool = False) -> Act | None:
    if isinstance(path, int) or is_called_by(HOUSEKEEPERS):
        return None
    target = _real_path(path)
    if not appends:
        return Act(Outside.FILE, target)
    is_named_as_a_log = LOG_NAME.search(target.rpartition(os.sep)[2])
    return Act(Outside.LOG if is_named_as_a_log else Outside.APPENDED_FILE, target)


def _connected_to_sqlite(database: Any) -> Act | None:
    name = os.fsdecode(database)
    path, _, options = name.removeprefix("file:").partition("?") if name.startswith("file:") else (name, "", "")
    if path in ("", ":memory:") or "mode=ro" in options:
        return None
    return Act(Outside.DATABASE, _real_path(path))


def _real_path(path: Any) -> str:
    return os.path.realpath(os.fsdecode(path))


def is_called_by(modules: tuple[str, ...]) -> bool:
    """Returns whether the library code that is running now, since the user's code last called it, is one of these."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package in modules or module.removesuffix("_external") in modules:
            return True
        if package not in sys.stdlib_module_names and not module.startswith(__package__):
            return False
        frame = frame.f_back
    return False


def _program(*_: Any) -> Act | None:
    # These modules run programs only to learn about the machine.
    return None if is_called_by(("platform", "uuid")) else Act(Outside.PROGRAM)


EVENTS: dict[str, Callable[..., Act | None]] = {
    "open": _opened,
    "os.remove": lambda path, *_: _file(path),
    "os.rmdir": lambda path, *_: _file(path),
    "os.truncate": lambda path, *_: _file(path),
    "os.rename": lambda source, target, *_: _file(target),
    "os.link": lambda source, target, *_: _file(target),
    "os.symlink": lambda source, target, *_: _file(target),
    "socket.connect": lambda connection, address: _network(address),
    "socket.sendto": lambda connection, address: _network(address),
    "socket.sendmsg": lambda connection, address: _network(address) if address else _sent_to_peer(connection),
    "http.client.send": lambda client, data: _sent_to_peer(client.sock),
    "smtplib.connect": lambda *_: Act(Outside.MAIL),
    "smtplib.send": lambda *_: Act(Outside.MAIL),
    "sqlite3.connect": _connected_to_sqlite,
    "subprocess.Popen": _program,
    "os.system": _program,
    "os.exec": _program,
    "os.fork": _program,
    "os.posix_spawn": _program,
}
"""For each audit event that can act on the outside, what reads its arguments."""
