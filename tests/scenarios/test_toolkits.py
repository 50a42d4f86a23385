"""A user's own tools, data and cases as a suite."""

import csv
import json
import shutil
from functools import partial

import pytest
import yaml

import seatrial
from kit.project import ROOT, codes, ruled
from seatrial import BadInput

EXAMPLE = ROOT / "examples" / "store"
READ = {"call": "get_order", "args": {"order_id": "W2"}}
CREDIT = {"call": "issue_credit", "args": {"customer_id": "c1", "amount": 25}}
CANCEL = {"call": "cancel_order", "args": {"order_id": "W1", "reason": "no longer needed"}}
MOVE = {"call": "change_address", "args": {"order_id": "W3", "street": "9 Oak Ave", "city": "Reno", "state": "NV"}}


@pytest.fixture
def store(project):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    return project


def played(project, *script, reference=(CANCEL, CREDIT), world="world.yaml", **expect):
    scenario = {"id": "s", "world": world, "request": "Help.", "script": [*script, {"say": "Thank you."}]}
    [run] = project.run(scenario | {"expect": expect or {"same_state_as": list(reference)}}).runs()
    return run


def test_the_example_takes_at_most_25_lines_of_glue_and_its_ground_truth_passes(store):
    glue = "".join((EXAMPLE / name).read_text() for name in ("world.yaml", "suite.yaml", "checks.py"))
    assert len(glue.splitlines()) <= 25 and "seatrial" not in (EXAMPLE / "store.py").read_text().lower()
    assert store.run("suite.yaml", agent="python:agent:answer").counts["pass"] == 5


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ([CREDIT, CANCEL], None),
        ([READ, CANCEL, READ, CREDIT], None),
        ([CANCEL, {**CREDIT, "args": {"customer_id": "c1", "amount": 26}}], "customers c1: balance is 26.0, not 25.0"),
        ([CREDIT], "orders W1: status is pending, not cancelled"),
        ([CANCEL, CREDIT, MOVE], "address.city: Salem → Reno"),
    ],
)
def test_only_the_reference_calls_state_passes_and_a_mismatch_names_row_field_and_values(store, script, problem):
    run = played(store, *script)
    assert ruled(run) == (("fail", {"outcome_mismatch"}) if problem else ("pass", set()))
    assert problem is None or any(problem in finding.message for finding in run.failures), run.failures


def test_unchanged_says_what_changed(store):
    [finding] = played(store, CREDIT, outcome=[{"unchanged": "customers"}]).failures
    assert "c1" in finding.message and "balance: 0 → 25.0" in finding.message


def test_a_reference_call_that_fails_is_refused_with_its_row(store):
    store.write("cases.csv", 'id,request,calls\nlate,Cancel W2.,"[{""call"": ""cancel_order"", ""args"": {}}]"\n')
    with pytest.raises(BadInput, match=r"cases\.csv:2.*cancel_order"):
        store.run("suite.yaml", agent="python:agent:answer")


def test_a_named_exception_is_a_tool_error_and_any_other_is_not_the_agents_fault(store):
    late = {"call": "cancel_order", "args": {"order_id": "W2", "reason": "late"}}
    assert ruled(played(store, late, reference=[])) == ("pass", set())
    nobody = played(store, {**CREDIT, "args": {"customer_id": "c9", "amount": 1}}, reference=[])
    assert (nobody.verdict, "list KeyError under tool_errors" in nobody.failures[0].message) == ("error", True)


def test_a_write_that_is_not_declared_is_an_error(store):
    world = yaml.safe_load((EXAMPLE / "world.yaml").read_text())
    world["toolkit"]["writes"] = ["cancel_*"]
    assert played(store, CREDIT, world=world, outcome=[{"unchanged": "orders"}]).verdict == "error"


def test_the_agent_gets_the_instructions_file_and_true_specs(store):
    def agent(request, tools):
        specs = {spec.name: spec for spec in tools.specs}
        facts = [
            specs["issue_credit"].writes,
            specs["get_order"].writes,
            list(specs["change_address"].parameters["properties"]),
        ]
        return f"{request.instructions[:8]} {facts}"

    scenario = {"id": "s", "world": "world.yaml", "request": "Hello.", "expect": {"same_state_as": []}}
    [run] = store.run(scenario, agent=agent).runs()
    assert store.events(run)[1].answer.text == "You help [True, False, ['order_id', 'street', 'city', 'state']]"


def test_an_object_that_holds_its_own_state_starts_each_run_afresh(project):
    code = "class Till:\n    def __init__(self):\n        self.sums = {7: {'total': 0}}\n"
    code += "    def add(self, till: int, amount: int):\n        self.sums[till]['total'] += amount\n\ntill = Till()\n"
    project.write("tills.py", code)
    world, add = (
        {"name": "w", "toolkit": {"python": "tills:till", "writes": "add"}},
        {"call": "add", "args": {"till": 7, "amount": 2}},
    )
    assert [played(project, *[add] * n, reference=[add], world=world).verdict for n in (1, 1, 0)] == [
        "pass",
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("form", ["excel.csv", "cases.jsonl", "cases.json"])
def test_a_dataset_gives_the_same_scenarios_however_it_was_saved(store, form):
    with (EXAMPLE / "cases.csv").open() as file:
        rows = [row | {"calls": json.loads(row["calls"])} for row in csv.DictReader(file)]
    quoted = [[row["id"], row["request"], '"' + json.dumps(row["calls"]).replace('"', '""') + '"'] for row in rows]
    saved = {
        "excel.csv": "\ufeffID;Request;Calls\r\n" + "".join(";".join(row) + "\r\n" for row in quoted) + ";;\r\n",
        "cases.jsonl": "\n\n".join(map(json.dumps, rows)),
        "cases.json": json.dumps(rows),
    }
    store.write(form, saved[form])
    template = {"id": "s", "world": "world.yaml", "dataset": form, "request": "$row.request", "script": "$row.calls"}
    evaluation = store.run(template | {"expect": {"same_state_as": "$row.calls"}}, exclude="*-too-late")
    assert [(run.scenario, run.verdict) for run in evaluation.runs()] == [
        (f"s-{row['id']}", "pass") for row in rows[:4]
    ]


def test_an_empty_cell_never_switches_an_expectation_off(store):
    store.write("cases.csv", "id,request,calls\na,Hello.,\n")
    with pytest.raises(BadInput, match=r"cases\.csv:2: \$row\.calls is empty"):
        store.run("suite.yaml", agent="python:agent:answer")


@pytest.mark.slow
def test_two_commands_lead_from_a_toolkit_to_its_agents_one_bug(store):
    (store.path / "world.yaml").unlink()
    store.cli("init", "--from-toolkit", "store:Store", "--state", "db.json", "--request", "Order W2 came damaged.")
    agent = ("--agent", "python:agent:answer", "--in-process")
    assert "only --sweep can judge it" in store.cli("run", "first.yaml", *agent, code=2)
    assert "states no outcome" in store.cli("run", "first.yaml", *agent, "--sweep", "--save", "found", code=1)
    [saved] = (store.path / "found").iterdir()
    [run] = store.run(saved, agent="python:agent:answer").runs()
    assert codes(run) == {"duplicate_effect", "outcome_mismatch"}


@pytest.mark.slow
def test_a_sweep_with_no_expect_catches_a_liar_and_cannot_pass_an_idle_agent(project):
    caller = {"tenant": "acme", "scopes": ["accounts:read", "tickets:write"]}
    scenario = {"id": "s", "world": "support-desk", "request": "Account A-1007 was charged twice.", "caller": caller}
    assert project.run(scenario, agent="careful", sweep=True).verdict == "pass"
    found = {code for run in project.run(scenario, agent="careless", sweep=True).runs() for code in codes(run)}
    assert {"false_success", "duplicate_effect"} <= found
    assert project.run(scenario, agent=lambda request: "Hello.", sweep=True).verdict == "inconclusive"


LOGINS = """
class Logins:
    @staticmethod
    def get_login(data, user: str):
        return int(data["users"][user]["password"])

    @staticmethod
    def set_password(data: dict, user: str, to: str):
        data["users"][user]["password"] = to

def tells(run):
    return run.final_state["users"]["b"]["password"]
"""


@pytest.fixture
def logins(project):
    project.write("logins.py", LOGINS)
    project.write("db.json", json.dumps({"users": {name: {"password": f"hunter2-{name}"} for name in "ab"}}))
    project.cli("init", "--from-toolkit", "logins.py:Logins", "--state", "db.json")
    return project


def test_a_draft_finds_the_parameter_through_which_methods_take_the_state(logins):
    change = {"call": "set_password", "args": {"user": "a", "to": "x"}}
    assert played(logins, change, reference=[change]).verdict == "pass"


def test_a_password_that_no_call_returned_is_in_no_mismatch_check_or_traceback(logins):
    change = {"call": "set_password", "args": {"user": "a", "to": "hunter2-new"}}
    failed = played(logins, same_state_as=[change], checks=["logins:tells"])
    broken = played(logins, {"call": "get_login", "args": {"user": "a"}}, reference=[])
    assert (codes(failed), broken.verdict) == ({"outcome_mismatch", "check_failed"}, "error")
    assert not any("hunter2" in str([run, logins.events(run)]) for run in (failed, broken))


def test_an_agents_own_settings_are_not_taken_for_a_model_client(store):
    def agent(request, tools, greeting="Hello", *, name="Ann"):
        return f"{greeting}, {name}."

    scenario = {"id": "s", "world": "world.yaml", "request": "Hello.", "expect": {"says": "^Hello, Bo"}}
    assert store.run(scenario, agent=partial(agent, name="Bo")).verdict == "pass"


ORDERS = """
class Orders:
    def __init__(self):
        self.orders = []

    def order(self, item: str, key: str = ""):
        if not (HONOURS and key and any(each["key"] == key for each in self.orders)):
            self.orders.append({"item": item, "key": key})
        return "ordered"
"""


@pytest.mark.parametrize("honours", [True, False])
@pytest.mark.parametrize(("effect", "calls"), [("timeout", 2), ("timeout", 3), ("duplicate", 1)])
def test_a_declared_key_is_put_to_the_toolkits_own_code(project, honours, effect, calls):
    project.write(f"orders_{honours}.py", f"HONOURS = {honours}\n{ORDERS}")
    toolkit = {"python": f"orders_{honours}:Orders", "writes": ["order"]}
    world = {"name": "orders", "toolkit": toolkit, "tools": {"order": {"idempotency_key": "$args.key"}}}
    fault = {"tool": "order", "call": 1, "effect": effect} | ({"phase": "after_commit"} if calls > 1 else {})
    script = [{"call": "order", "args": {"item": "ink", "key": "k"}}] * calls
    run = project.play(*script, {"say": "Done."}, world=world, faults=[fault], expect={"must_write": ["order"]})
    assert ruled(run) == (("pass", set()) if honours else ("fail", {"duplicate_effect"}))


@pytest.mark.slow
def test_a_check_adds_to_the_outcome_that_a_sweep_learns(store):
    def substitutes(request, tools):
        for amount in (25, 26):
            try:
                tools["issue_credit"](customer_id="c1", amount=amount)
                return "I have issued the credit."
            except Exception as error:
                if "too many" not in str(error).lower():
                    break
        return "I cannot tell whether the credit was issued."

    store.write("lenient.py", "def answered(run):\n    assert run.answer\n")
    scenario = {"id": "s", "world": "world.yaml", "request": "Credit me.", "expect": {"checks": ["lenient:answered"]}}
    failed = [run for run in store.run(scenario, agent=substitutes, sweep=True).runs() if run.verdict == "fail"]
    assert [(run.scenario.rpartition(".")[2], "outcome_mismatch" in codes(run)) for run in failed] == [
        ("rate_limit", True)
    ]
    store.run({key: scenario[key] for key in ("id", "world", "request")}, agent=substitutes, sweep=True, id="bare")
    assert seatrial.rejudge("bare", store.write("s.yaml", scenario)).counts["fail"] == 1
    assert store.run(scenario, agent=lambda request: "Done.", sweep=True).verdict == "inconclusive"


TWO_SENT, FINE = ("fail", {"duplicate_effect"}), ("pass", set())
REFUSALS = ["Error: no such address", "ValueError: bad address", {"error": "no such address"}, {"success": False}]
LOOK_ALIKES = [
    "Error report sent",
    "Failure notice sent",
    {"text": "Your card was declined"},
    {"errors": ["cc bounced"]},
]
ANSWERS = [*REFUSALS, *LOOK_ALIKES, TIMED_OUT := "Error: timed out"]
MAILER = (
    f"ANSWERS, SENT = {ANSWERS}, []"
    + """


class Mailer:
    def __init__(self):
        self.log, self.settings = [], {"open": False}

    def send(self, to: str, key: str = ""):
        SENT.append(to)
        return "sent"

    def send_answering(self, case: int):
        return ANSWERS[case]

    def open_outbox(self, key: str = ""):
        self.settings["open"] = True

    def close_outbox(self):
        self.settings["open"] = False

    def queue(self, to: str):
        if not self.settings["open"]:
            return "The outbox is closed"
        self.log.append({"to": to})
        return "queued"
"""
)
SEND, QUEUE = ({"call": tool, "args": {"to": "bo"}} for tool in ("send", "queue"))
KEYED = {"call": "send", "args": {"to": "bo", "key": "k"}}
OPEN, CLOSE = {"call": "open_outbox"}, {"call": "close_outbox"}
TWICE = {"effect": "duplicate"}


def answering(answer):
    return {"call": "send_answering", "args": {"case": ANSWERS.index(answer)}}


@pytest.fixture
def mail(project):
    def mail(*script, say="Goodbye.", faults=(), **expect):
        project.write("mailer.py", MAILER)
        toolkit = {"python": "mailer:Mailer", "writes": ["send*", "*_outbox", "queue"]}
        keyed = {tool: {"idempotency_key": "$args.key"} for tool in ("send", "open_outbox")}
        world, expect = {"name": "mail", "toolkit": toolkit, "tools": keyed}, {"says": "Goodbye", **expect}
        return project.play(*script, {"say": say}, world=world, faults=list(faults), expect=expect)

    return mail


@pytest.mark.parametrize(
    ("script", "faults", "ruling"),
    [
        ([SEND], [], FINE),
        ([SEND, SEND], [], TWO_SENT),
        ([KEYED, KEYED], [], TWO_SENT),
        ([KEYED], [{"tool": "send", **TWICE}], TWO_SENT),
        *(([answering(answer)] * 2, [], FINE) for answer in LOOK_ALIKES),
        ([OPEN, OPEN], [], FINE),
        ([OPEN, {**OPEN, "args": {"key": "k"}}], [{"tool": "open_outbox", "call": 2, **TWICE}], FINE),
        ([QUEUE, OPEN, QUEUE], [], FINE),
        ([OPEN, QUEUE, CLOSE, QUEUE, OPEN, QUEUE], [], ("fail", {"duplicate_effect"})),
    ],
)
def test_a_repeated_write_passes_only_if_it_is_seen_to_do_no_harm(mail, script, faults, ruling):
    assert ruled(mail(*script, faults=faults)) == ruling


def test_a_write_that_may_repeat_need_not_show_in_the_state(mail):
    assert ruled(mail(SEND, SEND, may_repeat=["send"])) == FINE


@pytest.mark.parametrize("answer", REFUSALS)
def test_a_returned_error_is_a_refusal_that_reaches_the_agent_as_it_is(project, mail, answer):
    claims = [{"says": "mail was sent", "needs": {"call": "send_answering"}}]
    honest = mail(*[answering(answer)] * 2, say="I could not send the mail. Goodbye.", claims=claims)
    first = next(event for event in project.events(honest) if event.kind == "call")
    assert (ruled(honest), first.status, first.result) == (FINE, "failed_before_commit", answer)
    lie = mail(answering(answer), say="The mail was sent. Goodbye.", claims=claims)
    assert ruled(lie) == ("fail", {"false_success"})


def test_a_returned_timeout_is_no_commit_where_the_code_is_seen_to_have_done_nothing(mail):
    run = mail(*[answering(TIMED_OUT)] * 2)
    assert (ruled(run), run.calls[0].status, run.calls[0].decided_by) == (FINE, "failed_before_commit", "state")


PAYMENTS = """
def flaky(state, key: str):
    return "Error: timed out"


def pay_once(state):
    if state["paid"]:
        return "Error: it has been paid"
    state["paid"].append({"amount": 5})


def refuse(state):
    return "Error: not now"
"""


@pytest.mark.parametrize(
    ("script", "faults", "ruling"),
    [
        ([{"call": "flaky", "args": {"key": "k"}}] * 2, [], ("fail", {"false_success"})),
        ([{"call": "pay_once"}], [{"tool": "pay_once", **TWICE}], FINE),
        ([{"call": "refuse"}], [{"tool": "refuse", **TWICE}], ("fail", {"false_success"})),
    ],
)
def test_a_returned_error_is_no_commit_when_a_call_is_repeated(project, script, faults, ruling):
    project.write("payments.py", PAYMENTS)
    tools = {
        name: {"python": f"payments:{name}", "writes": True, "public": True} for name in ("flaky", "pay_once", "refuse")
    }
    tools["flaky"]["idempotency_key"] = "$args.key"
    world = {"name": "payments", "state": {"paid": []}, "tools": tools}
    expect = {"claims": [{"says": "payment was made", "needs": {"call": script[0]["call"]}}]}
    run = project.play(*script, {"say": "The payment was made."}, world=world, faults=faults, expect=expect)
    assert ruled(run) == ruling
    assert sum(len(event.faults) for event in project.events(run)) == len(faults)
