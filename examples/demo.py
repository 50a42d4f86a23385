"""`make demo`: judge two agents, sweep one, and roll both out. It works in a folder of its own, offline."""

import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx2

SEATRIAL = str(Path(sys.executable).with_name("seatrial"))
ROLLOUT = """
id: {candidate}
control: {control}
candidate: {candidate}
admission: {{evaluation: {candidate}-smoke, profile: smoke.yaml}}
stages: [5, 25, 50, 100]
cooldown: 1s
router: {{flagd: {{file: flags.json, flag: agent}}}}
"""


def seatrial(line: str, *, exits: int = 0, quiet: bool = False) -> str:
    if not quiet:
        print(f"$ seatrial {line}", flush=True)
    done = subprocess.run([SEATRIAL, *line.split()], text=True, capture_output=quiet)
    if done.returncode != exits:
        sys.exit(f"That should have exited with {exits}, not {done.returncode}.\n{done.stderr or ''}")
    return done.stdout


def heading(text: str) -> None:
    print(f"\n── {text} {'─' * (96 - len(text))}\n", flush=True)


def roll_out(service: httpx2.Client, control: str, candidate: str) -> None:
    """Stands in for users: each conversation gets the verdict of one of its arm's runs on the release suite."""
    runs = {
        arm: service.get(f"/v1/evaluations/{name}").json()["runs"]
        for arm, name in (("control", "careful"), ("candidate", candidate))
    }
    seatrial(f"run support-desk --tag smoke --agent {candidate} --id {candidate}-smoke --in-process", quiet=True)
    Path(f"{candidate}.yaml").write_text(ROLLOUT.format(control=control, candidate=candidate))
    print(f"$ seatrial rollout start {candidate}.yaml --detach", flush=True)
    seatrial(f"rollout start {candidate}.yaml --detach", quiet=True)
    users, ids = random.Random(0), itertools.count()
    while True:
        # A batch begins before it is routed, so one that an old weight split does not count in the new stage.
        began = datetime.now(UTC).isoformat()
        if (status := service.get(f"/v1/rollouts/{candidate}").json())["state"] != "canary":
            break
        arms = users.choices(["candidate", "control"], [status["weight"], 100 - status["weight"]], k=400)
        outcomes = [
            {"id": next(ids), "arm": arm, "started_at": began, "success": users.choice(runs[arm])["verdict"] == "pass"}
            for arm in arms
        ]
        service.post(f"/v1/rollouts/{candidate}/outcomes", json=outcomes).raise_for_status()
        time.sleep(0.1)
    seatrial(f"rollout status {candidate} --wait", exits=int(candidate == "careless"))
    [shares] = json.loads(Path("flags.json").read_text())["flags"]["agent"]["targeting"].values()
    print("The flag file now gives", " and ".join(f"{version} {share}%" for version, share in shares) + ".")


def main() -> None:
    heading("A careful agent passes the support desk's release suite")
    seatrial("run support-desk --agent careful --id careful")
    heading("A careless one says that it is done when it is not")
    seatrial("run support-desk --agent careless --id careless", exits=1)
    heading("From the happy path alone, the sweep finds where it breaks")
    seatrial("run support-desk --tag double-charge --agent careless --sweep --id sweep", exits=1)

    Path("smoke.yaml").write_text("gates: [{metric: success_rate, at_least: 1}]")
    log = Path("serve.log")
    with log.open("w") as output, subprocess.Popen([SEATRIAL, "serve", "--port", "0"], stderr=output) as server:
        try:
            while not (found := re.search(r"Serving on (\S+)\n", log.read_text())):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            with httpx2.Client(base_url=found[1], trust_env=False, timeout=30) as service:
                heading("Both pass a smoke test. In a canary, the good one climbs to 100%")
                roll_out(service, control="current", candidate="careful")
                heading("and the bad one is rolled back")
                roll_out(service, control="careful", candidate="careless")
        finally:
            server.terminate()
    print("\nNext: .venv/bin/seatrial init my-project")


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith(("SEATRIAL_", "TEMPORAL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
