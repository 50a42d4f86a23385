"""What every route has at hand, and the kind of route that takes JSON."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import ConfigDict
from starlette.datastructures import MutableHeaders
from temporalio.client import Client

from ..api.home import Store
from ..api.temporal.watchdog import Watchdog
from ..common.inputs.declared import Declared
from ..common.values import well_formed
from .access import Tokens
from .rates import RateLimit


@dataclass(frozen=True)
class Service:
    """What every route has at hand: the default project's store and watchdog, the tokens and their rate limit."""

    store: Store
    watchdog: Watchdog
    tokens: Tokens
    rate_limit: RateLimit
    temporal_ui: str | None = None

    @property
    def client(self) -> Client:
        return self.watchdog.client

    def workflow_url(self, workflow: str) -> str | None:
        return (
            self.temporal_ui
            and f"{self.temporal_ui}/namespaces/{self.client.namespace}/workflows/{quote(workflow, safe='')}"
        )


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]


class WellFormedRequest(Request):
    """Mends text that was cut within a surrogate pair, which must not cost a violation or an abort."""

    async def json(self) -> Any:
        return well_formed(await super().json())


class JsonRoute(APIRoute):
    """Takes its body as JSON whatever the content type says, since `curl -d` and some controllers say otherwise."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_json(request: Request) -> Response:
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            return await handle(WellFormedRequest(request.scope, request.receive))

        return handle_as_json


class DecisionRequest(Declared):
    """Who takes a decision, and why. With a named token, `by` is that name whatever is sent."""

    model_config = ConfigDict(defer_build=False)

    by: str = ""
    reason: str | None = None
