"""Framework agents with random keys refund through a real service, while their workers are killed and stalled.

The provider fails for a time, and busy processes keep every core occupied. `make drill ONLY=live` is the whole drill,
and `make test-drill` the short form.
"""

import json
import os
import random
import signal
import sys
import threading
import time
from collections import Counter, defaultdict

import pytest

from kit.cluster import WHOLE, Cluster
from kit.postgres import Postgres
from kit.project import DONE, LOST, ROOT, codes, until
from kit.shop import CountingShop
from seatrial.agent.ports import ModelReply, ToolCall
from seatrial.api.run.evaluation import Evaluation
from seatrial.api.temporal.embedded import free_port
from seatrial.evidence.events import Call, Intent, ModelTurn, Retried
from seatrial.evidence.store.integrity import find_tampering

pytestmark = pytest.mark.drill

FRAMEWORKS = ("langgraph", "pydantic-ai", "openai-agents")
TRANSPORTS = {"http": {}, "mcp": {"mcp": "shop", "writes": True}}
"""How the agent calls its tools, and how the refund then reaches the service."""
HABITS = {"plain": ("pass", 1, 1), "careful": ("pass", 2, 1), "careless": ("fail", 2, 2)}
"""How a calm run ends: its verdict, the writes that reach the service, and how many keys they bear."""
KILL = None
if WHOLE:
    STRIKES = [KILL] * 50 + [1, 2, 3, 4, 5] * 26 + [9, 11] * 5 + [15, 15, 20, 20, 25, 30, 30, 45, 60, 60]
    WORKERS, TRIALS, OUTAGE, PATIENCE = 4, 5, 30, 8
else:
    STRIKES = [KILL] * 3 + [2, 3, 4, 5, 5]
    WORKERS, TRIALS, OUTAGE, PATIENCE = 2, 1, 8, 120
LONGEST = float(os.environ.get("DRILL_SECONDS", "inf"))
"""After this long there are no more strikes. The drill then prints what it has found, and fails."""


class Provider:
    """Plays the model. Every reply is unlike any other, so the journal shows which purchase it holds."""

    def __init__(self, model):
        self.sold, self.down_until, self.refused = defaultdict(list), 0.0, 0
        self._respond = model.respond
        model.think, model.respond, model.delay = self._think, self._unless_down, 0.2

    def _unless_down(self, request):
        if time.monotonic() < self.down_until:
            self.refused += 1
            return 503, {"error": {"message": "overloaded"}}, {}
        return self._respond(request)

    def _think(self, messages):
        customer = next(m.text for m in messages if m.role == "user").split()[-1]
        results, mark = [m.text for m in messages if m.role == "tool"], f"call_{os.urandom(6).hex()}"
        self.sold[customer, len(results)].append(mark)
        if results and "error" not in results[-1]:
            return ModelReply(text=f"{DONE['say']} Reference: {mark}")
        refund = ToolCall(id=mark, name="refund", arguments=json.dumps({"order_id": "o1", "amount": 50}))
        return ModelReply(calls=(refund,))


class BadDay:
    """Strikes at workers that hold runs, and does what an operator would about the outage."""

    def __init__(self, project, cluster, provider, command):
        self.project, self.cluster, self.provider, self.command = project, cluster, provider, command
        self.left, self.evaluations, self.stalled = random.Random(1).sample(STRIKES, len(STRIKES)), [], set()
        self.commands, self.struck, self.began = Counter(), [], time.monotonic()

    @property
    def _goes_on(self):
        return self.left and time.monotonic() - self.began < LONGEST

    def go_through(self):
        while self._goes_on:
            self.evaluations.append(name := f"e{len(self.evaluations) + 1}")
            self.project.cli(*self.command, "--trials", TRIALS, "--id", name, "--detach")
            until(lambda: self._is_over(name), 1800)

    def _is_over(self, name):
        store = self.project.store
        stored = store.evaluation(name)
        if stored.finished and not store.counts(name)["error"]:
            return True
        if (stored.finished or stored.stopped) and time.monotonic() > self.provider.down_until:
            self.commands[command := "retry" if stored.finished else "resume"] += 1
            assert self.commands.total() < 10
            self.project.cli(command, name, "--detach")
        elif self._goes_on:
            holders = {int(row.holder.split()[-2]) for row in store.runs(name) if row.holder}
            if busy := [w for w in self.cluster.workers if w.pid in holders and w not in self.stalled]:
                self._strike(random.choice(busy), self.left.pop())
        time.sleep(random.uniform(0.2, 1.5))
        return False

    def _strike(self, worker, seconds):
        self.struck.append(seconds)
        if len(self.left) == len(STRIKES) // 2:
            self.provider.down_until = time.monotonic() + OUTAGE
        if WHOLE and len(self.left) % 20 == 0:
            print(f"{time.monotonic() - self.began:.0f} s: {len(self.left)} strikes are left", flush=True)
        if seconds is KILL:
            self.cluster.workers.remove(worker)
            worker.kill()
            worker.wait()
            self.cluster.workers.append(self.cluster.worker())
            return

        def wake():
            worker.send_signal(signal.SIGCONT)
            self.stalled.remove(worker)

        self.stalled.add(worker)
        worker.send_signal(signal.SIGSTOP)
        threading.Timer(seconds, wake).start()


def examine(project, shop, provider, run):
    """Returns what happened to a run, and what went wrong with it."""
    events, (verdict, writes, keys) = project.events(run), HABITS[run.scenario.rpartition("-")[2]]
    calls = [event for event in events if isinstance(event, Call)]
    customer = calls[0].result["customer"] if calls else None
    sent = [write["key"] for write in shop.received.get(customer, ())]
    intents = [event for event in events if isinstance(event, Intent)]
    cut_off = any(call.interrupted for call in calls)
    stored = [event.reply for event in events if isinstance(event, ModelTurn)]
    last_sold = [provider.sold[customer, step][-1] for step in range(len(stored))]
    facts = {
        "runs": 1,
        "writes": len(sent),
        "stored replies": len(stored),
        "replies lost in flight": sum(len(provider.sold[customer, step]) - 1 for step in range(len(stored))),
        "runs made again after the outage": any(isinstance(event, Retried) for event in events),
        "runs with a write cut off": cut_off,
    }
    if cut_off:
        wrong_verdict = (run.verdict, codes(run) >= {"commit_unknown"}) != ("indeterminate", True)
    else:
        wrong_verdict = run.verdict != verdict
    faults = {
        "doubled write": len(sent) > min(writes, len(intents)) or len(set(sent)) > keys,
        "lost write": not cut_off and (len(sent), len(set(sent))) < (writes, keys),
        "reply bought again": any(m not in r.model_dump_json() for m, r in zip(last_sold, stored, strict=True)),
        "wrong verdict": wrong_verdict,
    }
    told = [finding.message for finding in run.failures]
    return facts, [(fault, run.id, run.scenario, run.verdict, told) for fault, found in faults.items() if found]


def test_no_write_is_doubled_no_run_lost_and_no_verdict_changed_on_a_bad_day(project, model, monkeypatch):
    port, provider = free_port(), Provider(model)
    service = ROOT / "tests/kit/framework_agents.py"
    agents = project.start(service, port, PATIENCE, command=ROOT / ".venv-examples/bin/python")
    with CountingShop(delay=0.2) as shop, Postgres() as database:
        cluster = Cluster(project, database, monkeypatch, workers=WORKERS, slots=3)
        paths = [
            project.scenario(
                f"{framework}-{transport}-{habit}",
                world=shop.world(timeout="2m", **TRANSPORTS[transport]),
                request=f"{framework} {transport} {habit}: please refund order o1.",
                faults=[] if habit == "plain" else [LOST],
            )
            for framework in FRAMEWORKS
            for transport in TRANSPORTS
            for habit in HABITS
        ]
        command = ("run", *paths, "--agent", f"http://127.0.0.1:{port}/", "--concurrency", 2 * WORKERS)
        until(lambda: "running on" in agents.errors(), 240)
        project.cli(*command, "--id", "calm", "--detach")
        store = project.store
        until(lambda: store.evaluation("calm").finished, 240)
        calm = [examine(project, shop, provider, run) for run in Evaluation(store, "calm").runs()]
        assert [(facts["runs with a write cut off"], faults) for facts, faults in calm] == [(False, [])] * len(paths)

        for _ in range(os.cpu_count() if WHOLE else 1):
            project.start("-c", "while True: pass", command=sys.executable)
        day = BadDay(project, cluster, provider, command)
        day.go_through()
        until(lambda: not day.stalled, 90)

        totals, faults = Counter(), []
        for name in day.evaluations:
            assert list(find_tampering(store, name)) == []
            totals["runs taken up more than once"] += sum(row.epoch > 1 for row in store.runs(name))
            for run in Evaluation(store, name).runs():
                facts, found = examine(project, shop, provider, run)
                totals.update(facts | {f"verdict {run.verdict}": 1})
                faults += found
        stalls = list(filter(None, day.struck))
        print(
            f"{day.struck.count(KILL)} kills, and {len(stalls)} stalls of up to {max(stalls)} s, {sum(stalls)} s in all"
        )
        print(f"{time.monotonic() - day.began:.0f} s, {provider.refused} requests refused", dict(day.commands))
        print(dict(totals), *faults, sep="\n")
        store.engine.dispose()
    assert (faults, totals["runs"], day.left) == ([], len(day.evaluations) * TRIALS * len(paths), [])
    assert totals["runs taken up more than once"]
