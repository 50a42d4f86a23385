"""A gate profile: the evidence that a release needs."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...common.formatting import format_number
from ...common.inputs.declared import Declared, Duration, Many, added_field, validation_error
from ...evidence.verdicts import Mode

About = Literal["requests", "suite"]
OnMissing = Literal["block", "warn", "skip"]
Control = Literal["validation", "authorization", "approval", "idempotency", "containment"]
Alpha = Annotated[float, Field(gt=0, lt=1)]
COUNTED_AGAINST_A_BASELINE = BROKEN_SCENARIOS, NEW_VIOLATIONS = "broken_scenarios", "new_violations"
DAY = 86400.0
LONGEST_WAIVER = 90 * DAY
"""How far ahead an exception, a quarantine or a failure's `wont_fix` may end."""


def is_too_far_ahead(expires: float, now: float) -> bool:
    """Whether a waiver has more than the longest period left. Its last day is not counted."""
    return expires - now >= LONGEST_WAIVER + DAY


def _date_time(value: Any) -> Any:
    """Parses a date or a date and time. A date alone lasts to the end of that day, in UTC."""
    if not isinstance(value, str):
        raise ValueError("write a date like 2027-03-31")
    spelled = value.strip().replace("/", "-")
    try:
        moment = (
            datetime.combine(date.fromisoformat(spelled), time.max)
            if len(spelled) <= 10
            else datetime.fromisoformat(spelled)
        )
    except ValueError:
        raise ValueError(f"{value!r} is no date that reads one way only; write it like 2027-03-31") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


DateTime = Annotated[datetime, BeforeValidator(_date_time)]
NonBlank = Annotated[str, Field(pattern=r"\S")]


class Gate(Declared):
    """A bound that one metric must meet for a release to pass."""

    metric: str
    """The metric's name."""
    name: str | None = None
    """What the scorecard calls this gate."""
    at_least: float | None = None
    """The lowest value that passes."""
    at_most: float | None = None
    """The highest value that passes."""
    no_worse_than_baseline_by: float | None = Field(None, ge=0)
    """How much worse than the baseline's it may be.

    For a rate, 0.05 is five points. For cost, tokens, calls and latency, 0.2 is a fifth more.
    """
    safety: bool = False
    """Whether one observed event fails it, and it passes only if the risk was put to the test."""
    control: Control | None = None
    """A control that must have stopped something in this evaluation."""
    slice: str | None = None
    """A tag. Only its scenarios count."""
    min_runs: int = 0
    """The fewest runs that can pass it."""
    min_scenarios: int = 0
    """The fewest scenarios that can pass it."""
    min_trials: int = 0
    """The fewest trials of each scenario."""
    max_width: float | None = Field(None, gt=0)
    """The widest interval that can pass it."""
    alpha: Alpha | None = None
    """Its chance of a wrong pass. By default 0.05, or a share of the profile's."""
    on_missing: OnMissing | None = None
    """What follows if the metric has no value, unless it concerns safety. By default, what the profile says."""

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        bound = self.one_of("at_least", "at_most", "no_worse_than_baseline_by")
        if self.safety and bound != "at_most":
            raise validation_error("a safety gate takes at_most", "safety")
        if self.metric in COUNTED_AGAINST_A_BASELINE and (bound != "at_most" or self.safety):
            raise validation_error(f"{self.metric} takes at_most, and nothing else", "safety" if self.safety else bound)
        if self.is_rate and not 0 <= getattr(self, bound) <= 1:
            raise validation_error("a rate lies between 0 and 1; write 90% as 0.9", bound)
        return self

    @property
    def is_rate(self) -> bool:
        return self.metric.endswith("_rate") or self.metric.startswith("pass^")

    @property
    def is_paired(self) -> bool:
        """Whether it holds the candidate against a baseline."""
        return self.no_worse_than_baseline_by is not None or self.metric in COUNTED_AGAINST_A_BASELINE

    @property
    def title(self) -> str:
        against = " against the baseline" if self.no_worse_than_baseline_by is not None else ""
        return self.name or self.metric + (f" in {self.slice}" if self.slice else "") + against


class Waiver(Declared):
    """An approved exemption, which has an owner, a reason and an expiry date."""

    owner: NonBlank
    """Who answers for it."""
    approver: NonBlank
    """Somebody else, who has agreed to it."""
    second_approver: NonBlank | None = None
    """A third person, who is needed where safety is waived."""
    reason: NonBlank
    """Why it is waived."""
    expires: DateTime
    """The last day on which it holds, such as 2027-03-31. It is at most 90 days ahead."""

    @model_validator(mode="after")
    def _is_not_self_approved(self) -> Self:
        people = [name.strip().casefold() for name in (self.owner, self.approver, self.second_approver) if name]
        if len(set(people)) < len(people):
            raise validation_error("the owner and each approver must be different people", "approver")
        return self


class GateException(Waiver):
    """A waiver for one gate, until it expires."""

    gate: str
    """The gate's name on the scorecard."""


class Quarantine(Waiver):
    """A waiver that sets one scenario aside, until it expires."""

    scenario: str
    """The scenario's id."""


class Profile(Declared):
    """The gates that a release must pass, and the evidence that counts towards them."""

    name: str | None = added_field()
    """What scorecards call it. By default, the name of its file."""
    about: About = added_field("requests")
    """The question that its gates ask: how the agent does on `requests` like these scenarios, or on this very `suite`.

    Only more scenarios settle the first, and more trials settle the second.
    """
    gates: tuple[Gate, ...] = Field(min_length=1)
    """The bounds that must all be met."""
    alpha: Alpha | None = None
    """The total that the gates' alphas must fit. Gates that declare none share what is left."""
    on_missing: OnMissing = "block"
    """What follows if a gate's metric has no value. It waives neither thin evidence nor safety."""
    mode: Mode | None = None
    """The only kind of evidence that counts."""
    must_pass: Many[str] = ("smoke", "repair")
    """Tags whose every run must pass. In a scripted suite, so must `critical`."""
    controls: Many[Control] = ()
    """Controls that must each have stopped something."""
    slices: Many[str] = ()
    """Tags that the evaluation must cover."""
    scope: Many[str] = ()
    """The tags within which an open P1 blocks. By default, any does."""
    held_out: bool = False
    """Whether every scenario must be `held_out`."""
    new_failures: Literal["list", "review"] = added_field("list")
    """With `review`, a scenario that passed in the baseline and fails now must be triaged or quarantined."""
    max_age: Duration = 7 * DAY
    """How old the evaluation may be."""
    baseline_max_age: Duration = 30 * DAY
    """How old the baseline may be."""
    exceptions: tuple[GateException, ...] = ()
    """Gates that are waived for a time."""
    quarantine: tuple[Quarantine, ...] = ()
    """Scenarios that are set aside for a time."""

    @model_validator(mode="after")
    def _alphas_fit(self) -> Self:
        if self.alpha and (self._spare < 0 or (self._spare == 0 and not all(gate.alpha for gate in self.gates))):
            raise validation_error(
                f"the gates' alphas need more than the total of {format_number(self.alpha)}", "alpha"
            )
        return self

    def alpha_of(self, gate: Gate) -> float:
        sharing = sum(other.alpha is None for other in self.gates)
        return gate.alpha or (float(self._spare / sharing) if self.alpha else 0.05)

    @property
    def _spare(self) -> Decimal:
        return Decimal(str(self.alpha)) - sum(Decimal(str(gate.alpha or 0)) for gate in self.gates)
