"""Typed Python functions as the tools of a simulated world."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ...agent.ports import Symptom, ToolError
from ...common.values import Row
from ...evidence.events import Change, Sight
from ...gateway.tools.contract import Effect, Invocation
from .backends import SimulatedBackend
from .workspace import Workspace, as_json

SUPPLIED = ("state", "caller")
"""The parameters that Seatrial fills in, unless they are the tool's own."""


def described(function: Callable[..., Any], supplied: Collection[str]) -> Row:
    """Returns the description and the parameters that a function's code states."""
    schema = arguments_model(function, supplied).model_json_schema()
    return {"description": inspect.getdoc(function) or "", "parameters": schema}


def supplied_to(function: Callable[..., Any], declared: Collection[str]) -> list[str]:
    """Returns those of `SUPPLIED` that are not the tool's own, as `state: str` in an address is."""
    parameters = _parameters(function)
    named = (name for name in SUPPLIED if name in parameters and name not in declared)
    return [name for name in named if not _is_scalar(parameters[name].annotation)]


def arguments_model(function: Callable[..., Any], supplied: Collection[str]) -> type[BaseModel]:
    if inspect.ismethod(function):
        # Each call has an instance of its own, but they all share one model.
        receiver = next(iter(_parameters(function.__func__)), "")
        return _arguments_model(function.__func__, frozenset([receiver, *supplied]))
    return _arguments_model(function, frozenset(supplied))


@lru_cache(maxsize=1024)
def _arguments_model(function: Callable[..., Any], supplied: frozenset[str]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (Any if p.annotation is p.empty else p.annotation, ... if p.default is p.empty else p.default)
        for name, p in _parameters(function).items()
        if name not in supplied
    }
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)


@lru_cache(maxsize=1024)
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _is_scalar(annotation: Any) -> bool:
    if (origin := get_origin(annotation)) is None:
        return isinstance(annotation, type) and issubclass(annotation, str | int | float | Enum | None)
    if origin is Annotated:
        return _is_scalar(get_args(annotation)[0])
    is_union = getattr(origin, "__name__", "") in ("Union", "UnionType")
    return origin is Literal or (is_union and all(map(_is_scalar, get_args(annotation))))


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


class Prepared(NamedTuple):
    """A function that is ready to be called on a copy of the state."""

    function: Callable[..., Any]
    supplied: Mapping[str, Any]
    changes: Callable[[], tuple[Change, ...]]
    """Returns what the call did to the copy."""


@dataclass(frozen=True)
class CodeTool(SimulatedBackend, ABC):
    """A back end that calls the user's Python, and turns its edits to the state into changes."""

    errors: Collection[str]
    """The names of the exceptions that the agent is to see."""

    async def work(self, call: Invocation) -> Effect:
        result, changes = await asyncio.to_thread(self._perform, call, asyncio.get_running_loop())
        if changes and not self.writes:
            raise RuntimeError(f"{call.name} changed {changes[0].collection}, but is not declared as a write")
        if not all(call.sees(change.after or {}) for change in changes):
            raise ToolError("denied: a record cannot be given to another tenant", Symptom.DENIED)
        # Code that keeps no state can show its work only by its result.
        return Effect(result, changes if changes or call.state else None, Sight.WATCHED)

    def _perform(self, call: Invocation, loop: asyncio.AbstractEventLoop) -> tuple[Any, tuple[Change, ...]]:
        with closing(self.workspace(call)) as workspace:
            function, supplied, changes_made = self.prepare(call, workspace)
            try:
                arguments = dict(arguments_model(function, supplied)(**call.args))
            except ValidationError as error:
                raise ToolError(f"invalid arguments: {error.errors()[0]['msg']}", Symptom.INVALID) from None
            try:
                result = function(**arguments, **supplied)
                if inspect.isawaitable(result):
                    result = asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()
            except ToolError:
                raise
            except Exception as error:
                if any(kind.__name__ == name.split(".")[-1] for kind in type(error).__mro__ for name in self.errors):
                    raise ToolError(str(error) or type(error).__name__) from None
                error.add_note(f"if {call.name} refuses a call so, list {type(error).__name__} under tool_errors")
                raise
            return as_json(result), changes_made()

    def workspace(self, call: Invocation) -> Workspace:
        return Workspace(call, {}, {}, self.writes)

    @abstractmethod
    def prepare(self, call: Invocation, workspace: Workspace) -> Prepared: ...


@dataclass(frozen=True)
class FunctionTool(CodeTool):
    """A back end that calls a function, which may take the `state` and the `caller`."""

    function: Callable[..., Any]

    def prepare(self, call: Invocation, workspace: Workspace) -> Prepared:
        state = workspace.collections(list(call.state))
        offered = {"state": state, "caller": call.caller}
        names = supplied_to(self.function, self.tool.parameters.get("properties", ()))
        return Prepared(self.function, {name: offered[name] for name in names}, lambda: workspace.changes(state))
