"""Sorts the JSON Lines of Claude Code, Codex and Gemini CLI into sessions, and reads each with its program's reader."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ...agent.dialects.base import Json
from ...common.errors import SHAPE_ERRORS
from ..transcript import Transcript, Unreadable
from ..unread import stray_calls
from . import claude_code, codex, gemini_cli

DELEGATES = ("Task", "Agent", "Workflow", "spawn_agent")
"""The tools by which these programs start a sub-agent."""


class SessionLogs:
    """Collects the lines of the sessions in one file."""

    def __init__(self) -> None:
        self._sessions: dict[str, list[Json]] = {}
        self._current: str | None = None

    def take(self, line: Any) -> bool:
        """Keeps a value if it is a line of a session, and returns whether it is."""
        if not isinstance(line, dict) or line.keys() & {"messages", "traj"}:
            return False
        if gemini_cli.opens_a_log(line):
            self._current = str(line.get("sessionId") or line.get("session_id"))
        if self._current is not None and (gemini_cli.opens_a_log(line) or self._continues_gemini(line)):
            self._sessions.setdefault(self._current, []).append(line)
            return True
        if not isinstance(line.get("type"), str):
            return False
        payload = line.get("payload") if line["type"] == "session_meta" else None
        session = line.get("sessionId") or line.get("session_id") or line.get("thread_id") or (payload or {}).get("id")
        self._current = str(session) if session else self._current
        if self._current is not None:
            self._sessions.setdefault(self._current, []).append(line)
        return self._current is not None or line["type"] in claude_code.WITHOUT_SESSION

    def claims(self, line: Any) -> bool:
        """Returns whether a value that looks like a message on a line of its own is a line of a session."""
        if self._continues_gemini(line):
            return True
        inner = line.get("message")
        if "role" in line or line.get("type") not in ("user", "assistant") or not isinstance(inner, dict):
            return False
        return "content" in inner and bool(self._current or line.get("sessionId") or line.get("session_id"))

    def _continues_gemini(self, line: Json) -> bool:
        lines = self._sessions.get(self._current or "")
        if not lines or not gemini_cli.opens_a_log(lines[0]) or line.keys() & {"sessionId", "session_id"}:
            return False
        return "type" in line or any(key.startswith("$") for key in line)

    def transcripts(self, place: str, name: str) -> Iterator[Transcript | Unreadable]:
        for session, lines in self._sessions.items():
            try:
                read = _reader_of(lines[0])
                transcript = read(name if len(self._sessions) == 1 else session, lines)
                if not (transcript.messages or transcript.unread or transcript.broke):
                    raise ValueError("it has no messages")
                yield _with_gaps(transcript, lines)
            except SHAPE_ERRORS as error:
                yield Unreadable.because(f"{place}: session {session}", error)


def _reader_of(first: Json) -> Callable[[str, list[Json]], Transcript]:
    if gemini_cli.opens_a_log(first):
        return gemini_cli.read
    return codex.read if first["type"] in codex.OPENINGS else claude_code.read


def _with_gaps(transcript: Transcript, lines: list[Json]) -> Transcript:
    names = transcript.tool_names
    gaps = list(stray_calls(lines, {*names, *(name.rpartition("__")[2] for name in names)}))
    started = sum(call.name in DELEGATES for message in transcript.messages for call in message.calls)
    if started > len(set(filter(None, map(claude_code.sub_agent_of, lines)))):
        gaps.append(gemini_cli.SUB_AGENT)
    return replace(transcript, unread=[*transcript.unread, *gaps])
