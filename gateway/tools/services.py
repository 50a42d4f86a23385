"""Back ends for real tools: HTTP services and MCP servers."""

import asyncio
import importlib
import json
import shlex
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import httpx2

from ...agent.ports import Symptom, ToolError
from ...agent.providers import retry_after, symptom_of
from ...common.timeouts import awake_timeout
from ...common.values import TEMPLATE, Row, brief, fill, last_lines, well_formed
from ...evidence.events import EndCause
from ...evidence.fate.decision import Response
from ..refusal import Halt
from .arguments import MAX_PAYLOAD
from .contract import Effect, Invocation, NotPerformed
from .remote import HttpTool, McpServer, RealBackend, each_with_environment, variables, with_environment

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

STARTUP = 60.0
ATTACHED = "_attachments"
"""The field under which an object holds the images, sounds and resources that came with it."""
MARKED_RESPONSES = {201: Response.SUCCESS, 202: Response.ACCEPTANCE, 204: Response.SUCCESS}
"""A 200 says less, since many services send their errors with it."""
REJECTED_REQUEST = (-32700, -32600, -32601, -32602)
"""JSON-RPC's codes for a request that was never carried out: unparsable, invalid, no such method, invalid params."""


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
        except httpx2.ConnectError:
            raise Halt(EndCause.HARNESS, f"{call.name} cannot connect to {url.host}:{url.port or ''}") from None
        except httpx2.HTTPError:
            raise ToolError("the connection was reset", Symptom.CONNECTION_RESET) from None
        if not response.is_success:
            message = f"the service answered {response.status_code}: {brief(text, 1000)}"
            # A redirect or a server's error can follow a write that was made, and so can 408.
            refused = response.is_client_error and response.status_code != httpx2.codes.REQUEST_TIMEOUT
            raise (NotPerformed if refused else ToolError)(
                message, symptom_of(response.status_code), retry_after(response.headers)
            )
        return Effect(decoded(text), response=MARKED_RESPONSES.get(response.status_code, Response.RESULT))


async def limited_text(response: httpx2.Response) -> str:
    """The body, or enough of it to show that it is over the limit."""
    text = ""
    async for chunk in response.aiter_text():
        text += chunk
        if len(text) > MAX_PAYLOAD:
            break
    return text


@dataclass(frozen=True)
class McpService(RealBackend):
    """A back end that performs each call on an MCP server."""

    client: "Client"
    name: str

    async def perform(self, call: Invocation) -> Effect:
        from mcp import MCPError

        try:
            result = await self.client.call_tool(self.name, call.args)
        except MCPError as error:
            if error.code in REJECTED_REQUEST:
                raise NotPerformed(str(error), Symptom.INVALID) from None
            raise ToolError(str(error), Symptom.UNAVAILABLE) from None
        if result.is_error:
            raise ToolError(" ".join(part.text for part in result.content if part.type == "text"))
        return Effect(_result_of(result))


def _result_of(result: "CallToolResult") -> Any:
    """Returns a result's one part, or a list of its parts. One that is not text keeps the form that MCP gives it.

    An object stays an object whatever comes with it, since expectations and agents read its fields.
    """
    parts = [
        (True, decoded(part.text))
        if part.type == "text"
        else (False, part.model_dump(mode="json", by_alias=True, exclude_none=True))
        for part in result.content
        if part.type != "text" or result.structured_content is None
    ]
    if (structured := result.structured_content) is not None:
        # A result that is no object travels wrapped in one.
        parts.insert(0, (True, structured["result"] if list(structured) == ["result"] else structured))
    if len(parts) == 1:
        return parts[0][1]
    match [value for is_data, value in parts if is_data]:
        case [dict() as fields]:
            return fields | {ATTACHED: [value for is_data, value in parts if not is_data]}
    return [value for _, value in parts]


@asynccontextmanager
async def mcp_client(server: McpServer, directory: str, run: Row) -> AsyncIterator["Client"]:
    await asyncio.to_thread(importlib.import_module, "mcp.client.streamable_http")
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async with AsyncExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        if server.command:
            program, *args = fill(shlex.split(with_environment(server.command)), {"run": run})
            env = variables(run) | fill(each_with_environment(server.env), {"run": run})
            transport = stdio_client(StdioServerParameters(command=program, args=args, env=env, cwd=directory), errors)
        else:
            headers = fill(each_with_environment(server.headers), {"run": run})
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None))
            transport = streamable_http_client(filled_url(server.url or "", {"run": run}), http_client=http)
        try:
            async with awake_timeout(STARTUP):
                client = await stack.enter_async_context(Client(transport))
        except Exception as error:
            errors.seek(0)
            why = last_lines(errors.read()) or repr(error)
            raise Halt(
                EndCause.HARNESS, f"the MCP server {server.command or server.url} did not start: {why}"
            ) from None
        yield client
