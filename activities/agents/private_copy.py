"""A private copy of the project and its state, in which an unedited agent runs and finds its data as it always does.

Every path lies under the copy's root as it does under `/`, so that relative paths lead to the same places.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...common.errors import BadInput
from ...evidence.real_rows.files import files_under, is_a_cache, is_an_environment
from ...evidence.world_database import OF_A_DATABASE

GUARD = Path(__file__).parents[2] / "agent" / "guard"
MOST_FILES, MOST_BYTES = 20_000, 2**30

Signature = list[tuple[Path, int, int]]


@dataclass
class PrivateCopy:
    """One run's copy. A SQLite file among the `originals` is left for its own kind of copying."""

    name: str
    project: Path
    originals: Sequence[Path]
    """The state: a SQLite file, a folder, or both."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The variables that are to name a copy of a database on a server."""
    _signature: Signature | None = None

    @property
    def root(self) -> Path:
        return Path(tempfile.gettempdir()).resolve() / self.name

    def path_of(self, original: Path) -> Path:
        return self.root / "copy" / original.relative_to(original.anchor)

    def make(self) -> None:
        self.remove()
        self.root.mkdir(mode=0o700)
        self._signature = self._signature_now()
        folders = [self.project, *(each for each in self.originals if each.is_dir())]
        for folder in dict.fromkeys(folders):
            if not any(folder != other and folder.is_relative_to(other) for other in folders):
                self._copy(folder)
        for above in self.project.parents:
            if (above / "node_modules").is_dir() and not self.path_of(above / "node_modules").exists():
                self.path_of(above / "node_modules").symlink_to(above / "node_modules")
        for original in self.originals:
            self.path_of(original).parent.mkdir(parents=True, exist_ok=True)

    def keep_spare(self) -> None:
        """Keeps the state as it is at the start, for the case that the agent changes the original after all."""
        for number, original in enumerate(self.originals):
            copy, spare = self.path_of(original), self._spares / str(number) / original.name
            spare.parent.mkdir(parents=True)
            shutil.copytree(copy, spare, symlinks=True) if copy.is_dir() else shutil.copy2(copy, spare)

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def moved(self, text: str) -> str:
        """Returns a command or a variable with the copy's paths in place of the project's and the state's."""
        return self._with_paths(text, [self.project, *self.originals])

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that must differ from an agent's usual `environment`."""
        moved = {name: self._with_paths(value, self.originals) for name, value in environment.items() if name != "PATH"}
        guarded = {"originals": list(map(str, self.originals)), "alarm": str(self._alarm)}
        search_path = [str(GUARD), self.moved(environment.get("PYTHONPATH", ""))]
        for variable, address in self.addresses.items():
            moved |= {name: address for name, value in environment.items() if value == os.environ.get(variable)}
        return {
            **{name: value for name, value in moved.items() if value != environment[name]},
            **self.addresses,
            "PWD": str(self.path_of(self.project)),
            "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
            "SEATRIAL_ORIGINALS": json.dumps(guarded),
        }

    def trespass(self, home: Path) -> str | None:
        """Says how the agent has reached an original, if it has. What that was before is then saved under `home`."""
        if self._alarm.exists():
            return f"the agent went for {self._alarm.read_text('utf-8')} and not for its copy, and was kept from it"
        if self._signature in (None, self._signature_now()):
            return None
        saved = home / "originals" / self.name
        if not saved.exists():
            shutil.copytree(self._spares, saved, symlinks=True)
        changed = " or ".join(map(str, self.originals))
        return f"{changed} has changed during the run, by the agent or by something else. As it was, it is in {saved}"

    @property
    def _alarm(self) -> Path:
        return self.root / "alarm"

    @property
    def _spares(self) -> Path:
        return self.root / "spare"

    def _with_paths(self, text: str, paths: Sequence[Path]) -> str:
        if not paths:
            return text
        whole_paths = rf"(?<![\w.-])({'|'.join(re.escape(str(path)) for path in paths)})(?![\w.-])"
        return re.sub(whole_paths, lambda found: str(self.path_of(Path(found[1]))), text)

    def _signature_now(self) -> Signature:
        files = [
            file
            for original in self.originals
            for file in (files_under(original) if original.is_dir() else (original, Path(f"{original}-wal")))
        ]
        own_output = _own_output()
        found = [(file, file.lstat()) for file in files if os.path.lexists(file)]
        found = [(file, info) for file, info in found if (info.st_dev, info.st_ino) not in own_output]
        # Merely reading a database can leave an empty log beside it.
        return [
            (file, info.st_size, info.st_mtime_ns) for file, info in found if info.st_size or file.suffix[-4:] != "-wal"
        ]

    def _copy(self, folder: Path) -> None:
        entries, size = list[Path](), 0
        for entry in self._entries_of(folder):
            entries.append(entry)
            size += entry.lstat().st_size
            if len(entries) > MOST_FILES or size > MOST_BYTES:
                limit = f"{MOST_FILES:,} files or {MOST_BYTES // 2**30} GB"
                raise BadInput(
                    f"each run needs a copy of {folder}, which holds more than {limit}; use a smaller folder"
                )
        self.path_of(folder).mkdir(parents=True, exist_ok=True)
        for entry in entries:
            copy = self.path_of(entry)
            if entry.is_dir() and is_an_environment(entry):
                copy.symlink_to(entry.resolve())
            elif entry.is_symlink():
                copy.symlink_to(self.moved(str(entry.resolve())))
            elif entry.is_dir():
                copy.mkdir()
            elif entry.is_file():
                shutil.copy2(entry, copy)

    def _entries_of(self, folder: Path) -> Iterator[Path]:
        """Yields what is to be copied, each folder before its contents. Only a state's repository is among that."""
        databases = {Path(f"{each}{suffix}") for each in self.originals if each.is_file() for suffix in OF_A_DATABASE}
        for entry in sorted(folder.iterdir()):
            is_of_the_state = any(map(entry.is_relative_to, self.originals))
            if entry in databases or entry == self.root or (entry.name == ".git" and not is_of_the_state):
                continue
            if entry.name == ".git" and _leads_to_a_repository_elsewhere(entry):
                continue
            if not entry.is_dir() or entry.is_symlink() or is_an_environment(entry):
                yield entry
            elif not is_a_cache(entry):
                yield entry
                yield from self._entries_of(entry)


def _leads_to_a_repository_elsewhere(git: Path) -> bool:
    """A worktree's `.git` is a file with the path of the real repository, which a commit in the copy would change."""
    return git.is_symlink() or (git.is_file() and git.read_bytes().startswith(b"gitdir: /"))


def _own_output() -> set[tuple[int, int]]:
    """Identifies the files to which this process prints, since a user may have sent that into the state's folder."""
    files = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            info = os.fstat(descriptor)
            files.add((info.st_dev, info.st_ino))
    return files
