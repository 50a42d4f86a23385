"""Reads a session of Codex, from the file that it keeps or from what it prints."""

import json
import re
from collections.abc import Iterator

from pydantic.alias_generators import to_snake

from ...agent.dialects.base import Json, arguments_of, text_of
from ..conversations import read_items
from ..transcript import Transcript

OPENINGS = ("session_meta", "thread.started")
"""The type of the first line of a session file, and of what is printed."""
OWN_TURN = re.compile(r"<(environment_context|user_instructions|subagent_notification|turn_aborted)>|# AGENTS\.md")
HOLDS_NO_CALL = ("reasoning", "todo_list", "error", "user_message", "plan", "context_compaction")


def read(name: str, lines: list[Json]) -> Transcript:
    """A session file holds the model's own items. What is printed, and the file's events, tell how each call ended."""
    items: list[Json] = []
    called: set[str] = set()
    results: dict[str, Json] = {}
    broke, printed = None, lines[0]["type"] == "thread.started"
    for line in _with_unique_ids(lines):
        payload = line.get("payload", line)
        if line["type"] == "response_item":
            items.append(_item(payload))
            called.add(payload.get("call_id", ""))
        elif payload.get("type") in ("turn.failed", "turn.completed", "task_complete"):
            broke = text_of(payload["error"].get("message")) if payload.get("error") else None
        elif payload.get("type") in ("item.started", "item.completed", "item_completed"):
            event, done = payload["item"], payload["type"] != "item.started"
            kind = to_snake(event["type"])
            if kind == "agent_message":
                items += [{"role": "assistant", "content": event["text"]}] if printed and done else []
            elif call := _call(kind, event):
                if event["id"] not in called:
                    items.append({"type": "function_call", "call_id": event["id"], **call})
                if done:
                    results[event["id"]] = result = _result(event)
                    items += [result] if printed or event["id"] not in called else []
                called.add(event["id"])
            elif kind not in HOLDS_NO_CALL and event["id"] not in called:
                items.append({"type": kind})
        elif payload.get("type") in ("exec_command_end", "mcp_tool_call_end"):
            outcome = payload.get("result") or {}
            event = payload | {"id": payload["call_id"], "result": outcome.get("Ok"), "error": outcome.get("Err")}
            results[event["id"]] = _result(event)
    said = read_items([results.get(i["call_id"], i) if i.get("type", "").endswith("_output") else i for i in items])
    return Transcript(name, said.messages, broke=broke, unread=said.unread)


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
