"""Takes the calls that an agent answers by itself through the gateway, on their way from and to its model."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

from ...agent.dialects.wire import WirePrompt
from ...agent.ports import Failure, Message, Model, ModelReply, Prompt, Symptom, ToolCall, ToolError
from ...common.formatting import format_number
from ...common.values import Row
from ...evidence.events import Change, EndCause, Sight, WorldChange
from ...evidence.fate.decision import Response
from ...evidence.handoffs import HANDOFF
from ..gateway import Gateway
from ..performer import Performer
from ..refusal import Halt
from ..tools.arguments import parse_arguments, parse_result
from ..tools.contract import Effect
from ..tools.kept import HANDOVER, Handover
from ..tools.own_functions import OwnFunction
from .commands import is_read_only_command
from .history import GuardedStep, ModelHistory
from .shares import belongs_to_another, shares_of

T = TypeVar("T")


class RunGuard(Protocol):
    """Performs an action so that whatever goes wrong in it ends the run."""

    async def __call__(self, action: Callable[[], Awaitable[T]], /) -> T: ...


@dataclass(frozen=True)
class OpenCall:
    """A call that the agent has been given, and whose result has not come back."""

    call: ToolCall
    is_offered: bool
    """Whether the request that it answers listed its tool."""
    handover: Handover | None = None
    answer: asyncio.Task[Any] | None = None
    """For a `kept` tool, what the gateway will make of the result."""


@dataclass
class ToolSeam:
    """The `Model` of an outside agent. It sees every call that the model asks for, and guards those of `kept` tools."""

    model: Model
    gateway: Gateway
    guard: RunGuard
    kept: Collection[str]
    may_only_read: Collection[str]
    """The kept tools that are only guessed to write."""
    looks_like_a_read: Callable[[str, Any], bool]
    """Takes a tool's name and its result."""
    _history: ModelHistory = field(default_factory=ModelHistory)
    _open: dict[str, OpenCall] = field(default_factory=dict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def __call__(self, prompt: Prompt) -> ModelReply:
        if not isinstance(prompt, WirePrompt):
            return await self.model(prompt)
        whole = self._history.written_out(prompt)
        results = self._history.results_in(whole) if self._open else {}
        if answered := {name: result for name, result in results.items() if name in self._open}:
            await self.guard(lambda: self._close(answered))
        if prompt.relay and self.kept:
            # The agent may get another reply than the one that is coming.
            prompt.relay.may_pass_on = False

        steps: list[GuardedStep] = []
        while not steps or steps[-1].is_hidden:
            reply = await self.model(self._history.restored(whole, steps) or prompt)
            if self.kept:
                _require_only_function_calls(reply)
            steps.append(GuardedStep(reply, await self._open_calls(reply.calls, prompt)))
        return self._history.add(whole, steps)

    async def end_turn(self) -> None:
        """Closes the calls whose results no model will be shown, since the agent has answered or crashed."""
        if self._open:
            await self.guard(lambda: self._close(dict.fromkeys(self._open)))

    def is_waiting_for(self, tool: str) -> bool:
        """Whether the agent has been let through to a tool, so that its wrapped function need not ask again."""
        asked = [each for each in self._open.values() if each.call.name == tool]
        # A world that is being drafted lists no tool yet, so each call is only observed.
        return any(each.handover or (each.is_offered and not self.gateway.tools) for each in asked)

    async def _open_calls(self, calls: Sequence[ToolCall], prompt: WirePrompt) -> dict[str, Message]:
        """Returns the gateway's answer to each call that the agent is not to get."""
        offered, withheld = {tool.name for tool in prompt.offered_tools} if calls else set(), {}
        async with self._lock:
            for call in calls:
                if call.name not in self.kept:
                    self._open[call.id] = OpenCall(call, call.name in offered)
                    continue
                handover = Handover()
                answer = asyncio.create_task(self._through_the_gateway(call, handover))
                # This marks a failure as seen, in case the run ends first.
                answer.add_done_callback(lambda task: task.cancelled() or task.exception())
                waited_for: list[asyncio.Future[Any]] = [answer, handover.let_through]
                await asyncio.wait(waited_for, return_when=asyncio.FIRST_COMPLETED)
                if handover.let_through.done():
                    self._open[call.id] = OpenCall(call, True, handover, answer)
                else:
                    withheld[call.id] = _as_message(answer.result())
        return withheld

    async def _through_the_gateway(self, call: ToolCall, handover: Handover) -> Any:
        """Returns the result that the model is to be shown, or the `Failure`."""
        HANDOVER.set(handover)
        try:
            return await self.guard(lambda: self.gateway.call(call.name, call.arguments))
        except ToolError as error:
            return error.failure

    async def _close(self, results: Mapping[str, Message | None]) -> None:
        async with self._lock:
            calls = [self._open.pop(name) for name in results if name in self._open]
            calls = [each for each in calls if each.handover or self._is_unseen(each.call)]
            shares = await self._changes_of(calls, results)
            for each in calls:
                effect = self._effect_of(each, results[each.call.id], shares.get(each.call.id, ()))
                if each.handover and each.answer:
                    await self._report(each.call, each.handover, each.answer, effect)
                elif effect.changes or (results[each.call.id] and not HANDOFF.fullmatch(each.call.name)):
                    await self.gateway.observe(each.call, effect, is_offered=each.is_offered)

    def _is_unseen(self, call: ToolCall) -> bool:
        """While a restarted agent is being answered from the journal, that has the call already if it ever will."""
        return self.gateway.journal.unreplayed is None and not self.gateway.was_asked_for(call)

    async def _report(self, call: ToolCall, handover: Handover, answer: asyncio.Task[Any], effect: Effect) -> None:
        if not handover.effect.done():
            handover.effect.set_result(effect)
        shown = await answer
        if shown != (effect.failure or effect.result):
            self._history.replace_result(call, _as_message(shown))

    async def _changes_of(
        self, calls: Sequence[OpenCall], results: Mapping[str, Message | None]
    ) -> dict[str, tuple[Change, ...] | None]:
        """Reads the state once, and returns what each call that may write has changed, or None if that is unknown."""
        writers = [each.call for each in calls if self._may_write(each.call.name)]
        if not writers:
            return {}
        changes = await self._changes_made_by(writers)
        if not changes:
            return {call.id: changes for call in writers}
        unlike_reads = [call for call in writers if not self.looks_like_a_read(call.name, _value_of(results[call.id]))]
        return self._share_out(changes, unlike_reads or writers)

    async def _changes_made_by(self, writers: Sequence[ToolCall]) -> tuple[Change, ...] | None:
        """Returns what these calls have changed between them, or None if that is unknown."""
        journal = self.gateway.journal
        others_are_writing = any(intent.tool not in self.kept for intent in journal.run_state.in_flight.values())
        if others_are_writing:
            return None
        changes = await Performer(journal, self.gateway.source).changes_so_far()
        if not changes:
            return changes
        # A call of another sub-agent may still be open. It finds its own changes when it is closed.
        still_open = [each.call for each in self._open.values() if each.handover and self._may_write(each.call.name)]
        own = list(map(_arguments_of, writers))
        others = list(map(_arguments_of, still_open))
        return tuple(change for change in changes if not belongs_to_another(change, own, others))

    def _share_out(
        self, changes: tuple[Change, ...], calls: Sequence[ToolCall]
    ) -> dict[str, tuple[Change, ...] | None]:
        """Gives each call its changes. If they cannot be told apart, they are journaled as the world's."""
        shares = shares_of(changes, [(call.name, _arguments_of(call)) for call in calls])
        if shares is None:
            self.gateway.journal.append(WorldChange(changes=changes))
            return {call.id: None for call in calls}
        return {call.id: share for call, share in zip(calls, shares, strict=True)}

    def _may_write(self, tool: str) -> bool:
        return tool not in self.gateway.tools or self.gateway.tools[tool].backend.writes

    def _effect_of(self, asked: OpenCall, result: Message | None, changes: tuple[Change, ...] | None) -> Effect:
        name, value = asked.call.name, _value_of(result)
        effect = Effect(value, changes, Sight.PARTIAL, by_the_agent=True, unguarded=not (asked.handover and result))
        is_like_a_read = name in self.may_only_read and self.looks_like_a_read(name, value)
        if changes == () and (is_like_a_read or is_read_only_command(_arguments_of(asked.call))):
            effect = replace(effect, only_read=True)
        tool = self.gateway.tools.get(name)
        if tool and not isinstance(tool.backend, OwnFunction) and not changes:
            # Only the gateway can reach this tool, so the agent has turned the call down, as for its arguments.
            refusal = Failure(symptom=Symptom.FAILED, message=result.text if result else "")
            return replace(effect, result=None, response=Response.REFUSAL, failure=refusal)
        if result and result.failed:
            failure = Failure(symptom=Symptom.FAILED, message=result.text)
            return replace(effect, result=None, response=Response.ERROR, failure=failure)
        return effect


def _arguments_of(call: ToolCall) -> Row:
    return parse_arguments(call.arguments) or {}


def _require_only_function_calls(reply: ModelReply) -> None:
    """The Responses API has other calls that an agent answers. They would pass by the policy and the evaluators."""
    for item in (reply.wire or {}).get("output") or ():
        if isinstance(item, dict) and "call_id" in item and item.get("type") != "function_call":
            why = f"its model made a {item.get('type')}, and only calls of function tools can be guarded"
            raise Halt(EndCause.HARNESS, why)


def _value_of(result: Message | None) -> Any:
    return None if result is None else parse_result(result.text)


def _as_message(shown: Any) -> Message:
    if isinstance(shown, Failure) and shown.symptom is Symptom.MALFORMED:
        return Message(role="tool", text=shown.message)
    if isinstance(shown, Failure):
        wait = f"; retry after {format_number(shown.retry_after)} s" if shown.retry_after else ""
        return Message(role="tool", text=f"Error: {shown.message}{wait}", failed=True)
    return Message(role="tool", text=shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False))
