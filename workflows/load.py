"""A load test: one stage at a time, each a single activity."""

from temporalio import workflow

from seatrial.activities.evaluation import Evaluating, EvaluationActivities, Progress
from seatrial.activities.load.activities import LoadActivities
from seatrial.workflows.policies import BOOKKEEPING, WORK
from seatrial.workflows.waiting import Waits


@workflow.defn(name="LoadTest")
class LoadWorkflow(Waits):
    @workflow.run
    async def run(self, work: Evaluating) -> None:
        while (progress := await self._stage(work)) is not Progress.OVER:
            if progress is Progress.WAITING:
                await self.nap(work)
        await workflow.execute_activity_method(EvaluationActivities.finish, work.evaluation, **BOOKKEEPING)

    async def _stage(self, work: Evaluating) -> Progress:
        return await workflow.execute_activity_method(LoadActivities.run_stage, work.evaluation, **WORK)
