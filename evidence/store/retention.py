"""This module deletes old evidence: the events' payloads first, and the verdicts later."""

import hashlib
import re

from sqlalchemy import bindparam, delete, select, update

from . import replies
from . import tables as t
from .evaluations import RunId, Store
from .runlog import kept_rows, pruned_body

E = t.events.c
DIGEST = re.compile(r'"([0-9a-f]{32})"')
EXPIRE = update(t.events).where(E.evaluation == bindparam("e"), E.run == bindparam("n"), E.seq == bindparam("s"))


def finished_before(store: Store, moment: float) -> list[str]:
    with store.engine.connect() as db:
        return list(db.scalars(select(t.evaluations.c.id).where(t.evaluations.c.finished < moment)))


def prune_payloads(store: Store, evaluation: str) -> int:
    """Replaces each event with its signed digest, and returns how many runs were pruned.

    The hash chain still verifies, and nobody without the key can do the same.
    """
    if not store.can_open(store.evaluation(evaluation).plan):
        # What this key signed would pass for tampering with the key that wrote the evaluation.
        return 0
    replies.forget(store, evaluation)
    pruned = 0
    for run in store.runs(evaluation):
        kept = kept_rows(store, RunId(evaluation, run.number))
        digests = ((row.seq, hashlib.sha256(row.body.encode()).hexdigest()) for row in kept)
        rows = [
            {
                "e": evaluation,
                "n": run.number,
                "s": seq,
                "body": pruned_body(store.keys, d),
                "exact": None,
            }
            for seq, d in digests
        ]
        if rows:
            with store.engine.begin() as db:
                db.execute(EXPIRE, rows)
            pruned += 1
    return pruned


def remove(store: Store, evaluation: str) -> None:
    replies.forget(store, evaluation)
    with store.engine.begin() as db:
        for table in (t.events, t.runs, t.approvals):
            db.execute(delete(table).where(table.c.evaluation == evaluation))
        db.execute(delete(t.register).where(t.register.c.subject == evaluation))
        db.execute(delete(t.evaluations).where(t.evaluations.c.id == evaluation))


def remove_run(store: Store, run: RunId) -> None:
    """Deletes a run of an evaluation that is not sealed yet."""
    with store.engine.begin() as db:
        db.execute(delete(t.events).where(E.evaluation == run.evaluation, E.run == run.number))
        db.execute(delete(t.runs).where(t.runs.c.evaluation == run.evaluation, t.runs.c.number == run.number))


def remove_unused_documents(store: Store, before: float) -> None:
    """Deletes the old documents that nothing uses. Documents name each other by digest, so it follows those."""
    with store.engine.connect() as db:
        columns = (t.evaluations.c.plan, t.runs.c.document, t.register.c.document, t.rollouts.c.plan, t.bans.c.plan)
        used = set[str]().union(*(db.scalars(select(column).distinct()) for column in columns))
        used.update(*map(DIGEST.findall, db.scalars(select(t.routes.c.state))))
        stored = dict(db.execute(select(t.documents.c.digest, t.documents.c.created)).all())
    stored = {digest: created for digest, created in stored.items() if store.can_open(digest)}
    unread = [digest for digest, created in stored.items() if digest in used or created >= before]
    used = set(unread)
    while unread:
        named = set(DIGEST.findall(store.document_text(unread.pop()))) & stored.keys() - used
        used |= named
        unread += named
    with store.engine.begin() as db:
        for digest in stored.keys() - used:
            db.execute(delete(t.documents).where(t.documents.c.digest == digest))
