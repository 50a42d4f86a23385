"""What a stage's evidence is made of, and how one window of it is measured."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...common.formatting import format_number
from ...scenarios.formats.production.rollout import RolloutPolicy

Measure = Literal["clean", "breach", "shared", "unknown"]
"""One window or one reading of a guard. A shared breach is the control's as well."""

SignalStanding = Literal["open", "no_worse", "past_the_margin", "reported_unequally", "clearly_worse"]
"""Only a built-in signal can be clearly worse. The three before that are for declared ones."""

CLEARLY_WORSE = 2.576
"""Standard errors: one chance in 200 for equal arms."""


class FailureCount(NamedTuple):
    """How many conversations or runs failed, out of how many."""

    failed: int = 0
    of: int = 0

    def plus(self, failed: bool) -> "FailureCount":
        return FailureCount(self.failed + failed, self.of + 1)

    @property
    def rate(self) -> float:
        return self.failed / self.of if self.of else 0.0

    def __str__(self) -> str:
        return f"{self.failed:,} of {self.of:,}" + (f" ({self.failed / self.of:.1%})" if self.of else "")


@dataclass(frozen=True)
class ArmUsage:
    """What an arm spends: its mean cost for a conversation, and the seconds within which 95% of its outcomes came."""

    cost: float | None = None
    latency_p95: float | None = None


@dataclass(frozen=True)
class Streak:
    """The hysteresis: what the latest measures add up to."""

    clean: int = 0
    breaches: int = 0
    most_breaches: int = 0
    last_breach: float = 0.0
    last: Measure = "unknown"
    at: float = 0.0

    def after(self, measure: Measure, at: float) -> "Streak":
        """No data is never a pass, and does not end a run of breaches either."""
        breaches = {"breach": self.breaches + 1, "unknown": self.breaches}.get(measure, 0)
        last_breach = max(at, self.last_breach) if measure in ("breach", "shared") else self.last_breach
        clean = self.clean + 1 if measure == "clean" else 0
        return Streak(clean, breaches, max(breaches, self.most_breaches), last_breach, measure, at)


@dataclass(frozen=True)
class ComparedGroup:
    """A tenant or a task, with each arm's totals over all the stages."""

    kind: str
    name: str
    candidate: FailureCount
    control: FailureCount

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}, where it failed {self.candidate}, and the control {self.control}"


@dataclass(frozen=True)
class ComparedSignal:
    """Each arm's mean of a signal, which is None if the arm has not reported it."""

    name: str
    is_flag: bool
    candidate: float | None
    control: float | None
    standing: SignalStanding

    def __str__(self) -> str:
        candidate, control = (self.figure(mean) for mean in (self.candidate, self.control))
        return f"{self.name} is {candidate} against the control's {control}"

    def figure(self, mean: float | None) -> str:
        if mean is None:
            return "unknown"
        return f"{mean:.1%}" if self.is_flag else format_number(mean, 3, commas=True)


@dataclass(frozen=True)
class StageEvidence:
    """What a stage's conversations show so far: each arm's failures, the sequential tests and the windows."""

    candidate: FailureCount = FailureCount()  # noqa: RUF009
    control: FailureCount = FailureCount()  # noqa: RUF009
    """Both are of the labelled conversations."""
    waiting: int = 0
    """Conversations that are pending, or behind one that is."""
    pairs: int = 0
    """How many comparisons of the two arms the tests rest on."""
    safe: float = 1.0
    harm: float = 1.0
    """The most that it has been, so that a decision does not depend on when it was looked at."""
    windows: Streak = Streak()
    candidate_usage: ArmUsage = ArmUsage()
    control_usage: ArmUsage = ArmUsage()
    unlabelled: int = 0
    """How many of those that wait have no label yet."""
    held_until: float | None = None
    """When the oldest that waits will count, even if nothing more is heard of it."""
    worse_by: tuple[float, float] | None = None
    """The least and the most by which the candidate may fail more often, as far as the two tests have shown."""
    candidate_without_label: int = 0
    control_without_label: int = 0
    """How many conversations no longer wait for a label, and have none."""
    worse_groups: tuple[ComparedGroup, ...] = ()
    too_many_groups: tuple[str, ...] = ()
    """`tenant` or `task`, if there are more of them than are compared."""
    signals: tuple[ComparedSignal, ...] = ()
    groups: tuple[ComparedGroup, ...] = ()
    """The few tenants and tasks in which the candidate does worst, whether or not that shows anything."""
    groups_in_all: int = 0

    @property
    def candidate_conversations(self) -> int:
        return self.candidate.of + self.candidate_without_label

    @property
    def control_conversations(self) -> int:
        return self.control.of + self.control_without_label

    @property
    def is_labelled_unequally(self) -> bool:
        candidate = FailureCount(self.candidate_without_label, self.candidate_conversations)
        control = FailureCount(self.control_without_label, self.control_conversations)
        return differ_clearly(candidate, control)


def measure(policy: RolloutPolicy, candidate: FailureCount, control: FailureCount, unlabelled: int = 0) -> Measure:
    """The counts are of labelled conversations. The candidate's `unlabelled` ones keep a window from being clean."""
    limit = policy.max_failure_rate
    if candidate.rate <= limit:
        return "clean" if (candidate.failed + unlabelled) / (candidate.of + unlabelled) <= limit else "unknown"
    if control.rate <= limit / 2:
        return "breach"
    return "breach" if _is_clearly_higher(candidate, control) and control.rate <= limit else "shared"


def differ_clearly(first: FailureCount, second: FailureCount) -> bool:
    return _is_clearly_higher(first, second) or _is_clearly_higher(second, first)


def _is_clearly_higher(first: FailureCount, second: FailureCount) -> bool:
    if not (first.of and second.of):
        return False
    pooled = (first.failed + second.failed) / (first.of + second.of)
    error = math.sqrt(pooled * (1 - pooled) * (1 / first.of + 1 / second.of))
    return first.rate - second.rate > CLEARLY_WORSE * error
