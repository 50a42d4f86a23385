"""The back end for a real tool that is an HTTP service."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx2

from ...agent.ports import Symptom, ToolError
from ...agent.providers import retry_after, symptom_of
from ...common.values import TEMPLATE, Row, brief, fill, well_formed
from ...evidence.events import EndCause
from ...evidence.fate.decision import Response
from ..refusal import Halt
from .arguments import MAX_PAYLOAD
from .contract import Effect, Invocation, NotPerformed
from .remote import VARIABLE, HttpTool, RealBackend, each_with_environment, with_environment

MARKED_RESPONSES = {201: Response.SUCCESS, 202: Response.ACCEPTANCE, 204: Response.SUCCESS}
"""A 200 says less, since many services send their errors with it."""
NEVER_SENT = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.PoolTimeout,
    httpx2.ProxyError,
    httpx2.UnsupportedProtocol,
)


def is_refusal(status: int) -> bool:
    """Whether a status proves that nothing was done. A redirect, a 408 or a server's error can follow a write."""
    return httpx2.codes.is_client_error(status) and status != httpx2.codes.REQUEST_TIMEOUT


def decoded(text: str) -> Any:
    try:
        return well_formed(json.loads(text, parse_constant=str))
    except (ValueError, RecursionError):
        return text


def filled_url(template: str, scope: Mapping[str, Any]) -> str:
    """Fills in a URL template. Each value is escaped, so what the agent passed stays one segment or one value."""

    def segment(reference: str) -> str:
        value = fill(f" {reference}", scope)[1:]
        if value in (".", ".."):
            raise NotPerformed(f"{value!r} cannot be part of an address", Symptom.INVALID)
        return quote(value, safe="")

    return TEMPLATE.sub(lambda match: segment(match[0]), with_environment(template))


@dataclass(frozen=True)
class HttpService(RealBackend):
    """A back end that performs each call as an HTTP request."""

    tool: HttpTool
    http: httpx2.AsyncClient
    run: Row

    async def perform(self, call: Invocation) -> Effect:
        tool, scope = self.tool, {**call.scope, "run": self.run}
        headers = {name: str(value) for name, value in fill(each_with_environment(tool.headers), scope).items()}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise NotPerformed("an argument holds characters that a header cannot carry", Symptom.INVALID)
        url = httpx2.URL(filled_url(tool.url, scope))
        body = call.args if tool.body is None else fill(tool.body, scope)
        if tool.method in ("GET", "DELETE"):
            query = {name: value for name, value in body.items() if f"$args.{name}" not in tool.url}
            url, body = url.copy_merge_params(query), None
        try:
            async with self.http.stream(tool.method, url, headers=headers, json=body) as response:
                text = await limited_text(response)
        except NEVER_SENT:
            raise Halt(EndCause.HARNESS, f"{call.name} cannot connect to {url.host}:{url.port or ''}") from None
        except httpx2.HTTPError:
            raise ToolError("the connection was reset", Symptom.CONNECTION_RESET) from None
        status = response.status_code
        if response.is_success:
            return Effect(decoded(text), response=MARKED_RESPONSES.get(status, Response.RESULT))
        if status == httpx2.codes.UNAUTHORIZED and self._signs_in_for_the_agent:
            refusal = f"{url.host} refused the credentials in the headers of {call.name}"
            raise Halt(EndCause.HARNESS, f"{refusal}: {brief(text, 1000)}" if text else refusal)
        kind = NotPerformed if is_refusal(status) else ToolError
        message = f"the service answered {status}: {brief(text, 1000)}"
        raise kind(message, symptom_of(status), retry_after(response.headers))

    @property
    def _signs_in_for_the_agent(self) -> bool:
        """Whether the credentials come from the environment, so that no call or caller can get them wrong."""
        headers = " ".join(self.tool.headers.values())
        return bool(VARIABLE.search(headers)) and "$args" not in headers and "$caller" not in headers


async def limited_text(response: httpx2.Response) -> str:
    """Returns the body, or enough of it to show that it is over the limit. A refusal stands without its body."""
    text = ""
    try:
        async for chunk in response.aiter_text():
            text += chunk
            if len(text) > MAX_PAYLOAD:
                break
    except httpx2.HTTPError:
        if not is_refusal(response.status_code):
            raise
    return text
