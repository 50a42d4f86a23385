"""This router hands its work to one that an installed package declares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from ...common.values import is_number
from ...evidence.plugins import Plugin, PluginError
from .base import Split, WeightedRouter
from .registry import ROUTERS


class PluginRouter(WeightedRouter):
    """A router that an installed package adds. The package is loaded only when traffic is read or moved."""

    key = "plugin"

    name: str
    """Its name among the entry points of `seatrial.routers`."""
    settings: dict[str, Any] = {}
    """The keys that it declares."""

    def route(self, split: Split) -> str:
        with self._using() as (router, plugin):
            route = router.route(split)
            if not isinstance(route, str) or not route:
                raise plugin.error("must return a name from `route`")
            return route

    @property
    def sends_traffic_by_version(self) -> bool:
        with self._using() as (router, _):
            return bool(router.sends_traffic_by_version)

    def live_versions(self, split: Split) -> list[str]:
        with self._using() as (router, plugin):
            return _versions(router.live_versions(split), plugin)

    def other_names(self, split: Split, version: str) -> list[str]:
        with self._using() as (router, plugin):
            return _versions(router.other_names(split, version), plugin)

    def read(self, split: Split) -> float | None:
        """Whatever goes wrong counts as being out of reach, after which a rollback is still written."""
        try:
            with self._using() as (router, plugin):
                percent = router.read(split)
                if percent is not None and not (is_number(percent) and 0 <= percent <= 100):
                    raise plugin.error("must return a percent from 0 to 100, or None, from `read`")
                return percent
        except PluginError as error:
            raise OSError(str(error)) from None

    def write(self, split: Split, weight: int) -> None:
        with self._using() as (router, _):
            router.write(split, weight)

    def check(self) -> None:
        """Raises an error unless the plug-in loads and takes these settings."""
        with self._using():
            return

    @contextmanager
    def _using(self) -> Iterator[tuple[WeightedRouter, Plugin]]:
        if self.name in ROUTERS.own:
            raise PluginError(f"{self.name} is no plug-in; give it as a key of `router`")
        kind, plugin = ROUTERS[self.name], ROUTERS.plugin(self.name)
        with plugin.running():
            try:
                router = kind.model_validate(self.settings)
            except ValidationError as error:
                first = error.errors()[0]
                raise plugin.error(
                    f"refuses its {'.'.join(map(str, ['settings', *first['loc']]))}: {first['msg']}"
                ) from None
            assert isinstance(router, WeightedRouter)
            yield router, plugin


def _versions(answer: Any, plugin: Plugin) -> list[str]:
    if not isinstance(answer, list) or not all(isinstance(version, str) for version in answer):
        raise plugin.error("must return versions as a list of names")
    return answer
