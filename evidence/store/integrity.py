"""Seal a finished evaluation, and later prove that its evidence is as it was."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from sqlalchemy import Row, func, update

from ...common.errors import WrongKey
from ...common.logs import log_event
from ..secrets.keys import Keys
from . import replies
from . import tables as t
from .evaluations import EvaluationState, RunId, Store, StoredEvaluation
from .keyring import check_unchanged
from .runlog import link, run_seal, stored_rows


def seal_evaluation(store: Store, evaluation: str, **carried: Any) -> None:
    """End an evaluation whose runs are all judged. An imported one brings its own dates and totals.

    A retried one keeps the time at which it first finished, since a gate takes the age of its evidence from that.
    """
    check_unchanged(store.engine, store.keys)
    stored = store.evaluation(evaluation)
    state = (
        EvaluationState.FINISHED.value
        if stored.state in (EvaluationState.RUNNING, EvaluationState.PAUSED)
        else stored.state
    )
    finished = stored.first_finished or time.time()
    ending = {"state": state, "reason": None if stored.stopped else stored.reason, "finished": finished, **carried}
    if state != EvaluationState.CAPPED:
        # A sweep that reached its cap may be retried under a higher one, and its cases then need these.
        replies.forget(store, evaluation)
    seal = _seal(store, replace(stored, **ending))
    unsealed = (t.evaluations.c.id == evaluation, t.evaluations.c.seal.is_(None))
    with store.engine.begin() as db:
        db.execute(update(t.evaluations).where(*unsealed).values(**ending, seal=seal))
    log_event("evaluation", project=store.project, evaluation=evaluation, state=ending["state"], sealed=True)


def unseal(store: Store, evaluation: str, raised_caps: str | None) -> None:
    """Opens an evaluation again, as paused. Verify it first, or its next seal would make an edit look genuine."""
    opened = {"state": EvaluationState.PAUSED.value, "reason": None, "finished": None, "seal": None}
    row = t.evaluations.c
    kept = {"raised_caps": raised_caps, "first_finished": func.coalesce(row.finished, row.first_finished)}
    with store.engine.begin() as db:
        db.execute(update(t.evaluations).where(row.id == evaluation).values(**opened, **kept, retries=row.retries + 1))


def find_tampering(store: Store, evaluation: str) -> Iterator[str]:
    """Yields a sentence for each place where the stored evidence is not what was written."""
    stored = store.evaluation(evaluation)
    documents = {stored.plan}
    for row in store.runs(evaluation):
        documents.add(row.document)
        yield from run_tampering(store, row)
    for digest in sorted(filter(None, documents)):
        try:
            store.document_text(digest)
        except WrongKey:
            yield f"document {digest} was edited or removed"
    if (stored.finished or stored.seal or stored.state == EvaluationState.FINISHED) and stored.seal != _seal(
        store, stored
    ):
        yield f"{evaluation}: the evaluation or its list of runs was changed after it finished"


def run_tampering(store: Store, row: Row[Any]) -> Iterator[str]:
    run, head = RunId(row.evaluation, row.number), ""
    for position, event in enumerate(stored_rows(store, run), 1):
        head = link(store.keys, run, position, head, event.body)
        if (event.seq, event.link) != (position, head):
            yield f"{run}: step {position} was edited, removed or moved"
            return
    judged = row.seal or row.result or row.verdict
    if judged and row.seal != run_seal(store.keys, row, head, row.verdict, row.result):
        yield f"{run}: its verdict was edited, or its last steps were cut off"


def _seal(store: Store, ended: StoredEvaluation) -> str:
    return evaluation_seal(store.keys, ended, ((row.number, row.seal) for row in store.runs(ended.id)))


def evaluation_seal(keys: Keys, ended: StoredEvaluation, run_seals: Iterable[tuple[int, str | None]]) -> str:
    runs = hashlib.sha256()
    for number, seal in run_seals:
        runs.update(f"{number}:{seal};".encode())
    return keys.seal(
        "evaluation",
        ended.id,
        ended.plan,
        ended.created,
        ended.finished,
        ended.state,
        ended.reason,
        runs.hexdigest(),
    )
