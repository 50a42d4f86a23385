"""What a rollout does to its router, and what it does when somebody else has been there."""

import sqlite3
from contextlib import closing

import pytest

from kit.model import Server
from kit.rollouts import (
    VIOLATION,
    after,
    alerts_logged,
    flag_weight,
    logged,
    look,
    promote,
    send,
    set_flag_weight,
    start,
    steer,
)
from kit.service import traffic
from seatrial import BadInput
from seatrial.api.rollout.status import rollout_status
from seatrial.gateway.routers.flagd import Flagd


class Router(Server):
    """A webhook router, which answers the methods in `refused` with a 503."""

    def __init__(self, refused=()):
        self.weight, self.refused = 0, refused
        super().__init__()

    def respond(self, request):
        if request.command in self.refused:
            return 503, {}, {}
        self.weight = (request.body or {}).get("weight", self.weight)
        return {"weight": self.weight}


@pytest.mark.parametrize("lowered", [0, 10])
def test_a_weight_that_an_operator_lowered_stays_until_a_person_resumes(project, lowered):
    send(rollout := start(project), traffic(25))
    set_flag_weight(project, lowered)
    for _ in range(2):
        status = rollout_status(look(rollout))
    assert (flag_weight(project), status.weight, status.state, status.stage) == (lowered, lowered, "paused", "25%")
    assert [f"from 25% to {lowered}%" in alert for alert in (*status.alerts, *alerts_logged(rollout))] == [True, True]
    with pytest.raises(BadInput, match="somebody else lowered"):
        promote(rollout)
    steer(rollout, "resume")
    status = rollout_status(look(rollout))
    assert (flag_weight(project), status.state, status.alerts, status.evidence.candidate.of) == (25, "canary", (), 0)


def test_the_log_follows_the_router_back_up_after_a_resume(project):
    rollout = start(project)
    set_flag_weight(project, 5)
    steer(look(rollout), "resume")
    assert [entry[:2] for entry in logged(rollout)[2:]] == [("alert", 5), ("resumed", 5), ("read_back", 25)]


def test_a_promotion_that_the_router_refuses_is_logged_at_the_weight_that_it_holds(project):
    with Router() as router:
        rollout = start(project, router={"webhook": router.url})
        router.refused = ["POST"]
        advance = rollout_status(promote(rollout)).decisions[2]
        assert (advance.what, advance.weight, advance.stage, advance.by) == ("advanced", 25, "50%", "operator")
        assert advance.reason.endswith("the router has not taken 50%")
        with pytest.raises(BadInput, match="the router is failing"):
            promote(rollout)
        router.refused = []
        assert [entry[:2] for entry in logged(look(rollout))[3:]] == [("alert", 25), ("recovered", 50)]


def test_a_rollout_can_be_resumed_from_a_lowered_weight_that_is_no_whole_percent(project):
    rollout = start(project)
    set_flag_weight(project, 16.7)
    assert look(rollout).state.paused
    assert (steer(rollout, "resume").state.paused, flag_weight(project)) == (False, 25)


def test_a_lowered_weight_still_goes_to_nothing_on_a_violation(project):
    rollout = start(project)
    set_flag_weight(project, 10)
    send(look(rollout), [VIOLATION])
    assert (flag_weight(project), logged(rollout)[-1][:2]) == (0, ("rolled_back", 0))


def test_a_weight_that_somebody_raised_is_put_back(project):
    rollout = start(project)
    set_flag_weight(project, 90)
    since = rollout.state.since
    assert (look(rollout).state.paused, flag_weight(project), rollout.fresh().state.since) == (False, 25, since)
    assert logged(rollout)[2:] == [
        ("alert", 90, "somebody else raised its weight in the router from 25% to 90%"),
        ("put_back", 25, "its weight in the router was put back from 90% to 25%"),
    ]


def test_a_database_restored_from_before_a_rollback_does_not_put_the_candidate_back(project):
    send(rollout := start(project), traffic(25))
    with closing(sqlite3.connect(".seatrial/evidence.db")) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        send(rollout, [VIOLATION])
        backup.backup(live)
    status = rollout_status(look(rollout))
    assert (flag_weight(project), status.state, len(status.alerts)) == (0, "paused", 1)


def test_a_router_that_can_be_read_and_not_written_gets_no_candidate(project):
    with Router(refused=["POST"]) as router:
        state = start(project, router={"webhook": router.url}).state
    assert (state.ending, state.faulted, router.weight) == ("halted", False, 0)
    assert state.reason.startswith("not admitted: the worker cannot drive the router")


def test_the_log_does_not_say_0_until_the_router_has_it(project):
    with Router() as router:
        rollout = start(project, router={"webhook": router.url})
        router.refused = ["GET", "POST"]
        send(rollout, [VIOLATION])
        assert [entry[:2] for entry in logged(look(rollout))[2:]] == [("rolled_back", 25), ("alert", 25)]
        assert (rollout_status(rollout.fresh()).weight, rollout.fresh().settled) == (25, False)
        router.refused = []
        assert (logged(look(rollout))[-1][:2], router.weight) == (("recovered", 0), 0)


def test_a_rollback_is_sent_to_a_router_that_cannot_be_read(project):
    with Router() as router:
        rollout = start(project, router={"webhook": router.url})
        router.refused = ["GET"]
        send(rollout, [VIOLATION])
    assert (router.weight, rollout.fresh().settled) == (0, False)


def test_any_error_of_a_routers_raises_the_alert(project, monkeypatch):
    def write(*_):
        raise RuntimeError("nobody foresaw this")

    rollout = start(project)
    monkeypatch.setattr(Flagd, "write", write)
    status = rollout_status(after(rollout, [VIOLATION]))
    assert (status.state, status.weight, "nobody foresaw this" in status.alerts[0]) == ("rolled_back", 25, True)
