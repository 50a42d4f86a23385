"""Turns a failure of Seatrial's own work on a rollout into an alert on that rollout."""

from collections.abc import Callable
from typing import TypeVar

from ...common.values import brief
from ...evidence.secrets.redaction import Redactor
from .messages import Chore
from .stored import StoredRollout

T = TypeVar("T")


class ChoreFailed(Exception):
    """Raised in place of a chore's own error. Its message holds no secret, so it may enter a workflow's history."""


def reporting_trouble(rollout: StoredRollout, chore: Chore, work: Callable[[StoredRollout], T]) -> T:
    """Does a chore. Its alert stands from a failure until the next success."""
    try:
        result = work(rollout)
    except Exception as error:
        trouble = f"its {chore} are not being read, since {cause_of(rollout, error)}"
        rollout.fresh().troubled(chore, trouble)
        raise ChoreFailed(trouble) from None
    rollout.troubled(chore, None)
    return result


def cause_of(rollout: StoredRollout, error: Exception) -> str:
    return brief(Redactor(rollout.store.keys).text(f"that fails with {type(error).__name__}: {error}"), 300)
