"""Carry an evaluation out, on Temporal or in process, and steer it."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Literal

from seatrial.activities.connections import Connections
from seatrial.activities.evaluation import EvaluationActivities, Progress, RunRef
from seatrial.activities.load.activities import LoadActivities
from seatrial.activities.plan import AUDIT, plan_of
from seatrial.api import embedded
from seatrial.api.attendance import PRESENCE, attending
from seatrial.evidence import approvals
from seatrial.evidence.spend import OPEN
from seatrial.evidence.store import Phase, Store
from seatrial.scenarios.files import BadInput

IN_PROCESS = ""
"""The queue of an evaluation that has none."""


def own_queue() -> str:
    """No other terminal's worker may take these runs, with the wrong directory, keys and code."""
    return f"seatrial-local-{secrets.token_hex(6)}"


async def carry_out(store: Store, evaluation: str) -> None:
    """Returns when the evaluation has finished, whoever does the work."""
    stored = store.evaluation(evaluation)
    if stored.finished:
        return
    _require_open(store, evaluation)
    if stored.queue == IN_PROCESS:
        async with attending(store, evaluation):
            await _in_process(store, evaluation)
        return
    # Temporal's client takes about as long to import as its server takes to start.
    importing = asyncio.get_running_loop().run_in_executor(None, import_module, "seatrial.api.durable")
    with embedded.leased_if_needed(store.home):
        await (await importing).carry_out(store, stored)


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
    await _tell(store, evaluation, "wake")


async def cancel(store: Store, evaluation: str) -> None:
    """Needs no worker: closing a run fences whoever was making it."""
    _require_open(store, evaluation)
    store.move(evaluation, Phase.CANCELLED, start=OPEN, reason="the evaluation was cancelled")
    async with Connections() as connections:
        await EvaluationActivities(store, connections).finish(evaluation)
    await _tell(store, evaluation, "terminate")


async def decide(store: Store, approval: str, *, approved: bool, by: str, reason: str | None) -> approvals.Question:
    if not by.strip():
        raise BadInput("an approval needs the name of who decides")
    named = [q.id for q in approvals.waiting(store) if approval in (q.evaluation, f"{q.evaluation}/{q.run}")]
    if len(named) > 1:
        raise BadInput(f"{approval} waits for several approvals; name one of: {', '.join(named)}")
    question = approvals.answer(store, named[0] if named else approval, approved=approved, by=by, reason=reason)
    await _tell(store, question.evaluation, "wake")
    return question


def _require_open(store: Store, evaluation: str) -> None:
    if (stored := store.evaluation(evaluation)).finished and stored.state != Phase.CANCELLED:
        raise BadInput(f"{evaluation} has already finished")
    if (plan := plan_of(store, evaluation)).imported or plan.agent.form == AUDIT:
        raise BadInput(f"{evaluation} is read from files; to finish it, repeat its command with --id {evaluation}")


async def _tell(store: Store, evaluation: str, message: Literal["wake", "terminate"]) -> None:
    """Only to save time: the store already holds the decision, and the workflow will find it there."""
    stored = store.evaluation(evaluation)
    if stored.queue != IN_PROCESS and embedded.is_up(store.home):
        from seatrial.api import temporal

        with suppress(BadInput):
            async with temporal.connected(store) as client:
                handle = client.get_workflow_handle(stored.workflow_id)
                await (handle.signal("wake") if message == "wake" else handle.terminate(reason="cancelled"))
