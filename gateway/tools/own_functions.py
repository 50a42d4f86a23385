"""These tools are the agent's own functions, which the gateway asks the agent to run once a call is authorized."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import TypeAdapter, ValidationError

from ...agent.ports import Symptom, ToolError
from ...common.values import Row, well_formed
from ...common.watching.acts import BEYOND_REFUSAL, Act, Outside
from ...evidence.events import EndCause
from ...evidence.fate.decision import Response
from ..refusal import Halt
from .contract import Effect, Invocation, NotPerformed
from .remote import RealBackend

ACTS = TypeAdapter(list[Act])
PORTS = {"http": 80, "https": 443, "postgresql": 5432, "postgres": 5432}
DATABASE_SERVER = "a database server"

_call: ContextVar["OwnCall"] = ContextVar("call")


@dataclass(frozen=True)
class FunctionRequest:
    """The gateway's request that the agent run one of its own functions."""

    tool: str
    args: Row


class OwnCall:
    """A tool call in progress, which yields any number of `FunctionRequest`s and then its result."""

    def __init__(self, pending: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self._steps: asyncio.Queue[FunctionRequest | None] = asyncio.Queue()
        self._reported: asyncio.Future[Row] = asyncio.Future()
        _call.set(self)
        self._task = asyncio.create_task(pending())
        self._task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # marks it as seen, in case the agent has hung up
        self._steps.put_nowait(None)

    async def next(self) -> Any:
        """Waits for the next `FunctionRequest`, or for the call's result once it has ended."""
        return await self._steps.get() or self._task.result()

    def report(self, outcome: Row) -> None:
        if not self._reported.done():
            self._reported.set_result(outcome)

    async def send(self, request: FunctionRequest) -> Row:
        self._reported = asyncio.Future()
        self._steps.put_nowait(request)
        return await self._reported


@dataclass(frozen=True)
class OwnFunction(RealBackend):
    """A back end that has the agent's own function do the work, and waits for the result."""

    source: tuple[str, ...] = ()
    """The URLs of the world's source. To act on those is not to act outside the state."""

    async def perform(self, call: Invocation) -> Effect:
        if (caller := _call.get(None)) is None:
            raise Halt(EndCause.HARNESS, f"{call.name} is the agent's own function, so wrap it with seatrial.tool")
        outcome = well_formed(await caller.send(FunctionRequest(call.name, call.args)))
        outside = await self._outside(outcome.get("acts")) if self.writes else ()
        if "error" not in outcome:
            return Effect(outcome.get("result"), outside=outside)
        code = outcome.get("code")
        kind = NotPerformed if outcome.get("refused") else ToolError
        error = kind(str(outcome["error"]), code if code in list(Symptom) else Symptom.FAILED)
        if not outside or (kind is NotPerformed and BEYOND_REFUSAL.isdisjoint(outside)):
            raise error
        return Effect(None, response=Response.CRASH, failure=error.failure, outside=outside)

    async def _outside(self, reported: Any) -> tuple[str, ...]:
        """Returns the kinds of thing, other than the source, that the function was seen to act on."""
        try:
            acts = ACTS.validate_python(reported or [])
        except ValidationError:
            raise Halt(EndCause.HARNESS, "the agent's report of what its function acted on cannot be read") from None
        inside = await asyncio.to_thread(_targets_of, self.source) if acts else set()
        return tuple(sorted({act.kind.value for act in acts if not _is_inside(act, inside)}))


async def run_unguarded(tool: str, args: Row) -> Any:
    """Has the agent run a wrapped function whose call has been through the gateway already, and returns its result."""
    if (caller := _call.get(None)) is None:
        raise ToolError(f"{tool} is the agent's own function")
    outcome = well_formed(await caller.send(FunctionRequest(tool, args)))
    if "error" in outcome:
        raise ToolError(str(outcome["error"]))
    return outcome.get("result")


def _is_inside(act: Act, targets: set[str]) -> bool:
    # A server's driver does not say where it is connected, so it is taken to be the source's if that is such a server.
    if act.kind is Outside.DATABASE and not act.target:
        return DATABASE_SERVER in targets
    return act.target in targets


def _targets_of(urls: tuple[str, ...]) -> set[str]:
    """Returns each path and HOST:PORT by which an act can name one of these."""
    targets = set()
    for url in map(urlsplit, urls):
        scheme = url.scheme.partition("+")[0]
        if scheme == "sqlite":
            targets.add(str(Path(unquote(url.path).removeprefix("/")).resolve()))
            continue
        if scheme not in ("http", "https"):
            targets.add(DATABASE_SERVER)
        port = url.port or PORTS.get(scheme)
        targets.add(f"{url.hostname}:{port}")
        with suppress(OSError):
            targets |= {f"{address[0]}:{port}" for *_, address in socket.getaddrinfo(url.hostname, port)}
    return targets
