"""Find scenario files, and load them with their defaults and worlds."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from ..common.errors import BadInput
from ..common.inputs.declared import unknown_name
from ..common.inputs.documents import Document, Place, locate, read_document, read_documents
from ..common.inputs.files import read_bytes
from ..common.inputs.validation import validate
from ..common.values import Row
from .checks import with_checks_found
from .datasets import dataset_rows, names_a_row, scenario_of
from .formats.rules import Rules
from .formats.scenario import Case, Scenario
from .formats.world import World
from .references import Problem, pattern_problems, scenario_problems, world_problems
from .simulation.reference_calls import with_reference_state
from .world_files import completed_world, state_as_rows, with_state

BUNDLED = Path(__file__).parent / "bundled"
SUFFIXES = (".yaml", ".yml", ".json")
SCENARIO_KEYS = {"request", "script", "extends", "world"}
Source = str | Path | Row | Scenario
"""A file, a folder or a bundled suite, or a scenario as an object."""
NOT_INHERITED = ("id", "description", "extends")
MOST_PROBLEMS = 30
OBJECTS = Path("<objects>")
"""Stands for the file of scenarios that are given as objects. Their paths start from the working directory."""
SKIPPED_FOLDERS = ("node_modules", "venv", "site-packages")


def bundled_suites() -> dict[str, Path]:
    """Returns the bundled suites' files by name.

    For example, `support-desk` is that world's release suite, and `support-desk-self-test` is its self-tests.
    """
    suites = (path for path in sorted(BUNDLED.glob("*/*.yaml")) if path.stem in ("release", "self-test"))
    return {f"{path.parent.name}-{path.stem}".removesuffix("-release"): path for path in suites}


def resolve(name: str | Path) -> Path:
    if Path(name).exists():
        return Path(name)
    suites = bundled_suites()
    if str(name) in suites:
        return suites[str(name)]
    beside = [str(path) for path in Path(name).parent.glob("*") if path.is_dir() or path.suffix in SUFFIXES]
    raise BadInput(f"{name}: {unknown_name('file, folder or bundled suite', str(name), [*suites, *beside])}")


def files_in(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in SKIPPED_FOLDERS)
        yield from (Path(parent, n) for n in sorted(names) if n[0] != "." and n.lower().endswith(tuple(suffixes)))


def is_scenario(document: Document) -> bool:
    """Returns whether a document's keys look like a scenario's.

    The test is generous, so that a scenario with a misspelt key is reported and not passed over.
    """
    keys = {key.lower() for key in document.value} if isinstance(document.value, dict) else set()
    if "expect" in keys or "world" in keys or "extends" in keys:
        return bool(keys & {"id", *SCENARIO_KEYS})
    # Transcripts and results have a `request` too.
    return bool(keys & SCENARIO_KEYS) and not keys & {"verdict", "messages", "response"}


@dataclass
class Loader:
    """A reader of scenario and world files, which caches what it has read and collects warnings."""

    warnings: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)
    """Where each scenario is written."""
    _documents: dict[Path, list[Document]] = field(default_factory=dict)
    _extended: dict[Path, bool] = field(default_factory=dict)
    _worlds: dict[Path, World | BadInput] = field(default_factory=dict)
    _sources: dict[str, list[Document]] = field(default_factory=dict)

    def cases(self, sources: Iterable[Source], select: Callable[[list[Case]], list[Case]] = list) -> list[Case]:
        """Loads scenarios. Raises one `BadInput` that lists the problems of every file.

        Reference calls are made only for the cases that `select` keeps.
        """
        problems: list[str] = []
        documents = list(self._scenario_documents(sources, problems))
        cases, complete = [], []
        for document in documents:
            if "id" in document.value or document.label or not self._is_extended(document, documents):
                with _collected(problems):
                    for value, written_in in self._rows(document):
                        with _collected(problems):
                            cases.append(self._case(value, written_in))
        for case in () if problems or not cases else select(cases):
            with _collected(problems):
                complete.append(self._with_reference_state(case))
        if distinct := list(dict.fromkeys(problems)):
            more = [f"and {len(distinct) - MOST_PROBLEMS:,} more"] if len(distinct) > MOST_PROBLEMS else []
            raise BadInput("\n".join([*distinct[:MOST_PROBLEMS], *more]))
        return complete

    def world(self, path: Path) -> World:
        if (key := path.resolve()) not in self._worlds:
            try:
                self._worlds[key] = self._world(read_document(path))
            except BadInput as problem:
                self._worlds[key] = problem
        if isinstance(found := self._worlds[key], BadInput):
            raise found
        return found

    def _world(self, document: Document) -> World:
        value, problems = completed_world(document)
        self._report(problems, [document])
        world = validate(World, value, [document])
        self._report(world_problems(world), [document])
        return world

    def _scenario_documents(self, sources: Iterable[Source], problems: list[str]) -> Iterator[Document]:
        for number, source in enumerate(sources, 1):
            if not isinstance(source, str | Path):
                yield _object_document(source, number)
                continue
            given = resolve(source)
            for path in files_in(given) if given.is_dir() else [given]:
                if path.resolve() in self._documents:
                    continue
                try:
                    documents = self._documents[path.resolve()] = read_documents(path)
                except BadInput as problem:
                    # JSON in a folder is often something else, such as the empty file that --json is sent to.
                    unrelated = path != given and path.suffix == ".json" and b'"expect"' not in _head(path)
                    problems += [] if unrelated else [str(problem)]
                    continue
                for document in documents:
                    if not is_scenario(document) and (place := _misplaced_scenario(document.value)):
                        advice = "a scenario must be a document of its own; put --- between several in one YAML file"
                        problems.append(f"{locate([document], place)}: {advice}")
                if any(map(is_scenario, documents)):
                    yield from (d for d in documents if isinstance(d.value, dict))

    def _is_extended(self, document: Document, given: list[Document]) -> bool:
        """Returns whether another file extends this one. If so, a file with no id holds defaults, and is no mistake."""
        if document.path not in self._extended:
            name = document.path.name
            heirs = (d for d in given if isinstance(d.value.get("extends"), str))
            beside = (path for path in document.path.parent.iterdir() if path.suffix in SUFFIXES and path.is_file())
            self._extended[document.path] = any(
                _beside(heir, heir.value["extends"]) == document.path.resolve() for heir in heirs
            ) or any(re.search(rb"extends\W+" + re.escape(name.encode()), _head(path)) for path in beside)
        return self._extended[document.path]

    def _rows(self, document: Document) -> Iterator[tuple[Any, list[Document]]]:
        """Yields a document's scenario, or one for each row of its dataset, with the documents that it is from."""
        value, sources = self._inherited(document, ())
        self._report(_requests_cut_by_a_comment(document), sources)
        if not isinstance(value.get("dataset"), str):
            if names_a_row(value):
                raise BadInput(f"{locate(sources, ['dataset'])}: $row is used, but there is no dataset")
            yield value, sources
            return
        path = _naming("dataset", sources).path.parent / value["dataset"]
        if not path.is_file():
            raise BadInput(f"{locate(sources, ['dataset'])}: there is no dataset {path}")
        template = {"id": path.stem} | {key: item for key, item in value.items() if key != "dataset"}
        if not names_a_row(template):
            raise BadInput(f"{locate(sources, ['dataset'])}: nothing uses the dataset; write $row.NAME for a column")
        rows = dataset_rows(path, template)
        columns = {name for row in rows for name in row.cells}
        for row in rows:
            yield scenario_of(template, row, columns), [replace(document, label=row.place), *sources[1:]]

    def _case(self, value: Row, sources: list[Document]) -> Case:
        path, world = self._world_of(value, sources)
        if world and world.toolkit and isinstance(value.get("state"), dict):
            value = {**value, "state": state_as_rows(value["state"], world.toolkit.layout.shapes)}
        scenario = validate(Scenario, {**value, "world": world.name} if path is None and world else value, sources)
        if scenario.id in self.places:
            used = f"the id {scenario.id!r} is already used in {self.places[scenario.id]}"
            raise BadInput(f"{locate(sources, ['id'])}: {used}")
        self.places[scenario.id], self._sources[scenario.id] = sources[0].label or str(sources[0].path), sources
        if world is None:
            raise BadInput(f"{locate(sources, ['world'])}: there is no world file {path}")
        world_file = (path or sources[0].path).resolve()
        if scenario.expect.checks:
            expect = with_checks_found(scenario.expect, sources, [world_file.parent])
            scenario = scenario.model_copy(update={"expect": expect})
        case = Case(scenario, world, str(world_file))
        self._report(scenario_problems(case), sources)
        return case

    def _world_of(self, value: Row, sources: list[Document]) -> tuple[Path | None, World | None]:
        """Returns the file that a scenario names as its world, and that world. An object can hold its world itself."""
        name = value.get("world")
        if isinstance(name, dict) and sources[0].path == OBJECTS:
            return None, self._world(Document(OBJECTS, name, label=f"the world of {sources[0].label}"))
        if not isinstance(name, str):
            return None, None
        path = _naming("world", sources).path.parent / name
        found = next((each for each in (path, BUNDLED / name / "world.yaml") if each.is_file()), None)
        return (found, self.world(found)) if found else (path, None)

    def _with_reference_state(self, case: Case) -> Case:
        if case.scenario.expect.same_state_as is None:
            return case
        case, problems = with_reference_state(case)
        self._report(problems, self._sources[case.scenario.id])
        return case

    def _inherited(self, document: Document, heirs: tuple[Path, ...]) -> tuple[dict[str, Any], list[Document]]:
        value = with_state(document.value, document)
        if not isinstance(value, dict) or not isinstance(value.get("extends"), str):
            return value, [document]
        path = _beside(document, value["extends"])
        if path in heirs or not path.is_file():
            trouble = "extends itself in a circle" if path in heirs else "does not exist"
            raise BadInput(f"{locate([document], ['extends'])}: {value['extends']} {trouble}")
        base = self._documents.get(path) or read_documents(document.path.parent / value["extends"])
        if not base or not isinstance(base[0].value, dict):
            raise BadInput(f"{locate([document], ['extends'])}: {value['extends']} holds no scenario")
        defaults, sources = self._inherited(base[0], (*heirs, path))
        merged = _merged({key: item for key, item in defaults.items() if key not in NOT_INHERITED}, value)
        del merged["extends"]
        return merged, [document, *sources]

    def _report(self, problems: Iterable[Problem], sources: Sequence[Document]) -> None:
        located = [(problem.fatal, f"{locate(sources, problem.place)}: {problem.message}") for problem in problems]
        if fatal := [message for is_fatal, message in located if is_fatal]:
            raise BadInput("\n".join(fatal))
        self.warnings += [message for _, message in located if message not in self.warnings]


@contextmanager
def _collected(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except BadInput as problem:
        problems.append(str(problem))


def _object_document(scenario: Row | Scenario, number: int) -> Document:
    if isinstance(scenario, Scenario):
        scenario = scenario.model_dump(by_alias=True, exclude_unset=True)
    if not isinstance(scenario, dict):
        raise BadInput(f"scenario {number} is neither a path, a dictionary nor a Scenario")
    return Document(OBJECTS, scenario, label=f"scenario {scenario.get('id', number)!r}")


def _naming(key: str, sources: Sequence[Document]) -> Document:
    return next(source for source in sources if key in source.value)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**20)


def _beside(document: Document, name: str) -> Path:
    return (document.path.parent / name).resolve()


def _merged(defaults: Any, own: Any) -> Any:
    """Returns a value merged over its defaults. Mappings merge by key, anything else replaces, and null removes."""
    if not (isinstance(defaults, dict) and isinstance(own, dict)):
        return own
    merged = {**defaults, **{key: _merged(defaults.get(key), item) for key, item in own.items()}}
    return {key: item for key, item in merged.items() if not (item is None and key in defaults and key in own)}


def _requests_cut_by_a_comment(document: Document) -> Iterator[Problem]:
    """Warns of each request that YAML cut short at ` #`, as it does `Refund order #12`."""
    is_yaml = document.path.suffix != ".json" and not document.label
    if not is_yaml or "request" not in document.value or b" #" not in read_bytes(document.path):
        return
    node = document.find(["request"])[2]
    lines = read_bytes(document.path).decode(errors="replace").splitlines()
    for i, turn in enumerate(node.value if isinstance(node, yaml.SequenceNode) else [node]):
        if not isinstance(turn, yaml.ScalarNode) or turn.style or turn.end_mark.line >= len(lines):
            continue
        if lines[turn.end_mark.line][turn.end_mark.column :].startswith(" #"):
            yield Problem(["request", i], "' #' starts a comment and cut this request short; put it in quotes", False)


def load_rules(name: Path | None) -> Rules:
    """Loads audit rules from a file, or the bundled ones of that name."""
    if name is None:
        return Rules()
    bundled = BUNDLED / "rules" / f"{name}.yaml"
    document = read_document(name if name.exists() or not bundled.is_file() else bundled)
    rules = validate(Rules, document.value, [document])
    if problems := [f"{locate([document], ('expect', *p.place))}: {p.message}" for p in pattern_problems(rules)]:
        raise BadInput("\n".join(problems))
    return with_checks_found(rules, [document]) if rules.checks else rules


def _misplaced_scenario(value: Any, place: tuple[str | int, ...] = ()) -> Place | None:
    """Returns the place of a scenario that stands inside a list or under a key, where it would never be run."""
    if len(place) >= 3 or not isinstance(value, dict | list):
        return None
    inside = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in islice(inside, 100):
        if isinstance(item, dict) and "expect" in item and item.keys() & {"id", *SCENARIO_KEYS}:
            return (*place, key)
        if found := _misplaced_scenario(item, (*place, key)):
            return found
    return None
