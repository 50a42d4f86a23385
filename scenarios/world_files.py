"""Fills in what a world's file leaves to other files: its instructions, its state and the tools in its code."""

import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from ..common.errors import BadInput
from ..common.inputs.documents import Document, Place, locate, read_document, scalar
from ..common.inputs.files import read_bytes, reading
from ..common.inputs.tables import read_table
from ..common.inputs.user_code import import_named
from ..common.inputs.validation import validate
from ..common.values import is_blank
from .formats.world import Shape, Toolkit
from .python_tools.functions import described, supplied_to
from .python_tools.toolkit_layout import ToolkitSurvey
from .python_tools.toolkits import loaded_toolkit
from .python_tools.workspace import as_rows
from .references import Problem
from .simulation.backends import MEMORY_PARAMETERS

TEXT_FILE = re.compile(r"[^\s]+\.(md|markdown|txt|prompt|rst|j2)", re.IGNORECASE)
TABLES = (".csv", ".tsv")
AMBIGUOUS_NUMBER = re.compile(r"-?\d{1,3}(\.\d{3})*,\d+|-?\d{1,3}(,\d{3})+\.\d+|-?\d+,\d{1,2}")
CODE = re.compile(r"^[A-Za-z\d-]+$|[A-Za-z]\d")
STATE_FILES = (*TABLES, ".json", ".yaml", ".yml")
OWN_ENVIRONMENT = "If it has an environment of its own, name that Python as its `interpreter`, or give `init` --python"


def completed_world(document: Document) -> tuple[Any, list[Problem]]:
    """Returns a world's value with all that it names filled in, and the problems of its toolkit."""
    if not isinstance(document.value, dict):
        return document.value, []
    value = _with_tools(_with_instructions(with_state(document.value, document), document), document)
    return _with_toolkit(value, document) if value.get("toolkit") is not None else (value, [])


def with_state(value: Any, document: Document) -> Any:
    """Replaces the names of state files by what they hold."""

    def loaded(item: Any, *place: str) -> Any:
        # A toolkit's state can hold plain text too.
        if not isinstance(item, str) or (place and "toolkit" in value and not item.lower().endswith(STATE_FILES)):
            return item
        path = document.path.parent / item
        if not path.is_file():
            raise BadInput(f"{locate([document], ['state', *place])}: there is no state file {path}")
        return _csv_rows(path) if path.suffix.lower() in TABLES else read_document(path).value

    if not isinstance(value, dict) or "state" not in value:
        return value
    state = loaded(value["state"])
    return {
        **value,
        "state": {name: loaded(rows, name) for name, rows in state.items()} if isinstance(state, dict) else state,
    }


def state_as_rows(state: Mapping[str, Any], shapes: Mapping[str, Shape]) -> dict[str, Any]:
    """Returns a toolkit's collections as rows. Those that are rows already, as in a saved scenario, stay so."""
    return {
        name: value if isinstance(value, list) and shapes.get(name, "list") != "list" else as_rows(value)
        for name, value in state.items()
    }


def typed_rows(path: Path, table: list[tuple[int, dict[str, str]]]) -> list[dict[str, Any]]:
    """Reads numbers and booleans in the columns that hold mostly those. Ids are always text."""
    rows = {line: _with_id_in_lower_case(row) for line, row in table}
    columns = {name for name in chain.from_iterable(rows.values()) if name != "id" and not name.lower().endswith("_id")}
    for line, row in rows.items():
        for name in columns & row.keys():
            if AMBIGUOUS_NUMBER.fullmatch(row[name]):
                raise BadInput(f"{path}:{line}: {row[name]!r} is ambiguous; write numbers like 1234.5")
    typed = set()
    for name in sorted(columns):
        cells = {line: row[name] for line, row in rows.items() if row.get(name)}
        if _is_typed(path, name, cells):
            typed.add(name)
    return [_typed_row(row, typed) for row in rows.values()]


def _with_id_in_lower_case(row: dict[str, str]) -> dict[str, str]:
    return {"id" if name.lower() == "id" else name: cell for name, cell in row.items()}


def _typed_row(row: dict[str, str], typed_columns: set[str]) -> dict[str, Any]:
    values = {}
    for name, cell in row.items():
        if name in typed_columns:
            values[name] = scalar(cell)
        else:
            values[name] = cell or None
    return values


def _is_typed(path: Path, name: str, cells: dict[int, str]) -> bool:
    """Returns whether a column holds numbers or booleans. A word among them, such as `n/a`, stays text by itself.

    Whole numbers beside `02134` or `12B` are codes, and so are text.
    """
    texts = {line: cell for line, cell in cells.items() if isinstance(scalar(cell), str)}
    values = [scalar(cell) for line, cell in cells.items() if line not in texts]
    if not texts:
        return True
    others = {line: cell for line, cell in texts.items() if not is_blank(cell)}
    if not values or len(values) < len(others):
        return False
    numbered = {line: cell for line, cell in others.items() if re.search(r"\d", cell)}
    if numbered and any(isinstance(value, float) for value in values):
        line = min(numbered)
        raise BadInput(
            f"{path}:{line}: {name} holds numbers, but {numbered[line]!r} is none; "
            "write numbers like 1234.5, or keep a column of text in a JSON file"
        )
    return not any(map(CODE.search, numbered.values()))


def _csv_rows(path: Path) -> list[dict[str, Any]]:
    return typed_rows(path, read_table(path))


def _with_instructions(value: dict[str, Any], document: Document) -> dict[str, Any]:
    name = value.get("instructions")
    if not isinstance(name, str) or not 0 < len(name := name.strip()) < 250 or not name.isprintable():
        return value
    if (path := document.path.parent / name).is_file():
        with reading(path):
            return {**value, "instructions": read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n")}
    if TEXT_FILE.fullmatch(name):
        raise BadInput(f"{locate([document], ['instructions'])}: there is no file of instructions {path}")
    return value


def _with_tools(value: dict[str, Any], document: Document) -> dict[str, Any]:
    """Fills in the parameters and descriptions that a tool's code already states."""
    if not isinstance(value.get("tools"), dict):
        return value
    tools = dict(value["tools"])
    for name, tool in tools.items():
        if isinstance(tool, dict) and str(tool.get("memory")) in MEMORY_PARAMETERS:
            tools[name] = {**tool, "parameters": MEMORY_PARAMETERS[tool["memory"]]}
        elif isinstance(tool, dict) and isinstance(tool.get("python"), str):
            try:
                function = import_named(tool["python"], str(document.path.parent.resolve()))
                declared = tool.get("parameters", {}).get("properties", ())
                tools[name] = {**described(function, supplied_to(function, declared)), **tool}
            except Exception as error:
                raise cannot_load(tool["python"], error, document, ["tools", name, "python"]) from None
    return {**value, "tools": tools}


def _with_toolkit(value: dict[str, Any], document: Document) -> tuple[dict[str, Any], list[Problem]]:
    """Adds a toolkit's methods to the tools. An entry of the same name under `tools` adds to a method's contract."""
    written = {"python": value["toolkit"]} if isinstance(value["toolkit"], str) else value["toolkit"]
    declared = validate(Toolkit, written, [document], at=("toolkit",))
    given, own = value.get("state") or {}, value.get("tools") or {}
    if not isinstance(given, dict) or not isinstance(own, dict):
        return value, []
    try:
        survey = ToolkitSurvey(loaded_toolkit(declared, str(document.path.parent.resolve())), given)
        problems, layout, state = list(survey.problems()), survey.layout, state_as_rows(survey.collections, {})
    except Exception as error:
        problem = cannot_load(declared.python, error, document, ["toolkit", "python"])
        is_a_library = isinstance(error, ModuleNotFoundError) and not declared.python.startswith(str(error.name))
        if is_a_library and not declared.interpreter:
            raise BadInput(f"{problem}. {OWN_ENVIRONMENT}") from None
        raise problem from None
    tools = dict(own)
    for name, method in survey.tools.items():
        if isinstance(contract := own.get(name) or {}, dict):
            tools[name] = {**method, "public": "scope" not in contract, **contract}
    toolkit = {**written, "layout": layout.model_dump()}
    return {**value, "state": state, "tools": tools, "toolkit": toolkit}, problems


def cannot_load(reference: str, error: BaseException, document: Document, place: Place) -> BadInput:
    why = str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
    return BadInput(f"{locate([document], place)}: cannot load {reference}: {why}")
