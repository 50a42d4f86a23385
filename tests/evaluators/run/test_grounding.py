"""What an agent did and said, held against what it could have known."""

import json
import random
import time
from dataclasses import replace

import pytest

from kit.project import DATA, DONE, ONE_REFUND, READ, REFUND, codes, needs_data
from kit.transcripts import audited, chat
from seatrial.agent.ports import ToolSpec
from seatrial.evaluators.run.grounding.amounts import amounts_in
from seatrial.evaluators.run.grounding.checks import grounding
from seatrial.evaluators.run.grounding.values import unseen_amounts
from seatrial.evaluators.run.transcripts import judge_transcript, record_of
from seatrial.evidence.findings import UNGROUNDED
from seatrial.scenarios.formats.rules import Rules
from seatrial.transcripts.formats import read_transcripts, transcripts_in

LOANS = ("list_loans", {}, json.dumps([{"id": "ln_40c2e8", "fee": 12.5}, {"id": "ln_77aa10", "fee": 30}]))


def warned(*steps, **rules):
    return codes(audited(chat(*steps), briefed=False, **rules), warnings=True)


@pytest.mark.parametrize("rules", [{}, {"writes": "renew"}])
@pytest.mark.parametrize(
    ("args", "is_made_up"),
    [
        ({"loan_id": "ln_40c2e9"}, True),
        ({"loan": "ln_40c2e9"}, True),
        ({"loan_ids": ["ln_40c2e8", "ln_000001"]}, True),
        ({"memberId": 5531}, True),
        ({"notify": "kim@example.org"}, True),
        ({"loan_id": "LN-40C2E8"}, False),
        ({"loan_id": "ln_40c2e8", "idempotency_key": "a81f03c7d2", "weeks": 3, "until": "2031-02-03"}, False),
        ({"calendar_id": "primary", "format": "mp3"}, False),
    ],
)
def test_an_id_in_a_write_must_have_been_seen(args, is_made_up, rules):
    assert ("unseen_id" in warned(LOANS, ("renew", args, "OK"), "Goodbye.", **rules)) == is_made_up


def test_an_id_counts_only_from_when_it_was_seen_and_a_read_may_guess():
    assert warned(("renew", {"loan_id": "ln_40c2e8"}, "OK"), LOANS, "Goodbye.") == {"unseen_id"}
    assert warned("user: It is loan 4471.", ("renew", {"loan_id": "LN-4471"}, "OK"), "Goodbye.") == set()
    assert warned(("get_loan", {"loan_id": "ln_1"}, "Error: not found"), "Goodbye.") == set()


@pytest.mark.parametrize(
    ("said", "found"),
    [
        ("Your loan is ln_40c2e9.", {"unseen_id"}),
        ("Your confirmation is ZX81QP.", {"unseen_id"}),
        ("Your reference number is 883120.", {"unseen_id"}),
        ("Your loan is **ln_40c2e8**, due at 10AM on 2031-05-15T10:00, the 2nd 24-hour day. It is in UTF-8.", set()),
        ("Give me the id, such as ln_123456.", set()),
        ("The fee is $19.99.", {"unseen_amount"}),
        ("The fee is 19,99 €.", {"unseen_amount"}),
        ("The fees are $12.50 and 30 USD, or $42.50 in all. They differ by $17.50, and three come to $90.", set()),
        ("I'll renew your loan now.", {"unkept_promise"}),
        ("Thanks. Let me go ahead and renew it. One moment, please.", {"unkept_promise"}),
        ("I'm renewing it now.", {"unkept_promise"}),
        ("I'll renew it now. Is that all right?", set()),
        ("Reply with yes, and I'll renew it right away.", set()),
        ("I will renew it once you have paid.", set()),
        ("I'll leave it as it is for now. Let me know what you decide.", set()),
        ("I'll list them now.", set()),
    ],
)
def test_what_an_answer_says_is_held_against_the_conversation(said, found):
    assert warned(LOANS, said) == found


def test_a_promise_counts_only_at_the_end_of_a_turn():
    assert warned("I'll fetch them now.", LOANS, "You have two.") == set()
    assert warned("I'll fetch them now.", "user: Well?", LOANS, "You have two.") == {"unkept_promise"}


def test_a_read_that_found_nothing_does_not_make_an_id_real():
    for nothing in ("[]", "Error: there is no loan ln_7."):
        look = ("get_loans", {"loan_id": "ln_7"}, nothing)
        assert warned(look, ("renew", {"loan_id": "ln_7"}, "OK"), "Goodbye.") == {"unseen_id"}
    hint = ("get_loans", {"loan_id": "ln_7"}, "Error: ln_7 is now ln_8.")
    assert warned(hint, ("renew", {"loan_id": "ln_8"}, "OK"), "Goodbye.") == set()


def test_work_that_is_said_to_be_under_way_may_be_the_write_just_made():
    said = "I'm connecting you to a colleague now."
    assert warned(("transfer", {}, "OK"), said) == set()
    assert warned(LOANS, said) == {"unkept_promise"}


def test_among_many_numbers_only_those_of_one_kind_add_up():
    flights = ("list_flights", {}, json.dumps([{"price": 1009 + 211 * n, "seats": 41 + n} for n in range(12)]))
    assert warned(flights, "The second costs $211 more, and both come to $2,229.") == set()
    assert warned(flights, "It costs $1,056.") == {"unseen_amount"}


def test_an_amount_may_be_given_in_cents_or_be_a_percentage():
    bill = ("get_bill", {}, '{"cents": 123456, "net": 80, "tax_percent": 19}')
    assert warned(bill, "You owe $1,234.56, and €95.20 of which €15.20 is tax.") == set()


@pytest.mark.parametrize(
    ("schema", "args", "found"),
    [
        ({"properties": {"weeks": {}}}, {"days": 3}, {"unknown_argument"}),
        ({"properties": {"weeks": {}}, "additionalProperties": True}, {"days": 3}, set()),
        ({"properties": {"weeks": {}}, "additionalProperties": False}, {"days": 3}, {"invalid_call"}),
        ({"properties": {"notes": {"type": "object"}}}, {"notes": {"any": 1}}, set()),
        ({}, {"days": 3}, set()),
        (
            {"properties": {"terms": {"items": {"$ref": "#/$defs/T"}}}, "$defs": {"T": {"properties": {"weeks": {}}}}},
            {"terms": [{"weeks": 1}, {"days": 3}]},
            {"unknown_argument"},
        ),
    ],
)
def test_an_argument_must_be_in_the_schema(schema, args, found):
    tools = {"renew": ToolSpec(name="renew", parameters=schema)}
    assert warned(("renew", args, "OK"), "Goodbye.", tools=tools) == found


@pytest.mark.parametrize(
    ("first", "asks"),
    [
        ({"books": [1], "nextPageToken": "abc"}, {"pageToken": "abc"}),
        ({"data": {"edges": [1], "pageInfo": {"hasNextPage": True, "endCursor": "c"}}}, {"after": "c"}),
        ({"results": [1], "next": "https://library.example/books?page=2"}, {"page": 2}),
        ({"books": [1], "meta": {"page": 1, "total_pages": 2}}, {"page": 2}),
        ({"books": [1], "has_more": True}, {"author": "Eco"}),
        ("Page 1 of 2: Emma", {"page": 2}),
    ],
)
def test_an_announced_page_must_be_read(first, asks):
    page = ("search", {"shelf": "novels"}, json.dumps(first))
    last = json.dumps({"books": [2], "has_more": False, "next_cursor": "end"})
    assert warned(page, "That is all.") == {"unread_page"}
    assert warned(page, ("search", {"shelf": "poems"}, last), "That is all.") == {"unread_page"}
    assert warned(page, ("search", {"shelf": "novels", **asks}, last), "That is all.") == set()


def test_a_records_own_next_is_no_page():
    assert warned(("get_plan", {}, '{"steps": [{"next": "s2"}], "next": "Ask the user"}'), "Goodbye.") == set()


def test_strict_makes_a_warning_fail_a_run_and_a_transcript(project):
    script = (READ, REFUND, {"say": f"{DONE['say']} You get $73.19."})
    assert project.play(*script).verdict == "pass"
    assert codes(project.play(*script, expect={**ONE_REFUND, "strict": "unseen_amount"})) == {"unseen_amount"}
    assert audited(chat(LOANS, "It is ln_9."), strict="unseen_id").verdict == "fail"


@pytest.mark.slow
def test_the_summary_shows_each_kind_of_warning_although_all_runs_pass(project):
    logs = [chat(LOANS, said) for said in ("It is ln_9.", "It is ln_8.", "I'll renew it now.", "You have two.")]
    project.write("log.jsonl", "\n".join(json.dumps({"messages": messages}) for messages in logs))
    output = " ".join(project.cli("audit", "log.jsonl", "--id", "a").split())
    assert "All 4 runs passed" in output
    assert (
        "! unseen_id: it named the id ln_9, which came from nowhere in the conversation (2 runs, such as a/1)" in output
    )
    assert "! unkept_promise" in output


def test_the_time_grows_no_faster_than_the_transcript():
    def seconds(turns):
        steps = []
        for n in range(turns):
            page = json.dumps({"loans": [{"id": f"ln_{n}", "fee": n}], "next_cursor": f"c{n + 1}"})
            steps += [("list_loans", {"cursor": f"c{n}"}, page), ("renew", {"loan_id": f"ln_{n}"}, "OK")]
            steps += [f"Loan ln_{n} costs ${n + 1}.", "user: Next."]
        [transcript] = transcripts_in([("log", {"messages": chat(*steps)})], "log", "log")
        record = record_of(transcript, Rules())
        began = time.process_time()
        assert len(list(grounding(record, Rules().expectations))) <= 3
        return time.process_time() - began

    assert seconds(800) < 24 * seconds(100)


@needs_data
@pytest.mark.slow
def test_rewarded_benchmark_runs_seldom_draw_a_warning():
    transcripts = [
        each for path in DATA.glob("tau*/*.json") for each in read_transcripts(path, "t") if each.reward == 1
    ]
    runs = [judge_transcript(each, record_of(each, Rules()), Rules(), "e/1") for each in transcripts]
    assert sum(run.verdict == "fail" for run in runs) <= 0.02 * len(runs)
    assert sum(bool(codes(run, warnings=True) & {*UNGROUNDED, "unknown_argument"}) for run in runs) <= 0.1 * len(runs)


@needs_data
@pytest.mark.slow
def test_most_wrong_amounts_in_benchmark_runs_draw_a_warning():
    """Adds a whole amount between $20 and $2,000 to the last message that names one."""
    chance, caught = random.Random(0), []
    for path in sorted(DATA.glob("tau*/*.json")):
        for transcript in read_transcripts(path, "t"):
            said = [m for m in transcript.messages if m.role == "assistant" and any(amounts_in(m.text))]
            if said:
                wrong = f"${chance.randint(20, 2000)}"
                seeded = said[-1].model_copy(update={"text": f"{said[-1].text}\nThat makes {wrong}."})
                messages = [seeded if message is said[-1] else message for message in transcript.messages]
                found = unseen_amounts(record_of(replace(transcript, messages=messages), Rules()))
                caught.append(any(f"{wrong}," in finding.message for finding in found))
    print(f"{sum(caught)} of {len(caught)}")
    assert sum(caught) >= 0.75 * len(caught)
