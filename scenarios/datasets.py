"""Makes a scenario of each row of a dataset, by filling in `$row.NAME`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import BadInput
from ..common.inputs.declared import unknown_name
from ..common.inputs.documents import read_document
from ..common.inputs.files import read_bytes, reading
from ..common.inputs.tables import read_table
from ..common.values import MISSING, Row, leaves, lookup
from .world_files import TABLES, typed_rows

CELL = re.compile(r"\$row((?:\.\w+)+)")
JSON_LINES = (".jsonl", ".ndjson")


class DatasetRow(NamedTuple):
    """One row of a dataset, with its place for messages and its number."""

    place: str
    number: int
    cells: Row


def dataset_rows(path: Path, template: Row) -> list[DatasetRow]:
    suffix = path.suffix.lower()
    if suffix in TABLES:
        read = _table(path, _columns_used(template))
    elif suffix in JSON_LINES:
        read = _lines(path)
    else:
        read = _document(path)
    rows = []
    for number, (place, cells) in enumerate(read, 1):
        if not isinstance(cells, dict):
            raise BadInput(f"{place}: a row of a dataset must be keys and values")
        named = {_column(name): cell for name, cell in cells.items()}
        if len(named) < len(cells):
            raise BadInput(f"{place}: two columns have one name, apart from letter case and spacing")
        rows.append(DatasetRow(place, number, named))
    if not rows:
        raise BadInput(f"{path}:1: the dataset has no rows")
    return rows


def scenario_of(template: Row, row: DatasetRow, columns: set[str]) -> Row:
    """Returns the scenario of a row. Unless the template's id names a column, the row's id or number is added to it."""
    scenario: Row = _filled(template, row, columns)
    if not CELL.search(str(template["id"])):
        own = row.cells.get("id")
        scenario["id"] = f"{template['id']}-{row.number if own is None else own}"
    elif "id" in scenario:
        scenario["id"] = str(scenario["id"])
    return scenario


def names_a_row(template: Row) -> bool:
    return bool(_columns_used(template))


def _columns_used(template: Row) -> set[str]:
    texts = [text for _, text in leaves(template) if isinstance(text, str)]
    return {_column(reference.split(".")[1]) for text in texts for reference in CELL.findall(text)}


def _filled(template: Any, row: DatasetRow, columns: set[str], key: str = "") -> Any:
    if isinstance(template, dict):
        filled = ((name, _filled(item, row, columns, name)) for name, item in template.items())
        return {name: item for name, item in filled if item is not MISSING}
    if isinstance(template, list):
        return [item for part in template if (item := _filled(part, row, columns, key)) is not MISSING]
    if not isinstance(template, str):
        return template
    if whole := CELL.fullmatch(template):
        # An expectation that an empty cell switched off would pass anything.
        return _cell(whole[1], row, columns, required=key not in OPTIONAL)
    return CELL.sub(lambda found: _text(_cell(found[1], row, columns, required=True)), template)


OPTIONAL = ("tags", "description", "weight", "seed", "faults", "approvals", "origin", "held_out")
"""The keys that an empty cell leaves out."""


def _cell(reference: str, row: DatasetRow, columns: set[str], *, required: bool) -> Any:
    name, _, inner = reference[1:].partition(".")
    if _column(name) not in columns:
        raise BadInput(f"{row.place.rpartition(':')[0]}: {unknown_name('column', name, columns)}")
    value = lookup(row.cells.get(_column(name)), inner)
    if value is not None and value is not MISSING:
        return value
    if required:
        raise BadInput(f"{row.place}: $row{reference} is empty; for no calls or no items, write []")
    return MISSING


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _column(name: str) -> str:
    return re.sub(r"\W+", "_", name.strip()).lower()


def _table(path: Path, used: set[str]) -> Iterator[tuple[str, Any]]:
    """A column that the scenario does not use is left as it is, whatever it holds."""
    table = read_table(path)
    needed = [(line, {name: row[name] for name in row if _column(name) in {*used, "id"}}) for line, row in table]
    for (line, row), typed in zip(table, typed_rows(path, needed), strict=True):
        unused = {name: cell for name, cell in row.items() if _column(name) not in {*used, "id"}}
        decoded = {name: _decoded(cell, f"{path}:{line}: {name}") for name, cell in typed.items()}
        yield f"{path}:{line}", unused | decoded


def _decoded(cell: Any, place: str) -> Any:
    """Reads a cell that holds a JSON list or object. Any other, such as `[urgent] help`, stays text."""
    if not isinstance(cell, str) or cell[0] not in "[{":
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    if re.match(r"""\[?\s*\{\s*["'\u201c]|\[\s*["'\u201c]""", cell):
        raise BadInput(f"{place} looks like JSON, but is not valid; JSON takes straight double quotes")
    return cell


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    with reading(path):
        lines = read_bytes(path).decode("utf-8-sig").split("\n")
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield f"{path}:{number}", json.loads(line, parse_constant=str)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path}:{number}: not valid JSON: {getattr(error, 'msg', error)}") from None


def _document(path: Path) -> Iterator[tuple[str, Any]]:
    document = read_document(path)
    if not isinstance(document.value, list):
        raise BadInput(f"{path}:1: a dataset must be a list of rows")
    for i, row in enumerate(document.value):
        yield f"{path}:{document.find([i])[1]}", row
