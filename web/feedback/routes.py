"""Routes that read, report and triage failures."""

from fastapi import APIRouter, HTTPException

from ...api.feedback.failures import CountedFailure
from ...api.feedback.reports import FailureReport, ReportReceipt
from ...api.project.failures import Advance, Approve, Close, Duplicate, ScenarioRequest, SeenFailure, Triage, WontFix
from ...api.tokens import Permission
from ...evidence.failures import KnownFailure
from ..requesters import Operator, Sender, Viewer
from ..service import JsonRoute

router = APIRouter(prefix="/v1/failures", tags=["failures"], route_class=JsonRoute)


@router.get("")
def list_failures(requester: Viewer) -> dict[str, list[CountedFailure]]:
    return {"failures": requester.failures().listed()}


@router.post("", status_code=201)
def report_failure(report: FailureReport, requester: Sender) -> ReportReceipt:
    """Enters a failure that a person saw. The same report again changes nothing."""
    if report.has_expectations and not requester.identity.may(Permission.RUN):
        raise HTTPException(403, "with the role outcomes, a report's rules may only name tools and fields")
    return requester.failures(report.by).report(report)


@router.get("/{name}")
def get_failure(name: str, requester: Viewer) -> SeenFailure:
    return requester.failures().get(name)


@router.get("/{name}/scenario")
def get_scenario(name: str, requester: Viewer, run: str | None = None) -> dict[str, str]:
    """The failure as a redacted scenario and its world, by file name."""
    return requester.failures().scenario(name, ScenarioRequest(run=run), None)


@router.post("/{name}/scenario")
def get_scenario_with_expectations(name: str, asked: ScenarioRequest, requester: Operator) -> dict[str, str]:
    """The same, with expectations added. It changes nothing."""
    return requester.failures().scenario(name, asked, None)


@router.post("/{name}/triage")
def triage(name: str, change: Triage, requester: Operator) -> KnownFailure:
    return requester.failures(change.by).change(name, change)


@router.post("/{name}/advance")
def advance(name: str, change: Advance, requester: Operator) -> KnownFailure:
    return requester.failures(change.by).change(name, change)


@router.post("/{name}/close")
def close(name: str, change: Close, requester: Operator) -> KnownFailure:
    return requester.failures(change.by).change(name, change)


@router.post("/{name}/wont-fix")
def wont_fix(name: str, change: WontFix, requester: Operator) -> KnownFailure:
    return requester.failures(change.by).change(name, change)


@router.post("/{name}/approve")
def approve(name: str, change: Approve, requester: Operator) -> KnownFailure:
    """Carries out another operator's `proposal` to lower a P0 or to set it aside."""
    return requester.failures(change.by).change(name, change)


@router.post("/{name}/duplicate")
def duplicate(name: str, change: Duplicate, requester: Operator) -> KnownFailure:
    return requester.failures(change.by).change(name, change)
