"""The rows of routes. Like a rollout's, a row changes only by compare-and-set, together with its log entries."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from ..database import insert_new
from ..evaluations import Store
from ..tables import routes
from .rollouts import ROUTE_PREFIX, LogEntry, RouteTaken, Steering, add_to_log

R = routes.c


class RouteRow(NamedTuple):
    """A route as it is stored, with its state as JSON."""

    name: str
    traffic: str
    """What its router calls the traffic. A rollout that drives the same is one of this route's."""
    revision: int
    state: str
    watched: float
    """When its workflow last looked at it."""
    batches: int
    """How many batches of evidence it has been sent outside rollouts."""


def find(store: Store, name: str | None = None) -> list[RouteRow]:
    query = select(*(R[column] for column in RouteRow._fields)).order_by(R.name)
    with store.engine.connect() as db:
        return [RouteRow(*row) for row in db.execute(query if name is None else query.where(R.name == name))]


def create(store: Store, name: str, traffic: str, state: str) -> None:
    """Does nothing where a route has this name or this traffic already."""
    row = RouteRow(name, traffic, revision=0, state=state, watched=time.time(), batches=0)
    with store.engine.begin() as db:
        db.execute(insert_new(store.engine, routes), row._asdict())


def compare_and_set(store: Store, row: RouteRow, entries: Sequence[LogEntry], steering: Steering | None) -> int | None:
    """Stores a row's traffic and state. Returns its next revision, or None if it has changed since it was read."""
    latest = row.revision + max(len(entries), 1)
    unchanged = update(routes).where(R.name == row.name, R.revision == row.revision)
    try:
        with store.engine.begin() as db:
            if not db.execute(unchanged.values(revision=latest, traffic=row.traffic, state=row.state)).rowcount:
                return None
            add_to_log(db, ROUTE_PREFIX + row.name, row.revision + 1, entries)
            if steering:
                store.record(db, steering.by, steering.what, row.name, steering.reason)
    except IntegrityError:
        raise RouteTaken from None
    return latest


def mark_watched(store: Store, name: str) -> None:
    with store.engine.begin() as db:
        db.execute(update(routes).where(R.name == name).values(watched=time.time()))
