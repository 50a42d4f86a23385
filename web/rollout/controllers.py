"""Routes for Argo Rollouts and Flagger, which own the weights and ask for verdicts."""

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from ...api.rollout import controllers
from ...api.rollout.status import RolloutStatus, StoredRollout, get_rollout
from ...api.tokens import Permission, roles_with
from ...common.inputs.declared import Declared
from ...evaluators.rollout.flagger import Hook
from ..requesters import Requester, UrgentPipeline
from ..service import JsonRoute

router = APIRouter(prefix="/v1", tags=["controllers"], route_class=JsonRoute)
NOT_YET = 409
"""Flagger takes any status up to 202 for a yes."""
TOKEN_IN_BODY = {"security": [{"token": roles_with(Permission.SEND)}]}


class WeightRequest(Declared):
    """The weight that a controller has set, and the revision that it is rolling out."""

    model_config = ConfigDict(defer_build=False)

    weight: int | None = None
    revision: str | None = None


class FlaggerRequest(BaseModel):
    """What Flagger posts to a hook."""

    name: str = ""
    namespace: str = ""
    checksum: str = ""
    phase: str = ""
    metadata: dict[str, str] | None = None


@router.post("/rollouts/{name}/weight")
def tell_weight(name: str, told: WeightRequest, requester: UrgentPipeline) -> RolloutStatus:
    """A controller says which weight it has set, and gets the verdict for that stage and revision."""
    return requester.rollouts().record_weight(name, told.weight, told.revision, requester.identity.name)


@router.post("/rollouts/{name}/flagger/{hook}", openapi_extra=TOKEN_IN_BODY)
def answer_flagger(name: str, hook: Hook, request: Request, asked: FlaggerRequest | None = None) -> JSONResponse:
    """The token goes in `metadata.token`."""
    requester = _requester(request, asked := asked or FlaggerRequest())
    return _answer(requester, get_rollout(requester.store, name), hook, asked)


@router.post("/flagger/{hook}", openapi_extra=TOKEN_IN_BODY)
def answer_flagger_for_its_canary(hook: Hook, request: Request, asked: FlaggerRequest | None = None) -> JSONResponse:
    """Finds the rollout by the canary that Flagger names. While there is none, every answer is no."""
    requester = _requester(request, asked := asked or FlaggerRequest())
    canary = f"{asked.namespace}/{asked.name}"
    rollout = controllers.rollout_of_canary(requester.store, canary, hook, asked.checksum, asked.phase)
    return _answer(requester, rollout, hook, asked)


def _requester(request: Request, asked: FlaggerRequest) -> Requester:
    service, token = request.app.state.service, (asked.metadata or {}).get("token")
    if (credential := service.tokens.of_token(token) if token else request.state.credential) is None:
        raise request.state.problem or HTTPException(401, "put the token in the hook's metadata, as `token`")
    return Requester.admitted(service, credential, Permission.SEND)


def _answer(requester: Requester, rollout: StoredRollout, hook: Hook, asked: FlaggerRequest) -> JSONResponse:
    rollout, yes = controllers.ask_for_flagger(rollout, hook, asked.checksum, asked.phase, requester.identity.name)
    return JSONResponse({"reason": rollout.state.reason}, 200 if yes else NOT_YET)
