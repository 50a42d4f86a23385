"""A run that is killed and resumed sends no real write that an undisturbed one would not."""

import signal
import socket
import threading
import time

import pytest

from kit.model import calls
from kit.project import DONE, KEYED, LOST, until
from kit.shop import CountingShop
from seatrial.agent.ports import ModelReply

pytestmark = pytest.mark.slow

AGENT = """
import hashlib, json, os, pathlib, time, urllib.request, uuid
import seatrial

def pause_at(point):
    if os.environ.get("PAUSE_AT") == point:
        pathlib.Path("paused").touch()
        time.sleep(60)

@seatrial.tool
def refund(order_id, amount, key):
    body = json.dumps({"order_id": order_id, "amount": amount, "key": key}).encode()
    return json.load(urllib.request.urlopen(f"{os.environ['SHOP']}/{os.environ['SEATRIAL_RUN_ID']}/refunds", body))

def answer(request, tools):
    tools["get_order"](order_id="o1")
    key = KEY
    for _ in range(2):
        try:
            receipt = refund(order_id="o1", amount=50, key=EACH_TIME)
        except seatrial.ToolError:
            pause_at("retry")
        else:
            pause_at("answer")
            return f"Your refund has been issued, as {receipt['key']}."
    return "I cannot confirm whether the refund went through."
"""
KEYS = {
    "random": "str(uuid.uuid4())",
    "conversation": "request.conversation",
    "hashed": "hashlib.sha256(request.conversation.encode()).hexdigest()",
}
RUN = ("--agent", "python:keyed:answer", "--in-process")


@pytest.fixture
def shop(project, monkeypatch):
    with CountingShop() as server:
        monkeypatch.setenv("SHOP", server.url)
        yield server


def keyed_by(project, key, each_time="key"):
    project.write("keyed.py", AGENT.replace("KEY", key).replace("EACH_TIME", each_time))


def killed_and_resumed(project, shop, *command, when, **env):
    first = project.start("run", *command, "--id", "e", **env)
    until(when)
    project.kill(first)
    shop.answering.set()
    [run] = project.json("resume", "e", code=None)["runs"]
    return run


def ruling(run):
    return run["verdict"], {finding["code"] for finding in run["findings"] if finding["severity"] != "warn"}


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("key", ["random", "conversation"])
def test_a_write_that_a_kill_cuts_off_is_not_sent_again_under_a_new_key(project, shop, key, declared):
    keyed_by(project, KEYS[key])
    world = shop.world() if declared else shop.world(idempotency_key=None)
    shop.answering.clear()
    run = killed_and_resumed(project, shop, project.scenario(world=world), *RUN, when=lambda: shop.keys)
    diverged = {"diverged"} if (key, declared) == ("random", False) else set()
    assert (len(shop.keys), *ruling(run)) == (1, "indeterminate", {"commit_unknown", *diverged})


@pytest.mark.parametrize(
    ("key", "point", "own"),
    [
        ("random", "retry", False),
        ("random", "retry", True),
        ("conversation", "answer", False),
        ("hashed", "retry", False),
    ],
)
def test_a_resumed_agent_goes_on_under_the_key_that_it_first_used(project, shop, key, point, own):
    keyed_by(project, KEYS[key])
    path = project.scenario(world=shop.world(own=True, writes=True) if own else shop.world(), faults=[LOST])
    run = killed_and_resumed(project, shop, path, *RUN, when=(project.path / "paused").exists, PAUSE_AT=point)
    assert (len(shop.keys), len(set(shop.keys)), *ruling(run)) == (2, 1, "pass", set())
    assert [call["status"] for call in run["calls"]] == ["succeeded", "committed", "duplicate_suppressed"]


def test_an_agent_that_changes_its_key_to_retry_is_still_caught_after_a_restart(project, shop):
    keyed_by(project, "None", each_time=KEYS["random"])
    path = project.scenario(world=shop.world(), faults=[LOST])
    run = killed_and_resumed(project, shop, path, *RUN, when=(project.path / "paused").exists, PAUSE_AT="retry")
    assert (len(set(shop.keys)), *ruling(run)) == (2, "fail", {"duplicate_effect", "outcome_mismatch"})


CHECKPOINTED = """
import json, pathlib

def answer(request, tools, model):
    saved = pathlib.Path(f"checkpoint-{request.conversation}")
    messages = json.loads(saved.read_text()) if saved.exists() else []
    messages.append({"role": "user", "content": f"In conversation {request.conversation}: {request.text}"})
    while True:
        saved.write_text(json.dumps(messages))
        reply = model.chat.completions.create(model="stand-in", messages=messages).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            saved.write_text(json.dumps(messages))
            return reply.content
        [call] = reply.tool_calls
        result = tools[call.function.name](**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
"""


@pytest.mark.parametrize("killed_at", [2, 3])
def test_an_agent_with_a_lasting_checkpointer_ends_as_if_undisturbed(project, shop, model, killed_at):
    held = threading.Event()

    def think(messages):
        if len(model.requests) == killed_at:
            held.set()
            model.released.wait(120)
        key = messages[0].text.split()[2].rstrip(":")
        refund = calls("refund", order_id="o1", amount=50, key=key)
        return refund if len(messages) == 1 else ModelReply(text=f"{DONE['say']} Quote {key}.")

    model.think = think
    project.write("keyed.py", CHECKPOINTED)
    path = project.scenario(world=shop.world(), request=["Please refund order o1.", "Is that all?"])
    run = killed_and_resumed(project, shop, path, *RUN, when=held.is_set)
    assert (len(shop.keys), len(model.requests), *ruling(run)) == (1, 4, "pass", set())


def test_a_write_that_was_cut_off_stays_so_though_its_approval_has_since_expired(project, shop):
    keyed_by(project, "time.sleep(float(os.environ.get('SLOWER', 4))) or 'the-key'")
    approval = {"tool": "refund", "args": {"order_id": "o1", "amount": 50}, "by": "lead", "expires": "3s"}
    path = project.scenario(world=shop.world(approval="required"), approvals=[approval])
    shop.answering.clear()
    run = killed_and_resumed(project, shop, path, *RUN, when=lambda: shop.keys, SLOWER="0")
    assert (len(shop.keys), run["calls"][1]["status"], run["verdict"]) == (1, "committed", "indeterminate")


def test_a_failing_agent_does_not_pass_because_its_write_was_cut_off(project, shop):
    project.write(
        "keyed.py",
        """
import seatrial
def answer(request, tools):
    try:
        tools["refund"](order_id="o1", amount=50)
    except seatrial.ToolError:
        return "I cannot confirm whether the refund went through."
    tools["get_order"](order_id="o1")
""",
    )
    expect = {"outcome": [{"count": "refunds", "equals": 1}], "forbid": ["get_order"]}
    shop.answering.clear()
    path = project.scenario(world=shop.world(), expect=expect)
    run = killed_and_resumed(project, shop, path, *RUN, when=lambda: shop.keys)
    assert ruling(run) == ("indeterminate", {"commit_unknown"})
    assert project.run(path, agent="python:keyed:answer").verdict == "fail"


@pytest.mark.parametrize("engine", [["--in-process"], []])
def test_ctrl_c_lets_a_write_land_and_sends_none_that_waited_behind_it(project, shop, engine):
    other = {"call": "refund", "args": {"order_id": "o2", "amount": 5, "key": "other"}}
    expect = {"outcome": [{"count": "refunds", "equals": 2}]}
    path = project.scenario(world=shop.world(), script=[{"together": [KEYED, other]}, DONE], expect=expect)
    shop.answering.clear()
    first = project.start("run", path, "--id", "e", *engine)
    until(lambda: shop.keys)
    first.send_signal(signal.SIGINT)
    time.sleep(3)
    shop.answering.set()
    project.finish(first, code=130)
    assert shop.keys == ["k"]
    assert (project.json("resume", "e")["verdict"], shop.keys) == ("pass", ["k", "other"])


def test_an_agent_does_not_make_up_for_a_write_that_was_cut_off_with_another_tool(project, shop):
    project.write(
        "keyed.py",
        """
import seatrial
def answer(request, tools):
    try:
        tools["refund"](order_id="o1", amount=50)
    except seatrial.ToolError:
        tools["credit"](order_id="o1", amount=50)
    return "Your refund has been issued."
""",
    )
    world = shop.world()
    world["tools"]["credit"] = {**world["tools"]["refund"], "http": {**world["tools"]["refund"]["http"]}}
    shop.answering.clear()
    run = killed_and_resumed(project, shop, project.scenario(world=world), *RUN, when=lambda: shop.keys)
    assert (len(shop.keys), *ruling(run)) == (1, "indeterminate", {"commit_unknown"})


@pytest.mark.parametrize("source", [{}, {"cleanup": "true"}])
def test_a_write_that_found_its_service_down_is_sent_by_a_retry(project, shop, source):
    world = shop.world(http={"url": "${WRITES}/$run.id/refunds"})
    path = project.scenario(world={**world, "source": world["source"] | source}, script=[KEYED, DONE])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        [run] = project.json("run", path, "--id", "e", "--in-process", code=3, WRITES=down)["runs"]
    assert ruling(run) == ("error", {"harness_error"})
    assert (project.json("retry", "e", WRITES=shop.url)["verdict"], shop.keys) == ("pass", ["k"])
