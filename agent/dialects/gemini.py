"""This module reads and writes the format of Gemini's generateContent API."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.alias_generators import to_snake

from ..ports import Message, ModelReply, ToolCall, Usage
from .base import Dialect, Json, Piece, arguments_of, event, text_of


class Gemini(Dialect):
    """The wire format of Gemini's generateContent API, which names the model and the method in the path."""

    provider = "gemini"
    path = ":generateContent"
    output_limits = ("maxOutputTokens", "max_output_tokens")
    call_id = None
    call_parts = ("functionCall", "functionResponse", "function_call", "function_response")

    def options(self, body: Json) -> Json:
        return field(body, "generationConfig") or {}

    def with_options(self, body: Json, options: Json) -> Json:
        key = "generation_config" if "generation_config" in body else "generationConfig"
        return body | {key: self.options(body) | options} if options else body

    def structured_output(self, schema: Json) -> Json:
        return {"responseMimeType": "application/json", "responseJsonSchema": schema}

    def choices(self, body: Json) -> Any:
        return field(self.options(body), "candidateCount")

    def sendable(self, body: Json) -> Json:
        return {key: value for key, value in body.items() if key not in ("model", "stream")}

    def split(self, body: Json) -> list[Piece]:
        """An item is a turn or a part of one. The instructions are an item whose role is `system`."""
        system, pairing = field(body, "systemInstruction"), _Pairing()
        turns = [*([{"role": "system", "parts": _parts(system)}] if system else []), *_whole_replies(body["contents"])]
        return [piece for turn in turns for piece in _read(turn, pairing)]

    def join(self, items: Sequence[Json]) -> Json:
        turns: list[Json] = []
        for item in (item for item in items if item.get("role") != "system"):
            # The results of parallel calls must come back in one turn.
            if turns and turns[-1].get("role") == item.get("role"):
                turns[-1] = turns[-1] | {"parts": _parts(turns[-1]) + _parts(item)}
            else:
                turns.append(item)
        system = [part for item in items if item.get("role") == "system" for part in item["parts"]]
        return {"contents": turns} | ({"systemInstruction": {"parts": system}} if system else {})

    def write_message(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"name": (message.call_id or "").rpartition("#")[0], "response": {"output": message.text}}
            return [{"role": "user", "parts": [{"functionResponse": result}]}]
        calls = [{"functionCall": {"name": call.name, "args": json.loads(call.arguments)}} for call in message.calls]
        parts = [*([{"text": message.text}] if message.text else []), *calls]
        return [{"role": "model" if message.role == "assistant" else message.role, "parts": parts}] if parts else []

    def edit(self, items: list[Json], message: Message) -> list[Json]:
        if message.role == "system":
            return self.write_message(message)
        [item] = items
        first, *rest = item["parts"]
        result = field(first, "functionResponse") | {"response": {"output": message.text}}
        return [item | {"parts": [{"functionResponse": result}, *rest]}]

    def reasoning_turn(self, response: Json) -> list[Json]:
        turn = _first_turn(response)
        return [turn] if any(field(part, "thoughtSignature") for part in _parts(turn)) else []

    def turn_of(self, response: Json) -> list[Json]:
        return [_first_turn(response)]

    def read_reply(self, response: Json) -> ModelReply:
        said, used = _read(_first_turn(response), _Pairing())[-1].message, field(response, "usageMetadata") or {}

        def tokens(*kinds: str) -> int:
            return sum(field(used, f"{kind}TokenCount") or 0 for kind in kinds)

        usage = Usage(
            input_tokens=tokens("prompt", "toolUsePrompt"),
            output_tokens=tokens("candidates", "thoughts"),
            cache_read_tokens=tokens("cachedContent"),
        )
        return ModelReply(text=said.text, calls=said.calls, usage=usage)

    def write_reply(self, reply: ModelReply, model: str) -> Json:
        written = self.write_message(Message(role="assistant", text=reply.text, calls=reply.calls))
        content = written[0] if written else {"role": "model", "parts": [{"text": ""}]}
        usage = {
            "promptTokenCount": reply.usage.input_tokens,
            "candidatesTokenCount": reply.usage.output_tokens,
            "totalTokenCount": reply.usage.tokens,
        }
        candidate = {"index": 0, "content": content, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}

    def calls_in(self, response: Json) -> list[Json]:
        return [call for part in _parts(_first_turn(response)) if (call := field(part, "functionCall"))]

    def cut_short(self, response: Json) -> bool:
        return any(each.get("finishReason") == "MAX_TOKENS" for each in response.get("candidates", ())[:1])

    def stream(self, response: Json) -> Iterator[str]:
        yield event(response)


def field(holder: Json, name: str) -> Any:
    """Reads a field by its camel-case name. The API and its Python client also write each in snake case."""
    return holder.get(name) or holder.get(to_snake(name))


def outcome_of(result: Json) -> tuple[str, bool]:
    """Returns the text of a `functionResponse`, and whether the call failed. Clients wrap a result in an object."""
    match result.get("response"):
        case {"output": value, **others} | {"result": value, **others} if not others:
            # An empty list is a result here, and not a text of no parts.
            return "[]" if value == [] else text_of(value), False
        case whole:
            return text_of(whole), isinstance(whole, dict) and bool(whole.get("error"))


class _Pairing:
    """Gives ids to calls and results. A result answers the call with its id, or else the oldest with its name."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._open: dict[str, Json] = {}

    def call(self, call: Json) -> ToolCall:
        self._counts[name := call["name"]] += 1
        self._open[ours := f"{name}#{self._counts[name]}"] = call
        return ToolCall(id=ours, name=name, arguments=arguments_of(call.get("args") or {}))

    def result(self, result: Json) -> Message:
        named = [ours for ours, call in self._open.items() if call["name"] == result["name"]]
        same_id = (ours for ours in named if result.get("id") and self._open[ours].get("id") == result["id"])
        self._open.pop(ours := next(same_id, named[0] if named else f"{result['name']}#0"), None)
        text, failed = outcome_of(result)
        return Message(role="tool", text=text, call_id=ours, failed=failed)

    def next_step(self) -> None:
        self._open.clear()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parts(turn: Json) -> list[Json]:
    return _listed(turn.get("parts") or [])


def _whole_replies(contents: Any) -> list[Json]:
    """Clients keep each chunk of a stream as a turn. A reply must read the same however it was cut into chunks."""
    turns: list[Json] = []
    for turn in _listed(contents):
        if turns and turns[-1].get("role") == turn.get("role") == "model":
            turns[-1] = turns[-1] | {"parts": _parts(turns[-1]) + _parts(turn)}
        else:
            turns.append(turn)
    return turns


def _first_turn(response: Json) -> Json:
    """A prompt that was blocked has feedback and no candidate."""
    candidates = [{}] if response.get("promptFeedback") and not response.get("candidates") else response["candidates"]
    return {**(candidates[0].get("content") or {}), "role": "model"}


def _read(turn: Json, pairing: _Pairing) -> list[Piece]:
    """Each result in a turn is a message of its own, and the rest of the turn is one more."""
    pieces, rest = [], []
    for part in _parts(turn):
        if result := field(part, "functionResponse"):
            pieces.append(Piece(pairing.result(result), [turn | {"parts": [part]}]))
        else:
            rest.append(part)
    asked = [call for part in rest if (call := field(part, "functionCall"))]
    if asked:
        pairing.next_step()
    role: Any = {"model": "assistant", "system": "system"}.get(str(turn.get("role")).lower(), "user")
    # A model's parts are the pieces of one text, as it was streamed.
    between = "" if role == "assistant" else "\n"
    text = between.join(part["text"] for part in rest if part.get("text") and not part.get("thought"))
    if pieces and not (text or asked):
        pieces[-1].items[0]["parts"] += rest
        return pieces
    said = Message(role=role, text=text, calls=tuple(map(pairing.call, asked)))
    return [*pieces, Piece(said, [turn | {"parts": rest}])]
