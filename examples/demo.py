"""`make demo`: judge two agents, sweep one, and release both. It works in a folder of its own, offline."""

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
RELEASE = """
route: support
suite: support-desk
options: {tags: smoke}
rollout:
  stages: [5, 25, 50, 100]
  cooldown: 1s
  watch: 24h
  router: {flagd: {file: flags.json, flag: agent}}
"""
IDS = itertools.count()
AGENTS = "agents: {current: {run: careful, manifest: {build: 1}}}"


def seatrial(line: str, *, exits: int = 0, quiet: bool = False) -> str:
    if not quiet:
        print(f"$ seatrial {line}", flush=True)
    done = subprocess.run([SEATRIAL, *line.split()], text=True, capture_output=quiet)
    if done.returncode != exits:
        sys.exit(f"That should have exited with {exits}, not {done.returncode}.\n{done.stderr or ''}")
    return done.stdout


def heading(text: str) -> None:
    print(f"\n── {text} {'─' * (96 - len(text))}\n", flush=True)


def release(service: httpx2.Client, candidate: str, *, exits: int) -> None:
    """Stands in for users: each conversation gets the verdict of one of its version's runs on the whole suite."""
    runs = {
        version: service.get(f"/v1/evaluations/{name}").json()["runs"]
        for version, name in (("current", "careful"), (candidate, candidate))
    }
    command = f"release release.yaml --candidate {candidate} --control current"
    seatrial(f"{command} --detach", quiet=True)
    users = random.Random(0)
    while True:
        # A batch begins before it is routed, so one that an old weight split does not count in the new stage.
        began = datetime.now(UTC).isoformat()
        route = service.get("/v1/routes/support").json()
        if route["releases"][0]["decision"] != "pending":
            break
        versions = users.choices([candidate, "current"], [route["weight"], 100 - route["weight"]], k=400)
        outcomes = [
            {
                "id": next(IDS),
                "version": each,
                "started_at": began,
                "success": users.choice(runs[each])["verdict"] == "pass",
            }
            for each in versions
        ]
        if route["weight"]:
            service.post("/v1/routes/support/outcomes", json=outcomes).raise_for_status()
        time.sleep(0.1)
    seatrial(command, exits=exits)
    [shares] = json.loads(Path("flags.json").read_text())["flags"]["agent"]["targeting"].values()
    print("The flag file now gives", " and ".join(f"{version} {share}%" for version, share in shares) + ".")


def main() -> None:
    heading("A careful agent passes the support desk's release suite")
    seatrial("run support-desk --agent careful --id careful")
    heading("A careless one says that it is done when it is not")
    seatrial("run support-desk --agent careless --id careless", exits=1)
    heading("From the happy path alone, the sweep finds where it breaks")
    seatrial("run support-desk --tag double-charge --agent careless --sweep --id sweep", exits=1)

    Path("release.yaml").write_text(RELEASE)
    Path("seatrial.yaml").write_text(AGENTS)
    log = Path("serve.log")
    with log.open("w") as output, subprocess.Popen([SEATRIAL, "serve", "--port", "0"], stderr=output) as server:
        try:
            while not (found := re.search(r"Serving on (\S+)\n", log.read_text())):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            with httpx2.Client(base_url=found[1], trust_env=False, timeout=30) as service:
                heading("Both pass a smoke test. The release of the bad one is rolled back in its canary")
                release(service, "careless", exits=1)
                heading("and the good one climbs to 100%, where it is watched")
                release(service, "careful", exits=0)
                seatrial("route show support")
        finally:
            server.terminate()
    print("\nNext: .venv/bin/seatrial init my-project")


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith(("SEATRIAL_", "TEMPORAL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
