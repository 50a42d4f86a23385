"""Turn a failure into a scenario: redacted, runnable, and with its tools' results frozen."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ...activities.plan import AUDIT, load_case
from ...common.errors import BadInput, NotFound
from ...common.files import as_yaml
from ...common.values import Row, leaves
from ...evidence.events import Call, CallStatus, Event, Reply, UserTurn
from ...evidence.failures import KnownFailure
from ...evidence.redaction import Redactor
from ...evidence.store.evaluations import RunId, Store
from ...evidence.store.runlog import read_events
from ...scenarios.formats.config import load_config
from ...scenarios.formats.expectations import Conduct
from ...scenarios.formats.rules import Rules
from ...scenarios.formats.scenario import REPAIR, Case
from ..reports.sweep import with_relative_checks
from ..run.evaluation import Evaluation
from ..run.selection import EarlierScenarios, paths_of

BORROWED_FROM = 200
"""How many of its evaluation's runs are searched for a result of each tool that this run never called."""
AS_WRITTEN: dict[str, Any] = {"mode": "json", "by_alias": True, "exclude_unset": True}
TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def scenario_files(
    store: Store, failure: KnownFailure, example: str | None, folder: Path | None = None
) -> dict[str, str]:
    """Returns the text of a scenario and of its world, by file name.

    `folder` is where they will be written. The service gives none, and then no file is read.
    """
    name = failure.id
    try:
        row = store.run(run := RunId.parse(example or failure.example))
    except NotFound:
        raise BadInput(
            f"{name} has no stored run to go by; write a scenario, and tag it [{REPAIR}, {failure.tag}]"
        ) from None
    plan, redactor = (evaluation := Evaluation(store, run.evaluation)).plan, Redactor(store.keys)
    case = load_case(store, row.document) if row.document else None
    if plan.imported and plan.agent.form != AUDIT:
        case = _as_written_here(evaluation, row.scenario) if folder else None
        if case is None:
            raise BadInput(
                f"{run} came without its world and its expectations; run `seatrial failures scenario {name}` in the "
                f"folder where {run.evaluation} was run, or tag a copy of {row.scenario} [{REPAIR}, {failure.tag}]"
            )
    if case:
        redactor.protect(case.setting.protected)
    if case and not case.world.real and not case.world.has_code:
        world = case.world.model_dump(**AS_WRITTEN)
        scenario = case.scenario.model_dump(**AS_WRITTEN) | {"seed": plan.seed_of(case.scenario, row.trial)}
    else:
        expect = case.scenario.expect if case else store.get(Rules, plan.rules) if plan.rules else Rules()
        world, scenario = _frozen(store, run, case, expect)
    if folder:
        with_relative_checks(scenario, folder)
    head = {"id": f"repair-{name}", "description": failure.first_departure, "world": f"{name}-world.yaml"}
    scenario = head | scenario | head | {"origin": str(run), "tags": [REPAIR, failure.tag]}
    files = {f"{name}.yaml": scenario, head["world"]: world}
    return {file: as_yaml(json.loads(redactor.json(json.dumps(value)))) for file, value in files.items()}


def _as_written_here(evaluation: Evaluation, scenario: str) -> Case | None:
    with suppress(BadInput):
        return EarlierScenarios.of(evaluation, paths_of(evaluation), load_config(Path.cwd())).cases.get(scenario)
    return None


def _frozen(store: Store, run: RunId, case: Case | None, expect: Conduct) -> tuple[Row, Row]:
    events = read_events(store, run)
    calls = [event for event in events if isinstance(event, Call) and event.status is not CallStatus.UNKNOWN_TOOL]
    if not any(isinstance(event, UserTurn) for event in events):
        raise BadInput(f"{run} holds no request from a user: it was not recorded, or has been pruned")
    others = (
        e
        for row in islice(store.runs(run.evaluation), BORROWED_FROM)
        for e in read_events(store, RunId(run.evaluation, row.number))
    )
    known = defaultdict(list)
    for call in (*calls, *(other for other in others if isinstance(other, Call) and other.informed)):
        known[call.tool].append(call)
    conduct = expect.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=set(Conduct.model_fields))
    conduct["claims"] = [
        claim for claim in conduct.get("claims", ()) if all("call" in fact for fact in claim.get("needs", ()))
    ]
    named = {value for key, value in leaves(conduct) if key in ("tool", "tools", "before", "call", "may_repeat")}
    writes = (
        expect.writes
        if isinstance(expect, Rules)
        else [spec.name for spec in case.world.specs if spec.writes]
        if case
        else ()
    )
    tools = {
        tool: _tool(known[tool], [c for c in calls if c.tool == tool], tool in writes)
        for tool in sorted({*known, *named})
    }
    for name, tool in tools.items():
        key = expect.idempotency_key if isinstance(expect, Rules) else case and case.world.tools[name].key_argument
        if key and tool["writes"]:
            tool["idempotency_key"], tool["parameters"]["properties"][key] = f"$args.{key}", {"type": "string"}
    turns = _turns(events)
    conduct = {key: value for key, value in conduct.items() if value}
    scenario = {
        "request": [said for said, _ in turns],
        "faults": list(_faults(calls)),
        "script": [step for _, steps in turns for step in steps],
        "expect": conduct or {"stagnation_after": 12},
    }
    instructions = (
        case.world.instructions if case else next((e.instructions for e in events if isinstance(e, UserTurn)), "")
    )
    return {"name": "frozen", "instructions": instructions or "", "tools": tools}, scenario


def _tool(anywhere: Sequence[Call], here: Sequence[Call], writes: bool) -> Row:
    results = [call.receipt if call.failure else call.result for call in here if call.informed or call.committed]
    borrowed = [call.result for call in anywhere if call.informed][:1] or [{}]
    kinds = defaultdict(set)
    for name, value in (pair for call in anywhere for pair in call.args.items()):
        kinds[name].add(TYPES.get(type(value), "null"))
    properties = {name: {"type": types.pop()} if len(types) == 1 else {} for name, types in kinds.items()}
    return {
        "public": True,
        "writes": writes,
        "parameters": {"type": "object", "properties": properties},
        "replies": results or borrowed,
    }


def _faults(calls: Sequence[Call]) -> Iterator[Row]:
    """Yields a fault for each call that failed.

    A write whose fate is unknown is replayed as the dangerous case: it committed, and its reply was lost.
    """
    nth = Counter[str]()
    for call in calls:
        nth[call.tool] += 1
        if call.failure and call.raw_args is None:
            phase = "after_commit" if call.writes and call.status.may_have_taken_effect else "before_dispatch"
            effect = "timeout" if call.delivery == "timeout" else "error"
            yield {
                "tool": call.tool,
                "call": nth[call.tool],
                "phase": phase,
                "effect": effect,
                "text": call.failure.message,
            }


def _turns(events: Sequence[Event]) -> list[tuple[str, list[Row]]]:
    """Each user turn with the steps that answer it, which end in one message."""
    turns: list[tuple[str, list[Event]]] = []
    for event in events:
        if isinstance(event, UserTurn) and event.text:
            turns.append((event.text, []))
        elif turns and isinstance(event, Call | Reply):
            turns[-1][1].append(event)
    return [(said, _steps(answer)) for said, answer in turns if answer or len(turns) == 1]


def _steps(answer: Sequence[Event]) -> list[Row]:
    chosen = defaultdict(list)
    for call in (event for event in answer if isinstance(event, Call)):
        chosen[call.chosen].append(
            {"call": call.tool} | ({"args": call.args} if call.raw_args is None else {"raw_args": call.raw_args})
        )
    said = "\n".join(event.answer.text for event in answer if isinstance(event, Reply))
    return [*(calls[0] if len(calls) == 1 else {"together": calls} for calls in chosen.values()), {"say": said}]
