"""The audit log: who started, steered, approved or triaged what.

An entry is written in the transaction of the change that it records, and is chained to the one before with the key.
"""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Engine, Row, select, update

from ...common.logs import log_event
from ...common.models import Frozen
from ..secrets.keys import Keys
from ..secrets.redaction import Redactor
from .database import insert_new
from .tables import action_chains, actions

A, CHAIN = actions.c, action_chains.c

CURRENT_REQUEST: ContextVar[str | None] = ContextVar("request", default=None)
"""Names the HTTP request that is being carried out. Its entry then shows that it must not be carried out again."""


class RepeatedRequest(Exception):
    """Another copy of this request has made its change meanwhile."""


class Action(Frozen):
    """One entry of the audit log."""

    by: str
    what: str
    subject: str
    reason: str | None = None
    at: float = Field(default_factory=time.time)


def append(db: Connection, keys: Keys, project: str, action: Action) -> None:
    chain, request = _chain(keys), CURRENT_REQUEST.get()
    db.execute(insert_new(db.engine, action_chains), {"chain": chain, "length": 0, "head": ""})
    # The row stays locked, so entries are chained one at a time.
    lengthened = update(action_chains).where(CHAIN.chain == chain).values(length=CHAIN.length + 1)
    number, head = db.execute(lengthened.returning(CHAIN.length, CHAIN.head)).one()
    if request and _has(db, request):
        raise RepeatedRequest
    body = Redactor(keys).json(action.model_dump_json())
    link = _link(keys, number, head, body)
    # A log whose head was tampered with must not keep anybody from aborting. It stays broken for `verify` to find.
    row = {"chain": chain, "number": number, "body": body, "link": link, "request": request}
    db.execute(insert_new(db.engine, actions), row)
    db.execute(update(action_chains).where(CHAIN.chain == chain).values(head=_head(keys, link)))
    log_event("action", project=project, **action.model_dump(exclude={"at"}))


def is_repeat(engine: Engine) -> bool:
    """Whether the current request has been carried out before."""
    if (request := CURRENT_REQUEST.get()) is None:
        return False
    with engine.connect() as db:
        return _has(db, request)


def latest(engine: Engine, keys: Keys, limit: int) -> list[Action]:
    """Returns the last entries, the oldest first."""
    newest = select(A.body).where(A.chain == _chain(keys)).order_by(A.number.desc()).limit(limit)
    with engine.connect() as db:
        return [Action.model_validate_json(body) for body in reversed(db.scalars(newest).all())]


def length(engine: Engine, keys: Keys) -> int:
    with engine.connect() as db:
        return _end(db, keys)[0]


def find_tampering(engine: Engine, keys: Keys) -> str | None:
    """Returns a sentence on the first place where the log is not what was written, if there is one."""
    with engine.connect() as db:
        last = _end(db, keys)
        number, head = 0, ""
        for number, row in enumerate(_rows(db, keys), 1):
            if (row.number, row.link) != (number, _link(keys, number, head, row.body)):
                return f"the audit log: entry {number} was edited, removed or moved"
            head = _head(keys, row.link)
        # Entries may have been added meanwhile, and then the end has moved too.
        added_meanwhile = last[0] <= number <= _end(db, keys)[0] != last[0]
    return None if added_meanwhile or last == (number, head) else "the audit log: its last entries were cut off"


def rechain(db: Connection, old: Keys, new: Keys) -> None:
    """Chains the log under another key. Verify it first, or this would make an edit look genuine."""
    head, chain = "", _chain(old)
    for row in list(_rows(db, old)):
        link = _link(new, row.number, head, row.body)
        db.execute(update(actions).where(A.chain == chain, A.number == row.number).values(link=link))
        head = _head(new, link)
    db.execute(update(action_chains).where(CHAIN.chain == chain).values(head=head))


def _end(db: Connection, keys: Keys) -> tuple[int, str]:
    found = db.execute(select(CHAIN.length, CHAIN.head).where(CHAIN.chain == _chain(keys))).first()
    return (found.length, found.head) if found else (0, "")


def _rows(db: Connection, keys: Keys) -> Iterator[Row[Any]]:
    in_order = select(actions).where(A.chain == _chain(keys)).order_by(A.number)
    with db.execute(in_order.execution_options(yield_per=1000)) as rows:
        yield from rows


def _has(db: Connection, request: str) -> bool:
    return db.scalar(select(A.number).where(A.request == request)) is not None


def _chain(keys: Keys) -> str:
    """The first release let two keys write to one store, and each needs a chain of its own."""
    return keys.sign("id")[:8]


def _link(keys: Keys, number: int, head: str, body: str) -> str:
    return keys.seal("action", number, head, body)


def _head(keys: Keys, link: str) -> str:
    """Only the latest head is stored, so nobody without the key can end the chain at an earlier entry."""
    return keys.seal("head", link)
