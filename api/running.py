"""Carry an evaluation out, on Temporal or in process, and steer it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy

from seatrial.activities.connections import Connections
from seatrial.activities.evaluation import Evaluating, EvaluationActivities, Progress, RunRef
from seatrial.activities.load.activities import LoadActivities
from seatrial.activities.plan import AUDIT, plan_of
from seatrial.api import temporal
from seatrial.evidence import approvals
from seatrial.evidence.spend import OPEN
from seatrial.evidence.store import Phase, Store, StoredEvaluation
from seatrial.scenarios.files import BadInput
from seatrial.workflows.evaluation import EvaluationWorkflow
from seatrial.workflows.policies import NOTICED_WITHIN

IN_PROCESS = ""
"""The queue of an evaluation that has none."""
PRESENCE = 0.5
ABSENT_AFTER = 2.0


def own_queue() -> str:
    """No other terminal's worker may take these runs, with the wrong directory, keys and code."""
    return f"seatrial-local-{secrets.token_hex(6)}"


async def carry_out(store: Store, evaluation: str) -> None:
    """Returns when the evaluation has finished, whoever does the work."""
    stored = store.evaluation(evaluation)
    if stored.finished:
        return None
    _require_open(store, evaluation)
    if stored.queue == IN_PROCESS:
        async with _attending(store, evaluation):
            return await _in_process(store, evaluation)
    async with temporal.connected(store) as client:
        handle = await start(client, store, stored)
        work = asyncio.create_task(_work(client, store, stored))
        try:
            await temporal.patiently(handle.result)
        except WorkflowFailureError as error:
            if not store.evaluation(evaluation).finished:
                raise BadInput(f"its workflow ended early ({error.cause}): seatrial resume {evaluation}") from None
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
    if not stored.queue.startswith(store.shared_queue):
        slots = plan_of(store, stored.id).concurrency
        async with _attending(store, stored.id), temporal.working(client, store, stored.queue, slots):
            await asyncio.Future()


@asynccontextmanager
async def _attending(store: Store, evaluation: str) -> AsyncIterator[None]:
    """One command does the work. Another waits, and takes over if the first goes silent."""

    async def stay() -> None:
        while True:
            await asyncio.sleep(PRESENCE)
            with suppress(SQLAlchemyError):
                store.attend(evaluation)

    while not store.attend(evaluation, vacant_for=ABSENT_AFTER):
        await asyncio.sleep(PRESENCE / 2)
    present = asyncio.create_task(stay())
    try:
        yield
    finally:
        present.cancel()
        store.attend(evaluation, leave=True)


async def _in_process(store: Store, evaluation: str) -> None:
    """The workflow's steps, without Temporal."""

    async def lane(numbers: Iterator[int]) -> None:
        for number in numbers:
            while (progress := await activities.make_run(RunRef(evaluation, number))) is Progress.WAITING:
                await asyncio.sleep(PRESENCE)
            if progress is Progress.OVER:
                return

    async with Connections() as connections:
        activities, after = EvaluationActivities(store, connections), 0
        if plan_of(store, evaluation).load:
            while (progress := await LoadActivities(store, activities).run_stage(evaluation)) is not Progress.OVER:
                await asyncio.sleep(PRESENCE if progress is Progress.WAITING else 0)
        while batch := await activities.next_batch(RunRef(evaluation, after)):
            numbers, after = iter(batch), batch[-1]
            async with asyncio.TaskGroup() as lanes:
                for _ in batch[: plan_of(store, evaluation).concurrency]:
                    lanes.create_task(lane(numbers))
        await activities.finish(evaluation)


async def pause(store: Store, evaluation: str) -> None:
    _require_open(store, evaluation)
    store.move(evaluation, Phase.PAUSED, start=[Phase.RUNNING])


async def unpause(store: Store, evaluation: str) -> None:
    store.move(evaluation, Phase.RUNNING, start=[Phase.PAUSED])
    await _tell(store, evaluation, lambda handle: handle.signal(EvaluationWorkflow.wake))


async def cancel(store: Store, evaluation: str) -> None:
    """Needs no worker: closing a run fences whoever was making it."""
    _require_open(store, evaluation)
    store.move(evaluation, Phase.CANCELLED, start=OPEN, reason="the evaluation was cancelled")
    async with Connections() as connections:
        await EvaluationActivities(store, connections).finish(evaluation)
    await _tell(store, evaluation, lambda handle: handle.terminate(reason="cancelled"))


async def decide(store: Store, approval: str, *, approved: bool, by: str, reason: str | None) -> approvals.Question:
    if not by.strip():
        raise BadInput("an approval needs the name of who decides")
    named = [q.id for q in approvals.waiting(store) if approval in (q.evaluation, f"{q.evaluation}/{q.run}")]
    if len(named) > 1:
        raise BadInput(f"{approval} waits for several approvals; name one of: {', '.join(named)}")
    question = approvals.answer(store, named[0] if named else approval, approved=approved, by=by, reason=reason)
    await _tell(store, question.evaluation, lambda handle: handle.signal(EvaluationWorkflow.wake))
    return question


def _require_open(store: Store, evaluation: str) -> None:
    if (stored := store.evaluation(evaluation)).finished and stored.state != Phase.CANCELLED:
        raise BadInput(f"{evaluation} has already finished")
    if (plan := plan_of(store, evaluation)).imported or plan.agent.form == AUDIT:
        raise BadInput(f"{evaluation} is read from files; to finish it, repeat its command with --id {evaluation}")


async def _tell(store: Store, evaluation: str, message: Callable[[WorkflowHandle[Any, Any]], Awaitable[None]]) -> None:
    """Only to save time: the store already holds the decision, and the workflow will find it there."""
    stored = store.evaluation(evaluation)
    if stored.queue != IN_PROCESS and temporal.is_up(store):
        with suppress(BadInput):
            async with temporal.connected(store) as client:
                await message(client.get_workflow_handle(stored.workflow_id))
