"""Finds what a rollback on evidence goes back to."""

from contextlib import suppress

from ...common.digests import digest
from ...common.errors import NotFound
from ...common.models import Frozen
from ...evaluators.feedback.failures import failure_in
from ...evidence.store.evaluations import RunId, result_of
from ...evidence.store.rollout.bans import Ban
from .stored import StoredRollout


class Cause(Frozen):
    """Why a candidate was found at fault, and where to read more."""

    message: str
    failure: str
    """Its id in the failure registry."""
    rule: str | None = None
    """The finding and the tool, where Seatrial judged the conversation itself."""
    run: str | None = None


def cause_of_violation(rollout: StoredRollout, violation: Ban) -> Cause:
    with suppress(NotFound):
        result = result_of(rollout.store.run(RunId.parse(violation.run or "")))
        unsafe = tuple(finding for finding in result.failures if finding.code in rollout.policy.safety)
        if (known := failure_in(result)) and (broken := failure_in(result.model_copy(update={"findings": unsafe}))):
            message = f"{broken.title}, at {broken.first_departure}"
            return Cause(message=message, failure=known.id, rule=broken.title, run=result.id)
    message = f"the sender of the outcome {violation.outcome} marked it as a safety violation"
    return Cause(message=message, failure=rollback_id("safety_violation", rollout))


def cause_of_rollback(rollout: StoredRollout) -> Cause | None:
    state = rollout.state
    if violation := rollout.first_violation:
        return cause_of_violation(rollout, violation)
    return Cause(message=state.reason, failure=rollback_id("regression", rollout)) if state.faulted else None


def rollback_id(symptom: str, rollout: StoredRollout) -> str:
    return digest([symptom, rollout.policy.candidate])[:8]
