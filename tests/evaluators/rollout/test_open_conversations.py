"""When a conversation starts to count as evidence."""

import pytest

from kit.decisions import HOUR, MINUTE, NOW, evidence_of, policy
from seatrial.evidence.outcomes import Conversation


def counted_and_waiting(quiet_for, *, unlabelled=False, **rules):
    """Of three conversations, the middle one was last heard of `quiet_for` seconds ago."""
    conversations = [
        Conversation("candidate", NOW - 3 * HOUR, NOW - 3 * HOUR, NOW - 3 * HOUR, False, False),
        Conversation("candidate", NOW - 2 * HOUR, NOW - quiet_for, NOW - quiet_for, False, unlabelled),
        Conversation("candidate", NOW - HOUR, NOW - HOUR, NOW - HOUR, False, False),
    ]
    evidence = evidence_of(policy(**rules), conversations, NOW)
    return evidence.candidate_conversations, evidence.waiting


@pytest.mark.parametrize(
    ("timeout", "quiet_for", "expected"),
    [("5m", 5 * MINUTE - 1, (1, 2)), ("5m", 5 * MINUTE, (3, 0)), ("0s", 0, (3, 0))],
)
def test_evidence_stops_at_a_conversation_that_has_not_been_quiet_for_its_timeout(timeout, quiet_for, expected):
    assert counted_and_waiting(quiet_for, conversation_timeout=timeout) == expected


@pytest.mark.parametrize(("quiet_for", "expected"), [(30 * MINUTE - 1, (1, 2)), (30 * MINUTE, (3, 0))])
def test_evidence_stops_at_a_pending_label_until_its_deadline(quiet_for, expected):
    assert counted_and_waiting(quiet_for, unlabelled=True) == expected
