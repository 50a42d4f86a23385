"""OpenFeature's remote evaluation protocol, through which clients ask which version serves a conversation."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from ...api.rollout.flags import ServedFlag, served_flags
from ..requesters import Poller
from ..service import JsonRoute


class OfrepRoute(JsonRoute):
    """Refuses a bad body in the protocol's own words."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError:
                key = {"key": request.path_params["flag"]} if request.path_params else {}
                problem = {"errorCode": "PARSE_ERROR", "errorDetails": "send a JSON object with a context"}
                return JSONResponse(key | problem, 400)

        return handle_or_refuse


class FlagRequest(BaseModel):
    """The context in which a flag is evaluated. Its `targetingKey` is the conversation's id."""

    context: dict[str, Any] = {}


router = APIRouter(prefix="/ofrep/v1", tags=["controllers"], route_class=OfrepRoute)


@router.post("/evaluate/flags/{flag}")
def evaluate_flag(flag: str, requester: Poller, asked: FlagRequest | None = None) -> JSONResponse:
    """The flag's latest rollout answers, also once it has ended. `metadata.live` is the version to fall back on."""
    if (served := served_flags(requester.store, only=flag).get(flag)) is None:
        return JSONResponse({"key": flag, "errorCode": "FLAG_NOT_FOUND", "errorDetails": "no rollout drives it"}, 404)
    answer = _evaluated(flag, served, asked)
    return JSONResponse(answer, 400 if "errorCode" in answer else 200)


@router.post("/evaluate/flags")
def evaluate_flags(requester: Poller, asked: FlagRequest | None = None) -> JSONResponse:
    flags = served_flags(requester.store)
    return JSONResponse({"flags": [_evaluated(flag, served, asked) for flag, served in flags.items()]})


def _evaluated(flag: str, served: ServedFlag, asked: FlagRequest | None) -> dict[str, Any]:
    if asked is None or not asked.context.get("targetingKey"):
        return {"key": flag, "errorCode": "TARGETING_KEY_MISSING", "errorDetails": "give the conversation's id"}
    version = served.version_for(asked.context)
    return {"key": flag, "value": version, "variant": version, "reason": "SPLIT", "metadata": {"live": served.live}}
