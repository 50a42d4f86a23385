"""Finds the slips that make a pattern match nothing, which `absent` or `forbid` would take for a pass."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Final, NamedTuple

from ..errors import Undecidable
from ..inputs.declared import unknown_name
from ..values import TEMPLATE, as_number, brief, leaves
from .order import ambiguous_date, can_be_ordered, is_before
from .patterns import OPERATORS, as_truth, is_comparison
from .times import readings

ANYTHING: Final[Any] = object()
"""Stands, in an example, for a value whose shape is not known."""
FOREIGN_COMPARISON = re.compile(
    r"\$\w+|[<>=!]+|[gl]t?e|[gl]t|n?eq|ne|(not_)?(equal(s|_to)?|in|match|contains?|exists?|like)|regexp?|any_of"
    r"|(greater|less|more|fewer)(_?than\w*)?|above|below|between|(starts|ends)_?with",
    re.IGNORECASE,
)
"""How other languages spell a comparison. Nested under a field, such a key is not taken for a field of its own."""
NEAR = 0.83
WRITTEN_COMPARISON = re.compile(r"\s*(?:[<>]=?|[!=]=)\s*\W?\d[\d.,_]*\s*")


class Slip(NamedTuple):
    """A mistake at some place within a pattern."""

    place: tuple[str, ...]
    message: str
    certain: bool = True
    """False for a field that is merely absent from the examples and like none that they have, and for a value."""


def slips(pattern: Any, examples: Sequence[Any] = (), place: tuple[str, ...] = ()) -> Iterator[Slip]:
    """Checks a pattern on its own, and against examples of the values that it is to match."""
    examples = [] if any(each is ANYTHING for each in examples) else [each for each in examples if each is not None]
    if is_comparison(pattern):
        for name, operand in pattern.items():
            if problem := _operand_problem(name, operand):
                yield Slip((*place, name), problem)
        if problem := _empty_range(pattern.get("at_least"), pattern.get("at_most")):
            yield Slip(place, problem)
        if "tolerance" in pattern and (others := pattern.keys() - {"equals", "tolerance"}):
            yield Slip(place, f"tolerance goes with equals alone, and not with {min(others)}")
        yield from slips(pattern.get("not"), examples, (*place, "not"))
    elif isinstance(pattern, dict):
        for path, part in pattern.items():
            found = _descend(examples, path, place)
            if (
                place
                and path not in OPERATORS
                and FOREIGN_COMPARISON.fullmatch(path)
                and not (isinstance(found, list) and found)
            ):
                yield Slip((*place, path), f"unknown comparison {path!r}; there are: {', '.join(OPERATORS)}")
            else:
                yield from [found] if isinstance(found, Slip) else slips(part, found, (*place, path))
    elif isinstance(pattern, list) and examples and not any(isinstance(each, list) for each in examples):
        yield Slip(place, f"a list equals only a list; for any of these values, write {{one_of: {brief(pattern)}}}")
    elif isinstance(pattern, str) and WRITTEN_COMPARISON.fullmatch(pattern) and pattern not in examples:
        yield Slip(place, f"{pattern!r} equals only that text; to compare, write it like {{at_least: 10}}")
    elif isinstance(pattern, str) and place and (meant := _misspelt_value(pattern, examples)):
        yield Slip(place, f"{place[-1]} is never {pattern!r}; did you mean {meant!r}?", certain=False)


def _empty_range(low: Any, high: Any) -> str | None:
    with suppress(Undecidable):
        if is_before(high, low):
            kind = "value" if as_number(low) is None else "number"
            return f"no {kind} is at least {brief(low)} and at most {brief(high)}"
    return None


def is_misspelling(written: str, known: str) -> bool:
    """Returns whether a name differs from another only in case and separators, or by a slip of a letter or so.

    `get_user` is no slip for `set_user`, nor `v1` for `v2`.
    """
    ours, theirs = (re.sub(r"[\W_]", "", name.casefold()) for name in (written, known))
    alike = (ours + theirs).isalpha() and ours[:2] == theirs[:2] and abs(len(ours) - len(theirs)) <= 1
    return ours == theirs or (alike and difflib.SequenceMatcher(None, ours, theirs).ratio() >= NEAR)


def _misspelt_value(written: str, examples: Sequence[Any]) -> str | None:
    """Returns the value that was meant. An empty example stands for any text, and then nothing can be told."""
    if written in examples or "" in examples or not re.fullmatch(r"[A-Za-z_ -]+", written):
        return None
    texts = dict.fromkeys(each for each in examples if isinstance(each, str))
    return next((each for each in texts if is_misspelling(written, each)), None)


def example_of(schema: Any) -> Any:
    """Returns a value with the shape that a JSON Schema describes."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind in ("string", "number", "integer", "boolean"):
        return ""
    if kind == "array":
        return [example_of(schema.get("items"))]
    open_ended = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")
    if isinstance(schema, dict) and schema.get("properties") and not any(map(schema.get, open_ended)):
        return {name: example_of(part) for name, part in schema["properties"].items()}
    return ANYTHING


def _operand_problem(name: str, operand: Any) -> str | None:
    if name == "exists" and as_truth(operand) is None:
        return f"exists takes true or false, not {brief(operand)}"
    if name == "one_of" and (operand in ([], None) or (isinstance(operand, str) and re.search("[,|]", operand))):
        return "one_of takes a list, such as [a, b]"
    if name == "not" and isinstance(operand, list) and operand:
        return f"to exclude each of these values, write {{not: {{one_of: {brief(operand)}}}}}"
    if name == "contains" and isinstance(operand, list):
        return "contains takes one item or one piece of text, and not a list"
    if name == "equals" and is_comparison(operand):
        return f"equals takes a plain value; write {brief(operand)} in its place"
    if name in ("at_least", "at_most") and len(readings(operand)) > 1:
        return ambiguous_date(operand)
    if name in ("at_least", "at_most") and not can_be_ordered(operand) and not TEMPLATE.search(str(operand)):
        return f"{name} takes a number, written like 1234.5, or a date; not {brief(operand)}"
    return None


def _descend(examples: Sequence[Any], path: str, place: tuple[str, ...]) -> list[Any] | Slip:
    """Returns the examples' values at a dotted path, or the slip that keeps the path from reaching any."""
    if whole := [each[path] for each in examples if isinstance(each, dict) and path in each]:
        return whole
    for part in path.split("."):
        examples = [each for each in examples if each is not None]
        if not examples or any(each is ANYTHING for each in examples):
            return []
        objects = [each for each in examples if isinstance(each, dict)]
        lists = [each for each in examples if isinstance(each, list)]
        if part.isdecimal() and lists:
            examples = [item for each in lists for item in each]
        elif not objects:
            holds = "a list, whose items are numbered from 0 or matched with `contains`" if lists else "a plain value"
            return Slip((*place, path), f"{path!r} can match nothing: it looks for {part!r} in {holds}")
        elif not (examples := [each[part] for each in objects if part in each]):
            names = {name for each in objects for name in each}
            elsewhere = not {part, path.rpartition(".")[2]}.isdisjoint(name for name, _ in leaves(objects))
            certain = elsewhere or bool(difflib.get_close_matches(part.lower(), map(str.lower, names), 1, NEAR))
            return Slip((*place, path), unknown_name("field", part, names), certain)
    return list(examples)
