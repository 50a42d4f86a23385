"""One run's stored events: fenced against stale writers, redacted, and chained with a keyed hash."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Integer, LargeBinary, Row, String, bindparam, func, insert, select, update

from ..events import Event, event_adapter
from ..record import Setting
from ..secrets.keys import Keys
from ..secrets.redaction import Redactor, protected_values
from ..secrets.value_index import ValueIndex
from ..verdicts import RunResult
from . import tables as t
from .database import DatabaseError, one_statement
from .evaluations import RunId, Store
from .keyring import check_unchanged

PRUNED = "pruned "
WORLD_DATA = {"args", "result", "receipt", "changes", "identifies", "state"}
"""Where events hold a world's fields. An event's own fields may have the same names, such as `status`."""
SEARCHES = 32
"""Until a run is closed, its events are searched for new secrets at most so many times over, to stay linear."""
THE_RUN = (t.runs.c.evaluation == bindparam("e"), t.runs.c.number == bindparam("n"))
OURS = (*THE_RUN, t.runs.c.epoch == bindparam("held"))
ITS_EVENTS = (t.events.c.evaluation == bindparam("e"), t.events.c.run == bindparam("n"))

CLAIM = (
    update(t.runs)
    .where(*THE_RUN, t.runs.c.result.is_(None))
    .values(epoch=t.runs.c.epoch + 1, holder=bindparam("claimant"))
    .returning(t.runs)
)
READ = select(t.events).where(*ITS_EVENTS).order_by(t.events.c.seq)
# The share lock makes a new claim wait for a write in flight on PostgreSQL; SQLite has one writer anyway.
APPEND = insert(t.events).from_select(
    list(t.events.c),
    select(
        t.runs.c.evaluation,
        t.runs.c.number,
        bindparam("position", type_=Integer),
        bindparam("redacted", type_=String),
        bindparam("encrypted", type_=LargeBinary),
        bindparam("chained", type_=String),
    )
    .where(*OURS)
    .with_for_update(read=True),
)
HELD = select(t.runs.c.epoch).where(*OURS)
RELEASE = update(t.runs).where(*OURS).values(holder=None)
HOLD = update(t.runs).where(*OURS).values(epoch=t.runs.c.epoch)
REWRITE = (
    update(t.events)
    .where(*ITS_EVENTS, t.events.c.seq == bindparam("position"))
    .values(
        body=bindparam("redacted"),
        link=bindparam("chained"),
        exact=func.coalesce(t.events.c.exact, bindparam("encrypted", type_=LargeBinary)),
    )
)
FORGET = update(t.events).where(*ITS_EVENTS, t.events.c.exact.is_not(None)).values(exact=None)


class Fenced(Exception):
    """A later attempt owns this run now."""


def pruned_body(keys: Keys, digest: str) -> str:
    """Returns what stands in for an event that has expired."""
    return f"{PRUNED}{digest} {keys.seal(PRUNED, digest)}"


def link(keys: Keys, run: RunId, seq: int, previous: str, body: str) -> str:
    """Returns an event's link in the hash chain. It covers a digest of the event, so it outlives the event's expiry."""
    digest = body.removeprefix(PRUNED).partition(" ")[0]
    pruned = body.startswith(PRUNED) and body == pruned_body(keys, digest)
    return keys.seal("event", str(run), seq, previous, digest if pruned else hashlib.sha256(body.encode()).hexdigest())


def run_seal(keys: Keys, row: Row[Any], head: str, verdict: str, result: str) -> str:
    """Signs the chain's head together with the run's verdict. The seal is kept apart from the events."""
    return keys.seal("run", row.evaluation, row.number, row.scenario, row.document, row.trial, head, verdict, result)


def stored_rows(store: Store, run: RunId) -> Sequence[Row[Any]]:
    with store.engine.connect() as db:
        return db.execute(READ, {"e": run.evaluation, "n": run.number}).all()


def kept_rows(store: Store, run: RunId) -> list[Row[Any]]:
    return [row for row in stored_rows(store, run) if not row.body.startswith(PRUNED)]


def read_events(store: Store, run: RunId) -> list[Event]:
    """A run's redacted events; none once they have expired."""
    return [event_adapter().validate_json(row.body) for row in kept_rows(store, run)]


def exact_event(store: Store, row: Row[Any]) -> Event:
    return event_adapter().validate_json(store.keys.decrypt(row.exact) if row.exact else row.body)


def run_of_trial(store: Store, evaluation: str, scenario: str, trial: int) -> RunId | None:
    which = (t.runs.c.evaluation == evaluation, t.runs.c.scenario == scenario, t.runs.c.trial == trial)
    with store.engine.connect() as db:
        number = db.scalar(select(t.runs.c.number).where(*which))
    return RunId(evaluation, number) if number else None


class RunLog:
    """The writer of one run's events and verdict. Once the run is claimed again, its writes raise `Fenced`."""

    def __init__(self, store: Store, row: Row[Any]) -> None:
        self.run, self.row = RunId(row.evaluation, row.number), row
        self.redactor = Redactor(store.keys)
        self._store = store
        self._sensitive: Mapping[str, str] = {}
        self._ours = {"e": row.evaluation, "n": row.number, "held": row.epoch}
        stored = stored_rows(store, self.run) if row.epoch > 1 or row.result else []
        self.events = [exact_event(store, event) for event in stored]
        self._head = stored[-1].link if stored else ""
        self._has_exact = any(event.exact for event in stored)
        self._bodies: list[str] = [event.body for event in stored]
        self._size, self._searched = sum(map(len, self._bodies)), 0
        self._applied = len(self.redactor.spellings)
        """How many of the redactor's spellings every stored event is known to be free of."""
        for event, as_stored in zip(self.events, stored, strict=True):
            if as_stored.exact:
                # The redactor learns again what an earlier attempt had recognised.
                self.redactor.dumped(event, event.model_dump_json(exclude_none=True))

    @classmethod
    def claim(cls, store: Store, run: RunId, holder: str | None = None) -> "RunLog | None":
        """Raises the run's epoch, which fences every earlier writer. It returns None if the run is already judged."""
        check_unchanged(store.engine, store.keys)
        with store.engine.begin() as db:
            row = db.execute(CLAIM, {"e": run.evaluation, "n": run.number, "claimant": holder}).first()
        return cls(store, row) if row else None

    def release(self) -> None:
        """Says that nobody is making the run now. If that cannot be stored, the next attempt will."""
        with suppress(DatabaseError), self._store.engine.begin() as db:
            db.execute(RELEASE, self._ours)

    def require_held(self) -> None:
        with self._store.engine.connect() as db:
            if db.scalar(HELD, self._ours) is None:
                raise Fenced(str(self.run))

    def protect(self, setting: Setting) -> None:
        """Keep a world's sensitive values out of the store, those that only turn up in results too."""
        self._sensitive = setting.sensitive
        self.redactor.protect_credentials(setting.credentials)
        self.redactor.protect(setting.protected)
        self._learn(self.events)

    def _learn(self, events: Sequence[Event]) -> None:
        if self._sensitive:
            data = [list(event.model_dump(include=WORLD_DATA).values()) for event in events]
            self.redactor.protect(protected_values(data, self._sensitive))

    def append(self, *events: Event) -> None:
        """Store events in one transaction, or none of them."""
        self._learn(events)
        texts = [event.model_dump_json(exclude_none=True) for event in events]
        known = len(self.redactor.spellings)
        bodies = list(map(self.redactor.dumped, events, texts))
        if len(self.redactor.spellings) > known:
            bodies = list(map(self.redactor.dumped, events, texts))
        if self._searched <= SEARCHES * self._size:
            self._mask_earlier_events()
        hidden = (
            None if body == text else self._store.keys.encrypt(text) for text, body in zip(texts, bodies, strict=True)
        )
        self._write(events, bodies, list(hidden))

    def _mask_earlier_events(self) -> None:
        """Masks in the stored events what has since turned out to be secret, such as a password that the user typed.

        Their exact payloads are kept for a restart, and the chain is made anew. Nothing has sealed it yet.
        """
        fresh = self.redactor.spellings[self._applied :]
        known = len(self.redactor.spellings)
        if fresh and self._bodies:
            index = ValueIndex(fresh)
            bodies = [
                self.redactor.dumped(event, body) if index.occurs_in(body) else body
                for event, body in zip(self.events, self._bodies, strict=True)
            ]
            self._searched += self._size
            if bodies != self._bodies and self._is_intact():
                self._rewrite(bodies)
        self._applied = known

    def _is_intact(self) -> bool:
        """Whether the events lead to the chain's head. If they were edited, a new chain would hide the edit."""
        head, _ = self._chained(self.events, self._bodies, [None] * len(self._bodies), "")
        return head == self._head

    def _rewrite(self, bodies: list[str]) -> None:
        keys = self._store.keys
        exact = [None if new == old else keys.encrypt(old) for new, old in zip(bodies, self._bodies, strict=True)]
        head, rows = self._chained(self.events, bodies, exact, "")
        with self._store.engine.begin() as db:
            if not db.execute(HOLD, self._ours).rowcount:
                raise Fenced(str(self.run))
            db.execute(REWRITE, rows)
        self._head, self._bodies, self._has_exact = head, bodies, True

    def reopen(self, *events: Event) -> None:
        """Withdraws a judged run's verdict, and appends the events that say so, in one transaction."""
        bodies = [self.redactor.dumped(event, event.model_dump_json(exclude_none=True)) for event in events]
        _, rows = self._chained(events, bodies, [None] * len(events), self._head)
        withdrawn = RELEASE.where(t.runs.c.seal == self.row.seal).values(verdict=None, result=None, seal=None)
        with self._store.engine.begin() as db:
            if db.execute(withdrawn, self._ours).rowcount:
                db.execute(APPEND, rows)

    def restore(self, events: Sequence[Event], exact: Mapping[int, bytes]) -> None:
        """Store events that were redacted elsewhere, with their payloads as they were encrypted there."""
        if events and self._head == "":
            bodies = [event.model_dump_json(exclude_none=True) for event in events]
            self._write(events, bodies, [exact.get(event.seq) for event in events])

    def _chained(
        self, events: Sequence[Event], bodies: list[str], exact: list[bytes | None], head: str
    ) -> tuple[str, list[dict[str, Any]]]:
        """Returns the chain's new head, and the rows that lead to it from this one."""
        rows = []
        for event, body, encrypted in zip(events, bodies, exact, strict=True):
            head = link(self._store.keys, self.run, event.seq, head, body)
            rows.append(
                {**self._ours, "position": event.seq, "redacted": body, "encrypted": encrypted, "chained": head}
            )
        return head, rows

    def _write(self, events: Sequence[Event], bodies: list[str], exact: list[bytes | None]) -> None:
        head, rows = self._chained(events, bodies, exact, self._head)
        if rows and self._store.write(APPEND, rows) != len(rows):
            raise Fenced(str(self.run))
        self._head, self._has_exact = head, self._has_exact or any(exact)
        self.events += events
        self._bodies += bodies
        self._size += sum(map(len, bodies))

    def close(self, result: RunResult, *, keep_exact: bool = False) -> RunResult:
        """Store the verdict, delete the payloads that only a restart needed, and return the verdict as redacted."""
        exact, verdict = result.model_dump_json(), result.verdict.value
        text = self.redactor.dumped(result, exact, keep=("id", "scenario"))
        self._mask_earlier_events()
        seal = run_seal(self._store.keys, self.row, self._head, verdict, text)
        forgets = self._has_exact and not keep_exact
        with self._store.engine.begin() if forgets else one_statement(self._store.engine) as db:
            if not db.execute(RELEASE, {**self._ours, "verdict": verdict, "result": text, "seal": seal}).rowcount:
                raise Fenced(str(self.run))
            if forgets:
                db.execute(FORGET, {"e": self.run.evaluation, "n": self.run.number})
        return result if text == exact else RunResult.model_validate_json(text)
