"""Reads a rollout's file, in which the router, the guards and the webhook may each be a name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...common.errors import BadInput
from ...common.inputs.declared import unknown_name
from ...common.inputs.documents import Locator, Place, locate, read_document
from ...common.inputs.validation import validate
from ...scenarios.formats.config import load_config
from ...scenarios.formats.production.projects import RolloutPart, parts_of, with_parts
from ...scenarios.formats.production.rollout import RolloutPolicy


def in_file(path: Path) -> Locator:
    return lambda place: locate([read_document(path)], place)


def in_request(place: Place) -> str:
    return ".".join(map(str, place))


def load_policy(path: Path, project: str) -> RolloutPolicy:
    """Takes the names from what `seatrial.yaml` gives the project."""
    document = read_document(path)
    return validate(RolloutPolicy, with_definitions(document.value, project, in_file(path)), [document])


def load_unresolved(path: Path) -> tuple[RolloutPolicy, list[RolloutPart]]:
    """Returns the policy with a placeholder for each name, and its parts as they were written."""
    document = read_document(path)
    written, parts = with_placeholders(document.value)
    return validate(RolloutPolicy, written, [document]), parts


def with_placeholders(written: Any) -> tuple[Any, list[RolloutPart]]:
    parts = list(parts_of(written)) if isinstance(written, dict) else []
    placeholders = {part.place: part.placeholder for part in parts if part.name}
    return with_parts(written, placeholders) if placeholders else written, parts


def with_definitions(written: Any, project: str, where: Locator) -> Any:
    named = [part for part in parts_of(written) if part.name] if isinstance(written, Mapping) else []
    if not named:
        return written
    known = load_config(Path.cwd()).of_project(project).definitions(Path.cwd())
    for part in (part for part in named if part.name not in known[part.kind]):
        problem = unknown_name(part.kind.removesuffix("s"), part.value, known[part.kind])
        raise BadInput(f"{where(part.place)}: {problem} (under projects.{project}.{part.kind} in seatrial.yaml)")
    return with_parts(written, {part.place: known[part.kind][part.value] for part in named})
