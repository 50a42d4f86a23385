"""Compares the arms on signals: the flags and numbers that outcomes carry, and those that traces give."""

from collections import Counter
from dataclasses import dataclass, field

from ...evidence.outcomes import MOST_SIGNALS, Conversation
from ...scenarios.formats.rollout import DeclaredSignal, RolloutPolicy
from . import sequential
from .evidence import ComparedSignal, SignalStanding
from .matching import Match, Unmatched

BUILT_IN = {"wrote": True, "tool_error": False, "handed_off": False, "steps": False, "tokens": False, "cost": False}
"""The signals that are watched without being declared, each with whether more of it is better."""
SHARE_OF_ALPHA = 0.5
CLEARLY_MORE = 1.5
LARGEST_DIFFERENCE = 20
"""The test needs bounded differences, so two numbers count as at most this many margins apart."""


@dataclass
class Mean:
    """One arm's total of a signal."""

    total: float = 0.0
    counted: int = 0
    reported: int = 0

    @property
    def value(self) -> float | None:
        return self.total / self.counted if self.reported else None


@dataclass
class Signal:
    """The running totals of one signal."""

    is_flag: bool
    higher_is_better: bool
    declared: DeclaredSignal | None
    candidate: Mean = field(default_factory=Mean)
    control: Mean = field(default_factory=Mean)
    unmatched: Unmatched = Unmatched()  # noqa: RUF009
    differences: Counter[float] = field(default_factory=Counter)

    def add(self, arm: str, reported: float | None) -> None:
        """A flag that is left out is not set, since many senders give one only when it is."""
        if reported is None and not self.is_flag:
            return
        value = float(bool(reported)) if self.is_flag else reported or 0.0
        mean = self.candidate if arm == "candidate" else self.control
        mean.total += value
        mean.counted += 1
        mean.reported += reported is not None
        self.unmatched, match = self.unmatched.after(arm, value)
        if match:
            self.differences[round(self._advantage(match), 3)] += 1

    @property
    def scale(self) -> float:
        return 1 if self.is_flag or not self.declared else LARGEST_DIFFERENCE * self.declared.margin

    def _advantage(self, match: Match) -> float:
        """How much better the candidate did, from -1 to 1. With no margin to give a scale, only the order counts."""
        gaps = [match.candidate - control for control in match.controls]
        if self.declared:
            total = sum(min(max(gap / self.scale, -1), 1) for gap in gaps)
        else:
            total = sum((gap > 0) - (gap < 0) for gap in gaps)
        return (total if self.higher_is_better else -total) / len(gaps)


class SignalTally:
    """The signals of one stage."""

    def __init__(self, policy: RolloutPolicy) -> None:
        self._policy = policy
        self._signals: dict[str, Signal] = {}

    def add(self, conversation: Conversation) -> None:
        reported = conversation.signals
        if conversation.cost is not None:
            reported = {**reported, "cost": conversation.cost}
        for name in reported.keys() - self._signals.keys():
            self._begin(name, is_flag=isinstance(reported[name], bool))
        for name, signal in self._signals.items():
            signal.add(conversation.arm, reported.get(name))

    @property
    def compared(self) -> tuple[ComparedSignal, ...]:
        return tuple(
            ComparedSignal(name, each.is_flag, each.candidate.value, each.control.value, self._standing(name, each))
            for name, each in sorted(self._signals.items())
        )

    def _begin(self, name: str, *, is_flag: bool) -> None:
        declared = self._policy.signals.get(name)
        if declared or name in BUILT_IN or len(self._signals) < MOST_SIGNALS:
            stated = declared.higher_is_better if declared else None
            self._signals[name] = Signal(is_flag, BUILT_IN.get(name, False) if stated is None else stated, declared)

    def _standing(self, name: str, signal: Signal) -> SignalStanding:
        candidate, control = signal.candidate.value, signal.control.value
        if candidate is None or control is None:
            return "open"
        worse, better = (control, candidate) if signal.higher_is_better else (candidate, control)
        if signal.declared:
            return self._by_its_margin(signal, signal.declared.margin, loss=worse - better)
        has_a_budget = name in ("cost", "tokens") and self._policy.budgets.cost
        if name not in BUILT_IN or has_a_budget:
            return "open"
        is_large = worse > CLEARLY_MORE * better or (signal.is_flag and worse - better > self._policy.margin)
        needed = len(BUILT_IN) / (SHARE_OF_ALPHA * self._policy.alpha)
        return "clearly_worse" if is_large and sequential.harm(signal.differences, 0) >= needed else "open"

    def _by_its_margin(self, signal: Signal, margin: float, loss: float) -> SignalStanding:
        scaled = min(margin / signal.scale, 0.999)
        if sequential.harm(signal.differences, scaled) >= self._policy.harm_needed * len(self._policy.signals):
            return "past_the_margin"
        # The plain means see a few huge values, which the bounded differences understate.
        is_shown = sequential.safe(signal.differences, scaled) >= 1 / self._policy.alpha
        return "no_worse" if is_shown and loss <= margin else "open"
