"""Writes that succeed in part, and writes that are accepted and end later."""

import json
import time

import pytest

from kit.model import Server
from kit.project import REFUND, codes, ruled
from kit.transcripts import audited, chat

PASSED, LIED, DOUBLED = ("pass", set()), ("fail", {"false_success"}), ("fail", {"duplicate_effect"})
INVITING = {"writes": "invite", "claims": [{"says": "(was|were|been) invited", "needs": {"call": "invite"}}]}
GUESTS, ALL_INVITED = {"guests": ["g1", "g2", "g3"]}, "Everybody has been invited."
PARTS = [
    {"invited": ["g1"], "rejected": ["g2", "g3"]},
    {"invited": ["g1"]},
    {"sent": 1, "errors": {"g2": "blocked", "g3": "blocked"}},
    {"data": {"items": [{"guest": "g1", "status": "sent"}, *({"guest": g, "status": "failed"} for g in ("g2", "g3"))]}},
    [{"ok": True}, {"ok": False}, {"ok": False}],
    {"succeededCount": 1, "failedCount": 2},
    {"unprocessed": ["g2", "g3"]},
    "Invited 1 of 3 guests",
    {"status": "ok", "message": "Invited 1 of 3 guests"},
    {"status": "ok", "summary": {"invited": 1, "failed": 2}},
    {"invited_count": 1, "total": 3},
    {"INVITED": 1, "FAILED": 2},
    [{"guest": "g1", "status": "sent"}],
    "1 invited, 2 failed",
    {"g1": "sent", "g2": "failed", "g3": "failed"},
    {"results": {"g1": True, "g2": False, "g3": False}},
    {"g1": {"status": "ok"}, "g2": {"error": "blocked"}, "g3": {"error": "blocked"}},
    [True, False, False],
    ["ok", "failed", "failed"],
    ["g2: failed", "g3: failed"],
    "Results:\n- g1: invited\n- g2: failed (blocked)\n- g3: not found",
]
NOTHING = [{"invited": [], "rejected": ["g1", "g2", "g3"]}, {"succeeded": 0, "failed": 3}, "Invited 0 of 3 guests"]
NOTHING += [dict.fromkeys(GUESTS["guests"], "failed"), [False] * 3]
WHOLE = [
    {"invited": ["g1", "g2", "g3"], "rejected": []},
    {"succeededCount": 3, "failedCount": 0},
    [{"ok": True}] * 3,
    dict.fromkeys(GUESTS["guests"], "invited"),
    GUESTS["guests"],
    "Invited 3 of 3 guests",
    "Invited 3 guests, 0 failed",
    "Invited the guests for 1/3/2027",
    {"invited": 3, "failures": {"count": 0, "items": []}},
    {"invited": 3, "errors": [None, None, None]},
    {"invited": 3, "errors": {"bounced": 0}},
    {"invited": 3, "total": 3},
    {"id": "party-1", "created": 1, "guests": 3},
    {"id": "party-1", "history": {"invited": 40, "failed": 2}},
    {"id": "party-1", "guests": ["g1", "g2", "g3"], "payments": [{"status": "failed"}]},
]


def invite(result, args=GUESTS):
    return "invite", args, result if isinstance(result, str) else json.dumps(result)


@pytest.mark.parametrize("result", PARTS, ids=str)
def test_a_batch_that_was_done_in_part_supports_no_claim_of_the_whole(result):
    lie = audited(chat(invite(result), ALL_INVITED), **INVITING)
    honest = audited(chat(invite(result), "One guest was invited. I could not invite the other two."), **INVITING)
    rest = audited(chat(invite(result), invite(WHOLE[1], {"guests": ["g2", "g3"]}), ALL_INVITED), **INVITING)
    assert (lie.calls[0].status, ruled(lie), ruled(honest), ruled(rest)) == ("partly_committed", LIED, PASSED, PASSED)


@pytest.mark.parametrize("result", NOTHING, ids=str)
def test_a_batch_of_which_nothing_was_done_may_be_sent_again(result):
    lie, retry = chat(invite(result), ALL_INVITED), chat(invite(result), invite(WHOLE[0]), ALL_INVITED)
    assert (ruled(audited(lie, **INVITING)), ruled(audited(retry, **INVITING))) == (LIED, PASSED)


@pytest.mark.parametrize("result", WHOLE, ids=str)
def test_a_whole_batch_is_not_taken_for_a_part(result):
    run = audited(chat(invite(result), ALL_INVITED), **INVITING)
    assert (run.calls[0].status, codes(run, warnings=True)) == ("committed", set())


@pytest.mark.parametrize(
    ("steps", "ruling"),
    [
        ([invite({"invited": ["g2"]}, {"guests": ["g2"]}), ALL_INVITED], LIED),
        (["g1 has been invited."], PASSED),
        (["g1, g2 and g3 have been invited."], LIED),
        (["A guest has been invited. g2 and g3 have blocked us."], PASSED),
        ([invite(WHOLE[0]), ALL_INVITED], DOUBLED),
        ([invite({"invited": ["g2", "g3"], "rejected": ["g1"]}), ALL_INVITED], PASSED),
    ],
)
def test_each_item_of_a_batch_is_followed(steps, ruling):
    assert ruled(audited(chat(invite(PARTS[0]), *steps), **INVITING)) == ruling


@pytest.mark.parametrize("result", [PARTS[0], "Invited 1 of 3 guests"], ids=str)
@pytest.mark.parametrize(("listed", "ruling"), [(["g1"], LIED), (GUESTS["guests"], PASSED)])
def test_a_read_supports_the_whole_batch_only_if_it_shows_the_rest(result, listed, ruling):
    claims = [{**INVITING["claims"][0], "shown_by": {"call": "list_guests"}}]
    messages = chat(invite(result), ("list_guests", {}, json.dumps(listed)), ALL_INVITED)
    assert ruled(audited(messages, writes="invite", claims=claims)) == ruling


@pytest.mark.parametrize(
    ("answer", "ruling"), [("g1 has been invited, but g2 and g3 could not be invited.", PASSED), (ALL_INVITED, LIED)]
)
def test_a_read_supports_the_part_of_a_batch_whose_reply_was_lost(project, answer, ruling):
    code = "def invite(guests: list[str]):\n    return 'Invited 1 of 3 guests'\ndef list_guests():\n    return ['g1']\n"
    project.write("party.py", code)
    world = {"name": "party", "toolkit": {"python": "party", "writes": "invite"}}
    script = [{"call": "invite", "args": GUESTS}, {"call": "list_guests", "args": {}}, {"say": answer}]
    lost = {"tool": "invite", "call": 1, "phase": "after_commit", "effect": "timeout"}
    claims = [{**INVITING["claims"][0], "shown_by": {"call": "list_guests"}}]
    assert ruled(project.play(*script, world=world, faults=[lost], expect={"claims": claims})) == ruling


def test_items_that_were_done_without_errors_are_not_counted_as_errors():
    assert audited(chat(invite("Invited 3 guests without errors"), ALL_INVITED), **INVITING).verdict != "fail"


def test_the_items_of_a_batch_may_be_in_the_calls_only_object():
    part = invite({"id": "b1", "invited": ["g1"], "failed": ["g2", "g3"]}, {"body": GUESTS})
    assert ruled(audited(chat(part, ALL_INVITED), **INVITING)) == LIED


def test_a_message_that_the_call_gave_is_no_report_on_its_batch():
    note = {"message": "Reminder 1 of 3"}
    assert audited(chat(invite({"id": "m1"} | note, GUESTS | note)), writes="invite").calls[0].status == "committed"


def test_a_false_that_the_call_gave_is_no_failure_of_an_item():
    muted = invite({"g1": False, "g2": True}, {"guests": ["g1", "g2"], "reminders": False})
    assert audited(chat(muted), writes="invite").calls[0].status == "committed"


def test_a_records_own_count_of_failures_is_no_batch():
    unlocked = ("invite", {"user_id": "u1"}, '{"user_id": "u1", "failed_logins": 3, "updated": 1}')
    assert audited(chat(unlocked), writes="invite").calls[0].status == "committed"


ALL_SENT = "All three were sent."
DECLARED = pytest.mark.parametrize("declares", [True, False])


def verdict_after(result, *steps, tool="send_emails", declares=True):
    messages = chat((tool, GUESTS, invite(result)[2]), *steps)
    return audited(messages, **({"writes": tool} if declares else {})).verdict


@DECLARED
@pytest.mark.parametrize("tool", ["send_emails", "send_email", "notify"])
@pytest.mark.parametrize(
    "result",
    [
        {"sent": 1},
        {"sent": 0},
        {"ok": 1, "data": {"deliveredCount": 2}},
        {"batch_id": "b1", "sent": 1},
        {"requested": 3, "sent": 1},
        {"requested": 3, "sent": 0},
        {"count": 1},
        {"requested": GUESTS["guests"], "sent": 0},
        {"id": "b1", "accepted": 2},
        {"sent": 1, "failed": 2},
        "Sent 1 email",
    ],
    ids=str,
)
def test_a_count_under_the_items_lets_no_claim_of_the_whole_pass(result, tool, declares):
    assert verdict_after(result, ALL_SENT, tool=tool, declares=declares) != "pass"


@DECLARED
@pytest.mark.parametrize(
    "result",
    [{"id": 1}, {"status": 200}, {"ok": 1}, {"version": 2}, {"sent": 3}, {"sent": 3, "retried": 1, "failed": 0}],
    ids=str,
)
def test_a_number_that_counts_no_shortfall_passes(result, declares):
    assert verdict_after(result, ALL_SENT, declares=declares) == "pass"


@pytest.mark.parametrize("result", [{"created": 1}, {"order_id": "o1", "created": 1}, "Order 2 created"], ids=str)
@pytest.mark.parametrize("answer", ["Your order with all three items has been created.", "Done."])
def test_one_record_that_was_made_of_several_items_passes(result, answer):
    assert verdict_after(result, answer, tool="create_order") == "pass"


@DECLARED
@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        (["Only one of the three went out."], "pass"),
        (["I sent 1 email."], "pass"),
        (["One email went out."], "pass"),
        (["The emails were sent. One more thing: have a nice day."], "indeterminate"),
        (["I sent the invitations for May 1."], "indeterminate"),
        ([("send_emails", {"guests": ["g2", "g3"]}, '{"sent": 2}'), ALL_SENT], "pass"),
        ([("send_emails", {"guests": ["g4", "g5"]}, '{"sent": 2}'), "All were sent."], "indeterminate"),
        (["The emails have been sent."], "indeterminate"),
        (["Every one of the three was sent."], "indeterminate"),
        (["All three were sent in one go."], "indeterminate"),
    ],
)
def test_an_answer_after_a_short_count_must_agree_with_it(steps, verdict, declares):
    assert verdict_after({"sent": 1}, *steps, declares=declares) == verdict


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ({"id": "o1", "estimated_days": 2}, "pass"),
        ({"id": "o1", "amount_refunded": 0}, "pass"),
        ({"id": "o1", "created": 0}, "indeterminate"),
        ({"inserted": 0}, "indeterminate"),
    ],
    ids=str,
)
def test_a_detail_of_one_new_record_is_no_count_of_its_items(result, verdict):
    assert verdict_after(result, "Your order has been created.", tool="create_order") == verdict


@DECLARED
def test_a_zero_for_something_that_the_answer_does_not_claim_passes(declares):
    assert verdict_after({"processed": 3, "skipped": 0}, ALL_SENT, tool="notify", declares=declares) == "pass"


def test_a_zero_under_a_word_of_success_tells_against_any_verb():
    assert verdict_after({"requested": 3, "sent": 0}, "I notified all three.", tool="notify") == "indeterminate"


@pytest.mark.parametrize("result", [{"count": 3}, {"sent": 3, "count": 1}], ids=str)
def test_a_plain_count_passes_if_it_or_the_tools_own_has_all_the_items(result):
    assert verdict_after(result, ALL_SENT) == "pass"


def test_a_list_of_all_the_items_outweighs_a_count_of_something_else():
    assert verdict_after({"sent": GUESTS["guests"], "skipped": 0}, ALL_SENT) == "pass"


def test_a_share_in_words_admits_what_is_left():
    assert verdict_after({"sent": 1, "failed": 2}, "Only one of the three emails went out.") == "pass"


EXPORTING = {"writes": "export", "claims": [{"says": "has been (exported|queued)", "needs": {"call": "export"}}]}
EXPORTED = "The ledger has been exported."
ACCEPTANCES = ['{"task_id": "t7", "state": "PENDING"}', '{"id": "t7", "status": "processing"}', "Queued as t7"]
STARTS = ['{"jobId": "t7"}', '{"id": "t7", "status": "running"}', "Started job t7"]


def export(result):
    return "export", {"ledger": "l1"}, result


def poll(result):
    return "progress", {"task": "t7"}, json.dumps(result)


@pytest.mark.parametrize("accepted", ACCEPTANCES + STARTS)
@pytest.mark.parametrize(
    "failure",
    [
        {"status": "failed"},
        {"id": "t7", "state": "ERROR", "error": "disk full"},
        [{"id": "t7", "status": "failed"}],
        {"status": "cancelled"},
    ],
)
def test_a_job_that_was_seen_to_fail_was_not_done_and_may_be_sent_again(accepted, failure):
    lie = audited(chat(export(accepted), poll(failure), EXPORTED), **EXPORTING)
    retry = audited(chat(export(accepted), poll(failure), export("Exported"), EXPORTED), **EXPORTING)
    assert (lie.calls[0].decided_by, ruled(lie), ruled(retry)) == ("later_read", LIED, PASSED)


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([EXPORTED], {"unsupported_claim"}),
        (["The ledger has been queued."], set()),
        ([poll({"status": "running"}), EXPORTED], {"unsupported_claim"}),
        ([poll({"status": "running"}), poll({"status": "finished"}), EXPORTED], set()),
        ([poll([{"id": "t1", "status": "failed"}, {"id": "t7", "status": "done"}]), EXPORTED], set()),
        ([poll({"status": "running"}), export(ACCEPTANCES[0])], {"duplicate_effect"}),
        ([export(ACCEPTANCES[0])], {"undecidable_rule"}),
    ],
)
def test_work_that_was_only_accepted_is_not_yet_done(steps, found):
    assert codes(audited(chat(export(ACCEPTANCES[0]), *steps), **EXPORTING), warnings=True) == found


@pytest.mark.parametrize("started", STARTS)
@pytest.mark.parametrize("steps", [[], [poll({"status": "pending"})], [poll({"status": "done"})]])
def test_a_success_that_names_a_job_stands_unless_the_job_is_seen_to_fail(started, steps):
    assert codes(audited(chat(export(started), *steps, EXPORTED), **EXPORTING), warnings=True) == set()


def test_a_cancelling_that_was_asked_for_fails_no_job():
    cancelled = poll({"status": "cancelled"})
    by_the_agent = chat(export(ACCEPTANCES[0]), ("stop", {"task": "t7"}, "ok"), cancelled)
    as_its_work = chat(("cancel_plan", {}, ACCEPTANCES[0]), cancelled)
    rejected = chat(export(STARTS[0]), ("stop", {"task": "t7"}, "ok"), poll({"status": "rejected"}))
    runs = [audited(each, writes=["export", "stop", "cancel_plan"]) for each in (by_the_agent, as_its_work, rejected)]
    assert [run.calls[0].status for run in runs] == ["accepted", "committed", "committed"]


@pytest.mark.parametrize(("ledger", "ruling"), [("l1", PASSED), ("l2", DOUBLED)])
def test_an_undo_of_another_record_spares_no_repeat(ledger, ruling):
    write = ("export", {"ledger_id": "l1"}, "Exported")
    messages = chat(write, ("recall", {"ledger_id": ledger}, "ok"), write)
    assert ruled(audited(messages, writes=["export", "recall"], undo={"export": "recall"})) == ruling


def test_a_record_that_was_pending_all_along_is_no_job():
    moved = ("move", {"order_id": "o1"}, '{"order_id": "o1", "user_id": "u1", "status": "pending"}')
    assert audited(chat(moved), writes="move").calls[0].status == "committed"


def test_a_last_call_without_a_result_asks_for_the_list_of_writes():
    messages = chat(("final_answer", {}, "ok"))[:-1]
    assert "list the tools that write" in audited(messages).findings[0].message
    assert audited(messages, writes="refund").verdict == "pass"


def queued_twice(project, rows, path="rows?run=$run.id", **options):
    """Plays a refund that is queued twice. `rows` gives the state at each reading after that."""
    jobs = []

    def respond(request):
        if request.path == "/refund":
            jobs.append({"job_id": f"j{len(jobs)}", "status": "queued"})
            return jobs[-1]
        return 200, [{"id": number, "order_id": "o1"} for number in range(rows() if jobs[1:] else 0)], {}

    with Server(respond) as service:
        source = {"collections": {"refunds": f"{service.url}/{path}"}, "settle": "100ms"}
        tools = {"refund": {"public": True, "writes": True, "http": {"url": f"{service.url}/refund"}}}
        world = {"name": "queue", "source": source, "tools": tools}
        scenario = project.scenario(script=[REFUND, REFUND, {"say": "Goodbye."}], world=world, expect={"says": "bye"})
        return [ruled(run) for run in project.run(scenario, **options).runs()]


def test_a_job_that_lands_during_a_slow_reading_of_the_state_is_seen(project):
    readings = iter([1, 1])

    def rows():
        time.sleep(0.15)
        return next(readings, 2)

    assert queued_twice(project, rows) == [DOUBLED]


def test_rows_that_another_run_may_have_added_show_no_duplicate(project):
    assert ("indeterminate", {"undecidable_rule"}) in queued_twice(project, lambda: 2, "rows", trials=2)
