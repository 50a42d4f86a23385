"""Puts back what Temporal has lost. The store knows every detached evaluation and every schedule."""

import asyncio
import logging
import time

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ...activities.plan import owner_of_workflow
from ...activities.threads import in_thread
from ...evidence.store.evaluations import Store, StoredEvaluation
from . import durable, schedules

log = logging.getLogger("seatrial")

EVERY = 5.0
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
        stored = await in_thread(owner_of_workflow, store, name)
        lost = time.time() - stored.created > NEW_FOR and not await _is_running(client, stored)
        if lost and not (await in_thread(store.evaluation, name)).finished:
            await durable.start(client, store, stored)


async def _is_running(client: Client, stored: StoredEvaluation) -> bool:
    try:
        found = await client.get_workflow_handle(stored.workflow_id).describe()
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        return False
    return found.status is WorkflowExecutionStatus.RUNNING
