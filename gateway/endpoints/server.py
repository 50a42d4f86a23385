"""One HTTP server for all of a worker's runs. A token opens one attempt of one run, and dies with it."""

import asyncio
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
from ...common.settings import SETTINGS
from ..refusal import RunOver
from . import mcp, proxy, tools
from .access import MAX_BODY, RunAccess, TooLarge
from .hang_ups import watched
from .labels import label_of, split_label

LOOPBACK = "127.0.0.1"
TOKEN_PREFIX = "sk-run-"


@dataclass(frozen=True)
class Addresses:
    """The server's base URL, and the token with which an agent reaches its run there."""

    base: str
    token: str

    @property
    def urls(self) -> dict[str, str]:
        proxy_base = self.base + label_of(self.token)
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
        self._by_label: dict[str, RunAccess] = {}
        """The open runs whose address no other run is known to use."""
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
        token = f"{TOKEN_PREFIX}{secrets.token_hex(20)}"
        self._open[token] = access
        self._by_label[label_of(token)] = access
        try:
            yield Addresses(self._base, token)
        finally:
            del self._open[token]
            self._by_label.pop(label_of(token), None)

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        label, scope["path"] = split_label(scope["path"])
        # The token of a run that is over is among these, since an agent may outlive its run.
        tokens = [credential for credential in _credentials(scope) if credential.startswith(TOKEN_PREFIX)]
        if label and any(label_of(token) != label for token in tokens):
            self._stop_trusting(label)
        token = next((token for token in tokens if token in self._open), None)
        try:
            if not tokens and _is_for_a_model(scope):
                await proxy.refuse_key(scope["path"], self._by_label.get(label))(scope, receive, send)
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

    def _stop_trusting(self, label: str) -> None:
        """A service may keep one run's address for its other runs. A key that is refused there may then be anyone's."""
        access = self._by_label.pop(label, None)
        if access:
            access.refused_keys.clear()


def _is_for_a_model(scope: Scope) -> bool:
    path: str = scope["path"]
    return scope["method"] == "POST" and path.startswith(tuple(proxy.PREFIXES.values()))


def _credentials(scope: Scope) -> Iterator[str]:
    """Yields the start of a request's path, and what it has wherever some provider's clients put their key."""
    yield scope["path"].removeprefix("/").partition("/")[0]
    headers = Headers(scope=scope)
    for header in {header for account in ACCOUNTS.values() for header in account.keys.values()}:
        yield headers.get(header, "").rpartition(" ")[2]
    yield QueryParams(scope["query_string"]).get("key", "")
