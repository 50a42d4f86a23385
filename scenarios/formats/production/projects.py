"""What a service gives each of its projects, who may sign in to them, and how a rollout's file picks by name."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote, urlsplit

from pydantic import Field, field_validator, model_validator

from ....common.inputs.declared import Declared, Many, added_field, validation_error
from ....gateway.addresses import is_protected
from ....gateway.routers import RouterChoice
from ....gateway.webhooks import Webhook
from .guards import Guard

PROJECT_NAME = r"[a-z0-9][a-z0-9_-]{0,39}"
NAME = re.compile(r"[\w.-]+")
"""A name, as opposed to a webhook's address or a `${VARIABLE}` that holds one."""
PLACEHOLDERS: dict[str, Any] = {
    "routers": {"ofrep": {"flag": "unknown"}},
    "guards": {"prometheus": "unknown", "query": "unknown", "at_most": 0},
    "webhooks": {"url": "unknown"},
}


class DeployedVersions(Declared):
    """Where each deployed version of a project's agent answers, so that the service needs none of its code."""

    url: str = Field(pattern=r"^https?://.*\{version\}")
    """Such as `http://support-{version}.prod:8080/run`. In a host's name, `v1.2` becomes `v1-2`."""
    headers: dict[str, str] = {}
    """Sent with each request. `${NAME}` is read from the environment."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    def address_of(self, version: str) -> str:
        """A request chooses the version, and so its name must not lead to another domain or path."""
        parts = urlsplit(self.url)
        label = re.sub("[^a-z0-9]", "-", version.lower())
        segment = quote(version, safe="") if version.strip(".") else label
        in_the_host = parts._replace(netloc=parts.netloc.replace("{version}", label))
        return in_the_host.geturl().replace("{version}", segment)


class ProjectConfig(Declared):
    """What one project's requests may use. They name these, and never a file, a command or an address."""

    routers: dict[str, RouterChoice] = {}
    """Routers, for `router: NAME` in a rollout's file."""
    guards: dict[str, Guard] = {}
    """Guards, for `guards: [NAME]`."""
    webhooks: dict[str, Webhook] = {}
    """Webhooks, for `notify: NAME`."""
    agents: Many[str] = ()
    """Those under `agents` that the service may run for this project. The default project has them all."""
    suites: Many[str] = ()
    """Those under `suites` that it may run for this project."""
    versions: DeployedVersions | None = added_field()
    """The address of any version that is not among those agents, for probes, shadow runs and baselines."""

    @field_validator("guards", mode="before")
    @classmethod
    def _named_by_their_keys(cls, guards: Any) -> Any:
        if not isinstance(guards, dict):
            return guards
        return {name: {"name": name, **guard} if isinstance(guard, dict) else guard for name, guard in guards.items()}

    def definitions(self, folder: Path) -> dict[str, dict[str, Any]]:
        """Returns each router, guard and webhook as a rollout's file would spell it out, with paths from `folder`."""
        found = self.model_dump(mode="json", by_alias=True, exclude_unset=True, include=set(PLACEHOLDERS))
        for router in (router for choice in found.get("routers", {}).values() for router in choice.values()):
            if isinstance(router, dict) and "file" in router:
                router["file"] = str(folder / router["file"])
        return {kind: found.get(kind, {}) for kind in PLACEHOLDERS}


PersonsRole = Literal["viewer", "pipeline", "operator"]
"""The roles that can read the console. Each allows all that those before it do."""


class SignIn(Declared):
    """Who vouches for people: an OpenID Connect provider, or with `header` an identity-aware proxy."""

    issuer: str = Field(min_length=1)
    """The `iss` of its tokens, exactly. An OpenID Connect provider's settings are discovered at this address."""
    audience: str = Field(min_length=1)
    """The `aud` of its tokens for this service. In OpenID Connect that is the client's id."""
    groups: dict[str, dict[Annotated[str, Field(pattern=f"^{PROJECT_NAME}$")], PersonsRole]] = Field(min_length=1)
    """For each group, its role in each project, such as `{on-call: {support: operator}}`."""
    header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    """The header in which a proxy sends its signed JWT."""
    keys: str | None = None
    """The address of the proxy's JSON Web Key Set."""
    scopes: Many[str] = ("email", "profile")
    """What is asked of an OpenID Connect provider besides `openid`. By default `email` and `profile`."""
    name_claim: str = "email"
    """The claim that names a person in the audit log."""
    groups_claim: str = "groups"
    """The claim that holds a person's groups, as a list or as one text. Dots lead into a nested one."""

    @model_validator(mode="after")
    def _can_be_verified(self) -> Self:
        if (self.header is None) != (self.keys is None):
            raise validation_error("a proxy needs both `header` and `keys`, and OpenID Connect takes neither")
        key, address = ("issuer", self.issuer) if self.keys is None else ("keys", self.keys)
        if not is_protected(address):
            raise validation_error("give an https:// address", key)
        return self


class RolloutPart(NamedTuple):
    """A router, guard or webhook in a rollout's file: where it stands, its kind, and its name or its definition."""

    place: tuple[str] | tuple[str, int]
    kind: str
    value: Any

    @property
    def name(self) -> str | None:
        return self.value if isinstance(self.value, str) and NAME.fullmatch(self.value) else None

    @property
    def placeholder(self) -> Any:
        """A definition with which the rest of the file can be checked, away from the service."""
        return PLACEHOLDERS[self.kind] | ({"name": self.name} if self.kind == "guards" else {})


def parts_of(written: Mapping[str, Any]) -> Iterator[RolloutPart]:
    for key, kind in (("router", "routers"), ("notify", "webhooks"), ("guards", "guards")):
        if kind == "guards" and isinstance(guards := written.get(key), list):
            yield from (RolloutPart((key, i), kind, guard) for i, guard in enumerate(guards))
        elif written.get(key) is not None:
            yield RolloutPart((key,), kind, written[key])


def with_parts(written: Mapping[str, Any], parts: Mapping[tuple[str] | tuple[str, int], Any]) -> dict[str, Any]:
    """Returns a rollout's file with other values at the places of some of its parts."""
    changed = dict(written)
    for (key, *index), value in parts.items():
        changed[str(key)] = (
            [value if [i] == index else old for i, old in enumerate(changed[str(key)])] if index else value
        )
    return changed
