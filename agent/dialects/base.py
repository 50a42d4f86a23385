"""A dialect converts between Seatrial's messages and one provider API's JSON. This module holds the base classes."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from ..ports import Message, ModelReply, Prompt, ToolSpec

Json = dict[str, Any]
Provider = Literal["openai", "anthropic", "gemini", "azure"]
TOTALS = {"input_tokens", "output_tokens"}


class Destination(NamedTuple):
    """Where a request goes: a provider, the path and query below its address, and the headers that are passed on."""

    provider: Provider
    path: str
    headers: Mapping[str, str] = {}


class Piece(NamedTuple):
    """A message, and the JSON that it was read from. That may hold more, such as reasoning, images or cache marks."""

    message: Message
    items: list[Json]


class Dialect(ABC):
    """The wire format of one provider API, which can read and write its prompts and replies."""

    provider: ClassVar[Provider]
    path: ClassVar[str]
    output_limits: ClassVar[tuple[str, ...]]
    """The keys that cap a reply's length. The first is the one to write."""
    call_id: ClassVar[str | None] = "id"
    """The key of a call's id, or None if clients pair calls and results by their order."""
    call_parts: ClassVar[tuple[str, ...]]
    """The types of part, and the keys, under which it reads calls and their results."""

    @property
    def destination(self) -> Destination:
        return Destination(self.provider, self.path)

    def options(self, body: Json) -> Json:
        """Returns the part of a request that holds its output limit and its number of choices."""
        return body

    def with_options(self, body: Json, options: Json) -> Json:
        return body | options

    def structured_output(self, schema: Json) -> Json:
        """Returns the options that hold a reply to a JSON Schema, or none where Seatrial never asks for that."""
        return {}

    def choices(self, body: Json) -> Any:
        """Returns what a request says about its number of choices."""
        return body.get("n")

    @abstractmethod
    def split(self, body: Json) -> list[Piece]: ...

    @abstractmethod
    def join(self, items: Sequence[Json]) -> Json:
        """Returns the fields of a request that hold these pieces' items."""

    @abstractmethod
    def write_message(self, message: Message) -> list[Json]: ...

    @abstractmethod
    def edit(self, items: list[Json], message: Message) -> list[Json]:
        """Returns the items of a system message or a tool's result, with another message's text."""

    def read_prompt(self, body: Json) -> list[Message]:
        return [piece.message for piece in self.split(body)]

    def write_prompt(self, messages: Sequence[Message], originals: Sequence[Piece] = ()) -> Json:
        """Writes messages, using the original JSON of each that has one.

        A new message is an edit of the first original that was left out and has its role and call id.
        """
        kept, shown = {id(piece.message): piece.items for piece in originals}, set(map(id, messages))
        left_out = {(p.message.role, p.message.call_id): p.items for p in originals[::-1] if id(p.message) not in shown}
        items: list[Json] = []
        for message in messages:
            if id(message) in kept:
                items += kept[id(message)]
            elif message.role in ("system", "tool") and (edited := left_out.pop((message.role, message.call_id), [])):
                items += self.edit(edited, message)
            else:
                items += self.write_message(message)
        return self.join(items)

    def sendable(self, body: Json) -> Json:
        """Returns a request without what only the proxy knows of."""
        return body

    def reasoning_turn(self, response: Json) -> list[Json]:
        """Returns a response as items of the next prompt, if it holds state that the provider wants back."""
        return []

    @abstractmethod
    def turn_of(self, response: Json) -> list[Json]:
        """Returns a response as items of the next prompt."""

    @abstractmethod
    def read_reply(self, response: Json) -> ModelReply: ...

    @abstractmethod
    def write_reply(self, reply: ModelReply, model: str) -> Json: ...

    @abstractmethod
    def calls_in(self, response: Json) -> list[Json]: ...

    @abstractmethod
    def cut_short(self, response: Json) -> bool:
        """Whether the reply ended because it reached the output limit."""

    @abstractmethod
    def stream(self, response: Json) -> Iterator[str]:
        """A whole response, as the server-sent events that would have carried it."""

    def answer(self, reply: ModelReply, model: str) -> Json:
        """Returns a reply in this format, with the journal's call ids.

        It uses the provider's own response if it has one.
        """
        response = copy.deepcopy(reply.wire) if reply.wire else self.write_reply(reply, model)
        # Chat's older `function_call` is a call that has no id to write.
        for written, call in zip(self.calls_in(response), reply.calls, strict=False):
            written.update({self.call_id: call.id} if self.call_id else {})
        return response

    def without_calls(self, reply: ModelReply, left_out: Collection[str]) -> ModelReply:
        """Returns a reply that lacks the calls with these ids, and is otherwise as the provider wrote it."""
        response = self.answer(reply, "")
        pairs = zip(self.calls_in(response), reply.calls, strict=False)
        dropped = {id(written) for written, call in pairs if call.id in left_out}
        calls = tuple(call for call in reply.calls if call.id not in left_out)
        return reply.model_copy(update={"calls": calls, "wire": _without_parts(response, dropped)})


def _without_parts(value: Any, dropped: Collection[int]) -> Any:
    """Leaves out of each list the objects with these identities, and those that only wrap one."""
    if isinstance(value, dict):
        return {key: _without_parts(item, dropped) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    wrapped = ([item, *item.values()] if isinstance(item, dict) else [item] for item in value)
    return [_without_parts(parts[0], dropped) for parts in wrapped if not any(id(part) in dropped for part in parts)]


class ReferenceDialect(Dialect):
    """A dialect that the reference agent speaks."""

    @abstractmethod
    def write_tool(self, spec: ToolSpec) -> Json: ...

    def request(self, prompt: Prompt, model: str) -> Json:
        tools = {"tools": [self.write_tool(spec) for spec in prompt.tools]} if prompt.tools else {}
        turns = [Piece(said, self.reasoning_turn(self.answer(reply, model))) for said, reply in prompt.reasoned]
        return {"model": model, **self.write_prompt(prompt.messages, turns), **tools}


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string, a list of parts, or a tool's JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if _is_parts(content):
        return "\n".join(text for part in content if (text := part.get("text") or part.get("refusal")))
    return json.dumps(content, ensure_ascii=False)


def with_text(content: Any, text: str) -> Any:
    """Returns content that reads as `text`. Parts and their cache marks stay, as far as the text still has them."""
    worded = [part for part in content if part.get("text")] if _is_parts(content) else []
    if not (text and worded):
        return text
    lines = set(text.split("\n"))
    cut = (part | {"text": "\n".join(line for line in part["text"].split("\n") if line in lines)} for part in worded)
    kept = [part for part in cut if part["text"].strip()]
    return kept if text_of(kept).split() == text.split() else [worded[-1] | {"text": text}]


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)


def cache_usage(details: Json | None) -> dict[str, int]:
    """Reads the details of OpenAI's input tokens."""
    names = {"cache_read_tokens": "cached_tokens", "cache_write_tokens": "cache_write_tokens"}
    return {ours: (details or {}).get(theirs) or 0 for ours, theirs in names.items()}


def billed_output(used: Json, input_key: str, output_key: str) -> int:
    """Reads the output tokens in OpenAI's formats. xAI and Gemini count reasoning apart from them, but in the total."""
    output: int = used.get(output_key) or 0
    reasoning: int = (used.get(f"{output_key}_details") or {}).get("reasoning_tokens") or 0
    beyond_the_input: int = (used.get("total_tokens") or 0) - (used.get(input_key) or 0)
    return max(output + reasoning if reasoning > output else output, beyond_the_input)


def arguments_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def event(data: Json) -> str:
    """Writes a server-sent event, which is named after its data's type if that has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
