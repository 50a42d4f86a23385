"""A Python agent uses this module to call the run's tools, and to pass its own functions through the gateway."""

import asyncio
import functools
import inspect
import json
import os
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent import futures
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlsplit
from weakref import WeakSet

from ..common.json_form import from_json_form, to_json_form
from ..common.watching.acts import Act
from ..common.watching.watch import Watch
from .errors import Symptom, ToolError
from .values import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])
PERFORM = 202
"""The gateway's answer when a call is authorized, and the agent's own function is to do the work."""

_own: dict[str, Callable[..., Any]] = {}
_wrappers: WeakSet[Callable[..., Any]] = WeakSet()
_running: ContextVar["_OwnCall | None"] = ContextVar("running", default=None)


def _send(path: str, body: Any = None) -> tuple[int, Any]:
    address = urlsplit(os.environ["SEATRIAL_TOOLS_URL"])
    headers = {"Authorization": f"Bearer {os.environ['SEATRIAL_RUN_TOKEN']}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(to_json_form(body, fallback=str)).encode()
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.request("GET" if body is None else "POST", address.path + path, data, headers)
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    if response.status < 400:
        return response.status, json.loads(text)
    try:
        error = json.loads(text)
    except ValueError:
        raise ToolError(text, Symptom.MALFORMED) from None
    raise ToolError(error["error"], error.get("code", Symptom.FAILED), error.get("retry_after"))


@dataclass(frozen=True)
class Tools(Mapping[str, Callable[..., Any]]):
    """The world's tools: `tools["refund"](order_id="o1")`, awaited in an async agent. A failure is a `ToolError`."""

    asynchronous: bool

    @functools.cached_property
    def specs(self) -> list[ToolSpec]:
        return [ToolSpec(**spec) for spec in _send("")[1]["tools"]]

    def __getitem__(self, name: str) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            return _send(f"/{quote(name, safe='')}", arguments)[1]

        return functools.partial(asyncio.to_thread, call) if self.asynchronous else call

    def __iter__(self) -> Iterator[str]:
        return (spec.name for spec in self.specs)

    def __len__(self) -> int:
        return len(self.specs)

    def __contains__(self, name: object) -> bool:
        return name in list(self)


def tool(function: F) -> F:
    """Pass calls to one of the agent's own functions through the gateway. Outside a run it changes nothing."""
    if "SEATRIAL_TOOLS_URL" not in os.environ:
        return function
    return wrapped(function, function.__name__, None)


def wrapped(function: F, name: str, offered: Collection[str] | None) -> F:
    """Returns a function that makes its calls as the tool `name`. Only the `offered` arguments are sent, if known."""
    _own[name] = function

    @functools.wraps(function)
    def through(*args: Any, **kwargs: Any) -> Any:
        call = _OwnCall(function, name, offered, args, kwargs)
        return function(*args, **kwargs) if call.is_part_of_another else call.run(asyncio.run)

    @functools.wraps(function)
    async def through_async(*args: Any, **kwargs: Any) -> Any:
        loop = asyncio.get_running_loop()
        call = _OwnCall(function, name, offered, args, kwargs)
        if call.is_part_of_another:
            return await function(*args, **kwargs)
        return await asyncio.to_thread(call.run, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result())

    wrapper = through_async if inspect.iscoroutinefunction(function) else through
    _wrappers.add(wrapper)
    return cast(F, wrapper)


def is_wrapped(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and function in _wrappers


class _OwnCall:
    """One call to a function wrapped with `tool`.

    The gateway decides whether, and how often, the function runs, and what its caller then sees.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        offered: Collection[str] | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._name, self._offered = name, offered
        self._function, self._bound = function, inspect.signature(function).bind(*args, **kwargs)
        self._returned: Any = None
        self._raised: Exception | None = None

    @property
    def is_part_of_another(self) -> bool:
        """Whether one form of a tool is calling its other, as an async one often calls the sync one."""
        outer = _running.get()
        return outer is not None and outer._name == self._name and outer._function is not self._function

    def run(self, wait: Callable[[Any], Any]) -> Any:
        try:
            status, body = _send(f"/{quote(self._name, safe='')}", dict(self._arguments()))
            while status == PERFORM:
                status, body = _send(f"/{body['tool']}/{body['function_request']}", self._perform(body, wait))
        except ToolError as error:
            raise (self._raised if str(self._raised) == str(error) and self._raised else error) from None
        return self._returned if to_json_form(self._returned, fallback=str) == body else body

    def _arguments(self) -> Generator[tuple[str, Any]]:
        """Yields the arguments that can be sent as JSON. What a framework injects, such as its context, is left out."""
        for name, value in self._bound.arguments.items():
            spread = self._bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            given = value if spread else {name: value}
            if self._offered is not None:
                given = {key: item for key, item in given.items() if key in self._offered}
            try:
                yield from to_json_form(given).items()
            except ValueError:
                continue

    def _take_recorded(self, args: dict[str, Any]) -> None:
        """After a restart, the gateway puts back the ids and keys that the function was first called with."""
        sent, bound = dict(self._arguments()), self._bound
        spread = (p.name for p in bound.signature.parameters.values() if p.kind is inspect.Parameter.VAR_KEYWORD)
        extra = bound.arguments.get(next(spread, ""), {})
        for name in (name for name, value in args.items() if value != sent[name]):
            holder = extra if name in extra else bound.arguments
            holder[name] = from_json_form(args[name], like=holder[name])

    def _perform(self, request: dict[str, Any], wait: Callable[[Any], Any]) -> dict[str, Any]:
        """Runs a function, and returns its outcome with what it was seen to act on."""
        watch = Watch(closely=True)
        before = _running.set(self)
        try:
            outcome = self._outcome(request, watch, wait)
        finally:
            _running.reset(before)
        watch.finish()
        return outcome | {"acts": [list(act) for act in watch.acts if not _is_the_gateway(act)]}

    def _outcome(self, request: dict[str, Any], watch: Watch, wait: Callable[[Any], Any]) -> dict[str, Any]:
        own = request["tool"] == self._name
        try:
            if own:
                self._take_recorded(request["args"])
                result = watch.run(self._function, *self._bound.args, **self._bound.kwargs)
            else:
                result = watch.run(_own[request["tool"]], **request["args"])
            result = wait(watch.awaited(result)) if inspect.isawaitable(result) else result
        except Exception as error:
            self._raised = error
            # Only a `ToolError` says that the function refused. Any other exception may have followed its write.
            refused = isinstance(error, ToolError) and not error.failure.symptom.leaves_doubt
            return {"error": str(error), "code": _symptom(error), "refused": refused}
        self._returned = result if own else self._returned
        return {"result": result}


def _is_the_gateway(act: Act) -> bool:
    return act.target == urlsplit(os.environ["SEATRIAL_TOOLS_URL"]).netloc


def _symptom(error: Exception) -> Symptom:
    if isinstance(error, ToolError):
        return error.failure.symptom
    # These are one class from Python 3.11 on.
    if isinstance(error, TimeoutError | asyncio.TimeoutError | futures.TimeoutError):
        return Symptom.TIMEOUT
    if isinstance(error, ConnectionError):
        return Symptom.CONNECTION_RESET
    return Symptom.FAILED
