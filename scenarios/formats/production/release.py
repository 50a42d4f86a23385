"""A release's file, which says how every new version of one agent gets to production."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ....common.inputs.declared import Declared, Many, validation_error
from ..config import NamedAgent, Options
from .guards import Period
from .rollout import Proportion, RolloutNames, RolloutPolicy, RolloutSettings

LONGEST_WATCH = 366 * 86400.0
RouteName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
VersionName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class ReleaseRollout(RolloutSettings):
    """A rollout's keys, less `id`, `control`, `candidate` and `admission`."""

    watch: Period | None = None
    """How long you keep the previous version deployed. So long, a violation or a burning budget undoes the release."""

    @model_validator(mode="before")
    @classmethod
    def _names_no_version(cls, written: object) -> object:
        for key in RolloutNames.model_fields:
            if isinstance(written, dict) and key in written:
                raise validation_error("each release fills this in by itself, so leave it out", key)
        return written

    @model_validator(mode="after")
    def _can_be_undone(self) -> Self:
        if self.watch and self.watch > LONGEST_WATCH:
            raise validation_error("a watch can last a year at most", "watch")
        if self.watch and self.controller:
            raise validation_error(f"{self.controller} owns the weights, so Seatrial cannot undo a release", "watch")
        if self.watch and self.irreversible:
            raise validation_error("an irreversible release cannot be undone", "watch")
        if self.watch and self.slice.conditions:
            raise validation_error("a version that has only a slice never becomes the live one", "watch")
        return self

    def between(self, name: str, control: str, candidate: str) -> RolloutPolicy:
        given = {key: getattr(self, key) for key in self.model_fields_set - {"watch"}}
        return RolloutPolicy(id=name, control=control, candidate=candidate, **given)


class Monitoring(Declared):
    """How the live version is watched between rollouts."""

    sample: float = Field(0.05, ge=0, le=1)
    """The share of conversations that are kept although nothing is wrong with them. Every failure is kept."""
    objective: Proportion | None = None
    """The share of conversations that should succeed, such as 0.99. Its budget burns at 14.4 times what that allows.

    With or without it, the budget burns above the rollout's `max_failure_rate`.
    """


class ReleaseFile(Declared):
    """A route, the gate that a new version must pass, and the rollout that follows. No release needs it edited."""

    route: RouteName
    """The name under which the agent is in production."""
    suite: Many[str] = Field(min_length=1)
    """The scenarios: files, folders or named suites."""
    profile: str | None = None
    """The gate profile's file. By default the built-in one: no scenario is broken, and no violation is new."""
    agent: NamedAgent | None = None
    """The agent in this checkout. It runs a candidate whose name is no agent's, such as a commit's hash."""
    options: Options = Options()
    """The caps and so on, as for `run`."""
    rollout: ReleaseRollout
    """The rollout that each candidate gets once it has passed."""
    monitor: Monitoring = Monitoring()
    """What is kept of production's conversations, and how many of them may fail."""

    @model_validator(mode="after")
    def _has_one_place_for_its_agent(self) -> Self:
        if self.options.agent:
            raise validation_error("`agent` goes beside `options`, and not under it", "options", "agent")
        return self
