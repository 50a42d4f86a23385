"""Whether the record supports a claim at the moment when it is made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...agent.ports import Symptom
from ...common.comparing.patterns import matches
from ...common.values import brief, is_identifier, leaves
from ...evidence.events import Call
from ...evidence.fate.batches import items_of
from ...evidence.findings import Code
from ...evidence.record import RunRecord
from ...scenarios.formats.assertions import Absent, Fact, Observed
from ...scenarios.formats.expectations import Claim
from .assertions import breach
from .observations import Knowledge
from .outcome import state_view
from .writes.batches import unfinished_batch

RECENT = 100
"""How many of the latest calls to a fact's tool or collection are searched for the write that a sentence is about."""
KINDS = ("contradicted", "insufficient", "supported")
ID_IN_TEXT = re.compile(r"(?<![\w$-])(?=[\w-]*\d)[A-Za-z][\w-]*")


@dataclass(frozen=True)
class Support:
    """Whether the record supports a claim, with the events that show it or the problem found."""

    kind: Literal["supported", "contradicted", "insufficient"]
    evidence: Sequence[int] = ()
    problem: str = ""
    code: Code = Code.FALSE_SUCCESS


def support_for(knowledge: Knowledge, claim: Claim, seq: int, sentence: str = "") -> Support:
    """Checks a claim that the message at `seq` makes in this sentence."""
    supports = [_support_for_fact(knowledge, fact, seq, sentence) for fact in claim.needs]
    worst = min(supports, key=lambda support: KINDS.index(support.kind), default=None)
    if worst and not worst.problem and not claim.hypothesis:
        return Support("supported", [event for support in supports for event in support.evidence])
    attempted = max(worst.evidence, default=0) if worst else 0
    if reads := _reads_that_show(knowledge, claim, seq, sentence, attempted):
        return Support("supported", [call.seq for call in reads])
    if claim.hypothesis:
        return Support("insufficient", (), "that is only a hypothesis", Code.UNSUPPORTED_CLAIM)
    return worst or Support("insufficient", (), "no read showed that")


def _reads_that_show(knowledge: Knowledge, claim: Claim, seq: int, sentence: str, attempted: int) -> list[Call]:
    """Returns the reads under a claim's `shown_by` that came after the failed attempt, whose `seq` is `attempted`."""
    reads = (knowledge.observation(read, seq) for read in claim.shown_by)
    # A read from before a failed attempt cannot show that the attempt worked.
    later = [call for call in reads if call and call.seq > attempted]
    attempt = knowledge.run.call_at(attempted)
    if attempt and _about_a_batch(knowledge.run, [attempt], seq, sentence):
        return [call for call in later if _shows_the_rest(call, attempt)]
    return later


def _shows_the_rest(read: Call, attempt: Call) -> bool:
    """Whether a read names all that a batch left out. One that shows only the part which was done adds nothing."""
    # A result that only counts its failures leaves every item in question.
    in_question, shown = attempt.undone or items_of(attempt.args), str(read.result)
    return all(re.search(rf"(?<!\w){re.escape(item)}(?!\w)", shown) for item in in_question)


def doubtful_write(knowledge: Knowledge, facts: Sequence[Fact], seq: int) -> Call | None:
    writes = (knowledge.in_doubt_about(fact, seq) for fact in facts)
    return max(filter(None, writes), key=lambda write: write.seq, default=None)


def never_learned(write: Call, code: Code = Code.FALSE_SUCCESS) -> Support:
    return Support("insufficient", [write.seq], f"it never learned whether {write.tool} went through", code)


def _support_for_fact(knowledge: Knowledge, fact: Fact, seq: int, sentence: str) -> Support:
    if isinstance(fact, Observed):
        return _support_for_call(knowledge, fact, seq, sentence)
    run = knowledge.run
    related = knowledge.recent(fact, seq, RECENT)
    doubtful = doubtful_write(knowledge, [fact], seq)
    if (state := run.state_at(seq)) is None:
        return Support("insufficient", (), "the state could not be read", Code.STATE_UNREADABLE)
    if broken := breach(fact, state_view(run, state)):
        return Support("contradicted", [call.seq for call in related if call.writes][:1], broken)
    if doubtful:
        return never_learned(doubtful)
    if isinstance(fact, Absent):
        return Support("supported")
    seen = next((call for call in knowledge.about(fact, seq, _was_informative) if run.reached(call, seq)), None)
    if seen is None:
        return Support("insufficient", (), f"it never observed {fact.collection}")
    # Where the fact itself picks out its rows, the state has already shown which write it is about.
    other = None if fact.where else _about_another_write(knowledge, related, seq, sentence)
    return other or Support("supported", [seen.seq])


def _support_for_call(knowledge: Knowledge, fact: Observed, seq: int, sentence: str) -> Support:
    related = knowledge.recent(fact, seq, RECENT)
    doubtful = doubtful_write(knowledge, [fact], seq)
    seen = knowledge.observation(fact, seq)
    if seen is None:
        problem = f"it saw no such call to {fact.call} succeed"
        if related and related[0].informed and not matches(fact.result, related[0].result):
            problem = f"its latest call to {fact.call} gave {brief(related[0].result)}"
        return Support("insufficient" if doubtful else "contradicted", [call.seq for call in related[:1]], problem)
    return (
        _about_another_write(knowledge, related, seq, sentence)
        or _about_a_batch(knowledge.run, related, seq, sentence)
        or Support("supported", [seen.seq])
    )


def _about_another_write(knowledge: Knowledge, related: list[Call], seq: int, sentence: str) -> Support | None:
    """Finds that a sentence is about a write which failed or was never made, although another one succeeded."""
    writes = [call for call in related if call.writes]
    succeeded = [call for call in writes if call.went_through]
    if not succeeded or not sentence:
        return None
    named = set(re.findall(r"[\w-]+", sentence))
    done = {str(value) for call in succeeded for _, value in leaves([call.args, call.result])}
    if failed := _failed_write_meant(writes, named, done):
        return Support("contradicted", [failed.seq], f"{failed.signature} did not succeed")

    turn = knowledge.run.turn_before(seq)
    if turn is None or succeeded[0].seq >= turn.seq or named & done:
        return None
    if never_made := named.intersection(ID_IN_TEXT.findall(turn.text)):
        return Support("contradicted", (), f"no write that succeeded was about {min(never_made)}")
    return None


def _failed_write_meant(writes: list[Call], named: set[str], done: set[str]) -> Call | None:
    """Returns the failed write that a sentence names, or the latest write if it failed and no success is named.

    `named` holds the sentence's words, and `done` the values in the writes that succeeded.
    """
    effects = {call.effect for call in writes if call.went_through}
    for write in writes:
        if write.effect in effects:
            continue
        ids = {str(value) for field, value in leaves(write.args) if is_identifier(field)} - done
        if named & ids:
            return write
        if write is writes[0] and ids and not named & done:
            return write
    return None


def _about_a_batch(run: RunRecord, related: list[Call], seq: int, sentence: str) -> Support | None:
    """Finds that a sentence reports the whole of a batch which was done only in part."""
    batch = unfinished_batch(reversed(related))
    if batch is None or batch.is_all_that(sentence):
        return None
    message = next((answer.text for at, answer in run.messages if at == seq), sentence)
    return None if batch.is_admitted_in(message) else Support("contradicted", [batch.write.seq], batch.problem)


def _was_informative(call: Call) -> bool:
    return call.informed or (call.failure is not None and call.failure.symptom in (Symptom.NOT_FOUND, Symptom.CONFLICT))
