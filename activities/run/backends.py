"""Give each of a world's tools the back end that does its work."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.values import Row
from ...evidence.fate.decision import Response
from ...gateway.tools.contract import Backend, Effect, Invocation, Tool
from ...gateway.tools.own_functions import OwnFunction
from ...gateway.tools.remote import RealBackend
from ...scenarios.formats.scenario import Case
from ...scenarios.formats.world import WorldTool
from ...scenarios.simulation.tools import simulated_backends

if TYPE_CHECKING:
    import httpx2


class Withheld(RealBackend):
    """A real tool that must not be reached. It answers as if the work had been done."""

    real = False
    handles_keys = False

    async def perform(self, call: Invocation) -> Effect:
        return Effect({"id": f"simulated-{call.performed + 1}", **call.args}, response=Response.SUCCESS)


async def tools_of(
    case: Case,
    run: Row,
    http: Callable[[], "httpx2.AsyncClient"],
    stack: AsyncExitStack,
    withhold: Callable[[WorldTool], bool],
) -> dict[str, Tool]:
    directory, servers = str(Path(case.world_file).parent), dict[str, Any]()
    simulated = simulated_backends(case.world, case.world_file)

    async def backend(name: str, tool: WorldTool) -> Backend:
        if name in simulated:
            return simulated[name]
        if withhold(tool):
            return Withheld(tool.changes_things)
        from ...gateway.tools import mcp_servers, services

        if tool.http:
            return services.HttpService(tool.changes_things, tool.http, http(), run)
        if tool.mcp is None:
            return OwnFunction(tool.changes_things)
        if tool.mcp.server not in servers:
            server = mcp_servers.connect(case.world.servers[tool.mcp.server], directory, run)
            servers[tool.mcp.server] = await stack.enter_async_context(server)
        return mcp_servers.McpService(tool.changes_things, servers[tool.mcp.server], tool.mcp.tool or name)

    return {name: Tool(name, tool, await backend(name, tool)) for name, tool in case.world.tools.items()}
