"""Reads CSV as spreadsheets save it, and refuses rows that are not records."""

import csv
import io
import math
import re
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from ..errors import BadInput
from ..values import is_blank
from .documents import NUMBER, scalar
from .files import read_bytes, reading

UNIT = re.compile(r"[(\[]?[^\d\s\"'(\[{][^\d\"]{0,20}[23]?[)\]]?")
FENCE = re.compile(r"```\w*")


class _Line(NamedTuple):
    """A row of a CSV file, with the number of the line on which it ends."""

    number: int
    cells: list[str]


def read_table(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Returns a CSV file's rows with their lines. A title above the header is skipped."""
    lines = [line for line in _read_lines(path) if _is_part_of_the_table(line.cells)]
    if not lines:
        return []
    header, *below = _from_the_header_on(lines)
    _require_distinct_columns(path, header)
    _require_a_column_for_each_value(path, header, below)
    body = [line for line in below if line.cells != header.cells]
    _require_only_records(path, body)
    return [(line.number, _by_column(header.cells, line.cells)) for line in body]


def _read_lines(path: Path) -> list[_Line]:
    with reading(path):
        text = read_bytes(path).decode("utf-8-sig")
        separator = max(",;\t|", key=lambda candidate: _regularity(text, candidate))
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return [_Line(reader.line_num, [cell.strip() for cell in row]) for row in reader]


def _is_part_of_the_table(cells: list[str]) -> bool:
    """Returns False for an empty row, for Excel's `sep=` line and for a Markdown fence."""
    if not any(cells) or cells[0].lower().startswith("sep="):
        return False
    return any(cells[1:]) or not FENCE.fullmatch(cells[0])


def _from_the_header_on(lines: list[_Line]) -> list[_Line]:
    """The header is the first row with several values or, in a table of one column, the first row."""
    for position, line in enumerate(lines):
        if sum(map(bool, line.cells)) > 1:
            return lines[position:]
    return lines


def _require_distinct_columns(path: Path, header: _Line) -> None:
    repeated = {name for name in header.cells if name and header.cells.count(name) > 1}
    if repeated:
        raise BadInput(f"{path}:{header.number}: the column {min(repeated)!r} is given twice")


def _require_a_column_for_each_value(path: Path, header: _Line, lines: list[_Line]) -> None:
    for line in lines:
        for name, cell in zip_longest(header.cells, line.cells):
            if cell and not name:
                raise BadInput(f"{path}:{line.number}: a value has no column in the header on line {header.number}")


def _require_only_records(path: Path, body: list[_Line]) -> None:
    rows = [line.cells for line in body]
    if _ends_in_totals(rows):
        problem = "this row adds up the others, and would be read as one more; delete it"
        raise BadInput(f"{path}:{body[-1].number}: {problem}")
    if _starts_with_units(rows):
        advice = "delete it, or move it down if it is a record"
        raise BadInput(f"{path}:{body[0].number}: this row seems to hold the units of the columns; {advice}")


def _by_column(names: list[str], cells: list[str]) -> dict[str, str]:
    return {name: cell for name, cell in zip(names, cells, strict=False) if name}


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
