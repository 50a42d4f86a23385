"""A rollout's file: the stages, and the evidence that moves a candidate through them."""

import re
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ....common.inputs.declared import ID, Declared, Duration, Many, added_field, parse_duration, validation_error
from ....evidence.findings import POLICY_BREACHES, Code
from ....evidence.outcomes import SignalName
from ....gateway.routers import RouterChoice
from ....gateway.routers.base import Split
from ....gateway.routers.external import External
from ....gateway.webhooks import Webhook
from ..config import Options
from .guards import Guard, Period
from .traces import Traces

Proportion = Annotated[float, Field(gt=0, lt=1)]


def per_second(value: Any) -> Any:
    written = re.fullmatch(
        r"\s*(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?)\s*/\s*(\d*)\s*([smhd])[a-z]*\s*", str(value), re.IGNORECASE
    )
    if not written or written[2].startswith("0") or not written[1].strip("0.,"):
        raise ValueError(f"{value!r} is no rate; write it like 2000/h")
    return float(written[1].replace(",", "")) / parse_duration((written[2] or "1") + written[3])


class Stage(Declared):
    """One step of a rollout, in which the candidate takes a fixed percent of the traffic."""

    weight: int = Field(ge=0, le=100)
    """The candidate's percent of traffic. `shadow` is 0."""
    guard_only: bool = False
    """Whether it goes without the statistical test, for traffic too thin to finish that."""
    approval: bool = False
    """Whether a person must promote it once its evidence is in."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        written = value if isinstance(value, dict | Stage) else {"weight": value}
        if isinstance(written, dict) and isinstance(weight := written.get("weight"), str):
            return {**written, "weight": 0 if weight.lower() == "shadow" else weight.removesuffix("%")}
        return written

    @property
    def tested(self) -> bool:
        return 0 < self.weight < 100 and not self.guard_only

    def __str__(self) -> str:
        return f"{self.weight}%" if self.weight else "shadow"


class Admission(Declared):
    """The evaluation and the gate profile that the candidate must pass before the rollout starts."""

    evaluation: str
    """The candidate's evaluation: its id, or an exported file."""
    profile: str
    """The gate profile's file."""
    baseline: str | None = None
    """The evaluation to compare with."""


class Slice(Declared):
    """The tenants and tasks to which a rollout is limited."""

    tenants: Many[str] = ()
    """Only these tenants' conversations."""
    tasks: Many[str] = ()
    """Only conversations with these tasks."""

    @property
    def conditions(self) -> dict[str, list[str]]:
        return {name: list(values) for name, values in (("tenant", self.tenants), ("task", self.tasks)) if values}

    def holds(self, facts: Mapping[str, object]) -> bool:
        """Returns whether traffic is in the slice.

        A missing tenant or task counts as inside, since the router chose it.
        """
        return all(facts.get(name) in (None, *values) for name, values in self.conditions.items())


def read_limit(limit: str) -> tuple[float, bool]:
    """Returns a budget's amount, and whether it is a ratio to the control. A duration comes in seconds."""
    number = limit.removesuffix("x")
    return parse_duration(number) if number[-1:].isalpha() else float(number), number != limit


class Budgets(Declared):
    """What the candidate may spend. A stage that cannot show that it is within a budget waits for a person."""

    cost: str | None = None
    """The mean cost of a conversation: a ratio to the control such as 1.5x, or an amount."""
    latency_p95: str | None = None
    """The time within which 95% of outcomes come: a ratio to the control such as 1.5x, or a duration such as 2s."""

    @field_validator("cost", "latency_p95", mode="before", json_schema_input_type=str | float | None)
    @classmethod
    def _is_a_limit(cls, value: Any, info: ValidationInfo) -> str | None:
        if value is None:
            return None
        limit = "".join(str(value).lower().replace("\N{MULTIPLICATION SIGN}", "x").split()).removeprefix("$")
        units, example = ("x?", "0.05") if info.field_name == "cost" else ("(x|ms|s|m|h)", "2s")
        if not re.fullmatch(rf"\d*\.?\d+(e-?\d+)?{units}", limit) or not read_limit(limit)[0]:
            raise ValueError(
                f"{value!r} is no budget; write a ratio to the control like 1.5x, or a limit like {example}"
            )
        return limit


class DeclaredSignal(Declared):
    """A signal on which the candidate must be shown to be no worse, as on failures."""

    margin: float = Field(gt=0, allow_inf_nan=False)
    """How much worse its mean may be: a share of conversations for a flag, and the signal's own unit for a number."""
    higher_is_better: bool | None = None
    """By default lower is better, except for `wrote`."""


class Probes(Declared):
    """Scenarios that are run at intervals during the rollout."""

    suite: Many[str] = Field(min_length=1)
    """The scenarios. Each is one comparison, and is never pooled with traffic."""
    every: Period = 300.0
    """How often they are run."""
    options: Options = Options()
    """The trials, caps and so on, as for `run`."""
    promote: bool = False
    """Whether the rollout may advance on probes alone, with no evidence from traffic. It is then labelled so."""


class Shadow(Declared):
    """How copies of real requests are played to the candidate in the shadow stage."""

    scenario: str
    """Gives the world, the caller and the expectations. Each copied request takes the place of its own."""
    options: Options = Options()
    """The caps and so on, as for `run`."""

    @property
    def suite(self) -> tuple[str]:
        return (self.scenario,)


class RolloutNames(Declared):
    """The keys that differ from one rollout to the next. A release fills them in by itself."""

    id: str = Field(pattern=f"^{ID}$", max_length=60)
    """Its name."""
    control: str = Field(min_length=1)
    """The version that has the traffic now."""
    candidate: str = Field(min_length=1)
    """The version that is to take it over."""
    admission: Admission | None = None
    """The release gate that the candidate must pass, at the start and before each stage. Without it, `start` warns."""


class RolloutSettings(Declared):
    """The stages, and the evidence to promote or roll back."""

    stages: tuple[Stage, ...] = Field(min_length=1)
    """The candidate's percent of traffic at each stage. The first can be `shadow`, and 100 is added at the end."""
    slice: Slice = Slice()
    """Limits the rollout to some traffic. flagd, OFREP and webhooks apply it, and for other routers your route must."""
    margin: Proportion = 0.05
    """How much more often than the control the candidate may fail, and still count as no worse."""
    alpha: Proportion = 0.05
    """The chance that a stage passes a candidate which is worse by the margin."""
    labels: Literal["all", "sampled"] = added_field("all")
    """`sampled` says that only a random share of conversations is labelled, so that a stage may pass on those."""
    signals: dict[SignalName, DeclaredSignal] = added_field({})
    """The signals of outcomes or traces that are tested by a margin, such as `gave_up: {margin: 0.05}`."""
    window: int = Field(50, ge=1)
    """How many labelled conversations of the candidate make one window."""
    max_failure_rate: float = Field(0.3, ge=0, le=1)
    """A window in which the candidate fails more often than this is a breach."""
    promote_after: int = Field(3, ge=1)
    """How many windows, and readings of each guard, must be clean in a row."""
    roll_back_after: int = Field(2, ge=1)
    """How many breaches in a row roll it back."""
    cooldown: Duration = 600.0
    """The least time at a stage, and after a breach."""
    label_deadline: Duration = 1800.0
    """How long a conversation's label is waited for. After that it counts against a pass, unless labels are sampled."""
    conversation_timeout: Duration = 0.0
    """How long a conversation must be quiet before it counts."""
    inconclusive_timeout: Period = 86400.0
    """How long a stage may stay undecided."""
    on_timeout: Literal["roll_back", "hold"] = "roll_back"
    """What happens after that."""
    unweighed_timeout: Period = added_field(900.0)
    """How long it may go unevaluated, as when Temporal is down, before the candidate is rolled back."""
    budgets: Budgets = added_field(Budgets())
    """What the candidate may cost, and how slow it may be."""
    expected_traffic: str | None = None
    """Conversations in a time, such as 2000/h, from which `check` says how long each stage takes."""
    finish_within: Period | None = added_field()
    """The time that there is. If the stages need more, `check` proposes ones that fit."""
    safety: Many[Code] = POLICY_BREACHES
    """The findings in a trace, probe or shadow run that roll back at once.

    By default, forbidden requests and effects, unauthorized effects, broken invariants and leaks.
    """
    irreversible: bool = False
    """Whether the change cannot be undone. It then halts where it would roll back."""
    owner: str | None = None
    """Who deals with the effects that a rollback leaves behind. By default, whoever started it."""
    settle_within: Duration = 86400.0
    """The deadline for the effects that a rollback leaves behind."""
    guards: Many[Guard] = ()
    """Metrics of your own that must stay within bounds, or their names."""
    traces: Traces | None = None
    """Takes outcomes from production's traces."""
    probes: Probes | None = None
    """Runs scenarios against both versions at intervals. Each must be an agent's name, or a deployed version."""
    shadow: Shadow | None = None
    """Plays copies of real requests to both versions in the shadow stage, with real reads and simulated writes."""
    notify: Webhook | None = None
    """A webhook, or its name, to which each decision and alert is posted at least once."""
    router: RouterChoice
    """What moves the traffic, or its name."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if any(first.weight >= second.weight for first, second in pairwise(self.stages)):
            raise validation_error("each stage must take more traffic than the one before", "stages")
        if self.shadow and self.stages[0].weight:
            raise validation_error("shadow needs the first stage to be shadow", "shadow")
        if len({"probes", *(guard.name for guard in self.guards)}) <= len(self.guards):
            raise validation_error("each guard needs a name of its own, and not 'probes'", "guards")
        if self.finish_within and not self.expected_traffic:
            raise validation_error("finish_within needs expected_traffic", "finish_within")
        try:
            per_second(self.expected_traffic or "1/h")
        except ValueError as error:
            raise validation_error(str(error), "expected_traffic") from None
        return self

    @cached_property
    def ladder(self) -> tuple[Stage, ...]:
        """The stages, ending in full traffic whether or not the file says so."""
        return self.stages if self.stages[-1].weight == 100 else (*self.stages, Stage(weight=100))

    @cached_property
    def tested_stages(self) -> int:
        return max(sum(stage.tested for stage in self.ladder), 1)

    @property
    def harm_needed(self) -> float:
        """The evidence of harm at which it rolls back. The stages share alpha, since any of them can end it."""
        return self.tested_stages / self.alpha

    @property
    def controller(self) -> str | None:
        """The other controller that owns the weights, if one does."""
        return router.controller if isinstance(router := self.router.chosen, External) else None

    @property
    def on_probes_alone(self) -> bool:
        return self.probes is not None and self.probes.promote


class RolloutPolicy(RolloutSettings, RolloutNames):
    """A rollout, which names two versions, the stages between them, and the evidence to promote or roll back."""

    @model_validator(mode="after")
    def _has_two_versions(self) -> Self:
        if self.control == self.candidate:
            raise validation_error("the candidate is the control", "candidate")
        return self

    def split(self, directory: Path) -> Split:
        return Split(self.id, self.control, self.candidate, self.slice.conditions, directory)
