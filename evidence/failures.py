"""The failure registry: failures grouped by signature, each with where it was seen."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

from sqlalchemy import Row, func, select, update

from seatrial.agent.ports import Frozen
from seatrial.evidence.database import insert_new
from seatrial.evidence.redaction import Redactor
from seatrial.evidence.store import NotFound, Store
from seatrial.evidence.tables import failures, occurrences

F, OCCURRENCE = failures.c, occurrences.c

State = Literal[
    "observed", "triaged", "reproduced", "fixed", "gate_passed", "canary", "closed", "reopened", "wont_fix", "duplicate"
]
Priority = Literal["P0", "P1", "P2", "P3"]
Layer = Literal[
    "intent", "context", "retrieval", "reasoning", "tool", "policy", "runtime", "verification", "output",
    "delivery", "platform", "data", "unknown",
]  # fmt: skip


class Move(Frozen):
    at: float
    state: State
    by: str
    evidence: str


class KnownFailure(Frozen):
    id: str
    symptom: str
    title: str
    first_departure: str
    """In its first example, the first event at which things went wrong."""
    example: str
    state: State = "observed"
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
    history: tuple[Move, ...] = ()

    @property
    def tag(self) -> str:
        """Marks the scenarios that are to reproduce it."""
        return f"failure-{self.id}"

    def moved(self, state: State, by: str, evidence: str, **changes: Any) -> "KnownFailure":
        move = Move(at=time.time(), state=state, by=by, evidence=evidence)
        return self.model_validate({**dict(self), **changes, "state": state, "history": (*self.history, move)})


def add(store: Store, failure: KnownFailure, version: str, places: Sequence[str]) -> None:
    seen = [{"failure": failure.id, "place": place, "version": version, "seen": time.time()} for place in places]
    with store.engine.begin() as db:
        db.execute(
            insert_new(store.engine, failures), {"id": failure.id, "revision": 0, "failure": _text(store, failure)}
        )
        db.execute(insert_new(store.engine, occurrences), seen)


def change(store: Store, name: str, how: Callable[[KnownFailure], KnownFailure]) -> KnownFailure:
    while True:
        with store.engine.connect() as db:
            row = db.execute(select(failures).where(F.id == name)).first()
        if row is None:
            raise NotFound(f"there is no failure {name!r}; `seatrial failures list` lists them")
        if (new := how(old := KnownFailure.model_validate_json(row.failure))) == old:
            return old
        unchanged = update(failures).where(F.id == name, F.revision == row.revision)
        with store.engine.begin() as db:
            if db.execute(unchanged.values(revision=row.revision + 1, failure=_text(store, new))).rowcount:
                return new


def get(store: Store, name: str) -> KnownFailure:
    return change(store, name, lambda failure: failure)


def listed(store: Store) -> list[tuple[KnownFailure, int]]:
    """Each with how often it was seen, the gravest and the commonest first."""
    seen = select(func.count()).where(OCCURRENCE.failure == F.id).scalar_subquery()
    with store.engine.connect() as db:
        found = [(KnownFailure.model_validate_json(text), n) for text, n in db.execute(select(F.failure, seen))]
    return sorted(found, key=lambda pair: (pair[0].severity or "P9", -pair[1], pair[0].id))


def sightings(store: Store, name: str) -> Sequence[Row[Any]]:
    with store.engine.connect() as db:
        return db.execute(select(occurrences).where(OCCURRENCE.failure == name).order_by(OCCURRENCE.seen.desc())).all()


def _text(store: Store, failure: KnownFailure) -> str:
    return Redactor(store.keys).json(failure.model_dump_json())
