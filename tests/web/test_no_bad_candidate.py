"""Whatever is done to rollouts, a version with a violation has no traffic unless an operator has allowed it.

And a rollout's status has the weight that the router holds, or says that it may not.
"""

import itertools
import json
import time
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from openfeature.contrib.tools.flagd.core import FlagdCore
from openfeature.evaluation_context import EvaluationContext
from sqlalchemy import delete

from kit.otlp import RULES, TRACED, agent_trace, export, judge_after
from kit.outages import database_failing
from kit.rollouts import VIOLATION, look, start
from kit.service import traffic
from kit.teams import Team, bearer, client
from seatrial import BadInput
from seatrial.activities.rollout import outage, stored
from seatrial.activities.rollout.sources import intake, traces
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.rollout.flags import served_flags
from seatrial.api.rollout.standing import HAS_ENDED, UNWATCHED
from seatrial.api.rollout.status import rollout_status
from seatrial.evidence.store import tables
from seatrial.gateway.routers.flagd import Flagd

ROUTERS = {"flagd": {"flagd": {"file": "flags.json", "flag": "agent"}}, "ofrep": {"ofrep": {"flag": "agent"}}}
STAGES = [[100], [50, 100], [{"weight": 50, "approval": True}]]
VERSIONS = st.sampled_from(["v2", "v3"])
ROLES = st.sampled_from(["pipeline", "operator"])
TROUBLES = st.sampled_from([None, None, "full", "down"])
KEPT = ("keys", "documents", "tokens", "health", "actions", "action_chains")


class Rollouts(RuleBasedStateMachine):
    """The model knows only which versions have had a violation, and which version has been promoted."""

    def __init__(self, project, http, tokens, clock):
        super().__init__()
        self.project, self.store, self.http, self.tokens, self.clock = project, project.store, http, tokens, clock
        self.unsafe, self.live, self.ids = set(), "v1", itertools.count()
        self.latest = self.router = None
        with self.store.engine.begin() as db:
            for table in tables.metadata.sorted_tables:
                if table.name not in KEPT:
                    db.execute(delete(table))
        (project.path / "flags.json").unlink(missing_ok=True)
        outage.unsaved(self.store).clear()
        stored._last_read(self.store).clear()

    def post(self, path, body, role):
        return self.http.post(path, json=body, headers=bearer(self.tokens[role]))

    @initialize(router=st.sampled_from(list(ROUTERS)), stages=st.sampled_from(STAGES))
    def begin(self, router, stages):
        self.router = router
        self.start("r", "v2", "live", stages, "pipeline")

    @rule(
        name=st.sampled_from(["r", "s", "t"]),
        candidate=VERSIONS,
        control=st.sampled_from(["live", "live", "v1", "v2"]),
        stages=st.sampled_from(STAGES),
        role=ROLES,
    )
    def start(self, name, candidate, control, stages, role):
        versions = {"candidate": candidate, "control": self.live if control == "live" else control}
        policy = {
            "id": name,
            "stages": stages,
            "router": ROUTERS[self.router],
            "slice": {"tenants": ["acme"]} if name == "t" else {},
        }
        with suppress(BadInput):
            self.latest = start(self.project, True, role == "operator", **versions, **policy, **TRACED)

    @rule(trouble=TROUBLES)
    def report_a_violation(self, trouble):
        self.bad_news(trouble, f"/v1/rollouts/{self.latest.id}/outcomes", [VIOLATION | {"id": next(self.ids)}])

    @rule(trouble=TROUBLES, tenant=st.sampled_from(["acme", "globex"]))
    def trace_a_violation(self, trouble, tenant):
        rollout = self.latest.fresh()
        if not rollout.settled or (not trouble and time.time() < rollout.state.ended + 60):
            spans = agent_trace("wipe", attributes={"tenant": tenant})
            self.bad_news(trouble, "/v1/traces", export(spans, self.latest.policy.candidate))

    def bad_news(self, trouble, path, body):
        self.unsafe.add(self.latest.policy.candidate)
        with database_failing(self.store, trouble):
            assert self.post(path, body, "outcomes").status_code == (503 if trouble else 200)
            if trouble:
                self.check_traffic()
            if trouble == "full":
                self.check_status()
        if path == "/v1/traces":
            judge_after(self.latest)
        intake.catch_up(self.store)

    @rule()
    def send_evidence_that_is_ignored(self):
        self.post(f"/v1/rollouts/{self.latest.id}/outcomes", [traffic(100, 1)[0] | {"version": "v0"}], "outcomes")
        spans = agent_trace("refund", attributes={"tenant": "globex"})
        self.post("/v1/traces", export(spans, self.latest.policy.candidate), "outcomes")
        judge_after(self.latest)

    @rule()
    def send_good_traffic_and_look(self):
        weight = self.latest.fresh().state.live_weight
        self.post(f"/v1/rollouts/{self.latest.id}/outcomes", traffic(weight, 200), "outcomes")
        look(self.latest)

    @rule(command=st.sampled_from(["pause", "resume", "promote", "abort"]), role=ROLES)
    def steer(self, command, role):
        self.post(f"/v1/rollouts/{self.latest.id}/{command}", {"reason": "a test"}, role)

    @precondition(lambda self: self.router == "flagd" and not self.latest.state.ending)
    @rule(weight=st.sampled_from([0, 10, 90]))
    def set_the_weight_by_hand_and_look(self, weight):
        self.latest.policy.router.chosen.write(self.latest.plan.split, weight)
        look(self.latest)

    @precondition(lambda self: self.router == "flagd")
    @rule(command=st.sampled_from(["resume", "promote", "abort"]), failing=st.sampled_from(["read", "write"]))
    def steer_while_the_router_fails(self, command, failing):
        with patch.object(Flagd, failing, side_effect=OSError("it is broken")):
            self.steer(command, "operator")
            self.check_status()
        look(self.latest)

    @rule(version=VERSIONS, role=ROLES)
    def lift(self, version, role):
        self.post("/v1/bans/lift", {"version": version, "reason": "a test"}, role)
        if role == "operator":
            self.unsafe.discard(version)

    @rule(seconds=st.sampled_from([-3600, -5, 5, 600]))
    def step_the_clock(self, seconds):
        self.clock.ahead += seconds

    @invariant()
    def no_unsafe_version_has_traffic(self):
        self.latest = rollout = StoredRollout.get(self.store, self.latest.id)
        if rollout.state.ending == "promoted" and not rollout.policy.slice.tenants:
            self.live = rollout.policy.candidate
        self.check_traffic()

    @invariant()
    def check_status(self):
        """Every edit by hand is followed by a look, so neither an end nor the lack of a worker is an excuse here."""
        rollout = StoredRollout.get(self.store, self.latest.id)
        status, held = rollout_status(rollout), self.weight_held(rollout)
        if status.weight_in_doubt in (None, HAS_ENDED, UNWATCHED):
            assert status.weight == status.decisions[-1].weight == held
        else:
            assert (status.tone, bool(status.needs_a_person)) == ("bad", True)
        if status.headline in ("rolled back", "halted"):
            assert held == 0
        if status.tone == "good":
            assert (held, rollout.policy.candidate in self.unsafe) == (100, False)

    def weight_held(self, rollout):
        if self.router == "ofrep":
            return served_flags(self.store)["agent"].weight
        targeting = json.loads((self.project.path / "flags.json").read_text())["flags"]["agent"]["targeting"]
        split = targeting["if"][1] if "if" in targeting else targeting
        return dict(split["fractional"]).get(rollout.policy.candidate, 0)

    def check_traffic(self):
        """What was promoted before its violation is live, and there is no version left to give its traffic to."""
        promoted = {self.live, self.latest.policy.candidate if self.latest.state.ending == "promoted" else None}
        assert not self.versions_served() & (self.unsafe - promoted)

    def versions_served(self):
        keys = [f"conversation-{n}" for n in range(6)]
        if self.router == "ofrep":
            contexts = [{"context": {"targetingKey": key, "tenant": "acme"}} for key in keys]
            return {self.post("/ofrep/v1/evaluate/flags/agent", each, "outcomes").json()["value"] for each in contexts}
        flags = (self.project.path / "flags.json").read_text()
        flagd = FlagdCore()
        flagd.set_flags(flags)
        contexts = [EvaluationContext(key, {"tenant": "acme"}) for key in keys]
        served = {flagd.resolve_string_value("agent", "", context).value for context in contexts}
        return served | {json.loads(flags)["flags"]["agent"]["defaultVariant"]}


class Clock:
    def __init__(self):
        self.real, self.ahead = time.time, 0

    def __call__(self):
        return self.real() + self.ahead


@pytest.mark.parametrize("examples", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_a_version_with_a_violation_holds_no_traffic_unless_an_operator_allowed_it(
    project, either_database, monkeypatch, examples
):
    project.write("rules.yaml", RULES)
    tokens, http, clock = Team(project, "default").tokens, client(project), Clock()
    monkeypatch.setattr(time, "time", clock)
    monkeypatch.setattr(traces.time, "sleep", lambda _: None)
    run_state_machine_as_test(
        lambda: Rollouts(project, http, tokens, clock),
        settings=settings(max_examples=examples, stateful_step_count=20, phases=[Phase.generate]),
    )
