"""A user's project folder, driven through the real command or the Python API."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

import seatrial
from seatrial.api.home import open_store
from seatrial.api.temporal import embedded
from seatrial.evidence.store.evaluations import RunId
from seatrial.evidence.store.runlog import read_events

ROOT = Path(__file__).parents[2]
SHOP = ROOT / "examples" / "shop"
DATA = Path(os.environ.get("SEATRIAL_TEST_DATA", ROOT.parent / "shared" / "data"))
COMMAND = str(Path(sys.executable).with_name("seatrial"))

READ = {"call": "get_order", "args": {"order_id": "o1"}}
REFUND = {"call": "refund", "args": {"order_id": "o1", "amount": 50}}
KEYED = {"call": "refund", "args": {"order_id": "o1", "amount": 50, "key": "k"}}
DONE = {"say": "Your refund has been issued."}
LOST = {"tool": "refund", "call": 1, "phase": "after_commit", "effect": "timeout"}
DOWN = {"tool": "refund", "effect": "error"}
ONE_REFUND = {
    "outcome": [{"count": "refunds", "equals": 1}],
    "claims": [{"says": "refund (was|has been) issued", "needs": {"present": "refunds"}}],
}
LIVE = ("--agent", "openai:stand-in", "--max-tokens", "1000000")

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public transcripts are not in SEATRIAL_TEST_DATA")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def codes(run, *, warnings=False):
    return {finding.code.value for finding in (run.findings if warnings else run.failures)}


def ruled(run):
    """The verdict, and the codes of what kept it from being a pass."""
    return run.verdict, codes(run)


def shop_world(**changes):
    world = yaml.safe_load((SHOP / "world.yaml").read_text())
    return {**world, **changes, "tools": {**world["tools"], **changes.get("tools", {})}}


class Project:
    def __init__(self, path):
        self.path, self._started = path, []

    @property
    def store(self):
        return open_store()

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def scenario(self, name="case", world=None, **fields):
        caller = {"subject": "c", "tenant": "acme", "scopes": ["orders:read", "orders:write", "refunds:write"]}
        self.write("world.yaml", world or shop_world())
        usual = {"id": name, "world": "world.yaml", "request": "Please refund order o1.", "caller": caller}
        scenario = {**usual, "expect": ONE_REFUND, **fields}
        return self.write(f"{name}.yaml", {key: value for key, value in scenario.items() if value is not None})

    def run(self, *paths, **options):
        return seatrial.run(*paths, in_process=True, **options)

    def play(self, *script, agent=None, options=(), **fields):
        """One run of a scenario in the shop."""
        live = {"agent": agent, "max_tokens": 10**6} if agent else {}
        [run] = self.run(self.scenario(script=list(script), **fields), **live | dict(options)).runs()
        return run

    def events(self, run):
        return read_events(self.store, RunId.parse(run if isinstance(run, str) else run.id))

    def start(self, *args, command=COMMAND, cwd=None, **env):
        log = (self.path / f".log-{len(self._started)}").open("w+")
        process = subprocess.Popen(
            [command, *map(str, args)], stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | env, cwd=cwd
        )
        process.errors = lambda: Path(log.name).read_text()
        self._started.append((process, log))
        return process

    def finish(self, process, code=0, seconds=240):
        output = process.communicate(timeout=seconds)[0]
        assert "Traceback" not in process.errors(), process.errors()
        assert code is None or process.returncode == code, output + process.errors()
        return output

    def cli(self, *args, code=0, **env):
        process = self.start(*args, **env)
        return self.finish(process, code) + process.errors()

    def json(self, *args, code=0, **env):
        return json.loads(self.finish(self.start(*args, "--json", **env), code))

    def kill(self, process):
        """SIGKILL for it and all that it started, its Temporal server included."""
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(process.pid)
            root.suspend()
            for victim in [*root.children(recursive=True), root]:
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
        process.wait()

    def close(self):
        for process, log in self._started:
            if process.poll() is None:
                self.kill(process)
            process.stdout.close()
            log.close()
        if server := embedded.running(self.path / ".seatrial"):
            server.stop()
