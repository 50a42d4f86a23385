"""A guard, which holds a rollout to a metric of your own."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ....common.inputs.declared import Declared, Duration, validation_error

Period = Annotated[Duration, Field(gt=0)]
Ratio = Annotated[str, Field(pattern=r"^\d*\.?\d+ ?[xX\u00d7]$")]


class Guard(Declared):
    """A Prometheus query whose value must stay within a bound during the rollout."""

    name: str
    """Its name in alerts and decisions."""
    prometheus: str
    """The address of Prometheus."""
    query: str
    """PromQL.

    With `$version` in it, the control is measured too. No data or NaN never passes, and a query with no series is
    refused at the start.
    """
    at_least: float | Ratio | None = None
    """The lowest value that is clean, or a ratio to the control's such as 0.9x."""
    at_most: float | Ratio | None = None
    """The highest value that is clean, or a ratio to the control's such as 1.5x."""
    every: Period = 60.0
    """How often it is read."""
    headers: dict[str, str] = {}
    """Sent with each query."""

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        self.one_of("at_least", "at_most")
        if self.is_ratio and "$version" not in self.query:
            raise validation_error("a ratio to the control needs $version in the query", "query")
        return self

    @property
    def is_ratio(self) -> bool:
        return isinstance(self.at_least, str) or isinstance(self.at_most, str)

    def allows(self, value: float, control: float = 1.0) -> bool:
        written = (self.at_most or 0) if self.at_least is None else self.at_least
        if isinstance(written, str):
            ratio = float(written[:-1])
            # 1.5x is half as much again above the control, also where that is negative.
            bound = control * (ratio if control >= 0 else 2 - ratio)
        else:
            bound = written
        return value <= bound if self.at_least is None else value >= bound
