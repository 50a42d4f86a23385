"""Reads a session of Claude Code, from the file that it keeps or from what it prints."""

from typing import Any

from ...agent.dialects.base import Json, text_of
from ..conversations import read_items
from ..shapes.endings import CUT_OFF, is_cut_off
from ..transcript import Transcript

WITHOUT_SESSION = ("summary", "file-history-snapshot")
"""The types of line that may come before any line has named the session."""
OWN_WORDS = ("isMeta", "isCompactSummary", "isSynthetic")
"""Each of these marks a turn that the program wrote in the user's name."""
OWN_TAGS = ("<task-notification>", "<local-command-")
"""These open such a turn, which may have no mark."""


def read(name: str, lines: list[Json]) -> Transcript:
    """Each block of a reply has a line of its own, and those of one reply share its id."""
    spoken = [line for line in map(_as_turn, lines) if line["type"] in ("user", "assistant")]
    turns = list({line.get("uuid", id(line)): line for line in spoken}.values())
    alone = all(map(_is_a_sub_agents, turns))
    if any(line.get("isSidechain") for line in turns) and all("timestamp" in line for line in turns):
        # A sub-agent's file may have been appended to its session's.
        turns.sort(key=lambda line: line["timestamp"])
    messages: dict[Any, Json] = {}
    for line in turns:
        message = line["message"]
        blocks = [{"type": "text", "text": c}] if isinstance(c := message["content"], str) else c
        # What a sub-agent is told and what it says are no part of the conversation with the user.
        if _is_the_programs(line) or (_is_a_sub_agents(line) and not alone):
            blocks = [block for block in blocks if block["type"] != "text"]
        if blocks:
            whole = messages.setdefault(message.get("id") or id(line), {"role": line["type"], "content": []})
            whole["content"] += blocks
    said = read_items(list(messages.values()))
    if _ends_unfinished(lines):
        said.unread.append(CUT_OFF)
    return Transcript(name, said.messages, broke=_why_it_broke(lines), unread=said.unread)


def sub_agent_of(line: Json) -> str | None:
    """Names the sub-agent that a line belongs to. Older files give no name, and mark only each one's first line."""
    if not line.get("isSidechain"):
        return line.get("parent_tool_use_id")
    return line.get("agentId") or (None if line.get("parentUuid") else line.get("uuid", "unnamed"))


def _is_a_sub_agents(line: Json) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _is_the_programs(line: Json) -> bool:
    tagged = line["type"] == "user" and text_of(line["message"]["content"]).startswith(OWN_TAGS)
    return tagged or any(map(line.get, OWN_WORDS))


def _as_turn(line: Json) -> Json:
    """What the user types while the agent works is kept as an attachment."""
    match line.get("attachment"):
        case {"type": "queued_command", "prompt": prompt}:
            return line | {"type": "user", "message": {"content": prompt}}
    return line


def _ends_unfinished(lines: list[Json]) -> bool:
    """The pieces of a streamed block come before the line that holds it whole."""
    for line in reversed(lines):
        if line["type"] in ("user", "assistant"):
            return is_cut_off(line["message"])
        if line["type"] == "stream_event" and line.get("event", {}).get("type") == "content_block_delta":
            return True
    return False


def _why_it_broke(lines: list[Json]) -> str | None:
    match next((line for line in reversed(lines) if line["type"] in ("user", "assistant", "result")), {}):
        case {"type": "result", "is_error": True} as last:
            return text_of(last.get("result")) or "; ".join(last.get("errors", ())) or last.get("subtype", "error")
        case {"message": {"content": content}} as last if last.get("isApiErrorMessage") or last.get("error"):
            return text_of(content)
    return None
