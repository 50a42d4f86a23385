"""Read YAML, JSON and CSV as users save them, and point at the line of whatever is wrong."""

import csv
import fcntl
import io
import json
import math
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..errors import BadInput
from ..values import is_blank
from .declared import unknown_name

M = TypeVar("M", bound=BaseModel)
Place = Sequence[str | int]
Locator = Callable[[Place], str]
"""Says where a part of a file or request stands, for a message."""

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 64
MAX_ALIASED = 1_000_000
MAX_PROBLEMS = 10
NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d+([eE][-+]?\d{1,2})?)?")
INTEGER_TAG = "tag:yaml.org,2002:int"
UNIT = re.compile(r"[(\[]?[^\d\s\"'(\[{][^\d\"]{0,20}[23]?[)\]]?")
WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
STRAYS = {
    rb"(?m)^ *\t": "indent with spaces, not tabs",
    rb"(?m)(^ *|[:-])\xc2\xa0": "a no-break space stands where a plain one is needed",
    rb"(?m)^```": "remove the Markdown fence",
}
"""Advice for stray characters that pasting brings in, which are hard to see and which YAML's errors do not name."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except (UnicodeError, yaml.reader.ReaderError):
        raise BadInput(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        near = b"\n".join(path.read_bytes().splitlines()[max(line - 2, 0) : line])
        cause = next((advice for stray, advice in STRAYS.items() if re.search(stray, near)), f"{error.problem}{began}")
        raise BadInput(f"{path}:{line}: not valid YAML: {cause}") from None
    except RecursionError:
        raise BadInput(f"{path}: nested more than {MAX_DEPTH} deep") from None
    except (csv.Error, ValueError) as error:
        raise BadInput(f"{path}: {error}") from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB")
        return path.read_bytes()


def scalar(text: str) -> Any:
    """Converts text to a number, a boolean or null where JSON would. `no`, `007` and dates stay text."""
    if match := NUMBER.fullmatch(text):
        return float(text) if match[2] else int(text)
    return WORDS.get(text.lower(), text)


@dataclass(frozen=True)
class Document:
    """One YAML or JSON document of a file, which can find the line of any of its values."""

    path: Path
    value: Any
    index: int = 0
    nodes: list[yaml.Node] = field(default_factory=list, repr=False)
    """The file's syntax trees, which are built only when a line number is needed."""
    label: str | None = None
    """What to call it where it is not simply in its file, as with a row of a dataset or an object from Python."""

    def find(self, place: Place) -> tuple[int, int, yaml.Node | None]:
        """Returns how many parts of a place are in this document, the line of the last, and its node."""
        try:
            if not self.nodes:
                self.nodes.extend(yaml.compose_all(read_bytes(self.path), yaml.CBaseLoader))
            node = self.nodes[self.index]
        except (yaml.YAMLError, IndexError, BadInput):
            return 0, 1, None
        depth, line = 0, node.start_mark.line + 1
        for part in place:
            if isinstance(node, yaml.MappingNode):
                found = next((pair for pair in node.value if pair[0].value == part), None)
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                found = (node.value[part],) * 2
            else:
                found = None
            if found:
                depth, line, node = depth + 1, found[0].start_mark.line + 1, found[1]
        return depth, line, node


def read_documents(path: Path) -> list[Document]:
    data = read_bytes(path)
    with reading(path):
        if path.suffix.lower() == ".json":
            values = [json.loads(data, parse_constant=str, object_pairs_hook=partial(_distinct, path, data))]
            check_depth(values[0])
        else:
            values = list(_Yaml(path, data).documents())
    nodes: list[yaml.Node] = []
    return [Document(path, value, i, nodes) for i, value in enumerate(values) if value is not None]


def read_document(path: Path) -> Document:
    documents = read_documents(path)
    if len(documents) != 1:
        raise BadInput(f"{path}:1: " + ("holds several documents" if documents else "the file is empty"))
    return documents[0]


def _distinct(path: Path, data: bytes, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a JSON object that gives a key twice, since only the last would count."""
    if len(distinct := dict(pairs)) < len(pairs):
        # JSON is also YAML, whose reader refuses the same key and knows its line.
        with suppress(yaml.YAMLError):
            list(_Yaml(path, data).documents())
        raise BadInput(f"{path}: {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return distinct


def check_depth(value: Any, depth: int = 0) -> None:
    """Raises `RecursionError` for a value that is nested too deep."""
    if depth > MAX_DEPTH:
        raise RecursionError
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_depth(item, depth + 1)


class _Yaml:
    """Builds plain values from libyaml's events, so that no tag runs and no scalar is guessed at."""

    def __init__(self, path: Path, data: bytes) -> None:
        self._path, self._events = path, yaml.parse(data, yaml.CBaseLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._value(next(self._events), 0)

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._problem(event, f"nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        before, self._size = self._size, self._size + 1
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _scalar(self, event: Any) -> Any:
        if event.tag == INTEGER_TAG and re.fullmatch(r"-?[0-9]+", event.value):
            return int(event.value)
        return event.value if event.style or event.tag else scalar(event.value)

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key in self._until(yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._problem(key, "a key must be text; put quotes around a value that starts with {")
            if key.value in own:
                raise self._problem(key, f"{key.value!r} is given twice")
            own[key.value] = self._value(next(self._events), depth + 1)
        merged = own.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            own = {**defaults, **own} if isinstance(defaults, dict) else own
        return own

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._problem(event, unknown_name("anchor", event.anchor, self._anchors))
        value, size = self._anchors[event.anchor]
        self._size, self._aliased = self._size + size, self._aliased + size
        if self._aliased > MAX_ALIASED:
            raise self._problem(event, f"aliases expand to more than {MAX_ALIASED:,} values")
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _problem(self, event: Any, message: str) -> BadInput:
        return BadInput(f"{self._path}:{event.start_mark.line + 1}: {message}")


class _Dumper(yaml.SafeDumper):
    """A YAML writer that repeats a value instead of writing an alias."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_int(self, data: int) -> yaml.ScalarNode:
        """Quotes a number that is so long that it would be read as text, which makes its tag show."""
        return self.represent_scalar(INTEGER_TAG, str(data), None if NUMBER.fullmatch(str(data)) else "'")


_Dumper.add_representer(int, _Dumper.represent_int)


def as_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110, default_flow_style=None)


def locate(sources: Sequence[Document], place: Place) -> str:
    """Returns the `file:line` of a place in a value that was merged from these documents, given nearest first."""
    source = max(sources, key=lambda document: document.find(place)[0])
    line = [f"{source.path}:{source.find(place)[1]}"] if source.nodes or not sources[0].label else []
    return ", in ".join([*filter(None, [sources[0].label]), *line])


def validate(kind: type[M], value: Any, sources: Sequence[Document], at: Place = ()) -> M:
    """Returns the model of a value that stands at some place in these documents, or raises `BadInput`."""
    try:
        return kind.model_validate(value)
    except ValidationError as first:
        errors = first.errors()
    # What looked like a number or a boolean is text after all where text is expected, exactly as it was typed.
    for error in errors:
        if error["type"] == "string_type" and isinstance(error["input"], int | float):
            value = _retyped(value, error, sources)
    try:
        return kind.model_validate(value)
    except ValidationError as second:
        problems = dict.fromkeys(_describe(error, sources, at) for error in second.errors()[:MAX_PROBLEMS])
        raise BadInput("\n".join(problems)) from None


def load(kind: type[M], path: Path) -> M:
    document = read_document(path)
    return validate(kind, document.value, [document])


def _retyped(value: Any, error: ErrorDetails, sources: Sequence[Document]) -> Any:
    node = max((source.find(error["loc"]) for source in sources), key=lambda found: found[0])[2]
    text = node.value if isinstance(node, yaml.ScalarNode) else json.dumps(error["input"])

    def replaced(inside: Any, place: Place) -> Any:
        if not place or not isinstance(inside, dict | list):
            return text if inside == error["input"] else inside
        if isinstance(inside, dict) and place[0] in inside:
            return {**inside, place[0]: replaced(inside[place[0]], place[1:])}
        if isinstance(inside, list) and isinstance(place[0], int):
            return [replaced(item, place[1:]) if i == place[0] else item for i, item in enumerate(inside)]
        return replaced(inside, place[1:])

    return replaced(value, error["loc"])


SHAPES = {"tuple_type": "a list", "list_type": "a list", "dict_type": "keys and values", "string_type": "text"}


def _describe(error: ErrorDetails, sources: Sequence[Document], at: Place) -> str:
    context = error.get("ctx", {})
    place = (*at, *error["loc"], *context.get("at", ()))
    name = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "the file")
    if error["type"] == "mistake":
        message = context["message"]
    elif error["type"] == "missing":
        message = f"{name!r} is missing"
    elif error["type"] in ("enum", "literal_error"):
        message = unknown_name(name, str(error["input"]), re.findall(r"'([^']*)'", context["expected"]))
    elif shape := SHAPES.get(error["type"].replace("model_type", "dict_type")):
        hint = "; put quotes around text that holds ': '" if shape == "text" and error["input"] else ""
        message = f"{name} must be {shape}{hint}"
    else:
        message = f"{name}: {error['msg'].removeprefix('Value error, ')}"
    return f"{locate(sources, place)}: {message}"


def read_table(path: Path) -> list[tuple[int, dict[str, str]]]:
    """A CSV file's rows with their lines. The header is the first row that is as wide as the table."""
    with reading(path):
        text = read_bytes(path).decode("utf-8-sig")
        separator = max(",;\t|", key=lambda candidate: _regularity(text, candidate))
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = [(line, row) for line, row in rows if any(row) and not row[0].lower().startswith("sep=")]
    rows = [(line, row) for line, row in rows if any(row[1:]) or not re.fullmatch(r"```\w*", row[0])]
    filled = [sum(map(bool, row)) for _, row in rows]
    start = next((i for i, count in enumerate(filled) if count > 1 or max(filled) == 1), 0)
    if not rows:
        return []
    header_line, header = rows[start]
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise BadInput(f"{path}:{header_line}: the column {min(repeated)!r} is given twice")
    for line, row in rows[start + 1 :]:
        if any(cell and (i >= len(header) or not header[i]) for i, cell in enumerate(row)):
            raise BadInput(f"{path}:{line}: a value has no column in the header on line {header_line}")
    body = [(line, row) for line, row in rows[start + 1 :] if row != header]
    if _ends_in_totals([row for _, row in body]):
        raise BadInput(f"{path}:{body[-1][0]}: this row adds up the others, and would be read as one more; delete it")
    if _starts_with_units([row for _, row in body]):
        advice = "delete it, or move it down if it is a record"
        raise BadInput(f"{path}:{body[0][0]}: this row seems to hold the units of the columns; {advice}")
    return [(line, {name: cell for name, cell in zip(header, row, strict=False) if name}) for line, row in body]


def _starts_with_units(rows: list[list[str]]) -> bool:
    """Returns whether the first row has words where the others have numbers, and does not look like a record.

    A record with a word such as `pending` has a name, and has either numbers too or that one word throughout.
    """
    words = set()
    for first, *below in zip_longest(*rows, fillvalue=""):
        if NUMBER.fullmatch(first):
            return False
        filled = [cell for cell in below if not is_blank(cell)]
        if filled and all(map(NUMBER.fullmatch, filled)) and UNIT.fullmatch(first) and not is_blank(first):
            words.add(first)
    if not words:
        return False
    unnamed = is_blank(rows[0][0]) or rows[0][0].lower().rstrip("s:") == "unit"
    bracketed = all(word.startswith(("(", "[")) and word.endswith((")", "]")) for word in words)
    return unnamed or bracketed or len(words) > 1


def _ends_in_totals(rows: list[list[str]]) -> bool:
    """Returns whether the last row sums a column, and is either called a total or has little but its numbers."""
    if len(rows) < 3:
        return False
    sums, gaps, labels = 0, 0, 0
    for *above, last in zip_longest(*rows, fillvalue=""):
        values, total = [scalar(cell) for cell in above], scalar(last)
        if total is None:
            gaps += all(above)
        elif type(total) not in (int, float):
            labels += 1
        elif all(type(value) in (int, float) for value in values):
            sums += total != 0 and math.isclose(sum(values), total)
    named = re.fullmatch(r"(grand )?(totals?|sum):?", rows[-1][0], re.IGNORECASE)
    return sums > 0 and labels <= 1 and ((gaps > 1 and sums > 1) or named is not None)


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """Returns how many of the first rows this separator splits into the same number of cells, and that number.

    Rows that it does not split are not counted.
    """
    widths = [len(row) for row in csv.reader(text.splitlines()[:50], delimiter=separator) if len(row) > 1]
    return max(((widths.count(width), width) for width in widths), default=(0, 0))


def replace_file(path: Path, text: str) -> None:
    """Replaces a file in one step, so that a program which watches it never reads half of it."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", suffix=".tmp", delete=False) as new:
        new.write(text.encode())
        os.fchmod(new.fileno(), 0o644)
    if path.exists():
        shutil.copymode(path, new.name)
    Path(new.name).replace(path)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Locks a file's folder, since the file itself is replaced. It holds between containers that share the folder."""
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a folder.
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def write_text(path: Path, pieces: Iterable[str]) -> None:
    with reading(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(pieces)
