"""One run of one scenario. Its steps are in the journal, so its history holds only ids."""

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from seatrial.activities.evaluation import EvaluationActivities, Progress, RunRef
from seatrial.workflows.policies import BOOKKEEPING, WORK
from seatrial.workflows.waiting import Waits


@workflow.defn(name="ScenarioRun")
class RunWorkflow(Waits):
    @workflow.run
    async def run(self, run: RunRef) -> Progress:
        while (progress := await self._make(run)) is Progress.WAITING:
            await self.nap(run)
        return progress

    async def _make(self, run: RunRef) -> Progress:
        try:
            return await workflow.execute_activity_method(EvaluationActivities.make_run, run, **WORK)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            trouble = f"the harness gave up on it: {error.cause}"
        await workflow.execute_activity_method(EvaluationActivities.give_up, args=[run, trouble], **BOOKKEEPING)
        return Progress.JUDGED
