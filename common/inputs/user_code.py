"""Imports the user's own Python, such as tools and checks, as it stands on disk now.

A worker or a notebook outlives edits, and two projects may each have a `tools.py`. Python's own cache of modules
would give yesterday's code or the other project's.
"""

import ast
import hashlib
import importlib
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

import psutil

from ..digests import digest
from .files import reading

REFERENCE = r"^[\w.]+:\w+$"

_imported: dict[str, tuple[Path, str]] = {}
"""The file and its digest, of each module that was imported through here."""
_importing = threading.RLock()


def import_named(reference: str, folder: str) -> Any:
    """Returns the object at MODULE:NAME, or the module where there is no name. It looks in the folder first."""
    module, _, name = reference.partition(":")
    with _importing:
        files = {each: (path, file_digest(path)) for each, path in local_modules(module, Path(folder)).items()}
        if any(each in sys.modules and not _is_current(each, *file) for each, file in files.items()):
            for each, (path, _) in files.items():
                sys.modules.pop(each, None)
                # Bytecode is trusted by its source's size and its time in whole seconds, which a quick edit keeps.
                Path(cache_from_source(str(path))).unlink(missing_ok=True)
        if module not in sys.modules:
            sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
            importlib.invalidate_caches()
        try:
            found = importlib.import_module(module)
        finally:
            _imported.update(files)
    return getattr(found, name) if name else found


def code_digest(reference: str, folder: str, without: Collection[str] = ()) -> str:
    """Returns a digest of a module and of the modules in its folder that it imports, but for comments and layout.

    `without` names functions to leave out, each as MODULE:NAME.
    """
    module = reference.partition(":")[0]
    if not (files := local_modules(module, Path(folder))):
        if file := getattr(import_named(module, folder), "__file__", None):
            files = {module: Path(file)}
        else:
            return digest(_compiled(import_named(reference, folder)))[:12]
    left_out = {name: frozenset(f.partition(":")[2] for f in without if f.startswith(f"{name}:")) for name in files}
    return digest({name: _code_in(path, left_out[name], file_digest(path)) for name, path in files.items()})[:12]


def local_modules(module: str, folder: Path) -> dict[str, Path]:
    """Returns the file of a module in this folder, and of each there that it imports, without running any."""
    found: dict[str, Path] = {}
    wanted = [module]
    while wanted:
        name = wanted.pop()
        path = module_file(name, folder)
        if path and name not in found:
            found[name] = path
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            wanted += imported_by(path, package)
        wanted += filter(None, [name.rpartition(".")[0]])
    return found


def module_file(module: str, folder: Path) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    return next((each for each in (stem / "__init__.py", stem.with_suffix(".py")) if each.is_file()), None)


def imported_by(path: Path, package: str) -> list[str]:
    """Returns the full name of all that a file in this package imports, whether or not it is a module."""
    return _imports(path, package, file_digest(path))


def file_digest(path: Path) -> str:
    with reading(path):
        status = path.stat()
        return _hashed(path, status.st_ino, status.st_size, status.st_ctime_ns)


def _is_current(module: str, path: Path, contents: str) -> bool:
    if module in _imported:
        return _imported[module] == (path, contents) and _file_of(module) == path.resolve()
    # The user's own program imported it. It is left alone unless it may have been edited since.
    return _file_of(module) == path.resolve() and path.stat().st_mtime < psutil.Process().create_time()


def _file_of(module: str) -> Path:
    return Path(getattr(sys.modules[module], "__file__", None) or "").resolve()


@lru_cache(maxsize=1024)
def _hashed(path: Path, *unchanged_while: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=1024)
def _code_in(path: Path, left_out: frozenset[str], contents: str) -> str:
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return contents
    return digest([ast.unparse(each) for each in statements if getattr(each, "name", None) not in left_out])


def _compiled(value: Any) -> Any:
    """Returns what a function with no file, as in a notebook, was compiled to."""
    code = getattr(value, "__code__", value)
    if not isinstance(code, CodeType):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)
    return [code.co_code.hex(), code.co_names, [_compiled(each) for each in code.co_consts]]


@lru_cache(maxsize=1024)
def _imports(path: Path, package: str, unchanged_while: str) -> list[str]:
    try:
        return list(_imported_names(ast.parse(path.read_bytes()), package))
    except (SyntaxError, ValueError):
        return []  # importing it will say what is wrong


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            named = (each.value for each in node.args[:1] if isinstance(each, ast.Constant))
            with suppress(ImportError):
                yield from (resolve_name(name, package) for name in named if isinstance(name, str) and name)
