"""What a rollout's workflow and its activities send each other. Histories store these by field name."""

from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict

from ...common.inputs.declared import Declared, added_field
from ...common.models import Frozen
from ..messages import EvaluationInput

Command = Literal["pause", "resume", "promote", "abort"]


class Chore(StrEnum):
    """Work that runs beside a stage's evaluation, each in a lane of its own, so that one that fails stops no other."""

    WEIGHT = "weight"
    TRACES = "traces"
    GUARDS = "guards"
    PROBES = "probes"
    NOTICES = "notices"


class SteeringRequest(Declared):
    """Who steers a rollout, and why."""

    model_config = ConfigDict(defer_build=False)

    by: str = ""
    reason: str | None = None
    from_weight: int | None = None
    """The weight at which the sender saw the rollout. A promotion is refused if it has moved on."""
    seen: str | None = added_field()
    """The `position` in the status that the sender saw. The command is refused if that has changed."""


class RolloutStep(Frozen):
    """Where a rollout stands after a look, and what its workflow is to do next."""

    model_config = ConfigDict(defer_build=False)

    id: str
    state: str = "admitting"
    stage: str | None = None
    weight: int = 0
    reason: str = "waiting for the first look"
    alerts: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    """The latest entries of the log, the oldest first."""
    ended: bool = False
    """Whether it has ended, and the router has followed."""
    due: tuple[Chore, ...] = ()
    next_look: float = 5.0
    """In seconds."""


class ChoreResult(Frozen):
    """What a chore tells its lane."""

    model_config = ConfigDict(defer_build=False)

    news: bool = False
    """Whether the stage is worth another look now."""
    again_in: float | None = None
    """The seconds until it is next due, if it runs by the clock."""
    evaluations: tuple[EvaluationInput, ...] = ()
    """The probe and shadow evaluations that are to be running."""
