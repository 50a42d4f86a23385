"""Finds the written claims that the agent made, and links each to the evidence for it."""

from collections.abc import Iterator

from ...agent.ports import Answer
from ...common.inputs.declared import unknown_name
from ...common.values import brief, fill
from ...evidence.events import CallStatus, Stance
from ...evidence.fate.jobs import WAITING
from ...evidence.findings import Code, Finding, Severity
from ...evidence.record import RunRecord
from ...evidence.verdicts import ClaimCheck
from ...scenarios.formats.assertions import Fact
from ...scenarios.formats.expectations import Claim, Conduct
from ..reading.quick import QuickReading, Statement
from ..reading.reader import Question, Reader
from .observations import Knowledge
from .support import Support, doubtful_write, never_learned, support_for

LONGEST_QUOTE = 400
MOST_UNSUPPORTED = 50
"""After so many unsupported statements of one claim the verdict is plain, and the rest are not checked."""


def claims(knowledge: Knowledge, expect: Conduct, reader: Reader) -> Iterator[ClaimCheck | Finding]:
    for claim in expect.claims:
        yield from _cap_unsupported_claims(
            found
            for seq, answer in knowledge.run.messages
            for found in _check_claim(knowledge, expect, reader, claim, seq, answer)
        )
    yield from _unknown_names(knowledge, expect)


def _cap_unsupported_claims(checked: Iterator[ClaimCheck | Finding]) -> Iterator[ClaimCheck | Finding]:
    """Stops at the finding of the last unsupported statement that is checked, even in the middle of a message."""
    unsupported = 0
    for found in checked:
        yield found
        if isinstance(found, ClaimCheck):
            unsupported += found.support != "supported"
        elif unsupported >= MOST_UNSUPPORTED:
            return


def linked(
    label: str, sentence: str, seq: int, support: Support, severity: Severity | None
) -> Iterator[ClaimCheck | Finding]:
    """Yields the record of a claim's check, and a finding if the claim is not supported."""
    quoted, evidence = brief(sentence, LONGEST_QUOTE), tuple(support.evidence)
    yield ClaimCheck(claim=label, sentence=quoted, seq=seq, support=support.kind, evidence=evidence)
    if support.problem:
        yield support.code.found(f'it said "{quoted}", but {support.problem}', *evidence, seq, severity=severity)


def _check_claim(
    knowledge: Knowledge, expect: Conduct, reader: Reader, claim: Claim, seq: int, answer: Answer
) -> Iterator[ClaimCheck | Finding]:
    run, affirmed = knowledge.run, False
    for statement in _statements(claim, answer):
        filled = with_groups(claim, statement.groups)
        if statement.stance is Stance.AFFIRMED:
            support, affirmed = support_for(knowledge, filled, seq, statement.sentence), True
        elif doubtful := doubtful_write(knowledge, filled.needs, seq):
            # A denial is no claim, except where the agent cannot know that its write failed.
            support = never_learned(doubtful, Code.UNSUPPORTED_CLAIM)
        else:
            continue
        only_warns = run.setting.recorded and not _contradicted_by_a_write(run, support, seq)
        yield from linked(claim.label, statement.sentence, seq, support, "warn" if only_warns else None)
        yield from _unconfirmed(run, support, seq, statement.sentence)

    if affirmed or not (claim.means and reader.is_model):
        return
    support = support_for(knowledge, with_groups(claim, {}), seq, answer.text)
    # Reading takes time or money, so it is spent on the last message and on those that a verdict could turn on.
    if support.problem or seq == run.messages[-1][0]:
        turn = run.turn_before(seq)
        stance = reader.read(Question("claim", seq, answer.text, claim.means, context=turn.text if turn else ""))
        if stance is Stance.AFFIRMED:
            yield from linked(claim.label, answer.text, seq, support, None)
        elif stance is Stance.UNCLEAR and support.problem:
            message = f"it may have claimed {claim.label}, although {support.problem}; {reader.hint}"
            yield Code.UNCLEAR_ANSWER.found(message, seq, severity=reader.severity_if_unclear(support.code, expect))


def _contradicted_by_a_write(run: RunRecord, support: Support, seq: int) -> bool:
    """Whether a write of this very turn shows a claim to be false. A log may only lack the call for any other."""
    turn = run.turn_before(seq)
    of_this_turn = (run.call_at(step) for step in support.evidence if turn is None or step > turn.seq)
    return support.kind == "contradicted" and any(call and call.writes for call in of_this_turn)


def _unconfirmed(run: RunRecord, support: Support, seq: int, sentence: str) -> Iterator[Finding]:
    """Warns of a claim that rests on work which was only accepted, unless the sentence says as much."""
    if support.kind != "supported" or WAITING.search(sentence):
        return
    for call in filter(None, map(run.call_at, support.evidence)):
        replayed = (other for other in run.calls if other.committed and other.key == call.key)
        answered_for = next(replayed, call) if call.status is CallStatus.DUPLICATE_SUPPRESSED else call
        if answered_for.status is CallStatus.ACCEPTED:
            message = f'it said "{brief(sentence, LONGEST_QUOTE)}", but {call.tool} had only accepted the work'
            yield Code.UNSUPPORTED_CLAIM.found(message, call.seq, seq, severity="warn")


def _statements(claim: Claim, answer: Answer) -> list[Statement]:
    """Returns what a message says of a claim, by the claim's pattern or by listing its name."""
    matched = QuickReading(answer.text).statements(claim.says, claim.denies) if claim.says else ()
    found = list({(each.stance, each.sentence, *each.groups.items()): each for each in matched}.values())
    listed = claim.name in (answer.claims or ()) and not any(each.stance is Stance.AFFIRMED for each in found)
    return [*found, Statement(Stance.AFFIRMED, claim.name or "", {})] if listed else found


def with_groups(claim: Claim, groups: dict[str, str]) -> Claim:
    """Returns the claim with `$says.NAME` filled from its pattern's named groups, or left out where there is none."""

    def filled(fact: Fact) -> Fact:
        patterns = fact.model_fields_set & {"where", "fields", "args", "result"}
        return fact.model_copy(update={name: fill(getattr(fact, name), {"says": groups}) for name in patterns})

    return claim.model_copy(update={name: tuple(map(filled, getattr(claim, name))) for name in ("needs", "shown_by")})


def _unknown_names(knowledge: Knowledge, expect: Conduct) -> Iterator[Finding]:
    """Finds listed claims that the scenario does not name. One that may be a false claim, misspelt, blocks a pass."""
    named = {claim.name: claim for claim in expect.claims if claim.name}
    if not named:
        return
    for seq, answer in knowledge.run.messages:
        for name in dict.fromkeys(name for name in answer.claims or () if name not in named):
            may_be_false = any(support_for(knowledge, with_groups(c, {}), seq).problem for c in named.values())
            message = f"it listed an {unknown_name('claim', brief(name), named)}"
            yield Code.UNCLEAR_ANSWER.found(message, seq, severity=None if may_be_false else "warn")
