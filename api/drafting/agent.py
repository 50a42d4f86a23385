"""Drafts a world by playing one request to an agent as it is, and watching what its model is offered and does."""

import asyncio
import os
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ...agent.ports import ToolSpec
from ...common.errors import BadInput
from ...common.inputs.documents import as_yaml
from ...common.inputs.user_code import REFERENCE
from ...common.values import Row, brief, leaves
from ...evaluators.run.tool_names import looks_like_a_read
from ...evidence.events import Call, EndCause
from ...evidence.handoffs import HANDOFF
from ...evidence.prompts import PromptLog
from ...evidence.record import RunRecord, Setting
from ...evidence.state import changed, changes_from
from ...evidence.store.evaluations import RunId, Store
from ...evidence.store.runlog import read_events
from ...evidence.world_database import DATABASE_ERRORS, WorldDatabase
from ...gateway.seam.commands import is_read_only_command
from ...scenarios.formats.config import FILE, NamedAgent, load_config
from ...scenarios.formats.world import FILES, TOOL_NAME, WorldTool
from ..run import planning, running
from ..run.selection import selected

DRAFT = "# A draft, from one run of the agent. Check which tools write.\n"
SQLITE = b"SQLite format 3\0"
LINES_SHOWN = 20
CHECKPOINTS = re.compile(r"checkpoints|checkpoint_(blobs|writes)|writes|agent_(sessions|messages)")
"""The tables in which LangGraph and the OpenAI Agents SDK keep a conversation."""
NO_MODEL_CALL = (
    "no call of the agent's model came through Seatrial, so its tools cannot be seen. Its client must take its address "
    "from OPENAI_BASE_URL, ANTHROPIC_BASE_URL, GOOGLE_GEMINI_BASE_URL or AZURE_OPENAI_ENDPOINT"
)


class AgentDraft(NamedTuple):
    """The files to write, and notes on what was guessed."""

    files: dict[Path, str]
    notes: list[str]


def drafted_from_agent(agent: str, python: str | None, state: str | None, request: str, directory: Path) -> AgentDraft:
    source = _source_of(state, Path("/")) if state else None
    declared = _with_python(agent, python) if python else None
    run = _played(agent, declared, {"name": "draft", "tools": {}} | ({"source": source} if source else {}), request)
    own_records = _changed_outside_calls(run)
    tools = {spec.name: _tool(spec, run, own_records) for spec in _offered(run)}
    if not tools:
        raise BadInput("the agent offered its model no tool, so there is nothing to sweep")

    world: Row = {"name": directory.resolve().name or "agent"}
    if state:
        world["source"] = _without(_source_of(state, directory.resolve()), own_records)
        if "python" in world["source"]:
            world["source"]["holds"] = [name for name in run.initial or () if name not in own_records]
    scenario = {"id": "first", "world": "world.yaml", "request": request}
    files = {Path("world.yaml"): DRAFT + as_yaml(world | {"tools": tools}), Path("first.yaml"): as_yaml(scenario)}
    notes = list(_notes(tools, own_records, has_state=state is not None))
    if declared:
        settings = as_yaml({"agents": {agent: declared.model_dump(exclude_unset=True)}})
        if os.path.lexists(FILE) or directory.resolve() != Path.cwd():
            notes.append(f"for the agent to run in its own Python, put this into {FILE}:\n{settings}")
        else:
            files[Path(FILE)] = settings
    return AgentDraft(files, notes)


def _with_python(agent: str, python: str) -> NamedAgent:
    named = load_config(Path.cwd()).agents.get(agent) or NamedAgent(run=agent)
    try:
        return NamedAgent.model_validate(named.model_dump(exclude_unset=True) | {"python": python})
    except ValidationError:
        raise BadInput("--python goes with an agent that is run as python:... or cmd:...") from None


def _source_of(state: str, directory: Path) -> Row:
    """Returns a source for what `--state` names, with its path as seen from `directory`."""
    path = Path(state).resolve()
    written = str(path) if directory == Path("/") else os.path.relpath(path, directory)
    if path.is_dir():
        return {"folder": written, "settle": 0}
    if re.match(REFERENCE, state) and not path.exists():
        return {"python": state}
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(SQLITE)) != SQLITE:
                raise BadInput(f"{state} is no SQLite database. For other files, give their folder as --state")
        address, database = f"sqlite:///{written}", WorldDatabase.at(f"sqlite:///{path}", directory)
    elif os.environ.get(state, "").startswith("postgres"):
        address, database = f"${{{state}}}", WorldDatabase.at(os.environ[state], directory)
    else:
        raise BadInput(
            "--state takes a SQLite file, a folder, a variable with a PostgreSQL address, or MODULE:FUNCTION"
        )
    try:
        tables = database.tables()
    except DATABASE_ERRORS as error:
        raise BadInput(f"cannot read {state}: {brief(str(getattr(error, 'orig', error)), 300)}") from None
    if not tables:
        raise BadInput(f"{state} holds no table")
    return {"database": address, "clone": True, "in_place": True, "settle": 0, "collections": tables}


def _played(agent: str, declared: NamedAgent | None, world: Row, request: str) -> RunRecord:
    """Plays in a store that is thrown away, since this run is no evidence about the agent."""
    config = load_config(Path.cwd()).with_agents({agent: declared} if declared else {})
    scenario = {"id": "draft", "world": world, "request": request}
    options = {"agent": agent, "trials": 1, "sweep": "single", "tags": (), "exclude": (), "reader": "patterns"}
    with tempfile.TemporaryDirectory() as home:
        store = Store(Path(home), scratch=True)
        [template] = planning.templates_for(store, partial(selected, [scenario]), [options], config)
        if not template.plan.agent.outside:
            raise BadInput("--from-agent takes an agent of your own: python:MODULE:NAME, cmd:COMMAND or a URL")
        name = planning.create(store, template.with_plan(sweep=None), "draft", "in_process")
        asyncio.run(running.run_evaluation(store, name))
        stored, events = store.evaluation(name), read_events(store, RunId(name, 1))
        saved = Path(home, "originals")
        if saved.is_dir():
            kept = Path(tempfile.mkdtemp(prefix="seatrial-"), saved.name)
            saved.rename(kept)
            raise BadInput((stored.reason or "").replace(str(saved), str(kept)))
    if stored.stopped:
        raise BadInput(stored.reason or "")
    run = RunRecord(events, Setting())
    if run.ended is None or run.ended.cause is not EndCause.ANSWERED:
        lines = (run.ended.logs or "").splitlines() if run.ended else []
        printed = "".join(f"\n  {brief(line, 300)}" for line in lines[-LINES_SHOWN:] if line.strip())
        raise BadInput(f"the agent gave no answer: {run.ended.detail if run.ended else stored.reason}{printed}")
    if not run.steps:
        raise BadInput(NO_MODEL_CALL)
    return run


def _offered(run: RunRecord) -> list[ToolSpec]:
    """A hand-off is judged as one, and is no tool."""
    offered = {spec.name: spec for _, prompt in PromptLog().expand(run.events) for spec in prompt.tools}
    return [spec for name, spec in offered.items() if re.match(TOOL_NAME, name) and not HANDOFF.fullmatch(name)]


def _changed_outside_calls(run: RunRecord) -> set[str]:
    """Returns the tables that changed after the last call. They are the agent's own records, such as checkpoints."""
    if run.initial is None or run.final is None:
        return set()
    late = {change.collection for change in changes_from(changed(run.initial, run.changes), run.final)}
    if run.calls and run.steps[-1].seq < run.calls[-1].seq:
        # The last call's result was the answer, so what came after it cannot be told from what it did.
        late |= {
            change.collection for change in run.calls[-1].changes or () if CHECKPOINTS.fullmatch(change.collection)
        }
    return set() if late >= run.final.keys() else late - {FILES}


def _without(source: Row, collections: set[str]) -> Row:
    if "collections" not in source:
        return source
    return source | {
        "collections": {name: sql for name, sql in source["collections"].items() if name not in collections}
    }


def _tool(spec: ToolSpec, run: RunRecord, own_records: set[str]) -> Row:
    calls = [call for call in run.calls if call.tool == spec.name]
    has_written = any(change.collection not in own_records for call in calls for change in call.changes or ())
    # That a shell was used to look at files says nothing of what else it is used for.
    calls = [call for call in calls if has_written or not is_read_only_command(call.args)]
    has_only_read = bool(calls) and all(
        looks_like_a_read(call.tool, call.result) or _is_a_sub_agent(call, run) for call in calls
    )
    tool: Row = {"kept": True, "public": True, "writes": has_written or not has_only_read}
    if not calls:
        tool["guessed"] = True
    elif run.initial is not None and not (has_written or has_only_read):
        tool["elsewhere"] = True
    described = tool | {"description": spec.description, "parameters": spec.parameters}
    try:
        WorldTool.model_validate(described)
    except ValidationError:
        # Gemini's schemas, for one, are no JSON Schema.
        return tool | {"description": spec.description}
    return described


def _is_a_sub_agent(call: Call, run: RunRecord) -> bool:
    """Whether a call gave one of its arguments as a task to a model, whose calls are guarded in their own right."""
    if not any(call.chosen < other.chosen and other.seq < call.seq for other in run.calls):
        return False
    tasks = [f"\n{value.strip()}\n" for _, value in leaves(call.args) if isinstance(value, str) and value.strip()]
    during = (prompt for step, prompt in PromptLog().expand(run.events) if call.chosen < step.seq < call.seq)
    asked = (message.text for prompt in during for message in prompt.messages if message.role == "user")
    return any(task in f"\n{text}\n" for text in asked for task in tasks)


def _notes(tools: dict[str, Row], own_records: set[str], *, has_state: bool) -> Iterator[str]:
    kinds = {
        "these tools write": [name for name, tool in tools.items() if tool["writes"] and "guessed" not in tool],
        "these only read": [name for name, tool in tools.items() if not tool["writes"]],
        "these changed nothing in the state, and may write elsewhere": [n for n in tools if "elsewhere" in tools[n]],
        "these were not called, and are taken to write": [name for name, tool in tools.items() if "guessed" in tool],
        "these tables changed after the last call, and are left out": sorted(own_records),
    }
    yield from (f"{kind}: {', '.join(names)}" for kind, names in kinds.items() if names)
    if not has_state:
        yield "with no --state the tools really run, and are judged by their results alone"
