"""The kinds of file that users write: how each is told from the others, checked, and described for editors."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from ..common.errors import BadInput
from ..common.formatting import format_duration
from ..common.inputs.declared import Declared, unknown_name
from ..common.inputs.documents import read_documents
from ..common.inputs.validation import load
from ..scenarios.formats import config
from ..scenarios.formats.load import LoadTest
from ..scenarios.formats.production.release import ReleaseFile
from ..scenarios.formats.production.rollout import RolloutPolicy
from ..scenarios.formats.profile import Profile
from ..scenarios.formats.rules import Rules
from ..scenarios.formats.scenario import Scenario
from ..scenarios.formats.workflow_contract import WorkflowContract
from ..scenarios.formats.world import World
from ..scenarios.loader import Loader, files_in, is_scenario, load_rules, resolve
from .run.check import checked_cases, without_expectations


def _profile(path: Path) -> Iterable[str]:
    from .release import profiles

    return list(profiles.evidence_needed(profiles.load_profile(path)))


def _rollout(path: Path) -> Iterable[str]:
    from ..evaluators.rollout.proposal import proposal
    from ..evaluators.rollout.simulation import traffic_needed
    from .rollout.files import load_unresolved

    policy, _ = load_unresolved(path)
    _check_plugins(path, policy)
    return [*traffic_needed(policy), *proposal(policy)]


def _release(path: Path) -> Iterable[str]:
    from ..evaluators.rollout.proposal import proposal
    from ..evaluators.rollout.simulation import traffic_needed
    from .route.candidates import WrittenRelease

    written = WrittenRelease.load(path)
    policy = written.file.rollout.between(written.file.route, "the live version", "the candidate")
    _check_plugins(path, policy)
    return [*traffic_needed(policy), *proposal(policy)]


def _load(path: Path) -> Iterable[str]:
    from .run.load import arrival_times, load_cases

    test, _ = load_cases(path)
    replayed = [f"{len(arrival_times(path.parent / test.replay)):,} arrivals to replay"] if test.replay else []
    return [
        f"it takes up to {format_duration(sum(test.warm_up + (stage.duration or 0) for stage in test.planned))}",
        *replayed,
    ]


def _rules(path: Path) -> Iterable[str]:
    from ..activities.plugins import log_plugins

    rules = load_rules(path)
    with _blaming(path):
        log_plugins(rules)
    return ()


def _config(path: Path) -> Iterable[str]:
    from ..activities.models.reader_kinds import reader_plugins

    written = load(config.Config, path)
    with _blaming(path):
        reader_plugins(written.defaults.reader)
        for project in written.projects.values():
            for router in project.routers.values():
                router.check()
    return ()


def _check_plugins(path: Path, policy: RolloutPolicy) -> None:
    from ..activities.models.reader_kinds import reader_plugins

    with _blaming(path):
        policy.router.check()
        if policy.traces and policy.traces.models:
            reader_plugins(policy.traces.models.reader)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput as problem:
        raise BadInput(f"{path}: {problem}") from None


class Format(NamedTuple):
    """One kind of file that users write: its model, how to recognise it and any further check."""

    model: type[BaseModel]
    keys: set[str]
    """Any of these marks a file as one of its kind."""
    advise: Callable[[Path], Iterable[str]] | None = None
    """Loads a file where its model alone cannot check it, and says what it needs."""


FORMATS = {
    "scenario": Format(Scenario, set()),
    "world": Format(World, {"tools"}),
    "profile": Format(Profile, {"gates"}, _profile),
    "release": Format(ReleaseFile, {"route", "rollout"}, _release),
    "rollout": Format(RolloutPolicy, {"candidate", "router"}, _rollout),
    "load": Format(LoadTest, {"mix"}, _load),
    "contract": Format(WorkflowContract, {"goal", "risk"}),
    "config": Format(config.Config, {"agents", "suites", "prices", "defaults", "projects"}, _config),
    "rules": Format(Rules, {"expect", *Rules.model_fields}, _rules),
}


@dataclass
class Checked:
    """What `check` found: the number of valid items of each kind, warnings and advice."""

    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def check(paths: Sequence[str]) -> Checked:
    loader, checked, problems = Loader(), Checked(), []
    try:
        cases, checked.warnings = checked_cases(paths, loader)
        checked.counts = {"scenario": len(cases)} if cases else {}
        checked.advice += without_expectations(cases)
    except BadInput as problem:
        problems.append(str(problem))
    for path, kind in _other_files(paths):
        try:
            if kind == "world":
                loader.world(path)
            elif advise := FORMATS[kind].advise:
                checked.advice += [f"{path}: {line}" for line in advise(path)]
            else:
                load(FORMATS[kind].model, path)
            checked.counts[kind] = checked.counts.get(kind, 0) + 1
        except BadInput as problem:
            problems.append(str(problem))
    if problems or not checked.counts:
        raise BadInput("\n".join(dict.fromkeys(problems)) or f"there is no file of Seatrial's in {', '.join(paths)}")
    checked.warnings = list(dict.fromkeys([*checked.warnings, *loader.warnings]))
    return checked


def _other_files(paths: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Yields each file that is no scenario, with its kind.

    A file that was named is checked as the kind that it most resembles. In a folder, it may be none of ours.
    """
    for given in map(resolve, paths):
        for path in files_in(given) if given.is_dir() else [given]:
            try:
                [document] = read_documents(path)
            except (BadInput, ValueError):
                continue
            if isinstance(document.value, dict) and not is_scenario(document):
                keys = {key.lower() for key in document.value}
                marked = (kind for kind, form in FORMATS.items() if keys & form.keys)
                nearest = max(FORMATS, key=lambda kind: _resemblance(keys, FORMATS[kind].model))
                if kind := next(marked, nearest if path == given else None):
                    yield path, kind


def _resemblance(keys: set[str], model: type[BaseModel]) -> int:
    return sum(bool(difflib.get_close_matches(key, model.model_fields, 1, 0.75)) for key in keys)


def schema(kind: str) -> dict[str, Any]:
    if kind not in FORMATS:
        raise BadInput(unknown_name("kind of file", kind, FORMATS))
    written = FORMATS[kind].model.model_json_schema(schema_generator=AsWritten)
    if kind == "scenario":
        written.pop("required")  # anything may be inherited
    if kind in ("rollout", "release"):
        for named in ("RouterChoice", "Guard"):
            written["$defs"][named]["type"] = ["object", "string"]
    return written


class AsWritten(GenerateJsonSchema):
    """A JSON Schema generator that describes the shorthands too, or an editor would mark them as errors."""

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed.get("items", {})]}

    def model_schema(self, schema: Any) -> dict[str, Any]:
        whole = super().model_schema(schema)
        short = issubclass(schema["cls"], Declared) and schema["cls"].expand("") != ""
        return {**whole, "type": ["object", "string"]} if short else whole

    def tagged_union_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}
