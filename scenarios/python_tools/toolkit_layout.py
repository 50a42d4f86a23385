"""Looks at a toolkit once, when its world is loaded, to find its tools and where it keeps its state."""

import copy
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from ...common.inputs.declared import unknown_name
from ...common.values import Row
from ...evidence.secrets.redaction import environment_secrets
from ..formats.world import Layout
from ..references import Problem
from .functions import described
from .shared_data import LENDING, Variable
from .toolkits import LoadedToolkit, collections_in
from .workspace import as_given, as_json, as_rows, can_be_stored, shape_of


@dataclass(frozen=True)
class ToolkitSurvey:
    """What one instance of a toolkit shows, over the state that the world gives."""

    toolkit: LoadedToolkit
    given: Mapping[str, Any]

    @cached_property
    def tools(self) -> dict[str, Row]:
        writes, supplied = self.toolkit.declared.writes, self.toolkit.supplied_to
        return {
            name: {
                **described(method, supplied(method)),
                "method": name,
                "writes": any(fnmatchcase(name, pattern) for pattern in writes),
            }
            for name, method in self.toolkit.methods(self._instance).items()
        }

    @cached_property
    def collections(self) -> dict[str, Any]:
        """All the state: what the world gives, and the rest as the toolkit starts with it."""
        held = collections_in(self._attributes[self._holder]) if self._holder else {}
        own = {name: self._attributes[attribute] for attribute, name in self._adopted.items()}
        own |= {name: self._starting_values[address] for address, name in self._variables.items()}
        return {**{name: value for name, value in held.items() if can_be_stored(value)}, **own, **self._completed}

    @cached_property
    def _completed(self) -> dict[str, Any]:
        """What the world gives, with the defaults of its rows' classes, which a write would else seem to have set."""
        typed = {name: as_json(self._typed(name)) for name in self.given if name in self.toolkit.row_types}
        return {name: _with_defaults(value, typed.get(name)) for name, value in self.given.items()}

    def _typed(self, name: str) -> Any:
        return as_given(as_rows(self.given[name]), shape_of(self.given[name]), self.toolkit.row_types.get(name))

    @property
    def layout(self) -> Layout:
        shapes = {name: shape_of(value) for name, value in self.collections.items()}
        return Layout(shapes=shapes, holder=self._holder, attributes=self._adopted, variables=self._variables)

    def problems(self) -> Iterator[Problem]:
        yield from self._unknown_methods()
        yield from self._state_without_a_place()
        yield from self._attributes_not_copied()
        yield from self._variables_not_copied()

    def _unknown_methods(self) -> Iterator[Problem]:
        for key in ("writes", "reads"):
            for i, pattern in enumerate(getattr(self.toolkit.declared, key) or ()):
                if not any(fnmatchcase(name, pattern) for name in self.tools):
                    public = [name for name in dir(self._instance) if name[0] != "_"]
                    yield Problem(("toolkit", key, i), unknown_name("method", pattern, public))

    def _state_without_a_place(self) -> Iterator[Problem]:
        a_method_takes_it = any(map(self.toolkit.supplied_to, self.toolkit.methods(self._instance).values()))
        if self.toolkit.state_parameter or self._holder or a_method_takes_it:
            return
        placed = {*self._adopted.values(), *self._variables.values()}
        unplaced = [name for name in self.given if name not in placed]
        if unplaced:
            what = f"the collection {unplaced[0]!r}"
        elif self.toolkit.declared.state:
            what = repr(self.toolkit.declared.state)
        else:
            return
        advice = "name the parameter or attribute that takes the state under toolkit.state"
        yield Problem(("toolkit", "state"), f"the toolkit has no place for {what}; {advice}")

    def _attributes_not_copied(self) -> Iterator[Problem]:
        for name, value in self._attributes.items():
            rebuilt = self.toolkit.state_parameter and self._is_part_of_state(value)
            if name not in (self._holder, *self._adopted) and not rebuilt:
                shared = f"the attribute {name!r} cannot be copied for each run"
                advice = "if it holds no state, list it under toolkit.ignore"
                yield Problem(("toolkit",), f"{shared}; {advice}", fatal=isinstance(value, Mapping | list | set))

    def _variables_not_copied(self) -> Iterator[Problem]:
        for address, variable in self._shared.items():
            if address not in self._variables:
                shared = f"{address} cannot be copied for each run"
                advice = f"make it plain data or, if it holds no state, list {variable.name!r} under toolkit.ignore"
                yield Problem(("toolkit",), f"{shared}; {advice}", fatal=False)

    @cached_property
    def _shared(self) -> dict[str, Variable]:
        """The globals and class attributes that calls may change, or that the world gives a value."""
        shared = self.toolkit.shared
        return {
            address: variable
            for address, variable in shared.variables.items()
            if shared.may_change(variable) or variable.name.lstrip("_") in self.given
            if not (self.toolkit.state_parameter and address in shared.set_up)
            if not self._is_the_instances(variable) and not _holds_a_secret(variable.value)
        }

    @cached_property
    def _starting_values(self) -> dict[str, Any]:
        """A copy of each of those that holds plain data, taken while no run's data stands in its place."""
        values = {}
        for address, variable in self._shared.items():
            with LENDING:
                if can_be_stored(variable.value):
                    values[address] = copy.deepcopy(variable.value)
        return values

    def _is_the_instances(self, variable: Variable) -> bool:
        """Whether a class's attribute is only the default for one that the instance has, or is where the state goes."""
        if not (inspect.isclass(variable.owner) and isinstance(self._instance, variable.owner)):
            return False
        return variable.name in getattr(self._instance, "__dict__", ()) or variable.name == self.toolkit.declared.state

    @cached_property
    def _variables(self) -> dict[str, str]:
        """Those that hold plain data, each with the name of the collection that it becomes."""
        taken = set(self._adopted.values())
        if self._holder:
            taken |= collections_in(self._attributes[self._holder]).keys()
        if self._holder or self.toolkit.state_parameter or self.toolkit.declared.state:
            taken |= self.given.keys()
        names = {}
        for address in self._starting_values:
            name = self._shared[address].name.lstrip("_")
            names[address] = re.sub(r"\W", "_", address) if name in taken else name
            taken.add(names[address])
        return names

    @cached_property
    def _constructed(self) -> tuple[Any, Any]:
        return self.toolkit.construct({name: copy.copy(self._typed(name)) for name in self.given})

    @property
    def _instance(self) -> Any:
        return self._constructed[0]

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        """The instance's data, with that of its class where the code names it only through `self`."""
        own = getattr(self._instance, "__dict__", {})
        classes = type(self._instance).__mro__
        on_the_class = {each.name for each in self._shared.values() if any(each.owner is kind for kind in classes)}
        containers = {id(each.value) for each in self._shared.values() if isinstance(each.value, dict | list | set)}
        members = () if inspect.ismodule(self._instance) else inspect.getmembers_static(self._instance)
        return {
            name: getattr(self._instance, name)
            for name, value in members
            if not name.startswith(("__", "_abc_", "model_")) and name not in self.toolkit.declared.ignore
            if inspect.ismemberdescriptor(value) or not (callable(value) or hasattr(value, "__get__"))
            if hasattr(self._instance, name)
            if (name in own or name not in on_the_class) and id(value) not in containers
        }

    @cached_property
    def _holder(self) -> str | None:
        if self.toolkit.declared.state in self._attributes:
            return self.toolkit.declared.state
        if self.given.keys() <= {name.lstrip("_") for name in self._attributes} and not self.toolkit.state_parameter:
            return None
        holding = (
            name for name, value in self._attributes.items() if self.given.keys() <= collections_in(value).keys()
        )
        same = (name for name, value in self._attributes.items() if value is self._constructed[1])
        return next(same, None) or (next(holding, None) if self.given else None)

    @cached_property
    def _adopted(self) -> dict[str, str]:
        """The other attributes that hold data, each with the name of the collection that it becomes."""
        taken = self.given.keys() if self._holder or self.toolkit.state_parameter else ()
        return {
            name: f"toolkit_{name.lstrip('_')}" if name.lstrip("_") in taken else name.lstrip("_")
            for name, value in self._attributes.items()
            if name != self._holder and not self._is_part_of_state(value) and can_be_stored(value)
        }

    def _is_part_of_state(self, value: Any) -> bool:
        """Returns whether a value is, or holds, the very objects of the state, as an index of its rows does."""
        return any(id(each) in self._state_objects for each in (value, *_parts(value)))

    @cached_property
    def _state_objects(self) -> set[int]:
        holder = self._attributes[self._holder] if self._holder else self._constructed[1]
        collections = collections_in(holder).values()
        objects = (holder, *collections, *(row for collection in collections for row in _parts(collection)))
        return {id(each) for each in objects if not isinstance(each, str | int | float | None)}


def _holds_a_secret(value: Any) -> bool:
    """Whether a value has one of the environment's secrets in it. Settings like that must not be stored as state."""
    secrets = environment_secrets()
    with LENDING:
        text = repr(value) if secrets else ""
    return any(secret in text for secret in secrets)


def _with_defaults(given: Any, typed: Any) -> Any:
    if isinstance(given, dict) and isinstance(typed, dict):
        filled = {key: _with_defaults(item, typed.get(key)) for key, item in given.items()}
        return filled | {key: item for key, item in typed.items() if key not in given}
    if isinstance(given, list) and isinstance(typed, list) and len(given) == len(typed):
        return list(map(_with_defaults, given, typed))
    return given


def _parts(value: Any) -> list[Any]:
    return value if isinstance(value, list) else list(collections_in(value).values())
