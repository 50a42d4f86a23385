"""Carry an evaluation out, on Temporal or in process, and steer it."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Literal

from ...activities.connections import Connections
from ...activities.plan import PlanKind, load_case, owner_of_workflow, plan_of, played_together
from ...activities.run.preflight import preflight_error
from ...activities.run.runner import EvaluationRunner
from ...activities.threads import in_thread
from ...common.errors import BadInput
from ...evidence.secrets.redaction import Redactor
from ...evidence.store import approvals
from ...evidence.store.evaluations import EvaluationState, RunId, Store, StoredEvaluation
from ...evidence.store.leases import EXPIRY
from ...evidence.verdicts import Verdict
from ..home import login_name
from ..lease import finishes_before, under_lease
from ..temporal import embedded
from .in_process import run_in_process
from .retry import reopen_runs

IN_PROCESS = ""
"""The queue of an evaluation that has none."""


def own_queue() -> str:
    """Returns a new private task queue.

    Another terminal's worker would take these runs with the wrong directory, keys and code.
    """
    return f"seatrial-local-{secrets.token_hex(6)}"


async def run_evaluation(store: Store, evaluation: str) -> None:
    """Returns when the evaluation has finished, whoever does the work, or has stopped itself for some trouble."""
    stored, sides = owner_of_workflow(store, evaluation), played_together(store, evaluation)
    if stored.finished:
        return

    def has_stopped() -> bool:
        return any(store.evaluation(side).stopped for side in sides)

    def has_come_to_rest() -> bool:
        return has_stopped() and not (any(map(store.runs_in_progress, sides)) and any(map(store.is_worked_on, sides)))

    _require_open(store, stored.id)
    check_preflight(store, evaluation)
    if has_stopped():
        await unpause(store, evaluation)

    await finishes_before(_carry_out(store, stored), has_come_to_rest)


async def run_together(store: Store, evaluations: Sequence[str]) -> None:
    owners = dict.fromkeys(owner_of_workflow(store, name).id for name in evaluations)
    await asyncio.gather(*(run_evaluation(store, name) for name in owners))


async def _carry_out(store: Store, stored: StoredEvaluation) -> None:
    if stored.queue == IN_PROCESS:
        await under_lease(store, stored.id, partial(run_in_process, store, stored.id))
        return
    # Temporal's client takes about as long to import as its server takes to start.
    importing = asyncio.get_running_loop().run_in_executor(None, import_module, "seatrial.api.temporal.durable")
    with embedded.leased_if_needed(store.home):
        await (await importing).run_evaluation(store, stored)


def check_preflight(store: Store, evaluation: str) -> None:
    """Refuses to go on with a local evaluation from the wrong setting. Shared workers check their own."""
    for side in played_together(store, evaluation):
        plan = plan_of(store, side)
        pending = store.unjudged(side, limit=1) or ([1] if plan.until_decided else [])
        if pending and not store.evaluation(side).queue.startswith(store.shared_queue):
            case = load_case(store, store.run(RunId(side, pending[0])).document)
            if problem := preflight_error(plan, case):
                raise BadInput(f"{side} cannot go on from here: {problem}")


async def pause(store: Store, evaluation: str, by: str | None = None) -> None:
    _require_open(store, evaluation)
    for side in played_together(store, evaluation):
        store.move(side, EvaluationState.PAUSED, start=[EvaluationState.RUNNING], by=by or login_name())


async def unpause(store: Store, evaluation: str, by: str | None = None) -> None:
    """Lifts a pause. Where the evaluation had stopped itself, the runs that ended in errors are made again."""
    for side in played_together(store, evaluation):
        if store.evaluation(side).stopped:
            await in_thread(reopen_runs, store, side, [Verdict.ERROR])
        store.move(side, EvaluationState.RUNNING, start=[EvaluationState.PAUSED], by=by or login_name())
    await _notify_workflow(store, evaluation, "wake")


async def resume_elsewhere(store: Store, evaluation: str, by: str | None = None) -> None:
    """Resumes an evaluation without working on it, and refuses if nothing else would."""
    if (stored := owner_of_workflow(store, evaluation)).finished:
        return
    _require_open(store, evaluation)
    if not stored.queue.startswith(store.shared_queue):
        if stored.holder is None or stored.attended < time.time() - EXPIRY:
            raise BadInput(f"no command is working on {evaluation}; go on in a terminal: seatrial resume {evaluation}")
        await unpause(store, evaluation, by)
        return
    from ..temporal import connection, durable

    await connection.require_worker(store)
    await unpause(store, evaluation, by)
    async with connection.connected(store) as client:
        await durable.start(client, store, stored)


async def cancel(store: Store, evaluation: str, by: str | None = None, why: str | None = None) -> None:
    """Cancels an evaluation and closes its runs. It needs no worker: closing a run fences whoever was executing it."""
    _require_open(store, evaluation)
    reason = "the evaluation was cancelled" + (f" by {by}: {why}" if why else "")
    async with Connections() as connections:
        runner = EvaluationRunner(store, connections)
        await runner.cancel(evaluation, Redactor(store.keys).text(reason), by or login_name())
    await _notify_workflow(store, evaluation, "terminate")


async def decide(
    store: Store, approval: str, *, approved: bool, by: str, reason: str | None
) -> approvals.ApprovalRequest:
    if not by.strip():
        raise BadInput("an approval needs the name of who decides")
    name = approval_named(approvals.waiting(store), approval)
    question = approvals.answer(store, name, approved=approved, by=by, reason=reason)
    await _notify_workflow(store, question.evaluation, "wake")
    return question


def approval_named(waiting: Sequence[approvals.ApprovalRequest], name: str) -> str:
    """Returns the id of the approval that is meant by its own id, or by its run's or its evaluation's."""
    named = [q.id for q in waiting if name in (q.evaluation, f"{q.evaluation}/{q.run}")]
    if len(named) > 1:
        raise BadInput(f"{name} waits for several approvals; name one of: {', '.join(named)}")
    return named[0] if named else name


def _require_open(store: Store, evaluation: str) -> None:
    if (stored := store.evaluation(evaluation)).finished and stored.state != EvaluationState.CANCELLED:
        raise BadInput(f"{evaluation} has already finished")
    if plan_of(store, evaluation).kind in (PlanKind.AUDIT, PlanKind.IMPORT):
        raise BadInput(f"{evaluation} is read from files; to finish it, repeat its command with --id {evaluation}")


async def _notify_workflow(store: Store, evaluation: str, message: Literal["wake", "terminate"]) -> None:
    """Wakes or terminates the evaluation's workflow, if Temporal is up.

    This only saves time: the store already holds the decision, and the workflow will find it there.
    """
    stored = owner_of_workflow(store, evaluation)
    if stored.queue != IN_PROCESS and embedded.is_up(store.home):
        from ..temporal import connection

        with suppress(BadInput):
            async with connection.connected(store) as client:
                handle = client.get_workflow_handle(stored.workflow_id)
                await (handle.signal("wake") if message == "wake" else handle.terminate(reason="cancelled"))
