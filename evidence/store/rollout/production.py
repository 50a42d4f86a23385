"""Reads a route's outcomes, whether they came during a rollout or between two, and thins out the old ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, case, delete, func, select, tuple_

from ...outcomes import ConversationCounts
from ..evaluations import Store
from ..tables import outcomes
from .bans import lifted_violations
from .outcomes import IDS_A_QUERY, NOT_KEPT, SHADOW_PREFIX

C = outcomes.c
TOOL_ERROR = '"tool_error": true'


class Period(NamedTuple):
    """How many conversations began in some stretch of time, and what became of them."""

    start: int
    total: int
    failed: int
    labelled: int


class VersionOutcomes(NamedTuple):
    """The outcomes of one version in production, among those of a route and its rollouts."""

    store: Store
    owners: Sequence[str]
    version: str

    def counts(self, since: float) -> ConversationCounts:
        failed, is_from_a_trace = C.success.is_(False), C.run.is_not(None)
        facts = {
            "failed": failed,
            "labelled": C.success.is_not(None),
            "failed_by_rules": failed & is_from_a_trace,
            "with_tool_error": C.trace_signals.contains(TOOL_ERROR) | C.signals.contains(TOOL_ERROR),
        }
        in_any_turn = (func.max(case((holds, 1), else_=0)).label(name) for name, holds in facts.items())
        conversations = select(*in_any_turn).where(*self._since(since)).group_by(C.conversation).subquery()
        totals = select(func.count(), *(func.coalesce(func.sum(column), 0) for column in conversations.c))
        with self.store.engine.connect() as db:
            return ConversationCounts(*map(int, db.execute(totals).one()))

    def by_minute(self, since: float) -> list[Period]:
        """Counts the conversations by the minute in which they began, the earliest first."""
        conversations = (
            select(
                func.floor(func.min(C.started) / 60).label("minute"),
                func.max(case((C.success.is_(False), 1), else_=0)).label("failed"),
                func.max(case((C.success.is_not(None), 1), else_=0)).label("labelled"),
            )
            .where(*self._since(since))
            .group_by(C.conversation)
            .subquery()
        )
        minute, failed, labelled = conversations.c
        query = select(minute, func.count(), func.sum(failed), func.sum(labelled)).group_by(minute).order_by(minute)
        with self.store.engine.connect() as db:
            return [Period(60 * int(began), *map(int, counts)) for began, *counts in db.execute(query)]

    def latest(self, since: float, limit: int) -> Sequence[Row[Any]]:
        query = select(outcomes).where(*self._since(since))
        with self.store.engine.connect() as db:
            return db.execute(query.order_by(C.started.desc()).limit(limit)).all()

    def first_violation(self, received_since: float) -> Row[Any] | None:
        """Leaves out those whose ban has been lifted, since the version was not at fault."""
        stands = tuple_(C.rollout, C.id).not_in(lifted_violations(self.version))
        query = select(outcomes).where(*self._own(), C.violation.is_(True), C.received >= received_since, stands)
        with self.store.engine.connect() as db:
            return db.execute(query.order_by(C.received).limit(1)).first()

    def sampled_runs(self, share: float, since: float, until: float, limit: int) -> list[str]:
        """Returns runs that were drawn whatever their result. The order of their keys keeps a part of them random."""
        drawn = (C.conversation < _first_key_outside(share), C.run != NOT_KEPT)
        query = select(C.run).where(*self._since(since), C.started < until, *drawn).order_by(C.conversation)
        with self.store.engine.connect() as db:
            return list(db.scalars(query.limit(limit)))

    def _own(self) -> tuple[ColumnElement[bool], ...]:
        return C.rollout.in_(self.owners), C.version == self.version, ~C.id.startswith(SHADOW_PREFIX)

    def _since(self, moment: float) -> tuple[ColumnElement[bool], ...]:
        # Naming both values of `violation` lets the index on the start time serve.
        return *self._own(), C.violation.in_([False, True]), C.started >= moment


def stored_under(store: Store, owners: Sequence[str], ids: Sequence[str]) -> dict[tuple[str, str], Row[Any]]:
    """Returns the outcomes with these ids that one of the owners has already, by their id and version."""
    found: dict[tuple[str, str], Row[Any]] = {}
    with store.engine.connect() as db:
        for start in range(0, len(ids), IDS_A_QUERY):
            query = select(outcomes).where(C.rollout.in_(owners), C.id.in_(ids[start : start + IDS_A_QUERY]))
            found |= {(row.id, row.version): row for row in db.execute(query)}
    return found


def is_in_sample(conversation_key: str, share: float) -> bool:
    """A conversation's key is a keyed hash, so it draws the same sample for every outcome and trace of it."""
    return conversation_key < _first_key_outside(share)


def _first_key_outside(share: float) -> str:
    return "g" if share == 1 else f"{int(share * 16**8):08x}"


def thin_out(store: Store, owner: str, share: float, before: float) -> None:
    """Deletes the old outcomes that are no failure, have no stored run or unknown commit, and are not in the sample."""
    unremarkable = (
        C.success.is_not(False),
        func.coalesce(C.run, NOT_KEPT) == NOT_KEPT,
        ~func.coalesce(C.effects, "").contains("commit_unknown"),
        C.conversation >= _first_key_outside(share),
    )
    old = (C.rollout == owner, C.violation.is_(False), C.started < before, C.received < before)
    with store.engine.begin() as db:
        db.execute(delete(outcomes).where(*old, *unremarkable))
