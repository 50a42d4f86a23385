"""The workers that take detached and scheduled evaluations, and rollouts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio.client import Client

from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api import rollouts, temporal
from seatrial.evidence.store import Store

GRACE = 20.0
"""How long runs get to finish when a worker is told to stop. Kubernetes allows 30 s by default."""
ROLLOUT_SLOTS = 500


@asynccontextmanager
async def shared(store: Store, slots: int, *, ui: bool = False) -> AsyncIterator[Client]:
    """Rollouts have a queue of their own, so that no evaluation can keep a rollback waiting for a slot."""
    async with (
        temporal.connected(store, ui=ui) as client,
        temporal.working(client, store, store.rollout_queue, ROLLOUT_SLOTS),
        temporal.working(client, store, store.shared_queue, slots, GRACE),
    ):
        # Temporal's own database may have been lost, and the store is what counts.
        for rollout in StoredRollout.active(store):
            await rollouts.run(client, rollout)
        yield client
