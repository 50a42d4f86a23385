"""Imports libraries in a fork server, and watches for whatever would make its runs less apart than new processes."""

import builtins
import ctypes.util
import importlib
import operator
import os
import random
import signal
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .messages import Needs
from .needs import is_installed, is_library, is_library_file, is_within, modules_after
from .redraw import Redraws
from .stamps import Stamps

WRITES = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
EFFECTS = frozenset(
    ("os.chdir", "os.putenv", "os.unsetenv", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate")
) | frozenset(("os.fork", "os.system", "os.posix_spawn", "subprocess.Popen", "socket.connect", "sqlite3.connect"))
"""The audit events of what a library has to do in each run, and must not do in the server."""
SYSTEM_FILES = ("/etc/", "/usr/share/", "/usr/lib/", "/sys/")
METADATA = (".egg-info/", ".dist-info/")
SEEDING = ("seed", "setstate")
DRAWING = [name for name in random.__all__ if name.islower() and name not in SEEDING]
SOURCES: dict[str, list[tuple[object, str]]] = {
    "draws a random number or an id": [(os, "urandom"), (os, "getrandom"), (random, "_urandom"), (uuid, "uuid1")],
    "draws from the global generator": [(random, name) for name in DRAWING],
    "reads the process's id": [(os, "getpid")],
    "reads the time": [(time, "time"), (time, "time_ns")],
}


class Noted:
    """Stands in for a built-in function. Like that, and unlike a function in Python, it does not become a method."""

    def __init__(self, function: Callable[..., Any], note: Callable[[], None]) -> None:
        self.__wrapped__ = function
        self.__name__ = self.__qualname__ = function.__name__
        self._note = note

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._note()
        return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of it is the function itself."""
        return operator.getitem, ([self.__wrapped__], 0)


class ImportWatch:
    """A server's one watch. Once `unfit` holds a module, the process is spoilt and must not be forked."""

    def __init__(self) -> None:
        self.unfit: dict[str, str] = {}
        """Each module that cannot be shared, with the reason."""
        self.stamps = Stamps()
        """The folders that libraries are installed in, and each of their files that was imported or read."""
        for folder in sys.path:
            if is_installed(f"{folder}/"):
                self.stamps.add(folder)
        self._importing: str | None = None
        self._own: set[str] = set()
        self._set_by_the_agent: set[str] = set()
        self._of_the_run: set[str] = set()
        self._unseeded: list[tuple[random.Random, object]] = []
        self._redraws = Redraws(partial(self._note, "keeps or uses something that was drawn or read at an import"))
        sys.addaudithook(self._on_audit_event)

    def load(self, needs: Needs, of_the_run: Iterable[str]) -> None:
        """Imports the libraries. `of_the_run` names the variables that each run is started with."""
        self._own.update(needs.own_modules)
        self._set_by_the_agent.update(needs.variables)
        self._of_the_run.update(of_the_run)
        if not needs.libraries:
            return
        with self._watching():
            for library in needs.libraries:
                parts = library.split(".")
                for length in range(1, len(parts) + 1):
                    name = ".".join(parts[:length])
                    if name not in sys.modules and name not in self.unfit:
                        self._import(name)
                    if name in self.unfit:
                        break

    def renew(self) -> None:
        """Gives a run its own constants, and its own numbers from each generator that was made without a seed."""
        # Python itself reseeds the global one.
        for generator, _ in self._unseeded:
            random.Random.seed(generator)
        self._redraws.redraw()

    def find_spec(self, name: str, *_: object) -> None:
        """As the first of Python's finders, this keeps the user's code from running in the server."""
        if name in self._own:
            self._refuse(f"imports {name}, which is the agent's own")

    def _import(self, name: str) -> None:
        known, held = len(sys.modules), _held()
        self._importing = name
        try:
            importlib.import_module(name)
        except BaseException as error:
            self._note(f"raises {type(error).__name__}")
        self._redraws.check([sys.modules[each] for each, _ in modules_after(known)])
        self._importing = None
        for _, spec in modules_after(known):
            if spec.origin and is_installed(spec.origin):
                self.stamps.add(spec.origin)
        if _held() != held:
            self.unfit.setdefault(name, "keeps a thread, a file, a socket, shared memory or a reaper of children")
        if not all(is_library(spec) for _, spec in modules_after(known)):
            self.unfit.setdefault(name, "imports a module that is the agent's own")
        states = [(generator, random.Random.getstate(generator)) for generator, _ in self._unseeded]
        if states != self._unseeded:
            self.unfit.setdefault(name, "draws from a generator")
            self._unseeded = list(states)

    def _note(self, reason: str) -> None:
        if self._importing:
            self.unfit.setdefault(self._importing, reason)

    def _note_dependence(self, name: str, module: object, taken: Iterable[str]) -> None:
        """Finds in a spoilt server the modules that would otherwise spoil the next, and then the one after that."""
        # A package may hand out, without importing it again, what one of its modules has defined.
        homes = [str(getattr(getattr(module, each, None), "__module__", f"{name}.{each}")) for each in taken]
        for each in (name, *homes):
            if is_within(each, self.unfit):
                self._note(f"imports {each}")

    def _note_source(self, reason: str) -> None:
        # `logging` notes when it was imported, only to say how much later a line was logged.
        if self._importing is None or sys._getframe(2).f_globals.get("__name__") == "logging":
            return
        if not self._redraws.takes_this_draw():
            self._note(reason)

    def _refuse(self, reason: str) -> None:
        self._note(reason)
        raise PermissionError(f"a fork server imports no library that {reason}")

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._importing is None:
            return
        if event in EFFECTS:
            self._refuse(f"calls {event}")
        if event == "open" and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            if path == os.devnull:
                return
            if arguments[2] & WRITES:
                self._refuse(f"writes to {path}")
            if not _is_the_same_in_every_run(path):
                self._note(f"reads {path}")
            elif is_installed(path) and "/__pycache__/" not in path:
                self.stamps.add(path)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        get_variable, seed, import_ = type(os.environ).__getitem__, random.Random.seed, builtins.__import__
        list_variables, find_library = type(os.environ).__iter__, ctypes.util.find_library

        def noted_variable(environment: Any, name: Any) -> Any:
            variable = os.fsdecode(name)
            if variable in self._set_by_the_agent:
                self._note(f"reads {variable}")
            elif variable in self._of_the_run:
                self._note_source(f"reads {variable}")
            return get_variable(environment, name)

        def noted_listing(environment: Any) -> Any:
            if self._set_by_the_agent:
                self._note("lists the variables, some of which the agent sets")
            return list_variables(environment)

        def noted_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed(generator, a, version)
            if a is not None:
                self._note("seeds a generator")
            elif self._importing:
                self._unseeded.append((generator, random.Random.getstate(generator)))

        def noted_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            module = import_(name, globals, locals, fromlist, level)
            if self.unfit:
                self._note_dependence(getattr(module, "__name__", name) if fromlist else name, module, fromlist or ())
            return module

        def unwatched_search(name: str) -> str | None:
            """The search runs the system's programs, and finds the same in every run."""
            importing, self._importing = self._importing, None
            try:
                return find_library(name)
            finally:
                self._importing = importing

        with ExitStack() as stack:

            def replace(owner: object, name: str, value: object) -> None:
                stack.callback(_restore, owner, name, value, getattr(owner, name))
                setattr(owner, name, value)

            sources = dict(SOURCES)
            if "PWD" in self._of_the_run:
                sources["reads the working directory"] = [(os, "getcwd")]
            for reason, functions in sources.items():
                for owner, name in functions:
                    if hasattr(owner, name):
                        replace(owner, name, Noted(getattr(owner, name), partial(self._note_source, reason)))
            if "PWD" in self._set_by_the_agent:
                replace(os, "getcwd", Noted(os.getcwd, partial(self._note, "reads the working directory")))
            for name in SEEDING:
                replace(random, name, Noted(getattr(random, name), partial(self._note, "seeds the global generator")))
            replace(type(os.environ), "__getitem__", noted_variable)
            replace(type(os.environ), "__iter__", noted_listing)
            replace(random.Random, "seed", noted_seed)
            replace(builtins, "__import__", noted_import)
            replace(ctypes.util, "find_library", unwatched_search)
            replace(sys, "dont_write_bytecode", True)
            finder: Any = self
            sys.meta_path.insert(0, finder)
            stack.callback(sys.meta_path.remove, finder)
            yield


def _restore(owner: object, name: str, ours: object, original: object) -> None:
    """A library may have put its own in place of ours, and that one stays."""
    if getattr(owner, name) is ours:
        setattr(owner, name, original)


def _is_the_same_in_every_run(path: str) -> bool:
    if is_library_file(path) or path in sys.path or any(folder in path for folder in METADATA):
        return True
    return path.startswith(SYSTEM_FILES)


def _held() -> tuple[object, ...]:
    """Returns what forks would share or lose."""
    descriptors, threads = (sorted(Path("/proc/self", what).iterdir()) for what in ("fd", "task"))
    shared_memory = Path("/proc/self/maps").read_bytes().count(b" rw-s ")
    return descriptors, threads, shared_memory, signal.getsignal(signal.SIGCHLD)
