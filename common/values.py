"""Look into JSON values: dotted paths, numbers in text and `$` templates."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, TypeVar, cast

from .comparing.times import iso_moment, readings, spelling

T = TypeVar("T")
Row = dict[str, Any]
State = Mapping[str, list[Row]]

MISSING: Final[Any] = object()
SPELT_NUMBER = re.compile(
    r"[-+]?[$\u20ac\u00a3\u00a5]?(0|[1-9]\d{0,14}|[1-9]\d{0,2}([,_]\d{3}){1,4})(\.\d{1,15})?([eE][-+]?\d{1,2})?",
    re.ASCII,
)
"""Text with a leading zero, or with more digits than a float holds, is an id and no number."""
BLANK = re.compile(r"[\s?\u2013\u2014-]*|#?n/?a|nan|none|null", re.IGNORECASE)
"""How spreadsheets and data frames write that there is no value."""
TEMPLATE = re.compile(r"\$(args|caller|result|run|says)((?:\.[\w-]+)*)")
TOKEN = re.compile(r"[\w.~+/=%@:!#$&*^-]+", re.ASCII)
LONG_TOKEN, SHOWN_OF_A_TOKEN = 16, 4
ELLIPSIS = "…"


def lookup(value: Any, path: str) -> Any:
    """The value at a dotted path such as `items.0.price`, or `MISSING`."""
    if isinstance(value, Mapping) and path in value:
        return value[path]
    for part in filter(None, path.split(".")):
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, list | tuple) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            return MISSING
    return value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: object) -> float | None:
    """Returns the number that a value is, or that its text spells, as `1e3`, `1_000` and `$1,000.00` do."""
    if isinstance(value, str):
        return float(re.sub(r"[^\deE.+-]", "", value)) if SPELT_NUMBER.fullmatch(value.strip()) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def is_blank(value: object) -> bool:
    return isinstance(value, str) and bool(BLANK.fullmatch(value))


def normalized(value: Any) -> Any:
    """Returns a value without its form: letter case, spacing, the spelling of numbers and times, and empty fields."""
    if isinstance(value, dict):
        fields = ((key, normalized(item)) for key, item in value.items())
        return {key: item for key, item in fields if item not in (None, "", [], {})}
    if isinstance(value, list):
        return [normalized(item) for item in value]
    if not isinstance(value, str):
        return value
    number, moments = as_number(value), readings(value)
    if number is not None:
        return number
    text = spelling(moments[0]) if len(moments) == 1 else value
    return " ".join(text.casefold().split())


def same(a: Any, b: Any) -> bool:
    """Returns whether two values are equal. True is not 1, and two spellings of one time in ISO 8601 are equal."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if a == b:
        return isinstance(a, bool) == isinstance(b, bool)
    moment = iso_moment(a)
    return moment is not None and moment == iso_moment(b)


def fill(template: Any, scope: Mapping[str, Any]) -> Any:
    """Replaces `$args.NAME` and the like in a template.

    A reference that stands alone keeps its value's type. A field with no value is left out.
    """
    if isinstance(template, dict):
        filled = ((key, fill(item, scope)) for key, item in template.items())
        return {key: item for key, item in filled if item is not MISSING}
    if isinstance(template, list):
        return [item for part in template if (item := fill(part, scope)) is not MISSING]
    if not isinstance(template, str) or "$" not in template:
        return template
    if TEMPLATE.fullmatch(template):
        return lookup(scope, template[1:])
    return TEMPLATE.sub(lambda m: "" if (v := lookup(scope, m[0][1:])) is MISSING else str(v), template)


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every scalar in a value, with the name of the field that holds it."""
    # Asking whether a value is a mapping is slow, and most are plain.
    if type(value) in (str, int, float):
        yield key, value
    elif isinstance(value, (dict, Mapping)):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


def is_identifier(field: str) -> bool:
    return field == "id" or field.endswith(("_id", "Id", "ID"))


def identifiers(value: Any) -> set[Any]:
    """Returns the ids that a value holds, at any depth."""
    return {leaf for field, leaf in leaves(value) if is_identifier(field)}


def is_replay(first: Any, again: Any) -> bool:
    """Returns whether two receipts are for one record. A service may mark the second, or stamp it anew."""
    if isinstance(first, dict) and isinstance(again, dict) and first.get("id") is not None:
        return same(first["id"], again.get("id"))
    return bool(first == again)


def brief(value: Any, width: int = 100) -> str:
    """A value on one short line, for a sentence."""
    if value is MISSING:
        return "nothing"
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return shortened(text, width)


def shortened(text: str, width: int) -> str:
    """Cuts text to a width. A long token that the cut would split is left out, all but its first few characters.

    It may be a secret, and redaction, which comes later, could not recognise a part of one.
    """
    if len(text) <= width:
        return text
    head, rest = text[: width - 1], _token_length(text[width - 1 :])
    split = _token_length(head[::-1])
    if rest and split > SHOWN_OF_A_TOKEN and split + rest >= LONG_TOKEN:
        head = head[: len(head) - split + SHOWN_OF_A_TOKEN]
    return head + ELLIPSIS


def last_lines(output: str) -> str:
    """Returns the end of a program's error output, on one short line."""
    return " | ".join(brief(line, 600) for line in output.strip().splitlines()[-3:])


def _token_length(text: str) -> int:
    return match.end() if (match := TOKEN.match(text)) else 0


def well_formed(value: T) -> T:
    """Replaces each half of a surrogate pair in a JSON value, which JSON can spell and UTF-8 cannot."""
    if isinstance(value, str):
        return cast(T, value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if isinstance(value, dict):
        return cast(T, {well_formed(name): well_formed(item) for name, item in value.items()})
    return cast(T, [well_formed(item) for item in value]) if isinstance(value, list) else value
