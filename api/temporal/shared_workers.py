"""The workers that take detached and scheduled evaluations, and rollouts."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from temporalio.client import Client

from ...activities.threads import in_thread
from ...common.logs import log_event
from ...evidence.store import tokens
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.store.keyring import check_unchanged
from ...evidence.store.migrations import check_compatible
from . import connection
from .recovery import keep_restoring
from .watchdog import Watchdog
from .workers import rollout_worker, run_worker

log = logging.getLogger("seatrial")

GRACE = 20.0
"""How long runs get to finish when a worker is told to stop. Kubernetes allows 30 s by default."""
KEY_CHECKED_EVERY, PROJECTS_CHECKED_EVERY = 10.0, 5.0


@asynccontextmanager
async def shared_workers(store: Store, slots: int, *, ui: bool = False) -> AsyncIterator[Watchdog]:
    """Runs the shared workers of every project while the block lasts, and yields the default project's watchdog.

    If the store's key is rotated, the block ends with `BadInput`, since these workers could only fail what they take.
    """
    async with connection.connected(store, ui=ui) as client, asyncio.TaskGroup() as tasks:
        started: asyncio.Future[Watchdog] = asyncio.Future()
        chores = [
            tasks.create_task(_work_for(client, store, slots, started.set_result)),
            tasks.create_task(_work_for_other_projects(client, store, slots)),
            tasks.create_task(_keep_checking_key(store)),
        ]
        try:
            yield await started
        finally:
            for chore in chores:
                chore.cancel()


async def _work_for(client: Client, store: Store, slots: int, on_start: Callable[[Watchdog], object]) -> None:
    """Rollouts have a queue of their own, so that no evaluation can keep a rollback waiting for a slot."""
    async with (
        rollout_worker(client, store) as watchdog,
        run_worker(client, store, store.shared_queue, slots, GRACE, watchdog),
    ):
        log_event("working", project=store.project)
        on_start(watchdog)
        await keep_restoring(client, store)


async def _work_for_other_projects(client: Client, default: Store, slots: int) -> None:
    """Takes up each project within seconds of its first token. One that fails stops no other, and is tried again."""
    working = {default.project}

    async def work(project: str) -> None:
        try:
            await _work_for(client, await in_thread(default.of_project, project), slots, lambda _: None)
        except Exception as error:
            log.warning("cannot work for the project %s: %s", project, getattr(error, "orig", error))
            working.discard(project)

    async with asyncio.TaskGroup() as tasks:
        while True:
            with suppress(DatabaseError):
                for project in set(await in_thread(tokens.projects, default)) - working:
                    working.add(project)
                    tasks.create_task(work(project))
            await asyncio.sleep(PROJECTS_CHECKED_EVERY)


async def _keep_checking_key(store: Store) -> None:
    while True:
        await asyncio.sleep(KEY_CHECKED_EVERY)
        with suppress(DatabaseError):
            await in_thread(check_unchanged, store.engine, store.keys)
            await in_thread(check_compatible, store.engine)
