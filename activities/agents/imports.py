"""Follows an agent's imports through the project's own code, without running any of it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ...agent.probe import LIBRARY_FOLDERS
from ...common.inputs.files import reading
from ...common.inputs.user_code import imported_by, module_file

JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'`](\.\.?(?:/[^"'`\n]*)?)["'`]""")
SOURCED = re.compile(r"""(?:^|[\s;&])(?:source|\.|require_relative)\s+["']?([\w./-]+)""", re.MULTILINE)
QUOTED_PATH = re.compile(r"""["']([\w./-]{1,200})["']""")


def python_imports(files: Mapping[str, Path], modules: Iterable[str], folders: Sequence[Path]) -> dict[str, Path]:
    """Returns the files of these modules, and of all in the folders that they or the given files import.

    Each of `files` stands under its path within its package. Each result is named in the same way.
    """
    folders, wanted = list(folders), list(modules)
    found: dict[str, Path] = {}
    own_packages = {name.partition("/")[0] for name in files}

    def follow(name: str, path: Path) -> None:
        package = name.rpartition("/")[0].replace("/", ".")
        wanted.extend([package, *imported_by(path, package)])
        folders.extend(folder for folder in _added_to_path(path) if folder not in folders)

    for name, path in files.items():
        follow(name, path)
    tried = {""}
    while wanted:
        module = wanted.pop(0)
        top = module.partition(".")[0]
        if module in tried or top == "seatrial":
            continue
        tried.add(module)
        wanted.append(module.rpartition(".")[0])
        for folder in folders:
            file = module_file(module, folder)
            if file and (top in own_packages or not str(file).startswith(LIBRARY_FOLDERS)):
                name = file.relative_to(folder).as_posix()
                found[name] = file
                follow(name, file)
                break
    return found


def script_imports(scripts: Iterable[Path], directory: Path) -> dict[str, Path]:
    """Returns the files that scripts in JavaScript, TypeScript, Ruby or a shell bring in by a relative path."""
    found: dict[str, Path] = {}
    wanted = list(scripts)
    while wanted:
        for path in _brought_in(wanted.pop(), directory):
            name = os.path.relpath(path, directory)
            if name not in found:
                found[name] = directory / name
                wanted.append(found[name])
    return found


def _brought_in(script: Path, directory: Path) -> Iterator[Path]:
    candidates: list[Path] = []
    if script.suffix in JAVASCRIPT:
        for target in RELATIVE_IMPORT.findall(_text_of(script)):
            # TypeScript imports `./tools.js` where the file is `tools.ts`.
            stems = (target, re.sub(r"\.[mc]?jsx?$", "", target), f"{target}/index")
            candidates += [script.parent / f"{stem}{suffix}" for stem in stems for suffix in ("", *JAVASCRIPT)]
    elif script.suffix in (".sh", ".bash", ".rb"):
        for target in SOURCED.findall(_text_of(script)):
            candidates += [script.parent / target, script.parent / f"{target}.rb", directory / target]
    return (path for path in candidates if path.is_file())


def _added_to_path(file: Path) -> list[Path]:
    """Returns the folders that a module may put on `sys.path`: those that it names, and the ones that it lies in."""
    lines = [line for line in _text_of(file).splitlines() if "sys.path" in line]
    if not lines:
        return []
    around = [file.parent, file.parent.parent]
    named = [base / text for line in lines for text in QUOTED_PATH.findall(line) for base in around]
    return [folder for folder in (*named, *around) if folder.is_dir()]


def _text_of(file: Path) -> str:
    with reading(file):
        return file.read_text("utf-8", "replace")
