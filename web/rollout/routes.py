"""Routes that start, feed and steer rollouts."""

from fastapi import APIRouter

from ...api.project.rollouts import LocalRollouts, StartedRollout
from ...api.rollout import intake
from ...api.rollout.intake import CopiedRequest, Outcome, Receipt
from ...api.rollout.requests import RolloutRequest
from ...api.rollout.status import RolloutStatus, get_rollout
from ...api.rollout.steering import Command, SteeringRequest
from ...api.tokens import Permission
from ...common.errors import NeedsOperator
from ..requesters import Operator, Pipeline, Requester, Sender, UrgentPipeline, UrgentSender, Viewer
from ..service import DecisionRequest, JsonRoute

router = APIRouter(prefix="/v1", tags=["rollouts"], route_class=JsonRoute)


class SettleRequest(DecisionRequest):
    """The outcomes whose effects have been dealt with. By default, all of them."""

    outcomes: list[str] = []


class LiftRequest(DecisionRequest):
    """The version whose ban is to be lifted."""

    version: str


@router.post("/rollouts", status_code=201)
async def start_rollout(request: RolloutRequest, requester: Pipeline) -> StartedRollout:
    """Answers once the candidate has been admitted or refused, or after a minute."""
    operator = requester.identity.may(Permission.OPERATE)
    if request.take_over and not operator:
        raise NeedsOperator("only an operator can take a route over")
    return await requester.rollouts(request.by).start_requested(requester.service.client, request, operator=operator)


@router.get("/rollouts")
def list_rollouts(requester: Viewer) -> dict[str, list[RolloutStatus]]:
    return {"rollouts": requester.rollouts().listed()}


@router.get("/rollouts/{name}", name="get_rollout")
def get_one(
    name: str, requester: Viewer, weight: int | None = None, revision: str | None = None, page: int = 1
) -> RolloutStatus:
    """With `weight` or `revision`, the verdict is the one for a controller that stands there.

    `page` is the page of `left_behind`.
    """
    return requester.rollouts().status(name, weight, revision, page)


@router.post("/rollouts/{name}/outcomes")
def send_outcomes(name: str, batch: list[Outcome], requester: UrgentSender) -> Receipt:
    """All are stored, or none. An id sent again changes nothing, except to settle it or to report a violation."""
    if not any(outcome.safety_violation for outcome in batch):
        requester.count_request()
    return intake.take_outcomes(get_rollout(requester.store, name), batch)


@router.post("/rollouts/{name}/shadow")
def send_requests_to_shadow(name: str, copies: list[CopiedRequest], requester: Sender) -> dict[str, int]:
    return {"stored": intake.take_copies(get_rollout(requester.store, name), copies)}


@router.post("/rollouts/{name}/pause")
def pause_rollout(name: str, requester: Pipeline, request: SteeringRequest | None = None) -> RolloutStatus:
    return steer(requester, name, "pause", request)


@router.post("/rollouts/{name}/abort")
def abort_rollout(name: str, requester: UrgentPipeline, request: SteeringRequest | None = None) -> RolloutStatus:
    return steer(requester, name, "abort", request)


@router.post("/rollouts/{name}/resume")
def resume_rollout(name: str, requester: Operator, request: SteeringRequest | None = None) -> RolloutStatus:
    return steer(requester, name, "resume", request)


@router.post("/rollouts/{name}/promote")
def promote_rollout(name: str, requester: Operator, request: SteeringRequest | None = None) -> RolloutStatus:
    """It takes a `reason`. With `from_weight`, it is refused once the rollout has moved on."""
    return steer(requester, name, "promote", request)


@router.post("/rollouts/{name}/settle")
def settle_rollout(name: str, requester: Operator, request: SettleRequest | None = None) -> dict[str, int]:
    request = request or SettleRequest()
    return {"settled": requester.rollouts(request.by).settle(name, request.outcomes)}


@router.post("/bans/lift")
def lift_ban(request: LiftRequest, requester: Operator) -> dict[str, str]:
    """Lets a version that was rolled back for cause have traffic and pass gates again. It takes a `reason`."""
    LocalRollouts(requester.store, requester.name(request.by, otherwise="")).lift(request.version, request.reason)
    return {"lifted": request.version}


def steer(requester: Requester, name: str, command: Command, request: SteeringRequest | None) -> RolloutStatus:
    request = request or SteeringRequest()
    by = requester.name(request.by, otherwise="" if command == "promote" else "the API")
    return LocalRollouts(requester.store, by).steer(name, command, request.reason, request.from_weight, request.seen)
