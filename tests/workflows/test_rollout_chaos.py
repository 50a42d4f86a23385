"""Kills, cancels, terminations and bad input, in a seeded order. ROLLOUT_CHAOS_SEEDS=20 tries more orders."""

import os
import random
import time
from contextlib import suppress

import pytest

from kit.otlp import RULES, TRACED, agent_trace, export, new_trace, span
from kit.project import until
from kit.rollouts import VIOLATION, flag_weight, set_flag_weight, start
from kit.service import Served, traffic
from kit.temporal import Workflow, stop_temporal
from seatrial import BadInput
from seatrial.activities.rollout.safety import EVALUATING, NOT_EVALUATED_ALERT
from seatrial.api.rollout.status import rollout_status

SEEDS, STEPS = int(os.environ.get("ROLLOUT_CHAOS_SEEDS", 2)), 24


class Chaos:
    """One service and one open rollout. Each method named in `MOVES` is something that can befall them."""

    def __init__(self, project, seed):
        self.project, self.rng, self.started = project, random.Random(seed), 0
        self.served, self.temporal_is_up = Served(project), True
        self.begin()

    def begin(self):
        self.started += 1
        name, self.version = f"r{self.started}", f"v2.{self.started}"
        policy = {"id": name, "candidate": self.version, "stages": [25, 50, {"weight": 100, "approval": True}]}
        self.rollout, self.cancelled = start(self.project, **policy, **TRACED), False
        self.workflow = Workflow(self.project.store, self.rollout.workflow_id)

    def send(self, outcomes):
        return self.served.post(f"/v1/rollouts/{self.rollout.id}/outcomes", json=outcomes)

    def send_spans(self, spans):
        self.served.post("/v1/traces", json=export(spans, self.version)).raise_for_status()

    def good_traffic(self):
        self.send(traffic(self.rollout.fresh().state.live_weight)).raise_for_status()

    def bad_outcomes(self):
        flaws = [{"id": "\0"}, {"version": "?"}, {"started_at": "2001-01-01T00:00"}, {"cost": -1}, {"cost": 1e308}]
        for flaw in self.rng.sample(flaws, 3):
            assert self.send([outcome | flaw for outcome in traffic(50, 4)]).status_code in (200, 422)

    def bad_spans(self):
        self.send_spans(agent_trace("refund", attributes={self.rng.choice(["session.id", "tenant"]): "a\0b"}))
        self.send_spans([span(new_trace(), {"gen_ai.operation.name": "embeddings"}), span("\0", {})])
        self.send_spans(agent_trace(attributes={"gen_ai.output.messages": "[{"}, endTimeUnixNano="-1"))
        assert self.served.post("/v1/traces", content=self.rng.randbytes(40)).status_code in (200, 400)

    def kill_the_service(self):
        """Its Temporal server lives on."""
        self.served.process.kill()
        self.served.process.wait()
        self._serve_again()

    def kill_everything(self):
        self.project.kill(self.served.process)
        stop_temporal(self.project)
        self._serve_again()

    def _serve_again(self):
        self.rollout.mark_evaluated(time.time() - NOT_EVALUATED_ALERT - 1)
        assert (status := rollout_status(self.rollout.fresh())).alerts or not status.weight
        self.served, self.temporal_is_up = Served(self.project), True

    def kill_temporal(self):
        stop_temporal(self.project)
        self.temporal_is_up = False

    def terminate(self):
        self._once_it_runs(self.workflow.terminate)

    def cancel(self):
        self.cancelled = True
        self._once_it_runs(self.workflow.cancel)

    def _once_it_runs(self, act):
        def acted():
            with suppress(BadInput):
                act()
                return True
            return self.rollout.fresh().settled

        if self.temporal_is_up:
            until(acted)

    def lower_the_weight(self):
        # An edit by hand takes no lock, and could undo the rollback that a cancellation has under way.
        if not self.cancelled:
            set_flag_weight(self.project, flag_weight(self.project) // 2)

    def violation(self):
        labelled = traffic(100, 1)
        self.send(labelled)
        self.send([VIOLATION | self.rng.choice([{}, {"version": "?"}, {"id": labelled[0]["id"]}])]).raise_for_status()
        self._expect_no_traffic(seconds=60 if self.cancelled else 0)

    def violation_in_a_trace(self):
        self.send_spans(agent_trace("wipe", attributes=self.rng.choice([{}, {"session.id": "\0"}])))
        self.rng.choice([self.terminate, self.kill_temporal, self.kill_the_service])()
        # A trace that a killed process had claimed comes up again after half a minute.
        self._expect_no_traffic(seconds=120)

    def _expect_no_traffic(self, seconds):
        until(lambda: flag_weight(self.project) == 0, seconds)
        until(lambda: self.rollout.fresh().settled)
        assert self.rollout.fresh().state.ending == "rolled_back"

    def is_watched_or_alerts(self, since):
        """The workflow has looked since then, or the rollout says that it does not, or it has no traffic."""
        rollout = self.rollout.fresh()
        return rollout.watched > since or EVALUATING in rollout.state.troubles or rollout.settled


MOVES = [
    *[Chaos.good_traffic, Chaos.bad_outcomes, Chaos.bad_spans, Chaos.terminate] * 2,
    *(Chaos.kill_the_service, Chaos.kill_everything, Chaos.kill_temporal, Chaos.cancel, Chaos.lower_the_weight),
    *(Chaos.violation, Chaos.violation, Chaos.violation_in_a_trace),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_violating_candidate_keeps_traffic_and_no_unwatched_one_lacks_an_alert(project, seed):
    project.write("rules.yaml", RULES)
    chaos, done = Chaos(project, seed), []
    moves = [*MOVES, *chaos.rng.choices(MOVES, k=STEPS - len(MOVES))]
    chaos.rng.shuffle(moves)
    try:
        for move in moves:
            done.append(move.__name__)
            move(chaos)
            if chaos.rng.random() < 0.4 or move is moves[-1]:
                since = time.time()
                chaos.send([{"id": f"nudge-{len(done)}", "arm": "control", "success": True}])
                until(lambda since=since: chaos.is_watched_or_alerts(since), 120)
            if chaos.rollout.fresh().state.ending:
                until(lambda: chaos.rollout.fresh().settled)
                assert flag_weight(project) == 0
                chaos.begin()
    except AssertionError as error:
        status = rollout_status(chaos.rollout.fresh())
        raise AssertionError(f"after {done}\n{status}\n{chaos.served.process.errors()}") from error
