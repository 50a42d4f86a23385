"""Watches one call of the user's code, with the threads and tasks that it starts."""

import asyncio
import functools
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any

from .acts import EVENTS, METHODS, QUERYING, Act, Outside, act_of_method

LINGERING = 2.0
"""How long the work that a call has started may go on after it has returned."""

_current: ContextVar["Watch | None"] = ContextVar("watch", default=None)
_installing = threading.Lock()
_profiled = threading.local()


class Stopped(BaseException):
    """Unwinds code that may not act. It is no `Exception`, so that the code's own handlers let it through."""


class Watch:
    """What one call acts on outside its process.

    `permit` is asked before each new act, and stops the code by raising. To watch `closely` is to see the use of
    connections that were opened earlier too, which slows the code down.
    """

    def __init__(self, permit: Callable[[Act], None] = lambda act: None, *, closely: bool = False) -> None:
        self.acts: list[Act] = []
        self.refusal: Exception | None = None
        """What `permit` raised. It stands even if the code has caught `Stopped`."""
        self.closely = closely
        self.ran: set[tuple[str, str]] = set()
        """If it watches closely, the module and the qualified name of each Python function that ran."""
        self._permit = permit
        self._started: list[Callable[[], bool]] = []
        with _installing:
            _install()

    def run(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        with self._watching():
            return function(*args, **keywords)

    async def awaited(self, work: Awaitable[Any]) -> Any:
        with self._watching():
            return await work

    def follow(self, is_done: Callable[[], bool]) -> None:
        """Counts a thread or a task as part of the call."""
        self._started.append(is_done)

    def finish(self) -> None:
        """Waits for what the call has started. What goes on for longer may do anything, so it counts as an act."""
        deadline = time.monotonic() + LINGERING
        while not all(is_done() for is_done in self._started):
            if time.monotonic() > deadline:
                self.note(Act(Outside.BACKGROUND))
                return
            time.sleep(0.005)

    def note(self, act: Act | None) -> None:
        if act is None or act in self.acts:
            return
        if self.refusal is None:
            try:
                with _as_current(None):
                    self._permit(act)
            except Exception as error:
                self.refusal = error
        if self.refusal is not None:
            raise Stopped
        self.acts.append(act)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with _as_current(self):
            if self.closely:
                with _profiling():
                    yield
            else:
                yield


@contextmanager
def _as_current(watch: Watch | None) -> Iterator[None]:
    token = _current.set(watch)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def _profiling() -> Iterator[None]:
    """Has this thread report its calls. The tasks of an event loop share a thread, so the last to leave ends that."""
    if not getattr(_profiled, "users", 0):
        _profiled.users, _profiled.earlier = 0, sys.getprofile()
    _profiled.users += 1
    sys.setprofile(_on_call)
    try:
        yield
    finally:
        _profiled.users -= 1
        if not _profiled.users:
            sys.setprofile(_profiled.earlier if callable(_profiled.earlier) else None)


def _on_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event in EVENTS:
        watch = _current.get()
        if watch is not None:
            watch.note(EVENTS[event](*args))


def _on_call(frame: FrameType, event: str, function: Any) -> None:
    watch = _current.get()
    if watch is None:
        return
    if event == "c_call" and function.__name__ in METHODS:
        watch.note(act_of_method(getattr(function, "__self__", None), function.__name__))
    elif event == "call":
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        # An agent may run in Python 3.10, which has no qualified name. Only the harness's own process reads these.
        watch.ran.add((module, getattr(code, "co_qualname", code.co_name)))
        # A database driver that is written in Python, or a socket with TLS.
        is_watched = code.co_name in (METHODS if module == "ssl" else QUERYING)
        if is_watched and code.co_argcount:
            watch.note(act_of_method(frame.f_locals.get(code.co_varnames[0]), code.co_name))


@functools.cache
def _install() -> None:
    """Python hands no context on to a thread, and reports no new task, so the three ways to start one are wrapped."""
    sys.addaudithook(_on_audit_event)
    _wrap(threading.Thread, "start", _start_thread)
    _wrap(ThreadPoolExecutor, "submit", _submit)
    _wrap(asyncio.BaseEventLoop, "create_task", _create_task)


def _wrap(owner: type, name: str, when_watched: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        watch = _current.get()
        if watch is None:
            return original(*args, **keywords)
        return when_watched(watch, original, *args, **keywords)

    setattr(owner, name, wrapper)


def _start_thread(watch: Watch, start: Callable[..., None], thread: Any) -> None:
    work = thread.run

    def run() -> None:
        with suppress(Stopped):
            watch.run(work)

    thread.run = run
    start(thread)
    watch.follow(lambda: not thread.is_alive())


def _submit(watch: Watch, submit: Callable[..., Any], pool: Any, /, *args: Any, **keywords: Any) -> Any:
    # A pool's threads serve other calls too, so only this piece of work is watched.
    with _as_current(None):
        future = submit(pool, watch.run, *args, **keywords)
    watch.follow(future.done)
    return future


def _create_task(watch: Watch, create: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    task = create(*args, **keywords)
    watch.follow(task.done)
    return task
