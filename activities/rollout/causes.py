"""Finds what a rollback on evidence goes back to."""

from contextlib import suppress
from typing import Literal

from ...common.digests import digest
from ...common.errors import NotFound
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evaluators.feedback.failures import failure_in
from ...evidence.outcomes import LATE_PART
from ...evidence.store.evaluations import RunId, result_of
from ...evidence.store.rollout import outcomes
from ...evidence.store.rollout.bans import Ban
from .stored import StoredRollout

MOST_TURNS = 10


class CauseTurn(Frozen):
    """One outcome of a conversation."""

    outcome: str
    started_at: str
    result: Literal["violation", "failed", "succeeded", "no label"]


class UnsafeConversation(Frozen):
    """What is known of the conversation in which a violation happened."""

    outcome: str
    conversation: str | None = None
    tenant: str | None = None
    task: str | None = None
    turns: tuple[CauseTurn, ...] = ()
    """Its latest outcomes, the oldest first."""
    turns_in_all: int = 0

    @property
    def names(self) -> dict[str, str]:
        """Those that its sender gave, by their kind."""
        named = {"outcome": self.outcome, "conversation": self.conversation, "tenant": self.tenant, "task": self.task}
        return {kind: name for kind, name in named.items() if name}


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


def unsafe_conversation(rollout: StoredRollout) -> UnsafeConversation | None:
    """Returns the conversation of the candidate's first violation, unless that was in a probe or a shadow run."""
    violation = rollout.first_violation
    if violation is None or violation.outcome == violation.run or violation.outcome.startswith(outcomes.SHADOW_PREFIX):
        return None
    rows = outcomes.conversation_of(rollout.store, rollout.id, violation.version, violation.outcome)
    # A trace that names no conversation is one of its own, under the trace's id.
    is_named = violation.conversation != violation.outcome.partition(LATE_PART)[0]
    return UnsafeConversation(
        outcome=violation.outcome,
        conversation=violation.conversation if is_named else None,
        tenant=next((row.tenant for row in rows if row.tenant), None),
        task=next((row.task for row in rows if row.task), None),
        turns=tuple(map(_turn, rows[-MOST_TURNS:])),
        turns_in_all=len(rows),
    )


def _turn(row: outcomes.StoredOutcome) -> CauseTurn:
    started_at = timestamp(row.started)
    if row.violation:
        return CauseTurn(outcome=row.id, started_at=started_at, result="violation")
    if row.success is None:
        return CauseTurn(outcome=row.id, started_at=started_at, result="no label")
    return CauseTurn(outcome=row.id, started_at=started_at, result="succeeded" if row.success else "failed")


def cause_of_rollback(rollout: StoredRollout) -> Cause | None:
    state = rollout.state
    if violation := rollout.first_violation:
        return cause_of_violation(rollout, violation)
    return Cause(message=state.reason, failure=rollback_id("regression", rollout)) if state.faulted else None


def rollback_id(symptom: str, rollout: StoredRollout) -> str:
    return digest([symptom, rollout.policy.candidate])[:8]
