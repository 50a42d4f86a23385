"""The model proxy. A stream's text is passed on as it comes, while its calls and its end wait for the journal."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from ...agent.accounts import ACCOUNTS, NOT_THE_RUNS_KEY
from ...agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from ...agent.dialects.base import Destination, Dialect, Json, Provider
from ...agent.dialects.streams import Relay
from ...agent.dialects.wire import WirePrompt
from ...agent.ports import ModelError, ModelReply, Symptom
from ...agent.providers import RequestRefused
from ...common.errors import SHAPE_ERRORS
from ...common.values import well_formed
from ..refusal import RunOver
from .access import RunAccess, body_of, failed

PASSED_ON = ("anthropic-beta", "anthropic-version", "openai-beta")
PREFIXES: dict[Provider, str] = {
    "openai": "/openai/v1",
    "anthropic": "/anthropic",
    "gemini": "/gemini",
    "azure": "/azure",
}
EVENTS = "text/event-stream"


class ProxiedRequest(NamedTuple):
    """An agent's request, with the model's name taken from the path if that is where it stands."""

    access: RunAccess
    destination: Destination
    body: Json
    model: str


async def complete(dialect: Dialect, asked: ProxiedRequest) -> Response:
    body, events = asked.body | {"model": asked.model}, asyncio.Queue[str | None]()
    streamed = body.get("stream") or ":stream" in asked.destination.path
    relay = Relay(dialect, body, events.put_nowait) if streamed else None
    try:
        prompt = WirePrompt.read(dialect, body, asked.destination, relay)
    except SHAPE_ERRORS as error:
        return _invalid(error)
    if relay is None:
        return JSONResponse(dialect.answer(await asked.access.model(prompt), asked.model))
    reply: asyncio.Future[ModelReply] = asyncio.ensure_future(asked.access.model(prompt))
    reply.add_done_callback(lambda _: events.put_nowait(None))
    # This marks a failure as seen, in case the agent has hung up.
    reply.add_done_callback(lambda _: reply.cancelled() or reply.exception())
    if (first := await events.get()) is None:
        return Response("".join(dialect.stream(dialect.answer(await reply, asked.model))), media_type=EVENTS)

    async def streamed_events() -> AsyncIterator[str]:
        yield first
        while (later := await events.get()) is not None:
            yield later
        with suppress(RunOver):
            yield "".join(relay.stream.rest(dialect.answer(await reply, asked.model)))

    return StreamingResponse(streamed_events(), media_type=EVENTS)


async def pass_on(asked: ProxiedRequest, *, billed: bool) -> Response | None:
    """Serves embeddings and counts of tokens. It returns None if there is no provider with that route to ask."""
    if asked.access.pass_on is None:
        return None
    try:
        return JSONResponse(await asked.access.pass_on(asked.destination, asked.body, asked.model if billed else None))
    except ModelError as error:
        if error.failure.symptom is not Symptom.NOT_FOUND:
            raise
        return None


Handler = Callable[[ProxiedRequest], Awaitable[Response | None]]


async def serve(provider: Provider, handle: Handler, request: Request) -> Response:
    try:
        body = well_formed(json.loads(await body_of(request)))
        model = str(body.get("model") or request.path_params["model"])
    except SHAPE_ERRORS as error:
        return _invalid(error)
    if ":stream" in request.url.path and request.query_params.get("alt") != "sse":
        return await unserved(request)
    try:
        answer = await handle(ProxiedRequest(request.state.access, _destination(provider, request), body, model))
    except RequestRefused as error:
        return Response(error.verbatim.message, error.status, media_type="application/json")
    except ModelError as error:
        if error.failure.symptom is Symptom.MALFORMED:
            return Response(error.failure.message, media_type="application/json")
        return failed(error.failure, _error(error.failure.symptom.value, error.failure.message))
    return answer or await unserved(request)


async def unserved(request: Request) -> Response:
    route = f"{request.method} {request.url.path}"
    request.state.access.unserved.append(route)
    return JSONResponse(_error("not_found_error", f"Seatrial's model proxy does not serve {route}"), 404)


def refuse_key(path: str, sender: RunAccess | None) -> Response:
    """Answers a request with a key that is no run's token, and tells the run that sent it, if that is known."""
    if sender and not sender.refused_keys:
        sender.refused_keys.append(path)
    return JSONResponse(_error("authentication_error", NOT_THE_RUNS_KEY), 401)


def _destination(provider: Provider, request: Request) -> Destination:
    path = quote(request.scope["path"].removeprefix(PREFIXES[provider]), safe="/:")
    # Some of Anthropic's clients take the base URL to include the version.
    path = f"/v1{path.removeprefix('/v1')}" if provider == "anthropic" else path
    query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "key"])
    headers = {name: request.headers[name] for name in PASSED_ON if name in request.headers}
    return Destination(provider, f"{path}?{query}" if query else path, headers)


def _invalid(error: Exception) -> Response:
    return JSONResponse(_error("invalid_request_error", f"this route takes no such request: {error!r}"), 400)


def _error(kind: str, message: str) -> dict[str, object]:
    return {"type": "error", "error": {"type": kind, "message": message}}


EMBED: Handler = partial(pass_on, billed=True)
COUNT: Handler = partial(pass_on, billed=False)
OPENAI: dict[str, Handler] = {
    CHAT.path: partial(complete, CHAT),
    RESPONSES.path: partial(complete, RESPONSES),
    "/responses/input_tokens": COUNT,
    "/embeddings": EMBED,
}
ANTHROPIC: dict[str, Handler] = {"/messages": partial(complete, MESSAGES), "/messages/count_tokens": COUNT}
GOOGLE: dict[str, Handler] = {
    **dict.fromkeys((GEMINI.path, ":streamGenerateContent"), partial(complete, GEMINI)),
    **dict.fromkeys((":embedContent", ":batchEmbedContents"), EMBED),
    ":countTokens": COUNT,
}
SERVED: dict[Provider, tuple[tuple[str, ...], dict[str, Handler]]] = {
    "openai": (("",), OPENAI),
    "anthropic": (("/v1", ""), ANTHROPIC),
    "gemini": (tuple(f"/{version}/models/{{model}}" for version in ("v1", "v1beta", "v1alpha")), GOOGLE),
    "azure": (("/openai", "/openai/v1", "/openai/deployments/{model}"), OPENAI),
}
"""For each provider, the beginnings and the ends of the paths that are served."""
ROUTES = [
    *(
        Route(PREFIXES[provider] + beginning + end, partial(serve, provider, handle), methods=["POST"])
        for provider, (beginnings, handlers) in SERVED.items()
        for beginning in beginnings
        for end, handle in handlers.items()
    ),
    *(Route(f"/{provider}/{{rest:path}}", unserved, methods=["GET", "POST", "DELETE"]) for provider in ACCOUNTS),
]
