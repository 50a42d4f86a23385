"""Keeps a model's conversation as the gateway decided it, where that is not what its agent knows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...agent.dialects import RESPONSES
from ...agent.dialects.base import Dialect, Json, Piece
from ...agent.dialects.wire import ResponseChains, WirePrompt
from ...agent.ports import Message, ModelReply, ToolCall
from ..made_calls import MadeCalls


@dataclass(frozen=True)
class GuardedStep:
    """A reply of the model, with the gateway's own answer to each call that it kept from the agent."""

    reply: ModelReply
    withheld: Mapping[str, Message]

    @property
    def is_hidden(self) -> bool:
        """Whether nothing of it is left for the agent to do, so that the model is asked again at once."""
        return bool(self.reply.calls) and len(self.withheld) == len(self.reply.calls)

    def items(self, dialect: Dialect, results: Mapping[str, list[Json]]) -> Iterator[Json]:
        """Yields the whole reply, and then each call's result: the gateway's, or else the agent's from `results`."""
        yield from dialect.turn_of(dialect.answer(self.reply, ""))
        for call in self.reply.calls:
            if call.id in self.withheld:
                # A format with no ids takes the tool's name from here.
                name = call.id if dialect.call_id else f"{call.name}#0"
                yield from dialect.write_message(self.withheld[call.id].model_copy(update={"call_id": name}))
            else:
                yield from results.get(call.id, ())


class ModelHistory:
    """The steps and results of one run that its agent was not shown, and that later requests must get back."""

    def __init__(self) -> None:
        self._chains, self._made = ResponseChains(), MadeCalls()
        self._steps: dict[str, Sequence[GuardedStep]] = {}
        """By an id of a call, or by the text, of the last of them. That is the one which the agent got."""
        self._results: dict[str, Message] = {}

    def written_out(self, prompt: WirePrompt) -> WirePrompt:
        return self._chains.expanded(prompt)

    def results_in(self, prompt: WirePrompt) -> dict[str, Message]:
        """Returns the results that the agent has put into a prompt, by the journal's ids of their calls."""
        ids = self._journal_ids(prompt)
        return {_journal_id(m.call_id, ids): m for m in prompt.messages if m.role == "tool"}

    def replace_result(self, call: ToolCall, result: Message) -> None:
        self._results[call.id] = result

    def add(self, prompt: WirePrompt, steps: Sequence[GuardedStep]) -> ModelReply:
        """Takes the steps that answered a prompt, and returns the reply that its agent is to get."""
        last, dialect = steps[-1], prompt.dialect
        reply = dialect.without_calls(last.reply, last.withheld) if last.withheld else last.reply
        if len(steps) > 1 or last.withheld:
            self._steps[reply.calls[0].id if reply.calls else _reply_key(reply.text, prompt.messages)] = steps
        if dialect is RESPONSES and reply.wire:
            self._chains.remember(prompt, RESPONSES.answer(reply, ""), held=False)
        if not dialect.call_id:
            self._made.add(reply.calls, prompt.messages)
        return reply

    def restored(self, prompt: WirePrompt, hidden: Sequence[GuardedStep]) -> WirePrompt | None:
        """Returns a prompt as the model must get it, with the `hidden` steps at its end. None means no edit."""
        if not (self._steps or self._results or hidden):
            return None
        items = list(self._items(prompt))
        items += (item for step in hidden for item in step.items(prompt.dialect, {}))
        return None if items == [item for piece in prompt.pieces for item in piece.items] else prompt.with_items(items)

    def _items(self, prompt: WirePrompt) -> Iterator[Json]:
        dialect, ids = prompt.dialect, self._journal_ids(prompt)
        results = {}
        for piece in prompt.pieces:
            if piece.message.role == "tool":
                call = _journal_id(piece.message.call_id, ids)
                results[call] = self._result_items(dialect, piece, call)
        answered: set[str] = set()
        for position, piece in enumerate(prompt.pieces):
            if piece.message.role == "tool":
                call = _journal_id(piece.message.call_id, ids)
                if call not in answered:
                    yield from self._result_items(dialect, piece, call)
                continue
            steps = self._steps_behind(piece.message, prompt.messages[:position], ids)
            if not steps:
                yield from piece.items
            for step in steps:
                if step.withheld:
                    yield from step.items(dialect, results)
                    answered.update(each.id for each in step.reply.calls)
                else:
                    yield from piece.items

    def _steps_behind(
        self, message: Message, before: Sequence[Message], ids: Mapping[str | None, str]
    ) -> Sequence[GuardedStep]:
        """Returns the steps for which the agent got this message, or none if the gateway kept nothing from it."""
        if message.role != "assistant":
            return ()
        if not message.calls:
            return self._steps.get(_reply_key(message.text, before), ())
        for call in message.calls:
            key = _journal_id(call.id, ids)
            if key in self._steps:
                return self._steps[key]
        return ()

    def _result_items(self, dialect: Dialect, piece: Piece, call: str) -> list[Json]:
        if call not in self._results:
            return piece.items
        return dialect.edit(piece.items, self._results[call].model_copy(update={"call_id": piece.message.call_id}))

    def _journal_ids(self, prompt: WirePrompt) -> dict[str | None, str]:
        return {} if prompt.dialect.call_id else self._made.journal_ids(prompt.messages)


def _journal_id(call_id: str | None, ids: Mapping[str | None, str]) -> str:
    return ids.get(call_id) or call_id or ""


def _reply_key(text: str, before: Sequence[Message]) -> str:
    """Names a reply with no call, by its words and by those of the user that it answers."""
    asked = next((message.text for message in reversed(before) if message.role == "user"), "")
    return " ".join(f"{asked} \0 {text}".split())
