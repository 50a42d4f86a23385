"""A stored rollout that is looked at by hand, with the steps that its workflow would take."""

import json

from kit.service import QUICK
from seatrial.activities.rollout import stages, traffic
from seatrial.activities.rollout.log import CHART_POINT
from seatrial.activities.rollout.sources import guards
from seatrial.api.rollout import intake, steering
from seatrial.api.rollout.files import in_file
from seatrial.api.rollout.planning import plan_rollout
from seatrial.evidence.outcomes import Outcome

VIOLATION = {"id": "unsafe", "arm": "candidate", "success": False, "safety_violation": True}


def start(project, replace=False, operator=True, take_over=False, **policy):
    path = project.write("rollout.yaml", QUICK | policy)
    plan = plan_rollout(project.store, path)
    how = {"replace": replace, "operator": operator, "take_over": take_over}
    return traffic.move_traffic(stages.admit(steering.begin(project.store, plan, in_file(path), "operator", **how)))


def send(rollout, outcomes):
    return intake.take_outcomes(rollout.fresh(), [Outcome(**each) for each in outcomes])


def look(rollout, reader=None):
    guards.read_due_guards(rollout := traffic.move_traffic(rollout))
    return traffic.move_traffic(stages.evaluate_stage(rollout.fresh(), reader or stages.EvidenceReader()))


def after(rollout, outcomes):
    send(rollout, outcomes)
    return look(rollout)


def steer(rollout, command, reason=None, from_weight=None):
    return steering.steer(rollout.store, rollout.id, command, "operator", reason, from_weight)


def promote(rollout, from_weight=None):
    return steer(rollout, "promote", "to test", from_weight)


def logged(rollout):
    """The log as (what, weight, reason)."""
    return [(entry.what, entry.weight, entry.reason) for entry in rollout.log().values() if entry.what != CHART_POINT]


def alerts_logged(rollout):
    return [reason for what, _, reason in logged(rollout) if what == "alert"]


def flag_weight(project, file="flags.json"):
    """The candidate's percent, as flagd would read it."""
    return json.loads((project.path / file).read_text())["flags"]["agent"]["targeting"]["fractional"][0][1]


def set_flag_weight(project, weight, file="flags.json"):
    """What an operator does to the flag file by hand."""
    flags = json.loads((project.path / file).read_text())
    candidate, control = flags["flags"]["agent"]["targeting"]["fractional"]
    candidate[1], control[1] = weight, 100 - weight
    project.write("edited.json", json.dumps(flags)).replace(project.path / file)


def lift(project, version="v2"):
    steering.lift(project.store, version, "operator", "the report was wrong")
