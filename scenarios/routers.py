"""What carries a rollout's weight to real traffic, as its file declares it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from seatrial.agent.ports import digest
from seatrial.gateway.declared import Declared


class Flagd(Declared):
    file: str
    flag: str


class Ofrep(Declared):
    flag: str


class Backends(Declared):
    control: str | None = None
    candidate: str | None = None
    """The two back ends' names, where they are not the versions' own."""


class Traefik(Backends):
    file: str
    service: str


class Kubernetes(Backends):
    route: str
    namespace: str = "default"
    server: str | None = None
    """The API server, such as `kubectl proxy`. By default, the cluster that Seatrial runs in."""


class Webhook(Declared):
    url: str
    headers: dict[str, str] = {}

    @classmethod
    def expand(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value


class Router(Declared):
    flagd: Flagd | None = None
    ofrep: Ofrep | None = None
    traefik: Traefik | None = None
    kubernetes: Kubernetes | None = None
    webhook: Webhook | None = None
    external: Literal["argo", "flagger"] | None = None
    """Another controller owns the weights, and asks Seatrial for verdicts."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        self.one_of(*type(self).model_fields)
        return self

    def route(self, rollout: str, directory: Path) -> str:
        """Equal for any two rollouts that would drive the same traffic."""
        if self.flagd:
            return f"flag {self.flagd.flag} in {(directory / self.flagd.file).resolve()}"
        if self.traefik:
            return f"service {self.traefik.service} in {(directory / self.traefik.file).resolve()}"
        if self.kubernetes:
            return f"HTTPRoute {self.kubernetes.namespace}/{self.kubernetes.route}"
        if self.webhook:
            return f"webhook {digest(self.webhook.url)[:12]}"
        return ofrep_route(self.ofrep.flag) if self.ofrep else f"{self.external} for {rollout}"


def ofrep_route(flag: str) -> str:
    return f"OFREP flag {flag}"
