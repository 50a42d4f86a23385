"""Finds the prompts and settings that an agent's code names, without running any of it.

A name in the code does not prove that the file is read, or that the agent never changes it. So these files are no
part of a version's digest and never stop a run. They keep an id from being used again after an edit, and tell a
mended version from a banned one.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ...common.errors import BadInput
from ...common.inputs.user_code import file_digest

TEXT_SUFFIXES = (
    *(".txt", ".md", ".markdown", ".rst", ".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".tmpl", ".hbs"),
    *(".mustache", ".xml", ".html", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".tsv", ".sql"),
)
MOST_IN_A_FOLDER = 1000
QUOTED = re.compile(r"""(?=["'`]/?([\w./ -]{1,200})["'`{$*%]|\}/([\w./-]{1,200}))""")
"""A whole text, or the part of a template that stands before or after a placeholder."""
WRITING = re.compile(
    r"""open\(.*["'](?:[wax][bt+]*|r[bt]?\+)["']|write_(?:text|bytes)|(?:write|append)File|>>|mkdir|makedirs"""
)
ASSIGNED = re.compile(r"\s*(?:(?:export|const|let|var) )*(?:self\.|this\.)?(\w+)\s*(?::[^=]+)?=")


def data_file_digests(code: Iterable[Path], arguments: Iterable[str], directory: Path) -> dict[str, str]:
    """Returns a digest of each text file in the project that the code or an argument names, even by its folder."""
    directory = directory.resolve()
    named = {directory / argument for argument in arguments}
    for file in code:
        folders = [directory, file.parent, file.parent.parent]
        named |= {folder / name for name in _names_read_by(file) for folder in folders}

    digests = {}
    for path in sorted(named):
        # Most names are no file, and some are too long to be one. A file that cannot be read is no prompt.
        with suppress(OSError, ValueError, BadInput):
            for file in _text_files(Path(os.path.normpath(path)), directory):
                digests[file.relative_to(directory).as_posix()] = file_digest(file)
    return digests


def _names_read_by(file: Path) -> Iterator[str]:
    """Yields what the code has in quotes, but not where it writes to that name or to a variable that holds it."""
    lines = file.read_text("utf-8", "replace").splitlines()
    written = {word for line in lines if WRITING.search(line) for word in re.findall(r"\w+", line)}
    for line in lines:
        variable = ASSIGNED.match(line[:200])
        holds_contents = "read" in line or "load" in line
        if WRITING.search(line) or (variable and variable[1] in written and not holds_contents):
            continue
        for before, after in QUOTED.findall(line):
            yield from (before or after, before.rpartition("/")[0] if not Path(before).suffix else "")


def _text_files(path: Path, directory: Path) -> Iterator[Path]:
    if directory not in path.parents or any(part.startswith(".") for part in path.relative_to(directory).parts):
        return
    files = islice(path.rglob("*"), MOST_IN_A_FOLDER) if path.is_dir() else [path]
    yield from (file for file in files if file.suffix.lower() in TEXT_SUFFIXES and file.is_file())
