"""This module stores the approval requests of calls that wait for a person."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import bindparam, exists, select, update

from ...common.errors import Conflict, NotFound
from ...common.formatting import clock_time
from .database import insert_new
from .evaluations import RunId, Store
from .tables import approvals, runs

A = approvals.c
UNJUDGED = (runs.c.evaluation == A.evaluation) & (runs.c.number == A.run) & runs.c.verdict.is_(None)
WAITING = select(approvals).join(runs, UNJUDGED).where(A.decision.is_(None), A.expires > bindparam("now"))
WAITING_IN_ONE = WAITING.where(A.evaluation == bindparam("e")).order_by(A.asked)
PUT_ASIDE = select(A.run).join(runs, UNJUDGED).where(A.evaluation == bindparam("e"), runs.c.holder.is_(None))


@dataclass(frozen=True)
class ApprovalRequest:
    """A stored request that a person approve a call, with their decision once it is made."""

    id: str
    evaluation: str
    run: int
    call: str
    asked: float
    expires: float
    decision: str | None = None
    by: str | None = None
    reason: str | None = None

    @property
    def tool(self) -> str:
        return self.call.partition(" ")[0]

    @property
    def arguments(self) -> dict[str, str]:
        """Each argument for a place of its own on a page, where a text needs no escapes."""
        return self._arguments(lambda value: f'"{value}"' if isinstance(value, str) else _as_json(value))

    @property
    def readable(self) -> str:
        """The call on one line. Its texts keep their escapes, so that none can pass for another argument."""
        arguments = ", ".join(f"{name}={value}" for name, value in self._arguments(_as_json).items())
        return f"{self.tool}({arguments})"

    def _arguments(self, write: Callable[[Any], str]) -> dict[str, str]:
        """The shortest comes first, so that a long note hides no amount."""
        written = self.call.partition(" ")[2]
        try:
            shown = {name: write(value) for name, value in json.loads(written).items()}
        except (ValueError, AttributeError):
            return {"arguments": written}
        return dict(sorted(shown.items(), key=lambda pair: len(pair[1])))


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def ask(store: Store, name: str, run: RunId, call: str, patience: float) -> ApprovalRequest:
    """Stores a request for approval, or returns the one that already has this id."""
    new = ApprovalRequest(name, run.evaluation, run.number, call, time.time(), time.time() + patience)
    with store.engine.begin() as db:
        db.execute(insert_new(store.engine, approvals), asdict(new))
        return ApprovalRequest(*db.execute(select(approvals).where(A.id == name)).one())


def waiting(store: Store, evaluation: str | None = None) -> list[ApprovalRequest]:
    query = WAITING_IN_ONE if evaluation else WAITING.order_by(A.asked)
    with store.engine.connect() as db:
        found = [ApprovalRequest(*row) for row in db.execute(query, {"now": time.time(), "e": evaluation})]
    if evaluation:
        return found
    ours = {name for name in {each.evaluation for each in found} if store.can_open(store.evaluation(name).plan)}
    return [each for each in found if each.evaluation in ours]


def answered(store: Store, evaluation: str, limit: int) -> list[ApprovalRequest]:
    """Returns the latest requests on which somebody has decided."""
    query = select(approvals).where(A.evaluation == evaluation, A.decision.is_not(None)).order_by(A.asked.desc())
    with store.engine.connect() as db:
        return [ApprovalRequest(*row) for row in db.execute(query.limit(limit))]


def answered_runs(store: Store, evaluation: str) -> list[int]:
    """Returns the runs that were put aside to wait for a person, and have nothing left to wait for."""
    with store.engine.connect() as db:
        asked = set(db.scalars(PUT_ASIDE, {"e": evaluation}))
    return sorted(asked - {question.run for question in waiting(store, evaluation)}) if asked else []


def answer(store: Store, name: str, *, approved: bool, by: str, reason: str | None) -> ApprovalRequest:
    """Records a person's decision, which they may repeat but nobody may change.

    An approval then stays good for as long as its request was allowed to wait.
    """
    now = time.time()
    decided = update(approvals).where(A.id == name, A.decision.is_(None), A.expires > now, exists().where(UNJUDGED))
    values = {"decision": "approved" if approved else "rejected", "by": by, "reason": reason}
    with store.engine.begin() as db:
        row: Any = db.execute(decided.values(**values, expires=A.expires - A.asked + now).returning(approvals)).first()
        if row is not None:
            store.record(db, by, f"{row.decision} call", f"{row.evaluation}/{row.run}", reason)
            return ApprovalRequest(*row)
    if not (earlier := get(store, name)).decision:
        gone = f"expired at {clock_time(earlier.expires)}" if earlier.expires <= now else "ended with its run"
        raise Conflict(f"the request for approval {gone}, so the call was not made")
    if (earlier.decision, earlier.by) != (values["decision"], by):
        raise Conflict(
            f"{earlier.by} has already {earlier.decision} it" + (f": {why}" if (why := earlier.reason) else "")
        )
    return earlier


def get(store: Store, name: str) -> ApprovalRequest:
    with store.engine.connect() as db:
        row = db.execute(select(approvals).where(A.id == name)).first()
    if row is None:
        raise NotFound(f"no approval {name!r} is waiting; `seatrial status` lists those that are")
    return ApprovalRequest(*row)
