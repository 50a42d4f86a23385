"""The kinds of router: Seatrial's own, and those that plug-ins add."""

from inspect import isabstract
from typing import Any

from ...evidence.plugins import Plugin, Registry
from .base import Router, WeightedRouter
from .external import External
from .flagd import Flagd
from .kubernetes import Kubernetes
from .ofrep import Ofrep
from .traefik import Traefik
from .webhook import WebhookRouter

OWN_ROUTERS: tuple[type[Router], ...] = (External, Flagd, Kubernetes, Ofrep, Traefik, WebhookRouter)


def _adopt(declaration: Any, plugin: Plugin) -> type[Router]:
    if not (isinstance(declaration, type) and issubclass(declaration, WeightedRouter)):
        raise plugin.error("must be a subclass of seatrial.WeightedRouter")
    if isabstract(declaration):
        raise plugin.error(f"lacks these methods: {', '.join(sorted(declaration.__abstractmethods__))}")
    if getattr(declaration, "key", None) != plugin.name:
        raise plugin.error("must have the name of its entry point as its `key`")
    return declaration


ROUTERS = Registry("router", "seatrial.routers", {kind.key: kind for kind in OWN_ROUTERS}, _adopt)
