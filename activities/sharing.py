"""One simulated world for many runs at once, so that races and tenant leaks can show."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from seatrial.evidence.events import Change, WorldChange
from seatrial.evidence.state import changed
from seatrial.evidence.values import State
from seatrial.gateway.journal import Journal
from seatrial.scenarios.scenario import Case


class SharedWorld:
    def __init__(self, state: State) -> None:
        self.state, self.changes, self.lock = state, list[Change](), asyncio.Lock()


class Visit:
    """One run's part in a shared world. What the others do enters its journal as a change to the world."""

    def __init__(self, world: SharedWorld) -> None:
        self._world, self._start, self._seen = world, world.state, len(world.changes)

    def case(self, case: Case) -> Case:
        return replace(case, scenario=case.scenario.model_copy(update={"state": dict(self._start)}))

    @asynccontextmanager
    async def turn(self, journal: Journal) -> AsyncIterator[None]:
        world = self._world
        async with world.lock:
            if news := tuple(world.changes[self._seen :]):
                journal.append(WorldChange(changes=news))
            calls = len(journal.ledger.calls)
            try:
                yield
            finally:
                own = [change for call in journal.ledger.calls[calls:] for change in call.changes or ()]
                world.changes += own
                world.state, self._seen = changed(world.state, own), len(world.changes)
