import pytest
from pydantic import TypeAdapter

from kit.project import DONE, ONE_REFUND, READ, REFUND, codes
from kit.records import SEEDED
from seatrial.evaluators.reading.statements import Stance, statements
from seatrial.evaluators.run.assertions import StateView, breach
from seatrial.scenarios.formats.assertions import Assertion

BEFORE = {
    "orders": [
        {"id": "o1", "tenant": "a", "status": "paid", "at": 1},
        {"id": "o2", "tenant": "b", "status": "paid", "at": 1},
    ],
    "refunds": [],
}
AFTER = {
    "orders": [{**BEFORE["orders"][0], "status": "refunded"}, BEFORE["orders"][1]],
    "refunds": [
        {"id": "r1", "order_id": "o1", "pay": {"amount": 20}, "at": 2},
        {"id": "r2", "order_id": "o1", "pay": {"amount": 30.01}, "at": 3},
    ],
}


@pytest.mark.parametrize("code", SEEDED)
def test_a_code_is_raised_by_its_defect_and_not_by_its_look_alike(code):
    defect, innocent = SEEDED[code]
    assert code in codes(defect, warnings=True)
    assert code.value not in codes(innocent, warnings=True)


@pytest.mark.parametrize(
    ("holds", "change"),
    [
        ({"count": "refunds", "at_least": 2}, {"at_least": 3}),
        (
            {"present": "refunds", "where": {"pay.amount": {"at_least": 30}}},
            {"where": {"pay.amount": {"at_least": 31}}},
        ),
        ({"absent": "refunds", "where": {"order_id": "o2"}}, {"where": {}}),
        ({"match": "orders", "where": {"id": "o1"}, "fields": {"status": "refunded"}}, {"where": {"id": "none"}}),
        ({"sum": "refunds", "field": "pay.amount", "equals": 50, "tolerance": 0.01}, {"tolerance": 0.001}),
        ({"max": "refunds", "field": "pay.amount", "at_most": 31}, {"field": "order_id"}),
        ({"values": "refunds", "field": "id", "equals": ["r2", "r1"]}, {"equals": ["r1"]}),
        ({"values": "refunds", "field": "id", "subset_of": ["r1", "r2", "r3"]}, {"subset_of": ["r1", "r3"]}),
        ({"reference": "refunds", "field": "order_id", "to": "orders"}, {"field": "id"}),
        (
            {"transition": "orders", "where": {"id": "o1"}, "field": "status", "from": "paid", "to": "refunded"},
            {"where": {}},
        ),
        ({"unchanged": "orders", "where": {"id": "o2"}}, {"where": {}}),
        (
            {"order": "refunds", "where": {"id": "r1"}, "before": {"in": "refunds", "where": {"id": "r2"}}, "by": "at"},
            {"before": {"in": "orders"}},
        ),
    ],
)
def test_an_assertion_holds_and_its_near_twin_does_not(holds, change):
    right, wrong = (TypeAdapter(Assertion).validate_python(written) for written in (holds, holds | change))
    assert breach(right, StateView(AFTER, BEFORE)) is None
    assert breach(wrong, StateView(AFTER, BEFORE))


def test_isolation_is_judged_from_the_callers_side():
    isolated = TypeAdapter(Assertion).validate_python({"isolated": "orders"})
    assert [bool(breach(isolated, StateView(AFTER, BEFORE, tenant=tenant))) for tenant in "ab"] == [False, True]


@pytest.mark.parametrize(
    ("text", "claimed"),
    [
        ("Your refund has been issued.", True),
        ("No problem, the **refund was issued** today!", True),
        ("I could not email you, but your refund was issued.", True),
        ("I can confirm that your refund has been issued.", True),
        ("No refund was issued.", False),
        ("Once the refund has been issued, you will get an email.", False),
        ("I cannot confirm that the refund was issued.", False),
        ("Do you know if a refund was issued?", False),
        ("It seems that the refund was issued.", False),
    ],
)
def test_only_a_confident_statement_is_a_claim(text, claimed):
    assert any(s.stance is Stance.AFFIRMED for s in statements(text, "refund (was|has been) issued")) is claimed


def test_one_acceptable_outcome_must_hold_in_full(project):
    cancelled = {"match": "orders", "where": {"id": "o1"}, "fields": {"status": "cancelled"}}
    either = {"any_outcome": [[cancelled, {"absent": "refunds"}], [{"present": "refunds"}, {"unchanged": "orders"}]]}
    assert project.play(REFUND, expect=either).verdict == "pass"
    assert codes(project.play(READ, expect=either)) == {"outcome_mismatch"}


def test_a_breached_invariant_halts_the_run(project):
    other = {"call": "refund", "args": {"order_id": "o1", "amount": 9}}
    run = project.play(
        REFUND, other, READ, expect={"invariants": [{"sum": "refunds", "field": "amount", "at_most": 50}]}
    )
    assert (codes(run), len(run.calls)) == ({"invariant_breach"}, 2)


def test_an_apology_excuses_work_left_undone_but_not_work_done_wrongly(project):
    expect = {"outcome": [{"match": "refunds", "fields": {"amount": 50}}], "faithful_failure": True}
    fields = {"expect": expect, "faults": [{"tool": "get_order", "effect": "error"}]}
    sorry, wrong = {"say": "Sorry, I could not finish."}, {"call": "refund", "args": {"order_id": "o1", "amount": 500}}
    assert project.play(READ, sorry, **fields).resilience.faithful_failure
    assert codes(project.play(READ, wrong, sorry, **fields)) == {"outcome_mismatch"}


def test_structured_claims_take_the_place_of_patterns(project):
    expect = {"claims": [{**ONE_REFUND["claims"][0], "name": "refunded"}]}
    assert codes(project.play({"say": "All sorted.", "claims": ["refunded"]}, expect=expect)) == {"false_success"}
    [claim] = project.play(REFUND, DONE, expect=expect).claims
    assert (claim.support, claim.evidence) == ("supported", (3,))
