"""Give each of a world's tools the back end that does its work."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....common.values import Row, fill
from ....evidence.fate.decision import Response
from ....gateway.tools.contract import Backend, Effect, Invocation, KeptInside, Tool, keep_inside
from ....gateway.tools.kept import KeptTool
from ....gateway.tools.own_functions import OwnFunction
from ....gateway.tools.remote import RealBackend, with_environment
from ....scenarios.formats.scenario import Case
from ....scenarios.formats.world import WorldTool
from ....scenarios.simulation.tools import simulated_backends

if TYPE_CHECKING:
    import httpx2


class Withheld(RealBackend):
    """A real tool that must not be reached. It answers as if the work had been done."""

    real = False
    handles_keys = False

    async def perform(self, call: Invocation) -> Effect:
        return Effect({"id": f"simulated-{call.performed + 1}", **call.args}, response=Response.SUCCESS)


@dataclass(frozen=True)
class Confined:
    """A Python tool that may edit its simulated state. A call that would act outside that is withheld."""

    code: Backend
    real = False
    writes = True

    @property
    def handles_keys(self) -> bool:
        return self.code.handles_keys

    @property
    def collections(self) -> tuple[str, ...]:
        return self.code.collections

    def resources(self, call: Invocation) -> list[Row]:
        return self.code.resources(call)

    async def perform(self, call: Invocation) -> Effect:
        try:
            return await self.code.perform(replace(call, before_acting_outside=keep_inside))
        except KeptInside:
            return await Withheld(writes=True).perform(call)


async def tools_of(
    case: Case,
    run: Row,
    http: Callable[[], "httpx2.AsyncClient"],
    stack: AsyncExitStack,
    withhold: Callable[[WorldTool], bool],
) -> dict[str, Tool]:
    directory, servers = str(Path(case.world_file).parent), dict[str, Any]()
    simulated = simulated_backends(case.world, case.world_file, case.scenario.recording)

    async def backend(name: str, tool: WorldTool) -> Backend:
        if name in simulated:
            is_confined = tool.is_code and tool.changes_things and withhold(tool)
            return Confined(simulated[name]) if is_confined else simulated[name]
        if withhold(tool):
            return Withheld(tool.changes_things)
        from ....gateway.tools import mcp_servers, services

        if tool.http:
            return services.HttpService(tool.changes_things, tool.http, http(), run)
        if tool.mcp is None:
            return (KeptTool if tool.kept else OwnFunction)(tool.changes_things, _source_addresses(case, run))
        if tool.mcp.server not in servers:
            server = mcp_servers.connect(case.world.servers[tool.mcp.server], directory, run)
            servers[tool.mcp.server] = await stack.enter_async_context(server)
        return mcp_servers.McpService(tool.changes_things, servers[tool.mcp.server], tool.mcp.tool or name)

    return {name: Tool(name, tool, await backend(name, tool)) for name, tool in case.world.tools.items()}


def _source_addresses(case: Case, run: Row) -> tuple[str, ...]:
    """Returns the URLs at which the world's source is read, that of its database included."""
    collections = case.world.source.collections.values() if case.world.source else ()
    urls = [fill(with_environment(url), {"run": run}) for url in collections if url.startswith(("http", "${"))]
    return (*urls, run["database_url"]) if "database_url" in run else tuple(urls)
