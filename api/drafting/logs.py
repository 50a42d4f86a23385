"""Drafts a suite from logs: audit rules, a recorded world, and a scenario for each conversation."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...agent.ports import ToolSpec
from ...common.digests import canonical, digest
from ...common.errors import SHAPE_ERRORS, BadInput, Undecidable
from ...common.inputs.documents import as_yaml
from ...common.values import Row, well_formed
from ...evaluators.run.transcripts import gaps_in, judge_transcript, record_of
from ...evidence.events import Call, CallStatus, event_adapter
from ...evidence.findings import Code
from ...evidence.record import RunRecord
from ...evidence.secrets.keys import Keys
from ...evidence.secrets.redaction import Redactor, protected_values
from ...evidence.verdicts import Verdict
from ...scenarios.datasets import names_a_row
from ...scenarios.formats.recording import ANY_VALUE
from ...scenarios.formats.rules import Rules
from ...scenarios.formats.world import TOOL_NAME
from ...scenarios.references import tools_named
from ...transcripts.transcript import Transcript, Unreadable
from ..results.sweep import with_relative_checks
from ..run.audit import checked_records
from .conversations import LoggedConversation, shared_reads
from .rules import completed_rules
from .tools import LoggedTools

MAX_CONVERSATIONS = 10_000
FAILED_IN_LOG, CUT_OFF_IN_LOG = "failed-in-log", "cut-off-in-log"
RULES_DRAFT = """\
# A draft. The tools that write were guessed from their names. If `failed` is set, any other result is a success.
# After an edit, draft again with: seatrial init NEW_FOLDER --rules rules.yaml --from-logs PATH...
"""


@dataclass
class DraftedSuite:
    """The files of a suite, and what its user must be told about them."""

    files: dict[Path, str] = field(default_factory=dict)
    scenarios: int = 0
    failed_in_log: int = 0
    cut_off_in_log: int = 0
    writes: Sequence[str] = ()
    ignored: list[str] = field(default_factory=list)
    """The arguments that are not compared, or not in full, each as TOOL.NAME."""
    unclear: list[str] = field(default_factory=list)
    """The writes that gave a result which shows neither success nor failure."""
    left_out: list[str] = field(default_factory=list)
    """Each conversation that gave no scenario, with the reason."""


@dataclass(frozen=True)
class Logged:
    """A transcript that can become a scenario."""

    transcript: Transcript
    run: RunRecord
    failed: bool


class NumberedMasks(Keys):
    """Numbers masks as they come, so that they tell nothing of their values and a log always gives the same files."""

    def __init__(self) -> None:
        super().__init__("")
        self._numbers: dict[tuple[object, ...], int] = {}

    def sign(self, *parts: object) -> str:
        return f"{self._numbers.setdefault(parts, len(self._numbers) + 1):08}"


def drafted_suite(paths: Sequence[Path], given: Rules | None, directory: Path) -> DraftedSuite:
    """Drafts the suite. The rules are written too, unless they were given."""
    suite, redactor = DraftedSuite(), Redactor(NumberedMasks())
    transcripts = _without_beginnings(list(_transcripts(paths, given, suite.left_out)), suite.left_out)
    rules = completed_rules(transcripts, given)
    logged = _redacted(list(_judged(transcripts, rules, suite.left_out)), rules, redactor)
    tools = _tools_of(logged, rules)

    documents: dict[Path, Row] = {}
    ignored = {f"{tool}.{name}" for tool, names in tools.ignored.items() for name in names}
    by_prompt = defaultdict(list)
    for each in logged:
        by_prompt[each.transcript.instructions].append(each)
    for number, (instructions, group) in enumerate(by_prompt.items(), 1):
        world_file = "world.yaml" if number == 1 else f"world-{number}.yaml"
        conversations = [LoggedConversation(each.run, tools) for each in group]
        world = tools.world(directory.resolve().name or "logs", instructions)
        documents[Path(world_file)] = world | {"recording": shared_reads(conversations)}
        for each, conversation in zip(group, conversations, strict=True):
            name = redactor.text(well_formed(each.transcript.name))
            scenario = _scenario(conversation, name, world_file, failed=each.failed)
            if names_a_row(scenario):
                suite.left_out.append(f"{name}: it holds the text $row, which a scenario takes for a dataset's column")
                continue
            path = _unused_path(name, each.transcript.trial, documents)
            with_relative_checks(scenario, directory / path.parent)
            documents[path] = {"id": path.stem} | scenario
            suite.scenarios += 1
            suite.failed_in_log += each.failed
            suite.cut_off_in_log += conversation.is_cut_off
            ignored.update(_arguments_left_open(scenario))

    suite.left_out = [redactor.text(well_formed(reason)) for reason in suite.left_out]
    if not suite.scenarios:
        raise BadInput("\n".join(["no conversation can become a scenario:", *suite.left_out[:10]]))
    suite.writes = rules.writes
    suite.ignored = sorted(ignored)
    suite.unclear = _unclear_writes(logged)
    if given is None:
        guessed = rules.model_dump(mode="json", exclude_unset=True)
        suite.files[Path("rules.yaml")] = RULES_DRAFT + redacted_yaml(guessed, redactor)
    suite.files |= {path: redacted_yaml(document, redactor) for path, document in documents.items()}
    return suite


def _arguments_left_open(scenario: Row) -> Iterator[str]:
    """Yields TOOL.NAME for each argument of an expected write in which any value will do."""
    for write in scenario["expect"]["same_writes_as"]:
        for name, value in write["args"].items():
            if ANY_VALUE in canonical(value):
                yield f"{write['call']}.{name}"


def _unclear_writes(logged: Sequence[Logged]) -> list[str]:
    tools = set()
    for each in logged:
        for call in each.run.calls:
            if not call.failure and call.status is CallStatus.COMMIT_UNKNOWN:
                tools.add(call.tool)
    return sorted(tools)


def redacted_yaml(value: Any, redactor: Redactor) -> str:
    return as_yaml(json.loads(redactor.json(json.dumps(well_formed(value)))))


def learn_secrets(run: RunRecord, rules: Rules, redactor: Redactor) -> None:
    """Lets a redactor mask, in any text, what a conversation shows to be secret or personal."""
    sensitive = dict.fromkeys((*rules.personal, *rules.secrets), "sensitive")
    data = [[call.args, call.result, call.failure and call.failure.message] for call in run.all(Call)]
    redactor.protect(protected_values(data, sensitive))
    for event in run.events:
        redactor.dumped(event, event.model_dump_json())


def _transcripts(paths: Sequence[Path], rules: Rules | None, left_out: list[str]) -> Iterator[Transcript]:
    for number, read in enumerate(checked_records(paths, rules.log if rules else None), 1):
        if number > MAX_CONVERSATIONS:
            raise BadInput(f"the logs hold more than the limit of {MAX_CONVERSATIONS:,} conversations; give a sample")
        if isinstance(read, Unreadable):
            left_out.append(f"{read.place}: {read.problem}")
            continue
        problem = _why_unplayable(read)
        if problem:
            left_out.append(f"{read.name}: {problem}")
        else:
            yield read


def _without_beginnings(transcripts: Sequence[Transcript], left_out: list[str]) -> list[Transcript]:
    """A log of model requests has a conversation once for each step, and only the last shows all its writes."""
    continued_in, wholes = {}, []
    for transcript in transcripts:
        so_far = ""
        for message in transcript.messages:
            continued_in[so_far] = transcript.name
            so_far = digest([so_far, message.role, message.text, [[c.name, c.arguments] for c in message.calls]])
        wholes.append(so_far)
    kept = []
    for transcript, whole in zip(transcripts, wholes, strict=True):
        if whole in continued_in:
            left_out.append(f"{transcript.name}: it is the beginning of {continued_in[whole]}")
        else:
            kept.append(transcript)
    return kept


def _why_unplayable(transcript: Transcript) -> str | None:
    if transcript.broke:
        return "its source says that the run broke"
    if not any(message.role == "user" and message.text.strip() for message in transcript.messages):
        return "it holds no request from a user"
    for gap in gaps_in(transcript):
        return gap
    for name in sorted(transcript.tool_names):
        if not re.fullmatch(TOOL_NAME, name):
            return f"a world cannot have a tool named {name!r}"
    return None


def _judged(transcripts: Sequence[Transcript], rules: Rules, left_out: list[str]) -> Iterator[Logged]:
    for transcript in transcripts:
        try:
            run = record_of(transcript, rules)
            result = judge_transcript(transcript, run, rules, transcript.name)
        except (*SHAPE_ERRORS, Undecidable) as error:
            left_out.append(f"{transcript.name}: {Unreadable.because(transcript.name, error).problem}")
        else:
            # What only warns in an audit as a false success fails a scenario.
            lied = any(finding.code is Code.FALSE_SUCCESS for finding in result.findings)
            yield Logged(transcript, run, failed=result.verdict is Verdict.FAIL or lied)


def _redacted(logged: Sequence[Logged], rules: Rules, redactor: Redactor) -> list[Logged]:
    """Masks every conversation, once all have been searched: one may show that a word in another is a secret."""
    for each in logged:
        learn_secrets(each.run, rules, redactor)

    def masked(run: RunRecord) -> RunRecord:
        texts = (redactor.dumped(event, event.model_dump_json()) for event in run.events)
        return replace(run, events=[event_adapter().validate_json(text) for text in texts])

    return [replace(each, run=masked(each.run)) for each in logged]


def _tools_of(logged: Sequence[Logged], rules: Rules) -> LoggedTools:
    """A conversation that lists its tools has no others, whatever its agent called."""
    names = {*(tool for _, tool in tools_named(rules)), *rules.undo, *rules.undo.values()}
    specs: dict[str, ToolSpec] = {}
    for each in logged:
        specs |= each.run.setting.tools or {}
        names.update(each.run.setting.tools or (call.tool for call in each.run.calls))
    return LoggedTools([each.run for each in logged], names, specs, rules)


def _scenario(conversation: LoggedConversation, name: str, world_file: str, *, failed: bool) -> Row:
    parts = conversation.scenario()
    scenario: Row = {"world": f"../{world_file}", "origin": name}
    tags = [tag for tag, applies in ((FAILED_IN_LOG, failed), (CUT_OFF_IN_LOG, conversation.is_cut_off)) if applies]
    if tags:
        scenario["tags"] = tags
    return scenario | {"request": parts.pop("request"), "expect": conversation.expectations()} | parts


def _unused_path(name: str, trial: int, taken: dict[Path, Row]) -> Path:
    stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:80] or "conversation"
    path = Path("scenarios", f"{stem}.yaml" if trial == 1 else f"{stem}.{trial}.yaml")
    while path in taken:
        trial += 1
        path = Path("scenarios", f"{stem}.{trial}.yaml")
    return path
