"""This program imports a `python:` agent's libraries, and forks a process for each run.

Its argument is the descriptor of a socket. Each byte there brings a new connection and a run's descriptors. On that
connection it reads a `Fork`, and answers `Unfit`, or `Started` and later `Exited`. It runs none of the user's code, and
exits once the socket is closed and its runs have ended.
"""

import ctypes
import fcntl
import gc
import os
import runpy
import select
import signal
import socket
import sys
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from .messages import Exited, Fork, Message, Started, Unfit, decode, encode
from .needs import is_library, modules_after
from .watch import ImportWatch

MOST_DESCRIPTORS = 16
GUARD = Path(__file__).parents[1] / "guard"
_getenv = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))


class ForkServerLoop:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._watch = ImportWatch()
        self._runs: dict[int, socket.socket] = {}
        self._exits, self._signalled = socket.socketpair()
        self._signalled.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signalled.fileno(), warn_on_full_buffer=False)

    def serve(self) -> None:
        """Returns only in a run's process."""
        listening = [self._control, self._exits]
        while self._runs or self._control in listening:
            poll = select.poll()
            for each in listening:
                poll.register(each, select.POLLIN)
            for connection in self._runs.values():
                poll.register(connection, select.POLLHUP)
            ready = dict(poll.poll())
            self._end_abandoned_runs(ready)
            if self._exits.fileno() in ready:
                self._exits.recv(4096)
                self._report_exits()
            if self._control.fileno() not in ready:
                continue
            _, descriptors, _, _ = socket.recv_fds(self._control, 1, MOST_DESCRIPTORS)
            if not descriptors:
                listening.remove(self._control)
            elif self._answer(socket.socket(fileno=descriptors[0]), descriptors[1:]):
                return
        os._exit(0)

    def _answer(self, connection: socket.socket, descriptors: list[int]) -> bool:
        """Returns whether this is now a run's process."""
        with connection.makefile("rb") as reader:
            line = reader.readline()
        # A run that was cancelled may have sent only a part.
        request = decode(line) if line.endswith(b"\n") else None
        is_outdated = self._watch.stamps.have_changed()
        if isinstance(request, Fork) and not is_outdated:
            self._watch.load(request.needs, request.variables)
        if not isinstance(request, Fork) or is_outdated or self._watch.unfit:
            _tell(connection, Unfit(self._watch.unfit))
            connection.close()
        else:
            # The collector would write to every object, and so make each run copy all of this memory.
            gc.freeze()
            pid = os.fork()
            if pid == 0:
                _announce(connection)
                self._become_a_run(request, descriptors)
                return True
            self._runs[pid] = connection
        for descriptor in descriptors:
            os.close(descriptor)
        return False

    def _end_abandoned_runs(self, hung_up: Container[int]) -> None:
        """A worker that was killed cannot end its runs, and one that hangs would keep this server alive too."""
        for pid, connection in list(self._runs.items()):
            if connection.fileno() in hung_up:
                os.kill(pid, signal.SIGKILL)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                self._runs.pop(pid).close()

    def _report_exits(self) -> None:
        while self._runs:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            with self._runs.pop(pid) as connection:
                _tell(connection, Exited(os.waitstatus_to_exitcode(status)))

    def _become_a_run(self, request: Fork, descriptors: list[int]) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in (self._control, self._exits, self._signalled, *self._runs.values()):
            each.close()
        _renumber(descriptors, request.descriptors)
        before = _start_of_search_path()
        os.chdir(request.directory)
        for name, value in request.variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                _set_everywhere(name, value)
        after = _start_of_search_path()
        if after != before:
            sys.path[:] = after + [entry for entry in sys.path if entry not in before]
        if str(GUARD) in after:
            runpy.run_path(str(GUARD / "sitecustomize.py"))["guard_the_originals"]()
            sys.path.remove(str(GUARD))
        self._watch.renew()
        gc.enable()


def _announce(connection: socket.socket) -> None:
    """A run's process says so itself, once it leads a group that can be killed. It ends if nobody waits for it now."""
    os.setsid()
    try:
        connection.sendall(encode(Started(os.getpid())).encode())
    except OSError:
        os._exit(1)
    connection.close()


def _tell(connection: socket.socket, message: Message) -> None:
    with suppress(OSError):
        connection.sendall(encode(message).encode())


def _renumber(descriptors: list[int], numbers: list[int]) -> None:
    """They are first moved out of the way, since one may have the number that another is to get."""
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def _start_of_search_path() -> list[str]:
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [str(Path.cwd()), *map(os.path.abspath, named)]


def _set_everywhere(name: str, value: str) -> None:
    """Sets a variable, also in the copy that /proc shows if it fits there. A run's strays are found by that copy."""
    encoded = os.fsencode(value)
    if encoded and len(encoded) == len(os.environb.get(os.fsencode(name), b"")):
        ctypes.memmove(_getenv(os.fsencode(name)), encoded, len(encoded))
    os.environ[name] = value


def _started_with_other_code() -> bool:
    """Whether the user's code has run before any watch, or a thread has been started, as by a `sitecustomize`."""
    for name, spec in modules_after(0):
        # Debian's Python comes with a `sitecustomize` of its own.
        is_pythons_own = Path(spec.origin or "").parent == Path(os.__file__).parent
        if not is_library(spec) or (name in ("sitecustomize", "usercustomize") and not is_pythons_own):
            return True
    return len(list(Path("/proc/self/task").iterdir())) > 1


if __name__ == "__main__":
    if _started_with_other_code():
        sys.exit("this interpreter runs other code as it starts")
    # Imports leave little garbage, and looking for it takes a fifth of their time.
    gc.disable()
    ForkServerLoop(socket.socket(fileno=int(sys.argv.pop(1)))).serve()
    modules_known = len(sys.modules)
    from .. import host

    host.serve(modules_known)
