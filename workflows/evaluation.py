"""An evaluation: a child workflow for each run, a batch at a time.

Pause and cancel are states in the store, which every run reads. So they hold whether or not a worker or
Temporal is up when they are asked for, and across continue-as-new.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, FailureError

from seatrial.activities.evaluation import Evaluating, EvaluationActivities, Progress, RunRef
from seatrial.workflows.policies import BOOKKEEPING, NOTICED_WITHIN
from seatrial.workflows.run import RunWorkflow

LONG_HISTORY = 1000
"""A short evaluation ends without continuing as new, which Temporal holds back for a second."""


@workflow.defn(name="Evaluation")
class EvaluationWorkflow:
    def __init__(self) -> None:
        self._open: dict[int, workflow.ChildWorkflowHandle[RunWorkflow, Progress]] = {}
        self._over = False

    @workflow.run
    async def run(self, work: Evaluating) -> None:
        while batch := await workflow.execute_activity_method(
            EvaluationActivities.next_batch, RunRef(work.evaluation, work.after), **BOOKKEEPING
        ):
            numbers, work = iter(batch), replace(work, after=batch[-1])
            await asyncio.gather(*(self._lane(work.evaluation, numbers) for _ in batch[: work.width]))
            await workflow.wait_condition(workflow.all_handlers_finished)
            if workflow.info().get_current_history_length() > LONG_HISTORY:
                workflow.continue_as_new(work)
        await workflow.execute_activity_method(EvaluationActivities.finish, work.evaluation, **BOOKKEEPING)

    @workflow.signal
    async def wake(self) -> None:
        """Something that the runs may be waiting for has happened."""
        for child in list(self._open.values()):
            with suppress(FailureError):
                await child.signal(RunWorkflow.wake)

    async def _lane(self, evaluation: str, numbers: Iterator[int]) -> None:
        while not self._over and (number := next(numbers, None)):
            self._open[number] = child = await workflow.start_child_workflow(
                RunWorkflow.run,
                RunRef(evaluation, number),
                id=f"{workflow.info().workflow_id}/{number}",
                task_timeout=NOTICED_WITHIN,
            )
            # A run whose workflow was terminated stays unjudged, and `finish` reports it as an error.
            with suppress(ChildWorkflowError):
                if await child is Progress.OVER:
                    self._over = True
            del self._open[number]
