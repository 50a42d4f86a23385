"""An evaluation as a workflow on Temporal."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy

from seatrial.activities.evaluation import Evaluating
from seatrial.activities.plan import plan_of
from seatrial.api import temporal
from seatrial.api.attendance import attending
from seatrial.evidence.store import Store, StoredEvaluation
from seatrial.scenarios.files import BadInput
from seatrial.workflows.policies import NOTICED_WITHIN

ASK_AGAIN = 30.0


async def carry_out(store: Store, stored: StoredEvaluation) -> None:
    async with temporal.connected(store) as client:
        handle = await start(client, store, stored)
        work = asyncio.create_task(_work(client, store, stored))
        try:
            await temporal.patiently(handle.result)
        except WorkflowFailureError as error:
            if not store.evaluation(stored.id).finished:
                raise BadInput(f"its workflow ended early ({error.cause}): seatrial resume {stored.id}") from None
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work


async def start(client: Client, store: Store, stored: StoredEvaluation) -> WorkflowHandle[Any, Any]:
    """Or attach to it, and wake it, where it has been started before."""
    return await client.start_workflow(
        "LoadTest" if plan_of(store, stored.id).load else "Evaluation",
        Evaluating.of(store, stored),
        id=stored.workflow_id,
        task_queue=stored.queue,
        task_timeout=NOTICED_WITHIN,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        start_signal="wake",
    )


async def hand_over(client: Client, store: Store, stored: StoredEvaluation) -> None:
    if stored.queue != store.shared_queue and not stored.finished:
        raise BadInput(f"{stored.id} was started in a terminal, and keeps to one: seatrial resume {stored.id}")
    if not stored.finished:
        await start(client, store, stored)


async def _work(client: Client, store: Store, stored: StoredEvaluation) -> None:
    """A detached evaluation is left to the workers, for as long as there are any."""
    while stored.queue.startswith(store.shared_queue) and await temporal.has_worker(client, stored.queue):
        await asyncio.sleep(ASK_AGAIN)
    slots = plan_of(store, stored.id).concurrency
    async with attending(store, stored.id), temporal.working(client, store, stored.queue, slots):
        await asyncio.Future()
