"""This module holds `Store`, which keeps evaluations, their runs and their immutable documents."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from pydantic import BaseModel, ValidationError
from sqlalchemy import ColumnElement, Connection, Engine, Insert, Row, bindparam, func, select, tuple_, update
from sqlalchemy.sql.compiler import SQLCompiler

from ...common.errors import NotFound, WrongKey
from ...common.inputs.declared import NeededForRollback
from ...common.logs import log_event
from ..findings import Code, Level
from ..verdicts import NOT_FINISHED, RunResult, Verdict
from . import audit_log
from . import tables as t
from .database import connect, connect_to_project, insert_new, one_statement, schemas_of
from .keyring import check_unchanged, open_keys
from .leases import EXPIRY

D = TypeVar("D", bound=BaseModel)
PAGE = 200
DEFAULT_PROJECT = "default"


class RunId(NamedTuple):
    """The name of a run, which is written `EVALUATION/NUMBER`."""

    evaluation: str
    number: int

    def __str__(self) -> str:
        return f"{self.evaluation}/{self.number}"

    @classmethod
    def parse(cls, name: str) -> "RunId":
        evaluation, _, number = name.rpartition("/")
        if not (number.isascii() and number.isdecimal() and len(number) < 10):
            raise NotFound(f"{name!r} names no run; a run is EVALUATION/NUMBER")
        return cls(evaluation, int(number))


class EvaluationState(StrEnum):
    """Whether an evaluation is running, paused or over, and how it ended."""

    RUNNING = "running"
    PAUSED = "paused"
    CAPPED = "capped"
    CANCELLED = "cancelled"
    FINISHED = "finished"


@dataclass(frozen=True)
class StoredEvaluation:
    """An evaluation's row in the database, with its state and what it has spent."""

    id: str
    plan: str
    queue: str
    created: float
    state: str
    reason: str | None = None
    finished: float | None = None
    model_calls: int = 0
    tokens: int = 0
    cost: float = 0.0
    """The calls, tokens and cost are what counts against the caps: all that is spent, and all that is reserved."""
    seconds: float = 0.0
    ticked: float = 0.0
    not_before: float = 0.0
    attended: float = 0.0
    seal: str | None = None
    holder: str | None = None
    reserving: float = 0.0
    """When a shared worker last had a model request in flight."""
    raised_caps: str | None = None
    first_finished: float | None = None
    """When it finished before a retry opened it again, or when the runs that it judges again had finished."""
    retries: int = 0
    """How often `retry` has opened it again."""
    reserved_calls: int = 0
    """The requests that have had no whole answer. They are in flight, or were cut off and may have been billed."""
    reserved_tokens: int = 0
    reserved_cost: float = 0.0

    @property
    def stopped(self) -> bool:
        """Whether it paused itself, for a trouble that `reason` names."""
        return self.state == EvaluationState.PAUSED and self.reason is not None

    @property
    def workflow_id(self) -> str:
        return f"seatrial/{self.id}/{self.plan[:8]}"


class Assignment(NamedTuple):
    """A run that is planned: its scenario, the digest of that scenario's document, and its trial number."""

    scenario: str
    document: str
    trial: int


RUN = select(t.runs).where(t.runs.c.evaluation == bindparam("e"), t.runs.c.number == bindparam("n"))
EVALUATION = select(t.evaluations).where(t.evaluations.c.id == bindparam("e"))


class Store:
    """One project's tables, with its keys and the queries on evaluations, runs and documents.

    Each project has tables of its own, so no query can reach another project's rows.
    """

    def __init__(
        self, home: Path, project: str = DEFAULT_PROJECT, default: "Store | None" = None, *, scratch: bool = False
    ) -> None:
        home.mkdir(parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")
        self.home, self.project = home, project
        self.engine: Engine = (
            connect_to_project(default.engine, home, project) if default else connect(home, scratch=scratch)
        )
        self.keys = open_keys(self.engine, home, secrets.token_bytes(32) if default else None)
        self._compiled: dict[Insert, SQLCompiler] = {}
        self._projects, self._opening = {project: self}, threading.Lock()
        self.can_open = lru_cache(maxsize=2**17)(self._can_open)
        """Whether a document was stored under this key. The first release let two keys write to one store."""
        self._cached = lru_cache(maxsize=256)(self._document)

    def of_project(self, project: str) -> "Store":
        """Returns a project's store, and makes its tables if need be. Call it on the default project's store."""
        if project not in self._projects:
            with self._opening:
                check_unchanged(self.engine, self.keys)
                self._projects[project] = self._projects.get(project) or Store(self.home, project, self)
        return self._projects[project]

    def record(self, db: Connection, by: str | None, what: str, subject: str, reason: str | None = None) -> None:
        """Enters in the audit log who made the change in this transaction. With no `by`, Seatrial itself did."""
        if by is not None:
            action = audit_log.Action(by=by, what=what, subject=subject, reason=reason or None)
            audit_log.append(db, self.keys, self.project, action)

    @property
    def shared_queue(self) -> str:
        """Returns the workers' task queue. It is named after the key, so installations on one cluster stay apart."""
        return f"seatrial-{self.keys.sign('queue')[:8]}"

    @property
    def rollout_queue(self) -> str:
        return f"{self.shared_queue}-rollouts"

    def write(self, statement: Insert, rows: list[dict[str, Any]]) -> int:
        """Commit rows, and say how many were written. This is the hot path: it is taken at every step of every run."""
        if statement not in self._compiled:
            schemas = schemas_of(self.engine)
            self._compiled[statement] = statement.compile(
                self.engine, schema_translate_map=schemas, render_schema_translate=bool(schemas)
            )
        compiled = self._compiled[statement]
        parameters = (
            [tuple(map(row.__getitem__, compiled.positiontup)) for row in rows] if compiled.positiontup else rows
        )
        with self.engine.begin() if len(rows) > 1 else one_statement(self.engine) as db:
            return db.exec_driver_sql(compiled.string, parameters, {"preserve_rowcount": True}).rowcount

    def ping(self) -> None:
        """Raises `DatabaseError` unless the database takes a write. One whose disk is full still answers reads."""
        with self.engine.begin() as db:
            db.execute(update(t.health).values(checked=time.time()))

    def put(self, document: BaseModel) -> str:
        """Freeze a document, encrypted since worlds hold secrets, and return its digest."""
        text = document.model_dump_json(by_alias=True, exclude_unset=True)
        digest = self.keys.sign("document", text)[:32]
        check_unchanged(self.engine, self.keys)
        with self.engine.begin() as db:
            db.execute(
                insert_new(self.engine, t.documents),
                {"digest": digest, "encrypted": self.keys.encrypt(text), "created": time.time()},
            )
        return digest

    def get(self, kind: type[D], digest: str) -> D:
        return cast(D, self._cached(kind, digest))

    def _document(self, kind: type[BaseModel], digest: str) -> BaseModel:
        text = self.document_text(digest)
        return kind.from_stored(text) if issubclass(kind, NeededForRollback) else kind.model_validate_json(text)

    def can_read(self, kind: type[BaseModel], digest: str) -> bool:
        """Whether a document opens here. One that does not, such as a later release's, must hold up no other."""
        if not self.can_open(digest):
            return False
        try:
            self.get(kind, digest)
        except ValidationError:
            return False
        return True

    def document_text(self, digest: str) -> str:
        with self.engine.connect() as db:
            encrypted = db.scalar(select(t.documents.c.encrypted).where(t.documents.c.digest == digest))
        text = self.keys.decrypt(encrypted or b"")
        if self.keys.sign("document", text)[:32] != digest:
            raise WrongKey
        return text

    def create(
        self,
        evaluation: str,
        plan: str,
        queue: str,
        runs: Iterable[Assignment] = (),
        made: float | None = None,
        *,
        by: str | None = None,
        what: str = "started evaluation",
    ) -> StoredEvaluation:
        """Start an evaluation with its runs assigned, or return the one that already has this id.

        `made` is when its runs were made, if that was earlier. A gate takes the age of its evidence from that.
        """
        new = StoredEvaluation(evaluation, plan, queue, time.time(), EvaluationState.RUNNING.value, first_finished=made)
        with self.engine.begin() as db:
            if db.scalar(insert_new(self.engine, t.evaluations).returning(t.evaluations.c.id), asdict(new)):
                self._assign(db, evaluation, 1, runs)
                self.record(db, by, what, evaluation)
        return self.evaluation(evaluation)

    def assign(self, evaluation: str, first: int, runs: Iterable[Assignment]) -> None:
        with self.engine.begin() as db:
            self._assign(db, evaluation, first, runs)

    def _assign(self, db: Connection, evaluation: str, first: int, runs: Iterable[Assignment]) -> None:
        rows = (
            {"evaluation": evaluation, "number": number, "epoch": 0, **run._asdict()}
            for number, run in enumerate(runs, first)
        )
        while page := list(islice(rows, PAGE)):
            db.execute(insert_new(self.engine, t.runs), page)

    def evaluation(self, evaluation: str) -> StoredEvaluation:
        with self.engine.connect() as db:
            row = db.execute(EVALUATION, {"e": evaluation}).first()
        if row is None:
            raise NotFound(f"there is no evaluation {evaluation!r}; `seatrial status` lists them")
        return StoredEvaluation(*row)

    def has(self, evaluation: str) -> bool:
        with self.engine.connect() as db:
            return db.execute(EVALUATION, {"e": evaluation}).first() is not None

    def evaluations(self, limit: int | None = 50) -> list[StoredEvaluation]:
        """Returns the newest evaluations, and every older one that has not finished."""
        row = t.evaluations.c
        newest = select(row.id).order_by(row.created.desc()).limit(limit)
        query = select(t.evaluations).where(row.id.in_(newest) | row.finished.is_(None)).order_by(row.created.desc())
        with self.engine.connect() as db:
            found = [StoredEvaluation(*each) for each in db.execute(query)]
        return [stored for stored in found if self.can_open(stored.plan)]

    def unfinished(self, prefix: str = "", *, queue: str | None = None) -> list[str]:
        chosen = [t.evaluations.c.finished.is_(None), t.evaluations.c.id.startswith(prefix, autoescape=True)]
        if queue:
            chosen.append(t.evaluations.c.queue == queue)
        with self.engine.connect() as db:
            return list(db.scalars(select(t.evaluations.c.id).where(*chosen)))

    def move(
        self,
        evaluation: str,
        to: EvaluationState,
        *,
        start: Iterable[EvaluationState],
        reason: str | None = None,
        by: str | None = None,
    ) -> None:
        """Change an evaluation's state, if it is in one of the `start` states."""
        here = (t.evaluations.c.id == evaluation, t.evaluations.c.state.in_([phase.value for phase in start]))
        with self.engine.begin() as db:
            if not db.execute(update(t.evaluations).where(*here).values(state=to.value, reason=reason)).rowcount:
                return
            self.record(db, by, f"{'resumed' if to is EvaluationState.RUNNING else to} evaluation", evaluation, reason)
        log_event("evaluation", project=self.project, evaluation=evaluation, state=to, reason=reason)

    def mark_attended(self, evaluation: str) -> None:
        """Says that a worker which can make the evaluation's runs is alive."""
        with self.engine.begin() as db:
            db.execute(update(t.evaluations).where(t.evaluations.c.id == evaluation).values(attended=time.time()))

    def is_worked_on(self, evaluation: str) -> bool:
        return self.evaluation(evaluation).attended > time.time() - EXPIRY

    def runs_in_progress(self, evaluation: str) -> int:
        """Counts the claimed runs. A worker that was killed leaves its claims, so ask `is_worked_on` as well."""
        claimed = (t.runs.c.evaluation == evaluation, t.runs.c.holder.is_not(None))
        with self.engine.connect() as db:
            return db.scalar(select(func.count()).where(*claimed)) or 0

    def begun_runs(self, evaluation: str) -> dict[int, bool]:
        """Returns the number of each run that has begun and is not judged, with whether a worker holds it."""
        row = t.runs.c
        begun = (row.evaluation == evaluation, row.verdict.is_(None), row.epoch > 0)
        with self.engine.connect() as db:
            found = db.execute(select(row.number, row.holder).where(*begun))
            return {number: holder is not None for number, holder in found}

    def forget_claims(self, evaluation: str, number: int | None = None) -> None:
        """Says that nobody is making this run, or any of the evaluation's runs."""
        claimed = [t.runs.c.evaluation == evaluation, t.runs.c.holder.is_not(None)]
        if number is not None:
            claimed.append(t.runs.c.number == number)
        with self.engine.begin() as db:
            db.execute(update(t.runs).where(*claimed).values(holder=None))

    def documents_of(self, evaluation: str) -> list[str]:
        """Returns the documents of some hundreds of the evaluation's scenarios."""
        query = select(t.runs.c.document).where(t.runs.c.evaluation == evaluation).distinct().limit(PAGE)
        with self.engine.connect() as db:
            return list(db.scalars(query))

    def _can_open(self, document: str) -> bool:
        try:
            self.document_text(document)
        except WrongKey:
            return False
        return True

    def unjudged(self, evaluation: str, *, after: int = 0, limit: int = PAGE, without: str = "") -> list[int]:
        """`without` leaves out the scenarios whose ids hold that text."""
        pending = [t.runs.c.evaluation == evaluation, t.runs.c.number > after, t.runs.c.verdict.is_(None)]
        if without:
            pending.append(~t.runs.c.scenario.contains(without, autoescape=True))
        with self.engine.connect() as db:
            return list(db.scalars(select(t.runs.c.number).where(*pending).order_by(t.runs.c.number).limit(limit)))

    def has_scenarios_with(self, evaluation: str, text: str) -> bool:
        chosen = (t.runs.c.evaluation == evaluation, t.runs.c.scenario.contains(text, autoescape=True))
        with self.engine.connect() as db:
            return db.scalar(select(t.runs.c.number).where(*chosen).limit(1)) is not None

    def has_idle_runs(self, evaluation: str, *, besides: Collection[int], up_to: int | None) -> bool:
        """Whether some run is neither judged nor in any worker's hands."""
        row = t.runs.c
        idle = [row.evaluation == evaluation, row.verdict.is_(None), row.holder.is_(None), row.number.not_in(besides)]
        last = select(row.number).where(*idle, *([row.number <= up_to] if up_to else [])).order_by(row.number.desc())
        with self.engine.connect() as db:
            return db.scalar(last.limit(1)) is not None

    def counts(self, evaluation: str) -> Counter[str | None]:
        """Returns the number of runs for each verdict. Those under None are not yet judged."""
        query = select(t.runs.c.verdict, func.count()).where(t.runs.c.evaluation == evaluation)
        with self.engine.connect() as db:
            return Counter(dict(db.execute(query.group_by(t.runs.c.verdict)).all()))

    def run(self, run: RunId) -> Row[Any]:
        with self.engine.connect() as db:
            row = db.execute(RUN, {"e": run.evaluation, "n": run.number}).first()
        if row is None:
            raise NotFound(f"there is no run {str(run)!r}; `seatrial show {run.evaluation}` lists them")
        return row

    def runs(
        self,
        evaluation: str,
        *,
        verdicts: Collection[str] = (),
        after: int = 0,
        by_scenario: bool = False,
        scenario: str | None = None,
        mentioning: str | None = None,
    ) -> Iterator[Row[Any]]:
        """Every assigned run, a page at a time, holding no connection in between.

        `mentioning` keeps only the runs whose stored result holds that text.
        """
        where: list[ColumnElement[bool]] = []
        if after:
            where.append(t.runs.c.number > after)
        if verdicts:
            where.append(t.runs.c.verdict.in_(verdicts))
        if scenario:
            where.append(t.runs.c.scenario == scenario)
        if mentioning:
            where.append(t.runs.c.result.contains(mentioning, autoescape=True))
        order = [t.runs.c.scenario, t.runs.c.number] if by_scenario else [t.runs.c.number]
        query = first = select(t.runs).where(t.runs.c.evaluation == evaluation, *where).order_by(*order).limit(PAGE)
        while True:
            with self.engine.connect() as db:
                page = db.execute(query).all()
            yield from page
            if len(page) < PAGE:
                return
            query = first.where(tuple_(*order) > tuple(getattr(page[-1], column.name) for column in order))

    def results(self, evaluation: str, *, by_scenario: bool = False) -> Iterator[RunResult]:
        """A result for every assigned run. One that is not yet judged is indeterminate."""
        return map(result_of, self.runs(evaluation, by_scenario=by_scenario))

    def failed(self, evaluation: str) -> Iterator[RunResult]:
        return map(result_of, self.runs(evaluation, verdicts=[Verdict.FAIL.value, Verdict.ERROR.value]))


def result_of(row: Row[Any]) -> RunResult:
    if row.result:
        return RunResult.model_validate_json(row.result)
    return RunResult(
        id=str(RunId(row.evaluation, row.number)),
        scenario=row.scenario,
        trial=row.trial,
        verdict=Verdict.INDETERMINATE,
        levels=dict.fromkeys(Level, Verdict.NOT_EXERCISED) | {Level.SYSTEM: Verdict.INDETERMINATE},
        findings=(Code.NOT_RUN.found(NOT_FINISHED),),
    )
