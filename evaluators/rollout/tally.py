"""Counts a stage's conversations into its evidence, in the order in which they started."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter

from ...evidence.outcomes import Conversation
from ...scenarios.formats.production.rollout import RolloutPolicy
from .evidence import ArmUsage, FailureCount, StageEvidence, Streak, measure
from .groups import GroupTally
from .sequential import bounds, harm, safe
from .signals import SignalTally

MOST_UNMATCHED = 20_000
"""How many conversations of one arm are kept while the other arm has none to match them with."""
MOST_OPEN_WINDOWS = 200
LOOKS = 500
"""`harm` is worked out after each of this many comparisons, and then at ever longer strides."""
CHECKPOINT_EVERY, MOST_CHECKPOINTS = 1000, 32


def comparison_size(weight: int) -> tuple[int, int]:
    """Returns how many candidate and control conversations make one comparison. At 5% it is 1 and 19."""
    return (max(weight // (100 - weight), 1), max((100 - weight) // weight, 1)) if 0 < weight < 100 else (1, 1)


@dataclass
class ArmTally:
    """One arm's totals."""

    labelled: FailureCount = FailureCount()  # noqa: RUF009
    without_label: int = 0
    cost: float = 0.0
    costed: int = 0
    latencies: Counter[float] = field(default_factory=Counter)
    timed: int = 0

    def add(self, conversation: Conversation) -> None:
        if conversation.is_labelled:
            self.labelled = self.labelled.plus(conversation.failed)
        else:
            self.without_label += 1
        cost = conversation.signals.get("cost") if conversation.cost is None else conversation.cost
        if cost is not None:
            self.cost, self.costed = self.cost + cost, self.costed + 1
        if conversation.latencies:
            self.timed += 1
            for seconds in conversation.latencies:
                self.latencies[float(f"{seconds:.3g}")] += 1

    @property
    def usage(self) -> ArmUsage:
        """A figure that fewer than half of the conversations report is not known."""
        enough = max((self.labelled.of + self.without_label) / 2, 1)
        return ArmUsage(
            cost=self.cost / self.costed if self.costed >= enough else None,
            latency_p95=self._latency_p95() if self.timed >= enough else None,
        )

    def _latency_p95(self) -> float:
        left = math.ceil(0.95 * self.latencies.total())
        return next(seconds for seconds, n in sorted(self.latencies.items()) if (left := left - n) <= 0)


class Comparisons:
    """Compares the conversations of each arm that are nearest in time, in the ratio of the split."""

    def __init__(self, weight: int) -> None:
        self._size = comparison_size(weight)
        self._candidates, self._controls = bytearray(), bytearray()
        """Whether each conversation failed that is in no comparison yet."""
        self.differences = Counter[float]()
        self.count = 0

    def add(self, arm: str, *, failed: bool) -> bool:
        """Returns whether this conversation completes a comparison."""
        unmatched = self._candidates if arm == "candidate" else self._controls
        unmatched.append(failed)
        del unmatched[:-MOST_UNMATCHED]
        candidates, controls = self._size
        if len(self._candidates) < candidates or len(self._controls) < controls:
            return False
        self.differences[_take_latest(self._controls, controls) - _take_latest(self._candidates, candidates)] += 1
        self.count += 1
        return True


def _take_latest(unmatched: bytearray, count: int) -> float:
    """Uses up the latest conversations, and returns the share of them that failed."""
    failed = sum(unmatched[-count:])
    del unmatched[-count:]
    return failed / count


@dataclass
class Window:
    """Consecutive labelled conversations of the candidate, and the control's from the same time."""

    candidate: FailureCount = FailureCount()  # noqa: RUF009
    control: FailureCount = FailureCount()  # noqa: RUF009
    unlabelled: int = 0
    received: float = 0.0


class StageTally:
    """The running totals of a stage. Which conversations are compared never depends on whether they failed.

    Harm is shown on the labelled conversations alone, since a needless rollback is the safe error. For a pass, a
    missing label counts against the candidate, unless the policy says that labels are a sample.
    """

    def __init__(self, policy: RolloutPolicy, weight: int, earlier_control: FailureCount) -> None:
        self._policy, self._earlier_control = policy, earlier_control
        self._fewest_controls = policy.window if weight == 100 and earlier_control.of else 1
        """With fewer, the earlier control stands in. At 100%, a few stragglers must not speak for it."""
        self._candidate, self._control = ArmTally(), ArmTally()
        self._for_safe, self._for_harm, self._most_harm = Comparisons(weight), Comparisons(weight), 1.0
        self._streak, self._filling = Streak(), Window()
        self._open_windows = deque[Window]()
        """Full windows that still lack as many control conversations."""
        self._latest_controls = deque[bool](maxlen=policy.window)
        self._signals = SignalTally(policy)
        self.groups = GroupTally(policy)

    def copy(self) -> "StageTally":
        return deepcopy(self, {id(self._policy): self._policy})

    def add(self, conversation: Conversation) -> None:
        is_candidate = conversation.arm == "candidate"
        (self._candidate if is_candidate else self._control).add(conversation)
        self._signals.add(conversation)
        self.groups.add(conversation)
        needs_every_label = self._policy.labels == "all"
        may_have_failed = needs_every_label and is_candidate and conversation.unlabelled and not conversation.failed
        self._filling.unlabelled += may_have_failed
        if conversation.is_labelled or needs_every_label:
            self._for_safe.add(conversation.arm, failed=conversation.failed or may_have_failed)
        if conversation.is_labelled:
            self._add_to_windows(conversation)
            self._look_for_harm(conversation)

    def evidence(self, waiting: int = 0) -> StageEvidence:
        streak, margin = self._streak, self._policy.margin
        for window in self._open_windows:
            streak = self._after(streak, window)
        return StageEvidence(
            candidate=self._candidate.labelled,
            control=self._control.labelled,
            waiting=waiting,
            pairs=self._for_safe.count,
            safe=safe(self._for_safe.differences, margin),
            harm=max(self._most_harm, harm(self._for_harm.differences, margin)),
            windows=streak,
            candidate_usage=self._candidate.usage,
            control_usage=self._control.usage,
            candidate_without_label=self._candidate.without_label,
            control_without_label=self._control.without_label,
            worse_groups=self.groups.worse,
            too_many_groups=tuple(sorted(self.groups.overflowing)),
            signals=self._signals.compared,
        )

    @property
    def worse_by(self) -> tuple[float, float] | None:
        if not self._for_safe.count:
            return None
        needed = self._policy.harm_needed, 1 / self._policy.alpha
        return bounds(self._for_harm.differences, self._for_safe.differences, *needed)

    def _look_for_harm(self, conversation: Conversation) -> None:
        if self._for_harm.add(conversation.arm, failed=conversation.failed):
            count = self._for_harm.count
            if count % 2 ** (count // LOOKS).bit_length() == 0:
                self._most_harm = max(self._most_harm, harm(self._for_harm.differences, self._policy.margin))

    def _add_to_windows(self, conversation: Conversation) -> None:
        if conversation.arm == "candidate":
            self._fill_window(conversation)
        else:
            self._latest_controls.append(conversation.failed)
            for window in (self._filling, *self._open_windows):
                window.control = window.control.plus(conversation.failed)
        while self._open_windows and (
            self._open_windows[0].control.of >= self._policy.window or len(self._open_windows) > MOST_OPEN_WINDOWS
        ):
            self._streak = self._after(self._streak, self._open_windows.popleft())

    def _fill_window(self, conversation: Conversation) -> None:
        window = self._filling
        window.candidate = window.candidate.plus(conversation.failed)
        window.received = max(window.received, conversation.received)
        if window.candidate.of == self._policy.window:
            if window.control.of < len(self._latest_controls):
                window.control = FailureCount(sum(self._latest_controls), len(self._latest_controls))
            self._open_windows.append(window)
            self._filling = Window()

    def _after(self, streak: Streak, window: Window) -> Streak:
        control = window.control if window.control.of >= self._fewest_controls else self._earlier_control
        return streak.after(measure(self._policy, window.candidate, control, window.unlabelled), window.received)


class RunningEvidence:
    """A stage's evidence from look to look. It keeps checkpoints, so that a look reads only what is recent."""

    def __init__(self, policy: RolloutPolicy, weight: int, since: float, earlier_control: FailureCount) -> None:
        self._policy = policy
        self._checkpoints = [(since, StageTally(policy, weight, earlier_control))]
        """Each is a time, with the tally of the conversations that started before it."""

    def carry_over(self, earlier: Iterable[Conversation]) -> None:
        """Starts the groups from the earlier stages' conversations, since a small group needs all that it has."""
        for conversation in earlier:
            self._checkpoints[0][1].groups.add(conversation)

    def rewind(self, changed: float | None) -> float:
        """Forgets the conversations that started at or after `changed`. Returns the time from which to read again."""
        while changed is not None and len(self._checkpoints) > 1 and self._checkpoints[-1][0] > changed:
            self._checkpoints.pop()
        return self._checkpoints[-1][0]

    def weigh(self, conversations: Sequence[Conversation], now: float) -> StageEvidence:
        """Takes the conversations from the time that `rewind` gave, and counts them up to the oldest open one."""
        tally, counted, checkpointed = self._checkpoints[-1][1].copy(), 0, 0
        for started, group in groupby(conversations, attrgetter("started")):
            together = list(group)
            if any(now < _closes_at(self._policy, conversation) for conversation in together):
                break
            if counted - checkpointed >= CHECKPOINT_EVERY:
                self._checkpoint(started, tally)
                checkpointed = counted
            for conversation in together:
                tally.add(conversation)
            counted += len(together)
        waiting = conversations[counted:]
        return replace(
            tally.evidence(waiting=len(waiting)),
            unlabelled=sum(each.unlabelled for each in waiting),
            held_until=next((at for each in waiting if (at := _closes_at(self._policy, each)) > now), None),
            worse_by=tally.worse_by,
            groups=tally.groups.worst,
            groups_in_all=tally.groups.count,
        )

    def _checkpoint(self, started: float, tally: StageTally) -> None:
        self._checkpoints.append((started, tally.copy()))
        # Late news is mostly about recent conversations, so old checkpoints are thinned out.
        if len(self._checkpoints) > MOST_CHECKPOINTS:
            del self._checkpoints[1 : MOST_CHECKPOINTS // 2 : 2]


def _closes_at(policy: RolloutPolicy, conversation: Conversation) -> float:
    """Returns the time from which a conversation counts, unless more is heard of it."""
    awaited = policy.label_deadline if conversation.unlabelled else 0
    return conversation.latest + max(awaited, policy.conversation_timeout)
