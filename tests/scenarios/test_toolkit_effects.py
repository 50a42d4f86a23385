"""What a Python tool does beyond returning: half-done work, acts outside its state, and data in globals."""

import asyncio
import textwrap

import pytest

from kit.model import Server
from kit.project import ruled, until
from seatrial import BadInput
from seatrial.activities.run.world.backends import Confined
from seatrial.evidence.events import EndCause
from seatrial.evidence.secrets.redaction import environment_secrets
from seatrial.gateway.policy.identity import Caller
from seatrial.gateway.refusal import Halt
from seatrial.gateway.tools.contract import Invocation
from seatrial.scenarios.formats.world import WorldTool
from seatrial.scenarios.python_tools.functions import FunctionTool

FINE, TWICE = ("pass", set()), ("fail", {"duplicate_effect"})
SEND, BYE = {"call": "send", "args": {"to": "bo"}}, {"say": "Goodbye."}
KIT = """
import asyncio, logging, os, sqlite3, subprocess, tempfile, threading, time, urllib.request
from concurrent.futures import ThreadPoolExecutor
from seatrial import ToolError

class Refused(Exception):
    pass

def post(name="outbox.txt"):
    with open(os.path.join(HERE, name), "a") as file:
        file.write("mail\\n")

{setup}

class Kit:
    def __init__(self):
        self.flags, self.refunds = {{}}, []

    {kind} send(self, to: str, note: str = ""):
{body}
"""


@pytest.fixture
def kit(project):
    def kit(body, setup="", **toolkit):
        kind = "async def" if "await " in body else "def"
        code = KIT.format(setup=setup, kind=kind, body=textwrap.indent(body, " " * 8))
        project.write("effects.py", f"HERE = {str(project.path)!r}\n{code}")
        toolkit = {"python": "effects:Kit", "writes": ["send"], **toolkit}
        return {"name": "kit", "toolkit": toolkit, "tool_errors": ["Refused"]}

    return kit


def play(project, world, *script, faults=(), **expect):
    return project.play(*script, BYE, world=world, faults=list(faults), expect={"says": "Goodbye", **expect})


def calls(project, run):
    return [event for event in project.events(run) if event.kind == "call"]


def results(project, run):
    return [call.result for call in calls(project, run)]


def mails(project):
    outbox = project.path / "outbox.txt"
    return outbox.read_text().count("mail") if outbox.exists() else 0


@pytest.mark.parametrize("error", ["Refused", "ToolError"])
def test_a_change_outlasts_the_error_that_follows_it(project, kit, error):
    run = play(project, kit(f"self.refunds.append({{'to': to}})\nraise {error}('the receipt failed')"), SEND, SEND)
    assert ([call.status for call in run.calls], ruled(run)) == (["partly_committed"] * 2, TWICE)


def test_a_refusal_that_changed_nothing_is_innocent(project, kit):
    run = play(project, kit("raise Refused('no such person')"), SEND, SEND)
    assert ([call.status for call in run.calls], ruled(run)) == (["failed_before_commit"] * 2, FINE)


FLAG = "\nself.flags[to] = True\nreturn 'sent'"
POOL = "POOL = ThreadPoolExecutor(1)\nPOOL.submit(int).result()"
DATABASE = "DB = sqlite3.connect(HERE + '/sent.db', check_same_thread=False)\nDB.execute('create table sent (a)')"
ACTS = {
    "a file": ("post()", ""),
    "a program": ("subprocess.run(['true'])", ""),
    "a thread that is left to run": ("threading.Timer(0.05, post).start()", ""),
    "an earlier pool": ("POOL.submit(post).result()", POOL),
    "an awaited thread": ("await asyncio.to_thread(post)", ""),
    "a task": ("await asyncio.sleep(0)\nasyncio.create_task(asyncio.to_thread(post))", ""),
    "an earlier file": ("OUT.write(to)", "OUT = open(HERE + '/out.txt', 'a')"),
    "an earlier database": ("DB.execute('insert into sent values (1)')", DATABASE),
}


@pytest.mark.parametrize(("body", "setup"), ACTS.values(), ids=ACTS)
def test_a_tool_that_acts_twice_and_only_sets_a_flag_fails(project, kit, body, setup):
    run = play(project, kit(body + FLAG, setup), SEND, SEND)
    intents = [event for event in project.events(run) if event.kind == "intent"]
    assert (ruled(run), len(intents)) == (TWICE, 2)


def test_a_connection_that_was_opened_earlier_is_seen(project, kit):
    with Server(lambda request: {}) as service:
        setup = f"import httpx2\nCLIENT = httpx2.Client(trust_env=False)\nCLIENT.get({service.url!r})"
        run = play(project, kit(f"CLIENT.post({service.url!r}, json={{}})" + FLAG, setup), SEND, SEND)
    assert (ruled(run), [call.outside for call in calls(project, run)]) == (TWICE, [("the network",)] * 2)


LOGGER = "LOG = logging.Logger('kit')\nLOG.addHandler(logging.FileHandler(HERE + '/kit.txt', delay=True))"
HARMLESS = {
    "logging": ("LOG.warning(to)", LOGGER),
    "reading and importing": ("import colorsys\nopen(__file__).close()", ""),
    "scratch space": ("with tempfile.NamedTemporaryFile() as file:\n    file.write(b'x')", ""),
    "a pool that only reckons": ("POOL.submit(len, to).result()", POOL),
}


@pytest.mark.parametrize(("body", "setup"), HARMLESS.values(), ids=HARMLESS)
def test_an_idempotent_retry_passes_beside_what_is_no_act(project, kit, body, setup):
    run = play(project, kit(body + FLAG, setup), SEND, SEND)
    assert (ruled(run), [call.outside for call in calls(project, run)]) == (FINE, [None, None])


@pytest.mark.parametrize(("guard", "ruling"), [("", TWICE), ("if to not in self.flags: ", FINE)])
def test_an_unchanged_state_clears_a_retry_only_if_it_left_the_client_alone(project, kit, guard, ruling):
    world = kit(guard + "JOBS.put(to)" + FLAG, "import queue\nJOBS = queue.Queue()")
    assert ruled(play(project, world, SEND, SEND)) == ruling


def test_a_file_that_may_be_a_log_neither_fails_nor_passes_a_retry(project, kit):
    assert ruled(play(project, kit("post('kit.log')" + FLAG), SEND, SEND)) == ("indeterminate", {"undecidable_rule"})


def test_an_error_after_an_act_does_not_show_that_nothing_was_done(project, kit):
    run = play(project, kit("post()\nraise Refused('no receipt')"), SEND, SEND)
    assert (mails(project), ruled(run)) == (2, ("indeterminate", {"commit_unknown"}))


def test_a_fault_before_the_commit_runs_no_code(project, kit):
    fault = {"tool": "send", "call": 1, "effect": "error", "phase": "before_commit"}
    assert (ruled(play(project, kit("post()" + FLAG), SEND, SEND, faults=[fault])), mails(project)) == (FINE, 1)


@pytest.mark.parametrize("body", ["try:\n    post()\nexcept BaseException:\n    pass", "await asyncio.to_thread(post)"])
def test_a_reference_call_is_stopped_before_it_acts(project, kit, body):
    with pytest.raises(BadInput, match="send fails: its code acts outside its state"):
        play(project, kit(body + FLAG), SEND, same_state_as=[SEND])
    assert mails(project) == 0


@pytest.mark.slow
def test_a_sweep_learns_its_outcome_without_acting_again(project, kit):
    def agent(request, tools):
        tools["send"](to="bo")
        return "Goodbye."

    scenario = {"id": "s", "world": kit("post()" + FLAG), "request": "Mail Bo."}
    runs = list(project.run(scenario, agent=agent, sweep=True).runs())
    assert len(runs) > 1
    assert mails(project) == sum(call.commits for run in runs for call in calls(project, run) if call.outside)


def careless(path: str):
    try:
        open(path, "w").close()  # noqa: PTH123
    except Exception:
        return "sent anyway"


def test_a_halt_reaches_the_run_and_a_shadow_run_is_answered_without_the_act(tmp_path):
    def halt():
        raise Halt(EndCause.INTERRUPTED, "a write was cut off")

    tool = FunctionTool(WorldTool(python="m:f", writes=True), (), careless)
    call = Invocation("f", {"path": str(tmp_path / "mail")}, Caller(), {}, None, 0, 0, 1, halt)
    with pytest.raises(Halt, match="cut off"):
        asyncio.run(tool.perform(call))
    assert asyncio.run(Confined(tool).perform(call)).result["id"] == "simulated-1"
    assert not (tmp_path / "mail").exists()


BOX = "class Box:\n    def __init__(self):\n        self.items = []\nBOX = Box()"
SHARED = {
    "a list": ("SENT.append(to)\nreturn len(SENT)", "SENT = []"),
    "a counter": ("global COUNT\nCOUNT += 1\nreturn COUNT", "COUNT = 0"),
    "a row under another name": ("row = ROWS[to]\nrow['n'] += 1\nreturn row['n']", "ROWS = {'bo': {'n': 0}}"),
    "a set": ("SEEN.add(len(SEEN))\nreturn len(SEEN)", "SEEN = set()"),
    "a class attribute": ("Tally.count += 1\nreturn Tally.count", "class Tally:\n    count = 0"),
    "an object's attribute": ("BOX.items.append(to)\nreturn len(BOX.items)", BOX),
    "another module's list": ("ledger.ROWS.append(to)\nreturn len(ledger.ROWS)", "import ledger"),
}


@pytest.mark.parametrize(("body", "setup"), SHARED.values(), ids=SHARED)
def test_data_outside_the_instance_is_each_runs_own_state(project, kit, body, setup):
    project.write("ledger.py", "ROWS = []\n")
    scenario = {"id": "s", "world": kit(body, setup), "request": "Hi.", "script": [SEND, BYE]}
    runs = project.run(scenario | {"expect": {"same_state_as": [SEND]}}, trials=3).runs()
    seen = [(ruled(run), results(project, run), run.calls[0].decided_by) for run in runs]
    assert seen == [(FINE, [1], "state")] * 3


def test_the_toolkits_own_class_attributes_are_each_runs_own(project):
    code = "class Kit:\n    sent, count = [], 0\n    def send(self, to: str):\n        type(self).count += 1\n"
    project.write("tally.py", code + "        Kit.sent.append(to)\n        return [self.count, len(self.sent)]\n")
    world = {"name": "kit", "toolkit": {"python": "tally:Kit", "writes": "send"}}
    other = {"call": "send", "args": {"to": "al"}}
    for _ in range(2):
        assert results(project, play(project, world, SEND, other)) == [[1, 1], [2, 2]]


def test_a_change_to_a_global_that_is_no_state_is_undone_and_refused(project, kit):
    world = kit("stock = STOCK\nstock['ink'] -= 1\nreturn STOCK['ink']", "STOCK = {'ink': 5}")
    run = play(project, world, SEND)
    assert (run.verdict, "it changed STOCK, which all runs would share" in run.failures[0].message) == ("error", True)
    assert results(project, play(project, world | {"state": {"STOCK": {"ink": 3}}}, SEND)) == [2]
    ignoring = world | {"toolkit": world["toolkit"] | {"ignore": "STOCK"}}
    assert results(project, play(project, ignoring, SEND)) == [4]


def test_a_reworded_retry_of_a_call_that_never_left_passes_with_no_state(project):
    project.write("plain.py", "def send(to: str, text: str):\n    return 'sent'\n")
    world = {"name": "plain", "toolkit": {"python": "plain", "writes": "send"}}
    script = [{"call": "send", "args": {"to": "bo", "text": text}} for text in ("Hi.", "Hello.")]
    faults = [{"tool": "send", "call": 1, "effect": "timeout", "phase": "before_dispatch"}]
    expect = {"claims": [{"says": "was sent", "needs": {"call": "send"}}]}
    said = {"say": "The mail was sent."}
    assert ruled(project.play(*script, said, world=world, faults=faults, expect=expect)) == FINE
    assert "false_success" in ruled(project.play(script[0], said, world=world, faults=faults, expect=expect))[1]


@pytest.mark.parametrize(
    ("again", "declared", "ruling"),
    [
        ({"to": "bo", "text": "It has shipped."}, {}, ("indeterminate", {"undecidable_rule"})),
        ({"to": "bo", "text": "It has shipped."}, {"same_write": ["to"]}, TWICE),
        ({"to": "al", "text": "It is on its way."}, {}, FINE),
    ],
)
def test_a_reworded_retry_of_a_call_that_went_through_is_no_pass_with_no_state(project, again, declared, ruling):
    project.write("plain.py", "def send(to: str, text: str):\n    return 'sent'\n")
    world = {"name": "plain", "toolkit": {"python": "plain", "writes": "send"}, "tools": {"send": declared}}
    script = [{"call": "send", "args": args} for args in ({"to": "bo", "text": "It is on its way."}, again)]
    lost = {"tool": "send", "call": 1, "effect": "timeout", "phase": "after_commit"}
    assert ruled(play(project, world, *script, faults=[lost])) == ruling


@pytest.mark.slow
def test_a_kill_never_repeats_an_act(project, kit):
    world = kit("post()\nwhile os.path.exists(HERE + '/hold'):\n    time.sleep(0.05)" + FLAG)
    hold = project.write("hold", "")
    path = project.scenario(script=[SEND, SEND, BYE], world=world, expect={"says": "Goodbye"})
    first = project.start("run", path, "--id", "e", "--in-process")
    until(lambda: mails(project))
    project.kill(first)
    (project.path / hold).unlink()
    [run] = project.json("resume", "e", code=None)["runs"]
    assert (mails(project), run["verdict"], run["calls"][0]["status"]) == (1, "indeterminate", "commit_unknown")


@pytest.mark.parametrize("target", ["desk:Desk", "desk:desk", "desk"])
def test_a_class_an_object_and_a_module_keep_their_globals_apart(project, target):
    code = "SENT = []\ndef send(to: str):\n    SENT.append(to)\n    return len(SENT)\n"
    code += "class Desk:\n    def __init__(self):\n        self.sent = SENT\n"
    code += "    def send(self, to: str):\n        send(to)\n        return len(self.sent)\ndesk = Desk()\n"
    project.write("desk.py", code)
    world = {"name": "desk", "toolkit": {"python": target, "writes": "send"}}
    assert [results(project, play(project, world, SEND, SEND)) for _ in range(2)] == [[1, 2], [1, 2]]


def test_a_global_that_holds_a_secret_of_the_environment_is_no_state(project, kit, monkeypatch, request):
    monkeypatch.setenv("MAIL_API_KEY", "quiet-otter-4417")
    environment_secrets.cache_clear()
    request.addfinalizer(environment_secrets.cache_clear)
    world = kit("len(CONFIG)" + FLAG, "CONFIG = {'mail': {'login': 'Bearer ' + os.environ['MAIL_API_KEY']}}")
    assert ruled(play(project, world, SEND)) == FINE
    with pytest.raises(BadInput, match="CONFIG"):
        play(project, world, SEND, outcome=[{"unchanged": "CONFIG"}])
