"""The activity of a load test."""

from temporalio import activity

from ..messages import RunProgress
from .stages import LoadRunner


class LoadActivities:
    """The activities of a load test. A whole stage is one, which keeps Temporal out of the measured path."""

    def __init__(self, runner: LoadRunner) -> None:
        self._runner = runner

    @activity.defn(name="run_stage")
    async def run_stage(self, evaluation: str) -> RunProgress:
        """Runs the next stage, and stores what it measured."""
        return await self._runner.run_stage(evaluation)
