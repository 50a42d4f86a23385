"""Answers Flagger's hooks. Flagger does not report its weight, so each yes to an increase means the next stage."""

from dataclasses import replace
from typing import Literal

from ...scenarios.formats.production.rollout import RolloutPolicy
from .state import NOT_STARTED, RolloutState

Hook = Literal["confirm-rollout", "confirm-traffic-increase", "confirm-promotion", "rollback", "post-rollout"]
IN_AN_ANALYSIS = ("Progressing", "WaitingPromotion", "Promoting", "Finalising")


def asks_to_begin(hook: Hook, phase: str) -> bool:
    """Whether Flagger asks for a new analysis. The checksum is then still that of the revision which it had last."""
    return hook == "confirm-rollout" and phase not in IN_AN_ANALYSIS


def answer(
    policy: RolloutPolicy, state: RolloutState, hook: Hook, revision: str, phase: str, now: float
) -> tuple[RolloutState, bool]:
    """Returns the new state, and whether the answer to the hook is yes.

    A rollout applies only to the one revision to which it first let traffic through.
    """
    is_admitted = state.cleared or state.stage != NOT_STARTED
    if asks_to_begin(hook, phase):
        if is_admitted and not state.ending:
            return replace(state, confirmed=True), True
        return state, False
    if state.revision not in (None, revision):
        return _stop_unless_ended(policy, state, "Flagger moved to another revision", now), hook == "rollback"

    verdict = state.verdict(policy)
    if hook == "rollback":
        return state, verdict == "fail"
    if hook == "confirm-rollout":
        return state, verdict != "fail" and is_admitted
    if hook == "confirm-promotion":
        # Flagger cannot roll back after this, so the stage at 100% must have passed first.
        return state, state.ending == "promoted" and verdict == "pass"
    if hook == "post-rollout":
        if phase == "Failed":
            state = _stop_unless_ended(policy, state, "Flagger rolled it back", now)
        return state, True
    return _answer_traffic_increase(policy, state, revision)


def _stop_unless_ended(policy: RolloutPolicy, state: RolloutState, reason: str, now: float) -> RolloutState:
    return state if state.ending else state.stopped(policy, reason, now)


def _answer_traffic_increase(policy: RolloutPolicy, state: RolloutState, revision: str) -> tuple[RolloutState, bool]:
    verdict = state.verdict(policy)
    if state.ending:
        return state, verdict == "pass"
    # After a person's promotion Flagger is a stage behind, and that stage begins only now.
    behind = state.granted < state.stage and state.weight(policy) > 0
    if not behind and (verdict != "pass" or state.stage + 1 == len(policy.ladder)):
        return state, False
    stage = state.stage if behind else state.stage + 1
    moved = state.at_stage(stage, f"Flagger may go to {policy.ladder[stage]}")
    return replace(moved, granted=stage, revision=revision), True
