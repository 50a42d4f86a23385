"""What a user's own agent, tools and data cost."""

import json
import os
import shutil
from unittest import mock

from harness import scripted_model
from measure import SCRIPT, fresh_project, peer, report, seatrial, timed

from kit.model import ModelServer, calls
from kit.project import DONE, LIVE, ROOT
from seatrial.agent.ports import ModelReply

WITH_FRAMEWORKS = ROOT / ".venv-examples/bin/seatrial"
PEER_RUNS = 1000
SCENARIOS = 114
TOOLS = """
def get_order(state, order_id: str) -> dict:
    return next(order for order in state["orders"] if order["id"] == order_id)

def find_customer(state, email: str) -> dict:
    return next(customer for customer in state["customers"] if customer["email"] == email)

def cancel_order(state, order_id: str) -> dict:
    (order := get_order(state, order_id))["status"] = "cancelled"
    return order
"""


def with_agents(project):
    shutil.copytree(ROOT / "benchmarks/agents", project.path, dirs_exist_ok=True)
    shutil.copy(ROOT / "benchmarks/peers/shop.py", project.path)


def rate_of(name, runs):
    """Times a whole durable command."""
    with fresh_project() as project:
        with_agents(project)
        agent = f"python:with_{name}:answer"
        return runs / timed(WITH_FRAMEWORKS, "run", "case.yaml", "--agent", agent, "--trials", runs).seconds


def pydantic_ai(runs=500):
    rate = rate_of("pydantic_ai", runs)
    for name, what in (("inspect", "Inspect"), ("inspect_bridge", "itself under Inspect's bridge")):
        theirs = runs / peer(name, runs).seconds
        report(f"Pydantic AI, against {what}", f"{rate:.1f} against {theirs:.1f} runs/s", rate / theirs, at_least=1)


def langgraph(runs=100):
    rate, theirs = rate_of("langgraph", runs), PEER_RUNS / peer("inspect", PEER_RUNS).seconds
    report("LangGraph, against Inspect", f"{rate:.1f} against {theirs:.1f} runs/s", rate / theirs, at_least=1)


def slow_model(runs=500):
    with fresh_project() as project, scripted_model() as model, mock.patch.dict(os.environ, model.env):
        with_agents(project)
        model.delay, ideal = 1, 5 * runs / 50
        agent = "python:with_openai:answer"
        took = seatrial("run", "case.yaml", "--agent", agent, "--trials", runs, "--concurrency", 50).seconds
        what = f"{runs} runs of a `python:` agent, 1 s turns, 50 at once: share of the ideal"
        report(what, f"{took:.1f} s against {ideal:g} s", ideal / took, at_least=0.85)


def sweep():
    """The model tries each call twice. Every stored turn is one that a sweep would buy if each case started afresh."""
    steps = [*SCRIPT[:-1], SCRIPT[0]]

    def think(messages):
        failed = [message.text.startswith('{"error"') for message in messages if message.role == "tool"]
        if failed[-2:] == [True, True]:
            return ModelReply(text="I could not finish, and cannot confirm whether the refund went through.")
        done = failed.count(False)
        return calls(steps[done]["call"], **steps[done]["args"]) if done < len(steps) else ModelReply(text=DONE["say"])

    with fresh_project() as project, ModelServer() as model, mock.patch.dict(os.environ, model.env):
        model.think = think
        runs = project.json("run", "case.yaml", *LIVE[:-1], 10**8, "--sweep", code=None)["runs"]
        turns = sum(event.kind == "model" for run in runs for event in project.events(run["id"]))
        figures = f"{len(model.requests)} of {turns} turns in {len(runs)} runs"
        report("A sweep of a five-call run: model requests", figures, len(model.requests), at_most=160)


def write_shop(project, orders):
    items = [
        {"sku": f"sku-{n}", "name": "A thing that is sold", "price": 10 + n, "options": {"size": "M"}} for n in range(8)
    ]
    address = {"street": "1 Elm St", "city": "Austin", "state": "TX", "zip": "78701"}
    state = {
        "orders": [{"id": f"o{n}", "status": "paid", "address": address, "items": items} for n in range(orders)],
        "customers": [{"id": f"c{n}", "email": f"c{n}@example.com", "address": address} for n in range(orders)],
    }
    project.write("state.json", json.dumps(state))
    project.write("shop_tools.py", TOOLS)
    tools = {
        name: {"python": f"shop_tools:{name}", "public": True, "writes": name == "cancel_order"}
        for name in ("get_order", "find_customer", "cancel_order")
    }
    project.write("large/world.yaml", {"name": "large", "state": "../state.json", "tools": tools})
    shutil.move("shop_tools.py", "large")
    for n in range(SCENARIOS):
        order = {"order_id": f"o{(row := n * orders // SCENARIOS)}"}
        script = [{"call": "find_customer", "args": {"email": f"c{row}@example.com"}}]
        script += [{"call": name, "args": order} for name in ("get_order", "cancel_order", "get_order")]
        outcome = [{"count": "orders", "where": {"status": "cancelled"}, "equals": 1}, {"unchanged": "customers"}]
        scenario = {"id": f"s{n}", "world": "world.yaml", "request": "Cancel my order.", "expect": {"outcome": outcome}}
        project.write(f"large/s{n}.yaml", scenario | {"script": [*script, {"say": "Your order has been cancelled."}]})


def large_state():
    commands = {
        "scripted runs": ["run", "large", "--in-process"],
        "`check`": ["check", "large"],
        "three by `--tag`": ["run", "large", "--in-process", "--tag", "s[123]"],
    }
    times = []
    for orders in (34, 3400):
        with fresh_project() as project:
            write_shop(project, orders)
            times.append({what: seatrial(*command, repeats=3).seconds for what, command in commands.items()})
    for what in commands:
        small, large = (each[what] for each in times)
        figures = f"{large:.1f} s against {small:.1f} s"
        report(f"{SCENARIOS} scenarios, 3 MB against 30 KB: {what}", figures, large / small, at_most=2)
