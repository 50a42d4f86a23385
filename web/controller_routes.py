"""Routes for those who ask which way traffic goes: OpenFeature clients, Argo Rollouts and Flagger."""

from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from seatrial.activities.rollout.routers import ofrep_variant
from seatrial.activities.rollout.stored import R, StoredRollout
from seatrial.api import rollouts
from seatrial.api.rollout_status import RolloutStatus, rollout_status
from seatrial.evaluators.rollout.flagger import Hook
from seatrial.gateway.declared import Declared
from seatrial.scenarios.routers import ofrep_route
from seatrial.web.service import Body, Serving, Shape

router = APIRouter(tags=["controllers"])

UNREADABLE = {"errorCode": "PARSE_ERROR", "errorDetails": "send a JSON object with a context"}
NOT_YET = 409
"""Flagger takes any status up to 202 for a yes."""


class Evaluated(BaseModel):
    context: dict[str, Any] = {}


class Told(Declared):
    weight: int


class FlaggerHook(BaseModel):
    checksum: str = ""
    phase: str = ""
    metadata: dict[str, str] | None = None


EVALUATED, TOLD, HOOK = Shape(Evaluated), Shape(Told), Shape(FlaggerHook)


@router.post("/ofrep/v1/evaluate/flags/{flag}", openapi_extra=EVALUATED.openapi)
def evaluate_flag(flag: str, body: Body, service: Serving) -> JSONResponse:
    """The flag's latest rollout answers, also once it has ended."""
    if (context := _context(body)) is None:
        return JSONResponse({"key": flag, **UNREADABLE}, 400)
    for rollout in StoredRollout.all(service.store, R.route == ofrep_route(flag))[:1]:
        answer = _evaluated(rollout, flag, context)
        return JSONResponse(answer, 400 if "errorCode" in answer else 200)
    return JSONResponse({"key": flag, "errorCode": "FLAG_NOT_FOUND", "errorDetails": "no rollout drives it"}, 404)


@router.post("/ofrep/v1/evaluate/flags", openapi_extra=EVALUATED.openapi)
def evaluate_flags(body: Body, service: Serving) -> JSONResponse:
    if (context := _context(body)) is None:
        return JSONResponse(UNREADABLE, 400)
    latest = {
        r.policy.router.ofrep.flag: r for r in reversed(StoredRollout.all(service.store)) if r.policy.router.ofrep
    }
    return JSONResponse({"flags": [_evaluated(rollout, flag, context) for flag, rollout in latest.items()]})


def _context(body: bytes) -> dict[str, Any] | None:
    try:
        return EVALUATED.read(body).context
    except HTTPException:
        return None


def _evaluated(rollout: StoredRollout, flag: str, context: dict[str, Any]) -> dict[str, Any]:
    if not context.get("targetingKey"):
        return {"key": flag, "errorCode": "TARGETING_KEY_MISSING", "errorDetails": "give the conversation's id"}
    version = ofrep_variant(rollout.policy, rollout.standing.weight(rollout.policy), context)
    return {"key": flag, "value": version, "variant": version, "reason": "SPLIT"}


@router.post("/v1/rollouts/{name}/weight", openapi_extra=TOLD.openapi)
def tell_weight(name: str, body: Body, service: Serving) -> RolloutStatus:
    """A controller says which weight it has set, and gets the verdict for that stage."""
    weight = TOLD.read(body).weight
    return rollout_status(rollouts.tell_weight(service.store, name, weight), whole=False, told=weight)


@router.post("/v1/rollouts/{name}/flagger/{hook}", openapi_extra=HOOK.openapi)
def answer_flagger(name: str, hook: Hook, body: Body, service: Serving) -> JSONResponse:
    asked = HOOK.read(body)
    if not service.tokens.sends((asked.metadata or {}).get("token", "")):
        raise HTTPException(401, "put the token in the hook's metadata, as `token`")
    rollout, yes = rollouts.ask_for_flagger(service.store, name, hook, asked.checksum, asked.phase)
    return JSONResponse({"reason": rollout.standing.reason}, 200 if yes else NOT_YET)
