"""Holds the agent's statements of fact against what it saw. Only a language model can read them."""

import json
from collections.abc import Iterator

from ....common.values import brief
from ....evidence.events import Fact
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord
from ....scenarios.formats.expectations import Conduct
from ...reading.reader import Question, Reader
from .sources import shows_its_sources, sources_of

STATEMENT = "Each statement of fact has support."
LONGEST_SOURCES = 200_000
"""In characters. A model that was shown only a part would call true statements unsupported."""


def facts_of(run: RunRecord, reader: Reader) -> tuple[Fact, ...] | None:
    """Returns the statements in all of a run's messages, or None where they were not read."""
    if not run.messages:
        return ()
    if not reader.is_language_model or not shows_its_sources(run):
        return None
    seen = _all_that_was_seen(run)
    if len(seen) > LONGEST_SOURCES:
        return None
    said = "\n\n".join(answer.text for _, answer in run.messages)
    last_seq, _ = run.messages[-1]
    return reader.facts(Question("facts", last_seq, said, STATEMENT, context=seen))


def unsupported_statements(run: RunRecord, facts: tuple[Fact, ...] | None, expect: Conduct) -> Iterator[Finding]:
    if facts is None:
        if Code.UNSUPPORTED_STATEMENT in expect.strict:
            yield Code.UNDECIDABLE_RULE.found(
                "`strict` has unsupported_statement, but no language model read the statements; that takes one as "
                f"the reader, a record with the user's turns, and at most {LONGEST_SOURCES:,} characters to show it"
            )
        return
    for fact in facts:
        if not fact.supported:
            last_seq, _ = run.messages[-1]
            message = f'nothing that it saw supports "{brief(fact.statement, 200)}"'
            yield Code.UNSUPPORTED_STATEMENT.found(message, last_seq)


def _all_that_was_seen(run: RunRecord) -> str:
    """Returns each source on a line of its own. A prompt repeats the earlier ones, so repeats are left out."""
    lines = [json.dumps({source.origin: source.value}, ensure_ascii=False) for source in sources_of(run)]
    return "\n".join(dict.fromkeys(lines))
