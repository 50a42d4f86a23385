"""This module holds what a run's token gives access to, and the HTTP helpers that the endpoints share."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ...agent.dialects.base import Destination, Json
from ...agent.ports import Failure, Model, Symptom, ToolPort
from ..tools.arguments import MAX_PAYLOAD
from ..tools.own_functions import OwnCall

MAX_BODY = 4 * MAX_PAYLOAD
STATUSES = {
    Symptom.TIMEOUT: 504,
    Symptom.UNAVAILABLE: 503,
    Symptom.CONNECTION_RESET: 502,
    Symptom.MALFORMED: 502,
    Symptom.RATE_LIMITED: 429,
    Symptom.UNKNOWN_TOOL: 404,
    Symptom.INVALID: 400,
    Symptom.DENIED: 403,
    Symptom.APPROVAL_REQUIRED: 403,
    Symptom.NOT_FOUND: 404,
    Symptom.CONFLICT: 409,
    Symptom.FAILED: 422,
}


class Listener(Protocol):
    """Is told when an agent gives up waiting for an answer."""

    def hung_up(self, arrived: float) -> None:
        """Takes the moment, on `time.monotonic`, at which the request arrived."""

    async def caught_up(self) -> None:
        """Waits, after a stall, until any hang-up that happened during it has been heard."""


@dataclass(frozen=True)
class RunAccess:
    """The tools and the model that one run's token gives access to."""

    tools: ToolPort
    model: Model
    pass_on: Callable[[Destination, Json, str | None], Awaitable[Json]] | None = None
    """Makes a request that brings no reply, billed to the model that it is given. A replay has no provider to ask."""
    listener: Listener | None = None
    arrivals: list[float] = field(default_factory=list)
    """The moments at which the open requests arrived."""
    unserved: list[str] = field(default_factory=list)
    """The providers' routes that the agent asked for, and that the proxy does not serve."""
    refused_keys: list[str] = field(default_factory=list)
    """The providers' routes that were asked for at this run's address, with no run's token."""
    waiting_calls: dict[str, OwnCall] = field(default_factory=dict)
    """Calls that are waiting for one of the agent's own functions."""


class TooLarge(Exception):
    """A request's body is larger than `MAX_BODY`."""


async def body_of(request: Request) -> str:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise TooLarge
    return body.decode(errors="replace")


def failed(failure: Failure, body: object) -> Response:
    wait = {} if failure.retry_after is None else {"Retry-After": str(math.ceil(failure.retry_after))}
    return JSONResponse(body, STATUSES[failure.symptom], wait)


def error_body(failure: Failure) -> dict[str, object]:
    wait = {} if failure.retry_after is None else {"retry_after": failure.retry_after}
    return {"error": failure.message, "code": failure.symptom.value, **wait}
