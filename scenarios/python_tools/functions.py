"""Typed Python functions as the tools of a simulated world."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ...agent.ports import Symptom, ToolError
from ...common.values import Row
from ...common.watching.acts import BEYOND_REFUSAL, Act
from ...common.watching.watch import Stopped, Watch
from ...evidence.events import Change, Sight
from ...evidence.fate.decision import Response
from ...gateway.tools.contract import Effect, Invocation
from ..simulation.backends import SimulatedBackend
from .clients import may_have_been_used
from .outside import OutsidePermit
from .shared_data import LENDING, SharedData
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


class Prepared(NamedTuple):
    """A function that is ready to be called on a copy of the state."""

    function: Callable[..., Any]
    supplied: Mapping[str, Any]
    changes: Callable[[], tuple[Change, ...]]
    """Returns what the call did to the copy."""
    clients: Sequence[Any]
    """The objects that it names which are not plain data, and through which it may act unseen."""


@dataclass(frozen=True)
class CodeTool(SimulatedBackend, ABC):
    """A back end that calls the user's Python, and turns its edits to the state into changes."""

    errors: Collection[str]
    """The names of the exceptions that the agent is to see."""

    async def work(self, call: Invocation) -> Effect:
        permission = OutsidePermit(call, self.is_harmless)
        try:
            effect = await asyncio.to_thread(self._perform, call, permission)
        finally:
            permission.expire()
        changes = effect.changes or ()
        if changes and not self.writes:
            raise RuntimeError(f"{call.name} changed {changes[0].collection}, but is not declared as a write")
        if not all(call.sees(change.after or {}) for change in changes):
            denial = ToolError("denied: a record cannot be given to another tenant", Symptom.DENIED)
            if not effect.outside:
                raise denial
            return replace(effect, result=None, changes=(), response=Response.CRASH, failure=denial.failure)
        return effect

    def _perform(self, call: Invocation, permission: OutsidePermit) -> Effect:
        with closing(self.workspace(call)) as workspace, self.prepared(call, workspace) as prepared:
            try:
                arguments = dict(arguments_model(prepared.function, prepared.supplied)(**call.args))
            except ValidationError as error:
                raise ToolError(f"invalid arguments: {error.errors()[0]['msg']}", Symptom.INVALID) from None
            watch = Watch(permission, closely=self.writes and bool(prepared.clients))
            try:
                result = _watched(watch, partial(prepared.function, **arguments, **prepared.supplied), permission.loop)
            except Exception as error:
                refusal = None if error is watch.refusal else self._as_refusal(error, call)
                if refusal is None and isinstance(error, StopIteration):
                    # A future cannot hold this error, so the call would never end.
                    advice = f"if {call.name} refuses a call so, list StopIteration under tool_errors"
                    raise RuntimeError(f"{call.name} raised StopIteration; {advice}") from error
                if refusal is None:
                    raise
                return self._refused(refusal, prepared, watch)
            effect = self._observed(as_json(result), prepared, watch)
        # Code that keeps no state, or may have worked unseen, can show its work only by its result.
        if not effect.changes and (not call.state or (effect.sight is Sight.PARTIAL and not effect.outside)):
            return replace(effect, changes=None)
        return effect

    def _observed(self, result: Any, prepared: Prepared, watch: Watch) -> Effect:
        outside = tuple(sorted({act.kind.value for act in watch.acts if not self.is_harmless(act)}))
        used_a_client = watch.closely and any(may_have_been_used(client, set(watch.ran)) for client in prepared.clients)
        sight = Sight.PARTIAL if outside or used_a_client else Sight.WATCHED
        return Effect(result, prepared.changes(), sight, outside=outside)

    def _refused(self, error: ToolError, prepared: Prepared, watch: Watch) -> Effect:
        """Returns what a call had done before it refused. If that is nothing, the refusal is an ordinary one."""
        effect = self._observed(None, prepared, watch)
        in_doubt = effect.sight is Sight.PARTIAL and error.failure.symptom.leaves_doubt
        if not (effect.changes or effect.outside or in_doubt):
            raise error from None
        broke_off = in_doubt or not BEYOND_REFUSAL.isdisjoint(effect.outside)
        response = Response.CRASH if broke_off and not effect.changes else Response.ERROR
        return replace(effect, response=response, failure=error.failure)

    def _as_refusal(self, error: Exception, call: Invocation) -> ToolError | None:
        if isinstance(error, ToolError):
            return error
        if any(kind.__name__ == name.split(".")[-1] for kind in type(error).__mro__ for name in self.errors):
            return ToolError(str(error) or type(error).__name__)
        error.add_note(f"if {call.name} refuses a call so, list {type(error).__name__} under tool_errors")
        return None

    def is_harmless(self, act: Act) -> bool:
        """A read may reach the outside freely, as a real one does."""
        return not self.writes

    def workspace(self, call: Invocation) -> Workspace:
        return Workspace(call, {}, {}, self.writes)

    @abstractmethod
    def prepared(self, call: Invocation, workspace: Workspace) -> AbstractContextManager[Prepared]: ...


def _watched(watch: Watch, function: Callable[[], Any], loop: asyncio.AbstractEventLoop) -> Any:
    """Returns a function's result. If the watch stopped it, that is raised, whatever the code made of it."""
    try:
        result = watch.run(function)
        if inspect.isawaitable(result):
            result = asyncio.run_coroutine_threadsafe(watch.awaited(result), loop).result()
        return result
    finally:
        with suppress(Stopped):
            watch.finish()
        if watch.refusal is not None:
            raise watch.refusal from None


@dataclass(frozen=True)
class FunctionTool(CodeTool):
    """A back end that calls a function, which may take the `state` and the `caller`."""

    function: Callable[..., Any]
    folder: str = "."

    @contextmanager
    def prepared(self, call: Invocation, workspace: Workspace) -> Iterator[Prepared]:
        state = workspace.collections(list(call.state))
        offered = {"state": state, "caller": call.caller}
        names = supplied_to(self.function, self.tool.parameters.get("properties", ()))
        supplied = {name: offered[name] for name in names}
        shared, clients = _surroundings(self.function, self.folder)
        prepared = Prepared(self.function, supplied, lambda: workspace.changes(state), clients)
        with ExitStack() as stack:
            if not shared.is_constant:
                stack.enter_context(LENDING)
            if self.writes:
                advice = "keep that in the world's `state`, or make the module a `toolkit`"
                stack.enter_context(shared.guarded((), advice))
            yield prepared


@lru_cache(maxsize=1024)
def _surroundings(function: Callable[..., Any], folder: str) -> tuple[SharedData, list[Any]]:
    """Returns the data around a function, and the clients that the function names."""
    shared = SharedData(function.__module__, Path(folder))
    return shared, shared.clients_of(function.__name__, {})
