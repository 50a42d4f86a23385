"""Finds and hashes the files that make up a version of an agent."""

import os
import pickletools
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

from ...agent.probe import module_files
from ...common.inputs.files import reading
from ...common.inputs.user_code import file_digest
from ...scenarios.formats.config import NamedAgent
from .data_files import data_file_digests
from .imports import python_imports, script_imports
from .interpreter import env_so_far, probe

SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".bash", ".rb", ".pl", ".php", ".go", ".jar")
MODULE = re.compile(r"[A-Za-z_]\w{0,60}(\.\w{1,60}){0,10}")
RUN_AS_MODULE = re.compile(r"\s-m\s*(\w[\w.]*)")


def file_digests(declared: NamedAgent, directory: Path) -> dict[str, str]:
    """Returns a digest of each file under `files`, of the code that `run` names, and of what those import.

    An agent's own interpreter is tried on the way, and `BadInput` says what keeps the agent from running there.
    """
    return {name: file_digest(path) for name, path in _files(declared, directory).items()}


def named_data(declared: NamedAgent, directory: Path) -> dict[str, str]:
    """Returns a digest of each text file, such as a prompt, that the agent's code, command or variables name."""
    form, _, target = declared.run.partition(":")
    if form not in ("python", "cmd"):
        return {}
    code = [path.resolve() for path in _files(declared, directory).values() if path.suffix in SCRIPT_SUFFIXES]
    command = re.sub(r">+\s*\S+", "", target) if form == "cmd" else ""
    return data_file_digests(code, [*re.split(r"""[\s'"=<]+""", command), *declared.env.values()], directory)


def python_files(declared: NamedAgent, directory: Path) -> list[Path]:
    """Returns the files of an agent's own Python code."""
    return [path for path in _files(declared, directory).values() if path.suffix == ".py"]


def _files(declared: NamedAgent, directory: Path) -> dict[str, Path]:
    paths = {name: directory / name for name in declared.files}
    form, _, target = declared.run.partition(":")
    own = probe(declared, directory) if declared.python else {}
    if form == "cmd":
        own = _scripts(target, directory)
    elif form == "python" and not declared.python:
        own = module_files(target.partition(":")[0], _search_path(declared, directory))
    paths = _with_others(paths, own)
    return _with_others(paths, _imported(declared, directory, paths, own if form == "python" else {}))


def pickled_file_digests(pickled: bytes, directory: Path) -> dict[str, str]:
    """Returns a digest of each of the project's modules that a pickled function names, and of what those import."""
    return {name: file_digest(path) for name, path in _pickled_files(pickled, directory).items()}


def pickled_named_data(pickled: bytes, directory: Path) -> dict[str, str]:
    """Returns a digest of each text file that a pickled function, or a module that it needs, names."""
    code = [path.resolve() for path in _pickled_files(pickled, directory).values()]
    return data_file_digests(code, _texts_in(pickled), directory)


def _texts_in(pickled: bytes) -> list[str]:
    return [argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)]


def _pickled_files(pickled: bytes, directory: Path) -> dict[str, Path]:
    modules = [text for text in _texts_in(pickled) if MODULE.fullmatch(text)]
    folders = [directory, directory / "src", *(Path(folder) for folder in sys.path[:1] if folder)]
    return python_imports({}, modules, folders)


def _with_others(paths: dict[str, Path], others: dict[str, Path]) -> dict[str, Path]:
    known = {path.resolve() for path in paths.values()}
    added = {name: path for name, path in others.items() if path.resolve() not in known}
    return paths | {f"{name} (imported)" if name in paths else name: path for name, path in added.items()}


def _imported(
    declared: NamedAgent, directory: Path, paths: dict[str, Path], in_packages: dict[str, Path]
) -> dict[str, Path]:
    """Finds the project's code that these files import. `in_packages` are those that were found as modules."""
    form, _, target = declared.run.partition(":")
    scripts = [path for name, path in paths.items() if name not in in_packages and _is_python(path)]
    roots = [path.parents[name.count("/")] for name, path in in_packages.items()]
    search_path = env_so_far(declared).get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    named = [directory / folder for folder in search_path.split(os.pathsep) if folder]
    folders = list(dict.fromkeys([*(path.parent for path in scripts), directory, *named, *roots, directory / "src"]))

    modules = [f"{module}.__main__" for module in RUN_AS_MODULE.findall(target)] if form == "cmd" else []
    found = python_imports(in_packages | {path.name: path for path in scripts}, modules, folders)
    return found | script_imports(paths.values(), directory)


def _is_python(path: Path) -> bool:
    if path.suffix:
        return path.suffix == ".py"
    with reading(path), path.open("rb") as file:
        return re.match(rb"#!.*\b(python|uv)", file.readline(200)) is not None


def _scripts(command: str, directory: Path) -> dict[str, Path]:
    """Finds the scripts that a command names. It may also name data that the agent changes, which is no part of it."""
    words = re.findall(r"""(?<=')[^']+(?=')|(?<=")[^"]+(?=")""", command) + re.split(r"""[\s'";&|()<>=]+""", command)
    named = {word: directory / word for word in words if word.endswith(SCRIPT_SUFFIXES) or word.startswith("./")}
    return {word: path for word, path in named.items() if _is_program(path)}


def _is_program(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.is_file() and (path.suffix in SCRIPT_SUFFIXES or bool(path.stat().st_mode & stat.S_IXUSR))
    return False


def _search_path(declared: NamedAgent, directory: Path) -> list[str]:
    """Returns the folders in which the agent's process looks for its module, in order."""
    own = env_so_far(declared).get("PYTHONPATH", "")
    return [str(directory), *(str(directory / folder) for folder in own.split(os.pathsep) if folder), *sys.path]
