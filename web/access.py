"""Who a request comes from, and whether it is let in at all. What it may then do is in `requesters.py`."""

import hmac
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..api import tokens
from ..api.home import DEFAULT_PROJECT, DatabaseError, Store
from ..api.tokens import Identity, NamedToken, Person, Role, carrying_out
from ..common.formatting import timestamp
from ..common.settings import SETTINGS
from ..gateway.addresses import is_loopback
from ..scenarios.formats.production.projects import SignIn
from .sign_in.openid import OpenIdClient
from .sign_in.people import People
from .sign_in.provider import NotAdmitted

MAX_BODY, MAX_UPLOAD = 16 * 2**20, 2**30
COOKIE, SESSION_LASTS = "seatrial", 12 * 3600
PROJECT_COOKIE = "seatrial_project"
CHALLENGE = {"WWW-Authenticate": "Bearer"}
OPEN = re.compile(
    r"GET /(healthz|login(/start|/callback)?)|POST /(login|logout)|POST /v1(/rollouts/[^/]+)?/flagger/[\w-]+"
)
"""Flagger cannot send a header, so its routes look for the token in the body."""


@dataclass(frozen=True)
class Credential:
    """A token or a person that the service knows, with a digest. Where no token is needed, the digest is empty."""

    digest: str
    identity: Identity
    projects: tuple[str, ...] = ()
    """All the projects between which a person can choose."""
    is_from_proxy: bool = False


class Tokens:
    """All that lets somebody in: the store's named tokens, the two in the service's variables, and people's JWTs."""

    def __init__(self, store: Store, sign_in: SignIn | None = None) -> None:
        self._store = store
        given: dict[str | None, Role] = {SETTINGS.outcome_token: "outcomes", SETTINGS.token: "operator"}
        self.own = {tokens.digest_of(store, token): role for token, role in given.items() if token}
        self._named = tokens.by_digest(store)
        self._people = People(sign_in) if sign_in else None
        self.openid = (
            OpenIdClient(self._people, store.keys) if self._people and not self._people.settings.header else None
        )

    @property
    def are_needed(self) -> bool:
        """Without any, whoever reaches the service on loopback is the default project's operator.

        Revoked and expired ones count, so that the end of the last token does not open the service.
        """
        return self._people is not None or "operator" in self.own.values() or bool(self._named)

    def of_request(self, request: Request) -> Credential | None:
        """A token comes first, then a session, and then the proxy's word. Raises `NotAdmitted` if it can say why."""
        assertion = self._people.assertion_in(request.headers) if self._people else None
        token = request.headers.get("authorization", "").partition(" ")[2].strip()
        if token and token != assertion:
            return self.of_token(token)

        choices = (request.query_params.get("project"), request.cookies.get(PROJECT_COOKIE))
        try:
            credential = self._of_session(request.cookies.get(COOKIE), choices)
        except NotAdmitted:
            if not assertion:
                raise
            credential = None
        if credential:
            return credential
        if self._people and assertion:
            return replace(self.of_person(self._people.verified(assertion), choices), is_from_proxy=True)
        return self.of_token("")

    def of_token(self, token: str) -> Credential | None:
        return self._of_digest(tokens.digest_of(self._store, token))

    def of_person(self, person: Person, choices: Sequence[str | None] = ()) -> Credential:
        """Lets a person in to the first of the chosen projects that their groups allow, or else to any that they do."""
        roles = self._people.roles_of(person) if self._people else {}
        # A project exists from its first token on. Before that it has no workers, and `rekey` would not find it.
        existing = {DEFAULT_PROJECT, *(token.project for token in self._read_named().values())}
        projects = tuple(sorted(existing & set(roles)))
        if not projects:
            raise NotAdmitted(403, f"no group of {person.name} has a role in a project of this service")
        project = next((choice for choice in choices if choice and choice in projects), projects[0])
        identity = Identity(name=person.name, project=project, role=roles[project], is_person=True)
        return Credential(self._store.keys.sign("person", person.name), identity, projects)

    def begin_session(self, holder: Credential | Person) -> str:
        """Returns a cookie's value, so that a browser never holds the token itself."""
        return tokens.begin_session(self._store, holder if isinstance(holder, Person) else holder.digest, SESSION_LASTS)

    def end_session(self, cookie: str) -> None:
        tokens.end_session(self._store, cookie)

    def _of_session(self, cookie: str | None, choices: Sequence[str | None]) -> Credential | None:
        holder = tokens.holder_of_session(self._store, cookie) if cookie else None
        if holder is None:
            return None
        return self.of_person(holder, choices) if isinstance(holder, Person) else self._of_digest(holder)

    def _of_digest(self, digest: str) -> Credential | None:
        for own, role in self.own.items():
            if hmac.compare_digest(own, digest):
                return Credential(digest, Identity(name=None, project=DEFAULT_PROJECT, role=role))
        named = self._read_named().get(digest)
        if named and not named.revoked:
            if named.expires and named.has_expired:
                raise NotAdmitted(401, f"the token {named.name} expired at {timestamp(named.expires)}", CHALLENGE)
            return Credential(digest, Identity(name=named.name, project=named.project, role=named.role))
        if self.are_needed:
            return None
        return Credential("", Identity(name=None, project=DEFAULT_PROJECT, role="operator"))

    def _read_named(self) -> dict[str, NamedToken]:
        # While the database is away the tokens stay as they were last read, so that a violation still gets in.
        with suppress(DatabaseError):
            self._named = tokens.by_digest(self._store)
        return self._named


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
            await (refusal or self.app)(scope, limited, _remembering_project(request, credential, send))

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
        credential, problem = None, None
        try:
            credential = _in_the_named_project(self.tokens.of_request(request), request)
        except NotAdmitted as refusal:
            problem = refusal
        request.state.credential, request.state.problem = credential, problem
        # Without a token, a page on a name that has been pointed at this machine would be same-origin.
        if credential and not credential.digest and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return _error(403, "without tokens, the service answers on loopback names only")
        if credential or OPEN.fullmatch(f"{request.method} {path}"):
            return None
        if "text/html" in request.headers.get("accept", ""):
            return _to_sign_in(request)
        problem = problem or NotAdmitted(401, "send the token as Authorization: Bearer")
        return JSONResponse({"error": problem.detail}, problem.status_code, CHALLENGE)


def _in_the_named_project(credential: Credential | None, request: Request) -> Credential | None:
    """An address that names a project must never show or change its namesake in another."""
    named = request.query_params.get("project")
    if credential and named and named != credential.identity.project:
        signed_in_to = credential.identity.project
        raise NotAdmitted(403, f"this address belongs to another project, and you are signed in to {signed_in_to}")
    return credential


def _to_sign_in(request: Request) -> Response:
    if request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        afterwards = {"next": quote(request.scope["path"]) + (f"?{query}" if query else "")}
    else:
        afterwards = {"next": re.sub(r"^\w+://[^/]*", "", request.headers.get("referer", "/")), "unsent": "yes"}
    if project := request.query_params.get("project"):
        afterwards["project"] = project
    return RedirectResponse(f"/login?{urlencode(afterwards)}", 303)


def _remembering_project(request: Request, credential: Credential | None, send: Send) -> Send:
    """Keeps a person in the project that an address has named. A page that reads itself again chooses nothing."""
    is_choice = "project" in request.query_params and request.headers.get("sec-fetch-mode", "navigate") == "navigate"
    if not (is_choice and credential and credential.projects):
        return send
    cookie = f"{PROJECT_COOKIE}={credential.identity.project}; Path=/; HttpOnly; SameSite=lax"

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
