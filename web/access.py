"""Who a request comes from, and whether it is let in at all. What it may then do is in `requesters.py`."""

import hmac
import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..api import tokens
from ..api.home import DEFAULT_PROJECT, DatabaseError, Store
from ..api.tokens import Identity, Role, carrying_out

MAX_BODY, MAX_UPLOAD = 16 * 2**20, 2**30
COOKIE, SESSION_LASTS = "seatrial", 12 * 3600
OPEN = re.compile(r"GET /(healthz|login)|POST /(login|logout)|POST /v1(/rollouts/[^/]+)?/flagger/[\w-]+")
"""Flagger cannot send a header, so its routes look for the token in the body."""
OWN_TOKENS: dict[str, Role] = {"SEATRIAL_OUTCOME_TOKEN": "outcomes", "SEATRIAL_TOKEN": "operator"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Credential:
    """A token that the service knows: its digest, and whose it is. Where no token is needed, the digest is empty."""

    digest: str
    identity: Identity


class Tokens:
    """The named tokens in the store, and the default project's two in the service's own variables."""

    def __init__(self, store: Store) -> None:
        self._store = store
        given = {os.environ.get(variable): role for variable, role in OWN_TOKENS.items()}
        self.own = {tokens.digest_of(store, token): role for token, role in given.items() if token}
        self._named = tokens.by_digest(store)

    @property
    def are_needed(self) -> bool:
        """Without any, whoever reaches the service on loopback is the default project's operator.

        Revoked ones count, so that revoking the last token does not open the service.
        """
        return "operator" in self.own.values() or bool(self._named)

    def of_token(self, token: str) -> Credential | None:
        return self._of_digest(tokens.digest_of(self._store, token))

    def begin_session(self, credential: Credential) -> str:
        """Returns a cookie's value, so that a browser never holds the token itself."""
        return tokens.begin_session(self._store, credential.digest, SESSION_LASTS)

    def of_session(self, cookie: str) -> Credential | None:
        digest = tokens.token_of_session(self._store, cookie)
        return None if digest is None else self._of_digest(digest)

    def end_session(self, cookie: str) -> None:
        tokens.end_session(self._store, cookie)

    def _of_digest(self, digest: str) -> Credential | None:
        for own, role in self.own.items():
            if hmac.compare_digest(own, digest):
                return Credential(digest, Identity(name=None, project=DEFAULT_PROJECT, role=role))
        # While the database is away the tokens stay as they were last read, so that a violation still gets in.
        with suppress(DatabaseError):
            self._named = tokens.by_digest(self._store)
        named = self._named.get(digest)
        if named and not named.revoked:
            return Credential(digest, Identity(name=named.name, project=named.project, role=named.role))
        if self.are_needed:
            return None
        return Credential("", Identity(name=None, project=DEFAULT_PROJECT, role="operator"))


@dataclass(frozen=True)
class AccessControl:
    """ASGI middleware that checks each request's origin and token, and limits the size of its body."""

    app: ASGIApp
    tokens: Tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request, received = Request(scope), 0
        limit = MAX_UPLOAD if scope["path"] == "/v1/uploads" else MAX_BODY

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, f"a request may be {limit // 2**20:,} MB at most")
            return message

        try:
            refusal = await run_in_threadpool(self._refusal, request)
        except DatabaseError:
            refusal = _error(503, "the database is unavailable; try again")
        key, credential = request.headers.get("idempotency-key"), getattr(request.state, "credential", None)
        with carrying_out([credential.digest, scope["path"], key] if key and credential else None):
            await (refusal or self.app)(scope, limited, send)

    def _refusal(self, request: Request) -> Response | None:
        path, host = request.scope["path"], request.headers.get("host", "")
        # A proxy may have changed the host, but a browser says itself whether a request is from its own origin.
        own = request.headers.get("sec-fetch-site") == "same-origin"
        if not own and request.headers.get("origin", f"//{host}").partition("//")[2] != host:
            return _error(403, "requests from other origins are refused")
        if any("\0" in text for text in (path, *request.query_params.values())):
            return _error(400, "an address cannot hold a NUL")
        if path == "/console.js":
            return None
        token, cookie = request.headers.get("authorization", "").partition(" ")[2].strip(), request.cookies.get(COOKIE)
        credential = (cookie and not token and self.tokens.of_session(cookie)) or self.tokens.of_token(token)
        request.state.credential = credential
        # Without a token, a page on a name that has been pointed at this machine would be same-origin.
        if credential and not credential.digest and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return _error(403, "without tokens, the service answers on loopback names only")
        if credential or OPEN.fullmatch(f"{request.method} {path}"):
            return None
        if "text/html" in request.headers.get("accept", ""):
            wanted = path + (f"?{query}" if (query := request.scope["query_string"].decode("latin-1")) else "")
            came_from = re.sub(r"^\w+://[^/]*", "", request.headers.get("referer", "/"))
            afterwards = {"next": wanted} if request.method == "GET" else {"next": came_from, "unsent": "yes"}
            return RedirectResponse(f"/login?{urlencode(afterwards)}", 303)
        return JSONResponse({"error": "send the token as Authorization: Bearer"}, 401, {"WWW-Authenticate": "Bearer"})


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
