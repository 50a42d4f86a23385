"""A router applies a rollout's weight to real traffic. A new one is a `Router` class that `registry.py` lists."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model, model_validator

from ...common.inputs.declared import Declared
from .base import Router
from .plugin import PluginRouter
from .registry import ROUTERS


class _RouterChoice(Declared):
    """The `router` of a rollout's file, which has a key for each kind of router and takes exactly one."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        self.one_of(*type(self).model_fields)
        return self

    @property
    def chosen(self) -> Router:
        return next(router for _, router in self if isinstance(router, Router))

    def check(self) -> None:
        """Raises an error if a new rollout cannot use the router, since a plug-in is at fault."""
        router = self.chosen
        if isinstance(router, PluginRouter):
            router.check()
        else:
            ROUTERS.versions([router.key])


if TYPE_CHECKING:
    RouterChoice = _RouterChoice
else:
    _fields: dict[str, Any] = {
        kind.key: (kind | None, Field(None, description=kind.__doc__)) for kind in ROUTERS.own.values()
    }
    # Left out of dumps until it is used, so that the digests of other rollouts stay the same.
    _plugin = Field(None, description=PluginRouter.__doc__, exclude_if=lambda router: router is None)
    _fields[PluginRouter.key] = PluginRouter | None, _plugin
    RouterChoice = create_model("RouterChoice", __base__=_RouterChoice, __doc__=_RouterChoice.__doc__, **_fields)
