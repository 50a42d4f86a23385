"""Reads a session of Gemini CLI: one JSON document, the JSON Lines of later versions, or what it prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...agent.dialects.base import Json, text_of
from ...agent.dialects.gemini import field, outcome_of
from ..conversations import read_items
from ..shapes.endings import CUT_OFF
from ..transcript import Transcript

ROLES = {"user": "user", "gemini": "assistant"}
NOTICES = ("info", "warning", "error", "init", "result")
"""The types of what the program itself tells the user."""
SUB_AGENT = "the work of a sub-agent, which is logged elsewhere"


def opens_a_log(line: Json) -> bool:
    """Returns whether this is the first line of a session's JSON Lines, or of `--output-format stream-json`."""
    is_kept = line.keys() >= {"sessionId", "projectHash"} and "messages" not in line
    return is_kept or (line.get("type") == "init" and "session_id" in line)


def is_session(record: Json) -> bool:
    messages = record.get("messages")
    if not isinstance(messages, list):
        return False
    return "projectHash" in record or any(isinstance(each, dict) and each.get("type") == "gemini" for each in messages)


def read(name: str, lines: list[Json]) -> Transcript:
    records = list(_printed(lines)) if lines[0].get("type") == "init" else _kept(lines)
    said = read_items([_message(record) for record in records if record.get("type") not in NOTICES])
    broke = _why_it_broke(records)
    if not (said.messages or said.unread or broke):
        raise ValueError("it has no messages")
    if any(call.get("agentId") for record in records for call in record.get("toolCalls") or ()):
        said.unread.append(SUB_AGENT)
    # What is printed closes with a `result`, so nothing shows that a last piece ended its reply.
    if lines[-1].get("delta"):
        said.unread.append(CUT_OFF)
    return Transcript(name, said.messages, broke=broke, unread=said.unread)


def _kept(lines: Sequence[Json]) -> list[Json]:
    """A message is written again whenever it grows. What the user rewinds stays, since its calls were made."""
    records: dict[Any, Json] = {}
    for line in lines:
        if "type" in line:
            records[line.get("id") or id(line)] = line
            continue
        listed = line.get("$set", line).get("messages") or ()
        # A checkpoint repeats the history, at times under new ids.
        is_checkpoint = bool(records)
        called = {call for record in records.values() for call in _call_ids(record)} if listed else set()
        for record in listed:
            if not is_checkpoint or _call_ids(record) - called:
                records[record.get("id") or id(record)] = record
    return list(records.values())


def _call_ids(record: Json) -> set[Any]:
    return {call.get("id") for call in record.get("toolCalls") or ()}


def _printed(lines: Sequence[Json]) -> Iterator[Json]:
    """A reply is printed in pieces, followed by each of its calls, and then by their results."""
    reply: Json = {}
    for line in lines:
        kind = line.get("type")
        if kind == "tool_use" or (kind == "message" and line["role"] == "assistant"):
            reply = reply or {"role": "assistant", "content": "", "tool_calls": []}
            if kind == "message":
                reply["content"] += line["content"]
            else:
                call = {"id": line["tool_id"], "name": line["tool_name"], "args": line.get("parameters") or {}}
                reply["tool_calls"].append(call)
            continue
        if reply:
            yield reply
            reply = {}
        if kind == "tool_result":
            text = (line.get("error") or {}).get("message") or line.get("output")
            yield {"role": "tool", "tool_call_id": line["tool_id"], "content": text, "status": line.get("status")}
        else:
            yield line
    if reply:
        yield reply


def _message(record: Json) -> Json:
    if record.get("type") not in ROLES:
        return record
    message: Json = {"role": ROLES[record["type"]], "toolCalls": list(map(_call, record.get("toolCalls") or ()))}
    content = record.get("content") or ""
    return message | ({"content": content} if isinstance(content, str) else {"parts": _parts(content)})


def _parts(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in listed]


def _call(call: Json) -> Json:
    written = {"id": call.get("id"), "name": call["name"], "args": call.get("args") or {}}
    failed = call.get("status") in ("error", "cancelled")
    if not (call.get("result") or failed or call.get("status") == "success"):
        return written
    parts = _parts(call.get("result") or text_of(call.get("resultDisplay")))
    responses = [field(part, "functionResponse") for part in parts]
    outcomes = [outcome_of(response) for response in responses if response]
    text, says_so = outcomes[0] if outcomes else ("\n".join(part.get("text") or "" for part in parts), False)
    return written | {"result": text, "isError": failed or says_so}


def _why_it_broke(records: Sequence[Json]) -> str | None:
    match records[-1:]:
        case [{"type": "error", "content": content}]:
            return text_of(content)
        case [{"type": "result", "status": "error"} as last]:
            return text_of((last.get("error") or {}).get("message")) or "error"
    return None
