"""The model replies that the runs of one sweep share, and the claims of those who are buying one."""

import time

from sqlalchemy import ColumnElement, delete, func, select, update

from ...agent.ports import ModelReply
from ...common.models import RegisterEntry
from .database import insert_new
from .evaluations import Store
from .register import add_entry, entries
from .tables import documents, register

CLAIM = "ReplyClaim"
CLAIM_LASTS = 5.0
"""The seconds after which a claim that has not been renewed may be taken over."""


class SharedReply(RegisterEntry):
    """A reply that one run has paid for."""

    stored_as = "SharedReply"

    subject: str
    """It is part of the document so that no two evaluations have the same one, and each can delete its own."""
    reply: ModelReply
    seconds: float
    """How long the model took."""
    attempt: str
    """The buyer's attempt, whose id is in its conversation's id and so may be in the reply."""
    quoted: tuple[str, ...] = ()
    """The words that the reply repeats from the volatile parts of the buyer's request."""


def subject_of(evaluation: str, key: str) -> str:
    return f"{evaluation} {key}"


def find(store: Store, subject: str) -> SharedReply | None:
    return next(entries(store, SharedReply, subject, oldest_first=True), None)


def add(store: Store, reply: SharedReply) -> None:
    add_entry(store, reply.subject, reply)


def claim(store: Store, subject: str) -> bool:
    """Returns whether the caller is now the one to buy this reply."""
    now = time.time()
    row = {"kind": CLAIM, "subject": subject, "document": "", "created": now}
    with store.engine.begin() as db:
        db.execute(delete(register).where(_claim_on(subject), register.c.created < now - CLAIM_LASTS))
        return db.execute(insert_new(store.engine, register).returning(register.c.subject), row).first() is not None


def renew(store: Store, subject: str) -> None:
    with store.engine.begin() as db:
        db.execute(update(register).where(_claim_on(subject)).values(created=time.time()))


def release(store: Store, subject: str) -> None:
    with store.engine.begin() as db:
        db.execute(delete(register).where(_claim_on(subject)))


def forget(store: Store, evaluation: str) -> None:
    """Deletes an evaluation's shared replies, which are encrypted but not redacted."""
    prefix = subject_of(evaluation, "")
    # LIKE ignores case on SQLite, and ids do not.
    is_its_own = func.substr(register.c.subject, 1, len(prefix)) == prefix
    chosen = register.c.kind.in_((SharedReply.stored_as, CLAIM)) & is_its_own
    with store.engine.begin() as db:
        db.execute(delete(documents).where(documents.c.digest.in_(select(register.c.document).where(chosen))))
        db.execute(delete(register).where(chosen))


def _claim_on(subject: str) -> ColumnElement[bool]:
    return (register.c.kind == CLAIM) & (register.c.subject == subject)
