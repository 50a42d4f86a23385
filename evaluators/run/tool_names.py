"""Guesses from a tool's name whether it only reads, for where nothing declares that."""

import re

from .transcripts import NAMESPACE

READING_VERB = re.compile(
    "get|find|list|search|read|lookup|look|fetch|show|check|calculate|query|describe|view|retrieve|think"
)
WRITING_VERB = re.compile("create|update|delete|set|send|add|remove|cancel|book|mark|save|write")
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def is_named_like_a_read(tool: str) -> bool:
    words = [word.lower() for word in WORD.findall(NAMESPACE.sub("", tool))]
    if not words or words[:2] in (["check", "in"], ["check", "out"]) or WRITING_VERB.fullmatch(words[0]):
        return False
    if not {"and", "or"}.isdisjoint(words) and any(map(WRITING_VERB.fullmatch, words)):
        return False
    return bool(READING_VERB.fullmatch(words[0]) or READING_VERB.fullmatch(words[-1]))
