"""Routes that compare and gate evaluations."""

from fastapi import APIRouter

from ...api.project.releases import GateRequest
from ...api.release.profiles import built_in_profile
from ...evaluators.release.comparison import Comparison
from ...evaluators.release.scorecard import Scorecard
from ...scenarios.formats.profile import About
from ..requesters import Pipeline, Viewer
from ..service import JsonRoute

router = APIRouter(prefix="/v1", tags=["releases"], route_class=JsonRoute)


@router.get("/comparison")
def compare(
    baseline: str,
    candidate: str,
    requester: Viewer,
    level: str | None = None,
    margin: float = 0.05,
    alpha: float = 0.05,
    about: About = "requests",
) -> Comparison:
    return requester.releases().compare(baseline, candidate, level, margin, alpha, about)


@router.post("/evaluations/{name}/gate")
def gate(name: str, asked: GateRequest, requester: Pipeline) -> Scorecard:
    """The answer is a 200 whatever the decision, so read `decision`."""
    return requester.releases(asked.by).gate(name, asked.profile or built_in_profile(), asked.baseline)
