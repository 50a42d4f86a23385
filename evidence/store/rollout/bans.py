"""Bans. A version that had a safety violation, or was rolled back for cause, is banned until an operator lifts that."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, select, update

from ..database import insert_new
from ..evaluations import Store
from ..tables import bans

B = bans.c


class Ban(NamedTuple):
    """One reason for which a version may have no traffic."""

    version: str
    rollout: str
    start: float
    """When the rollout began, which tells one start of its id from the next."""
    plan: str
    """The digest of the rollout's plan."""
    reason: str
    outcome: str = ""
    """The id of the outcome with the violation. It is empty for the rollback itself."""
    run: str | None = None
    """The run that shows the violation, where Seatrial judged the conversation itself."""
    conversation: str | None = None
    """The sender's name for the conversation with the violation. Outcomes keep only a keyed hash of it."""


def add(db: Connection, new: Sequence[Ban]) -> None:
    """Stores bans in the transaction of their cause. One that has been lifted does not come back by being repeated."""
    if new:
        db.execute(insert_new(db.engine, bans), [ban._asdict() | {"created": time.time()} for ban in new])


def in_force(store: Store, version: str | None = None) -> list[Ban]:
    """Returns the bans that have not been lifted, the oldest first."""
    if version is None:
        return _find(store, B.lifted.is_(None))
    return _find(store, B.lifted.is_(None), B.version == version)


def first_violation(store: Store, rollout: str, start: float, version: str) -> Ban | None:
    """Returns the ban for a version's first violation in one start of a rollout, even if it has been lifted."""
    found = _find(store, B.version == version, B.rollout == rollout, B.start == start, B.outcome != "")
    return found[0] if found else None


def lift(store: Store, version: str, by: str, reason: str) -> bool:
    """Lifts every ban on a version, and returns whether there was any."""
    lifted = update(bans).where(B.version == version, B.lifted.is_(None)).values(lifted=time.time())
    with store.engine.begin() as db:
        if not db.execute(lifted).rowcount:
            return False
        store.record(db, by, "lifted ban", version, reason)
    return True


def lifted_violations(version: str) -> Select[tuple[str, str]]:
    """Selects the rollout and the outcome of each violation for which an operator has lifted every ban."""
    of_each = select(B.rollout, B.outcome).where(B.version == version).group_by(B.rollout, B.outcome)
    return of_each.having(func.count(B.lifted) == func.count())


def _find(store: Store, *conditions: ColumnElement[bool]) -> list[Ban]:
    query = select(*(B[name] for name in Ban._fields)).where(*conditions).order_by(B.created)
    with store.engine.connect() as db:
        return [Ban(*row) for row in db.execute(query)]
