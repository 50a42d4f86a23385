"""Guesses from a log what its rules do not say: which tools write, what a failure looks like, and what the key is."""

import re
from collections.abc import Sequence

from ...common.values import Row
from ...evaluators.run.tool_names import is_named_like_a_read
from ...evaluators.run.transcripts import record_of
from ...evaluators.run.writes.doubts import NO_RESULT
from ...scenarios.formats.rules import Rules
from ...transcripts.transcript import Transcript

KEY = re.compile(r"idempoten|dedup|nonce", re.IGNORECASE)
ERROR = "^Error"


def completed_rules(transcripts: Sequence[Transcript], given: Rules | None) -> Rules:
    """Returns the given rules, with guesses about the tools unless they say which ones write."""
    guessed = {} if given and given.writes else _guessed_rules(transcripts)
    stated = given.model_dump(by_alias=True, exclude_defaults=True) if given else {}
    return Rules.model_validate(guessed | stated)


def _guessed_rules(transcripts: Sequence[Transcript]) -> Row:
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
