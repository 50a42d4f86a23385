"""A rollout. The workflow owns time, order and failure, and the store holds the state and the evidence."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    WorkflowAlreadyStartedError,
    is_cancelled_exception,
)

from ..activities.messages import EvaluationInput
from ..activities.rollout.activities import RolloutActivities
from ..activities.rollout.messages import Chore, ChoreResult, Command, RolloutStep, SteeringRequest
from . import history
from .display import as_block, as_line
from .evaluation import EvaluationWorkflow
from .policies import BOOKKEEPING, LIVENESS_TIMEOUT, NOTICE, ONCE, RETRY_FOREVER, SHORT, ActivityOptions
from .rollout_version1 import hand_over

REST_AFTER_FAILURE = 30.0

CHORES: dict[Chore, tuple[Callable[..., Awaitable[ChoreResult]], ActivityOptions]] = {
    Chore.WEIGHT: (RolloutActivities.set_weight, RETRY_FOREVER),
    Chore.TRACES: (RolloutActivities.judge_traces, SHORT),
    Chore.GUARDS: (RolloutActivities.read_guards, SHORT),
    Chore.PROBES: (RolloutActivities.plan_probes, SHORT),
    Chore.NOTICES: (RolloutActivities.announce, NOTICE),
}


@workflow.defn(name="Rollout")
class RolloutWorkflow:
    """Takes one candidate through its stages, to a promotion or a rollback."""

    @workflow.init
    def __init__(self, rollout: str) -> None:
        self._step = RolloutStep(id=rollout)
        self._news = False
        self._due: set[Chore] = set()
        self._evaluations: dict[str, asyncio.Task[None]] = {}

    @workflow.run
    async def run(self, rollout: str) -> None:
        """Cancelling the workflow aborts the rollout, and the workflow ends once the router has followed."""
        if not workflow.patched("stages"):
            return await hand_over(rollout)
        stages = asyncio.create_task(self._go_through_stages(rollout))
        try:
            await asyncio.shield(stages)
        except asyncio.CancelledError:
            with suppress(ApplicationError):
                await self._steer("abort", SteeringRequest(reason="its workflow was cancelled"), BOOKKEEPING)
            await stages
            raise

    async def _go_through_stages(self, rollout: str) -> None:
        lanes = [asyncio.create_task(self._work_on(chore)) for chore in Chore]
        await self._look(RolloutActivities.admit)
        while not self._step.ended:
            self._due.update(self._step.due)  # such as setting the weight of a new stage
            await self._wait_for_news(self._step.next_look)
            await self._look(RolloutActivities.evaluate_stage)  # advances, holds or rolls back
        for lane in lanes:
            lane.cancel()
        with suppress(ActivityError):
            await workflow.execute_activity_method(
                RolloutActivities.finalize, rollout, summary=self._summary, **BOOKKEEPING
            )
        await workflow.wait_condition(workflow.all_handlers_finished)

    @workflow.signal(name="wake")
    def wake(self) -> None:
        """Says that there is new evidence, or that a command has changed the rollout."""
        self._news = True

    @workflow.query(name="status")
    def status(self) -> RolloutStep:
        """Where the rollout stood at the last look."""
        return self._step

    @workflow.update(name="pause")
    async def pause(self, request: SteeringRequest | None = None) -> RolloutStep:
        return await self._steer("pause", request)

    @workflow.update(name="resume")
    async def resume(self, request: SteeringRequest | None = None) -> RolloutStep:
        return await self._steer("resume", request)

    @workflow.update(name="promote")
    async def promote(self, request: SteeringRequest | None = None) -> RolloutStep:
        """Takes `by` and `reason`. It is tried only once, since a second try could move a second stage."""
        return await self._steer("promote", request, ONCE)

    @workflow.update(name="abort")
    async def abort(self, request: SteeringRequest | None = None) -> RolloutStep:
        return await self._steer("abort", request)

    async def _steer(
        self, command: Command, request: SteeringRequest | None, options: ActivityOptions = SHORT
    ) -> RolloutStep:
        request = request or SteeringRequest()
        if not request.by and command != "promote":
            request = request.model_copy(update={"by": "Temporal"})
        try:
            step: RolloutStep = await workflow.execute_activity_method(
                RolloutActivities.steer, args=[self._step.id, command, request], summary=command, **options
            )
        except ActivityError as error:
            raise ApplicationError(str(error.cause)) from None
        finally:
            self.wake()
        self._show(step)
        return step

    async def _look(self, activity: Callable[..., Awaitable[RolloutStep]]) -> None:
        """Keeps the last step when a look fails. If that goes on, the watchdog alerts and then rolls back."""
        self._news = False
        with suppress(ActivityError):
            self._show(await workflow.execute_activity_method(activity, self._step.id, summary=self._summary, **SHORT))

    async def _wait_for_news(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._news, timeout=seconds, timeout_summary=self._summary)
        if history.is_long():
            await workflow.wait_condition(workflow.all_handlers_finished)
            if workflow.cancellation_reason() is None:
                history.continue_as_new(self._step.id)

    async def _work_on(self, chore: Chore) -> None:
        """Does one chore each time that it falls due, by a look or by its own clock."""
        (activity, options), result = CHORES[chore], ChoreResult()
        while True:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: chore in self._due, timeout=result.again_in, timeout_summary=f"until its {chore} are due"
                )
            self._due.discard(chore)
            try:
                result = await workflow.execute_activity_method(activity, self._step.id, **options)
            except ActivityError as error:
                if is_cancelled_exception(error):
                    return
                self.wake()
                await workflow.sleep(REST_AFTER_FAILURE, summary=f"its {chore} failed")
                self._due.add(chore)
                continue
            self._news |= result.news
            for work in result.evaluations:
                if work.evaluation not in self._evaluations:
                    self._evaluations[work.evaluation] = asyncio.create_task(self._evaluate(work))

    async def _evaluate(self, work: EvaluationInput) -> None:
        """Runs probes or shadow runs as a child workflow, which outlives a continue-as-new."""
        with suppress(WorkflowAlreadyStartedError, ChildWorkflowError):
            await workflow.execute_child_workflow(
                EvaluationWorkflow.run,
                work,
                id=work.workflow_id,
                task_timeout=LIVENESS_TIMEOUT,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
            self._due.add(Chore.PROBES)
        del self._evaluations[work.evaluation]

    def _show(self, step: RolloutStep) -> None:
        """Puts the step where Temporal's UI and CLI show it. The memo changes only with a decision."""
        if (step.state, step.weight, step.decisions) != (self._step.state, self._step.weight, self._step.decisions):
            workflow.upsert_memo(step.model_dump(include={"state", "stage", "weight", "reason"}))
        self._step = step
        alerts = (f"alert: {alert}" for alert in step.alerts)
        workflow.set_current_details(f"{self._summary}\n\n{as_block([*alerts, *step.decisions])}")

    @property
    def _summary(self) -> str:
        return as_line(f"{self._step.state} at {self._step.weight}%: {self._step.reason}")
