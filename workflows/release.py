"""A release: it waits for its turn, runs its evaluation and then its rollout as children, and watches the result."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ChildWorkflowError, WorkflowAlreadyStartedError

from ..activities.messages import EvaluationInput
from ..activities.route.activities import RouteActivities
from ..activities.route.messages import ReleaseStep
from ..activities.route.status import ReleaseStatus
from . import history
from .display import as_block, as_line
from .evaluation import EvaluationWorkflow
from .policies import BOOKKEEPING, LIVENESS_TIMEOUT
from .rollout import RolloutWorkflow

REST_AFTER_FAILURE = 30.0
OUTLIVES_ITS_PARENT = workflow.ParentClosePolicy.ABANDON
"""A child must go on through its parent's continue-as-new. The store says when it has ended."""


@workflow.defn(name="Release")
class ReleaseWorkflow:
    """Takes one candidate from its first run to the end of its watch."""

    @workflow.init
    def __init__(self, route: str, release: str) -> None:
        self._route, self._release = route, release
        self._status: ReleaseStatus | None = None
        self._news = False
        self._children: dict[str, asyncio.Task[None]] = {}

    @workflow.run
    async def run(self, route: str, release: str) -> None:
        """Cancelling the workflow aborts the release, unless that has been promoted."""
        steps = asyncio.create_task(self._go_through_steps())
        try:
            await asyncio.shield(steps)
        except asyncio.CancelledError:
            await workflow.execute_activity_method(
                RouteActivities.abort_release, args=[route, release, "its workflow was cancelled"], **BOOKKEEPING
            )
            self.wake()
            await steps
            raise

    async def _go_through_steps(self) -> None:
        while not (step := await self._advance()).finished:
            for work in step.evaluations:
                self._run_child(work.workflow_id, partial(self._evaluate, work, step.queue))
            if step.rollout_workflow:
                self._run_child(step.rollout_workflow, partial(self._roll_out, step.rollout_workflow))
            await self._wait_for_news(step)

    @workflow.signal(name="wake")
    def wake(self) -> None:
        """Says that its route, its evaluation or its rollout has changed."""
        self._news = True

    @workflow.query(name="status")
    def status(self) -> ReleaseStatus | None:
        """Where the release stood at the last look."""
        return self._status

    async def _advance(self) -> ReleaseStep:
        while True:
            self._news = False
            with suppress(ActivityError):
                step = await workflow.execute_activity_method(
                    RouteActivities.advance_release, args=[self._route, self._release], **BOOKKEEPING
                )
                self._show(step.status)
                return step
            await workflow.sleep(REST_AFTER_FAILURE, summary="its last step failed")

    async def _evaluate(self, work: EvaluationInput, queue: str | None) -> None:
        await workflow.execute_child_workflow(
            EvaluationWorkflow.run,
            work,
            id=work.workflow_id,
            task_queue=queue,
            task_timeout=LIVENESS_TIMEOUT,
            parent_close_policy=OUTLIVES_ITS_PARENT,
            static_summary=as_line(work.evaluation),
        )

    async def _roll_out(self, workflow_id: str) -> None:
        await workflow.execute_child_workflow(
            RolloutWorkflow.run,
            self._release,
            id=workflow_id,
            task_timeout=LIVENESS_TIMEOUT,
            parent_close_policy=OUTLIVES_ITS_PARENT,
            static_summary=as_line(self._release),
        )

    def _run_child(self, workflow_id: str, execute: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Starts a child unless it is running. One that fails is started again at the next look."""

        async def see_through() -> None:
            with suppress(WorkflowAlreadyStartedError, ChildWorkflowError):
                await execute()
                self.wake()
            del self._children[workflow_id]

        if workflow_id not in self._children:
            self._children[workflow_id] = asyncio.create_task(see_through())

    async def _wait_for_news(self, step: ReleaseStep) -> None:
        with suppress(TimeoutError):
            summary = as_line(f"{step.status.state}: {step.status.reason}")
            await workflow.wait_condition(lambda: self._news, timeout=step.next_look, timeout_summary=summary)
        if history.is_long() and workflow.cancellation_reason() is None:
            history.continue_as_new(self._route, self._release)

    def _show(self, status: ReleaseStatus) -> None:
        """Puts the status where Temporal's UI and CLI show it. The memo changes only with a step."""
        if self._status is None or (status.state, status.weight) != (self._status.state, self._status.weight):
            workflow.upsert_memo(status.model_dump(include={"route", "candidate", "state", "weight", "reason"}))
        self._status = status
        headline = as_line(f"{status.candidate} on {status.route}: {status.state} at {status.weight}%")
        workflow.set_current_details(f"{headline}\n\n{as_block([status.reason])}")
