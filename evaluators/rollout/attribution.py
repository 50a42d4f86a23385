"""Decides which arm an outcome counts for, and says why when it cannot count."""

from typing import NamedTuple

from ...evidence.outcomes import Outcome
from ...scenarios.formats.production.rollout import RolloutPolicy
from .state import RolloutState


class Objection(NamedTuple):
    """Why a piece of evidence does not count."""

    reason: str
    kind: str | None
    """A rollout alerts once in each stage for each kind. What is to be expected in any rollout has none."""


TOO_LATE = Objection("the candidate has been promoted, and this rollout no longer drives the router", None)


def attributed(policy: RolloutPolicy, state: RolloutState, outcome: Outcome) -> Outcome:
    """Returns the outcome as it is to be stored. A violation that may be the candidate's is the candidate's."""
    of_an_earlier_candidate = outcome.version in state.replaced and outcome.version != policy.candidate
    if not outcome.safety_violation or of_an_earlier_candidate:
        return outcome
    arm = "candidate" if outcome.version == policy.candidate else outcome.arm
    return outcome.model_copy(update={"arm": arm, "version": None})


def objection(policy: RolloutPolicy, state: RolloutState, outcome: Outcome) -> Objection | None:
    """Returns why an attributed outcome cannot count, whatever is stored already."""
    expected = policy.candidate if outcome.arm == "candidate" else policy.control
    if outcome.version not in (None, expected):
        return Objection(f"its version is {outcome.version!r}, and the {outcome.arm} is {expected!r}", "version")
    if outcome.safety_violation or outcome.started_at is None or (started := outcome.started) is None:
        return None
    if outcome.started_at.tzinfo is None and started < (state.since or state.began):
        return Objection("its started_at has no time zone, and as UTC it lies before this stage began", "time zone")
    if started < state.began:
        return Objection("it started before the rollout did", "clock" if outcome.arm == "candidate" else None)
    return None


def objection_to_repeat(state: RolloutState, outcome: Outcome, label: bool | None, received: float) -> Objection | None:
    """Returns what is wrong with an outcome whose id is stored already, unless it is simply sent again."""
    if outcome.safety_violation:
        return None
    if received < state.began:
        return Objection("its id was used before this rollout was started again", "reused id")
    if outcome.success not in (None, label):
        return Objection(f"its id is labelled a {'success' if label else 'failure'} already", "second label")
    return None
