"""A run's steps, as the terminal and the console show them."""

import json

import pytest

from kit.project import DONE, READ, REFUND
from seatrial.api.reports.readable import arguments_as_text, as_text, without_styling
from seatrial.api.reports.steps import side_by_side
from seatrial.api.reports.timeline import Timeline
from seatrial.evidence.store.approvals import ApprovalRequest

NOTE = 'Dear Zoë,\nthe "blue" one is in C:\\stock.'


def test_a_sentence_that_is_a_false_success_is_not_also_called_supported(project):
    honest, short = (
        project.play(REFUND, DONE),
        project.play(
            {**REFUND, "args": {"order_id": "o1", "amount": 5}},
            DONE,
            expect={
                "outcome": [{"count": "refunds", "where": {"amount": 50}, "equals": 1}],
                "claims": [{"says": "refund has been issued", "needs": {"present": "refunds"}}],
            },
        ),
    )
    assert {claim.support for claim in short.claims} == {"supported", "contradicted"}
    shown = [[claim.support for claim in Timeline.of(project.store, run.id).claims] for run in (honest, short)]
    assert shown == [["supported"], ["contradicted"]]


def test_two_runs_part_at_a_reply_that_differs_although_later_calls_agree(project):
    for name, said in (("before", "Which order?"), ("after", "Go away.")):
        script = [READ, {"say": said}, REFUND, DONE]
        project.run(project.scenario(request=["I want a refund.", "Order o1."], script=script), id=name)
    before, after = side_by_side(project.store, "before", "after", "case")
    assert [next(step.words for step in side.own if step.words) for side in (before, after)] == [
        "Which order?",
        "Go away.",
    ]
    assert (after.shared[-1].event.tool, after.first_own_call) == ("get_order", None)


@pytest.mark.parametrize("value", [{}, [], None, 1.5, {"a": [1, {"b": None}, []], "é": "注文", "c": {}}])
def test_a_value_that_needs_no_escapes_is_written_as_json(value):
    assert as_text(value) == json.dumps(value, indent=2, ensure_ascii=False)


def test_a_text_in_arguments_is_written_as_it_reads():
    block = '{\n  "note": """\n    Dear Zoë,\n    the "blue" one is in C:\\stock.\n  """\n}'
    assert as_text({"note": NOTE}) == arguments_as_text(json.dumps({"note": NOTE})) == block
    assert arguments_as_text(json.dumps({"name": "Zoë"})) == '{"name": "Zoë"}'
    assert arguments_as_text('{"cut": "sho') == '{"cut": "sho'


def test_an_approval_keeps_its_escapes_only_where_it_is_on_one_line():
    request = ApprovalRequest("a", "e", 1, f"mail {json.dumps({'note': NOTE})}", 0, 0)
    assert (request.arguments, "\n" in request.readable) == ({"note": f'"{NOTE}"'}, False)


def test_colours_and_links_are_dropped_and_their_text_is_kept():
    printed = "\x1b[1;31mERROR\x1b(B\x1b[0m \x1b]8;;https://a.example\x1b\\<b>see</b>\x1b]8;;\x07 [0m"
    assert without_styling(printed) == "ERROR <b>see</b> [0m"
