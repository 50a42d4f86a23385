"""A router applies a rollout's weight to real traffic. A new one is a `Router` class in a file of its own here."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model, model_validator

from ...common.inputs.declared import Declared
from .base import Router


class _RouterChoice(Declared):
    """The `router` of a rollout's file, which has a key for each kind of router and takes exactly one."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        self.one_of(*type(self).model_fields)
        return self

    @property
    def chosen(self) -> Router:
        return next(router for _, router in self if isinstance(router, Router))


def _kinds() -> Iterator[type[Router]]:
    for module in pkgutil.iter_modules(__path__):
        for value in vars(import_module(f"{__name__}.{module.name}")).values():
            if isinstance(value, type) and issubclass(value, Router) and "key" in vars(value):
                yield value


if TYPE_CHECKING:
    RouterChoice = _RouterChoice
else:
    _fields: dict[str, Any] = {kind.key: (kind | None, Field(None, description=kind.__doc__)) for kind in _kinds()}
    RouterChoice = create_model("RouterChoice", __base__=_RouterChoice, __doc__=_RouterChoice.__doc__, **_fields)
