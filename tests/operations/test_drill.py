"""Three workers on PostgreSQL, through an evaluation and a rollout, while everything is killed, frozen and restarted.

`make drill` runs 2,000 runs. `make test-drill` is the short form.
"""

import itertools
from contextlib import suppress

import pytest
from sqlalchemy.exc import OperationalError

import seatrial
from kit.cluster import WHOLE, Cluster
from kit.postgres import Postgres
from kit.project import until
from kit.service import QUICK, traffic
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.rollout import intake
from seatrial.evidence.outcomes import Outcome
from seatrial.evidence.store.integrity import find_tampering

pytestmark = pytest.mark.drill

TRIALS = (2000 if WHOLE else 320) // 16
"""The suite has 16 scenarios."""


def judged(evaluation):
    return [(run.scenario, run.trial, run.verdict, run.findings, run.calls) for run in evaluation.runs()]


def test_nothing_is_lost_or_doubled_and_the_verdicts_are_those_of_a_calm_run(project, monkeypatch):
    calm = judged(project.run("support-desk", agent="careless", trials=TRIALS))
    with Postgres() as database:
        cluster = Cluster(project, database, monkeypatch, workers=3)
        project.cli("rollout", "start", project.write("rollout.yaml", QUICK), "--detach")
        project.cli(
            "run",
            "support-desk",
            "--agent",
            "careless",
            "--trials",
            TRIALS,
            "--concurrency",
            6,
            "--id",
            "e",
            "--detach",
        )

        store, fed, struck = project.store, set(), 0
        troubles = itertools.cycle(
            [
                cluster.kill_a_worker,
                cluster.restart_the_database,
                cluster.freeze_a_worker,
                cluster.restart_temporal,
                cluster.stop_a_worker_gracefully,
            ]
        )
        rounds = 5 if len(calm) < 1000 else 15

        def over():
            nonlocal struck
            with suppress(OperationalError):
                rollout, judged_so_far = StoredRollout.get(store, "r"), len(calm) - store.counts("e")[None]
                if rollout.state.since and (weight := rollout.state.routed) not in fed and struck >= len(fed):
                    intake.take_outcomes(rollout, [Outcome(**each) for each in traffic(weight)])
                    fed.add(weight)
                if struck < rounds and judged_so_far > struck * len(calm) / (2 * rounds):
                    print(f"{judged_so_far} runs judged: {(trouble := next(troubles)).__name__}")
                    trouble()
                    struck += 1
                return struck == rounds and rollout.settled and store.evaluation("e").finished

        until(over, 1500)
        assert judged(seatrial.evaluation("e")) == calm
        assert list(find_tampering(store, "e")) == []
        log = StoredRollout.get(store, "r").log().values()
        # A rollout that is still open when Temporal restarts rightly alerts, and then recovers.
        log = [entry for entry in log if "Temporal does not answer" not in entry.reason]
        assert [(entry.what, entry.weight) for entry in log if entry.what != "look"] == [
            ("started", 0),
            ("advanced", 25),
            ("advanced", 50),
            ("advanced", 100),
            ("promoted", 100),
        ]
        print(f"{sum(run.epoch > 1 for run in store.runs('e'))} of {len(calm)} runs were taken up more than once")
        store.engine.dispose()
