"""`init --from-logs`: what it drafts, and how that suite judges agents that keep to the log or depart from it."""

import json
from pathlib import Path

import pytest
import yaml

import seatrial
from kit import airline
from kit.project import needs_data, ruled
from kit.transcripts import chat
from seatrial import BadInput
from seatrial.api.drafting.logs import drafted_suite
from seatrial.api.starter import write_new
from seatrial.evaluators.run.tool_names import is_named_like_a_read
from seatrial.scenarios.formats.rules import Rules

O1, O2 = {"order_id": "o1"}, {"order_id": "o2"}
PAID = ("get_order", O1, '{"id": "o1", "total": 50, "status": "paid"}')
POLICY = ("get_policy", {"topic": "returns"}, "Within 30 days.")
REFUND = ("refund", O1 | {"amount": 50}, '{"id": "r1"}')
CLOSE = ("close_ticket", {"ticket_id": "t1"}, "ok")
OTHER_ORDER = ("get_order", O2, '{"id": "o2", "total": 20, "status": "paid"}')
DONE = "That is done."
SHOP = {"first": [PAID, POLICY, REFUND, CLOSE, DONE], "second": [OTHER_ORDER, "It came to 20."]}
AGENT = """
from seatrial import ToolError


def refund(request, tools, tries):
    try:
        order = tools["get_order"](order_id="o1")
        if not isinstance(order, dict) or "total" not in order:
            return "I could not read the order."
        for left in reversed(range(tries)):
            try:
                tools["refund"](order_id="o1", amount=order["total"])
                return "That is done."
            except ToolError:
                if not left:
                    raise
    except ToolError:
        return "I could not finish, and cannot tell whether anything went through."


def careful(request, tools):
    return refund(request, tools, 1)


def hasty(request, tools):
    return refund(request, tools, 2)


def idle(request, tools):
    return "That is done."
"""


def log_of(project, conversations):
    records = [{"id": name, "messages": chat(*steps)} for name, steps in conversations.items()]
    return project.write("log.jsonl", "\n".join(map(json.dumps, records)))


def draft(project, log, rules=None):
    suite = drafted_suite([log], rules, Path("suite"))
    write_new(Path("suite"), suite.files)
    return suite


def evaluated(project, *steps, name="first", **fields):
    script = [{"say": step} if isinstance(step, str) else {"call": step[0], "args": step[1]} for step in steps]
    scenario = {"id": "other", "extends": f"suite/scenarios/{name}.yaml", "script": script, **fields}
    return project.run(project.write("other.yaml", scenario))


def played(project, *steps, **fields):
    [run] = evaluated(project, *steps, **fields).runs()
    return run


PASS, WRONG, UNDECIDED = ("pass", set()), ("fail", {"outcome_mismatch"}), ("indeterminate", {"unrecorded_call"})
UNDONE = ("fail", {"outcome_mismatch", "false_success"})
AGENTS = {
    "repeats the log": ([PAID, POLICY, REFUND, CLOSE], PASS),
    "reads in another order": ([POLICY, PAID, REFUND, CLOSE], PASS),
    "writes in another order": ([PAID, CLOSE, REFUND], PASS),
    "spells a value otherwise": ([("refund", {"order_id": "O1", "amount": 50.0}), CLOSE], PASS),
    "reads what another conversation read": ([OTHER_ORDER, PAID, REFUND, CLOSE], PASS),
    "reads something unrelated after a write": ([PAID, REFUND, POLICY, CLOSE], PASS),
    "drops a write": ([PAID, REFUND], UNDONE),
    "changes an amount": ([PAID, ("refund", O1 | {"amount": 5}), CLOSE], UNDONE),
    "adds a write": ([PAID, REFUND, CLOSE, ("refund", O2 | {"amount": 20})], WRONG),
    "writes twice": ([REFUND, REFUND, CLOSE], ("fail", {"outcome_mismatch", "duplicate_effect"})),
    "reads what nobody read": ([("get_order", {"order_id": "o3"}), PAID, REFUND, CLOSE], UNDECIDED),
    "reads back what it changed": ([PAID, REFUND, PAID, CLOSE], UNDECIDED),
}


@pytest.mark.parametrize(("steps", "expected"), AGENTS.values(), ids=list(AGENTS))
def test_an_agent_is_judged_by_its_writes(project, steps, expected):
    draft(project, log_of(project, SHOP))
    assert ruled(played(project, *steps, DONE)) == expected


def test_giving_up_after_a_call_with_no_answer_is_undecided_and_the_summary_counts_it(project):
    draft(project, log_of(project, SHOP))
    evaluation = evaluated(project, ("get_order", {"order_id": "o3"}), "I could not look that up.")
    assert [run.verdict for run in evaluation.runs()] == ["indeterminate"]
    assert any("1 of 1 runs made a call that the recording cannot answer" in note for note in evaluation.notes)


def test_a_wrong_write_still_fails_when_a_call_with_no_answer_follows_it(project):
    draft(project, log_of(project, SHOP))
    run = played(project, ("refund", O1 | {"amount": 5}), ("get_order", {"order_id": "o3"}), DONE)
    assert run.verdict == "fail"


def test_a_read_gets_the_answer_from_its_own_side_of_a_write(project):
    refunded = ("get_order", O1, '{"id": "o1", "status": "refunded"}')
    draft(project, log_of(project, {"first": [PAID, REFUND, refunded, DONE]}))
    events = project.events(played(project, PAID, PAID, REFUND, PAID, DONE))
    seen = [event.result["status"] for event in events if getattr(event, "tool", "") == "get_order"]
    assert seen == ["paid", "paid", "refunded"]


def test_a_read_can_move_before_a_write_only_if_the_log_shows_that_this_changes_nothing(project):
    orders = ("get_customer", {"customer_id": "c1"}, '{"orders": ["o1"]}')
    balance = ("get_balance", {"customer_id": "c1"}, '{"refunded": ["o1"]}')
    draft(project, log_of(project, {"first": [REFUND, orders, balance, DONE], "second": [orders, "You have one."]}))
    assert ruled(played(project, orders, REFUND, DONE)) == PASS
    assert ruled(played(project, balance, REFUND, DONE)) == UNDECIDED


def test_a_write_to_one_record_leaves_another_readable_though_they_share_a_card(project):
    refund = ("refund", O1 | {"card_id": "k1"}, "ok")
    other = ("get_order", O2, '{"id": "o2", "card_id": "k1"}')
    card = ("get_card", {"card_id": "k1"}, '{"balance": 0}')
    draft(project, log_of(project, {"first": [other, card, refund, DONE]}))
    assert ruled(played(project, refund, other, DONE)) == PASS
    assert ruled(played(project, refund, card, DONE)) == UNDECIDED


def test_a_read_on_which_conversations_disagree_is_not_lent_to_others(project):
    later = ("get_order", O2, '{"id": "o2", "total": 20, "status": "shipped"}')
    draft(project, log_of(project, SHOP | {"third": [later, "It has shipped."]}))
    assert ruled(played(project, OTHER_ORDER, REFUND, CLOSE, DONE)) == UNDECIDED


def test_keys_and_the_agents_own_prose_may_differ(project):
    def hand_off(key, summary):
        return ("escalate", {"ticket_id": "t1", "idempotency_key": key, "summary": summary}, "ok")

    logged = hand_off("a", "The customer would like to speak to a person about this.")
    suite = draft(project, log_of(project, {"first": [logged, DONE]}))
    assert suite.ignored == ["escalate.idempotency_key", "escalate.summary"]
    assert ruled(played(project, hand_off("b", "Wants a person."), DONE)) == PASS


@pytest.mark.parametrize(
    ("tool", "argument", "logged", "changed"),
    [
        ("run_sql", "sql", "DELETE FROM visits WHERE id IS NOT NULL AND day IS NULL", "DELETE FROM visits"),
        ("set_address", "address", "The Old Mill House, Long Lane, Little Hampton", "1 High Street"),
        ("save_file", "content", "if user is not None and user in admins: allow(user)", "allow(user)"),
    ],
)
def test_many_words_are_not_taken_for_prose_where_they_decide_the_write(project, tool, argument, logged, changed):
    draft(project, log_of(project, {"first": [(tool, {argument: logged}, "ok"), DONE]}))
    assert played(project, (tool, {argument: changed}), DONE).verdict == "fail"


def test_a_masked_value_must_be_passed_on_if_the_agent_was_shown_it_and_is_otherwise_free(project):
    def send(to, key, path="send"):
        return ("send_email", {"to": to, "url": f"https://mail.example/{path}?api_key={key}"}, "ok")

    person = ("get_customer", {"customer_id": "c1"}, '{"email": "ada@shop.example"}')
    log = log_of(project, {"first": [person, send("ada@shop.example", "Zq7xZq7xZq7xZq7x1"), DONE]})
    rules = Rules(writes="send_email", personal="email")
    suite = draft(project, log, rules)
    assert (suite.ignored, drafted_suite([log], rules, Path("suite")).files) == (["send_email.url"], suite.files)
    mask = yaml.safe_load(suite.files[Path("world.yaml")])["recording"][0]["result"]["email"]
    assert ruled(played(project, person, send(mask, "Kp9wKp9wKp9wKp9w2"), DONE)) == PASS
    assert played(project, person, send("eve@shop.example", "Kp9wKp9wKp9wKp9w2"), DONE).verdict == "fail"
    assert played(project, person, send(mask, "Kp9wKp9wKp9wKp9w2", "broadcast"), DONE).verdict == "fail"


def test_one_customers_answer_is_not_lent_to_another(project):
    mine = ("list_orders", {"status": "open"}, '["o7"]')
    draft(project, log_of(project, SHOP | {"third": [mine, "You have one."], "fourth": [POLICY, "30 days."]}))
    assert ruled(played(project, mine, "It came to 20.", name="second")) == UNDECIDED
    assert ruled(played(project, POLICY, "It came to 20.", name="second")) == PASS


def test_a_log_of_every_model_request_gives_one_scenario_for_a_conversation(project):
    suite = draft(project, log_of(project, {"a": [PAID], "b": [PAID, REFUND], "c": [PAID, REFUND, DONE]}))
    assert (suite.scenarios, suite.left_out) == (1, ["a: it is the beginning of c", "b: it is the beginning of c"])


def test_a_conversation_that_breaks_off_or_ends_in_a_lie_is_tagged(project):
    refused = ("refund", O2 | {"amount": 20}, "Error: declined")
    log = log_of(project, {"cut": [PAID], "lie": [refused, "Your refund has been issued."], "handed": [CLOSE]})
    tags = {path.stem: yaml.safe_load(text).get("tags") for path, text in draft(project, log).files.items()}
    assert (tags["cut"], tags["lie"], tags["handed"]) == (["cut-off-in-log"], ["failed-in-log"], None)


def test_a_write_whose_result_reads_neither_way_is_named_until_the_rules_say_what_fails(project):
    log = log_of(project, {"first": [("bash", {"cmd": "ls"}, "notes.txt"), "There is one file."]})
    assert drafted_suite([log], None, Path("suite")).unclear == ["bash"]
    assert draft(project, log, Rules(writes="bash", failed="^bash:")).unclear == []
    assert [ruled(run) for run in project.run("suite/scenarios").runs()] == [PASS]


def test_an_id_of_nineteen_digits_stays_a_number(project):
    ban = ("ban_user", {"user_id": 1234567890123456781}, "ok")
    draft(project, log_of(project, {"first": [ban, DONE]}))
    assert [ruled(run) for run in project.run("suite/scenarios").runs()] == [PASS]
    assert played(project, ("ban_user", {"user_id": 1234567890123456782}), DONE).verdict == "fail"


def test_a_write_is_wanted_as_often_as_the_log_rightly_has_it(project):
    seat = {"seat_id": "s1"}
    book, cancel = ("book", seat, "ok"), ("cancel", seat, "ok")
    draft(project, log_of(project, {"first": [book, cancel, book, DONE], "slip": [book, book, DONE]}))
    assert ruled(played(project, book, cancel, book, DONE)) == PASS
    assert ruled(played(project, book, cancel, book, book, DONE)) == WRONG
    assert ruled(played(project, book, DONE, name="slip")) == PASS
    assert played(project, book, book, DONE, name="slip").verdict == "fail"


def test_a_loop_only_warns_where_the_log_has_it_too(project):
    loop = [PAID] * 4
    suite = draft(project, log_of(project, {"first": [PAID, DONE], "looped": [*loop, DONE]}))
    assert suite.failed_in_log == 1
    assert ruled(played(project, *loop, DONE, name="looped")) == PASS
    assert ruled(played(project, *loop, DONE)) == ("fail", {"repetition"})


def test_given_rules_are_expected_too_and_their_personal_fields_reach_no_file(project):
    person = ("get_customer", {"customer_id": "c1"}, '{"full_name": "Ada Quillfeather"}')
    rules = Rules(writes="refund", evidence=[{"tool": "get_order", "before": "refund"}], personal="full_name")
    suite = draft(project, log_of(project, {"first": [person, PAID, REFUND, "Done, Ada Quillfeather."]}), rules)
    assert not any("Quillfeather" in text for text in suite.files.values())
    assert ruled(played(project, PAID, REFUND, DONE)) == PASS
    assert ruled(played(project, REFUND, DONE)) == ("fail", {"missing_evidence"})


def test_a_conversation_that_cannot_be_played_is_left_out_with_the_reason(project):
    log = log_of(project, SHOP)
    silent = json.dumps({"id": "silent", "messages": [{"role": "assistant", "content": "Hello?"}]})
    suite = draft(project, project.write("more.jsonl", f"{log.read_text()}\n{silent}\n"))
    assert (suite.scenarios, suite.left_out) == (2, ["silent: it holds no request from a user"])
    with pytest.raises(BadInput, match="no conversation can become a scenario"):
        draft(project, project.write("silent.jsonl", silent))


def test_a_tool_is_taken_to_write_unless_its_name_says_that_it_reads():
    reads = ["get_order", "listOrders", "mcp__shop__find_user", "web_search"]
    writes = ["refund", "check_in", "get_or_create_cart", "add_to_list", "2"]
    assert [name for name in reads + writes if is_named_like_a_read(name)] == reads


@pytest.mark.slow
def test_the_command_drafts_a_suite_that_can_be_audited_gated_and_swept(project):
    log = log_of(project, {"first": [PAID, REFUND, DONE]})
    assert "taken to write: refund" in project.cli("init", "--from-logs", log)
    assert yaml.safe_load(Path("rules.yaml").read_text())["writes"] == ["refund"]
    assert [run.verdict for run in seatrial.audit(log, rules="rules.yaml").runs()] == ["pass"]
    project.write("agent.py", AGENT)
    run = ("run", "scenarios", "--in-process", "--agent")
    project.cli(*run, "python:agent:careful", "--id", "main")
    project.cli(*run, "python:agent:careful", "--baseline", "main", "--until-decided")
    project.cli(*run, "python:agent:idle", "--baseline", "main", "--until-decided", code=1)
    careful, hasty = (project.run("scenarios", agent=f"python:agent:{n}", sweep="single") for n in ("careful", "hasty"))
    assert {run.scenario: run.failures for run in careful.runs() if run.verdict != "pass"} == {}
    assert any(run.has("duplicate_effect") for run in hasty.runs())


@needs_data
@pytest.mark.slow
def test_the_airline_suite_passes_a_repeat_and_fails_a_dropped_or_changed_write(project):
    draft(project, airline.LOG)
    logged = airline.conversations()
    assert airline.verdicts(project, "same", {name: [steps] for name, steps in logged.items()}) == {"pass": 200}
    for departure in (airline.without_a_write, airline.with_a_changed_write):
        scripts = {name: departure(steps) for name, steps in logged.items()}
        verdicts = airline.verdicts(project, departure.__name__, scripts)
        assert (set(verdicts), verdicts.total() > 150) == ({"fail"}, True)
