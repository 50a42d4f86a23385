"""What a worker's runs share. Each part starts when first needed, so a scripted run pays for none of them."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..agent.providers import Providers
from .run_loop import RunLoop

if TYPE_CHECKING:
    import httpx2

    from ..evidence.telemetry.export import Exporter
    from ..gateway.endpoints.server import Endpoints
    from .agents.processes import Program
    from .agents.warm_start import WarmStarts


class Connections(AsyncExitStack):
    """The clients and servers that a worker's runs share. Leaving the context closes those that were started."""

    @cached_property
    def loop(self) -> RunLoop:
        """The loop on which runs are executed, and so on which the other parts are used."""
        return RunLoop()

    async def __aexit__(self, *_: object) -> bool:
        close = partial(super().__aexit__, None, None, None)
        await (self.loop.close(close) if "loop" in vars(self) else close())
        return False

    @cached_property
    def providers(self) -> Providers:
        providers = Providers()
        self.push_async_callback(providers.close)
        return providers

    @cached_property
    def http(self) -> "httpx2.AsyncClient":
        """The shared HTTP client. It sets no timeout, since tools have their own and agents have the watchdog."""
        import httpx2

        client = httpx2.AsyncClient(timeout=None, limits=httpx2.Limits(max_keepalive_connections=0))
        self.push_async_callback(client.aclose)
        return client

    @cached_property
    def endpoints(self) -> "Endpoints":
        from ..gateway.endpoints.server import Endpoints

        endpoints = Endpoints()
        self.push_async_callback(endpoints.close)
        return endpoints

    @cached_property
    def _warm_starts(self) -> "dict[tuple[str, str], WarmStarts]":
        return {}

    def warm_starts(self, version: str, server: "Program", own_files: Callable[[], list[Path]]) -> "WarmStarts":
        """Each version and setting of an agent has fork servers of its own."""
        from .agents.warm_start import WarmStarts

        key = version, repr(server)
        if key not in self._warm_starts:
            self._warm_starts[key] = WarmStarts(server, own_files())
            self.push_async_callback(self._warm_starts[key].close)
        return self._warm_starts[key]

    @cached_property
    def exporter(self) -> "Exporter":
        from ..evidence.telemetry.export import Exporter

        exporter = Exporter()
        self.push_async_callback(asyncio.to_thread, exporter.close)
        return exporter
