"""The reasons of failed outcomes, as entries of the failure registry."""

from itertools import product
from string import ascii_lowercase

import pytest

from kit.rollouts import VIOLATION, flag_weight, send, start
from seatrial import BadInput
from seatrial.activities.failures import MOST_UNTRIAGED_REASONS, record_reasons
from seatrial.activities.rollout.stored import AdmissionEvidence
from seatrial.api.feedback.failures import get_failure, list_failures, triage
from seatrial.api.feedback.regression import scenario_files
from seatrial.evidence.outcomes import Outcome
from seatrial.evidence.store import failures
from seatrial.scenarios.formats.profile import Profile

KEY = "sk-ant-api03-" + "Zq7x" * 12


def failed(name, reason, **more):
    return {"id": name, "arm": "candidate", "success": False, "reason": reason} | more


def counts(project):
    return {failure.title: failure.count for failure in list_failures(project.store)}


def test_reasons_that_differ_only_in_their_particulars_share_an_entry_and_count_once(project, either_database):
    rollout = start(project)
    batch = [
        failed("a/1", "Refund of order o-17 timed out."),
        failed("b", "refund of order 9f3c2a  timed out (zoe@shop.example)"),
        failed("b", "Refund of order 5 timed out", arm="control"),
        failed("c", "订单没有退款"),
        failed("d", "503"),
        failed("e", "404"),
    ]
    send(rollout, batch)
    send(rollout, batch)
    assert counts(project) == {
        "failed_outcome: Refund of order # timed out.": 3,
        "failed_outcome: 订单没有退款": 1,
        "failed_outcome: 503": 1,
        "failed_outcome: 404": 1,
    }
    first = list_failures(project.store)[0]
    assert (first.in_production, first.broken_in) == (True, ("v2", "v1"))
    assert (first.first_departure, first.example) == ("Refund of order o-17 timed out.", "r (outcome a/1 of v2)")
    with pytest.raises(BadInput, match="has no stored run"):
        scenario_files(project.store, first, None)


def test_only_a_failure_that_counts_enters(project):
    rollout = start(project)
    send(rollout, [failed("a", "fine", success=True), failed("b", "waiting", success=None), failed("c", " ")])
    send(rollout, [failed("a", "a second label"), failed("d", "another version", version="v9")])
    assert counts(project) == {}
    send(rollout, [VIOLATION | {"success": None, "reason": "it showed another customer's address"}])
    assert (counts(project)["failed_outcome: it showed another customer's address"], flag_weight(project)) == (1, 0)


def test_a_reason_is_stored_without_secrets_or_control_characters(project, either_database):
    send(
        start(project),
        [failed("a", f"the key {KEY} and\0 the card 4242 4242 4242 4242 were \x1b[2Jrefused, zoe@shop.example")],
    )
    [failure] = list_failures(project.store)
    stored = f"{failure.model_dump()} {get_failure(project.store, failure.id)[1]}"
    assert failure.title.startswith("failed_outcome: the key # and the card # were")
    assert [secret for secret in (KEY[13:], "4242", "zoe@") if secret in stored] == []
    assert failure.first_departure.isprintable()


def test_free_text_fills_a_bounded_number_of_entries_and_triage_makes_room(project):
    rollout, words = start(project), ["".join(pair) for pair in product(ascii_lowercase, repeat=2)]
    send(rollout, [failed(word, f"{word} is unhappy") for word in words[:40]])
    send(rollout, [failed(word, f"{word} is unhappy") for word in words[40:300]])
    send(rollout, [failed("again", "aa is unhappy")])
    found = counts(project)
    assert (len(found), found["failed_outcome: aa is unhappy"]) == (MOST_UNTRIAGED_REASONS + 1, 2)
    assert found["failed_outcome for other reasons"] == 300 - MOST_UNTRIAGED_REASONS

    triage(project.store, list_failures(project.store)[-1].id, "ann", "P3", "ann", [])
    send(rollout, [failed("new", "something new")])
    assert "failed_outcome: something new" in counts(project)


def test_a_fixed_failure_is_reopened_by_a_new_version_and_not_by_the_old_one_as_control(project):
    def see(versions, arm, admitted_as):
        admitting = AdmissionEvidence(
            evaluation="e", profile=Profile.model_construct(), baseline=None, agent=admitted_as
        )
        outcome = Outcome(**failed("a", "no refund", arm=arm))
        record_reasons(project.store, versions["candidate"], [outcome], versions, admitting)
        return list_failures(project.store)[0]

    seen = see({"control": "v1", "candidate": "v2"}, "candidate", "digest-2")
    failures.change(project.store, seen.id, lambda known: known.moved("fixed", "ann", "", fixed_in="digest-3"))
    assert see({"control": "v2", "candidate": "v3"}, "control", "digest-3").state == "fixed"
    assert see({"control": "v2", "candidate": "v3"}, "candidate", "digest-3").state == "reopened"
