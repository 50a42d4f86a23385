"""The HTTP API for routes: their releases, their outcomes, and `undo`."""

from fastapi import APIRouter

from ...api.rollout import intake
from ...api.rollout.intake import CopiedRequest, Receipt, RouteOutcome
from ...api.route.status import ReleaseReport, ReleaseStatus, RouteStatus, StoredRoute
from ...api.route.submitting import ReleaseRequest, RunsReport
from ...api.tokens import Permission
from ...scenarios.formats.production.release import RouteName
from ..requesters import Pipeline, Sender, UrgentPipeline, UrgentSender, Viewer
from ..service import DecisionRequest, JsonRoute

router = APIRouter(prefix="/v1/routes", tags=["routes"], route_class=JsonRoute)


class UndoRequest(DecisionRequest):
    """Why the traffic is to go back to the previous version."""

    version: str | None = None
    """The version that the sender saw live. Nothing is undone if another is by now."""


class AbortRequest(DecisionRequest):
    """The release that is to be stopped. By default, the one under way."""

    release: str | None = None


@router.get("")
def list_routes(requester: Viewer) -> dict[str, list[RouteStatus]]:
    return {"routes": requester.routes().listed()}


@router.get("/{name}")
def get_route(name: str, requester: Viewer) -> RouteStatus:
    """With no rollout under way, `candidate` is null and `weight` is 0."""
    return requester.routes().status(name)


@router.post("/{name}/outcomes")
def send_route_outcomes(name: str, batch: list[RouteOutcome], requester: UrgentSender) -> Receipt:
    """Outcomes with `version` in place of `arm`, at any time. They count for whatever is under way."""
    if not any(outcome.safety_violation for outcome in batch):
        requester.count_request()
    return intake.take_route_outcomes(requester.store, name, batch)


@router.post("/{name}/shadow")
def send_route_requests_to_shadow(name: str, copies: list[CopiedRequest], requester: Sender) -> dict[str, int]:
    """Copies of real requests, at any time. They are played only while a candidate is in its shadow stage."""
    under_way = StoredRoute.get(requester.store, name).under_way
    return {"stored": intake.take_copies(under_way, copies) if under_way else 0}


@router.post("/{name}/releases", status_code=201)
def start_release(name: RouteName, request: ReleaseRequest, requester: Pipeline) -> ReleaseStatus:
    """The same request again attaches to the release. The sender makes its runs, and reports them."""
    operator = requester.identity.may(Permission.OPERATE)
    return requester.routes(request.by).submit_as(name, request, operator=operator)


@router.get("/{name}/releases/{release}")
def get_release(name: str, release: str, requester: Viewer) -> ReleaseReport:
    return requester.routes().report(name, release)


@router.post("/{name}/releases/{release}/runs")
def report_runs(name: str, release: str, report: RunsReport, requester: Pipeline) -> ReleaseStatus:
    """Says how far a release's runs have got, or that they have been uploaded and can be gated."""
    return requester.routes().note_runs(name, release, report)


@router.post("/{name}/abort")
def abort_release(name: str, requester: UrgentPipeline, request: AbortRequest | None = None) -> RouteStatus:
    request = request or AbortRequest()
    return requester.routes(request.by).abort(name, request.release, request.reason)


@router.post("/{name}/undo")
def undo_release(name: str, requester: UrgentPipeline, request: UndoRequest | None = None) -> RouteStatus:
    """Gives the traffic back to the previous version, and stops a rollout that is under way."""
    request = request or UndoRequest()
    return requester.routes(request.by).undo(name, request.reason, request.version)
