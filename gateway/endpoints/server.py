"""One HTTP server for all of a worker's runs. A token opens one attempt of one run, and dies with it."""

import asyncio
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers, QueryParams
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from ...agent.accounts import ACCOUNTS
from ...common.digests import digest
from ...common.settings import SETTINGS
from ..addresses import is_loopback
from ..refusal import RunOver
from . import mcp, proxy, tools
from .access import MAX_BODY, RunAccess, TooLarge
from .hang_ups import watched

LOOPBACK = "127.0.0.1"
TOKEN_PREFIX = "sk-run-"
LABEL = re.compile(r"/run-[0-9a-f]{12}(?=/)")


@dataclass(frozen=True)
class Addresses:
    """The server's base URL, and the token with which an agent reaches its run there."""

    base: str
    token: str

    @property
    def urls(self) -> dict[str, str]:
        proxy_base = self.base + _label_of(self.token)
        return {
            "tools_url": f"{self.base}/tools",
            "mcp_url": f"{self.base}/mcp",
            "openai_base_url": f"{proxy_base}/openai/v1",
            "anthropic_base_url": f"{proxy_base}/anthropic",
            "gemini_base_url": f"{proxy_base}/gemini",
            "azure_base_url": f"{proxy_base}/azure",
        }


class Endpoints:
    """The HTTP server through which outside agents reach their runs' tools and models."""

    def __init__(self) -> None:
        """Listens on loopback, unless `SEATRIAL_AGENT_HOST` names the address at which agents reach this host."""
        host = SETTINGS.agent_host or LOOPBACK
        family, written = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        listener = socket.create_server((host, 0), family=family, backlog=2048)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._base = f"http://{written}:{listener.getsockname()[1]}"
        self._open: dict[str, RunAccess] = {}
        self._routes = Router([*tools.ROUTES, *proxy.ROUTES])
        config = uvicorn.Config(
            self._handle, interface="asgi3", lifespan="off", log_config=None, access_log=False, ws="none",
            timeout_keep_alive=600, timeout_graceful_shutdown=1,
        )  # fmt: skip
        self._server = uvicorn.Server(config)
        self._server.capture_signals = nullcontext  # type: ignore[assignment,method-assign]
        self._serving = asyncio.create_task(self._server.serve([listener]))

    @contextmanager
    def opened(self, access: RunAccess) -> Iterator[Addresses]:
        self._open[token := f"{TOKEN_PREFIX}{secrets.token_hex(20)}"] = access
        try:
            yield Addresses(self._base, token)
        finally:
            del self._open[token]

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        label = found[0] if (found := LABEL.match(scope["path"])) else ""
        scope["path"] = scope["path"].removeprefix(label)
        token = next((token for token in _credentials(scope) if token in self._open), None)
        try:
            if token is None and _is_for_a_model_with_another_key(scope):
                await proxy.refuse_key(scope["path"], self._possible_senders(scope, label))(scope, receive, send)
                return
            if token is None:
                raise RunOver
            scope["path"] = scope["path"].removeprefix(f"/{token}")
            scope["state"] = {"access": (access := self._open[token])}
            with watched(access, scope["method"], receive, send) as (receive, send), suppress(ClientDisconnect):
                if scope["path"].rstrip("/") == "/mcp":
                    await mcp.handle(scope, receive, send)
                else:
                    await self._routes(scope, receive, send)
        except RunOver:
            await JSONResponse({"error": "this token opens no run"}, 401)(scope, receive, send)
        except TooLarge:
            await JSONResponse({"error": f"larger than {MAX_BODY // 2**20} MB"}, 413)(scope, receive, send)

    def _possible_senders(self, scope: Scope, label: str) -> list[RunAccess]:
        """Returns the runs whose agent may have sent a request that has no token."""
        if label:
            return [access for token, access in self._open.items() if _label_of(token) == label]
        sender = scope["client"][0] if scope.get("client") else None
        is_local = is_loopback(sender) or sender == scope["server"][0]
        return [access for access in self._open.values() if access.is_a_process and is_local]


def _label_of(token: str) -> str:
    """Returns the start of a path that names a run and opens nothing, so that a refused key is tied to its sender."""
    return f"/run-{digest(token)[:12]}"


def _is_for_a_model_with_another_key(scope: Scope) -> bool:
    """The token of a run that is over does not count, since an agent may outlive its run."""
    has_a_token = any(credential.startswith(TOKEN_PREFIX) for credential in _credentials(scope))
    return scope["method"] == "POST" and scope["path"].startswith(tuple(proxy.PREFIXES.values())) and not has_a_token


def _credentials(scope: Scope) -> Iterator[str]:
    """Yields the start of a request's path, and what it has wherever some provider's clients put their key."""
    yield scope["path"].removeprefix("/").partition("/")[0]
    headers = Headers(scope=scope)
    for header in {header for account in ACCOUNTS.values() for header in account.keys.values()}:
        yield headers.get(header, "").rpartition(" ")[2]
    yield QueryParams(scope["query_string"]).get("key", "")
