"""A route, which is watched for as long as it exists."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from ..activities.route.activities import RouteActivities
from ..activities.route.messages import RouteStep
from . import history
from .display import as_block, as_line
from .policies import SHORT

IDLE_LOOK = 120.0
"""Each look is a timer and an activity, so an idle route costs 1,440 of Temporal's actions a day."""


@workflow.defn(name="Route")
class RouteWorkflow:
    """Looks at the live version at intervals, and whenever the route has changed."""

    def __init__(self) -> None:
        self._step: RouteStep | None = None
        self._news = False

    @workflow.run
    async def run(self, route: str) -> None:
        while not history.is_long():
            self._news = False
            await self._look(route)
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._news, timeout=IDLE_LOOK)
        history.continue_as_new(route)

    @workflow.signal(name="wake")
    def wake(self) -> None:
        self._news = True

    @workflow.query(name="status")
    def status(self) -> RouteStep | None:
        """Where the route stood at the last look."""
        return self._step

    async def _look(self, route: str) -> None:
        """A look that fails comes round again. Meanwhile the route's status and metrics say that it is unwatched."""
        try:
            step = await workflow.execute_activity_method(RouteActivities.look_at_route, route, **SHORT)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            return
        self._step = step
        workflow.set_current_details(f"{as_line(f'{step.live} is live')}\n\n{as_block(step.alerts)}")
