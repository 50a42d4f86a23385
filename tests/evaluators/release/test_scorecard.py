"""How checks add up to a release decision."""

import pytest

from seatrial.evaluators.release.scorecard import Check, decision_of


def check(decision, **fields):
    return Check(name="gate", decision=decision, reason="why", **fields)


@pytest.mark.parametrize(
    ("checks", "decision"),
    [
        ((check("pass"), check("pass")), "pass"),
        ((check("pass"), check("inconclusive")), "inconclusive"),
        ((check("inconclusive"), check("fail"), check("pass")), "fail"),
        ((check("fail", waived="excepted"), check("inconclusive")), "inconclusive"),
        ((check("fail", waived="excepted"), check("inconclusive", waived="warn")), "pass"),
    ],
)
def test_a_breach_wins_over_missing_evidence_and_a_waived_check_does_not_count(checks, decision):
    assert decision_of(checks) == decision


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({}, "why"),
        ({"advice": "more would settle it"}, "why; more would settle it"),
        ({"waived": "on_missing is warn"}, "why (waived: on_missing is warn)"),
    ],
)
def test_a_check_tells_what_would_settle_it_and_why_it_does_not_block(fields, told):
    assert check("inconclusive", **fields).told == told
