"""Reads a session of Codex, from the file that it keeps or from what it prints."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic.alias_generators import to_snake

from ...agent.dialects.base import Json, arguments_of, text_of
from ..conversations import read_items
from ..shapes.endings import CUT_OFF
from ..transcript import Transcript

OPENINGS = ("session_meta", "thread.started")
"""The type of the first line of a session file, and of what is printed."""
TURN_ENDINGS = ("turn.failed", "turn.completed", "task_complete")
OWN_TURN = re.compile(r"<(environment_context|user_instructions|subagent_notification|turn_aborted)>|# AGENTS\.md")
HOLDS_NO_CALL = ("reasoning", "todo_list", "error", "user_message", "plan", "context_compaction")


def read(name: str, lines: list[Json]) -> Transcript:
    """A session file holds the model's own items. What is printed, and the file's events, tell how each call ended."""
    session = _Session(is_printed=lines[0]["type"] == "thread.started")
    for line in _with_unique_ids(lines):
        session.take(line)
    said = read_items(session.items_with_results())
    if _ends_within_a_turn(lines):
        said.unread.append(CUT_OFF)
    return Transcript(name, said.messages, broke=session.error, unread=said.unread)


def _ends_within_a_turn(lines: list[Json]) -> bool:
    for line in reversed(lines):
        kind = line.get("payload", line).get("type")
        if kind in TURN_ENDINGS:
            return False
        if kind in ("turn.started", "task_started", "turn_aborted"):
            return True
    return False


@dataclass
class _Session:
    """The items of the Responses API that a session's lines have given so far."""

    is_printed: bool
    error: str | None = None
    """Why the latest turn failed, if it did."""
    _items: list[Json] = field(default_factory=list)
    _called: set[str] = field(default_factory=set)
    _results: dict[str, Json] = field(default_factory=dict)

    def take(self, line: Json) -> None:
        payload = line.get("payload", line)
        if line["type"] == "response_item":
            self._items.append(_item(payload))
            self._called.add(payload.get("call_id", ""))
        elif payload.get("type") in TURN_ENDINGS:
            self.error = text_of(payload["error"].get("message")) if payload.get("error") else None
        elif payload.get("type") in ("item.started", "item.completed", "item_completed"):
            self._take_event(payload["item"], is_done=payload["type"] != "item.started")
        elif payload.get("type") in ("exec_command_end", "mcp_tool_call_end"):
            outcome = payload.get("result") or {}
            event = payload | {"id": payload["call_id"], "result": outcome.get("Ok"), "error": outcome.get("Err")}
            self._results[event["id"]] = _result(event)

    def items_with_results(self) -> list[Json]:
        """Returns the items, with each output replaced by what an event told of that call."""
        items = []
        for item in self._items:
            is_an_output = item.get("type", "").endswith("_output")
            items.append(self._results.get(item["call_id"], item) if is_an_output else item)
        return items

    def _take_event(self, event: Json, *, is_done: bool) -> None:
        kind = to_snake(event["type"])
        call = _call(kind, event)
        if call:
            self._take_call(call, event, is_done=is_done)
        elif kind == "agent_message":
            if self.is_printed and is_done:
                self._items.append({"role": "assistant", "content": event["text"]})
        elif kind not in HOLDS_NO_CALL and event["id"] not in self._called:
            self._items.append({"type": kind})

    def _take_call(self, call: Json, event: Json, *, is_done: bool) -> None:
        is_new = event["id"] not in self._called
        self._called.add(event["id"])
        if is_new:
            self._items.append({"type": "function_call", "call_id": event["id"], **call})
        if is_done:
            result = _result(event)
            self._results[event["id"]] = result
            if self.is_printed or is_new:
                self._items.append(result)


def _with_unique_ids(lines: list[Json]) -> Iterator[Json]:
    """What Codex prints numbers its items from 0 again each time that a thread is resumed."""
    starts = 0
    for line in lines:
        starts += line["type"] == "thread.started"
        yield line | {"item": line["item"] | {"id": f"{starts}/{line['item']['id']}"}} if "item" in line else line


def _item(item: Json) -> Json:
    if item.get("role") == "user" and OWN_TURN.match(text_of(item.get("content"))):
        return item | {"role": "system"}
    namespace = (item.get("namespace") or "").rstrip("_")
    return item | {"name": f"{namespace}__{item['name']}"} if namespace.startswith("mcp__") else item


def _call(kind: str, event: Json) -> Json | None:
    match kind:
        case "mcp_tool_call":
            name, arguments = f"mcp__{event['server']}__{event['tool']}", event.get("arguments") or {}
        case "command_execution":
            name, arguments = "exec_command", {"cmd": event["command"]}
        case "file_change":
            name, arguments = "apply_patch", {"changes": event["changes"]}
        case "web_search":
            name, arguments = "web_search", {"query": event.get("query")}
        case _:
            return None
    return {"name": name, "arguments": arguments_of(arguments)}


def _result(event: Json) -> Json:
    result, error = event.get("result") or {}, event.get("error")
    failed = error or result.get("isError") or event.get("exit_code") or event.get("status") in ("failed", "declined")
    output = json.dumps({"error": error}) if error else result.get("content") or event.get("aggregated_output", "")
    return {"type": "function_call_output", "call_id": event["id"], "output": output, "is_error": failed}
