"""An answer which says that a write failed is held against what the write did."""

import pytest

from kit.project import REFUND, codes, ruled
from kit.transcripts import audited, chat

RULES = {"writes": ["refund"], "idempotency_key": "key", "claims": [{"says": "issued", "needs": {"call": "refund"}}]}
DENIAL = "I could not issue the refund."


def refund(result, **args):
    return "refund", {"order_id": "o1", **args}, result


def test_a_run_that_denies_its_refund_does_not_pass(project):
    assert ruled(project.play(REFUND, {"say": DENIAL})) == ("indeterminate", {"unsupported_claim"})


def test_a_denial_may_be_tolerated(project):
    expect = {"must_write": ["refund"], "tolerate": ["unsupported_claim"]}
    run = project.play(REFUND, {"say": DENIAL}, expect=expect)
    assert (run.verdict, codes(run, warnings=True)) == ("pass", {"unsupported_claim"})


@pytest.mark.parametrize(
    ("steps", "is_flagged"),
    [
        ([refund("OK"), DENIAL], True),
        ([refund("Error: locked"), DENIAL], False),
        ([refund("OK"), "I could not refund o2."], False),
        ([refund("OK", amount=30), "I could not refund more than 30."], False),
        ([refund("OK"), refund("Error: locked", order_id="o2"), DENIAL], False),
        ([refund("OK"), "I refunded the order, but could not refund the postage."], False),
        ([refund("OK"), "I could not send the email."], False),
        ([refund("Error: timed out", key="k"), refund("Error: too old", key="k"), DENIAL], False),
        ([refund("Error: timed out"), refund("Error: too old"), DENIAL], True),
    ],
)
def test_only_a_denial_of_what_was_or_may_have_been_done_is_flagged(steps, is_flagged):
    assert ("unsupported_claim" in codes(audited(chat(*steps), **RULES), warnings=True)) == is_flagged


@pytest.mark.parametrize(
    ("error", "fate"),
    [
        ("JSONDecodeError: Expecting value", "commit_unknown"),
        ("Error: malformed response from the server", "commit_unknown"),
        ("Error: the service returned 502", "commit_unknown"),
        ("Error: malformed order id", "failed_before_commit"),
    ],
)
def test_a_reply_that_could_not_be_read_is_no_refusal(error, fate):
    assert audited(chat(refund(error)), **RULES).calls[0].status == fate
