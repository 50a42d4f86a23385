"""What the workflows of routes and releases get from their activities. Histories store these by field name."""

from pydantic import ConfigDict

from ...common.models import Frozen
from ..messages import EvaluationInput
from .status import ReleaseStatus


class ReleaseStep(Frozen):
    """Where a release stands, and which children its workflow is to be running."""

    model_config = ConfigDict(defer_build=False)

    status: ReleaseStatus
    evaluations: tuple[EvaluationInput, ...] = ()
    queue: str | None = None
    """Where those evaluations run."""
    rollout_workflow: str | None = None
    """The id of the workflow of its rollout, while that is under way."""
    finished: bool = False
    next_look: float
    """In seconds."""


class RouteStep(Frozen):
    """Where a route stood at a look."""

    model_config = ConfigDict(defer_build=False)

    live: str
    alerts: tuple[str, ...]
