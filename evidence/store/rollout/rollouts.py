"""The rows of rollouts and of their decision logs. A row changes only by compare-and-set, with its log entry."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from ..evaluations import Store
from ..tables import decisions, rollouts, routes
from . import bans

R, D = rollouts.c, decisions.c
ROUTE_PREFIX = "route/"
"""Outcomes, spans and log entries have an owner: a rollout by its id, or a route by this and its name."""


class RouteTaken(Exception):
    """Another rollout drives this route, or has this id."""


class RolloutRow(NamedTuple):
    """A rollout as it is stored: the digest of its plan, and its state as JSON."""

    id: str
    plan: str
    route: str
    revision: int
    state: str
    watched: float
    """When its evidence was last weighed."""
    batches: int = 0
    """How many batches of evidence it has been sent."""
    finalized: bool = False


class LogEntry(NamedTuple):
    """A log entry as JSON, and whether it is to be posted to the rollout's webhook."""

    text: str
    announce: bool


class Steering(NamedTuple):
    """Who brought a change of a rollout about, for the audit log."""

    by: str
    what: str
    reason: str = ""


def find(
    store: Store,
    *,
    name: str | None = None,
    route: str | None = None,
    unfinalized: bool = False,
    limit: int | None = None,
) -> list[RolloutRow]:
    """Returns the rollouts that meet all the given conditions, the newest first."""
    query = select(R.id, R.plan, R.route, R.revision, R.standing, R.watched, R.batches, R.finalized).order_by(
        R.created.desc()
    )
    query = query if name is None else query.where(R.id == name)
    query = query if route is None else query.where(R.route == route)
    query = query.where(R.finalized.is_(False)) if unfinalized else query
    with store.engine.connect() as db:
        return [RolloutRow(*row) for row in db.execute(query.limit(limit))]


def weighed_since(store: Store, moment: float) -> list[str]:
    with store.engine.connect() as db:
        found = db.execute(select(R.id, R.plan).where(R.watched >= moment)).all()
    return [name for name, plan in found if store.can_open(plan)]


def latest_start(store: Store) -> float:
    with store.engine.connect() as db:
        return db.scalar(select(func.max(R.created))) or 0.0


def begin(store: Store, row: RolloutRow, entry: str, by: str, *, replace: bool) -> None:
    """Stores a new rollout with its first log entry, and makes it the driver of its route."""
    values = {
        "plan": row.plan,
        "route": row.route,
        "driving": row.route,
        "created": row.watched,
        "watched": row.watched,
        "revision": row.revision,
        "standing": row.state,
        "finalized": False,
    }
    write = update(rollouts).where(R.id == row.id) if replace else insert(rollouts).values(id=row.id)
    try:
        with store.engine.begin() as db:
            db.execute(write.values(values))
            add_to_log(db, row.id, row.revision, [LogEntry(entry, announce=True)])
            store.record(db, by, "replaced rollout" if replace else "started rollout", row.id)
    except IntegrityError:
        raise RouteTaken from None


def compare_and_set(
    store: Store,
    name: str,
    revision: int,
    state: str,
    entries: Sequence[LogEntry],
    steering: Steering | None = None,
    *,
    release_route: bool,
    retake_route_at: float | None = None,
    banning: Sequence[bans.Ban] = (),
) -> int | None:
    """Stores the next state and returns its revision, or None if the rollout has changed since `revision`.

    Each log entry takes a revision of its own. A rollout that retakes its route becomes the newest on it, and
    raises `RouteTaken` where another one drives that.
    """
    latest = revision + max(len(entries), 1)
    values: dict[str, object] = {"revision": latest, "standing": state}
    if retake_route_at:
        values |= {"driving": R.route, "created": retake_route_at, "watched": retake_route_at, "finalized": False}
    if release_route:
        values["driving"] = None
    try:
        with store.engine.begin() as db:
            if not db.execute(update(rollouts).where(R.id == name, R.revision == revision).values(values)).rowcount:
                return None
            add_to_log(db, name, revision + 1, entries)
            bans.add(db, banning)
            if steering:
                store.record(db, steering.by, steering.what, name, steering.reason)
    except IntegrityError:
        raise RouteTaken from None
    return latest


def next_batch(db: Connection, owner: str) -> int:
    """Numbers a batch of evidence. The row stays locked, so batches become visible in the order of their numbers."""
    table, its_row = rollouts, R.id == owner
    if owner.startswith(ROUTE_PREFIX):
        table, its_row = routes, routes.c.name == owner.removeprefix(ROUTE_PREFIX)
    counted = update(table).where(its_row).values(batches=table.c.batches + 1).returning(table.c.batches)
    return int(db.execute(counted).scalar_one())


def note_batch(store: Store, name: str) -> None:
    """Counts a batch of evidence that is stored elsewhere, so that the workflow is woken for it."""
    with store.engine.begin() as db:
        next_batch(db, name)


def mark_weighed(store: Store, name: str, at: float) -> None:
    with store.engine.begin() as db:
        db.execute(update(rollouts).where(R.id == name).values(watched=at))


def mark_finalized(store: Store, name: str) -> None:
    with store.engine.begin() as db:
        db.execute(update(rollouts).where(R.id == name, R.driving.is_(None)).values(finalized=True))


def log(store: Store, name: str, *, after: int = -1, unannounced: bool = False) -> dict[int, str]:
    """Returns a rollout's log entries by revision, the oldest first."""
    query = select(D.revision, D.entry).where(D.rollout == name, D.revision > after).order_by(D.revision)
    with store.engine.connect() as db:
        return dict(db.execute(query.where(D.announced.is_(False)) if unannounced else query).all())


def mark_announced(store: Store, name: str, revision: int) -> None:
    with store.engine.begin() as db:
        db.execute(update(decisions).where(D.rollout == name, D.revision == revision).values(announced=True))


def add_to_log(db: Connection, owner: str, first_revision: int, entries: Sequence[LogEntry]) -> None:
    for revision, entry in enumerate(entries, first_revision):
        row = {"rollout": owner, "revision": revision, "entry": entry.text, "announced": not entry.announce}
        db.execute(insert(decisions).values(row))
