"""The kinds of file that users write: how each is told from the others, checked, and described for editors."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from seatrial.api.check import checked_cases
from seatrial.evaluators.figures import span
from seatrial.gateway.declared import Declared, unknown
from seatrial.scenarios import config
from seatrial.scenarios.files import BadInput, load, read_documents
from seatrial.scenarios.load import Load
from seatrial.scenarios.loader import Loader, files_in, is_scenario, resolve
from seatrial.scenarios.profile import Profile
from seatrial.scenarios.rollout import Rollout
from seatrial.scenarios.rules import Rules
from seatrial.scenarios.scenario import Scenario
from seatrial.scenarios.workflow_contract import WorkflowContract
from seatrial.scenarios.world import World


def _profile(path: Path) -> Iterable[str]:
    from seatrial.api import release

    return list(release.evidence_needed(release.load_profile(path)))


def _rollout(path: Path) -> Iterable[str]:
    from seatrial.evaluators.rollout.simulation import traffic_needed

    return list(traffic_needed(load(Rollout, path)))


def _load(path: Path) -> Iterable[str]:
    from seatrial.api.load import arrival_times, load_cases

    test, _ = load_cases(path)
    replayed = [f"{len(arrival_times(path.parent / test.replay)):,} arrivals to replay"] if test.replay else []
    return [f"it takes up to {span(sum(test.warm_up + (stage.duration or 0) for stage in test.planned))}", *replayed]


class Format(NamedTuple):
    model: type[BaseModel]
    keys: set[str]
    """Any of these marks a file as one of its kind."""
    advise: Callable[[Path], Iterable[str]] | None = None
    """Loads a file where its model alone cannot check it, and says what it needs."""


FORMATS = {
    "scenario": Format(Scenario, set()),
    "world": Format(World, {"tools"}),
    "profile": Format(Profile, {"gates"}, _profile),
    "rollout": Format(Rollout, {"candidate", "router"}, _rollout),
    "load": Format(Load, {"mix"}, _load),
    "contract": Format(WorkflowContract, {"goal", "risk"}),
    "config": Format(config.Config, {"agents", "suites", "prices", "defaults"}),
    "rules": Format(Rules, {"expect", *Rules.model_fields}),
}


@dataclass
class Checked:
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def check(paths: Sequence[str]) -> Checked:
    loader, checked, problems = Loader(), Checked(), []
    try:
        cases, checked.warnings = checked_cases(paths, loader)
        checked.counts = {"scenario": len(cases)} if cases else {}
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
    """A file that was named is checked as the kind that it most resembles. In a folder, it may be none of ours."""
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
        raise BadInput(unknown("kind of file", kind, FORMATS))
    written = FORMATS[kind].model.model_json_schema(schema_generator=AsWritten)
    if kind == "scenario":
        written.pop("required")  # anything may be inherited
    return written


class AsWritten(GenerateJsonSchema):
    """Describes the shorthands too, or an editor would mark them as errors."""

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed.get("items", {})]}

    def model_schema(self, schema: Any) -> dict[str, Any]:
        whole = super().model_schema(schema)
        short = issubclass(schema["cls"], Declared) and schema["cls"].expand("") != ""
        return {**whole, "type": ["object", "string"]} if short else whole

    def tagged_union_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}
