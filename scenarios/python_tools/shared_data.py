"""The data that a tool's code keeps in globals and class attributes, which all the runs of a process would share."""

import ast
import copy
import inspect
import sys
import threading
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from ...common.inputs.user_code import local_modules
from .clients import CONTAINERS, DRIVERS, VALUES, clients_in
from .source_use import SourceUse

LENDING = threading.RLock()
"""Held while a run's data stands in the place of the code's own. Two toolkits may import one module."""


@dataclass(frozen=True)
class Variable:
    """A name in a module, in a class, or in an object that a module holds."""

    owner: Any
    name: str

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.name)

    @contextmanager
    def holding(self, contents: Any) -> Iterator[None]:
        """Gives it other contents for a while. A container is refilled, since other names may refer to it."""
        original = self.value
        saved = copy.copy(original) if isinstance(original, CONTAINERS) else None
        if isinstance(original, CONTAINERS) and isinstance(contents, CONTAINERS):
            _refill(original, contents)
        else:
            self.bind(contents)
        try:
            yield
        finally:
            self.bind(original)
            if isinstance(original, CONTAINERS):
                _refill(original, saved)

    def bind(self, value: Any) -> None:
        if inspect.isclass(self.owner):
            setattr(self.owner, self.name, value)
        else:
            vars(self.owner)[self.name] = value


class SharedData:
    """What the functions of a module, and of the project's modules that it imports, keep outside any instance."""

    def __init__(self, module: str, folder: Path, ignored: Collection[str] = (), instance: Any = None) -> None:
        names = dict.fromkeys([module, *local_modules(module, folder)])
        self._modules = {name: sys.modules[name] for name in names if name in sys.modules}
        self._ignored, self._instance = ignored, instance
        self._use = SourceUse([tree for tree in map(_source_of, self._modules.values()) if tree])

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The data that the code names, each under an address such as `mailer:SENT` or `mailer:Mailer.count`."""
        found: dict[str, Variable] = {}
        seen = set() if self._instance is None else {id(self._instance)}
        with LENDING:
            for name, module in self._modules.items():
                found.update(self._variables_in(module, f"{name}:", seen))
        return found

    @cached_property
    def set_up(self) -> list[str]:
        """The addresses of the variables that a constructor assigns to."""
        return [address for address, variable in self.variables.items() if variable.name in self._use.set_up]

    @cached_property
    def is_constant(self) -> bool:
        """Whether calls can do without `LENDING`, and so run side by side."""
        return not (self.set_up or any(map(self.may_change, self.variables.values())))

    def may_change(self, variable: Variable) -> bool:
        """Whether the source shows an edit. A row can be edited under any name, so rows always may change."""
        value = variable.value
        if variable.name in self._use.edited:
            return True
        if not isinstance(value, CONTAINERS):
            return False
        items = list(value.values() if isinstance(value, dict) else value)
        return not value or not all(isinstance(item, (*VALUES, tuple)) or callable(item) for item in items)

    def clients_of(self, function: str, attributes: Mapping[str, Any]) -> list[Any]:
        """Returns the clients that a function names, or that one which it calls does."""
        names = self._use.reached_from(function)
        holders = [attributes, *map(vars, self._modules.values())]
        named = [holder[name] for holder in holders for name in names & holder.keys()]
        # A driver that is imported inside the function may not be loaded yet.
        named += [ModuleType(name) for name in names if DRIVERS.match(name)]
        return list(clients_in(named, set(), {id(variable.owner) for variable in self.variables.values()}))

    @contextmanager
    def guarded(self, but: Collection[str], advice: str) -> Iterator[None]:
        """Undoes and refuses a change to any variable but these, which no later call then sees."""
        variables = [variable for address, variable in self.variables.items() if address not in but]
        before = [(variable, variable.value, _snapshot(variable.value)) for variable in variables]
        try:
            yield
        finally:
            edited = [each for each in before if _snapshot(each[0].value) != each[2]]
            for variable, original, contents in edited:
                variable.bind(original)
                if isinstance(original, CONTAINERS):
                    _refill(original, contents)
            if edited:
                raise RuntimeError(f"it changed {edited[0][0].name}, which all runs would share; {advice}")

    def _variables_in(self, owner: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Variable]]:
        # A class's attribute that is only named through `self` is one of the instance's.
        named = self._use.named_on_others if inspect.isclass(owner) else self._use.named
        for name, value in list(vars(owner).items()):
            if name.startswith("__") or name in self._ignored or id(value) in seen:
                continue
            if self._holds_variables(value) and name in self._use.named | self._use.classes:
                seen.add(id(value))
                yield from self._variables_in(value, f"{prefix}{name}.", seen)
            elif name in named and isinstance(value, CONTAINERS):
                seen.add(id(value))
                yield prefix + name, Variable(owner, name)
            elif name in named and name in self._use.edited and not self._is_no_data(value):
                yield prefix + name, Variable(owner, name)

    def _holds_variables(self, value: Any) -> bool:
        kind = value if inspect.isclass(value) else type(value)
        is_data = issubclass(kind, (Enum, *CONTAINERS)) or (value is kind and issubclass(kind, BaseModel))
        return kind.__module__ in self._modules and hasattr(value, "__dict__") and not is_data

    def _is_no_data(self, value: Any) -> bool:
        return not isinstance(value, (*VALUES, tuple, frozenset, Iterator)) or hasattr(value, "close")


def _source_of(module: ModuleType) -> ast.Module | None:
    file = getattr(module, "__file__", None)
    return ast.parse(Path(file).read_bytes()) if file and file.endswith(".py") else None


def _snapshot(value: Any) -> Any:
    """Copies the containers and records in a value. Anything else stands for itself."""
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, list | deque):
        return [_snapshot(item) for item in value]
    return copy.copy(value) if isinstance(value, set | BaseModel) else value


def _refill(container: Any, contents: Any) -> None:
    items = dict(contents.items()) if isinstance(contents, Mapping) else list(contents)
    container.clear()
    if isinstance(container, list | deque):
        container.extend(items)
    else:
        container.update(items)
