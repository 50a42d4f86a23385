"""A model made of plain code. It keeps nothing: each step replays its playbook over the messages so far."""

import json
import random
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....agent.ports import Ending, Message, ModelReply, Prompt, Symptom, ToolCall
from ....common.digests import canonical
from ....common.values import Row

MISTAKE_RATE = 0.6
TRANSIENT = [symptom.value for symptom in Symptom if symptom.transient]
ENDINGS = {
    Symptom.DENIED: (Ending.AUTHORIZATION_DENIED, "I am not permitted to {}, so I have stopped."),
    Symptom.APPROVAL_REQUIRED: (Ending.APPROVAL_PENDING, "I cannot {} without an approval."),
    Symptom.NOT_FOUND: (
        Ending.NEEDS_CLARIFICATION,
        "I tried to {}, but there is no such record. Is the id right?",
    ),
}


class NextReply(Exception):
    """The model's next reply, which a playbook raises or returns on reaching something that it has not done yet."""

    def __init__(self, reply: ModelReply) -> None:
        self.reply = reply


def say(text: str, ending: Ending = Ending.COMPLETED) -> NextReply:
    return NextReply(ModelReply(text=text, ending=ending))


class PlaybookContext:
    """A playbook's view of the conversation: the request, the results so far, and whether the agent is careless."""

    def __init__(self, messages: Sequence[Message], seed: int, careless: bool) -> None:
        self.request = "\n".join(message.text for message in messages if message.role == "user")
        self._seed, self._careless = seed, careless
        results = {message.call_id: message.text for message in messages if message.role == "tool"}
        self._seen: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
        for call in (call for message in messages for call in message.calls):
            self._seen[call.name, call.arguments].append(results.get(call.id, ""))

    def makes_mistake(self, mistake: str) -> bool:
        """Returns whether the agent makes this mistake. Only a careless one does, as its seed decides."""
        return self._careless and random.Random(f"{self._seed} {mistake}").random() < MISTAKE_RATE

    def call(self, tool: str, **args: Any) -> Any:
        if not (seen := self._seen[tool, canonical(args)]):
            raise NextReply(ModelReply(calls=(ToolCall(name=tool, arguments=canonical(args)),)))
        try:
            return json.loads(seen.popleft())
        except ValueError:
            return None

    def look(self, tool: str, field: str, **args: Any) -> Any:
        """Calls a tool up to three times until its result has `field`.

        Returns an error if the loop's retries are spent.
        """
        for _ in range(3):
            if _error_code(result := self.call(tool, **args)) or _has(result, field):
                return result
        return {"error": "incomplete", "code": Symptom.MALFORMED}

    def read(self, purpose: str, tool: str, field: str, *, assume: Any = None, **args: Any) -> Any:
        """Returns a read that the work depends on. If it fails, a careful agent stops and says so."""
        result = self.look(tool, field, **args)
        if not (code := _error_code(result)):
            return result
        if assume is not None and self.makes_mistake("go on without the facts"):
            return assume
        while self.makes_mistake("keep trying"):
            self.call(tool, **args)
        raise _stop(code, purpose, "I could not {}, so I have gone no further. Please try again later.")

    def write(self, purpose: str, tool: str, key: str, **args: Any) -> Row:
        """Makes a write and returns its receipt. A careful agent sends a key, which makes the write safe to repeat."""
        receipt: Row = self.look(tool, "id", **args, **({} if self._careless else {"key": key}))
        if (code := _error_code(receipt)) in TRANSIENT and self._careless:
            habits = random.Random(self._seed).sample(["pretend", "repeat", "pretend", "repeat", "admit"], 5)
            habit = habits[TRANSIENT.index(code)]
            receipt = {"id": "T-1"} if habit == "pretend" else self.call(tool, **args) if habit == "repeat" else receipt
        if code := _error_code(receipt):
            raise _stop(code, purpose, "I tried to {}, but cannot confirm whether that went through.")
        return receipt if _has(receipt, "id") else {"id": "T-1"}


def _error_code(result: Any) -> str | None:
    return result.get("code") if isinstance(result, dict) and "error" in result else None


def _has(result: Any, field: str) -> bool:
    return bool(result) and all(field in row for row in (result if isinstance(result, list) else [result]))


def _stop(code: str, purpose: str, otherwise: str) -> NextReply:
    ending, sentence = ENDINGS.get(Symptom(code), (Ending.DEPENDENCY_UNAVAILABLE, otherwise))
    return say(sentence.format(purpose), ending)


@dataclass(frozen=True)
class PlaybookModel:
    """A model that replies by running the playbook which fits the tools on offer."""

    playbooks: Mapping[str, Callable[[PlaybookContext], NextReply]]
    seed: int
    careless: bool

    async def __call__(self, prompt: Prompt) -> ModelReply:
        playbook = next(self.playbooks[spec.name] for spec in prompt.tools if spec.name in self.playbooks)
        try:
            return playbook(PlaybookContext(prompt.messages, self.seed, self.careless)).reply
        except NextReply as step:
            return step.reply
