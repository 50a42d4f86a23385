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

    A rollout vouches for the one revision to which it first let traffic through.
    """
    if asks_to_begin(hook, phase):
        is_admitted = not state.ending and (state.cleared or state.stage != NOT_STARTED)
        return replace(state, confirmed=True) if is_admitted else state, is_admitted
    if state.revision not in (None, revision):
        changed = state if state.ending else state.stopped(policy, "Flagger moved to another revision", now)
        return changed, hook == "rollback"
    verdict = state.verdict(policy)
    match hook:
        case "rollback":
            return state, verdict == "fail"
        case "confirm-rollout":
            return state, verdict != "fail" and (state.cleared or state.stage != NOT_STARTED)
        case "confirm-promotion":
            # Flagger cannot roll back after this, so the stage at 100% must have passed first.
            return state, state.ending == "promoted" and verdict == "pass"
        case "post-rollout":
            gave_up = phase == "Failed" and not state.ending
            return state.stopped(policy, "Flagger rolled it back", now) if gave_up else state, True
    if state.ending:
        return state, verdict == "pass"
    # After a person's promotion Flagger is a stage behind, and that stage begins only now.
    behind = state.granted < state.stage and state.weight(policy) > 0
    if not behind and (verdict != "pass" or state.stage + 1 == len(policy.ladder)):
        return state, False
    stage = state.stage if behind else state.stage + 1
    moved = state.at_stage(stage, f"Flagger may go to {policy.ladder[stage]}")
    return replace(moved, granted=stage, revision=revision), True
