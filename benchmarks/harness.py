"""The harness's own cost."""

import json
import os
import statistics
import time
from unittest import mock

import httpx2
from measure import EXPECT, SCRIPT, fresh_project, peer, report, seatrial

from kit.model import ModelServer, Server, calls
from kit.project import DONE, KEYED, LIVE, READ, shop_world, until
from seatrial.agent.ports import ModelReply

RUNS = 1000


def against_peers():
    """Whole commands, start-up included."""
    with fresh_project():
        for name, options, target in (("inspect", [], 2), ("pydantic_evals", ["--in-process"], 3)):
            theirs, ours = peer(name, RUNS), seatrial("run", "case.yaml", "--trials", RUNS, *options)
            rates = f"{RUNS / ours.seconds:.1f} against {RUNS / theirs.seconds:.1f} runs/s"
            report(
                f"{'In process' if options else 'Durable'}, against {name}",
                rates,
                theirs.seconds / ours.seconds,
                at_least=target,
            )


def cold_start():
    with fresh_project():
        theirs = peer("inspect", 1, repeats=5).seconds
        for what, args, target in (
            ("One scenario, durable", ["run", "case.yaml"], 0.6),
            ("`--help`", ["--help"], 0.25),
            ("`check`", ["check", "case.yaml"], 0.25),
        ):
            ours = seatrial(*args, repeats=5).seconds
            report(
                f"{what}, against one Inspect sample",
                f"{ours:.2f} s against {theirs:.2f} s",
                ours / theirs,
                at_most=target,
            )


def tenfold(what, measure, small, *, memory=False):
    costs = []
    for size in (small, 10 * small):
        with fresh_project() as project:
            costs.append(measure(project, size))
    few, many = costs
    report(
        f"{small:,} to {10 * small:,} {what}: time",
        f"{few.seconds:.1f} s to {many.seconds:.1f} s",
        many.seconds / few.seconds,
        at_most=12,
    )
    if memory:
        report(
            "and memory",
            f"{few.megabytes:.0f} MB to {many.megabytes:.0f} MB",
            many.megabytes / few.megabytes,
            at_most=1.5,
        )


def scaling():
    """Steps and rows are run 50 times, or start-up would hide their growth."""

    def steps(project, n):
        reads = [{"call": "list_refunds", "args": {"order_id": f"o{i}"}} for i in range(n - 3)]
        return seatrial(
            "run", project.scenario(script=[READ, *reads, KEYED, DONE], expect=EXPECT), "--trials", 50, "--in-process"
        )

    def rows(project, n):
        orders = [{"id": f"o{i}", "tenant": "acme", "total": 50, "status": "paid"} for i in range(n)]
        world = shop_world(state={"orders": orders, "refunds": []})
        return seatrial(
            "run", project.scenario(script=SCRIPT, expect=EXPECT, world=world), "--trials", 50, "--in-process"
        )

    tenfold("steps", steps, 50)
    tenfold("rows", rows, 1000)
    tenfold("durable runs", lambda project, n: seatrial("run", "case.yaml", "--trials", n, "--json"), 1000, memory=True)


def audit():
    def transcripts(project, n):
        call = {"id": "1", "function": {"name": "get_order", "arguments": '{"order_id": "o1"}'}}
        messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": "1", "content": "{}"}, {"role": "assistant", "content": "Paid."}]
        return seatrial("audit", project.write("t.jsonl", f"{json.dumps({'messages': messages})}\n" * n), "--json")

    tenfold("audited transcripts", transcripts, 10_000, memory=True)


def scripted_model():
    model, steps = (
        ModelServer(),
        [*(calls(step["call"], **step["args"]) for step in SCRIPT[:-1]), ModelReply(text=DONE["say"])],
    )
    model.think = lambda messages: steps[sum(message.role == "tool" for message in messages)]
    return model


def slow_model():
    with fresh_project(), scripted_model() as model, mock.patch.dict(os.environ, model.env):
        model.delay = 1
        took = seatrial("run", "case.yaml", *LIVE, "--trials", 500, "--concurrency", 50).seconds
        report(
            "500 live runs of 1 s turns, 50 at once: share of the ideal",
            f"{took:.1f} s against 50 s",
            50 / took,
            at_least=0.9,
        )


def call_overhead():
    """An agent times its own calls. The proxy's share is what it adds to the same request sent directly."""
    times = {"tool": [], "proxy": [], "direct": []}

    def agent(request):
        turn = request.body
        with httpx2.Client(headers={"Authorization": f"Bearer {turn['run_token']}"}) as client:
            for i in range(45):
                prompt = {"model": "m", "messages": [{"role": "user", "content": str(i)}]}
                for name, url, body in (
                    ("tool", f"{turn['tools_url']}/list_refunds", {"order_id": str(i)}),
                    ("proxy", f"{turn['openai_base_url']}/chat/completions", prompt),
                    ("direct", f"{model.url}/v1/chat/completions", prompt),
                ):
                    began = time.perf_counter()
                    client.post(url, json=body).raise_for_status()
                    times[name].append(1000 * (time.perf_counter() - began))
        return "fine"

    with (
        fresh_project() as project,
        ModelServer() as model,
        Server(agent) as service,
        mock.patch.dict(os.environ, model.env),
    ):
        seatrial(
            "run",
            project.scenario(expect={"says": ["fine"]}),
            "--agent",
            service.url,
            "--trials",
            10,
            "--concurrency",
            1,
        )
    tool, proxy, direct = map(statistics.median, times.values())
    report("A tool call through the gateway, median ms", "the whole round trip", tool, at_most=10)
    report(
        "A model call through the proxy, median ms added",
        f"{proxy:.1f} against {direct:.1f} direct",
        proxy - direct,
        at_most=10,
    )


def resume():
    with fresh_project() as project, scripted_model() as model, mock.patch.dict(os.environ, model.env):
        model.hold_from = 20
        first = project.start("run", "case.yaml", *LIVE, "--trials", 8, "--id", "e")
        until(lambda: len(model.requests) == 27)
        project.kill(first)
        began, _ = time.perf_counter(), project.start("resume", "e")
        until(lambda: len(model.requests) == 35)
        report("From `resume` after SIGKILL until all 8 runs move, s", "", time.perf_counter() - began, at_most=15)
        model.released.set()
