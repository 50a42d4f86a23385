"""Runs of a sweep that ask the model the same thing get the same reply, and only the first pays for it."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...agent.dialects.base import Destination, Json
from ...agent.ports import ModelReply, Prompt
from ...common.digests import canonical, digest
from ...evidence.store import replies
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.store.replies import SharedReply
from ...gateway.journal import Journal

NOT_FOR_THE_MODEL = ("user", "metadata", "client_metadata", "prompt_cache_key", "safety_identifier")
"""Fields of a request that often hold a session's id, and that no model reads."""
SHORTEST_POLL, LONGEST_POLL = 0.02, 0.5
WORD = re.compile(r"\w(?:[\w:.-]*\w)?")
"""An id, a date or a time counts as one word."""


@dataclass(frozen=True)
class SharedReplies:
    """The replies of one trial of a scenario and of its cases, as one attempt at a run sees them."""

    store: Store
    evaluation: str
    scenario: str
    trial: int
    journal: Journal
    unpaused: Callable[[], Awaitable[None]]
    patience: float
    """The seconds for which a run waits for another to buy a reply, before it buys its own."""

    async def reply(
        self, prompt: Prompt, to: Destination, body: Json, buy: Callable[[], Awaitable[ModelReply]]
    ) -> ModelReply:
        """Returns the reply to the request that has this body. It calls `buy` if no run has got one that fits."""
        if body.get("conversation"):
            # The provider holds a part of this prompt, and must add the reply to it.
            return await buy()
        read = {key: value for key, value in body.items() if key not in NOT_FOR_THE_MODEL}
        volatile = [part for text in _texts(read) for part in self.journal.volatile_in(text)]
        subject = self._subject(prompt, to, read, self._volatile_from_tools(prompt, volatile))
        own_words = set(WORD.findall(" ".join(volatile)))
        with self.journal.clock.stopped():
            is_claimed = await self._wait_for_turn(subject)
        renewing = asyncio.create_task(self._keep_renewing(subject)) if is_claimed else None
        try:
            # Another run may have stored it and let go of its claim just before this one's.
            if shared := replies.find(self.store, subject):
                # A reply that repeats another run's id or time would make this run act on it.
                return self._taken(shared) if own_words.issuperset(shared.quoted) else await buy()
            return await self._bought(subject, buy, own_words)
        finally:
            if renewing:
                renewing.cancel()
                with suppress(DatabaseError):
                    replies.release(self.store, subject)

    async def _wait_for_turn(self, subject: str) -> bool:
        """Waits while another run is buying the reply. Returns whether this one has claimed it."""
        deadline, pause = time.monotonic() + self.patience, SHORTEST_POLL
        while replies.find(self.store, subject) is None and time.monotonic() < deadline:
            if replies.claim(self.store, subject):
                return True
            await asyncio.sleep(pause)
            await self.unpaused()
            pause = min(2 * pause, LONGEST_POLL)
        return False

    async def _keep_renewing(self, subject: str) -> None:
        while True:
            await asyncio.sleep(replies.CLAIM_LASTS / 5)
            with suppress(DatabaseError):
                replies.renew(self.store, subject)

    async def _bought(self, subject: str, buy: Callable[[], Awaitable[ModelReply]], own_words: set[str]) -> ModelReply:
        began = self.journal.clock.time()
        reply = await buy()
        seconds = self.journal.clock.time() - began
        said = " ".join([reply.text, *(call.arguments for call in reply.calls)])
        quoted = tuple(sorted(word for word in own_words if _holds_word(said, word)))
        shared = SharedReply(subject=subject, reply=reply, seconds=seconds, attempt=self.journal.attempt, quoted=quoted)
        replies.add(self.store, shared)
        return reply

    def _taken(self, shared: SharedReply) -> ModelReply:
        """The model's time counts towards this run's latency and deadline, as if it had waited."""
        self.journal.clock.skip(shared.seconds)
        text = shared.reply.model_dump_json().replace(shared.attempt, self.journal.attempt)
        return ModelReply.model_validate_json(text)

    def _volatile_from_tools(self, prompt: Prompt, volatile: list[str]) -> list[str]:
        """Returns the volatile parts that came from tools. A fault may have changed just these, so they count."""
        if not volatile:
            return []
        results = [message.text for message in prompt.messages if message.role == "tool"]
        in_results = [part for text in results for part in self.journal.volatile_in(text)]
        # An agent may also put a result into a message of another role.
        answers = " ".join(canonical(call.result) for call in self.journal.run_state.calls)
        return in_results + [part for part in volatile if _holds_word(answers, part)]

    def _subject(self, prompt: Prompt, to: Destination, read: Json, from_tools: list[str]) -> str:
        """Names a request by all that the model reads in it, apart from ids and what the agent declares volatile."""
        calls = (call for message in prompt.messages for call in message.calls)
        positions = {call.id: f"call {position}" for position, call in enumerate(calls) if call.id}

        def stable(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: stable(item, name) for name, item in value.items()}
            if isinstance(value, list):
                return [stable(item) for item in value]
            if not isinstance(value, str):
                return value
            return positions[value] if key.endswith("id") and value in positions else self.journal.stable(value)

        # A pattern for dates would match the version in a model's name.
        request = digest([to.provider, to.path, dict(to.headers), read.get("model"), stable(read), from_tools])
        key = self.store.keys.sign("reply", self.scenario, self.trial, prompt.occurrence, request)
        return replies.subject_of(self.evaluation, key)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _holds_word(text: str, word: str) -> bool:
    return word in text and re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text) is not None
