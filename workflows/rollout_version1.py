"""The course of a rollout's workflow in version 1, kept so that one in flight replays and then starts anew."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError

from ..activities.rollout.activities import RolloutActivities
from ..activities.rollout_version1 import Version1Activities
from . import history
from .evaluation import EvaluationWorkflow
from .policies import BOOKKEEPING, RETRY_FOREVER


async def hand_over(rollout: str) -> None:
    evaluating = asyncio.create_task(_evaluate(rollout))
    while not await workflow.execute_activity_method(Version1Activities.move_traffic, rollout, **RETRY_FOREVER):
        if workflow.info().is_continue_as_new_suggested():
            history.continue_as_new(rollout)
        anew = await workflow.execute_activity_method(Version1Activities.await_new_weight, rollout, **RETRY_FOREVER)
        if anew:
            history.continue_as_new(rollout)
    evaluating.cancel()
    with suppress(ActivityError):
        await workflow.execute_activity_method(RolloutActivities.finalize, rollout, **BOOKKEEPING)


async def _evaluate(rollout: str) -> None:
    with suppress(ActivityError):
        while True:
            for work in await workflow.execute_activity_method(
                Version1Activities.weigh_evidence, args=[rollout, []], **RETRY_FOREVER
            ):
                with suppress(WorkflowAlreadyStartedError):
                    await workflow.start_child_workflow(
                        EvaluationWorkflow.run,
                        work,
                        id=work.workflow_id,
                        parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    )
