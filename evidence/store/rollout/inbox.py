"""This module stores incoming spans, encrypted, until their trace is complete."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from sqlalchemy import bindparam, case, delete, exists, func, select, update

from ...telemetry.span import Span
from ..database import insert_new
from ..evaluations import Store
from ..tables import spans

S = spans.c
ROOT, ENTRY, UNSURE, INNER = 2, 1, 0, -1
QUIET = {ROOT: 1.0, ENTRY: 10.0, UNSURE: 60.0}
"""How long a trace must be quiet before it is judged, by the least promising of its outermost spans.

An entry has its parent in another process or is a whole agent, and may be a sub-agent with more to come. An inner
span is known to have a parent that is still to be sent.
"""
LOGS_MAY_LAG = 10.0
"""Twice the delay after which OpenTelemetry's SDKs send a batch."""
AT_A_TIME = 200
CLAIMED_FOR = 30.0


def receive(
    store: Store, rollout: str, traces: Sequence[Sequence[Span]], awaits_content: Callable[[Sequence[Span]], bool]
) -> None:
    """A trace whose messages are still to come as log events is given a later arrival, and so waits for them."""
    arrivals = [time.time() + LOGS_MAY_LAG * awaits_content(trace) for trace in traces]
    rows = [
        {
            "rollout": rollout,
            "trace": span.trace,
            "id": span.id,
            "parent": span.parent,
            "received": arrival,
            "root": _rank(span),
            "encrypted": store.keys.encrypt(json.dumps(asdict(span))),
        }
        for trace, arrival in zip(traces, arrivals, strict=True)
        for span in trace
    ]
    with store.engine.begin() as db:
        if rows:
            db.execute(insert_new(store.engine, spans), rows)


def _rank(span: Span) -> int:
    if not span.parent:
        return ROOT
    if span.remote_parent or span.attributes.get("gen_ai.operation.name") == "invoke_agent":
        return ENTRY
    return INNER if span.remote_parent is False else UNSURE


def ready(store: Store, rollout: str, patience: float) -> dict[str, float]:
    """Returns the last arrival, by trace id, of some traces that are complete, or have been waited for long enough."""
    parents = spans.alias("parents")
    has_parent = exists().where(parents.c.rollout == S.rollout, parents.c.trace == S.trace, parents.c.id == S.parent)
    rank = case((func.max(S.root) == ROOT, ROOT), else_=func.min(case((~has_parent, S.root))))
    longest = max(patience, QUIET[ENTRY])
    needed = case({rank: min(quiet, longest) for rank, quiet in QUIET.items()}, value=rank, else_=longest)
    query = select(S.trace, func.max(S.received)).where(S.rollout == rollout).group_by(S.trace)
    quiet_for = time.time() - func.max(S.received)
    # No arrival lies further ahead than a claim puts it, unless the clock has been set back.
    clock_went_back = quiet_for < -2 * CLAIMED_FOR
    with store.engine.connect() as db:
        return dict(db.execute(query.having((quiet_for > needed) | clock_went_back).limit(AT_A_TIME)).all())


def whole_traces(store: Store, rollout: str, patience: float) -> Iterator[list[Span]]:
    """Yields each trace that is ready, and removes its spans once the caller has dealt with it.

    A trace is claimed by moving its arrival into the future, so it comes up again if its caller dies.
    """
    for trace, arrived in ready(store, rollout, patience).items():
        of_trace = (S.rollout == rollout, S.trace == trace)
        claim = update(spans).where(*of_trace, S.received <= arrived).values(received=time.time() + CLAIMED_FOR)
        with store.engine.begin() as db:
            claimed: dict[str, bytes] = dict(db.execute(claim.returning(S.id, S.encrypted)).all())
        if claimed:
            yield [Span(**json.loads(store.keys.decrypt(span))) for span in claimed.values()]
            with store.engine.begin() as db:
                db.execute(delete(spans).where(*of_trace, S.id == bindparam("span")), [{"span": i} for i in claimed])


def oldest_arrival(store: Store, owners: Sequence[str]) -> float | None:
    with store.engine.connect() as db:
        arrival: float | None = db.scalar(select(func.min(S.received)).where(S.rollout.in_(owners)))
    return arrival


def discard(store: Store, rollout: str) -> None:
    with store.engine.begin() as db:
        db.execute(delete(spans).where(S.rollout == rollout))
