"""A load test: one stage at a time, each a single activity."""

from temporalio import workflow

from ..activities.load.activities import LoadActivities
from ..activities.messages import EvaluationInput, RunProgress
from ..activities.run.activities import EvaluationActivities
from .engine import DurableEngine, Engine, cancelling_evaluation
from .policies import BOOKKEEPING, work_on


async def run_load_test(engine: Engine, work: EvaluationInput) -> None:
    options = work_on(work.run_queues.get(work.evaluation))
    while True:
        progress = await engine.call(LoadActivities.run_stage, work.evaluation, options=options)
        if progress is RunProgress.OVER:
            break
        if progress is RunProgress.WAITING:
            await engine.wait(work)
    await engine.call(EvaluationActivities.finish, work.evaluation, options=BOOKKEEPING)


@workflow.defn(name="LoadTest")
class LoadWorkflow(DurableEngine):
    """Runs a load test on Temporal."""

    @workflow.run
    async def run(self, work: EvaluationInput) -> None:
        await cancelling_evaluation(work.evaluation, run_load_test(self, work))
