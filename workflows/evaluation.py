"""An evaluation: a child workflow for each run, a batch at a time.

Pause and cancel are states in the store, which every run reads. So they hold whether or not a worker or
Temporal is up when they are asked for, and across continue-as-new.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, FailureError, WorkflowAlreadyStartedError

from ..activities.messages import EvaluationInput, EvaluationProgress, RunProgress, RunRef
from ..activities.run.activities import EvaluationActivities
from . import history
from .display import as_line
from .engine import DurableEngine, Engine, cancelling_evaluation
from .policies import BOOKKEEPING, LIVENESS_TIMEOUT
from .run import RunWorkflow

OLD_RUN_ENDS_IN = 0.2
"""When an evaluation's workflow is terminated, Temporal ends its children a moment later."""


class EvaluationEngine(Engine, Protocol):
    """An engine that can also execute runs side by side."""

    async def execute_run(self, run: RunRef) -> RunProgress: ...

    async def run_batch(self, lanes: Iterable[Coroutine[Any, Any, None]], then: EvaluationInput) -> None:
        """Awaits all the lanes. The workflow may then begin again, with `then` as its argument."""


async def run_evaluation(engine: EvaluationEngine, work: EvaluationInput) -> None:
    over: bool

    async def lane(runs: Iterator[RunRef]) -> None:
        nonlocal over
        while not over and (run := next(runs, None)):
            if await engine.execute_run(replace(run, queue=work.run_queues.get(run.evaluation))) is RunProgress.OVER:
                over = True

    while batch := await _next_batch(engine, work):
        over = False
        done = work.after + len(batch) if work.until_decided else batch[-1].number
        work = work.model_copy(update={"after": done})
        runs = iter(batch)
        await engine.run_batch([lane(runs) for _ in batch[: work.max_open_runs]], then=work)
    await engine.call(EvaluationActivities.finish, work.evaluation, options=BOOKKEEPING)


async def _next_batch(engine: EvaluationEngine, work: EvaluationInput) -> list[RunRef]:
    if work.until_decided:
        return await engine.call(EvaluationActivities.next_trials, work.evaluation, options=BOOKKEEPING)
    after = RunRef(work.evaluation, work.after)
    numbers = await engine.call(EvaluationActivities.next_batch, after, options=BOOKKEEPING)
    return [RunRef(work.evaluation, number) for number in numbers]


@workflow.defn(name="Evaluation")
class EvaluationWorkflow(DurableEngine):
    """Runs an evaluation on Temporal."""

    @workflow.init
    def __init__(self, work: EvaluationInput) -> None:
        super().__init__()
        self._evaluation, self._done = work.evaluation, work.after
        self._open: dict[RunRef, workflow.ChildWorkflowHandle[RunWorkflow, RunProgress]] = {}

    @workflow.run
    async def run(self, work: EvaluationInput) -> None:
        await cancelling_evaluation(work.evaluation, run_evaluation(self, work))

    @workflow.query(name="status")
    def status(self) -> EvaluationProgress:
        """How far the workflow has got. Verdicts and pauses are in the store, which `seatrial status` reads."""
        own = sorted(run.number for run in self._open if run.evaluation == self._evaluation)
        return EvaluationProgress(self._evaluation, self._done, own)

    @workflow.signal(name="wake")
    async def wake(self) -> None:
        """Passes the signal on to every open run."""
        for child in list(self._open.values()):
            with suppress(FailureError):
                await child.signal(RunWorkflow.wake)

    async def execute_run(self, run: RunRef) -> RunProgress:
        self._open[run] = child = await self._start_child(run)
        self._show()
        try:
            progress = await child
        except ChildWorkflowError:
            # A run whose workflow was terminated stays unjudged, and a later batch takes it up.
            progress = RunProgress.DONE
        # A `finally` would also run when a stopped worker's workflows are collected, outside any workflow.
        del self._open[run]
        self._done += 1
        self._show()
        return progress

    async def _start_child(self, run: RunRef) -> workflow.ChildWorkflowHandle[RunWorkflow, RunProgress]:
        side = "" if run.evaluation == self._evaluation else "baseline/"
        while True:
            with suppress(WorkflowAlreadyStartedError):
                return await workflow.start_child_workflow(
                    RunWorkflow.run,
                    run,
                    id=f"{workflow.info().workflow_id}/{side}{run.number}",
                    task_timeout=LIVENESS_TIMEOUT,
                    static_summary=as_line(f"run {run.number} of {run.evaluation}"),
                )
            await workflow.sleep(OLD_RUN_ENDS_IN)

    def _show(self) -> None:
        progress = f"{self._done:,} runs are done and {len(self._open):,} are open"
        workflow.set_current_details(as_line(f"{self._evaluation}: {progress}"))

    async def run_batch(self, lanes: Iterable[Coroutine[Any, Any, None]], then: EvaluationInput) -> None:
        await asyncio.gather(*lanes)
        await workflow.wait_condition(workflow.all_handlers_finished)
        # A short evaluation ends without continuing as new, which Temporal holds back for a second.
        is_long = workflow.info().get_current_history_length() > history.LONG_HISTORY
        if is_long and workflow.cancellation_reason() is None:
            history.continue_as_new(then)
