"""Charts, laid out in percent of their area, so that they fit any width and their text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ...common.formatting import format_number

Point = tuple[float, float]
TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
MOST_TICKS = 4


@dataclass(frozen=True)
class Axis:
    """The range of an axis, and its labels by value."""

    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def of_values(cls, low: float, high: float, unit: str = "", *, sign: bool = False) -> "Axis":
        """Widens a range to round figures."""
        rough = max(high - low, 1e-3) / MOST_TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 2.5, 5, 10) if power * times >= rough * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        values = [step * i for i in range(first, max(last, first + 1) + 1)]
        ticks = {value: format_number(value, sign=sign, commas=True) + unit for value in values}
        return cls(values[0], values[-1], ticks)

    @classmethod
    def of_times(cls, start: float, end: float) -> "Axis":
        end = max(end, start + 2)
        rough = (end - start) / MOST_TICKS
        step = next((step for step in TIME_STEPS if step >= rough), 86400 * math.ceil(rough / 86400))
        form = "%H:%M:%S" if step < 60 else "%H:%M" if step < 21600 else "%a %H:%M" if step < 86400 else "%b %d"
        times = range(math.ceil(start / step) * step, math.floor(end) + 1, step)
        return cls(start, end, {at: datetime.fromtimestamp(at, UTC).strftime(form) for at in times})

    def percent(self, value: float) -> float:
        return round(100 * (min(max(value, self.low), self.high) - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Chart:
    """Lines and bands on two axes."""

    title: str
    caption: str
    across: Axis
    up: Axis
    lines: Sequence[tuple[str, Sequence[Point]]]
    """Each with its name. One name may have several pieces."""
    bands: Sequence[Sequence[Point]] = ()
    limits: dict[str, float] = field(default_factory=dict)
    """Levels to draw across it."""
    marks: Sequence[tuple[str, float]] = ()
    """Places to draw down it."""

    def x(self, value: float) -> float:
        return self.across.percent(value)

    def y(self, value: float) -> float:
        return round(100 - self.up.percent(value), 2)

    def path(self, points: Sequence[Point]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)
