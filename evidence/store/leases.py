"""A lease says which command is working on an evaluation.

It saves work, and is not what makes that safe: whoever takes a run over fences its earlier holder.
"""

import asyncio
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from sqlalchemy import Engine, select, update

from .database import DatabaseError
from .tables import evaluations

RENEWAL = 1.0
EXPIRY = 10.0
"""How long a holder may be silent. It is not waited for if it was on this machine and has exited."""
POLL, WATCHED_POLLS = 0.25, 12
"""The silence must also be seen, since after a stall of the whole machine every lease looks old."""


class Holding(NamedTuple):
    """Who holds a lease, if anybody does, and when they last said so."""

    holder: str | None
    attended: float


class Lease:
    """One command's lease on one evaluation."""

    def __init__(self, engine: Engine, evaluation: str) -> None:
        self._engine, self._holder = engine, process_name()
        self._its_row = evaluations.c.id == evaluation

    def read(self) -> Holding:
        with self._engine.connect() as db:
            return Holding(*db.execute(select(evaluations.c.holder, evaluations.c.attended).where(self._its_row)).one())

    def is_lost(self) -> bool:
        return self.read().holder != self._holder

    async def wait_until_free(self) -> Holding:
        """Waits until the lease may be taken, and returns it as it then stood."""
        seen, unchanged = None, 0
        while True:
            now = self.read()
            if now.holder is None or now.holder == self._holder or _has_exited(now.holder):
                return now
            unchanged = unchanged + 1 if now == seen else 0
            if unchanged >= WATCHED_POLLS and time.time() - now.attended > EXPIRY:
                return now
            seen = now
            await asyncio.sleep(POLL)

    def take(self, found: Holding) -> bool:
        """Takes the lease, and returns True, if it is still as it was found."""
        unchanged = (self._its_row, evaluations.c.holder == found.holder, evaluations.c.attended == found.attended)
        with self._engine.begin() as db:
            taken = db.execute(update(evaluations).where(*unchanged).values(holder=self._holder, attended=time.time()))
        return bool(taken.rowcount)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Renews the lease from a thread, so that no busy event loop can lose it, and gives it up at the end."""
        ended = threading.Event()

        def keep_renewing() -> None:
            while not ended.wait(RENEWAL):
                self._set_if_ours(attended=time.time())

        threading.Thread(target=keep_renewing, name="seatrial-lease", daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self._set_if_ours(holder=None, attended=0)

    def _set_if_ours(self, **values: float | None) -> None:
        with suppress(DatabaseError), self._engine.begin() as db:
            db.execute(update(evaluations).where(self._its_row, evaluations.c.holder == self._holder).values(values))


def process_name() -> str:
    """Returns a new name for a holder, from which another process can tell whether it has exited."""
    return f"{_machine()} {os.getpid()} {secrets.token_hex(4)}"


def _machine() -> str:
    """Names the processes that can see each other. Containers may share a host name, but not a process namespace."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else ''}"


def _has_exited(holder: str) -> bool:
    machine, pid, _ = holder.rsplit(" ", 2)
    try:
        return machine == _machine() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
