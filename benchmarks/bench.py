"""`make bench`, or `make bench ONLY=peers,start`. It prints the rows of the tables in docs/performance.md."""

import compileall
import sys

import capacity
import gates
import harness
import own_agents
import production
import real_state
import rollouts
import sizes
import workers

from kit.project import ROOT

PARTS = {
    "agents": own_agents.pydantic_ai,
    "langgraph": own_agents.langgraph,
    "peers": harness.against_peers,
    "sweep": own_agents.sweep,
    "state": own_agents.large_state,
    "real-state": real_state.around_writes,
    "start": harness.cold_start,
    "scaling": harness.scaling,
    "audit": harness.audit,
    "redaction": sizes.redaction,
    "too-large": sizes.too_large,
    "live": harness.slow_model,
    "live-agent": own_agents.slow_model,
    "overhead": harness.call_overhead,
    "resume": harness.resume,
    "killed": workers.killed_worker,
    "workers": workers.two_against_one,
    "actions": workers.actions,
    "knee": capacity.knee,
    "stall": capacity.stall,
    "intake": rollouts.intake,
    "idle": rollouts.idle,
    "looks": rollouts.looks,
    "stage": rollouts.stage,
    "margin": rollouts.at_the_margin,
    "gates": gates.small_suite,
    "releases": gates.stored_baseline,
    "production": production.groups_and_signals,
    "policies": rollouts.policies,
}

if __name__ == "__main__":
    names = " ".join(sys.argv[1:]).replace(",", " ").split()
    if unknown := [name for name in names if name not in PARTS]:
        sys.exit(f"There is no part {unknown[0]}. The parts are {', '.join(PARTS)}.")
    for package in ROOT.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)
    for name in names or PARTS:
        PARTS[name]()
