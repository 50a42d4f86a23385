"""Reads a folder's files as rows."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...common.values import Row

LONGEST_TEXT = 64 * 1024
CACHE_TAG = "CACHEDIR.TAG"
"""Tools mark their caches with this file, as pytest, mypy, Ruff and Cargo do."""
OF_SECRETS = re.compile(
    r"\.env(rc|[._-].*)?|.*\.(env|key|pem|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc|pgpass)"
    r"|\.git-credentials|\.dev\.vars|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?",
    re.IGNORECASE,
)
"""The names of files whose every value may be a secret, however it looks."""


def is_an_environment(folder: Path) -> bool:
    """Whether a folder holds installed packages, which a run may use and is not judged by."""
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def is_a_cache(folder: Path) -> bool:
    return folder.name in ("__pycache__", ".seatrial") or (folder / CACHE_TAG).is_file()


def files_under(folder: Path) -> Iterator[Path]:
    """Yields the files and links in a folder, less those of environments, caches and version control."""
    for here, folders, files in os.walk(folder):
        below = [Path(here, name) for name in sorted(folders)]
        links = [each for each in below if each.is_symlink() and not is_an_environment(each)]
        skipped = [each for each in below if each.name == ".git" or is_an_environment(each) or is_a_cache(each)]
        folders[:] = [each.name for each in below if each not in skipped]
        yield from (*links, *(Path(here, name) for name in sorted(files) if name != ".git"))


def file_rows(folder: Path) -> list[Row]:
    """A row has a file's path as its `id`, and its `text` or, if it is long, secret or no text, its digest."""
    return [{"id": file.relative_to(folder).as_posix(), **_contents(file)} for file in files_under(folder)]


def _contents(file: Path) -> Row:
    if file.is_symlink() or not file.is_file():
        return {"kind": "link" if file.is_symlink() else "special"}
    size = file.stat().st_size
    if size <= LONGEST_TEXT and not OF_SECRETS.fullmatch(file.name):
        text = file.read_bytes().decode(errors="replace")
        if "\ufffd" not in text and "\0" not in text:
            return {"text": text}
    with file.open("rb") as opened:
        return {"bytes": size, "sha256": hashlib.file_digest(opened, "sha256").hexdigest()}
