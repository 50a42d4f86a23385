"""A failure as the registry keeps it: its symptom, its state, and how it got there."""

import time
from typing import Any, Literal, NamedTuple

from ..common.models import Frozen, RegisterEntry
from .findings import Layer

FailureState = Literal[
    "observed", "triaged", "reproduced", "fixed", "gate_passed", "canary", "closed", "reopened", "wont_fix", "duplicate"
]
Priority = Literal["P0", "P1", "P2", "P3"]
FAILURE_TAG = "failure-"
REPORTED_CONVERSATION = "reported."
"""Begins the id of an evaluation that holds a conversation which somebody reported."""


class StateChange(Frozen):
    """One entry in a failure's history: its new state, who set it, and on what evidence."""

    at: float
    state: FailureState
    by: str
    evidence: str


class Proposal(Frozen):
    """A request to lower a P0 or to set it aside, which does nothing until a second person approves it."""

    by: str
    person: str
    """Stands for `by` in comparisons, since a name such as an email address is redacted when it is stored."""
    what: str
    severity: Priority | None = None
    until: float | None = None


class KnownFailure(Frozen):
    """A failure in the registry, tracked from when it is first seen until it is closed."""

    id: str
    symptom: str
    title: str
    first_departure: str
    """In its first example, the first event at which things went wrong."""
    example: str
    state: FailureState = "observed"
    severity: Priority | None = None
    owner: str | None = None
    layers: tuple[Layer, ...] = ("unknown",)
    tags: tuple[str, ...] = ()
    reproduced_by: dict[str, str] = {}
    """Each scenario that failed on the old version, with a digest of it."""
    broken_in: tuple[str, ...] = ()
    fixed_in: str | None = None
    rollout: str | None = None
    expires: float | None = None
    approved_by: str | None = None
    """The second person who agreed to set it aside."""
    proposal: Proposal | None = None
    history: tuple[StateChange, ...] = ()

    @property
    def duplicate_of(self) -> str | None:
        """The id of its original, if it is a duplicate. The history's entry holds it, as `of ID`."""
        if self.state != "duplicate":
            return None
        marks = [change.evidence for change in self.history if change.evidence.startswith("of ")]
        return marks[-1].removeprefix("of ") if marks else None

    @property
    def tag(self) -> str:
        """Marks the scenarios that are to reproduce it."""
        return FAILURE_TAG + self.id

    def moved(self, state: FailureState, by: str, evidence: str, **changes: Any) -> "KnownFailure":
        """Returns the failure with one more entry in its history. That withdraws an earlier proposal."""
        changes = {"proposal": None, **changes}
        move = StateChange(at=time.time(), state=state, by=by, evidence=evidence)
        return self.model_validate({**dict(self), **changes, "state": state, "history": (*self.history, move)})


class StoredReport(RegisterEntry):
    """What a person said of a failure, redacted. Its subject in the register is the failure's id."""

    stored_as = "failure report"

    id: str
    at: float
    by: str
    summary: str
    impact: str | None = None
    reference: str | None = None
    version: str | None = None
    trace: str | None = None
    run: str | None = None


class Sighting(NamedTuple):
    """One run, rollout, outcome or report in which a failure was seen."""

    failure: str
    place: str
    version: str
    seen: float


def place_of_outcome(source: str, outcome: str, version: str) -> str:
    """Names an outcome as the place of a sighting. It has spaces, which the name of a run or a rollout cannot have."""
    return f"{source} (outcome {outcome} of {version})"


def source_of(place: str) -> str:
    """Returns the run, rollout or route that a sighting's place names."""
    return place.partition(" ")[0]
