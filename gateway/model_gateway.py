"""Every model call passes through this module, which journals the reply before the agent has it."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..agent.dialects import RESPONSES
from ..agent.dialects.base import Dialect
from ..agent.dialects.wire import ResponseChains, WirePrompt
from ..agent.ports import Failure, Message, Model, ModelError, ModelReply, Prompt, ToolCall, Usage
from ..agent.providers import RequestRefused
from ..common.digests import digest
from ..evidence.events import ModelTurn, SentPrompt
from ..evidence.prompts import PromptLog
from .faults import Fault, FaultEffect, Schedule, ScheduledFaults
from .journal import Journal, Monitor
from .made_calls import MadeCalls

INJECTED_TIMEOUT = 60.0


@dataclass
class ModelGateway:
    """The `Model` of one run, which wraps the actual model to inject model and context faults and journal replies."""

    model: Model
    journal: Journal
    schedule: Schedule
    monitor: Monitor
    price: Callable[[Prompt, Usage], float | None]
    prompts: PromptLog | None = None
    """None for a script, which reads no prompt."""
    _latest: tuple[Sequence[Message], str] = ((), "")
    _chains: ResponseChains = field(default_factory=ResponseChains)
    _last_step: tuple[Dialect | None, ModelReply] = (None, ModelReply())
    """The last reply that made calls, and the format that its agent asked in."""
    _made: MadeCalls = field(default_factory=MadeCalls)
    _asked: Counter[str] = field(default_factory=Counter)
    """How often each prompt has gone to the model, before a restart too."""

    async def __call__(self, prompt: Prompt) -> ModelReply:
        request = self._prompt_digest(prompt.messages)
        faults = ScheduledFaults(self.schedule.at_step())
        if isinstance(prompt, WirePrompt):
            prompt = self._chains.expanded(prompt)
        if occurrence := self._asked[request]:
            prompt = replace(prompt, occurrence=occurrence)
        self._asked[request] += 1
        turn = await self.journal.once(request, lambda: self._ask(prompt, request, faults))
        # A fault answered in the model's place. The count stays if the same prompt was sent again meanwhile.
        if (turn.injected or (turn.failure and not turn.failure.status)) and self._asked[request] == occurrence + 1:
            self._asked[request] = occurrence
        if failure := turn.failure:
            if failure.status:
                raise RequestRefused(failure.message, failure.status)
            raise ModelError(failure.message, failure.symptom, failure.retry_after)
        assert turn.reply is not None
        if isinstance(prompt, WirePrompt) and prompt.dialect is RESPONSES and turn.reply.wire:
            self._chains.remember(prompt, RESPONSES.answer(turn.reply, ""), held=not turn.faults)
        if turn.reply.calls:
            self._last_step = _dialect_of(prompt), turn.reply
        if _lacks_ids(prompt):
            self._made.add(turn.reply.calls, prompt.messages)
        return turn.reply

    def _prompt_digest(self, messages: Sequence[Message]) -> str:
        """Returns the digest by which the journal finds a prompt.

        It is a hash chain over the messages, so a prompt that extends the last one hashes only its new messages.
        """
        known, chain = self._latest
        if messages[: len(known)] != known:
            known, chain = (), ""
        for message in messages[len(known) :]:
            calls = [(call.name, call.arguments) for call in message.calls]
            chain = digest([chain, message.role, self.journal.stable(message.text), calls, message.call_id])
        self._latest = messages, chain
        return chain or digest(chain)

    async def _ask(self, prompt: Prompt, request: str, faults: ScheduledFaults) -> ModelTurn:
        await self.monitor.before_action()
        began = round(self.journal.clock.time(), 6)

        def failed(failure: Failure, shown: Sequence[Message]) -> ModelTurn:
            turn = ModelTurn(failure=failure, began=began, faults=tuple(faults.fired), prompt=self._kept(prompt, shown))
            return self.journal.append(turn, request)

        failure = await self._delay_or_fail(faults)
        if failure:
            return failed(failure, prompt.messages)

        shown = _with_context_faults(prompt, faults)
        injected = self._injected(prompt, faults)
        relay = prompt.relay if isinstance(prompt, WirePrompt) else None
        if relay and self.journal.aliases:
            relay.may_pass_on = False
        try:
            reply = injected or await self._reply_to(prompt, shown)
        except RequestRefused as error:
            return failed(error.verbatim, shown)
        if self.journal.aliases:
            reply = ModelReply.model_validate_json(self.journal.aliases.outward(reply.model_dump_json()))

        turn = ModelTurn(
            reply=reply.model_copy(update={"calls": self._with_distinct_ids(reply.calls)}),
            unseen=self._still_unseen(prompt, () if injected else shown),
            injected=injected is not None,
            cost=0.0 if injected else self.price(prompt, reply.usage),
            began=began,
            first_token=self._on_the_clock(relay.first_token) if relay and relay.first_token else None,
            faults=tuple(faults.fired),
            prompt=self._kept(prompt, shown),
            model=_model_of(prompt),
        )
        return self.journal.append(turn, request)

    async def _delay_or_fail(self, faults: ScheduledFaults) -> Failure | None:
        """Waits out an injected delay, and returns the error with which a fault answers, if one does."""
        delay = faults.of(FaultEffect.DELAY)
        if delay:
            await self.journal.clock.sleep(delay.wait)
        broken = faults.take(lambda fault: fault.failure)
        if broken is None:
            return None
        if broken.effect is FaultEffect.TIMEOUT:
            self.journal.clock.skip(broken.seconds or INJECTED_TIMEOUT)
        return broken.failure

    async def _reply_to(self, prompt: Prompt, shown: Sequence[Message]) -> ModelReply:
        if shown is prompt.messages:
            return await self.model(prompt)
        return await self.model(replace(prompt, messages=shown))

    def _still_unseen(self, prompt: Prompt, shown: Sequence[Message]) -> tuple[str, ...]:
        """Returns the calls whose results no model has been shown intact, now that it was shown these messages."""
        unseen: set[Any] = set(self.journal.run_state.unseen)
        journal_ids = self._made.journal_ids(prompt.messages) if _lacks_ids(prompt) else {}
        for message in reversed(shown):
            if not unseen:
                break
            if shown is prompt.messages or message in prompt.messages:
                unseen.discard(journal_ids.get(message.call_id, message.call_id))
        return tuple(sorted(unseen))

    def _on_the_clock(self, moment: float) -> float:
        return round(max(self.journal.clock.time() - (time.monotonic() - moment), 0), 6)

    def _kept(self, prompt: Prompt, shown: Sequence[Message]) -> SentPrompt | None:
        """Returns a prompt as it is stored. It refers to the earlier ones, so it must be the next to be stored."""
        if self.prompts is None:
            return None
        if isinstance(prompt, WirePrompt):
            return self.prompts.compress(shown, prompt.offered_tools, prompt.settings)
        return self.prompts.compress(shown, prompt.tools, None)

    def _injected(self, prompt: Prompt, faults: ScheduledFaults) -> ModelReply | None:
        """Returns the reply that a fault puts in place of the model's, if such a fault is due."""
        if faults.of(FaultEffect.EMPTY):
            reply = ModelReply()
        elif self.journal.run_state.last_calls and faults.of(FaultEffect.REPLAYED_STEP):
            dialect, last = self._last_step
            # Providers refuse calls without their reasoning. The reference loop keeps a response only for that.
            if last.wire and dialect is _dialect_of(prompt) and (not dialect or dialect.reasoning_turn(last.wire)):
                return last.model_copy(update={"usage": Usage()})
            reply = ModelReply(calls=self.journal.run_state.last_calls)
        else:
            return None
        if not isinstance(prompt, WirePrompt):
            return reply
        wire = prompt.dialect.write_reply(reply, str(prompt.body["model"]))
        own_id = {"id": f"{wire['id']}_{self.journal.next_seq}"} if "id" in wire else {}
        return reply.model_copy(update={"wire": wire | own_id})

    def _with_distinct_ids(self, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        """Gives a new id to each call whose id the model omitted or reused.

        The new ids derive from the journal, so they survive a restart.
        """
        used, distinct = self.journal.run_state.asked_at, []
        for position, call in enumerate(calls, 1):
            taken = not call.id or call.id in used or any(call.id == other.id for other in calls[: position - 1])
            distinct.append(
                call.model_copy(update={"id": f"call_{self.journal.next_seq}_{position}"}) if taken else call
            )
        return tuple(distinct)


def _lacks_ids(prompt: Prompt) -> bool:
    return isinstance(prompt, WirePrompt) and not prompt.dialect.call_id


def _dialect_of(prompt: Prompt) -> Dialect | None:
    return prompt.dialect if isinstance(prompt, WirePrompt) else None


def _model_of(prompt: Prompt) -> str | None:
    return f"{prompt.destination.provider}:{prompt.body['model']}" if isinstance(prompt, WirePrompt) else None


def _with_context_faults(prompt: Prompt, faults: ScheduledFaults) -> Sequence[Message]:
    """Returns what the model is shown. A fault that changes nothing must not count as met and overcome."""
    shown = prompt.messages
    if isinstance(prompt, WirePrompt) and (prompt.body.get("conversation") or prompt.body.get("cachedContent")):
        return shown
    # One fault may give an earlier one something to change, so each change starts the search again.
    while change := _first_change(shown, faults.waiting):
        fault, shown = change
        faults.fire(fault)
    return shown


def _first_change(shown: Sequence[Message], faults: Sequence[Fault]) -> tuple[Fault, list[Message]] | None:
    for fault in faults:
        if fault.kind.messages is None:
            continue
        changed = list(fault.kind.messages(shown, fault))
        if changed != list(shown):
            return fault, changed
    return None
