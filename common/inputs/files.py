"""Reads a user's file, and turns whatever goes wrong into an error that names it."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ..errors import BadInput

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 64
STRAY_CHARACTERS = {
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
        cause = next(
            (advice for stray, advice in STRAY_CHARACTERS.items() if re.search(stray, near)), f"{error.problem}{began}"
        )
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


def check_depth(value: Any, depth: int = 0) -> None:
    """Raises `RecursionError` for a value that is nested too deep."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        for item in value.values():
            check_depth(item, depth + 1)
    elif isinstance(value, list):
        for item in value:
            check_depth(item, depth + 1)
