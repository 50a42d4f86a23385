"""What shared workers gain, what a killed one costs, and what Temporal Cloud would bill for a run."""

import os
import re
import time
from collections import Counter
from unittest import mock

import httpx2
from harness import scripted_model
from measure import fresh_project, report, seatrial

from kit.project import LIVE, until
from seatrial.api.temporal.embedded import free_port
from seatrial.api.temporal.install import temporal_cli

SLOTS = 10
ACTION = re.compile(r'^action\{.*action_type="(\w+)".*namespace="default".*\} (\S+)$', re.MULTILINE)


def started_worker(project):
    worker = project.start("worker", "--slots", SLOTS)
    until(lambda: "Working" in worker.errors())
    return worker


def two_against_one():
    """A worker has 10 slots, and the model takes 1 s a turn. A short evaluation also shows what starting costs."""
    for runs in (60, 200):
        compare_workers(runs)


def compare_workers(runs):
    seconds = []
    for workers in (1, 2):
        with fresh_project() as project, scripted_model() as model, mock.patch.dict(os.environ, model.env):
            model.delay = 1
            for _ in range(workers):
                started_worker(project)
            project.cli(
                "run", "case.yaml", *LIVE, "--trials", runs, "--concurrency", 2 * SLOTS, "--id", "e", "--detach"
            )
            began = time.perf_counter()
            until(lambda: not project.store.unfinished(), 240)
            seconds.append(time.perf_counter() - began)
            assert project.store.counts("e") == {"pass": runs}
    one, two = seconds
    report(f"Two workers against one, {runs} runs", f"{two:.1f} s against {one:.1f} s", one / two, at_least=1.7)


def killed_worker():
    """The worker is killed as soon as its 8 runs have begun, so nearly the whole of their timeout is still to pass."""
    with fresh_project() as project, scripted_model() as model, mock.patch.dict(os.environ, model.env):
        model.hold_from = 1
        first = started_worker(project)
        project.cli("run", "case.yaml", *LIVE, "--trials", 8, "--concurrency", 8, "--detach")
        until(lambda: len(model.requests) == 8)
        started_worker(project)
        # The worker alone is killed, since it has started the Temporal server.
        first.kill()
        began = time.perf_counter()
        until(lambda: len(model.requests) == 16, 240)
        report("From a worker's SIGKILL until all its 8 runs move, s", "", time.perf_counter() - began, at_most=30)
        model.released.set()


def actions(seconds=30):
    """Reads the server's own count of actions, heartbeats among them, after a whole evaluation of one run."""
    port, metrics = free_port(), free_port()
    with fresh_project() as project, scripted_model() as model:
        options = ("--ip=127.0.0.1", f"--port={port}", f"--metrics-port={metrics}", "--headless")
        project.start("server", "start-dev", *options, command=temporal_cli())
        health = ("operator", "cluster", "health", f"--address=127.0.0.1:{port}")
        until(lambda: project.start(*health, command=temporal_cli()).wait() == 0)
        model.delay = seconds / 5
        with mock.patch.dict(os.environ, model.env | {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}"}):
            seatrial("run", "case.yaml", *LIVE)
        # The server publishes its counts once a second.
        time.sleep(2)
        counts = Counter()
        for kind, count in ACTION.findall(httpx2.get(f"http://127.0.0.1:{metrics}/metrics", trust_env=False).text):
            counts[kind] += int(count)
        assert counts, "the server has counted no action"
        figures = ", ".join(f"{count} {kind.partition('_')[2]}" for kind, count in counts.most_common())
        report(f"Temporal actions of a {seconds} s run", figures, counts.total(), at_most=15)
