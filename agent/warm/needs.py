"""Tells an agent's libraries from its own modules, and reports what a run has imported."""

import os
import sys
from collections.abc import Container
from importlib.machinery import ModuleSpec
from itertools import islice
from pathlib import Path
from typing import Any

from .messages import Needs
from .patches import has_patched

STANDARD_LIBRARY = f"{Path(os.__file__).parent}/"
OURS = tuple(f"{Path(__file__).parents[2]}/{part}" for part in ("agent/", "common/", "__init__.py"))
INSTALLED = ("/site-packages/", "/dist-packages/")


class NeedsReporter:
    """Says, in a run's process, what is new since the last time."""

    def __init__(self, own_package: str, modules_known: int) -> None:
        self._own_package = own_package
        self._known = modules_known
        self._is_cold = modules_known == 0
        self._own_modules: set[str] = set()
        self._variables: set[str] = set()
        # Comparing the environment afterwards would miss a variable that was set only during an import.
        sys.addaudithook(self._on_audit_event)
        # A server would not look in a folder that the agent adds to the search path, and might find another version.
        installed = [f"{folder}/" for folder in sys.path if is_library_file(f"{folder}/")]
        self._servers_folders = ("built-in", "frozen", STANDARD_LIBRARY, *OURS, *installed)

    def news(self) -> Needs:
        libraries, own = [], []
        for name, spec in modules_after(self._known):
            is_found_by_servers = spec.origin is None or _plain(spec.origin).startswith(self._servers_folders)
            if is_library(spec) and is_found_by_servers and name.partition(".")[0] != self._own_package:
                libraries.append(name)
            else:
                own.append(name)
        self._known = len(sys.modules)
        self._own_modules.update(own)
        # The search reads every module, which would make a fork copy most of its server's memory.
        patched = self._is_cold and bool(libraries) and has_patched(self._own_modules)
        return Needs(libraries, own, sorted(self._variables), patched)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            self._variables.add(os.fsdecode(arguments[0]))
        elif event == "os.chdir":
            self._variables.add("PWD")


def modules_after(known: int) -> list[tuple[str, ModuleSpec]]:
    """Returns the modules after the first `known`, but for aliases and those that were made by hand."""
    # Touching a module that was imported before the fork would copy its page of memory.
    newest = list(islice(reversed(sys.modules.items()), max(len(sys.modules) - known, 0)))
    found = []
    for name, module in reversed(newest):
        try:
            # Ordinary access would wake a module that loads lazily.
            spec = object.__getattribute__(module, "__spec__")
        except AttributeError:
            continue
        if isinstance(spec, ModuleSpec) and spec.name == name and (spec.origin or spec.submodule_search_locations):
            found.append((name, spec))
    return found


def is_library(spec: ModuleSpec) -> bool:
    if spec.origin in ("built-in", "frozen"):
        return True
    places = [_plain(spec.origin)] if spec.origin else spec.submodule_search_locations or []
    return all(map(is_library_file, places))


def _plain(origin: str) -> str:
    """Behind a relative link, Python 3.10 finds its first modules by a path with `..` in it."""
    return os.path.normpath(origin)


def is_library_file(path: str) -> bool:
    return path.startswith((STANDARD_LIBRARY, *OURS)) or is_installed(path)


def is_installed(path: str) -> bool:
    return any(folder in path for folder in INSTALLED)


def is_within(module: str, packages: Container[str]) -> bool:
    """Whether a module, or a package above it, is one of these."""
    while module and module not in packages:
        module = module.rpartition(".")[0]
    return bool(module)
