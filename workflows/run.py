"""One run of one scenario. Its steps are in the journal, so its history holds only ids."""

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from ..activities.messages import RunProgress, RunRef
from ..activities.run.activities import EvaluationActivities
from .engine import DurableEngine, Engine
from .policies import BOOKKEEPING, work_on


async def run_scenario(engine: Engine, run: RunRef) -> RunProgress:
    try:
        while True:
            progress = await engine.call(EvaluationActivities.execute_run, run, options=work_on(run.queue))
            if progress is not RunProgress.WAITING:
                return progress
            await engine.wait(run)
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise
        trouble = f"the harness gave up on it: {error.cause}"
        await engine.call(EvaluationActivities.give_up, run, trouble, options=BOOKKEEPING)
        return RunProgress.DONE


@workflow.defn(name="ScenarioRun")
class RunWorkflow(DurableEngine):
    """Runs one scenario on Temporal, as a child of its evaluation."""

    @workflow.run
    async def run(self, run: RunRef) -> RunProgress:
        return await run_scenario(self, run)
