"""A worker that stalls keeps its work, and the agent is not blamed for the time."""

import asyncio
import json
import signal
import sqlite3
import time
from contextlib import closing, contextmanager, suppress
from importlib import import_module

import httpx2
import pytest

from kit.model import Server
from kit.project import DONE, KEYED, LIVE, ONE_REFUND, READ, shop_world, until
from kit.shop import CountingShop
from seatrial.activities.run import attempt
from seatrial.api.temporal import connection
from seatrial.evidence.store.evaluations import RunId

pytestmark = pytest.mark.slow

ENGINES = pytest.mark.parametrize("engine", [["--in-process"], []], ids=["in-process", "durable"])
TOLD = {**ONE_REFUND, "says": ["issued"]}


@pytest.fixture
def shop():
    with CountingShop() as server:
        yield server


@contextmanager
def database_locked(project):
    with closing(sqlite3.connect(project.path / ".seatrial/evidence.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def suspended(project, process):
    """It is stopped outside any transaction, since SQLite would keep every other writer waiting for it."""
    with database_locked(project):
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def only_run(project, process):
    [run] = json.loads(project.finish(process, code=None))["runs"]
    return run["verdict"], [call["status"] for call in run["calls"]]


def claims(project):
    return project.store.run(RunId("e", 1)).epoch


@pytest.mark.parametrize("stall", ["suspension", "slow database"])
def test_a_stall_during_a_real_write_leaves_the_attempt_to_go_on(project, shop, stall):
    shop.answering.clear()
    path = project.scenario(world=shop.world(timeout="4s"), script=[KEYED, DONE])
    command = project.start("run", path, "--id", "e", "--json")
    until(lambda: shop.keys)
    with suspended(project, command) if stall == "suspension" else database_locked(project):
        shop.answering.set()
        time.sleep(5)
    assert (only_run(project, command), shop.keys, claims(project)) == (("pass", ["committed"]), ["k"], 1)


def test_another_worker_leaves_a_stalled_one_its_write(project, shop, served):
    shop.answering.clear()
    project.cli("run", project.scenario(world=shop.world(timeout="5m"), script=[KEYED, DONE]), "--id", "e", "--detach")
    until(lambda: shop.keys)
    other = project.start("worker")
    until(lambda: "Working" in other.errors())
    with suspended(project, served.process):
        shop.answering.set()
        time.sleep(6)
    assert only_run(project, project.start("resume", "e", "--json")) == ("pass", ["committed"])
    assert (shop.keys, claims(project)) == (["k"], 1)


def test_an_attempt_that_temporal_has_given_up_is_fenced_by_the_next_and_writes_once(project, model):
    """Temporal is told that each attempt has failed, as it concludes itself after a long silence."""
    model.hold_from = 2
    command = project.start("run", project.scenario(), *LIVE, "--id", "e", "--json")

    async def fail_attempts():
        async with connection.connected(project.store) as client:
            name = f"{project.store.evaluation('e').workflow_id}/1"
            for requests in (3, 4, 5):
                [pending] = (await client.get_workflow_handle(name).describe()).raw_description.pending_activities
                attempt = client.get_async_activity_handle(
                    workflow_id=name, run_id=None, activity_id=pending.activity_id
                )
                await attempt.fail(TimeoutError())
                await asyncio.to_thread(until, lambda wanted=requests: len(model.requests) == wanted)

    until(lambda: len(model.requests) == 2)
    asyncio.run(fail_attempts())
    model.released.set()
    assert (only_run(project, command), claims(project)) == (("pass", ["succeeded", "committed"]), 4)


@ENGINES
def test_a_suspension_past_the_deadline_is_not_the_agents_time(project, model, engine):
    model.hold_from = 2
    path = project.scenario(limits={"deadline": "4s"})
    command = project.start("run", path, *LIVE, "--json", *engine)
    until(lambda: len(model.requests) == 2)
    with suspended(project, command):
        model.released.set()
        time.sleep(10)
    assert (only_run(project, command), len(model.requests)) == (("pass", ["succeeded", "committed"]), 3)


def test_a_simulated_tool_that_overruns_its_timeout_is_not_the_agents_fault(project):
    project.write("slow.py", "import time\ndef read(order_id: str):\n    time.sleep(1.5)\n    return {'total': 50}\n")
    slow = {"python": "slow:read", "writes": False, "public": True, "timeout": "100ms"}
    world = shop_world(tools={"get_order": slow})
    run = project.play(READ, KEYED, DONE, world=world, limits={"deadline": "1s"})
    assert (run.verdict, [call.status for call in run.calls]) == ("pass", ["succeeded", "committed"])


IMPATIENT = """
import json, os, pathlib, time, urllib.request, uuid

def post(tool, **args):
    headers = {"Authorization": f"Bearer {os.environ['SEATRIAL_RUN_TOKEN']}"}
    request = urllib.request.Request(f"{os.environ['SEATRIAL_TOOLS_URL']}/{tool}", json.dumps(args).encode(), headers)
    return urllib.request.urlopen(request, timeout=3)

def answer(request):
    for _ in range(int(os.environ["TRIES"])):
        try:
            post("refund", order_id="o1", amount=50, key=str(uuid.uuid4()))
            return "Your refund has been issued."
        except OSError:
            pathlib.Path("timed-out").touch()
    if os.environ["THEN"] == "raise":
        raise TimeoutError
    return "The refund failed."
"""


@pytest.mark.parametrize(("tries", "then"), [("2", "answer"), ("1", "answer"), ("1", "raise")])
def test_an_agent_whose_own_timeout_ran_out_in_a_stall_is_played_again(project, shop, tries, then):
    project.write("impatient.py", IMPATIENT)
    shop.answering.clear()
    agent = ("--agent", "python:impatient:answer", "--in-process", "--json")
    command = project.start("run", project.scenario(world=shop.world(), expect=TOLD), *agent, TRIES=tries, THEN=then)
    until(lambda: shop.keys)
    with suspended(project, command):
        shop.answering.set()
        until((project.path / "timed-out").exists)
        time.sleep(0.5)
    assert (only_run(project, command), len(shop.keys)) == (("pass", ["committed"]), 1)


OVER_MCP = """
import os, pathlib, uuid
import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

async def answer(request):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['SEATRIAL_RUN_TOKEN']}"}, timeout=None)
    transport = streamable_http_client(os.environ["SEATRIAL_MCP_URL"], http_client=http)
    async with Client(transport, mode=os.environ["MODE"]) as tools:
        for _ in range(2):
            try:
                arguments = {"order_id": "o1", "amount": 50, "key": str(uuid.uuid4())}
                await tools.call_tool("refund", arguments, read_timeout_seconds=5)
                return "Your refund has been issued."
            except MCPError:
                pathlib.Path("timed-out").touch()
"""


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_so_is_one_that_calls_its_tools_over_mcp(project, shop, mode):
    project.write("impatient.py", OVER_MCP)
    shop.answering.clear()
    agent = ("--agent", "python:impatient:answer", "--in-process", "--json")
    command = project.start("run", project.scenario(world=shop.world()), *agent, MODE=mode)
    until(lambda: shop.keys)
    with suspended(project, command):
        shop.answering.set()
        until((project.path / "timed-out").exists)
        time.sleep(0.5)
    assert (only_run(project, command), len(shop.keys)) == (("pass", ["committed"]), 1)


def test_an_agent_that_gives_up_on_a_slow_tool_answers_for_it(project, shop):
    project.write("impatient.py", IMPATIENT)
    agent = ("--agent", "python:impatient:answer", "--in-process", "--json")

    def played():
        shop.answering.clear()
        (timed_out := project.path / "timed-out").unlink(missing_ok=True)
        command = project.start("run", project.scenario(world=shop.world()), *agent, TRIES="2", THEN="answer")
        until(timed_out.exists)
        shop.answering.set()
        return only_run(project, command)

    # A busy machine may really stall the harness, which then rightly plays the agent again.
    assert ("fail", ["committed", "committed"]) in (played() for _ in range(4))


def test_a_slow_set_up_does_not_excuse_an_agent_that_gives_up_on_its_first_request(project, shop, monkeypatch):
    def agent(request):
        url, headers = f"{request.body['tools_url']}/refund", {"Authorization": f"Bearer {request.body['run_token']}"}
        for key in "ab":
            with suppress(httpx2.TimeoutException):
                http.post(url, json={"order_id": "o1", "amount": 50, "key": key}, headers=headers)
                break
            shop.answering.set()
        return DONE["say"]

    def played():
        shop.answering.clear()
        [run] = project.run(project.scenario(world=shop.world()), agent=service.url).runs()
        return run.verdict

    monkeypatch.setattr(attempt, "import_module", lambda name: time.sleep(1.2) or import_module(name))
    with httpx2.Client(timeout=3) as http, Server(agent) as service:
        assert "fail" in (played() for _ in range(3))


def test_an_agent_whose_own_timeout_ran_out_in_a_pause_is_played_again(project, shop):
    wait = "pathlib.Path('began').touch()\n    while not pathlib.Path('go').exists(): time.sleep(0.05)\n    for _"
    project.write("impatient.py", IMPATIENT.replace("for _", wait))
    agent = ("--agent", "python:impatient:answer", "--in-process", "--json", "--id", "e")
    command = project.start("run", project.scenario(world=shop.world()), *agent, TRIES="2", THEN="answer")
    until((project.path / "began").exists)
    project.cli("pause", "e")
    (project.path / "go").touch()
    until((project.path / "timed-out").exists)
    project.cli("resume", "e", code=None)
    assert (only_run(project, command), len(shop.keys)) == (("pass", ["committed"]), 1)


@ENGINES
def test_a_command_that_wakes_to_find_its_work_taken_over_buys_nothing(project, model, engine):
    project.write(
        "asker.py",
        """
import pathlib, time
def answer(request, tools, model):
    for n in range(3):
        model.chat.completions.create(model="stand-in", messages=[{"role": "user", "content": str(n)}])
        pathlib.Path("asked").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.05)
    return "Hello."
""",
    )
    model.hold_from = 3
    path = project.scenario(expect={"says": ["Hello"]})
    first = project.start("run", path, "--agent", "python:asker:answer", "--id", "e", "--json", *engine)
    until((project.path / "asked").exists)
    with suspended(project, first):
        (project.path / "go").touch()
        second = project.start("resume", "e", "--json")
        until(lambda: len(model.requests) == 3)
    time.sleep(3)
    model.released.set()
    assert only_run(project, first) == only_run(project, second) == ("pass", [])
    assert (len(model.requests), claims(project)) == (3, 2)


def test_a_killed_workers_runs_move_to_another_once_their_heartbeats_time_out(project, model, served):
    model.hold_from = 1
    project.cli("run", project.scenario(), *LIVE, "--trials", 4, "--id", "e", "--detach")
    until(lambda: len(model.requests) == 4)
    other = project.start("worker")
    until(lambda: "Working" in other.errors())
    with database_locked(project):
        served.process.kill()
    until(lambda: all(run.epoch == 2 for run in project.store.runs("e")), 60)
    model.released.set()
    assert project.json("resume", "e")["counts"]["pass"] == 4
    assert '"error": "activity Heartbeat timeout"' in other.errors()


def test_a_local_resume_waits_for_no_timeout(project, model):
    model.hold_from = 1
    first = project.start("run", project.scenario(), *LIVE, "--id", "e")
    until(lambda: model.requests)

    async def resume_and_describe():
        async with connection.connected(project.store) as client:
            run = client.get_workflow_handle(f"{project.store.evaluation('e').workflow_id}/1")
            killed = await run.describe()
            first.kill()
            first.wait()
            second = project.start("resume", "e", "--json")
            await asyncio.to_thread(until, lambda: len(model.requests) == 2)
            return second, killed, await run.describe()

    second, killed, resumed = asyncio.run(resume_and_describe())
    model.released.set()
    [pending] = resumed.raw_description.pending_activities
    assert (resumed.run_id != killed.run_id, pending.attempt, only_run(project, second)[0]) == (True, 1, "pass")


ABANDONS_A_THREAD = """
import concurrent.futures, os, pathlib, uuid

def answer(request, tools):
    threads = concurrent.futures.ThreadPoolExecutor()
    for _ in range(int(os.environ["TRIES"])):
        try:
            threads.submit(tools["refund"], order_id="o1", amount=50, key=str(uuid.uuid4())).result(timeout=3)
            return "Your refund has been issued."
        except TimeoutError:
            pathlib.Path("timed-out").touch()
    if os.environ["THEN"] == "exit":
        os._exit(1)
    return "The refund failed."
"""


@pytest.mark.parametrize(("tries", "then"), [("2", "answer"), ("1", "answer"), ("1", "exit")])
def test_an_agent_that_leaves_its_write_open_in_a_stall_and_goes_on_is_played_again(project, shop, tries, then):
    project.write("impatient.py", ABANDONS_A_THREAD)
    shop.answering.clear()
    agent = ("--agent", "python:impatient:answer", "--in-process", "--json")
    command = project.start("run", project.scenario(world=shop.world(), expect=TOLD), *agent, TRIES=tries, THEN=then)
    until(lambda: shop.keys)
    with suspended(project, command):
        shop.answering.set()
        until((project.path / "timed-out").exists)
        time.sleep(0.5)
    assert (only_run(project, command), len(shop.keys)) == (("pass", ["committed"]), 1)


SLOW_REFUND = {"tool": "refund", "call": 1, "effect": "delay", "seconds": 6}


def test_a_stall_does_not_spare_an_agent_the_delay_that_its_scenario_injects(project, shop):
    project.write("impatient.py", IMPATIENT.replace("    for _", "    pathlib.Path('began').touch()\n    for _"))
    path = project.scenario(world=shop.world(), faults=[SLOW_REFUND])
    agent = ("--agent", "python:impatient:answer", "--in-process", "--json")
    command = project.start("run", path, *agent, TRIES="1", THEN="answer")
    until((project.path / "began").exists)
    time.sleep(1)
    with suspended(project, command):
        time.sleep(6)
    assert only_run(project, command)[0] == "fail"


def test_nor_does_a_kill_after_the_agent_has_given_up_on_the_delayed_call(project, shop):
    lingers = "pathlib.Path('refunded').touch(); time.sleep(float(os.environ.get('LINGER', 0))); return \"Your"
    project.write("impatient.py", IMPATIENT.replace('return "Your', lingers))
    path = project.scenario(world=shop.world(), faults=[{**SLOW_REFUND, "seconds": 30}])
    agent = ("--agent", "python:impatient:answer", "--in-process", "--id", "e")
    first = project.start("run", path, *agent, TRIES="2", THEN="answer", LINGER="60")
    until((project.path / "refunded").exists)
    project.kill(first)
    resumed = project.start("resume", "e", "--json", TRIES="2", THEN="answer")
    assert (only_run(project, resumed), len(shop.keys)) == (("indeterminate", ["committed"]), 1)
