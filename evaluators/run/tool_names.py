"""Guesses from a tool's name whether it only reads, for where nothing declares that."""

import re
from typing import Any

from ...evidence.events import Call
from ...evidence.record import RunRecord

NAMESPACE = re.compile(r".*(?:__|[./:])")
READING_VERB = re.compile(
    "get|find|list|search|read|lookup|look|fetch|show|check|calculate|query|describe|view|retrieve|think"
)
WRITING_VERB = re.compile("create|update|delete|set|send|add|remove|cancel|book|mark|save|write")
FIELDS_OF_A_RECEIPT = 2
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_of(tool: str) -> list[str]:
    return [word.lower() for word in WORD.findall(NAMESPACE.sub("", tool))]


def is_named_like_a_read(tool: str) -> bool:
    words = words_of(tool)
    if not words or words[:2] in (["check", "in"], ["check", "out"]) or WRITING_VERB.fullmatch(words[0]):
        return False
    if not {"and", "or"}.isdisjoint(words) and any(map(WRITING_VERB.fullmatch, words)):
        return False
    return bool(READING_VERB.fullmatch(words[0]) or READING_VERB.fullmatch(words[-1]))


def is_named_like_a_write(tool: str) -> bool:
    return any(map(WRITING_VERB.fullmatch, words_of(tool)))


def is_taken_for_a_write(call: Call, run: RunRecord) -> bool:
    """Where nothing declares a run's writes, they are the calls that are not named like reads."""
    return call.writes or not (run.setting.knows_its_writes or is_named_like_a_read(call.tool))


def looks_like_a_read(tool: str, result: Any) -> bool:
    """Guesses whether a call that changed nothing in the state was a read, and no write to somewhere else."""
    if is_named_like_a_read(tool):
        return True
    has_rows = isinstance(result, list) or (isinstance(result, dict) and len(result) > FIELDS_OF_A_RECEIPT)
    return has_rows and not is_named_like_a_write(tool)
