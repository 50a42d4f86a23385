"""Labelled examples for a model judge, from CSV or JSON Lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...common.errors import BadInput
from ...common.inputs.declared import unknown_name
from ...common.inputs.tables import read_table
from ...transcripts.files import values_in
from ...transcripts.transcript import Unreadable

GOOD = ("pass", "good", "true", "yes", "1", "1.0")
BAD = ("fail", "bad", "false", "no", "0", "0.0")
HELD_OUT, TUNING = ("held_out", "held out", "holdout", "test"), ("tuning", "train", "")


@dataclass(frozen=True)
class Example:
    """One labelled text against which a model judge is checked."""

    place: str
    text: str
    label: bool
    verdict: bool | None
    """What the judge said, where the file already has that."""
    held_out: bool
    incident: str


def read_labels(path: Path) -> list[Example]:
    """Returns a file's held-out examples, or all of them if none is held out.

    No incident and no text may be both held out and tuned on. An example that is repeated counts once.
    """
    examples = [_example(place, row) for place, row in _rows(path)]
    if not examples:
        raise BadInput(f"{path}:1: there are no examples; each needs a text and a label")
    tuned_on = {example.incident for example in examples if not example.held_out} - {""}
    if leaked := next((e for e in examples if e.held_out and e.incident in tuned_on), None):
        raise BadInput(f"{leaked.place}: the incident {leaked.incident!r} has both held-out and tuning examples")
    tuning_texts = {_plain(example.text) for example in examples if not example.held_out} - {""}
    for example in examples:
        if example.held_out and _plain(example.text) in tuning_texts:
            raise BadInput(f"{example.place}: this held-out text is also among the tuning examples")
    return _once_each([example for example in examples if example.held_out] or examples)


def _once_each(examples: list[Example]) -> list[Example]:
    distinct: dict[object, Example] = {}
    for number, example in enumerate(examples):
        # A file of verdicts may have no texts, and then nothing shows that two rows are one example.
        key = (_plain(example.text), example.label, example.verdict) if example.text else number
        distinct.setdefault(key, example)
    return list(distinct.values())


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        yield from ((f"{path}:{line}", row) for line, row in read_table(path))
        return
    for found in values_in(path):
        if isinstance(found, Unreadable):
            raise BadInput(f"{found.place}: {found.problem}")
        yield found


def _example(place: str, row: Any) -> Example:
    if not isinstance(row, dict):
        raise BadInput(f"{place}: an example must be an object with a text and a label")
    cells = {name.strip().lower(): "" if value is None else str(value).strip() for name, value in row.items()}
    for needed in ("label", "verdict" if "verdict" in cells else "text"):
        if not cells.get(needed):
            raise BadInput(f"{place}: {needed!r} is missing; it has: {', '.join(filter(cells.get, cells))}")

    def among(name: str, yes: tuple[str, ...], no: tuple[str, ...]) -> bool:
        if (word := cells.get(name, "").lower()) not in (*yes, *no):
            raise BadInput(f"{place}: {unknown_name(name, word, (yes[0], no[0]))}")
        return word in yes

    verdict = among("verdict", GOOD, BAD) if "verdict" in cells else None
    held_out = among("split", HELD_OUT, TUNING)
    return Example(
        place, cells.get("text", ""), among("label", GOOD, BAD), verdict, held_out, cells.get("incident", "")
    )
