"""Puts back what Temporal has lost. The store knows every detached evaluation and every schedule."""

import asyncio
import logging
import time

from temporalio.client import Client

from ...activities.plan import Plan, PlanKind, owner_of_workflow, plan_of
from ...activities.threads import in_thread
from ...evidence.store.evaluations import Store
from . import connection, durable, schedules

log = logging.getLogger("seatrial")

EVERY = 15.0
"""These questions to Temporal are not billed."""
NEW_FOR = 10.0
"""Whoever created an evaluation this lately is about to start its workflow."""


async def keep_restoring(client: Client, store: Store) -> None:
    while True:
        for restore in (_restore_evaluations, schedules.restore):
            try:
                await restore(client, store)
            except Exception as error:
                log.warning("could not check what Temporal has: %s", getattr(error, "orig", error))
        await asyncio.sleep(EVERY)


async def _restore_evaluations(client: Client, store: Store) -> None:
    for name in await in_thread(store.unfinished, queue=store.shared_queue):
        if not await in_thread(store.can_read, Plan, (await in_thread(store.evaluation, name)).plan):
            continue
        stored = await in_thread(owner_of_workflow, store, name)
        if (await in_thread(plan_of, store, name)).kind is PlanKind.AUDIT:
            # It holds live traces, which are added as they come. A workflow would find nothing to run, and seal it.
            continue
        lost = time.time() - stored.created > NEW_FOR and not await connection.is_running(client, stored.workflow_id)
        if lost and not (await in_thread(store.evaluation, name)).finished:
            await durable.start(client, store, stored)
