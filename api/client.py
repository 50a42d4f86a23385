"""The client through which commands reach the service that `SEATRIAL_SERVER` names."""

import logging
import math
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from ..common.errors import BadInput, NotFound
from ..common.settings import SETTINGS
from .home import Store, open_default_store, open_store

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")
log = logging.getLogger("seatrial")

ANSWERED_WITHIN, CONNECTED_WITHIN = 600.0, 5.0
"""A gate reads every run, and an upload stores every step, before the service answers."""
TRY_AGAIN = (429, 502, 503, 504)


def configured_server() -> "Server | None":
    address = SETTINGS.server
    if address is None:
        return None
    token = SETTINGS.token or ""
    return _server(address, token.strip(), SETTINGS.server_patience)


def own_store(command: str, *, default_project: bool = False) -> Store:
    """Opens the store for a command that has no route, unless the user means the service's."""
    if configured_server():
        raise BadInput(f"{command} works on the database itself: run it beside the service, without SEATRIAL_SERVER")
    return open_default_store() if default_project else open_store()


@cache
def _server(address: str, token: str, patience: float) -> "Server":
    import httpx2

    try:
        http = httpx2.Client(base_url=address, timeout=httpx2.Timeout(ANSWERED_WITHIN, connect=CONNECTED_WITHIN))
    except (ValueError, httpx2.InvalidURL):
        raise BadInput("SEATRIAL_SERVER must be an address such as https://seatrial.example.com") from None
    if not (token.isascii() and token.isprintable()):
        raise BadInput("SEATRIAL_TOKEN holds a character that no token has")
    http.headers.update({"Authorization": f"Bearer {token}"} if token else {})
    return Server(http, address, patience)


class Server:
    """The service's routes under `/v1`. A request is sent again until it is answered, and is carried out only once."""

    def __init__(self, http: "httpx2.Client", address: str, patience: float) -> None:
        self._http, self.address, self._patience = http, address, patience

    def get(self, kind: type[T], *path: str, **query: object) -> T:
        return self._parsed(kind, self._send("GET", path, query))

    def post(self, kind: type[T], *path: str, body: object = None, key: str | None = None, **query: object) -> T:
        """A `body` that is a path is sent as the file. Requests with one `key` count as the same request."""
        content = body if isinstance(body, Path) else to_json(body or {}, by_alias=True)
        return self._parsed(kind, self._send("POST", path, query, content, key or secrets.token_hex(16)))

    def download(self, *path: str, **query: object) -> Iterator[str]:
        """Yields an answer in pieces, since it may hold a million runs."""
        import httpx2

        with closing(self._send("GET", path, query, stream=True)) as response:
            try:
                yield from response.iter_text()
            except httpx2.HTTPError:
                raise BadInput(f"the answer of {self.address} was cut off; repeat the command") from None

    def _send(
        self,
        method: str,
        path: tuple[str, ...],
        query: Mapping[str, Any],
        content: bytes | Path | None = None,
        key: str | None = None,
        *,
        stream: bool = False,
    ) -> "httpx2.Response":
        import httpx2

        for part in (part for part in path if not part.strip(".") or "/" in part):
            raise NotFound(f"{part!r} is no id")
        url = "/v1/" + "/".join(quote(part, safe="", errors="replace") for part in path)
        params = {name: value for name, value in query.items() if value is not None}
        headers = {"Idempotency-Key": key} if key else {}
        deadline, pause = math.inf, 0.25
        while True:
            try:
                with content.open("rb") if isinstance(content, Path) else nullcontext(content) as data:
                    request = self._http.build_request(method, url, params=params, content=data, headers=headers)
                    response = self._http.send(request, stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx2.HTTPError as error:
                trouble, wait = str(error) or type(error).__name__, pause
            else:
                trouble, asked = self._message(response), response.headers.get("retry-after", "")
                if response.status_code not in TRY_AGAIN:
                    raise (NotFound if response.status_code == 404 else BadInput)(trouble)
                wait = float(asked) if asked.isdecimal() else pause
            if deadline == math.inf:
                deadline = time.monotonic() + self._patience
                log.warning("Waiting for the service at %s: %s", self.address, trouble)
            if time.monotonic() + wait > deadline:
                raise BadInput(f"gave up on the service at {self.address}: {trouble}")
            time.sleep(wait)
            pause = min(2 * pause, 4)

    def _message(self, response: "httpx2.Response") -> str:
        if response.status_code == 401:
            return f"{self.address} needs a token in SEATRIAL_TOKEN that it knows, and that is not expired or revoked"
        try:
            return str(response.json()["error"])
        except (ValueError, KeyError, TypeError):
            return f"{self.address} answered {response.status_code} {response.reason_phrase}"

    def _parsed(self, kind: type[T], response: "httpx2.Response") -> T:
        try:
            return TypeAdapter(kind).validate_json(response.content)
        except ValidationError:
            raise BadInput(f"{self.address} does not answer as this version of Seatrial does") from None
