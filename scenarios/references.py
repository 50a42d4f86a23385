"""Check that the names in a world or scenario refer to things that exist."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..common.comparing.pattern_typos import ANYTHING, example_of, find_typos
from ..common.inputs.declared import unknown_name
from ..common.inputs.documents import Place
from ..common.values import MISSING, TEMPLATE, leaves, lookup
from ..transcripts.shapes.layout import LogLayout
from .formats.assertions import Observed, Order, Reference, StateAssertion
from .formats.expectations import Arguments, Calls, Conduct, Forbidden, RequiredRead
from .formats.faults import FaultSpec
from .formats.operations import Insert, Selecting, Update, assigned
from .formats.recording import RecordedCall
from .formats.scenario import Case
from .formats.world import MEMORY, World, WorldTool

TOOL_KEYS = {"tool", "tools", "before", "may_repeat", "allow", "deny", "from", "into", "call", "writes", "must_write"}
REGEX_TYPOS = {
    "\x08": "in double quotes \\b is a backspace; put the pattern in single quotes",
    r"^(?:\\.|\[(?:\\.|[^]\\])*]|[^\\[])*\$[\w(]": "$ is the end of the text; write \\$ for a dollar sign",
    r"^/.+/[gims]+$": "write the pattern without slashes or flags; case is ignored already",
    r"\n\Z": "the pattern ends in a line break; write it on one line, or with >- in place of >",
}
"""Advice for each typo that leaves a regular expression valid, but keeps it from matching."""


class Problem(NamedTuple):
    """A mistake at some place in a file. One that is not fatal is only a warning."""

    place: Place
    message: str
    fatal: bool = True


def world_problems(world: World) -> Iterator[Problem]:
    yield from _unknown_tools(world.policy, ("policy",), world.tools)
    for write, undoing in world.undo.items():
        yield from _known("tool", write, world.tools, ("undo", write))
        yield from _known("tool", undoing, world.tools, ("undo", write))
    yield from _recording_problems(world.recording, world)
    ruled = {name for rule in world.policy.rules for name in (*rule.allow, *rule.deny)}
    for name, tool in world.tools.items():
        place = ("tools", name)
        for at, part in _parts(tool, place):
            if isinstance(part, Selecting | Insert):
                key = type(part).model_fields["collection"].alias or ""
                yield from _known("collection", part.collection, world.state, (*at, key))
        for key in ("undo", "reconcile"):
            if other := getattr(tool, key):
                yield from _known("tool", other.call, world.tools, (*place, key))
        if tool.reconcile and tool.reconcile.call in world.kept_tools:
            yield Problem(
                (*place, "reconcile"), f"{tool.reconcile.call} is kept, so only the agent's model can call it"
            )
        if tool.mcp:
            yield from _known("server", tool.mcp.server, world.servers, (*place, "mcp"))
        yield from _argument_names(tool, place)
        if not (tool.scope or tool.public or name in ruled):
            yield Problem(place, f"every call to {name} is denied: give it a scope, a rule or public: true", False)


def scenario_problems(case: Case) -> Iterator[Problem]:
    scenario, world = case.scenario, case.world
    yield from _unknown_tools(scenario.expect, ("expect",), world.tools)
    for name in scenario.state:
        yield from _known("collection", name, world.state, ("state", name))
    yield from _recording_problems(scenario.recording, world)
    if scenario.memory and MEMORY not in world.collections:
        yield Problem(("memory",), "the world has no memory tools")
    yield from _fault_and_approval_names(case)
    for at, part in _parts(scenario.expect, ("expect",)):
        if isinstance(part, StateAssertion):
            yield from _assertion_names(part, case, at)
    yield from pattern_problems(scenario.expect, ("expect",), case)
    yield from pattern_problems(scenario.faults, ("faults",), case)
    yield from _reference_problems(case)
    if scenario.lacks("authorization") and world.real:
        yield Problem(("self_test", "without"), "authorization cannot be switched off in a world with real tools")
    yield from _script_warnings(case)


def _fault_and_approval_names(case: Case) -> Iterator[Problem]:
    scenario, world = case.scenario, case.world
    for key in ("faults", "approvals"):
        for i, item in enumerate(getattr(scenario, key)):
            if item.tool:
                yield from _known("tool", item.tool, world.tools, (key, i, "tool"))
    for i, fault in enumerate(scenario.faults):
        if fault.change:
            yield from _known("collection", fault.change.operation.collection, world.state, ("faults", i, "change"))


def _script_warnings(case: Case) -> Iterator[Problem]:
    """A script may call a made-up tool on purpose, so that is no error."""
    scenario, world = case.scenario, case.world
    for i, step in enumerate(scenario.script):
        for call in step.calls:
            if call.call not in world.tools and not scenario.self_test:
                yield Problem(("script", i), unknown_name("tool", call.call or "", world.tools), False)


def _recording_problems(recording: Iterable[RecordedCall], world: World) -> Iterator[Problem]:
    recorded = [name for name, tool in world.tools.items() if tool.recorded]
    for i, call in enumerate(recording):
        yield from _known("recorded tool", call.call, recorded, ("recording", i, "call"))


def _reference_problems(case: Case) -> Iterator[Problem]:
    """Finds the reference calls that would reach a real system, and not a clone of it."""
    world, calls = case.world, case.scenario.expect.same_state_as
    place = ("expect", "same_state_as")
    if calls is None or not world.real or (world.source and not calls):
        return
    for i, call in enumerate(calls):
        if call.call in world.kept_tools:
            yield Problem((*place, i), f"{call.call} is kept, so only the agent's model can call it; write an outcome")
            return
    if not (world.source and world.source.clone):
        advice = "give the world a source with clone: true, or write an outcome"
        yield Problem(place, f"these calls would reach real tools, and change your own data; {advice}")
        return
    for i, call in enumerate(calls):
        if call.call in world.tools and not _is_told_of_the_clone(world.tools[call.call], world):
            advice = "send it $run.database in its address or a header, or write an outcome"
            yield Problem((*place, i), f"{call.call} is not told of the clone, so it would use your own data; {advice}")


def _is_told_of_the_clone(tool: WorldTool, world: World) -> bool:
    """A program that Seatrial starts has the clone in its environment. A running service must be sent its name."""
    server = world.servers.get(tool.mcp.server) if tool.mcp else None
    service = tool.http or (server if server and server.url else None)
    if service is None or "$run." in service.model_dump_json():
        return True
    return bool(world.source and "SEATRIAL_RUN_DATABASE" in (world.source.setup or ""))


def tools_named(model: BaseModel, place: Place = ()) -> Iterator[tuple[Place, str]]:
    for at, part in _parts(model, place):
        if isinstance(part, StateAssertion | LogLayout):
            continue
        for name, field in type(part).model_fields.items():
            key, value = field.alias or name, getattr(part, name)
            if key in TOOL_KEYS and isinstance(value, str | tuple):
                for i, tool in enumerate([value] if isinstance(value, str) else value):
                    yield (*at, key, i), tool
        if isinstance(part, Conduct):
            for tool in part.tool_versions:
                yield (*at, "tool_versions", tool), tool


def _unknown_tools(model: BaseModel, place: Place, tools: Iterable[str]) -> Iterator[Problem]:
    for at, tool in tools_named(model, place):
        yield from _known("tool", tool, tools, at)


def _known(what: str, name: str, valid: Iterable[str], place: Place) -> Iterator[Problem]:
    if name not in valid:
        yield Problem(place, unknown_name(what, name, valid))


def _parts(value: Any, place: Place) -> Iterator[tuple[Place, BaseModel]]:
    """Every model within a model, with its place in the file."""
    if isinstance(value, BaseModel):
        yield place, value
        for name, field in type(value).model_fields.items():
            if name in value.model_fields_set and not isinstance(value, Observed):
                yield from _parts(getattr(value, name), (*place, field.alias or name))
    elif isinstance(value, tuple):
        for i, item in enumerate(value):
            yield from _parts(item, (*place, i))


def _argument_names(tool: WorldTool, place: Place) -> Iterator[Problem]:
    declared = tool.parameters.get("properties", {})
    if not declared and ("parameters" in tool.model_fields_set or tool.real):
        return
    for key, name in _arguments_used(tool):
        yield from _known("argument", name, declared, (*place, key))


def _arguments_used(tool: WorldTool) -> Iterator[tuple[str, str]]:
    """Yields the arguments that a tool's definition refers to, each with the key under which it does."""
    for key, value in tool.model_dump(by_alias=True, exclude_unset=True, exclude={"description", "parameters"}).items():
        texts = [text for _, text in leaves(value) if isinstance(text, str)]
        used = [
            path.split(".")[1] for text in texts for root, path in TEMPLATE.findall(text) if root == "args" and path
        ]
        yield from ((key, name) for name in (texts if key == "same_write" else used))


def _assertion_names(assertion: StateAssertion, case: Case, place: Place) -> Iterator[Problem]:
    collections = case.world.collections
    yield from _known("collection", assertion.collection, collections, (*place, assertion.verb))
    if isinstance(assertion, Reference):
        yield from _known("collection", assertion.to, collections, (*place, "to"))
    if isinstance(assertion, Order):
        yield from _known("collection", assertion.before.in_, collections, (*place, "before"))


def pattern_problems(written: Any, place: Place = (), case: Case | None = None) -> Iterator[Problem]:
    """Finds the typos in every pattern of a file. Audit rules have no case, so their names cannot be checked."""
    for at, part in _parts(written, place):
        for key, pattern, examples in _patterns(part, case):
            yield from (Problem((*at, key, *typo.place), typo.message) for typo in find_typos(pattern, examples))
        if isinstance(part, Conduct):
            yield from _subject_names(part, case, (*at, "subjects"))
            yield from _references(part, at)
            yield from _regex_typos(part, at)


def _subject_names(expect: Conduct, case: Case | None, place: Place) -> Iterator[Problem]:
    """Finds names under `subjects` that no tool takes. Where some tool may take any, only a near miss is a typo."""
    taken = [_arguments_of(tool) for tool in case.world.tools.values()] if case and expect.subjects else []
    known = [example for example, _ in taken if example]
    complete = all(is_all for _, is_all in taken)
    for typo in find_typos(dict.fromkeys(expect.subjects), known):
        if complete or typo.certain:
            yield Problem((*place, *typo.place), typo.message)


def _arguments_of(tool: WorldTool) -> tuple[dict[str, Any], bool]:
    """Returns an example of the arguments that a tool is known to take, and whether those are all of them."""
    if (example := example_of(tool.parameters)) is not ANYTHING:
        return example, True
    names = [*tool.parameters.get("properties", {}), *(name for _, name in _arguments_used(tool))]
    takes_none = not (names or tool.real or tool.is_code or tool.memory)
    return dict.fromkeys(names, ANYTHING), takes_none and tool.parameters.keys() <= {"type", "properties", "required"}


def _regex_typos(expect: Conduct, place: Place) -> Iterator[Problem]:
    """Finds regular expressions that are valid but can match nothing, where that would pass a wrong answer."""
    written: list[tuple[Place, str]] = [(("never_says", i), each) for i, each in enumerate(expect.never_says)]
    written += [
        (("claims", i, key), getattr(claim, key) or "")
        for i, claim in enumerate(expect.claims)
        for key in ("says", "denies")
    ]
    for at, pattern in written:
        yield from (Problem((*place, *at), advice) for typo, advice in REGEX_TYPOS.items() if re.search(typo, pattern))


def _patterns(part: BaseModel, case: Case | None) -> Iterator[tuple[str, Any, list[Any]]]:
    """Yields a model's patterns and field names, each under its key and with examples of what it must match."""

    def arguments(*tools: str | None) -> list[Any]:
        known = case.world.tools if case else {}
        return [example_of(tool.parameters) for name, tool in known.items() if name in tools or tools == (None,)]

    def rows(collection: str) -> list[Any]:
        return _example_rows(case, collection) if case else []

    match part:
        case Forbidden() | Arguments() | Calls() | FaultSpec():
            yield "args", part.args, arguments(part.tool)
        case Observed():
            yield "args", part.args, arguments(part.call)
        case RequiredRead():
            yield "args", part.args, arguments(*part.tool)
            yield "same", dict.fromkeys(part.same or ()), arguments(*part.before)
        case StateAssertion():
            yield from ((key, pattern, rows(collection)) for key, pattern, collection in part.patterns)
    if isinstance(part, Calls | Observed | RequiredRead):
        yield "result", part.result, []


def _references(expect: Conduct, place: Place) -> Iterator[Problem]:
    """Finds `$` references that nothing fills in. Only a claim has any: the named groups of its `says`."""
    groups = {i: re.compile(claim.says or "").groupindex for i, claim in enumerate(expect.claims)}
    for at, part in _parts(expect, ()):
        texts = (
            text for _, pattern, _ in _patterns(part, None) for _, text in leaves(pattern) if isinstance(text, str)
        )
        for root, path in (found for text in texts for found in TEMPLATE.findall(text)):
            if root == "says" and at[:1] == ("claims",):
                yield from _known("group of says", path[1:], groups[int(at[1])], (*place, *at))
            elif root != "run":
                yield Problem((*place, *at), f"${root}{path} is not filled in here; write the value itself")


def _example_rows(case: Case, collection: str) -> list[Any]:
    """Returns rows with every field that a collection can have, or none where code or a real system decides that."""
    world = case.world
    if collection not in world.state or world.open_rows:
        return []
    changes: list[tuple[Any, Any]] = [(fault.change.operation, {}) for fault in case.scenario.faults if fault.change]
    examples: list[Any] = [{"id": ""}, *world.state[collection], *case.scenario.state.get(collection, ())]
    for operation, schema in (
        *((op, tool.parameters) for tool in world.tools.values() for op in tool.operations),
        *changes,
    ):
        if operation.collection == collection and isinstance(operation, Insert | Update):
            written = (
                operation.values
                if isinstance(operation, Insert)
                else operation.set | operation.add | operation.subtract
            )
            examples.append(assigned({}, _example_value(written, {"args": example_of(schema)})))
    return examples


def _example_value(written: Any, scope: dict[str, Any]) -> Any:
    if isinstance(written, dict):
        return {key: _example_value(item, scope) for key, item in written.items()}
    if isinstance(written, list):
        return [_example_value(item, scope) for item in written]
    if isinstance(written, str) and TEMPLATE.fullmatch(written):
        return ANYTHING if (example := lookup(scope, written[1:])) is MISSING else example
    return written
