"""Compares the arms on signals: the flags and numbers that outcomes carry, and those that traces give."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace

from ...evidence.outcomes import MOST_SIGNALS, Conversation
from ...scenarios.formats.production.rollout import DeclaredSignal, RolloutPolicy
from . import sequential
from .evidence import ComparedSignal, FailureCount, SignalStanding, differ_clearly
from .matching import MatchedConversations, Unmatched

BUILT_IN = {"wrote": True, "tool_error": False, "handed_off": False, "steps": False, "tokens": False, "cost": False}
"""The signals that are watched without being declared, each with whether more of it is better."""
MISSED_BY_MODELS = "missed_by_models"
"""The flag of a trace that is in the models' sample, and was judged without them."""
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

    def mean_of(self, arm: Mean) -> float | None:
        """A declared flag that an arm never reports is unknown, since a pass would rest on it."""
        is_known = arm.reported if self.declared else arm.counted
        return arm.total / arm.counted if is_known else None

    @property
    def scale(self) -> float:
        return 1 if self.is_flag or not self.declared else LARGEST_DIFFERENCE * self.declared.margin

    def _advantage(self, match: MatchedConversations) -> float:
        """How much better the candidate did, from -1 to 1. With no margin to give a scale, the two values give it."""
        value, controls = match
        if self.declared:
            scale = self.scale
            total = sum(min(max((value - control) / scale, -1), 1) for control in controls)
        else:
            total = sum((value - control) / (abs(value) + abs(control)) for control in controls if control != value)
        return (total if self.higher_is_better else -total) / len(controls)


class SignalTally:
    """The signals of one stage."""

    def __init__(self, policy: RolloutPolicy) -> None:
        self._policy = policy
        self._signals: dict[str, Signal] = {}
        self._never_set = Signal(is_flag=True, higher_is_better=False, declared=None)
        """Counts every conversation. A flag begins as a copy of it when it first turns up."""

    def add(self, conversation: Conversation) -> None:
        reported = conversation.signals
        if conversation.cost is not None:
            reported = {**reported, "cost": conversation.cost}
        for name in reported.keys() - self._signals.keys():
            self._begin(name, is_flag=isinstance(reported[name], bool))
        for name, signal in self._signals.items():
            signal.add(conversation.arm, reported.get(name))
        self._never_set.add(conversation.arm, None)

    @property
    def compared(self) -> tuple[ComparedSignal, ...]:
        compared = []
        for name, signal in sorted(self._signals.items()):
            candidate, control = signal.mean_of(signal.candidate), signal.mean_of(signal.control)
            standing = self._standing(name, signal, candidate, control)
            compared.append(ComparedSignal(name, signal.is_flag, candidate, control, standing))
        return tuple(compared)

    def _begin(self, name: str, *, is_flag: bool) -> None:
        declared = self._policy.signals.get(name)
        if declared or name in (*BUILT_IN, MISSED_BY_MODELS) or len(self._signals) < MOST_SIGNALS:
            stated = declared.higher_is_better if declared else None
            higher_is_better = BUILT_IN.get(name, False) if stated is None else stated
            if is_flag:
                signal = replace(deepcopy(self._never_set), higher_is_better=higher_is_better, declared=declared)
            else:
                signal = Signal(is_flag, higher_is_better, declared)
            self._signals[name] = signal

    def _standing(self, name: str, signal: Signal, candidate: float | None, control: float | None) -> SignalStanding:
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
        if self._is_reported_unequally(signal):
            return "reported_unequally"
        # The plain means see a few huge values, which the bounded differences understate.
        is_shown = sequential.safe(signal.differences, scaled) >= 1 / self._policy.alpha
        return "no_worse" if is_shown and loss <= margin else "open"

    def _is_reported_unequally(self, signal: Signal) -> bool:
        """A number's means cannot be compared if one arm leaves it out far more often, as when it is 0."""
        candidate = FailureCount(signal.candidate.counted, self._never_set.candidate.counted)
        control = FailureCount(signal.control.counted, self._never_set.control.counted)
        rarer, commoner = sorted([candidate.rate, control.rate])
        return commoner > CLEARLY_MORE * rarer and differ_clearly(candidate, control)
