"""Reads YAML and JSON as users save them, finds the line of any value, and writes YAML."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from ..errors import BadInput
from .declared import unknown_name
from .files import MAX_DEPTH, check_depth, read_bytes, reading

Place = Sequence[str | int]
Locator = Callable[[Place], str]
"""Says where a part of a file or request stands, for a message."""

MAX_ALIASED = 1_000_000
NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d+([eE][-+]?\d{1,2})?)?")
INTEGER_TAG = "tag:yaml.org,2002:int"
WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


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
