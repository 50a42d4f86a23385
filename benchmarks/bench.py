"""`make bench`, or `make bench ONLY="peers start"`. It prints the rows of the tables in docs/performance.md."""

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

from kit.project import ROOT

PARTS = {
    "agents": own_agents.frameworks,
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
    for package in ROOT.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
