"""A sign of life from a worker."""

from temporalio import workflow


@workflow.defn(name="Ping")
class PingWorkflow:
    @workflow.run
    async def run(self) -> None:
        """Being run at all is the answer."""
