"""Time whole commands, each from a cold process in a project of its own, and report against targets."""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from kit.project import COMMAND, DONE, KEYED, ONE_REFUND, READ, ROOT, Project

PEERS = os.environ.get("PEERS_PYTHON", ROOT / ".venv-peers/bin/python")
LOOK = {"call": "list_refunds", "args": {"order_id": "o1"}}
SCRIPT = [READ, LOOK, KEYED, LOOK, DONE]
EXPECT = {**ONE_REFUND, "evidence": [{"tool": "get_order", "before": "refund"}], "forbid": ["cancel_order"]}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


@contextlib.contextmanager
def fresh_project():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.closing(Project(Path(folder))) as project,
    ):
        project.scenario(script=SCRIPT, expect=EXPECT)
        yield project


def timed(*command, repeats=1, codes=(0,)) -> Cost:
    """The median. Memory is the peak of the command's own process."""
    costs = []
    for _ in range(repeats):
        began, peak = time.perf_counter(), 0
        with tempfile.TemporaryFile("w+") as errors:
            process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors)
            while process.poll() is None:
                with contextlib.suppress(OSError, IndexError):
                    peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
                time.sleep(0.01)
            errors.seek(0)
            if process.returncode not in codes:
                sys.exit(f"{command} exited with {process.returncode}:\n{errors.read()}")
        costs.append(Cost(time.perf_counter() - began, peak / 1024))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def seatrial(*args, repeats=1) -> Cost:
    return timed(COMMAND, *args, repeats=repeats)


@functools.cache
def peer(name, runs, repeats=1) -> Cost:
    # Inspect writes its log into the working directory.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return timed(PEERS, ROOT / f"benchmarks/peers/with_{name}.py", runs, repeats=repeats)


def report(what, figures, value, *, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(
        f"| {what} | {figures} | {value:,.{3 if value < 1000 else 6}g} | {target} | {'met' if met else 'MISSED'} |",
        flush=True,
    )
