"""Moves a store to a new key in one transaction: all that is encrypted is encrypted anew, and all seals are redone."""

from typing import Any

from sqlalchemy import Column, Connection, Row, Table, bindparam, select, tuple_, update

from ..secrets.keys import Keys
from . import audit_log
from . import tables as t
from .evaluations import PAGE, RunId, Store
from .integrity import evaluation_seal, find_tampering
from .runlog import ITS_EVENTS, PRUNED, THE_RUN, link, pruned_body, run_seal, stored_rows

RELINK = update(t.events).where(*ITS_EVENTS, t.events.c.seq == bindparam("position"))


def rotate(store: Store, secret: str) -> list[str]:
    """Returns what did not verify. That keeps its old seals, and so goes on failing."""
    old, new = store.keys, store.keys.rotated(secret)
    with store.engine.connect() as db:
        plans = db.execute(select(t.evaluations.c.id, t.evaluations.c.plan)).all()
    intact = {name: not any(find_tampering(store, name)) for name, plan in plans if store.can_open(plan)}
    log_is_intact = not audit_log.find_tampering(store.engine, old)
    with store.engine.begin() as db:
        if log_is_intact:
            audit_log.rechain(db, old, new)
        for name, wrapped in db.execute(select(t.keys)).all():
            if old.opens(wrapped):
                db.execute(update(t.keys).where(t.keys.c.name == name).values(wrapped=new.wrapped()))
        for column in (t.documents.c.encrypted, t.events.c.exact, t.spans.c.encrypted):
            _reencrypt(db, column, old, new)
        for name in filter(intact.get, intact):
            seals = [(row.number, _reseal_run(db, store, row, new)) for row in store.runs(name)]
            if (stored := store.evaluation(name)).seal:
                seal = evaluation_seal(new, stored, seals)
                db.execute(update(t.evaluations).where(t.evaluations.c.id == name).values(seal=seal))
    return [name for name, verified in intact.items() if not verified] + ([] if log_is_intact else ["the audit log"])


def _reencrypt(db: Connection, column: Column[bytes], old: Keys, new: Keys) -> None:
    table: Table = column.table
    key = list(table.primary_key)
    query = first = select(*key, column).where(column.is_not(None)).order_by(*key).limit(PAGE)
    while page := db.execute(query).all():
        for *identity, encrypted in (row for row in page if old.opens(row[-1])):
            its_row = (part == value for part, value in zip(key, identity, strict=True))
            db.execute(update(table).where(*its_row).values({column: new.encrypt(old.decrypt(encrypted))}))
        query = first.where(tuple_(*key) > tuple(page[-1][:-1]))


def _reseal_run(db: Connection, store: Store, row: Row[Any], new: Keys) -> str | None:
    run, head, links = RunId(row.evaluation, row.number), "", []
    identity = {"e": run.evaluation, "n": run.number}
    for event in stored_rows(store, run):
        body = pruned_body(new, event.body.split()[1]) if event.body.startswith(PRUNED) else event.body
        head = link(new, run, event.seq, head, body)
        links.append({**identity, "position": event.seq, "body": body, "link": head})
    if links:
        db.execute(RELINK, links)
    seal = run_seal(new, row, head, row.verdict, row.result) if row.seal else None
    db.execute(update(t.runs).where(*THE_RUN), {**identity, "seal": seal})
    return seal
