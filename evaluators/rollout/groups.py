"""Compares the arms within each tenant and each task, where a small group's failures would vanish in the whole.

If the arms are alike, the candidate's conversation is as likely as any other of its match to be one that failed. The
evidence is how much likelier the matches are if its odds of failing are several times the control's. That stays valid
however often it is looked at, and it carries over from stage to stage.
"""

import heapq
import math
from typing import NamedTuple

from ...evidence.outcomes import Conversation
from ...scenarios.formats.production.rollout import RolloutPolicy
from .evidence import ComparedGroup, FailureCount
from .matching import MatchedConversations, Unmatched
from .sequential import LARGEST_LOG

KINDS = ("tenant", "task")
ODDS_RATIOS = (2.0, 5.0, 25.0, 200.0)
MOST_GROUPS = 5000
"""Of each kind. Those that turn up later count only towards the whole."""
USUAL_GROUPS = 50
SHARE_OF_ALPHA = 0.25
"""For each kind. The built-in signals have the other half."""
MOST_NAMED = 5
MOST_SHOWN = 10


class Group(NamedTuple):
    """The running totals of one tenant or task."""

    needed: float
    """The evidence at which it is shown to be worse."""
    candidate: FailureCount = FailureCount()
    control: FailureCount = FailureCount()
    unmatched: Unmatched = Unmatched()
    log_evidence: tuple[float, ...] = (0.0,) * len(ODDS_RATIOS)

    def after(self, conversation: Conversation) -> "Group":
        candidate, control = self.candidate, self.control
        if conversation.arm == "candidate":
            candidate = candidate.plus(conversation.failed)
        else:
            control = control.plus(conversation.failed)
        unmatched, match = self.unmatched.after(conversation.arm, conversation.failed)
        logs = self.log_evidence
        if match:
            logs = tuple(log + _log_ratio(match, odds) for log, odds in zip(logs, ODDS_RATIOS, strict=True))
        return Group(self.needed, candidate, control, unmatched, logs)

    def is_worse(self, margin: float) -> bool:
        if max(self.log_evidence) <= 0 or self.candidate.rate - self.control.rate <= margin:
            return False
        evidence = sum(math.exp(min(log, LARGEST_LOG)) for log in self.log_evidence) / len(ODDS_RATIOS)
        return evidence >= self.needed


class GroupTally:
    """Every tenant's and task's totals, and those of them that are shown to be worse."""

    def __init__(self, policy: RolloutPolicy) -> None:
        self._policy = policy
        self._groups: dict[str, dict[str, Group]] = {kind: {} for kind in KINDS}
        self._worse: tuple[tuple[str, str], ...] = ()
        self.overflowing: frozenset[str] = frozenset()
        """The kinds that have more groups than are compared."""

    def __deepcopy__(self, memo: dict[int, object]) -> "GroupTally":
        """A group is immutable, so the copies can share it."""
        copied = GroupTally(self._policy)
        copied._groups = {kind: groups.copy() for kind, groups in self._groups.items()}
        copied._worse, copied.overflowing = self._worse, self.overflowing
        return copied

    def add(self, conversation: Conversation) -> None:
        if not conversation.is_labelled:
            return
        for kind, name in zip(KINDS, (conversation.tenant, conversation.task), strict=True):
            if name is not None:
                self._add_to(kind, name, conversation)

    @property
    def worse(self) -> tuple[ComparedGroup, ...]:
        return tuple(self._compared(kind, name) for kind, name in self._worse)

    @property
    def worst(self) -> tuple[ComparedGroup, ...]:
        """Those that are shown to be worse, then those with the most failures over the control's, then the largest."""

        def rank(key: tuple[str, str]) -> tuple[bool, float, int]:
            group = self._groups[key[0]][key[1]]
            excess = group.candidate.failed - group.control.rate * group.candidate.of
            return key in self._worse, excess, group.candidate.of

        keys = ((kind, name) for kind, groups in self._groups.items() for name in groups)
        return tuple(self._compared(kind, name) for kind, name in heapq.nlargest(MOST_SHOWN, keys, key=rank))

    @property
    def count(self) -> int:
        return sum(map(len, self._groups.values()))

    def _compared(self, kind: str, name: str) -> ComparedGroup:
        group = self._groups[kind][name]
        return ComparedGroup(kind, name, group.candidate, group.control)

    def _add_to(self, kind: str, name: str, conversation: Conversation) -> None:
        groups = self._groups[kind]
        if name not in groups and len(groups) == MOST_GROUPS:
            self.overflowing |= {kind}
            return
        group = groups.get(name) or Group(1 / (self._policy.alpha * SHARE_OF_ALPHA * _share_of(len(groups))))
        groups[name] = group.after(conversation)
        can_be_named = len(self._worse) < MOST_NAMED and (kind, name) not in self._worse
        if can_be_named and groups[name].is_worse(self._policy.margin):
            self._worse += ((kind, name),)


def _share_of(position: int) -> float:
    """Returns a group's share of the error rate, by the order in which the groups turn up. The shares sum to 1."""
    return USUAL_GROUPS / ((USUAL_GROUPS + position) * (USUAL_GROUPS + position + 1))


def _log_ratio(match: MatchedConversations, odds: float) -> float:
    """How much likelier a match is at these odds than with equal arms, given how many of its conversations failed."""
    size, failed = 1 + len(match.controls), match.candidate + sum(match.controls)
    return math.log(odds**match.candidate * size / (odds * failed + size - failed))
