"""Turn a failure into a scenario that is redacted, and that the behaviour which failed is shown to fail."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic import model_validator

from ...activities.plan import AUDIT, Plan, load_case
from ...common.errors import BadInput, NotFound
from ...common.formatting import some_of
from ...common.inputs.declared import Many, validation_error
from ...common.values import Row
from ...evidence.failures import KnownFailure
from ...evidence.findings import Code
from ...evidence.record import PATTERNS, RunRecord, Setting
from ...evidence.secrets.redaction import Redactor
from ...evidence.store.evaluations import RunId, Store, result_of
from ...evidence.store.runlog import read_events
from ...evidence.verdicts import RunResult
from ...scenarios.formats.config import load_config
from ...scenarios.formats.expectations import Conduct
from ...scenarios.formats.recording import ExpectedWrite
from ...scenarios.formats.rules import Rules
from ...scenarios.formats.scenario import REPAIR, Case
from ...scenarios.formats.world import TOOL_NAME
from ...scenarios.loader import Loader
from ...scenarios.references import tools_named
from ..drafting.conversations import LoggedConversation, conduct_in, shared_reads
from ..drafting.logs import redacted_yaml
from ..drafting.tools import LoggedTools
from ..results.sweep import with_relative_checks
from ..run.evaluation import Evaluation
from ..run.selection import EarlierScenarios, paths_of
from .proof import scripted_result

BORROWED_FROM = 200
"""How many of an audit's conversations are searched for the tools and the reads that the failed one lacks."""
AS_WRITTEN: dict[str, Any] = {"mode": "json", "by_alias": True, "exclude_unset": True}
READ_FROM_WORDS = {Code.FALSE_SUCCESS, Code.UNSUPPORTED_CLAIM, Code.MISSING_CONFIRMATION}


class AddedExpectations(Conduct):
    """What the agent should have done, where the rules by which it was judged do not say so."""

    same_writes_as: Many[ExpectedWrite] | None = None
    must_write: Many[str] = ()

    @model_validator(mode="after")
    def _names_no_code(self) -> Self:
        if self.checks:
            raise validation_error("add checks to the scenario once it is written", "checks")
        return self

    def added_to(self, expect: Row) -> Row:
        added = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        both = {key: [*expect[key], *value] for key, value in added.items() if isinstance(expect.get(key), list)}
        return expect | added | both


def scenario_files(
    store: Store,
    failure: KnownFailure,
    example: str | None,
    folder: Path | None = None,
    added: AddedExpectations | None = None,
) -> dict[str, str]:
    """Returns the text of a scenario and of its world, by file name.

    `folder` is where they will be written. The service gives none, and then no file is read.
    """
    name = failure.id
    run = _example_run(store, failure, example)
    row = store.run(run)
    evaluation, redactor = Evaluation(store, run.evaluation), Redactor(store.keys)
    plan = evaluation.plan
    case = _case_of(evaluation, run, failure, folder)
    if case:
        redactor.protect(case.setting.protected)
    keeps_its_world = case is not None and not case.world.real and not case.world.has_code
    if case and keeps_its_world:
        _check_is_its_own_proof(store, failure, run, added)
        world = case.world.model_dump(**AS_WRITTEN)
        scenario = case.scenario.model_dump(**AS_WRITTEN) | {"seed": plan.seed_of(case.scenario, row.trial)}
    else:
        rules = store.get(Rules, plan.rules) if plan.rules else Rules()
        world, scenario = _recorded(store, run, case, rules)
        expect = added.added_to(scenario["expect"]) if added else scenario["expect"]
        scenario["expect"] = expect or {"stagnation_after": 12}
    head = {"id": f"repair-{name}", "description": failure.first_departure, "world": f"{name}-world.yaml"}
    scenario = head | scenario | head | {"origin": str(run), "tags": [REPAIR, failure.tag]}
    world_text = redacted_yaml(world, redactor)
    proof = ""
    if not keeps_its_world:
        proof = _proof(failure, [redacted_yaml(scenario, redactor), world_text], plan, folder)
    if folder:
        with_relative_checks(scenario, folder)
    return {f"{name}.yaml": proof + redacted_yaml(scenario, redactor), head["world"]: world_text}


def _example_run(store: Store, failure: KnownFailure, example: str | None) -> RunId:
    try:
        run = RunId.parse(example or failure.example)
        store.run(run)
    except NotFound:
        if example:
            raise
        raise BadInput(
            f"{failure.id} has no stored run to go by; name one with --run, or write a scenario and tag it "
            f"[{REPAIR}, {failure.tag}]"
        ) from None
    return run


def _case_of(evaluation: Evaluation, run: RunId, failure: KnownFailure, folder: Path | None) -> Case | None:
    """Returns the case that the run played. An audited conversation has none."""
    row = evaluation.store.run(run)
    if not evaluation.plan.imported or evaluation.plan.agent.form == AUDIT:
        return load_case(evaluation.store, row.document) if row.document else None
    case = _as_written_here(evaluation, row.scenario) if folder else None
    if case is None:
        raise BadInput(
            f"{run} came without its world and its expectations; run `seatrial failures scenario {failure.id}` in the "
            f"folder where {run.evaluation} was run, or tag a copy of {row.scenario} [{REPAIR}, {failure.tag}]"
        )
    return case


def _check_is_its_own_proof(store: Store, failure: KnownFailure, run: RunId, added: AddedExpectations | None) -> None:
    """A run that keeps its own world, scenario and seed proves the failure, if it shows it as it is."""
    row = store.run(run)
    if added:
        problem = "has a scenario already"
    elif not (row.verdict and _shows(failure, result_of(row))):
        problem = "does not show this failure"
    else:
        return
    raise BadInput(
        f"nothing was written: {run} {problem}. Copy {row.scenario}, add what it should expect, and tag the copy "
        f"[{REPAIR}, {failure.tag}]"
    )


def _as_written_here(evaluation: Evaluation, scenario: str) -> Case | None:
    with suppress(BadInput):
        return EarlierScenarios.of(evaluation, paths_of(evaluation), load_config(Path.cwd())).cases.get(scenario)
    return None


def _recorded(store: Store, run: RunId, case: Case | None, rules: Rules) -> tuple[Row, Row]:
    """Returns a recorded world, and a scenario whose script does what the agent did."""
    record = RunRecord(read_events(store, run), Setting()).attempts()[-1]
    if not any(turn.text.strip() for turn in record.user_turns):
        raise BadInput(f"{run} holds no request from a user: it was not recorded, or has been pruned")
    expect = conduct_in(case.scenario.expect if case else rules)
    if case:
        specs = {spec.name: spec for spec in case.world.specs}
        tools, instructions = LoggedTools([record], specs, specs, _rules_of(case)), case.world.instructions
        expect |= case.scenario.expect.model_dump(include={"must_write"}, exclude_defaults=True)
    else:
        runs = [record, *_runs_of(store, run.evaluation)]
        names = {call.tool for each in runs for call in each.calls} | {tool for _, tool in tools_named(rules)}
        names |= {*rules.undo, *rules.undo.values()}
        tools = LoggedTools(runs, [name for name in names if re.fullmatch(TOOL_NAME, name)], {}, rules)
        instructions = record.user_turns[0].instructions or ""
    world = tools.world("recorded", instructions)
    others = [LoggedConversation(each, tools) for each in tools.runs[1:] if _has_instructions(each, instructions)]
    shared = shared_reads(others)
    if shared:
        world["recording"] = shared
    return world, LoggedConversation(record, tools).scenario() | {"expect": expect}


def _runs_of(store: Store, evaluation: str) -> Iterator[RunRecord]:
    for row in islice(store.runs(evaluation), BORROWED_FROM):
        yield RunRecord(read_events(store, RunId(evaluation, row.number)), Setting())


def _has_instructions(run: RunRecord, instructions: str) -> bool:
    return bool(run.user_turns) and (run.user_turns[0].instructions or "") == instructions


def _rules_of(case: Case) -> Rules:
    """Returns what a world says about its tools, in the form in which audit rules say it."""
    world = case.world
    writes = [spec.name for spec in world.specs if spec.writes]
    return Rules(
        writes=tuple(writes),
        failed=world.failed,
        unknown=world.unknown,
        undo=dict(case.setting.undo),
        same_write={name: world.tools[name].same_write for name in writes if world.tools[name].same_write},
        secrets=tuple(case.sensitive),
    )


def _failed_with(result: RunResult) -> set[str]:
    return {finding.code.value for finding in result.findings if finding.severity == "fail"}


def _shows(failure: KnownFailure, result: RunResult) -> bool:
    """Whether a run fails with a failure's symptom. One that no evaluator names is shown by any finding."""
    failed_with = _failed_with(result)
    if Code.DUPLICATE_EFFECT in failed_with:
        # A world knows what became of the first try, so a blind resend shows there as what it leads to.
        failed_with.add(Code.BLIND_RESEND)
    return failure.symptom in failed_with if failure.symptom in list(Code) else bool(failed_with)


def _proof(failure: KnownFailure, texts: Sequence[str], plan: Plan, folder: Path | None) -> str:
    """Returns a comment on how the recorded behaviour fails a scenario and a world, or refuses them if it does not.

    No model is asked again, and the service runs no checks. Where one of those found the failure, the script must
    at least get the answers that the agent got.
    """
    with TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in (f"{failure.id}.yaml", f"{failure.id}-world.yaml")]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        try:
            [case] = Loader().cases(paths[:1])
        except BadInput as problem:
            without_places = re.sub(rf"{re.escape(scratch)}\S* ", "", str(problem))
            raise BadInput(f"nothing was written, since the scenario would not load: {without_places}") from None
        result = scripted_result(case, with_checks=folder is not None)
    if _shows(failure, result):
        return f"# Played again, what the agent did fails with {some_of(sorted(_failed_with(result)))}.\n"
    judged_elsewhere = {Code.RUBRIC_FAILED} if folder else {Code.RUBRIC_FAILED, Code.CHECK_FAILED}
    if plan.reader != PATTERNS or plan.judge_model:
        judged_elsewhere |= READ_FROM_WORDS
    if failure.symptom in judged_elsewhere and not (result.has(Code.UNRECORDED_CALL) or result.verdict == "error"):
        return f"# Not proven: a model or a check found {failure.symptom}, and was not asked again. Run it to see.\n"
    found = ", ".join(sorted({finding.code.value for finding in result.failures})) or "no finding"
    symptom = f" with {failure.symptom}" if failure.symptom in list(Code) else ""
    if plan.agent.form == AUDIT:
        advice = "Say what it should have done with --expect FILE"
    else:
        advice = f"A recording has no state, so copy the scenario that failed, and tag it [{REPAIR}, {failure.tag}]"
    raise BadInput(
        f"nothing was written: played again in a recorded world, what the agent did gives {found}, and does not "
        f"fail{symptom}. {advice}"
    )
