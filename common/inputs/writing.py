"""Writes files, also those that another program reads or writes at the same time."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .files import reading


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
