"""A run's clock: virtual for scripted runs, real for live ones, and stopped while the run waits."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

from ..common.runtime.timeouts import awake_timeout

LONGEST_STEP = 1.0
"""A run's monitor reads its clock twice a second. A longer gap was a stall of the worker, and is not the agent's."""
CATCHING_UP = 0.5
"""How long a worker takes, after a stall, to read what its agents sent meanwhile."""


class RunClock:
    """The clock of one run. A virtual clock skips ahead where a real one sleeps."""

    def __init__(self, *, virtual: bool, debugging: bool = False) -> None:
        self.virtual = virtual
        self._debugging = debugging
        self.journaled = 0.0
        """Time up to here passed before a restart, and is not waited for again."""
        self._elapsed = self._idle = self._stopped_at = self._stalled_until = 0.0
        self._stops = 0
        self._skips: list[tuple[float, float]] = []
        """When each skip began, and how long it was."""
        self._read = time.monotonic()

    def time(self) -> float:
        """Returns the seconds since the run began, as its world counts them."""
        previous, self._read = self._read, time.monotonic()
        if self._read - previous > LONGEST_STEP:
            self._stalled_until = self._read + CATCHING_UP
        if self._stops and self._read - self._stopped_at > LONGEST_STEP:
            self._stalled_until = max(self._stalled_until, self._read)
        if not self.virtual and not self._stops:
            self._elapsed += min(self._read - previous, LONGEST_STEP)
        return self._elapsed

    def reset_stall_tracking(self) -> None:
        """Nobody reads the clock while a run is set up, and no agent is waiting then. So that gap was no stall."""
        self.time()
        self._stalled_until = 0.0

    def stalled_until(self) -> float:
        """Returns the last moment, on `time.monotonic`, at which the harness was stalled or kept the run waiting."""
        self.time()
        return self._stalled_until

    def now(self) -> float:
        """Returns the seconds that count towards the agent's deadline, which leave out the user's idle time."""
        return self.time() - self._idle

    async def sleep(self, seconds: float) -> None:
        if self.virtual or self.time() + seconds <= self.journaled:
            self.skip(seconds)
        elif seconds:
            await asyncio.sleep(seconds)

    def timeout(self, seconds: float) -> AbstractAsyncContextManager[None]:
        """Limits the time that the user's code may take, unless somebody may be stepping through it."""
        return awake_timeout(math.inf if self._debugging else seconds)

    def skip(self, seconds: float) -> None:
        if seconds:
            self._skips.append((self._elapsed, seconds))
        self._elapsed += seconds

    def waited_until(self, moment: float) -> float:
        """Returns how much of the time up to a moment on this clock really passed, and was not skipped."""
        skipped = sum(min(moment - began, seconds) for began, seconds in self._skips if began < moment)
        return max(moment - skipped, 0.0)

    def idle(self, seconds: float) -> None:
        """Count time that has passed as the user's, not the agent's."""
        self._idle += seconds

    def catch_up(self, moment: float) -> None:
        self._elapsed = max(self.time(), moment)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.time()
        self._stopped_at = self._stopped_at if self._stops else self._read
        self._stops += 1
        try:
            yield
        finally:
            self.time()
            self._stops -= 1
