"""This module reads and writes the format of OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..ports import Message, ModelReply, ToolCall, Usage
from .base import TOTALS, Dialect, Json, Piece, billed_output, cache_usage, event, text_of, with_text

MADE_UP = "seatrial_"
"""Begins the id of an item that the provider did not write, and would refuse as unknown."""


class Responses(Dialect):
    """The wire format of OpenAI's Responses API."""

    provider = "openai"
    path = "/responses"
    output_limits = ("max_output_tokens",)
    call_id = "call_id"
    call_parts = ("function_call", "function_call_output")

    def split(self, body: Json) -> list[Piece]:
        """The instructions are an item of their own."""
        text = body.get("instructions")
        opening = [Piece(Message(role="system", text=text), [{"instructions": text}])] if text else []
        return [*opening, *_read(input_of(body))]

    def join(self, items: Sequence[Json]) -> Json:
        instructions = next((item for item in items if "instructions" in item), {})
        return instructions | {"input": [item for item in items if item is not instructions]}

    def write_message(self, message: Message) -> list[Json]:
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
        said = [{"role": message.role, "content": message.text}] if message.text else []
        return [*said, *map(_written, message.calls)]

    def edit(self, items: list[Json], message: Message) -> list[Json]:
        def edited(item: Json) -> Json:
            is_result = item.get("type") == "function_call_output"
            key = "output" if is_result else "content" if "role" in item else "instructions"
            return item | {key: with_text(item[key], message.text)} if key in item else item

        return list(map(edited, items))

    def sendable(self, body: Json) -> Json:
        def made_up(item: Json) -> bool:
            return str(item.get("id")).startswith(MADE_UP)

        # The proxy serves no polling, so the provider is asked for the finished response.
        if body.get("background"):
            body = {key: value for key, value in body.items() if key != "background"}
        if not any(map(made_up, items := input_of(body))):
            return body
        rewritten = (
            [each for piece in _read([item]) for each in self.write_message(piece.message)] if made_up(item) else [item]
            for item in items
        )
        return body | {"input": [item for each in rewritten for item in each]}

    def turn_of(self, response: Json) -> list[Json]:
        return list(response["output"])

    def read_reply(self, response: Json) -> ModelReply:
        said, used = [piece.message for piece in _read(response["output"])], response.get("usage") or {}
        return ModelReply(
            text="\n".join(message.text for message in said if message.text),
            calls=tuple(call for message in said for call in message.calls),
            usage=Usage(
                input_tokens=used.get("input_tokens", 0),
                output_tokens=billed_output(used, "input_tokens", "output_tokens"),
                **cache_usage(used.get("input_tokens_details")),
            ),
        )

    def write_reply(self, reply: ModelReply, model: str) -> Json:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "role": "assistant", "content": [text]}
        items = [*([message] if reply.text or not reply.calls else []), *map(_written, reply.calls)]
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            "id": "resp_0",
            "object": "response",
            "created_at": 1,
            "model": model,
            "status": "completed",
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "output": [{**item, "id": f"{MADE_UP}{i}", "status": "completed"} for i, item in enumerate(items)],
            "usage": {**reply.usage.model_dump(include=TOTALS), "total_tokens": reply.usage.tokens, **details},
        }

    def calls_in(self, response: Json) -> list[Json]:
        return [item for item in response["output"] if item.get("type") == "function_call"]

    def cut_short(self, response: Json) -> bool:
        return (response.get("incomplete_details") or {}).get("reason") == "max_output_tokens"

    def stream(self, response: Json) -> Iterator[str]:
        for number, (kind, data) in enumerate(_events(response)):
            yield event({"type": f"response.{kind}", "sequence_number": number, **data})


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        blank: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}
        yield "output_item.added", {"output_index": index, "item": item | blank.get(item["type"], {})}
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", {**at, "delta": item["arguments"]}
            yield "function_call_arguments.done", {**at, "name": item["name"], "arguments": item["arguments"]}
        for position, part in enumerate(item["content"] if item["type"] == "message" else ()):
            here = {**at, "content_index": position}
            yield "content_part.added", {**here, "part": {**part, "text": ""}}
            if part["type"] == "output_text":
                yield "output_text.delta", {**here, "delta": part["text"], "logprobs": []}
                yield "output_text.done", {**here, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**here, "part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "incomplete" if response.get("status") == "incomplete" else "completed", {"response": response}


def input_of(body: Json) -> list[Json]:
    items = body.get("input", [])
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _read(items: Sequence[Json]) -> list[Piece]:
    """Converts items to messages. A call is an item of its own here, and joins the assistant's message before it.

    An item that is no message, such as reasoning, goes with the assistant's next step, or else with what came before.
    """
    pieces: list[Piece] = []
    loose: list[Json] = []

    def attach_to_last() -> None:
        if pieces:
            pieces[-1].items.extend(loose)
            loose.clear()

    for item in items:
        kind = str(item.get("type"))
        earlier: list[Json] = []
        if kind == "function_call":
            call = ToolCall(id=item.get("call_id") or "", name=item["name"], arguments=item["arguments"])
            joins = pieces and pieces[-1].message.role == "assistant"
            turn, earlier = pieces.pop() if joins else (Message(role="assistant"), [])
            message = Message(role="assistant", text=turn.text, calls=(*turn.calls, call))
        elif kind == "function_call_output":
            failed = bool(item.get("is_error"))
            message = Message(role="tool", text=text_of(item["output"]), call_id=item["call_id"], failed=failed)
        elif "role" in item:
            role: Any = "system" if item["role"] == "developer" else item["role"]
            message = Message(role=role, text=text_of(item.get("content")))
        else:
            loose.append(item)
            if kind.endswith(("_output", "_response")):
                attach_to_last()
            continue
        if message.role != "assistant":
            attach_to_last()
        pieces.append(Piece(message, [*earlier, *loose, item]))
        loose.clear()
    attach_to_last()
    return pieces


def _written(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
