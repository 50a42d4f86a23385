"""One simulated world for many runs at once, so that races and tenant leaks can show."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from ....common.values import State
from ....evidence.events import Change, WorldChange
from ....evidence.state import changed
from ....gateway.journal import Journal
from ....scenarios.formats.scenario import Case


class SharedWorld:
    """The state that concurrent runs share, with every change made to it and the lock for commits."""

    def __init__(self, state: State) -> None:
        self.state, self.changes, self.lock = state, list[Change](), asyncio.Lock()


class SharedWorldSession:
    """One run's part in a shared world. What the others do enters its journal as a change to the world."""

    def __init__(self, world: SharedWorld) -> None:
        self._world, self._start, self._seen = world, world.state, len(world.changes)

    def case(self, case: Case) -> Case:
        return replace(case, scenario=case.scenario.model_copy(update={"state": dict(self._start)}))

    @asynccontextmanager
    async def commit_lock(self, journal: Journal) -> AsyncIterator[None]:
        world = self._world
        async with world.lock:
            if news := tuple(world.changes[self._seen :]):
                journal.append(WorldChange(changes=news))
            calls = len(journal.run_state.calls)
            try:
                yield
            finally:
                own = [change for call in journal.run_state.calls[calls:] for change in call.changes or ()]
                world.changes += own
                world.state, self._seen = changed(world.state, own), len(world.changes)
