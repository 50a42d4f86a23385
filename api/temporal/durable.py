"""An evaluation as a workflow on Temporal."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import TerminatedError
from temporalio.service import RPCError, RPCStatusCode

from ...activities.messages import EvaluationInput
from ...activities.plan import PlanKind, owner_of_workflow, plan_of
from ...common.errors import BadInput
from ...common.formatting import plural
from ...evidence.store.evaluations import Store, StoredEvaluation
from ...workflows.display import as_line
from ...workflows.policies import LIVENESS_TIMEOUT
from ..lease import under_lease
from . import connection, search
from .workers import run_worker

ASK_AGAIN = 30.0
TAKEN_OVER = "another command has taken it over"


async def run_evaluation(store: Store, stored: StoredEvaluation) -> None:
    async with connection.connected(store) as client:
        handle = await start(client, store, stored)
        work = asyncio.create_task(work_on(client, store, stored))
        try:
            while not await _finishes(handle, store, stored):
                handle = await start(client, store, stored)
        except WorkflowFailureError as error:
            if not store.evaluation(stored.id).finished:
                raise BadInput(f"its workflow ended early ({error.cause}): seatrial resume {stored.id}") from None
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work


async def _finishes(handle: WorkflowHandle[Any, Any], store: Store, stored: StoredEvaluation) -> bool:
    """Waits for a workflow to end. The evaluation is still open if Temporal lost it, or a retry came meanwhile."""
    try:
        await connection.with_retries(handle.result)
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
    except WorkflowFailureError as error:
        if not (isinstance(error.cause, TerminatedError) and error.cause.message == TAKEN_OVER):
            raise
    return store.evaluation(stored.id).finished is not None


async def start(client: Client, store: Store, stored: StoredEvaluation) -> WorkflowHandle[Any, Any]:
    """Starts an evaluation's workflow, or attaches to it and wakes it if it is already running."""
    stored = owner_of_workflow(store, stored.id)
    plan = plan_of(store, stored.id)
    return await client.start_workflow(
        "LoadTest" if plan.kind is PlanKind.LOAD_TEST else "Evaluation",
        EvaluationInput.of(store, stored),
        id=stored.workflow_id,
        task_queue=stored.queue,
        task_timeout=LIVENESS_TIMEOUT,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        start_signal="wake",
        search_attributes=search.attributes(store, agent=plan.agent.name),
        static_summary=as_line(f"{stored.id}: {plan.agent.name}, {plural(store.counts(stored.id).total(), 'run')}"),
    )


async def hand_over(client: Client, store: Store, name: str) -> None:
    """Starts a detached evaluation for the shared workers."""
    stored = store.evaluation(name)
    if stored.queue != store.shared_queue and not stored.finished:
        raise BadInput(f"{stored.id} was started in a terminal, and keeps to one: seatrial resume {stored.id}")
    if not stored.finished:
        await start(client, store, stored)


async def work_on(client: Client, store: Store, stored: StoredEvaluation) -> None:
    """Runs a worker for the evaluation. A detached one is left to the shared workers, for as long as there are any."""
    while stored.queue.startswith(store.shared_queue) and await connection.has_worker(client, stored.queue):
        await asyncio.sleep(ASK_AGAIN)

    async def work() -> None:
        async with run_worker(client, store, stored.queue, plan_of(store, stored.id).concurrency):
            await asyncio.Future()

    async def start_anew() -> None:
        """Temporal would wait for the last command's tasks to time out. Whoever awaits the workflow restarts it."""
        with suppress(RPCError):
            await client.get_workflow_handle(stored.workflow_id).terminate(reason=TAKEN_OVER)

    await under_lease(store, stored.id, work, on_takeover=start_anew)
