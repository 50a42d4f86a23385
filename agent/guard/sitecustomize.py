"""Keeps a Python agent that runs on a private copy from writing to the originals.

Python imports this as it starts, since its folder is put first on the agent's search path. It needs nothing of
Seatrial's, and then gives way to any other module of its name.
"""

import importlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

WRITES = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
PATHS_CHANGED = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.truncate": 1, "os.rename": 2, "shutil.rmtree": 1}
"""For each event, how many of its first arguments are paths that it changes."""


def _paths_changed(event: str, arguments: tuple[object, ...]) -> tuple[object, ...]:
    if event == "open":
        return arguments[:1] if isinstance(arguments[2], int) and arguments[2] & WRITES else ()
    if event == "sqlite3.connect":
        is_a_uri = str(arguments[0]).startswith("file:")
        return (unquote(urlsplit(str(arguments[0])).path),) if is_a_uri else arguments[:1]
    return arguments[: PATHS_CHANGED.get(event, 0)]


def _guard(originals: list[str], alarm: str) -> None:
    def refuse_the_originals(event: str, arguments: tuple[object, ...]) -> None:
        for given in _paths_changed(event, arguments):
            if not isinstance(given, str | bytes | os.PathLike):
                continue
            path = Path(os.path.realpath(os.fsdecode(given)))
            if "__pycache__" not in path.parts and any(map(path.is_relative_to, originals)):
                Path(alarm).write_text(str(path), "utf-8")
                raise PermissionError(f"{path} is the original, and this run has a copy")

    sys.addaudithook(refuse_the_originals)


def guard_the_originals() -> None:
    """A forked run calls this itself, since its interpreter started before the run had a copy."""
    _guard(**json.loads(os.environ["SEATRIAL_ORIGINALS"]))


def _give_way() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    this = sys.modules.pop(__name__)
    with suppress(ImportError):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    guard_the_originals()
    _give_way()
