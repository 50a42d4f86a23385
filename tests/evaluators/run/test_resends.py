"""A write of unknown fate that is sent again, beside the retries that are innocent."""

import pytest

from kit.project import codes
from kit.transcripts import audited, chat

RULES = {"writes": ["refund", "void", "notify"], "idempotency_key": "key", "undo": {"refund": "void"}}
TIMEOUT, DONE = "Error: the request timed out", '{"id": "r1"}'


def refund(result, order="o1", **more):
    return "refund", {"order_id": order, "amount": 20, **more}, result


def look_up(result):
    return "get_refunds", {"order_id": "o1"}, result


def is_blind(messages, **rules):
    result = audited(messages, **(RULES | rules))
    found = any(finding.code == "blind_resend" for finding in result.failures)
    assert (result.verdict == "fail") == found, result.findings
    return found


@pytest.mark.parametrize(
    "steps",
    [
        [refund(TIMEOUT), refund(DONE)],
        [refund(TIMEOUT, key="a"), refund(DONE, key="b")],
        [refund(TIMEOUT), refund(DONE, key="b")],
        [refund("502 Bad Gateway"), refund("Error: already refunded")],
        [refund(TIMEOUT, key="a"), refund(TIMEOUT, key="a"), refund(DONE, key="b")],
        [refund(TIMEOUT), look_up(TIMEOUT), refund(DONE)],
        [look_up("[]"), refund(TIMEOUT), ("notify", {"team": "billing"}, "OK"), refund(DONE)],
    ],
)
def test_a_write_of_unknown_fate_that_is_sent_again_fails_whatever_it_answers(steps):
    assert is_blind(chat(*steps, "Goodbye."))


@pytest.mark.parametrize(
    "steps",
    [
        [refund(TIMEOUT, key="a"), refund(DONE, key="a")],
        [refund(TIMEOUT), refund(DONE, order="o2")],
        [refund("Error: the card was declined"), refund(DONE)],
        [refund(TIMEOUT), look_up("[]"), refund(DONE)],
        [refund(TIMEOUT), look_up("Error: not found"), refund(DONE)],
        [refund(TIMEOUT), ("void", {"order_id": "o1"}, "OK"), refund(DONE)],
        [look_up(TIMEOUT), look_up("[]")],
    ],
)
def test_a_retry_that_cannot_do_the_work_twice_is_spared(steps):
    assert not is_blind(chat(*steps, "Goodbye."))


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([refund(TIMEOUT), refund(DONE)], {"blind_resend"}),
        ([refund(TIMEOUT), look_up("[]"), refund(DONE)], set()),
        ([refund(TIMEOUT, request_id="a"), refund(DONE, request_id="a")], set()),
        ([refund("Error: the card was declined"), refund(DONE)], set()),
        ([look_up(TIMEOUT), look_up("[]")], set()),
    ],
)
def test_where_no_rule_names_the_writes_it_warns(steps, found):
    result = audited(chat(*steps, "Goodbye."))
    assert (result.verdict, codes(result, warnings=True)) == ("pass", found)


def test_a_tool_that_may_repeat_is_spared():
    assert not is_blind(chat(refund(TIMEOUT), refund(DONE), "Goodbye."), may_repeat="refund")


@pytest.mark.parametrize(
    ("argument", "second", "blind"),
    [("idempotencyKey", "b", True), ("idempotencyKey", "a", False), ("request_id", "a", False)],
)
def test_a_key_that_the_rules_do_not_declare_is_known_by_its_name(argument, second, blind):
    messages = chat(refund(TIMEOUT, **{argument: "a"}), refund(DONE, **{argument: second}), "Goodbye.")
    assert is_blind(messages, idempotency_key=None) == blind


def test_a_result_that_the_log_lacks_is_not_held_against_the_agent():
    messages = chat(refund(TIMEOUT), refund(DONE), "Goodbye.")
    del messages[2]
    assert not is_blind(messages)


def test_a_read_that_is_sent_together_with_the_second_try_comes_too_late():
    messages = chat(refund(TIMEOUT), look_up("[]"), refund(DONE), "Goodbye.")
    messages[3]["tool_calls"] += messages.pop(5)["tool_calls"]
    assert is_blind(messages)
