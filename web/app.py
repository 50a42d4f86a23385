"""The service: its routes, its worker, and how it starts and stops."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from temporalio.service import RPCError

from ..api.home import DatabaseError, Store, UnstorableValue, check_database
from ..api.reports import prometheus
from ..api.temporal import embedded
from ..api.temporal.shared_workers import shared_workers
from ..api.tokens import RepeatedRequest
from ..common.errors import BadInput, Conflict, NeedsOperator, NotFound, WrongKey
from ..common.logs import log_event
from ..common.settings import SETTINGS
from ..gateway.addresses import is_loopback
from ..scenarios.formats.config import load_config
from .access import AccessControl, Tokens
from .console import actions, sessions
from .console import routes as console
from .console.pages import Page, Pages
from .feedback import routes as failure_routes
from .rates import RateLimit
from .release import routes as release_routes
from .requesters import Poller
from .rollout import controllers, ofrep, otlp, releases
from .rollout import routes as rollout_routes
from .run import routes as evaluation_routes
from .service import CurrentService, Service

STATUSES = {
    NotFound: 404,
    Conflict: 409,
    NeedsOperator: 403,
    BadInput: 400,
    WrongKey: 409,
    RequestValidationError: 422,
    UnstorableValue: 400,
    RepeatedRequest: 503,
    DatabaseError: 503,
    RPCError: 503,
}
MESSAGES = {
    UnstorableValue: "the request holds a value that cannot be stored, such as a NUL",
    RepeatedRequest: "the same request is being carried out; ask again",
    DatabaseError: "the database is unavailable; try again",
    RPCError: "Temporal is unavailable; try again",
}


def create_app(service: Service) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from elsewhere.
    app = FastAPI(title="Seatrial", version=version("seatrial"), docs_url=None, redoc_url=None)
    app.state.service = service
    for routes in (
        controllers,
        ofrep,
        otlp,
        rollout_routes,
        releases,
        release_routes,
        evaluation_routes,
        failure_routes,
        console,
    ):
        app.include_router(routes.router)
    for pages in (sessions, actions):
        app.include_router(pages.router)
    app.get("/healthz")(health)
    app.get("/metrics")(prometheus_metrics)
    for kind in (*STATUSES, HTTPException):
        app.add_exception_handler(kind, _refused)
    app.add_middleware(AccessControl, tokens=service.tokens)
    return app


def health(service: CurrentService) -> dict[str, str]:
    """Whether the service can store what it is sent, and whether Temporal answers.

    Without Temporal the status is `degraded`, but still a 200: the service must stay in reach for violations.
    """
    check_database(service.store)
    if not service.watchdog.temporal_answers:
        return {"status": "degraded", "reason": "Temporal does not answer, so nothing is run or evaluated"}
    if service.watchdog.temporal_refusal is not None:
        return {"status": "degraded", "reason": "Temporal refuses the service, so nothing is run or evaluated"}
    return {"status": "ok"}


def prometheus_metrics(requester: Poller) -> Response:
    """The metrics of the token's project."""
    return Response(generate_latest(prometheus.registry(requester.store)), media_type=CONTENT_TYPE_LATEST)


def _refused(request: Request, error: Exception) -> Response:
    status, message = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 500), str(error)
    message, headers = next((text for kind, text in MESSAGES.items() if isinstance(error, kind)), message), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{'.'.join(map(str, e['loc'][1:])) or 'the body'}: {e['msg']}" for e in error.errors()[:5])
    if status >= 500:
        log_event("request failed", path=request.url.path, status=status, error=message)
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": message}, status, headers)
    pages = Pages(request.app.state.service.store)
    return console.respond(pages, Page("Refused", pages.section("refused", message=message)), status)


async def serve(store: Store, host: str, port: int, slots: int, on_ready: Callable[[str], None]) -> None:
    settings = load_config(Path.cwd())
    tokens, rate_limit = Tokens(store, settings.sign_in), RateLimit(settings.requests_per_second)
    if (tokens.own or not is_loopback(host)) and not tokens.are_needed:
        without = "SEATRIAL_OUTCOME_TOKEN limits nobody" if tokens.own else "it listens on loopback only"
        raise BadInput(f"set SEATRIAL_TOKEN, or run `seatrial tokens create`: {without} without one")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    async with shared_workers(store, slots, ui=True) as watchdog:
        local = embedded.running(store.home)
        ui = SETTINGS.temporal_ui or (
            f"http://{embedded.LOOPBACK}:{local.ui_port}" if local and local.ui_port else None
        )
        config = uvicorn.Config(
            create_app(Service(store, watchdog, tokens, rate_limit, ui)),
            log_config=None,
            access_log=False,
            lifespan="off",
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext  # type: ignore[assignment,method-assign]
        serving = asyncio.create_task(server.serve([listener]))
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            await serving
