"""This module stores the outcomes of real traffic: on a rollout's two arms, and on a route between rollouts."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Insert,
    Row,
    case,
    delete,
    exists,
    func,
    literal,
    or_,
    select,
    union,
    update,
)

from ....common.formatting import plural
from ...outcomes import LATE_PART, Conversation, Outcome
from ...secrets.redaction import Redactor
from ..database import insert_for
from ..evaluations import Store
from ..tables import outcomes, rollouts, routes
from . import bans
from .rollouts import ROUTE_PREFIX, next_batch

C, SIBLING = outcomes.c, outcomes.alias("sibling").c
IDS_A_QUERY = 1000
NOT_KEPT = ""
"""Stands for the run of a trace that was judged, and then left out of a route's sample."""
SHADOW_PREFIX = "shadow:"
TURN = ("id", "started", "received", "success", "cost", "latency", "tenant", "task", "signals", "trace_signals")

StoredOutcome = Row[Any]


def record(
    store: Store,
    rollout: str,
    versions: dict[str, str],
    batch: Sequence[Outcome],
    run: str | None = None,
    part_of: StoredOutcome | None = None,
    *,
    now: float | None = None,
    banning: Sequence[bans.Ban] = (),
) -> list[tuple[Outcome, Row[Any]]]:
    """Stores a batch of outcomes. Returns those that changed nothing, each with the row that was already there.

    An id that is sent again changes nothing, except to settle it if it was pending, to bring its signals or to report
    a violation. What a stored `run` shows is added once, also to an outcome whose label came first. With `part_of`,
    the outcomes join the conversation of that stored one. `banning` holds the bans that its violations bring about.
    """
    if not batch:
        return []
    builder = _RowBuilder(store, rollout, versions, run, part_of, now or time.time())
    rows = [builder.row_for(outcome) for outcome in batch]
    with store.engine.begin() as db:
        number = next_batch(db, rollout)
        bans.add(db, banning)
        db.execute(_upsert(store, from_a_run=run is not None), [row | {"batch": number} for row in rows])
        changed = db.scalar(select(func.count()).where(C.rollout == rollout, C.batch == number))
        if changed == len(rows):
            return []
        stored = _stored_by_key(db, rollout, [outcome.id for outcome in batch])
    ignored = []
    for outcome, row in zip(batch, rows, strict=True):
        existing = stored[outcome.id, outcome.arm, row["version"]]
        if existing.batch != number or outcome.success not in (None, existing.success):
            ignored.append((outcome, existing))
    return ignored


class _RowBuilder:
    """Turns the outcomes of one batch into rows of the table, with secrets redacted."""

    def __init__(
        self,
        store: Store,
        rollout: str,
        versions: dict[str, str],
        run: str | None,
        part_of: StoredOutcome | None,
        now: float,
    ) -> None:
        self._keys = store.keys
        self._rollout = rollout
        self._versions = versions
        self._run = run
        self._part_of = part_of
        self._now = now
        self._redactor = Redactor(store.keys)
        self._redacted_name = cache(self._redactor.text)

    def row_for(self, outcome: Outcome) -> dict[str, Any]:
        signals = _signals_as_json(outcome)
        return {
            "rollout": self._rollout,
            "id": outcome.id,
            "arm": outcome.arm,
            "version": outcome.version or self._versions[outcome.arm],
            "conversation": self._conversation(outcome),
            "started": self._now if outcome.started is None else min(outcome.started, self._now),
            "received": self._now,
            "success": False if outcome.safety_violation else outcome.success,
            "violation": bool(outcome.safety_violation),
            "latency": outcome.latency_ms and outcome.latency_ms / 1000,
            "cost": outcome.cost,
            "effects": self._effects(outcome),
            "run": self._run,
            "tenant": outcome.tenant and self._redacted_name(outcome.tenant),
            "task": outcome.task and self._redacted_name(outcome.task),
            "signals": signals if self._run is None else None,
            "trace_signals": None if self._run is None else signals,
        }

    def _conversation(self, outcome: Outcome) -> str:
        if self._part_of:
            return str(self._part_of.conversation)
        return self._keys.sign("conversation", outcome.conversation or (outcome.id,))[:20]

    def _effects(self, outcome: Outcome) -> str | None:
        if outcome.effects is None:
            return None
        return self._redactor.json(json.dumps([effect.model_dump() for effect in outcome.effects]))


def _stored_by_key(db: Connection, rollout: str, ids: Sequence[str]) -> dict[tuple[str, str, str], StoredOutcome]:
    """Returns the stored outcomes that have these ids, by id, arm and version."""
    stored = {}
    for start in range(0, len(ids), IDS_A_QUERY):
        page = ids[start : start + IDS_A_QUERY]
        for row in db.execute(select(outcomes).where(C.rollout == rollout, C.id.in_(page))):
            stored[row.id, row.arm, row.version] = row
    return stored


def _upsert(store: Store, *, from_a_run: bool) -> Insert:
    insert = insert_for(store.engine, outcomes)
    new = insert.excluded
    details = ("received", "latency", "cost", "effects", "run", "batch", "tenant", "task", "signals", "trace_signals")
    changes: dict[str, Any] = {name: func.coalesce(new[name], C[name]) for name in details}
    changes["success"] = case((new.violation, False), else_=func.coalesce(C.success, new.success))
    changes["violation"] = C.violation | new.violation
    # Nobody has dealt with an effect that has only now been reported.
    unseen = (new.effects != "[]") & new.effects.is_distinct_from(C.effects)
    changes["settled_by"] = case((unseen, None), else_=C.settled_by)
    has_new_signals = new.signals.is_not(None) & new.signals.is_distinct_from(C.signals)
    settles = C.success.is_(None) & new.success.is_not(None)
    allowed: ColumnElement[bool] = settles | (has_new_signals & (C.success.is_(None) | C.signals.is_(None)))
    if from_a_run:
        failed = C.success.is_(False) | new.success.is_(False)
        changes |= {
            "success": case((failed, False), else_=changes["success"]),
            "conversation": new.conversation,
            "started": case((new.started < C.started, new.started), else_=C.started),
        }
        allowed = C.run.is_(None)
    key = ["rollout", "id", "arm", "version"]
    return insert.on_conflict_do_update(index_elements=key, set_=changes, where=allowed | new.violation)


def withdraw(store: Store, rollout: str, outcome: str) -> None:
    """Deletes an outcome that was registered for a trace, if nothing has become known of it since."""
    with store.engine.begin() as db:
        next_batch(db, rollout)
        db.execute(delete(outcomes).where(C.rollout == rollout, C.id == outcome, C.success.is_(None), C.run.is_(None)))


def _of(rollout: str, versions: dict[str, str]) -> tuple[ColumnElement[bool], ...]:
    """Returns the SQL conditions for a rollout's outcomes. An outcome counts only for the version that produced it."""
    return C.rollout == rollout, or_(*((C.arm == arm) & (C.version == version) for arm, version in versions.items()))


def _same_conversation() -> tuple[ColumnElement[bool], ...]:
    return tuple(SIBLING[name] == C[name] for name in ("rollout", "conversation", "arm", "version"))


def conversations(store: Store, rollout: str, versions: dict[str, str], since: float) -> list[Conversation]:
    """Returns the conversations that began at or after `since`, in the order in which they began."""
    began_earlier = exists().where(*_same_conversation(), SIBLING.started < since)
    # Naming both values of `violation` lets the index on the start time serve.
    query = select(C.arm, C.conversation, *(C[name] for name in TURN)).where(
        *_of(rollout, versions), C.violation.in_([False, True]), C.started >= since, ~began_earlier
    )
    turns = defaultdict(list)
    with store.engine.connect() as db:
        for arm, conversation, *turn in db.execute(query.order_by(C.started, C.number)):
            turns[arm, conversation].append(turn)
    return [_conversation(arm, each) for (arm, _), each in turns.items()]


def _conversation(arm: str, turns: list[list[Any]]) -> Conversation:
    ids, started, received, labels, costs, latencies, tenants, tasks, reported, traced = zip(*turns, strict=True)
    known = [cost for cost in costs if cost is not None]
    return Conversation(
        arm=arm,
        started=started[0],
        latest=started[-1],
        received=max(received),
        failed=False in labels,
        unlabelled=None in labels,
        cost=sum(known) if known else None,
        latencies=tuple(seconds for seconds in latencies if seconds is not None),
        tenant=next(filter(None, tenants), None),
        task=next(filter(None, tasks), None),
        signals=_combined(traced) | _combined(reported),
        succeeded_in_part=any(label and LATE_PART not in name for name, label in zip(ids, labels, strict=True)),
    )


def _combined(turns: Sequence[str | None]) -> dict[str, bool | float]:
    signals: dict[str, bool | float] = {}
    for turn in filter(None, turns):
        for name, value in json.loads(turn).items():
            earlier = signals.get(name, False)
            signals[name] = bool(earlier or value) if isinstance(value, bool) else earlier + value
    return signals


def _signals_as_json(outcome: Outcome) -> str | None:
    known = {name: value for name, value in (outcome.signals or {}).items() if value is not None}
    return json.dumps(known, sort_keys=True) if known else None


def earliest_change(store: Store, rollout: str, after_batch: int, since: float) -> float | None:
    """Returns the earliest start among the conversations that later batches have touched, or None if there are none.

    The turns that such a conversation had before `since` are left out, since they never counted.
    """
    first_turn = select(func.min(SIBLING.started)).where(*_same_conversation(), SIBLING.started >= since)
    query = select(func.min(first_turn.scalar_subquery())).where(C.rollout == rollout, C.batch > after_batch)
    with store.engine.connect() as db:
        earliest: float | None = db.scalar(query.select_from(outcomes))
    return earliest


def find(store: Store, rollout: str, versions: dict[str, str], outcome: Outcome) -> Row[Any]:
    chosen = _of(rollout, {outcome.arm: versions[outcome.arm]})
    with store.engine.connect() as db:
        return db.execute(select(outcomes).where(*chosen, C.id == outcome.id)).one()


def run_of_trace(store: Store, trace: str) -> str | None:
    """Returns the run as which some rollout or route stored a trace."""
    # Naming the owners lets the index serve.
    owners = union(select(rollouts.c.id), select(literal(ROUTE_PREFIX) + routes.c.name))
    query = select(C.run).where(C.rollout.in_(owners), C.id == trace, C.run != NOT_KEPT)
    with store.engine.connect() as db:
        run: str | None = db.scalar(query.limit(1))
    return run


def conversation_of(store: Store, rollout: str, candidate: str, outcome: str) -> Sequence[Row[Any]]:
    """Returns all the outcomes of the conversation that has this one, in the order in which they began."""
    own = _of(rollout, {"candidate": candidate})
    with store.engine.connect() as db:
        conversation = db.scalar(select(C.conversation).where(*own, C.id == outcome))
        query = select(outcomes).where(*own, C.conversation == conversation)
        return db.execute(query.order_by(C.started, C.number)).all()


def last_received(store: Store, rollout: str) -> float | None:
    """Returns when the rollout last stored an outcome."""
    with store.engine.connect() as db:
        received: float | None = db.scalar(
            select(C.received).where(C.rollout == rollout).order_by(C.batch.desc()).limit(1)
        )
    return received


def unsettled(
    store: Store, rollout: str, candidate: str, *, in_flight_since: float = 0, limit: int | None = None
) -> Sequence[Row[Any]]:
    """The candidate's outcomes that are in flight, or had effects which nobody has yet dealt with."""
    in_flight = C.success.is_(None) & (C.started >= in_flight_since) & (func.coalesce(C.run, NOT_KEPT) == NOT_KEPT)
    left = (in_flight | (C.effects != "[]")) & C.settled_by.is_(None)
    query = select(outcomes).where(*_of(rollout, {"candidate": candidate}), left)
    with store.engine.connect() as db:
        return db.execute(query.order_by(C.number).limit(limit)).all()


def unsettled_of_violations(store: Store, rollout: str, candidate: str) -> Sequence[Row[Any]]:
    """The candidate's outcomes with such effects, in the conversations that had a violation."""
    own = _of(rollout, {"candidate": candidate})
    unsafe = select(SIBLING.conversation).where(SIBLING.rollout == rollout, SIBLING.violation.is_(True))
    query = select(outcomes).where(*own, C.conversation.in_(unsafe), C.effects != "[]", C.settled_by.is_(None))
    with store.engine.connect() as db:
        return db.execute(query.order_by(C.number)).all()


def settled(store: Store, rollout: str, candidate: str, limit: int) -> Sequence[Row[Any]]:
    dealt_with = select(outcomes).where(*_of(rollout, {"candidate": candidate}), C.settled_by.is_not(None))
    with store.engine.connect() as db:
        return db.execute(dealt_with.order_by(C.number).limit(limit)).all()


def settle(store: Store, rollout: str, names: Sequence[str], by: str) -> int:
    """Settles the outcomes with these ids or, if none is given, all of them. Returns how many there were."""
    left = C.success.is_(None) | (C.effects != "[]")
    change = update(outcomes).where(C.rollout == rollout, C.arm == "candidate", C.settled_by.is_(None), left)
    pages = [change.where(C.id.in_(names[i : i + IDS_A_QUERY])) for i in range(0, len(names), IDS_A_QUERY)]
    with store.engine.begin() as db:
        count = sum(db.execute(page.values(settled_by=by)).rowcount for page in pages or [change])
        if count:
            store.record(db, by, "settled effects", rollout, f"of {plural(count, 'outcome')}")
    return count


def tally(store: Store, rollout: str, versions: dict[str, str], since: float) -> tuple[int, int]:
    """Returns how many labelled outcomes failed, and how many are labelled."""
    query = select(func.count(case((C.success.is_(False), 1))), func.count(C.success))
    with store.engine.connect() as db:
        failed, labelled = db.execute(query.where(*_of(rollout, versions), C.started >= since)).one()
    return failed, labelled


def forget(store: Store, owner: str, before: float) -> None:
    """Deletes a rollout's or a route's old outcomes, except those with an unknown commit that nobody has settled."""
    done = C.settled_by.is_not(None) | ~func.coalesce(C.effects, "").contains("commit_unknown")
    with store.engine.begin() as db:
        db.execute(delete(outcomes).where(C.rollout == owner, C.received < before, done))
