"""Documents that are looked up by their subject, and never changed: scorecards, calibrations and the like."""

import time
from collections.abc import Iterator
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import delete, select

from seatrial.evidence.database import insert_new
from seatrial.evidence.store import Store
from seatrial.evidence.tables import register

Entry = TypeVar("Entry", bound=BaseModel)


def enter(store: Store, subject: str, entry: BaseModel) -> str:
    row = {
        "kind": type(entry).__name__,
        "subject": subject,
        "document": store.put(entry),
        "created": time.time(),
    }
    with store.engine.begin() as db:
        db.execute(insert_new(store.engine, register), row)
    return str(row["document"])


def entries(
    store: Store, kind: type[Entry], subject: str | None = None, *, oldest_first: bool = False, skip: int = 0
) -> Iterator[Entry]:
    order = register.c.created if oldest_first else register.c.created.desc()
    query = select(register.c.document).where(register.c.kind == kind.__name__).order_by(order).offset(skip)
    with store.engine.connect() as db:
        documents = db.scalars(query if subject is None else query.where(register.c.subject == subject)).all()
    return (store.get(kind, document) for document in documents)


def forget(store: Store, subject: str) -> None:
    with store.engine.begin() as db:
        db.execute(delete(register).where(register.c.subject == subject))
