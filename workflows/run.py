"""One run of one scenario. Its steps are in the journal, so its history holds only ids."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from seatrial.activities.evaluation import EvaluationActivities, Progress, RunRef
from seatrial.workflows.policies import BOOKKEEPING, WORK

LONGEST_NAP = 60.0


@workflow.defn(name="ScenarioRun")
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.run
    async def run(self, run: RunRef) -> Progress:
        nap = 1.0
        while (progress := await self._make(run)) is Progress.WAITING:
            # The timer stands in for a signal that never came, as when Temporal was down.
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=nap)
            nap = min(2 * nap, LONGEST_NAP)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(run)
        return progress

    @workflow.signal
    def wake(self) -> None:
        self._woken = True

    async def _make(self, run: RunRef) -> Progress:
        self._woken = False
        try:
            return await workflow.execute_activity_method(EvaluationActivities.make_run, run, **WORK)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            trouble = f"the harness gave up on it: {error.cause}"
        await workflow.execute_activity_method(EvaluationActivities.give_up, args=[run, trouble], **BOOKKEEPING)
        return Progress.JUDGED
