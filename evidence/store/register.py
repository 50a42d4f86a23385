"""Documents that are looked up by their subject, and never changed: scorecards, calibrations and the like."""

import time
from collections.abc import Iterator
from typing import TypeVar

from sqlalchemy import delete, func, select, update

from ...common.models import RegisterEntry
from .database import insert_new
from .evaluations import Store
from .tables import register

E = TypeVar("E", bound=RegisterEntry)


def add_entry(store: Store, subject: str, entry: RegisterEntry, by: str | None = None, what: str = "") -> str:
    row = {
        "kind": entry.stored_as,
        "subject": subject,
        "document": store.put(entry),
        "created": time.time(),
    }
    with store.engine.begin() as db:
        db.execute(insert_new(store.engine, register), row)
        if entry.latest_decides:
            same = [register.c[column] == row[column] for column in ("kind", "subject", "document")]
            db.execute(update(register).where(*same).values(created=row["created"]))
        store.record(db, by, what, subject)
    return str(row["document"])


def entries(
    store: Store, kind: type[E], subject: str | None = None, *, oldest_first: bool = False, skip: int = 0
) -> Iterator[E]:
    order = register.c.created if oldest_first else register.c.created.desc()
    query = select(register.c.document).where(register.c.kind == kind.stored_as).order_by(order).offset(skip)
    with store.engine.connect() as db:
        documents = db.scalars(query if subject is None else query.where(register.c.subject == subject)).all()
    return (store.get(kind, document) for document in documents if store.can_open(document))


def count(store: Store, kind: type[RegisterEntry], subject: str) -> int:
    chosen = (register.c.kind == kind.stored_as, register.c.subject == subject)
    with store.engine.connect() as db:
        return db.scalar(select(func.count()).where(*chosen)) or 0


def subjects(store: Store, kind: type[RegisterEntry], prefix: str) -> list[str]:
    chosen = (register.c.kind == kind.stored_as, register.c.subject.startswith(prefix, autoescape=True))
    with store.engine.connect() as db:
        return list(db.scalars(select(register.c.subject).where(*chosen).distinct()))


def forget(store: Store, subject: str) -> None:
    with store.engine.begin() as db:
        db.execute(delete(register).where(register.c.subject == subject))
