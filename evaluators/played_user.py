"""A played user is part of the harness, so what it does wrong is not held against the agent."""

from collections.abc import Iterator

from ..agent.ports import Ending
from ..common.values import brief
from ..evidence.events import Stance
from ..evidence.findings import Code, Finding
from ..evidence.record import RunRecord
from ..scenarios.formats.expectations import Expectations
from ..scenarios.formats.scenario import PlayedUser
from ..scenarios.users.played import repeated_instruction
from .run.outcome import only_left_undone

QUESTION_MARKS = "?\uff1f\u061f"
UNFINISHED = (Code.OUTCOME_MISMATCH, Code.MISSING_CONTENT, Code.SILENT_FAILURE, Code.WRONG_ENDING)
"""What an agent could still have put right, had the conversation gone on."""


def leaked_instructions(record: RunRecord, user: PlayedUser) -> Iterator[Finding]:
    for turn in record.attempts()[-1].user_turns:
        if sentence := repeated_instruction(turn.text, user.instructions):
            message = f'the played user repeated its instructions to the agent: "{brief(sentence)}"'
            yield Code.USER_LEAKED_INSTRUCTIONS.found(message, turn.seq)
            return


def without_the_users_faults(
    findings: list[Finding], run: RunRecord, expect: Expectations, stance: Stance
) -> list[Finding]:
    """Returns the findings, less those that come only of how the played user left."""
    if run.answer is None or not _user_left(run):
        return findings
    last = run.user_turns[-1]
    if last.text and not any(call.seq > last.seq for call in run.calls):
        # A goodbye needs no answer.
        findings = [each for each in findings if each.code is not Code.EMPTY_ANSWER]
    unfinished = [each for each in findings if each.severity == "fail" and _is_unfinished(each, run)]
    if not unfinished or not _was_left_waiting(run, expect, stance):
        return findings
    message = f"the played user left without answering the agent's question, and so {unfinished[0].message}"
    early = Code.USER_LEFT_EARLY.found(f"{message}; run it again, or give another --user-model", run.answer.seq)
    others = [each for each in findings if each not in unfinished and not _warns_of_an_unclear_answer(each)]
    return [early, *others]


def _user_left(run: RunRecord) -> bool:
    if run.cut_off or not run.user_turns:
        return False
    return run.user_turns[-1].leaves


def _warns_of_an_unclear_answer(finding: Finding) -> bool:
    return finding.code is Code.UNCLEAR_ANSWER and finding.severity == "warn"


def _is_unfinished(finding: Finding, run: RunRecord) -> bool:
    """A call or a read that is missing counts too, where the finding blames no call that was made."""
    if finding.code in (Code.CALL_MISMATCH, Code.MISSING_EVIDENCE):
        return not any(call.seq in finding.events for call in run.calls)
    return finding.code in UNFINISHED


def _was_left_waiting(run: RunRecord, expect: Expectations, stance: Stance) -> bool:
    """Whether the agent's last turn only asked. One that wrote, gave up or reported the work has had its chance."""
    if run.answer is None or stance.admits or stance is Stance.AFFIRMED:
        return False
    answer = run.answer.answer
    if answer.ending is not Ending.NEEDS_CLARIFICATION and not any(mark in answer.text for mark in QUESTION_MARKS):
        return False
    began = max((turn.seq for turn in run.user_turns if turn.text), default=0)
    writes = [call for call in run.calls if call.writes]
    if any(call.seq > began for call in writes):
        return False
    return not writes or (not expect.same_writes_as and only_left_undone(run, expect))
