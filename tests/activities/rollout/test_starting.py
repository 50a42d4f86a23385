"""A start gives no traffic to the wrong version, and does not get around an operator."""

import json

import pytest

from kit.rollouts import VIOLATION, after, flag_weight, promote, send, start, steer
from kit.service import traffic
from seatrial import BadInput
from seatrial.api.rollout.controllers import tell_weight
from seatrial.common.errors import NeedsOperator

OFREP = {"router": {"ofrep": {"flag": "agent"}}}
APPROVED = {"stages": [{"weight": 25, "approval": True}]}


def flag(project):
    return json.loads((project.path / "flags.json").read_text())["flags"]["agent"]


def write_flag(project, **fields):
    variants = {"old": "v1", "new": "v2", "off": "none"}
    project.write("flags.json", json.dumps({"flags": {"agent": {"state": "ENABLED", "variants": variants, **fields}}}))


@pytest.mark.parametrize("router", [{}, OFREP])
@pytest.mark.parametrize("control", ["v1", "V2"])
def test_a_stale_or_mistyped_control_is_refused(project, router, control):
    promote(start(project, stages=[100], **router))
    with pytest.raises(BadInput, match=r"rollout.yaml:\d+: v2 has the traffic"):
        start(project, id="next", control=control, candidate="v3", **router)
    assert start(project, id="next", control="v2", candidate="v3", **router).state.live_weight == 25


def test_the_router_shows_what_is_live_before_any_rollout(project):
    write_flag(project, defaultVariant="old")
    with pytest.raises(BadInput, match="v1 has the traffic"):
        start(project, control="v0")
    assert "targeting" not in flag(project)
    assert start(project, control="v0", take_over=True).state.live_weight == 25


def test_a_candidate_that_has_most_of_the_traffic_is_not_yet_live(project):
    start(project, stages=[100])
    with pytest.raises(BadInput, match="v1 has the traffic"):
        start(project, replace=True, control="v2", candidate="v3")
    assert start(project, replace=True, candidate="v3").state.live_weight == 25


def test_a_promotion_within_a_slice_leaves_the_control_live(project):
    promote(start(project, stages=[100], slice={"tenants": ["acme"]}))
    with pytest.raises(BadInput, match="v1 has the traffic"):
        start(project, id="next", control="v2", candidate="v3")
    assert start(project, id="wider").state.live_weight == 25


def test_back_ends_that_are_named_after_the_versions_show_which_is_live(project):
    services = [{"name": "v1", "weight": 0}, {"name": "v2", "weight": 100}]
    project.write("traefik.yaml", {"http": {"services": {"agent": {"weighted": {"services": services}}}}})
    router = {"traefik": {"file": "traefik.yaml", "service": "agent"}}
    with pytest.raises(BadInput, match="v2 has the traffic"):
        start(project, router=router)
    assert start(project, router=router, control="v2", candidate="v1").state.live_weight == 25


def test_the_default_variant_follows_the_version_that_has_the_traffic(project):
    write_flag(project, defaultVariant="new", targeting={"fractional": [["new", 0], ["old", 100]]})
    rollout = start(project, stages=[25, 100])
    defaults = [flag(project)["defaultVariant"]]
    for step in (promote, lambda rollout: send(rollout, [VIOLATION])):
        step(rollout)
        defaults.append(flag(project)["defaultVariant"])
    assert defaults == ["old", "new", "old"]


@pytest.mark.parametrize(("default", "afterwards"), [("off", "off"), ("new", "old")])
def test_those_whom_the_flag_leaves_out_never_get_the_candidate(project, default, afterwards):
    write_flag(project, defaultVariant=default, targeting={"if": [{"var": "beta"}, {"fractional": [["old", 1]]}, None]})
    start(project, stages=[100])
    assert flag(project)["defaultVariant"] == afterwards


@pytest.mark.parametrize("again", [{"replace": True}, {"id": "new"}, {"id": "new", "candidate": "v3"}])
def test_a_pipeline_cannot_drop_an_approval_by_starting_again(project, again):
    rollout = after(start(project, **APPROVED), traffic(25))
    assert rollout.state.phase(rollout.policy) == "awaiting_approval"
    if "id" in again:
        steer(rollout, "abort")
    with pytest.raises(NeedsOperator, match="approval at 25%"):
        start(project, operator=False, stages=[100], **again)
    assert start(project, operator=False, **APPROVED, **again).state.live_weight == 25


def test_a_pipeline_cannot_make_a_route_forget_its_approval_by_moving_the_id_away(project):
    steer(start(project, **APPROVED), "abort")
    with pytest.raises(NeedsOperator, match="another route"):
        start(project, operator=False, replace=True, candidate="v3", **APPROVED, **OFREP)
    assert start(project, operator=False, id="new", candidate="v3", **APPROVED, **OFREP).state.live_weight == 25


def test_an_operator_can_drop_an_approval(project):
    start(project, **APPROVED)
    start(project, replace=True, stages=[100])
    assert flag_weight(project) == 100


def test_an_abort_does_not_undo_a_pause_for_that_version_but_frees_the_route(project):
    steer(steer(start(project), "pause"), "abort")
    with pytest.raises(NeedsOperator, match="was paused"):
        start(project, operator=False, id="new")
    assert start(project, operator=False, replace=True, candidate="v3").state.live_weight == 25
    with pytest.raises(NeedsOperator, match="had v2 paused"):
        start(project, operator=False, replace=True)


def test_a_controller_that_goes_past_an_approval_is_told_to_roll_back(project):
    start(project, router={"external": "argo"}, **APPROVED)
    tell_weight(project.store, "r", 25)
    rollout = tell_weight(project.store, "r", 100)
    assert (rollout.state.verdict(rollout.policy, 100), "approval" in rollout.state.reason) == ("fail", True)
