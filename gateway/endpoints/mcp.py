"""A run's tools over MCP: streamable HTTP, and a bridge to it for clients that speak only stdio."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from ...agent.ports import ToolError, ToolPort
from ..refusal import RunOver
from ..tools.mcp_servers import ATTACHED
from .access import MAX_BODY, error_body

ATTACHMENTS: dict[str, type[types.ContentBlock]] = {
    "image": types.ImageContent,
    "audio": types.AudioContent,
    "resource": types.EmbeddedResource,
    "resource_link": types.ResourceLink,
}


async def _list_tools(context: Any, _: Any) -> types.ListToolsResult:
    tools: ToolPort = context.request.state.access.tools
    listed = (
        types.Tool(
            name=spec.name,
            description=spec.description,
            input_schema={"type": "object", **spec.parameters},
            annotations=types.ToolAnnotations(read_only_hint=not spec.writes),
        )
        for spec in tools.specs
    )
    return types.ListToolsResult(tools=list(listed))


async def _call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
    tools: ToolPort = context.request.state.access.tools
    try:
        result, failed = await tools.call(call.name, json.dumps(call.arguments or {})), False
    except ToolError as error:
        result, failed = error_body(error.failure), True
    except RunOver:
        result, failed = {"error": "this token opens no run"}, True
    return types.CallToolResult(content=[_attachment(part) or _text(part) for part in _parts(result)], is_error=failed)


def _parts(result: Any) -> list[Any]:
    if isinstance(result, dict) and isinstance(attached := result.get(ATTACHED), list):
        parts = [{name: value for name, value in result.items() if name != ATTACHED}, *attached]
    else:
        parts = result if isinstance(result, list) else []
    return parts if any(map(_attachment, parts)) else [result]


def _attachment(part: Any) -> types.ContentBlock | None:
    """Returns the image, sound or resource that a part of a result is, if it has the form that MCP gives one."""
    if isinstance(part, dict) and (kind := ATTACHMENTS.get(str(part.get("type")))):
        with suppress(ValidationError):
            attachment = kind.model_validate(part)
            # A row may only look like one, and must not lose its other fields.
            if attachment.model_dump(by_alias=True).keys() >= part.keys():
                return attachment
    return None


def _text(part: Any) -> types.TextContent:
    return types.TextContent(text=part if isinstance(part, str) else json.dumps(part, ensure_ascii=False))


SERVER: Server[Any] = Server("seatrial", on_list_tools=_list_tools, on_call_tool=_call_tool)


async def handle(scope: Scope, receive: Receive, send: Send) -> None:
    """Serves one MCP request. It keeps no session, so nothing but the token ties a request to its run."""
    manager = StreamableHTTPSessionManager(SERVER, json_response=True, stateless=True, max_request_body_size=MAX_BODY)
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def bridge(url: str, token: str) -> None:
    """Serves MCP on stdio, and forwards each request to a run's HTTP endpoint."""

    def forward(ask: Callable[[Any], Awaitable[Any]]) -> Callable[[Any, Any], Awaitable[Any]]:
        return lambda _, params: ask(params)

    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=None, trust_env=False)
    async with http, Client(streamable_http_client(url, http_client=http)) as run, stdio_server() as streams:
        server: Server[Any] = Server(
            "seatrial",
            on_list_tools=forward(lambda _: run.list_tools()),
            on_call_tool=forward(lambda call: run.call_tool(call.name, call.arguments)),
        )
        await server.run(streams[0], streams[1], server.create_initialization_options())
