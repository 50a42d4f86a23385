"""This module reads and writes the format of OpenAI's Chat Completions API."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..ports import Message, ModelReply, ToolCall, ToolSpec, Usage
from .base import Json, Piece, ReferenceDialect, arguments_of, billed_output, cache_usage, event, text_of, with_text

DONE = "data: [DONE]\n\n"
ROLES: dict[str, Any] = {"developer": "system", "function": "tool"}
PLAIN_KEYS = {
    "role",
    "content",
    "refusal",
    "annotations",
    "tool_calls",
    "function_call",
    "id",
    "type",
    "function",
    "index",
}
"""What a reply and its calls hold when they carry no reasoning. Each provider has its own name for that."""


class Chat(ReferenceDialect):
    """The wire format of OpenAI's Chat Completions API."""

    provider = "openai"
    path = "/chat/completions"
    output_limits = ("max_completion_tokens", "max_tokens")
    call_parts = ("tool_calls", "function_call")

    def split(self, body: Json) -> list[Piece]:
        return [Piece(_read(message), [message]) for message in body["messages"]]

    def join(self, items: Sequence[Json]) -> Json:
        return {"messages": list(items)}

    def write_message(self, message: Message) -> list[Json]:
        return [_written(message)]

    def edit(self, items: list[Json], message: Message) -> list[Json]:
        return [item | {"content": with_text(item.get("content"), message.text)} for item in items]

    def reasoning_turn(self, response: Json) -> list[Json]:
        [message] = turn = self.turn_of(response)
        more = any(
            value and key not in PLAIN_KEYS
            for part in (message, *self.calls_in(response))
            for key, value in part.items()
        )
        return turn if more else []

    def turn_of(self, response: Json) -> list[Json]:
        message = {key: value for key, value in response["choices"][0]["message"].items() if value}
        return [{"content": None, **message, "role": "assistant"}]

    def structured_output(self, schema: Json) -> Json:
        described = {"name": "answer", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": described}}

    def write_tool(self, spec: ToolSpec) -> Json:
        return {"type": "function", "function": spec.model_dump(include={"name", "description", "parameters"})}

    def read_reply(self, response: Json) -> ModelReply:
        message, used = _read({**response["choices"][0]["message"], "role": "assistant"}), response.get("usage")
        usage = (
            Usage(
                input_tokens=used["prompt_tokens"],
                output_tokens=billed_output(used, "prompt_tokens", "completion_tokens"),
                **cache_usage(used.get("prompt_tokens_details")),
            )
            if used
            else None
        )
        return ModelReply(text=message.text, calls=message.calls, usage=usage or Usage())

    def write_reply(self, reply: ModelReply, model: str) -> Json:
        message = _written(Message(role="assistant", text=reply.text, calls=reply.calls))
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
        usage = {
            "prompt_tokens": reply.usage.input_tokens,
            "completion_tokens": reply.usage.output_tokens,
            "total_tokens": reply.usage.tokens,
        }
        envelope = {"id": "chatcmpl-0", "object": "chat.completion", "created": 1, "model": model}
        return envelope | {"choices": [choice], "usage": usage}

    def calls_in(self, response: Json) -> list[Json]:
        return response["choices"][0]["message"].get("tool_calls") or []

    def cut_short(self, response: Json) -> bool:
        return bool(response["choices"][0].get("finish_reason") == "length")

    def stream(self, response: Json) -> Iterator[str]:
        for index, choice in enumerate(response["choices"]):
            calls = [{**call, "index": i} for i, call in enumerate(choice["message"].get("tool_calls") or ())]
            delta = {**choice["message"], "tool_calls": calls or None}
            used = response.get("usage") if index == len(response["choices"]) - 1 else None
            for part, finish, usage in ((delta, None, None), ({}, choice.get("finish_reason"), used)):
                chunk = {"choices": [{"index": index, "delta": part, "finish_reason": finish}], "usage": usage}
                yield event({**response, "object": "chat.completion.chunk", **chunk})
        yield DONE


def _read(message: Json) -> Message:
    legacy = [message["function_call"]] if message.get("function_call") else []
    calls = (
        ToolCall(
            id=call.get("id") or "",
            name=(function := call.get("function") or call).get("name") or "",
            arguments=arguments_of(function.get("arguments", function.get("args", "{}"))),
        )
        for call in message.get("tool_calls") or legacy
    )
    role = message["role"].lower()
    return Message(
        role=ROLES.get(role, role),
        text=text_of(message.get("content") or message.get("refusal")),
        calls=tuple(calls),
        call_id=message.get("tool_call_id"),
        failed=message.get("status") == "error" or any(message.get(key) for key in ("is_error", "isError", "error")),
    )


def _written(message: Message) -> Json:
    written: Json = {"role": message.role, "content": message.text or (None if message.calls else "")}
    if message.calls:
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return written | {"tool_call_id": message.call_id} if message.role == "tool" else written
