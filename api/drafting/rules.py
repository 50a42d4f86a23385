"""Guesses from a log what its rules do not say: which tools write, what a failure looks like, and what the key is."""

import re
from collections.abc import Sequence

from ...common.values import Row
from ...evaluators.run.transcripts import NAMESPACE, record_of
from ...evaluators.run.writes.doubts import NO_RESULT
from ...evidence.transcripts.transcript import Transcript
from ...scenarios.formats.rules import Rules

READING_VERB = re.compile(
    "get|find|list|search|read|lookup|look|fetch|show|check|calculate|query|describe|view|retrieve|think"
)
WRITING_VERB = re.compile("create|update|delete|set|send|add|remove|cancel|book|mark|save|write")
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
KEY = re.compile(r"idempoten|dedup|nonce", re.IGNORECASE)
ERROR = "^Error"


def is_named_like_a_read(tool: str) -> bool:
    words = [word.lower() for word in WORD.findall(NAMESPACE.sub("", tool))]
    if not words or words[:2] in (["check", "in"], ["check", "out"]) or WRITING_VERB.fullmatch(words[0]):
        return False
    if not {"and", "or"}.isdisjoint(words) and any(map(WRITING_VERB.fullmatch, words)):
        return False
    return bool(READING_VERB.fullmatch(words[0]) or READING_VERB.fullmatch(words[-1]))


def guessed_rules(transcripts: Sequence[Transcript]) -> Row:
    tools = sorted({name for transcript in transcripts for name in transcript.tool_names})
    guessed: Row = {"writes": [name for name in tools if not is_named_like_a_read(name)]}
    rules = Rules.model_validate(guessed)
    calls = [call for transcript in transcripts for call in record_of(transcript, rules).calls]
    errors = [call.failure.message for call in calls if call.failure and call.failure != NO_RESULT]
    if errors and all(re.match(ERROR, message) for message in errors):
        guessed["failed"] = ERROR
    keys = sorted({name for call in calls if call.writes for name in call.args if KEY.search(name)})
    if len(keys) == 1:
        guessed["idempotency_key"] = keys[0]
    return guessed
