"""The activities of an evaluation. Saved histories carry these names, so they stay when a method is renamed."""

from temporalio import activity

from ...evidence.events import EndCause
from ..messages import EvaluationInput, RunProgress, RunRef
from ..threads import in_thread
from .runner import EvaluationRunner
from .trials.until_decided import next_trials

TRIES_FOR_A_WORKER_WITH_THE_FILES = 14
"""They take about a minute."""


class EvaluationActivities:
    """Temporal calls these, and so does `--in-process`. Each one is safe to repeat."""

    def __init__(self, runner: EvaluationRunner) -> None:
        self._runner = runner

    @activity.defn(name="create")
    async def create(self, name: str, template: str) -> EvaluationInput:
        """Creates a scheduled evaluation from its stored template."""
        may_pass_on = activity.info().attempt <= TRIES_FOR_A_WORKER_WITH_THE_FILES
        return await in_thread(self._runner.create, name, template, may_pass_on=may_pass_on)

    @activity.defn(name="next_batch")
    async def next_batch(self, after: RunRef) -> list[int]:
        """Returns the numbers of the runs to execute next, or none when the evaluation is over."""
        return await in_thread(self._runner.next_batch, after)

    @activity.defn(name="next_trials")
    async def next_trials(self, candidate: str) -> list[RunRef]:
        """Returns the runs of either side that can still change a gate's decision, or none when it is made."""
        return await next_trials(self._runner, candidate)

    @activity.defn(name="make_run")
    async def execute_run(self, run: RunRef) -> RunProgress:
        """Plays one run from wherever its journal stands, and judges it."""
        return await self._runner.execute_run(run)

    @activity.defn(name="give_up")
    async def give_up(self, run: RunRef, trouble: str) -> None:
        """Closes a run as an error, since the harness could not execute it however often it tried."""
        await self._runner.close_run(run, EndCause.HARNESS, trouble)

    @activity.defn(name="finish")
    async def finish(self, evaluation: str) -> None:
        """Closes the runs that were never executed, and seals the evidence."""
        await self._runner.finish(evaluation)

    @activity.defn(name="cancel")
    async def cancel(self, evaluation: str) -> None:
        await self._runner.cancel(evaluation, "its workflow was cancelled", "Temporal")
