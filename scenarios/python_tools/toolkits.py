"""A class, an object or a module as a world's tools, with no edit to its code.

Each call gets an instance of its own over a copy of the state, so runs share nothing and a restart loses nothing.
"""

import copy
import dataclasses
import inspect
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from ...common.inputs.user_code import import_named
from ...common.remembered import Identical
from ...common.watching.acts import Act, Outside
from ...gateway.tools.contract import Invocation
from ..formats.world import Layout, Toolkit
from .functions import CodeTool, Prepared
from .shared_data import LENDING, SharedData, Variable
from .toolkit_packages import borrow_packages
from .workspace import Workspace, can_be_stored, row_type_of


def loaded_toolkit(declared: Toolkit, folder: str) -> "LoadedToolkit":
    if declared.interpreter:
        borrow_packages(declared.interpreter, declared.python, Path(folder))
    return _loaded(Identical(import_named(declared.python, folder)), declared.model_dump_json(), folder)


@lru_cache(maxsize=32)
def _loaded(target: Identical, declared: str, folder: str) -> "LoadedToolkit":
    return LoadedToolkit(target.value, Toolkit.model_validate_json(declared), Path(folder))


class LoadedToolkit:
    """A toolkit's code, which can make an instance over any state."""

    def __init__(self, target: Any, declared: Toolkit, folder: Path) -> None:
        self.target, self.declared, self._folder = target, declared, folder
        self._clients: dict[str, list[Any]] = {}

    @cached_property
    def shared(self) -> SharedData:
        module = self.target.__name__ if inspect.ismodule(self.target) else self.target.__module__
        # An object's own attributes are copied for each call, and need no lending.
        instance = None if inspect.isclass(self.target) or inspect.ismodule(self.target) else self.target
        return SharedData(module, self._folder, self.declared.ignore, instance)

    @cached_property
    def _lent(self) -> dict[str, Variable]:
        """The globals and class attributes that are state, by the names of their collections."""
        return {name: self.shared.variables[address] for address, name in self.declared.layout.variables.items()}

    @cached_property
    def state_parameter(self) -> inspect.Parameter | None:
        """The constructor's parameter that takes the state: the one that is named so, or that nothing else fills."""
        if not inspect.isclass(self.target):
            return None
        parameters = inspect.signature(self.target, eval_str=True).parameters
        if self.declared.state and self.declared.state in parameters:
            return parameters[self.declared.state]
        required = (p for p in parameters.values() if p.default is p.empty and p.name not in self.declared.args)
        unfilled = [p for p in required if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if len(unfilled) > 1 or any(p.annotation in (str, Path) or p.name.endswith(("path", "file")) for p in unfilled):
            names = ", ".join(p.name for p in unfilled)
            raise TypeError(f"its constructor needs {names}; give what is not the state under args")
        return next(iter(unfilled), None)

    @cached_property
    def template(self) -> Any:
        """The instance of which each call gets a copy, where the constructor does not take the state."""
        return self.target(**self._arguments) if inspect.isclass(self.target) else self.target

    def construct(self, collections: Mapping[str, Any]) -> tuple[Any, Any]:
        """Returns a new instance, and the state as it was handed to its constructor."""
        if self.state_parameter is None:
            return (self.target if inspect.ismodule(self.target) else copy.copy(self.template)), collections
        kind, state = self._state_class, collections
        if kind:
            state = kind.model_construct(**collections) if issubclass(kind, BaseModel) else kind(**collections)
        return self.target(**self._arguments, **{self.state_parameter.name: state}), state

    def methods(self, instance: Any) -> dict[str, Callable[..., Any]]:
        """Returns the methods that are tools. Unless `reads` names them, inherited ones of a library are not."""
        declared, found = self.declared, {}
        for name, _ in inspect.getmembers_static(instance):
            static = inspect.getattr_static(instance, name)
            if name.startswith("_") or not inspect.isroutine(static) or isinstance(static, cached_property):
                continue
            method = getattr(instance, name)
            named = any(fnmatchcase(name, pattern) for pattern in (*declared.writes, *(declared.reads or ())))
            if named or (declared.reads is None and self._is_own(method)):
                found[name] = method
        return found

    @cached_property
    def row_types(self) -> dict[str, Any]:
        """The class of each collection's rows, where it has one. Calls add those that they come upon."""
        layout, types = self.declared.layout, dict[str, Any]()
        if self._state_class:
            types |= {name: _row_annotation(hint) for name, hint in get_type_hints(self._state_class).items()}
        elif self.state_parameter is None:
            held = collections_in(getattr(self.template, layout.holder)) if layout.holder else {}
            held |= {name: getattr(self.template, attribute) for attribute, name in layout.attributes.items()}
            types |= {name: row_type_of(value) for name, value in held.items()}
        for name, variable in self._lent.items():
            with LENDING:
                types[name] = row_type_of(variable.value)
        return {name: kind for name, kind in types.items() if kind}

    @contextmanager
    def prepared(self, method: str, workspace: Workspace) -> Iterator[Prepared]:
        """Readies a method. The run's data stands in the code's globals until the call is over."""
        with ExitStack() as stack:
            if self._lent or not self.shared.is_constant:
                stack.enter_context(LENDING)
            for name, variable in self._lent.items():
                stack.enter_context(variable.holding(workspace.collection(name)))
            prepared = self._prepare(method, workspace)
            # What a constructor puts in a global is put there afresh for each call.
            lent = [*self.declared.layout.variables, *(self.shared.set_up if self.state_parameter else ())]
            advice = "make it plain data and give it under the world's `state`, or list it under toolkit.ignore"
            stack.enter_context(self.shared.guarded(lent, advice))
            yield prepared

    def is_own_file(self, path: str) -> bool:
        """Whether a file is the toolkit's copy of one that its constructor was given, or lies beside that."""
        return bool(self.declared.args) and Path(path).is_relative_to(Path(self._scratch.name).resolve())

    def _lent_value(self, variable: Variable, instance: Any) -> Any:
        # An assignment through `self` hides the attribute of the class.
        is_inherited = inspect.isclass(variable.owner) and isinstance(instance, variable.owner)
        value = getattr(instance, variable.name) if is_inherited else variable.value
        if not isinstance(value, Mapping | list) and not can_be_stored(value):
            advice = "if it holds no state, list it under toolkit.ignore"
            raise RuntimeError(f"it put a {type(value).__name__} in {variable.name}, which no run can keep; {advice}")
        return value

    def _clients_of(self, method: str, instance: Any) -> list[Any]:
        if method not in self._clients:
            layout = self.declared.layout
            state = (layout.holder, *layout.attributes)
            members = {name: value for name, value in inspect.getmembers_static(instance) if name not in state}
            others = {name: value for name, value in members.items() if not hasattr(value, "__get__")}
            self._clients[method] = self.shared.clients_of(method, others)
        return self._clients[method]

    def _prepare(self, method: str, workspace: Workspace) -> Prepared:
        layout: Layout = self.declared.layout
        own = {*layout.attributes.values(), *self._lent}
        instance, state = self.construct(workspace.collections([name for name in layout.shapes if name not in own]))
        if layout.holder and self.state_parameter is None:
            _assign(instance, layout.holder, _refilled(getattr(instance, layout.holder), state))
        for attribute, name in layout.attributes.items():
            _assign(instance, attribute, _refilled(getattr(instance, attribute), workspace.collection(name)))

        def changes() -> Any:
            held = getattr(instance, layout.holder) if layout.holder else state
            if not isinstance(held, Mapping):
                held = {name: value for name, value in collections_in(held).items() if name in layout.shapes}
            attributes = {name: getattr(instance, attribute) for attribute, name in layout.attributes.items()}
            attributes |= {name: self._lent_value(variable, instance) for name, variable in self._lent.items()}
            return workspace.changes(held) + workspace.changes(attributes)

        function = getattr(instance, method)
        supplied = dict.fromkeys(self.supplied_to(function), state)
        return Prepared(function, supplied, changes, self._clients_of(method, instance))

    def supplied_to(self, method: Callable[..., Any]) -> list[str]:
        """Returns the parameter through which a method takes the state, if the constructor does not."""
        name = self.declared.state
        return [name] if name and not self.state_parameter and name in inspect.signature(method).parameters else []

    @cached_property
    def _state_class(self) -> Any:
        kind = self.state_parameter.annotation if self.state_parameter else None
        options = get_args(kind) if type(None) in get_args(kind) else (kind,)
        return next((each for each in options if _is_record(each)), None)

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments. One that names a file gets a copy, so that no tool can overwrite it."""
        arguments = dict(self.declared.args)
        for name, value in self.declared.args.items():
            with suppress(OSError):
                if isinstance(value, str) and (self._folder / value).is_file():
                    arguments[name] = shutil.copy(self._folder / value, self._scratch.name)
        return arguments

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="seatrial-")

    def _is_own(self, method: Callable[..., Any]) -> bool:
        if inspect.ismodule(self.target):
            return method.__module__ == self.target.__name__
        kind = self.target if inspect.isclass(self.target) else type(self.target)
        module = getattr(method, "__module__", None) or ""
        file = getattr(inspect.getmodule(method), "__file__", None)
        local = file and Path(file).is_relative_to(self._folder) and "site-packages" not in file
        return bool(module == kind.__module__ or local)


@dataclass(frozen=True)
class MethodTool(CodeTool):
    """A back end that calls a toolkit's method."""

    handles_keys = True
    toolkit: LoadedToolkit

    def workspace(self, call: Invocation) -> Workspace:
        return Workspace(call, self.toolkit.declared.layout.shapes, self.toolkit.row_types, self.writes)

    def prepared(self, call: Invocation, workspace: Workspace) -> AbstractContextManager[Prepared]:
        return self.toolkit.prepared(self.tool.method or "", workspace)

    def is_harmless(self, act: Act) -> bool:
        """A toolkit may save its state to the copy of the file from which it loaded that."""
        keeps_state = bool(self.toolkit.declared.layout.shapes)
        saves_its_state = keeps_state and act.kind is Outside.FILE and self.toolkit.is_own_file(act.target)
        return saves_its_state or super().is_harmless(act)


def collections_in(holder: Any) -> dict[str, Any]:
    if isinstance(holder, Mapping):
        return dict(holder)
    if dataclasses.is_dataclass(holder):
        return {field.name: getattr(holder, field.name) for field in dataclasses.fields(holder)}
    return dict(getattr(holder, "__dict__", {}))


def _refilled(example: Any, contents: Any) -> Any:
    """Returns the contents in the kind of container that the example is, such as a `defaultdict` or a model."""
    if type(example) is dict or not isinstance(contents, Mapping):
        return contents
    container = copy.copy(example)
    if isinstance(container, dict):
        container.clear()
        container.update(contents.items())
        return container
    for name, value in contents.items():
        _assign(container, name, value)
    return container


def _assign(instance: Any, attribute: str, value: Any) -> None:
    """Sets an attribute, even of a frozen dataclass or a model that would validate it."""
    object.__setattr__(instance, attribute, value)


def _is_record(kind: Any) -> bool:
    return (
        inspect.isclass(kind)
        and not get_origin(kind)
        and (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind))
    )


def _row_annotation(hint: Any) -> Any:
    row = get_args(hint)[-1] if get_origin(hint) in (dict, list) and get_args(hint) else hint
    return None if row in (Any, dict, list) else row
