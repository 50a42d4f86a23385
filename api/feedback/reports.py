"""Takes a person's report of a failure, and stores the conversation in which they saw it."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, StringConstraints, ValidationError, model_validator

from ...activities.failures import enter
from ...activities.plan import AUDIT, AgentVersion, Plan, plan_of
from ...activities.plugins import log_plugins
from ...activities.run.grading.transcripts import open_transcript
from ...common.digests import canonical, digest
from ...common.errors import SHAPE_ERRORS, BadInput, Undecidable
from ...common.inputs.declared import Declared, validation_error
from ...common.inputs.files import MAX_DEPTH, check_depth, reading
from ...common.models import Frozen
from ...common.values import well_formed
from ...evaluators.feedback.descriptions import REPORTED, described_failure, redacted_words
from ...evaluators.run import judge
from ...evaluators.run.transcripts import record_of
from ...evidence.failures import REPORTED_CONVERSATION, FailureState, KnownFailure, StoredReport
from ...evidence.record import RunRecord
from ...evidence.secrets.redaction import Redactor
from ...evidence.store import failures, integrity
from ...evidence.store.audit_log import RepeatedRequest
from ...evidence.store.evaluations import RunId, Store
from ...evidence.store.register import add_entry, entries
from ...evidence.store.rollout import outcomes
from ...evidence.store.runlog import Fenced
from ...evidence.verdicts import Mode
from ...scenarios.formats.config import NamedAgent
from ...scenarios.formats.rules import Rules
from ...scenarios.loader import load_rules
from ...transcripts.files import sized_values_in
from ...transcripts.formats import FORMATS, transcripts_in
from ...transcripts.transcript import Transcript, Unreadable
from ..drafting.logs import learn_secrets
from ..drafting.rules import completed_rules
from ..run.running import IN_PROCESS

LARGEST_CONVERSATION = 4 * 2**20
TOO_LARGE = f"a report's conversation may be {LARGEST_CONVERSATION // 2**20} MB at most"
OR_AUDIT = "for one of a larger log, audit the log and name the run"
MOST_UNTRIAGED_REPORTS = 500

Sentences = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200), Field(coerce_numbers_to_str=True)]


class FailureReport(Declared):
    """A failure that a person saw."""

    model_config = ConfigDict(defer_build=False)

    summary: Sentences
    """What went wrong. Reports share a failure if their summaries differ only in numbers and ids."""
    impact: Sentences | None = None
    """Its effect on users."""
    reference: Name | None = None
    """Where to read more, such as a ticket or your own id of the conversation."""
    version: Name | None = None
    """The version of the agent that failed."""
    conversation: list[Any] | dict[str, Any] | None = None
    """The conversation or its trace, in any form that `audit` reads."""
    rules: Rules | None = None
    """Audit rules for that conversation. Their checks are left out, and no model is asked."""
    trace: Name | None = None
    """In place of `conversation`, the id of a trace that a rollout has judged."""
    run: Name | None = None
    """In place of `conversation`, a stored run."""
    by: str = Field("", max_length=200)

    @model_validator(mode="after")
    def _shows_one_conversation(self) -> Self:
        if sum(given is not None for given in (self.conversation, self.trace, self.run)) > 1:
            raise validation_error("give only one of conversation, trace and run")
        if self.rules and self.conversation is None:
            raise validation_error("rules go with a conversation", "rules")
        try:
            check_depth(self.conversation)
        except RecursionError:
            raise validation_error(f"the conversation is nested more than {MAX_DEPTH} deep") from None
        return self

    @property
    def has_expectations(self) -> bool:
        """Whether its rules do more than name tools and fields. The rest can take any time to apply."""
        stated = self.rules.model_dump(exclude_defaults=True) if self.rules else {}
        return not stated.keys() <= {"writes", "idempotency_key", "same_write", "undo", "personal", "secrets"}


class ReportReceipt(Frozen):
    """The failure under which a report was entered."""

    id: str
    title: str
    state: FailureState
    run: str | None
    """The stored run that holds its conversation."""
    repeated: bool
    """Whether the same report had been made before, so that nothing has changed."""


def report_from(words: Mapping[str, str | None], conversation: Path | None, rules: Path | None) -> FailureReport:
    """Returns the report that a command's options and files make."""
    files = {"conversation": conversation and _values_in(conversation), "rules": rules and load_rules(rules)}
    try:
        return FailureReport.model_validate(well_formed({**words}) | files)
    except ValidationError as error:
        problems = (": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
        raise BadInput("\n".join(problems)) from None


def _values_in(path: Path) -> list[Any]:
    values, size = [], 0
    for found in sized_values_in(path):
        if isinstance(found, Unreadable):
            raise BadInput(f"{found.place}: {found.problem}")
        size += found.size
        if size > LARGEST_CONVERSATION:
            raise BadInput(f"{path}: {TOO_LARGE}; {OR_AUDIT}")
        with reading(path):
            check_depth(found.value)
        values.append(well_formed(found.value))
    return values


def take_report(store: Store, report: FailureReport, by: str) -> ReportReceipt:
    """Enters a report. The same one again changes nothing, or finishes what was cut off."""
    name = store.keys.sign("report", canonical(report.model_dump(mode="json", exclude={"by"})))[:12]
    redactor = Redactor(store.keys)
    reported = None if report.conversation is None else _read(report, redactor)
    words = _words_of(report, redactor)
    failure = described_failure(REPORTED, words["summary"], f"report {name}")
    earlier = next((each for each in reports_of(store, failure.id) if each.id == name), None)
    if earlier:
        return _receipt(failures.get(store, failure.id), earlier, repeated=True)

    _require_room(store, failure)
    version = evaluated = words.get("version")
    if reported:
        run: str | None = _store_conversation(store, report, *reported, version)
    else:
        run = _stored_run(store, report)
        if run:
            version, evaluated = _version_in(store, run, version)
    enter(store, [failure.model_copy(update={"example": run or failure.example})], evaluated, version)
    if run:
        failures.change(store, failure.id, lambda known: _with_a_run_as_example(known, run))
    stored = StoredReport(id=name, at=time.time(), by=by, run=run, **words | {"version": version})
    add_entry(store, failure.id, stored, by, "reported failure")
    return _receipt(failures.get(store, failure.id), stored, repeated=False)


def reports_of(store: Store, failure: str, limit: int | None = None) -> Sequence[StoredReport]:
    """Returns a failure's reports, the latest first."""
    # A report that two requests brought at the same moment may have been stored by both.
    return list({report.id: report for report in islice(entries(store, StoredReport, failure), limit)}.values())


def _read(report: FailureReport, redactor: Redactor) -> tuple[Transcript, Rules]:
    """Returns the conversation with its rules, and lets the redactor learn what is secret in it."""
    if len(json.dumps(report.conversation, ensure_ascii=False, separators=(",", ":")).encode()) > LARGEST_CONVERSATION:
        raise BadInput(TOO_LARGE)
    values = report.conversation if isinstance(report.conversation, list) else [report.conversation]
    source = "the conversation"
    layout = report.rules.log if report.rules else None
    reads = list(islice(transcripts_in(((source, value) for value in values), source, "conversation", layout), 2))
    for read in reads:
        if isinstance(read, Unreadable):
            raise BadInput(f"{read.place}: {read.problem}")
    if not reads:
        raise BadInput(f"nothing in {source} is a message, a model's answer or a tool call; {FORMATS}")
    if len(reads) > 1:
        raise BadInput(f"a report takes one conversation, and this holds several; {OR_AUDIT}")
    [transcript] = [read for read in reads if isinstance(read, Transcript)]
    try:
        rules = completed_rules([transcript], report.rules).model_copy(update={"checks": ()})
        learn_secrets(record_of(transcript, rules), rules, redactor)
    except (*SHAPE_ERRORS, Undecidable) as error:
        raise BadInput(f"{source}: {Unreadable.because(source, error).problem}") from None
    return transcript, rules


def _words_of(report: FailureReport, redactor: Redactor) -> dict[str, str]:
    given = report.model_dump(include={"summary", "impact", "reference", "version", "trace"}, exclude_none=True)
    # One of them may show that a word in another is a secret.
    for text in given.values():
        redacted_words(text, redactor)
    return {field: redacted_words(text, redactor) for field, text in given.items()}


def _require_room(store: Store, failure: KnownFailure) -> None:
    registry = [known for known, _ in failures.listed(store)]
    untriaged = sum(known.symptom == REPORTED and known.state == "observed" for known in registry)
    if untriaged >= MOST_UNTRIAGED_REPORTS and all(known.id != failure.id for known in registry):
        raise BadInput(f"{untriaged:,} reported failures await triage, which is the limit; triage some first")


def _stored_run(store: Store, report: FailureReport) -> str | None:
    if report.run:
        run = RunId.parse(report.run)
        store.run(run)
        return str(run)
    return outcomes.run_of_trace(store, report.trace) if report.trace else None


def _version_in(store: Store, run: str, given: str | None) -> tuple[str | None, str | None]:
    """Returns the name and the identity of the version that made a run. An audit knows neither."""
    plan = plan_of(store, RunId.parse(run).evaluation)
    return (given, given) if plan.mode is Mode.RECORDED else (given or plan.agent.name, plan.agent.digest)


def _store_conversation(
    store: Store, report: FailureReport, transcript: Transcript, rules: Rules, version: str | None
) -> str:
    """Stores a conversation as an audit of its own. Reports of the same conversation share that."""
    stated = rules.model_dump(mode="json")
    identity = store.keys.sign("reported conversation", canonical([report.conversation, stated, version]))[:12]
    plan = Plan(
        agent=AgentVersion(name=version or REPORTED, declared=NamedAgent(run=AUDIT), digest=identity),
        mode=Mode.RECORDED,
        suite=digest(stated)[:12],
        evaluators=judge.VERSION,
        rules=store.put(rules),
        plugins=log_plugins(rules),
    )
    stored = store.create(REPORTED_CONVERSATION + identity, store.put(plan), IN_PROCESS)
    run = RunId(stored.id, 1)
    if stored.finished:
        return str(run)
    try:
        opened = asyncio.run(open_transcript(store, plan, run, transcript, rules))
        if opened:
            opened.close(RunRecord(opened.log.events, opened.setting))
    except Fenced:
        raise RepeatedRequest from None
    integrity.seal_evaluation(store, stored.id)
    return str(run)


def _with_a_run_as_example(failure: KnownFailure, run: str) -> KnownFailure:
    return failure if "/" in failure.example else failure.model_copy(update={"example": run})


def _receipt(failure: KnownFailure, report: StoredReport, *, repeated: bool) -> ReportReceipt:
    return ReportReceipt(id=failure.id, title=failure.title, state=failure.state, run=report.run, repeated=repeated)
