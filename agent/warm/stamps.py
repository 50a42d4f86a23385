"""Notices that a library has been installed, upgraded, edited or removed since a server imported it."""

import os


class Stamps:
    """Some files and folders, as they were when each was first added."""

    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}

    def add(self, path: str) -> None:
        if path not in self._stamps:
            self._stamps[path] = _stamp(path)

    def have_changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def _stamp(path: str) -> object:
    try:
        info = os.stat(path)  # noqa: PTH116  (a Path for each of thousands of files would double the time)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns
