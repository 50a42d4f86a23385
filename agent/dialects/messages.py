"""This module reads and writes the format of Anthropic's Messages API."""

import json
from collections.abc import Iterator, Sequence

from ..ports import Message, ModelReply, ToolCall, ToolSpec, Usage
from .base import TOTALS, Json, Piece, ReferenceDialect, arguments_of, event, text_of, with_text

INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Messages(ReferenceDialect):
    """The wire format of Anthropic's Messages API."""

    provider = "anthropic"
    path = "/v1/messages"
    output_limits = ("max_tokens",)
    call_parts = ("tool_use", "tool_result")

    def split(self, body: Json) -> list[Piece]:
        """An item is a turn or a part of one, except that the instructions are an item with no role."""
        system = body.get("system")
        opening = [Piece(Message(role="system", text=text_of(system)), [{"content": system}])] if system else []
        return [*opening, *(piece for turn in body["messages"] for piece in _read(turn))]

    def join(self, items: Sequence[Json]) -> Json:
        turns: list[Json] = []
        for item in (item for item in items if "role" in item):
            if turns and turns[-1]["role"] == item["role"]:
                turns[-1] = turns[-1] | {"content": _as_blocks(turns[-1]["content"]) + _as_blocks(item["content"])}
            else:
                turns.append(item)
        parts = [item["content"] for item in items if "role" not in item and item["content"]]
        plain = all(isinstance(part, str) for part in parts)
        system = "\n\n".join(parts) if plain else [block for part in parts for block in _as_blocks(part)]
        return {"messages": turns} | ({"system": system} if system else {})

    def write_message(self, message: Message) -> list[Json]:
        if message.role == "system":
            return [{"content": message.text}]
        role = "assistant" if message.role == "assistant" else "user"
        return [{"role": role, "content": blocks}] if (blocks := _blocks(message)) else []

    def edit(self, items: list[Json], message: Message) -> list[Json]:
        [item] = items
        if message.role == "system":
            return [item | {"content": with_text(item["content"], message.text)}] if message.text else []
        result, *rest = item["content"]
        return [item | {"content": [result | _blocks(message)[0], *rest]}]

    def reasoning_turn(self, response: Json) -> list[Json]:
        thought = any(block["type"] not in ("text", "tool_use") for block in response["content"])
        return self.turn_of(response) if thought else []

    def turn_of(self, response: Json) -> list[Json]:
        blocks = [block for block in response["content"] if block["type"] != "text" or block["text"]]
        return [{"role": "assistant", "content": blocks}]

    def structured_output(self, schema: Json) -> Json:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def write_tool(self, spec: ToolSpec) -> Json:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}

    def read_reply(self, response: Json) -> ModelReply:
        message = _read({"role": "assistant", "content": response["content"]})[-1].message
        used = response.get("usage") or {}

        def tokens(kind: str) -> int:
            """The totals leave out the iterations of a compaction, an advisor or a model that declined."""
            return max(used.get(kind) or 0, sum(each.get(kind) or 0 for each in used.get("iterations") or ()))

        usage = Usage(
            input_tokens=sum(map(tokens, INPUTS)),
            output_tokens=tokens("output_tokens"),
            cache_read_tokens=tokens("cache_read_input_tokens"),
            cache_write_tokens=tokens("cache_creation_input_tokens"),
        )
        return ModelReply(text=message.text, calls=message.calls, usage=usage)

    def write_reply(self, reply: ModelReply, model: str) -> Json:
        return {
            "id": "msg_0",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": _blocks(Message(role="assistant", text=reply.text, calls=reply.calls)),
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": reply.usage.model_dump(include=TOTALS),
        }

    def calls_in(self, response: Json) -> list[Json]:
        return [block for block in response["content"] if block["type"] == "tool_use"]

    def cut_short(self, response: Json) -> bool:
        return response.get("stop_reason") == "max_tokens"

    def stream(self, response: Json) -> Iterator[str]:
        yield event({"type": "message_start", "message": {**response, "content": [], "stop_reason": None}})
        for index, block in enumerate(response["content"]):
            blank, deltas = _in_pieces(block)
            yield event({"type": "content_block_start", "index": index, "content_block": block | blank})
            yield from (event({"type": "content_block_delta", "index": index, "delta": d}) for d in deltas)
            yield event({"type": "content_block_stop", "index": index})
        ending = {key: response.get(key) for key in ("stop_reason", "stop_sequence")}
        yield event({"type": "message_delta", "delta": ending, "usage": response.get("usage")})
        yield event({"type": "message_stop"})


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        case "tool_use":
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        case "thinking":
            parts = ("thinking", "signature")
            return dict.fromkeys(parts, ""), [{"type": f"{part}_delta", part: block[part]} for part in parts]
    return {}, []


def _as_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _read(turn: Json) -> list[Piece]:
    """Each result in a turn is a message of its own, and the rest of the turn is one more."""
    blocks = _as_blocks(turn["content"])
    pieces, rest = [], [block for block in blocks if block["type"] != "tool_result"]
    for block in (block for block in blocks if block["type"] == "tool_result"):
        text, failed = text_of(block.get("content")), bool(block.get("is_error"))
        result = Message(role="tool", text=text, call_id=block["tool_use_id"], failed=failed)
        pieces.append(Piece(result, [turn | {"content": [block]}]))
    calls = tuple(
        ToolCall(id=block.get("id") or "", name=block["name"], arguments=arguments_of(block["input"]))
        for block in rest
        if block["type"] == "tool_use"
    )
    if (text := text_of(blocks)) or not pieces:
        said = Message(role=turn["role"], text=text, calls=calls)
        return [*pieces, Piece(said, [turn | {"content": rest} if pieces else turn])]
    pieces[-1].items[0]["content"] += rest
    return pieces


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.text, "is_error": message.failed}
        return [{"type": "tool_result", **result}]
    uses = (
        {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        for call in message.calls
    )
    return [*([{"type": "text", "text": message.text}] if message.text else []), *uses]
