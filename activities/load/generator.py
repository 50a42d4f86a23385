"""Offer one stage's load, and measure what becomes of it."""

import asyncio
import itertools
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence

from ...evaluators.release.load import Measurements
from ...evidence.events import Event
from ...evidence.verdicts import RunResult
from ...scenarios.formats.load import LoadStage, LoadTest

SAMPLED_EVERY = 0.02

MakeRun = Callable[[], Awaitable[tuple[RunResult, Sequence[Event], float]]]
"""Makes one run. Its events' times leave out what was not waited for.

The last part is the moment at which the agent was done, before it was judged.
"""


class Generator:
    """The load generator for one stage. It starts runs as open arrivals or as a closed set of users."""

    def __init__(
        self, test: LoadTest, stage: LoadStage, replayed: Sequence[float], seed: int, execute_run: MakeRun
    ) -> None:
        self._test, self._stage, self._replayed, self._execute_run = test, stage, replayed, execute_run
        self._random, self._measured = random.Random(seed), Measurements()
        self._waiting: deque[float] = deque()
        self._in_flight = 0

    async def run(self) -> Measurements:
        self._began = time.monotonic()
        self._from = self._began + self._test.warm_up
        self._until = self._from + (self._stage.duration or 0)
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self._sample())
            if self._test.arrivals == "closed":
                for user in range(int(self._stage.load)):
                    self._tasks.create_task(self._user(user))
            else:
                await self._open()
        return self._measured

    async def _open(self) -> None:
        """Offers arrivals on schedule however slowly they are served, so a stall shows in all that it delays."""
        for offset in self._offsets():
            if (due := self._began + offset) >= self._until - 1e-6:
                return
            await asyncio.sleep(due - time.monotonic())
            self._arrive(due)

    def _offsets(self) -> Iterator[float]:
        load, replayed = self._stage.load, self._replayed
        if self._test.arrivals == "poisson":
            return itertools.accumulate(self._random.expovariate(load) for _ in itertools.count())
        if self._test.arrivals == "replay":
            lap = replayed[-1] * len(replayed) / (len(replayed) - 1)
            return ((n * lap + offset) / load for n in itertools.count() for offset in replayed)
        return (n / load for n in itertools.count())

    def _arrive(self, due: float) -> None:
        self._count("offered", due)
        self._measured.lags.extend([time.monotonic() - due] if self._is_measured(due) else [])
        full = self._in_flight >= self._test.max_in_flight
        if full and (
            self._test.when_full == "reject"
            or (self._test.when_full == "queue" and len(self._waiting) >= self._test.queue)
        ):
            self._count("rejected", due)
            return
        self._count("accepted", due)
        if not full:
            self._in_flight += 1
            self._tasks.create_task(self._slot(due))
            return
        self._waiting.append(due)
        if len(self._waiting) > self._test.queue:
            self._count("dropped", self._waiting.popleft())

    async def _slot(self, due: float) -> None:
        await self._serve(due)
        while self._waiting:
            await self._serve(self._waiting.popleft())
        self._in_flight -= 1

    async def _user(self, number: int) -> None:
        await asyncio.sleep(self._test.think_time * number / self._stage.load)
        while (due := time.monotonic()) < self._until:
            self._count("offered", due)
            self._count("accepted", due)
            self._in_flight += 1
            await self._serve(due)
            self._in_flight -= 1
            await asyncio.sleep(self._test.think_time)

    async def _serve(self, due: float) -> None:
        self._count("started", due)
        queued = time.monotonic() - due
        run, events, done = await self._execute_run()
        self._measured.note(run)
        if self._is_measured(due):
            self._measured.add(run, events, queued, done - due)

    async def _sample(self) -> None:
        await asyncio.sleep(self._test.warm_up)
        while time.monotonic() < self._until:
            self._measured.in_system.append(self._in_flight + len(self._waiting))
            # At random moments, or a constant arrival rate could fall into step with the samples.
            await asyncio.sleep(random.uniform(0, 2 * SAMPLED_EVERY))

    def _is_measured(self, due: float) -> bool:
        return due >= self._from - 1e-6

    def _count(self, what: str, due: float) -> None:
        self._measured.counts[what] += self._is_measured(due)
