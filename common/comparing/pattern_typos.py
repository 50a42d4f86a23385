"""Finds the typos that make a pattern match nothing, which `absent` or `forbid` would take for a pass."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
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


class Typo(NamedTuple):
    """A mistake at some place within a pattern."""

    place: tuple[str, ...]
    message: str
    certain: bool = True
    """False for a field that is merely absent from the examples and like none that they have, and for a value."""


def find_typos(pattern: Any, examples: Sequence[Any] = (), place: tuple[str, ...] = ()) -> Iterator[Typo]:
    """Checks a pattern on its own, and against examples of the values that it is to match."""
    examples = _informative(examples)
    if is_comparison(pattern):
        yield from _typos_in_comparison(pattern, examples, place)
    elif isinstance(pattern, dict):
        yield from _typos_in_fields(pattern, examples, place)
    elif isinstance(pattern, list):
        if examples and not any(isinstance(each, list) for each in examples):
            yield Typo(place, f"a list equals only a list; for any of these values, write {{one_of: {brief(pattern)}}}")
    elif isinstance(pattern, str):
        yield from _typos_in_text(pattern, examples, place)


def _informative(examples: Sequence[Any]) -> list[Any]:
    """Returns the examples that show a shape. If one may have any shape, the others prove nothing."""
    if any(each is ANYTHING for each in examples):
        return []
    return [each for each in examples if each is not None]


def _typos_in_comparison(pattern: dict[str, Any], examples: list[Any], place: tuple[str, ...]) -> Iterator[Typo]:
    for name, operand in pattern.items():
        problem = _operand_problem(name, operand)
        if problem:
            yield Typo((*place, name), problem)
    problem = _empty_range(pattern.get("at_least"), pattern.get("at_most"))
    if problem:
        yield Typo(place, problem)
    others = pattern.keys() - {"equals", "tolerance"}
    if "tolerance" in pattern and others:
        yield Typo(place, f"tolerance goes with equals alone, and not with {min(others)}")
    yield from find_typos(pattern.get("not"), examples, (*place, "not"))


def _typos_in_fields(pattern: dict[str, Any], examples: list[Any], place: tuple[str, ...]) -> Iterator[Typo]:
    for path, part in pattern.items():
        found = _values_at(examples, path, place)
        is_a_known_field = isinstance(found, list) and bool(found)
        if place and not is_a_known_field and _is_a_foreign_comparison(path):
            yield Typo((*place, path), f"unknown comparison {path!r}; there are: {', '.join(OPERATORS)}")
        elif isinstance(found, Typo):
            yield found
        else:
            yield from find_typos(part, found, (*place, path))


def _is_a_foreign_comparison(key: str) -> bool:
    return key not in OPERATORS and bool(FOREIGN_COMPARISON.fullmatch(key))


def _typos_in_text(pattern: str, examples: list[Any], place: tuple[str, ...]) -> Iterator[Typo]:
    if WRITTEN_COMPARISON.fullmatch(pattern) and pattern not in examples:
        yield Typo(place, f"{pattern!r} equals only that text; to compare, write it like {{at_least: 10}}")
    elif place:
        meant = _misspelt_value(pattern, examples)
        if meant:
            yield Typo(place, f"{place[-1]} is never {pattern!r}; did you mean {meant!r}?", certain=False)


def _empty_range(low: Any, high: Any) -> str | None:
    with suppress(Undecidable):
        if is_before(high, low):
            kind = "value" if as_number(low) is None else "number"
            return f"no {kind} is at least {brief(low)} and at most {brief(high)}"
    return None


def is_misspelling(written: str, known: str) -> bool:
    """Returns whether a name differs from another only in case and separators, or by a letter or so.

    `get_user` is no misspelling of `set_user`, nor `v1` of `v2`.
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
    if name in ("at_least", "at_most"):
        return _bound_problem(name, operand)
    return None


def _bound_problem(name: str, bound: Any) -> str | None:
    if len(readings(bound)) > 1:
        return ambiguous_date(bound)
    if not can_be_ordered(bound) and not TEMPLATE.search(str(bound)):
        return f"{name} takes a number, written like 1234.5, or a date; not {brief(bound)}"
    return None


def _values_at(examples: Sequence[Any], path: str, place: tuple[str, ...]) -> list[Any] | Typo:
    """Returns the examples' values at a dotted path, or the typo that keeps the path from reaching any."""
    # A field's own name may have dots in it.
    whole = _values_of_field(examples, path)
    if whole:
        return whole
    values = list(examples)
    for part in path.split("."):
        holders = _informative(values)
        if not holders:
            return []
        lists = [each for each in holders if isinstance(each, list)]
        if part.isdecimal() and lists:
            values = list(chain.from_iterable(lists))
            continue
        values = _values_of_field(holders, part)
        if not values:
            return _missing_field(holders, part, path, place)
    return values


def _values_of_field(holders: Sequence[Any], name: str) -> list[Any]:
    return [each[name] for each in holders if isinstance(each, dict) and name in each]


def _missing_field(holders: list[Any], part: str, path: str, place: tuple[str, ...]) -> Typo:
    """Describes a part of a path that none of these values has as a field."""
    objects = [each for each in holders if isinstance(each, dict)]
    if not objects:
        holds = "a plain value"
        if any(isinstance(each, list) for each in holders):
            holds = "a list, whose items are numbered from 0 or matched with `contains`"
        return Typo((*place, path), f"{path!r} can match nothing: it looks for {part!r} in {holds}")
    names = set(chain.from_iterable(objects))
    names_at_any_depth = {name for name, _ in leaves(objects)}
    is_elsewhere = part in names_at_any_depth or path.rpartition(".")[2] in names_at_any_depth
    near_names = difflib.get_close_matches(part.lower(), map(str.lower, names), 1, NEAR)
    return Typo((*place, path), unknown_name("field", part, names), certain=is_elsewhere or bool(near_names))
