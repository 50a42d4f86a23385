"""Answers to Flagger's hooks. It does not say its weight, so each yes to an increase is taken as the next stage."""

from dataclasses import replace
from typing import Literal

from seatrial.evaluators.rollout.standing import BEFORE_THE_FIRST, Standing
from seatrial.scenarios.rollout import Rollout

Hook = Literal["confirm-rollout", "confirm-traffic-increase", "confirm-promotion", "rollback", "post-rollout"]


def answer(
    policy: Rollout, standing: Standing, hook: Hook, revision: str, phase: str, now: float
) -> tuple[Standing, bool]:
    """A rollout vouches for the one revision to which it first let traffic through."""
    if standing.revision not in (None, revision):
        changed = standing if standing.ending else standing.stopped(policy, "Flagger moved to another revision", now)
        return changed, hook == "rollback"
    verdict = standing.verdict(policy)
    match hook:
        case "rollback":
            return standing, verdict == "fail"
        case "confirm-rollout":
            return standing, verdict != "fail" and (standing.cleared or standing.stage != BEFORE_THE_FIRST)
        case "confirm-promotion":
            # Flagger cannot roll back after this, so the stage at 100% must have passed first.
            return standing, standing.ending == "promoted"
        case "post-rollout":
            gave_up = phase == "Failed" and not standing.ending
            return standing.stopped(policy, "Flagger rolled it back", now) if gave_up else standing, True
    if standing.ending:
        return standing, verdict == "pass"
    # After a person's promotion Flagger is a stage behind, and that stage begins only now.
    behind = standing.granted < standing.stage and standing.weight(policy) > 0
    if not behind and verdict != "pass":
        return standing, False
    stage = standing.stage if behind else standing.stage + 1
    moved = standing.at_stage(stage, f"Flagger may go to {policy.ladder[stage]}")
    return replace(moved, granted=stage, revision=revision), True
