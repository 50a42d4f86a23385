"""Makes a drafted project use the interpreter that `init --python` names."""

import math
import os
import re
import shlex
import shutil
from pathlib import Path

import yaml

from ...activities.agents.interpreter import probe
from ...scenarios.formats.config import FILE, NamedAgent


def checked_interpreter(python: str, directory: Path) -> str:
    """Tries the interpreter, and returns its path as the project in `directory` must write it."""
    if os.sep not in python and not os.path.lexists(python):
        python = shutil.which(python) or python
    probe(NamedAgent(run="cmd:true", python=python), Path.cwd())
    if python.startswith((os.sep, "~")):
        return python
    # The last link is not followed, since a virtual environment's interpreter is one.
    folder = os.path.relpath(Path(python).parent.resolve(), directory.resolve())
    return f"{folder}/{Path(python).name}"


def server_in(interpreter: str, server: str, directory: Path) -> str:
    """Returns an MCP server's command with its program taken from the interpreter's environment, if that has it."""
    program, space, arguments = server.strip().partition(" ")
    if re.fullmatch(r"python[\d.]*", program):
        found = os.path.expanduser(interpreter)  # noqa: PTH111  (a path would lose its leading ./)
    else:
        found = str(Path(interpreter).expanduser().parent / program)
    is_there = os.sep not in program and (directory.resolve() / found).resolve().is_file()
    return shlex.quote(found) + space + arguments if is_there else server


def with_default_interpreter(
    files: dict[Path, str], interpreter: str, directory: Path
) -> tuple[dict[Path, str], list[str]]:
    """Returns the files with the project's `python` set, and a note where its settings exist and are left alone."""
    line = yaml.safe_dump({"python": interpreter}, allow_unicode=True, width=math.inf)
    if Path(FILE) not in files and os.path.lexists(directory / FILE):
        return files, [f"for your agent to run in that Python, put this line into {FILE}: {line.strip()}"]
    return files | {Path(FILE): line + files.get(Path(FILE), "")}, []
