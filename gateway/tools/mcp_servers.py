"""The back end for a real tool on an MCP server."""

import asyncio
import importlib
import re
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx2
from pydantic import ValidationError

from ...agent.ports import Symptom, ToolError
from ...agent.providers import retry_after, symptom_of
from ...common.runtime.timeouts import awake_timeout
from ...common.values import Row, fill, last_lines
from ...evidence.events import EndCause
from ..refusal import Halt
from .arguments import MAX_PAYLOAD
from .contract import Effect, Invocation, NotPerformed
from .remote import McpServer, RealBackend, each_with_environment, variables, with_environment
from .services import NEVER_SENT, decoded, filled_url, is_refusal

if TYPE_CHECKING:
    from mcp import Client, MCPError
    from mcp.types import CallToolResult

STARTUP = 60.0
ATTACHED = "_attachments"
"""The field under which an object holds the images, sounds and resources that came with it."""
REJECTED_REQUEST = (-32601, -32602)
"""JSON-RPC's codes for an unknown method and for invalid parameters."""
UNREADABLE_REPLY = (-32700, -32600)
"""A server sends these for a request that it cannot read, but the client also makes them up for such a reply."""
ABOUT_THE_OUTPUT = re.compile(r"output (?:schema|validation)|structured content", re.IGNORECASE)
"""Some servers check a result once the tool has run, and report a bad one as invalid parameters."""
UNREADABLE = "the server's answer could not be read"

_responses: ContextVar[list[httpx2.Response]] = ContextVar("responses")
"""The HTTP responses to the call in progress. The client's errors leave out their status."""


@dataclass
class Connection:
    """One run's connection to a server, which all of that server's tools share."""

    client: "Client"
    is_a_process: bool
    has_exited: bool = False


@dataclass(frozen=True)
class McpService(RealBackend):
    """A back end that performs each call on an MCP server."""

    connection: Connection
    name: str

    async def perform(self, call: Invocation) -> Effect:
        from mcp import MCPError

        if self.connection.has_exited:
            raise Halt(EndCause.HARNESS, f"the MCP server of {call.name} has exited")
        responses: list[httpx2.Response] = []
        _responses.set(responses)
        try:
            result = await self.connection.client.call_tool(self.name, call.args)
        except MCPError as error:
            raise self._trouble(error, call.name, responses[-1] if responses else None) from None
        except (ValidationError, RuntimeError):
            raise ToolError(UNREADABLE, Symptom.MALFORMED) from None
        if result.is_error:
            raise ToolError(" ".join(part.text for part in result.content if part.type == "text"))
        return Effect(_result_of(result))

    def _trouble(self, error: "MCPError", tool: str, response: httpx2.Response | None) -> ToolError | Halt:
        """Returns the error that the agent is to see, or a halt if the trouble is with Seatrial's own connection."""
        from mcp.shared.exceptions import ConnectionClosedError

        if isinstance(error, ConnectionClosedError):
            if response is None and isinstance(error.__cause__, NEVER_SENT):
                return Halt(EndCause.HARNESS, f"{tool} cannot connect to its MCP server")
            self.connection.has_exited = self.connection.is_a_process
            if self.connection.has_exited and not self.writes:
                return Halt(EndCause.HARNESS, f"the MCP server of {tool} has exited")
            return ToolError("the connection was reset", Symptom.CONNECTION_RESET)
        if response is not None and _is_signed_out(error, response):
            return Halt(EndCause.HARNESS, f"the MCP server of {tool} no longer takes this session or its credentials")
        if error.code in REJECTED_REQUEST and not ABOUT_THE_OUTPUT.search(error.message):
            return NotPerformed(error.message, Symptom.INVALID)
        if error.code in REJECTED_REQUEST:
            return ToolError(error.message, Symptom.MALFORMED)
        if response is not None and is_refusal(response.status_code):
            message = f"the server answered {response.status_code}: {error.message}"
            return NotPerformed(message, symptom_of(response.status_code), retry_after(response.headers))
        if error.code in UNREADABLE_REPLY:
            return ToolError(UNREADABLE, Symptom.MALFORMED)
        return ToolError(error.message, Symptom.UNAVAILABLE)


def _is_signed_out(error: "MCPError", response: httpx2.Response) -> bool:
    """The protocol has a server answer 404 for a session that it has dropped. Many answer 400, and say why."""
    if response.status_code == httpx2.codes.UNAUTHORIZED:
        return True
    if "mcp-session-id" not in response.request.headers:
        return False
    blames_the_session = "session" in error.message.lower() and error.code not in REJECTED_REQUEST
    return response.status_code == httpx2.codes.NOT_FOUND or (is_refusal(response.status_code) and blames_the_session)


async def _note_response(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _responses.get([]).append(response)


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


def _cause_of(error: BaseException) -> str:
    """Returns the words of the first error inside the groups in which the client wraps it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


@asynccontextmanager
async def connect(server: McpServer, directory: str, run: Row) -> AsyncIterator[Connection]:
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
            http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [_note_response]})
            transport = streamable_http_client(
                filled_url(server.url or "", {"run": run}),
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=2 * MAX_PAYLOAD,
                keep_open_on_network_error=True,
            )
        try:
            async with awake_timeout(STARTUP):
                # The work is done by the time that a result breaks its `outputSchema`, so the agent gets it as it is.
                client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
        except Exception as error:
            errors.seek(0)
            why = last_lines(errors.read()) or _cause_of(error)
            raise Halt(
                EndCause.HARNESS, f"the MCP server {server.command or server.url} did not start: {why}"
            ) from None
        yield Connection(client, is_a_process=bool(server.command))
