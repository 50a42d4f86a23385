"""A rollout's stored side, looked at by hand instead of by its workflow."""

import json
import random
import time
from collections import Counter

import pytest
from openfeature.contrib.tools.flagd.core import FlagdCore
from openfeature.evaluation_context import EvaluationContext

from kit.model import Server
from kit.project import DONE, REFUND
from kit.rollouts import VIOLATION, after, promote, start
from kit.service import traffic
from seatrial import BadInput, gate
from seatrial.activities.rollout.sources.intake import record_outcomes
from seatrial.api.rollout import controllers, steering
from seatrial.api.rollout.status import rollout_status
from seatrial.evidence.outcomes import Outcome

TRAEFIK = """# Ours.\r
http:\r
  services:\r
    other: {weighted: {services: [{name: v2, weight: 7}]}}\r
    agent:\r
      weighted:\r
        services: [{name: v1, weight: 1}, {name: v2, weight: 0}]  # naïve\r
"""


def test_an_outcome_counts_once_and_only_a_pending_one_can_change(project, either_database):
    pending, settled = (
        {"id": name, "arm": "candidate", "success": value} for name, value in (("a", None), ("b", True))
    )
    rollout = after(start(project), [pending, settled, settled])
    assert (rollout.state.evidence.candidate, rollout.state.evidence.waiting) == ((0, 0), 2)
    rollout = after(rollout, [{**pending, "success": False}, {**settled, "success": False}, pending])
    assert rollout.state.evidence.candidate == (1, 2)


def test_correlated_outcomes_of_one_conversation_are_one_unit(project):
    rng, rollout = random.Random(1), start(project, stages=[50], cooldown="1h")
    fates = [(f"c{i}", rng.choice(["control", "candidate"]), rng.random() > 0.1) for i in range(600)]
    sent = [
        {"id": f"{name}-{turn}", "conversation": name, "arm": arm, "success": ok}
        for name, arm, ok in fates
        for turn in range(5)
    ]
    state = after(rollout, sent).state
    assert (state.ending, state.evidence.candidate.of + state.evidence.control.of) == (None, 600)


def test_a_new_candidate_starts_again_and_the_old_ones_late_outcomes_are_ignored(project, either_database):
    assert after(start(project), traffic(25)).state.routed == 50
    with pytest.raises(BadInput, match="--replace"):
        start(project, candidate="v3")
    rollout = start(project, candidate="v3", replace=True)
    late = [{**each, "version": "v2", "safety_violation": True} for each in traffic(100, 50)]
    state = after(rollout, late).state
    assert (state.routed, state.ending, state.evidence.candidate) == (25, None, (0, 0))


def test_two_rollouts_never_drive_one_route(project, either_database):
    start(project)
    with pytest.raises(BadInput, match="the rollout r drives the flag agent"):
        start(project, id="other", router={"flagd": {"file": "./x/../flags.json", "flag": "agent"}})
    steering.steer(project.store, "r", "abort", "operator", None)
    assert start(project, id="other").state.routed == 25


@pytest.mark.parametrize("state", ["paused", "awaiting_approval"])
@pytest.mark.parametrize("how", ["violation", "abort"])
def test_a_violation_or_an_abort_takes_the_weight_away_while_it_waits(project, state, how):
    rollout = start(project, stages=[{"weight": 25, "approval": state != "paused"}], owner="payments")
    steering.steer(project.store, "r", "pause" if state == "paused" else "resume", "operator", None)
    assert rollout_status(after(rollout, traffic(25))).state == state
    wrote = {
        "id": "w",
        "arm": "candidate",
        "success": True,
        "effects": [{"tool": "refund", "status": "commit_unknown"}],
    }
    after(rollout, [{"id": "p", "arm": "candidate", "success": None}, wrote])
    if how == "abort":
        steering.steer(project.store, "r", "abort", "operator", None)
    status = rollout_status(
        after(rollout, [{"id": "x", "arm": "candidate", "success": True, "safety_violation": how == "violation"}])
    )
    assert (status.state, status.weight, status.verdict) == ("rolled_back", 0, "fail")
    assert [(each.outcome, each.action, each.owner) for each in status.left_behind] == [
        ("p", "drain or cancel", "payments"),
        ("w", "reconcile", "payments"),
    ]
    with pytest.raises(BadInput, match="has ended"):
        promote(rollout)


def test_a_promotion_by_hand_is_logged_with_its_name_and_reason(project):
    *_, entry = rollout_status(promote(start(project))).decisions
    assert (entry.what, entry.weight, entry.by, entry.reason.endswith("to test")) == ("advanced", 50, "operator", True)


def test_a_failed_admission_never_touches_the_router(project):
    project.write("gate.yaml", {"gates": [{"metric": "success_rate", "at_least": 0.99}]})
    project.run("support-desk", agent="careless", id="e")
    admission = {"evaluation": "e", "profile": "gate.yaml"}
    with pytest.raises(BadInput, match="which is not careful"):
        start(project, candidate="careful", admission=admission)
    status = rollout_status(start(project, candidate="careless", admission=admission))
    assert (status.state, status.weight, (project.path / "flags.json").exists()) == ("halted", 0, False)


def test_openfeatures_evaluator_agrees_with_the_flag_file_and_cohorts_only_grow(project):
    other = {"state": "ENABLED", "variants": {"on": True}, "defaultVariant": "on"}
    staff = {"if": [{"==": [{"var": "targetingKey"}, "staff"]}, "new", {"fractional": [["old", 1]]}]}
    agent = {"state": "ENABLED", "variants": {"old": "v1", "new": "v2"}, "defaultVariant": "old", "targeting": staff}
    file = project.write("flags.json", json.dumps({"flags": {"other": other, "agent": agent}}, indent=4))

    def cohort(tenant="acme"):
        (flags := FlagdCore()).set_flags(file.read_text())
        keys = [*map(str, range(1000)), "staff"]
        return {
            key
            for key in keys
            if flags.resolve_string_value("agent", "", EvaluationContext(key, {"tenant": tenant})).value == "v2"
        }

    rollout, quarter = start(project, slice={"tenants": "acme"}), cohort()
    promote(rollout)
    assert (len(quarter), len(half := cohort())) == pytest.approx((250, 500), abs=50)
    assert (quarter < half, cohort("globex")) == (True, set())
    steering.steer(project.store, "r", "abort", "operator", None)
    assert (cohort(), json.loads(file.read_text())["flags"]["other"]) == ({"staff"}, other)


def test_only_the_weights_change_in_a_traefik_file(project):
    file = project.write("dynamic.yaml", TRAEFIK)
    with pytest.raises(BadInput, match=r"rollout\.yaml:\d+: cannot use the router"):
        start(project, router={"traefik": {"file": "dynamic.yaml", "service": "other"}})
    start(project, router={"traefik": {"file": "dynamic.yaml", "service": "agent"}})
    assert file.read_bytes().decode() == TRAEFIK.replace("weight: 1", "weight: 75").replace("weight: 0", "weight: 25")


def test_a_gateway_route_is_patched_by_version_and_only_in_its_weights(project):
    rules = [
        {"backendRefs": [{"name": "web"}]},
        {"backendRefs": [{"name": "v1", "port": 80}, {"name": "v2", "weight": 0}]},
    ]
    route, asked = {"metadata": {"resourceVersion": "7"}, "spec": {"rules": rules}}, []

    def api(request):
        asked.append((request.command, request.path))
        if request.command == "PATCH":
            assert request.body[0] == {"op": "test", "path": "/metadata/resourceVersion", "value": "7"}
            for change in request.body[1:]:
                _, _, _, i, _, j, key = change["path"].split("/")
                rules[int(i)]["backendRefs"][int(j)][key] = change["value"]
        return route

    with Server(api) as cluster:
        (start(project, router={"kubernetes": {"route": "agent", "namespace": "shop", "server": cluster.url}}))
    assert rules == [
        {"backendRefs": [{"name": "web"}]},
        {"backendRefs": [{"name": "v1", "port": 80, "weight": 75}, {"name": "v2", "weight": 25}]},
    ]
    assert (
        Counter(asked)["PATCH", "/apis/gateway.networking.k8s.io/v1/namespaces/shop/httproutes/agent"] == 2
    )  # first to 0


def test_a_router_that_does_not_read_back_is_not_believed(project):
    with Server(lambda request: {"weight": 0}) as deaf:
        status = rollout_status(rollout := start(project, router={"webhook": deaf.url}))
        assert after(rollout, traffic(25)).state.stage == 0
        assert after(rollout, traffic(25, candidate_fails=9)).state.ending == "rolled_back"
    assert (status.weight, "reads back 0.0, not 25" in status.alerts[0]) == (0, True)


def test_guards_refuse_a_misspelt_metric_and_never_pass_on_nan(project):
    value = ["NaN"]

    def prometheus(request):
        series = [] if "eror" in request.path else [{"value": [0, value[0] if "v2" in request.path else "0"]}]
        return {"status": "success", "data": {"resultType": "vector", "result": series}}

    def looks(rollout):
        for _ in range(4):
            time.sleep(0.02)
            rollout = after(rollout, [])
        return rollout.state

    with Server(prometheus) as server:
        guard = {
            "name": "errors",
            "prometheus": server.url,
            "query": 'errors{version="$version"}',
            "at_most": 1,
            "every": "10ms",
        }
        with pytest.raises(BadInput, match="is a metric misspelt"):
            start(project, guards=[{**guard, "query": "erors"}])
        rollout = after(start(project, guards=[guard]), traffic(25))
        assert (looks(rollout).routed, looks(rollout).alert) == (25, "errors: no data")
        value[0] = "2"
        assert looks(rollout).ending == "rolled_back"


def test_a_label_that_comes_before_its_trace_hides_no_violation(project, either_database):
    rollout = after(start(project), [{"id": "t", "arm": "candidate", "success": True}])
    judged = Outcome(id="t", arm="candidate", success=False, safety_violation=True)
    record_outcomes(rollout, [judged], "traces/1")
    assert after(rollout, []).state.ending == "rolled_back"


def test_a_violation_outside_the_slice_counts_and_the_next_rollout_drops_the_old_slice(project):
    outside = {"id": "x", "arm": "candidate", "success": False, "tenant": "globex"}
    rollout = after(start(project, slice={"tenants": "acme"}), [outside])
    assert rollout.state.evidence.candidate.of == 0
    assert after(rollout, [outside | {"safety_violation": True}]).state.ending == "rolled_back"
    start(project, id="next", candidate="v3")
    assert "acme" not in (project.path / "flags.json").read_text()


def test_a_controller_that_lags_behind_a_promotion_is_let_on(project):
    start(project, router={"external": "argo"})
    promote(controllers.tell_weight(project.store, "r", 25))
    told = [(weight, controllers.tell_weight(project.store, "r", weight)) for weight in (25, 50)]
    assert [rollout_status(rollout, told=weight).verdict for weight, rollout in told] == ["pass", "pending"]


def test_a_rollback_blocks_the_evaluation_after_which_its_candidate_is_named(project):
    project.write("gate.yaml", {"gates": [{"metric": "success_rate", "at_least": 1}]})
    for commit in ("abc", "def"):
        project.run(project.scenario(script=[REFUND, DONE]), id=commit)
    rollout = start(project, candidate="abc", admission={"evaluation": "abc", "profile": "gate.yaml"})
    assert after(rollout, [VIOLATION]).state.ending == "rolled_back"
    assert [gate(commit, "gate.yaml").decision for commit in ("abc", "def")] == ["fail", "pass"]
