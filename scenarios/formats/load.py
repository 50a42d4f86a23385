"""A load test's file: the mix, how runs arrive, the stages, and the objectives that must all hold."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...common.inputs.declared import ID, Declared, Duration, Many, validation_error
from .config import Options
from .faults import FaultSpec

Positive = Annotated[float, Field(gt=0)]
Chance = Annotated[float, Field(ge=0, le=1)]
PROFILES: dict[str, list[tuple[float, float, float | None]]] = {
    # Each stage as a multiple of the usual load and of the duration, and the share of its runs that meet faults.
    "smoke": [(0.1, 1, None)],
    "average": [(1, 1, None)],
    "stress": [(1, 1, None), (1.5, 1, None), (2, 1, None)],
    "breakpoint": [(1.5**step, 1, None) for step in range(12)],
    "spike": [(1, 1, None), (5, 0.5, None), (1, 1, None)],
    "soak": [(1, 6, None)] * 4,
    "faults": [(1, 1, 0), (1, 1, 0.2)],
    "failover": [(1, 1, 0), (1, 1, 1), (1, 1, 0)],
    "recovery": [(1, 1, None), (3, 1, None), (1, 1, None), (1, 1, None)],
}


class Weighted(Declared):
    """The path of some scenarios, and their relative weight in the mix."""

    path: str
    """A file, a folder or a bundled suite."""
    weight: Positive = 1
    """Its share of the arrivals, relative to the others."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class LoadStage(Declared):
    """One period of a load test, with its load and its fault rate."""

    load: Annotated[float, Field(gt=0, le=10_000)]
    """Arrivals a second; or users, in the closed model; or how many times as fast, for replayed arrivals."""
    duration: Annotated[Duration, Field(gt=0)] | None = None
    """How long it lasts. By default, the test's `duration`."""
    fault_rate: Chance | None = None
    """The share of its runs that meet the faults. By default, the test's."""


class Objectives(Declared):
    """The targets that a load test must meet. It must also have no safety violation, whatever is set here."""

    success_rate: Chance = 0.95
    """The lowest share of offered runs that must pass."""
    latency_p95: Duration | None = None
    """The time within which 95% of runs must end."""
    cost_per_run: float | None = None
    """The highest mean cost."""


class LoadTest(Declared):
    """A load test, which says which scenarios run, how they arrive, and which objectives must hold."""

    id: str | None = Field(None, pattern=f"^{ID}$")
    """The evaluation's id."""
    mix: Many[Weighted] = Field(min_length=1)
    """The scenarios that arrive."""
    options: Options = Options()
    """The agent, the seed and the caps, as for `run`."""
    arrivals: Literal["constant", "poisson", "replay", "closed"] = "constant"
    """How runs arrive.

    `closed` is a number of users who each wait for their run. The others are timed from the scheduled arrival.
    """
    replay: str | None = None
    """A file with the time of one arrival on each line."""
    think_time: Duration = 0.0
    """How long a user waits between runs, with `closed` arrivals."""
    profile: (
        Literal["smoke", "average", "stress", "breakpoint", "spike", "soak", "faults", "failover", "recovery"] | None
    ) = None
    """A ready-made series of stages."""
    load: Annotated[float, Field(gt=0, le=10_000)] | None = None
    """The usual load, which a profile multiplies: runs a second, users, or how many times as fast to replay."""
    stages: tuple[LoadStage, ...] | None = Field(None, min_length=1)
    """Your own stages, in place of a profile."""
    duration: Annotated[Duration, Field(gt=0)] = 60.0
    """How long a stage lasts."""
    warm_up: Duration = 5.0
    """How long each stage runs before it is measured. Those runs are judged, and count for safety."""
    max_in_flight: int = Field(500, ge=1, le=10_000)
    """The most runs at once."""
    queue: int = Field(1000, ge=0, le=100_000)
    """The most arrivals that wait for a place."""
    when_full: Literal["queue", "reject", "drop"] = "queue"
    """With every slot taken: wait while the queue has room, turn the arrival away, or drop the oldest that waits."""
    tenants: dict[str, Positive] = {}
    """A weighted mix of the callers' tenants."""
    faults: Many[FaultSpec] = ()
    """The faults that some runs meet."""
    fault_rate: Chance = 0
    """The share of runs that meet them."""
    shared_world: bool = False
    """Whether all runs of a stage act on one simulated state, so that races and leaks between tenants can show.

    `$run.number` and `$run.tenant` in a scenario keep them apart.
    """
    objectives: Objectives = Objectives()
    """What must hold at each stage."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.one_of("profile", "stages") == "profile" and self.load is None:
            raise validation_error("a profile needs the usual load, as `load`", "profile")
        if (self.arrivals == "replay") != (self.replay is not None):
            raise validation_error("arrivals: replay and the key replay go together", "arrivals")
        if not self.faults and any(stage.fault_rate for stage in self.planned):
            raise validation_error("a fault rate needs `faults` to inject", "profile" if self.profile else "fault_rate")
        return self

    @cached_property
    def planned(self) -> list[LoadStage]:
        shapes = PROFILES[self.profile] if self.profile else ()
        stages = self.stages or [
            LoadStage(load=min((self.load or 0) * times, 10_000), duration=self.duration * length, fault_rate=faults)
            for times, length, faults in shapes
        ]
        return [self.completed(stage) for stage in stages]

    def completed(self, stage: LoadStage) -> LoadStage:
        fault_rate = self.fault_rate if stage.fault_rate is None else stage.fault_rate
        load = max(round(stage.load), 1) if self.arrivals == "closed" else round(stage.load, 3)
        return LoadStage(load=load, duration=stage.duration or self.duration, fault_rate=fault_rate)
