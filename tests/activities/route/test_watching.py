"""What a route does with production's outcomes and traces, and how a release is undone."""

import json
import time

import pytest
from sqlalchemy import func, select, update

from kit.model import Server
from kit.otlp import RULES, TRACED, agent_trace, export
from kit.outages import database_failing
from kit.rollouts import flag_weight, lift
from kit.routes import Route, outcome
from kit.teams import client
from seatrial.activities.rollout.sources import intake
from seatrial.activities.rollout.sources import traces as rollout_traces
from seatrial.activities.route import traces, watching
from seatrial.api.rollout.intake import take_spans
from seatrial.common.errors import BadInput, Conflict
from seatrial.evidence.store import failures, tables
from seatrial.evidence.store.integrity import find_tampering
from seatrial.evidence.store.rollout import bans
from seatrial.gateway.routers.flagd import Flagd

pytestmark = pytest.mark.slow

WATCHED = {"watch": "1h"}


def live(project, versions, rollout=(), **file):
    project.write("rules.yaml", RULES)
    route = Route(project, versions, rollout, **file)
    route.release("v2", control="v1")
    for rollout in route.stored.rollouts:
        rollout.mark_finalized()
    return route


def violation(version):
    return outcome(version, success=False, safety_violation=True)


def failing(version, failed, of):
    return [outcome(version, success=i >= failed) for i in range(of)]


def flag(project):
    return dict(json.loads((project.path / "flags.json").read_text())["flags"]["agent"]["targeting"]["fractional"])


def banned(project):
    return {ban.version for ban in bans.in_force(project.store)}


def rows(project, table, *conditions):
    with project.store.engine.connect() as db:
        return db.scalar(select(func.count()).select_from(table).where(*conditions))


def trace(route, *tools, version="v2", n=1, **where):
    spans = [span for _ in range(n) for span in agent_trace(*tools)]
    take_spans(route.project.store, export(spans, version, **where))
    with route.project.store.engine.begin() as db:
        db.execute(update(tables.spans).values(received=tables.spans.c.received - 2))
    while traces.judge_traces(route.stored):
        pass
    return spans[0]["traceId"]


def test_undo_gives_the_traffic_back_once_and_a_second_step_must_be_named(project, either_database, versions):
    route = live(project, versions)
    route.release("v3")
    route.begin("v4")
    status = route.routes.undo("support", "customers complain", None)
    assert (status.live, status.candidate, flag(project)) == ("v2", None, {"v3": 0, "v2": 100})
    assert (route.states(), banned(project)) == ({"v2": "promoted", "v3": "undone", "v4": "rolled_back"}, set())
    assert (status.releases[1].reason, status.releases[1].decision) == ("undone: customers complain", "fail")
    assert status.baseline is not None

    with pytest.raises(Conflict, match="v3 has been undone already; to undo v2 too, give --from v2"):
        route.routes.undo("support", None, None)
    with pytest.raises(Conflict, match="v2 is live on support, and v3 is not"):
        route.routes.undo("support", None, "v3")
    assert route.routes.undo("support", None, "v2").live == "v1"
    with pytest.raises(BadInput, match="there is no previous version"):
        route.routes.undo("support", None, "v1")
    assert route.begin("v5").control == "v1"


def test_a_routes_log_has_each_promotion_rollback_and_undo_in_its_place(project, versions):
    route = live(project, versions)
    route.begin("v3")
    assert [event.what for event in route.status.events].count("promoted") == 1
    route.routes.undo("support", "customers complain", None)
    events = route.status.events
    begun = ["evaluating", "rolling_out"]
    assert [event.what for event in events] == [*begun, "promoted", *begun, "rolled_back", "undone"]
    assert (events[-1].by, events[-1].reason.partition(" of ")[2]) == ("operator", "v2: customers complain")


def test_an_undo_that_the_router_failed_is_finished_by_the_same_command(project, versions, monkeypatch):
    def refuse(*_):
        raise OSError("the disk is read-only")

    route = live(project, versions)
    route.release("v3")
    with monkeypatch.context() as patched:
        patched.setattr(Flagd, "write", refuse)
        status = route.routes.undo("support", None, None)
    assert (status.rollouts[0].router_failing, status.candidate, status.weight) == (True, "v3", 100)
    status = route.routes.undo("support", None, None)
    assert (status.live, status.candidate, flag(project)) == ("v2", None, {"v3": 0, "v2": 100})


@pytest.mark.parametrize("how", ["full", "down"])
@pytest.mark.parametrize(("version", "after"), [("v3", "v2"), ("unknown", "v2"), ("v2", "v1")])
def test_a_violation_that_comes_while_the_database_is_away_is_not_lost(project, versions, how, version, after):
    route, http = live(project, versions, WATCHED), client(project)
    route.begin("v3")
    assert http.get("/v1/routes/support").json()["weight"] == 50
    with database_failing(project.store, how):
        assert http.post("/v1/routes/support/outcomes", json=[violation(version)]).status_code == 503
        assert flag_weight(project) == (50 if version == "v2" else 0)
    intake.catch_up(project.store)
    assert (watching.check(route.stored).live, route.states()["v3"]) == (after, "rolled_back")
    assert banned(project) == {version} - {"unknown"}


def test_undo_does_not_go_back_to_a_banned_version(project, versions):
    route = live(project, versions)
    route.release("v3")
    route.send(violation("v2"))
    with pytest.raises(Conflict, match="cannot undo v3: v2 is banned"):
        route.routes.undo("support", None, None)
    assert (route.status.live, route.status.alerts) == ("v3", ())


def test_a_violation_undoes_a_watched_release_at_once_and_bans_it(project, versions):
    route = live(project, versions, WATCHED)
    assert route.states() == {"v2": "watching"}
    route.send(violation("v1"))
    assert route.status.live == "v2"
    assert route.send(violation("v2")).stored == 1
    assert (route.states(), flag_weight(project), banned(project)) == ({"v2": "undone"}, 0, {"v2"})


@pytest.mark.parametrize("watch", [{}, {"watch": "1ms"}])
def test_outside_a_watch_a_violation_pages_and_moves_no_traffic(project, versions, watch):
    route = live(project, versions, watch)
    route.send(sent := violation("v2"))
    assert route.status.alerts == (f"safety violation in {sent['id']}; v2 keeps its traffic",)
    assert 'seatrial_route_alerting{kind="violation",route="support"} 1.0' in client(project).get("/metrics").text
    assert flag_weight(project) == 100
    route.routes.undo("support", None, None)
    assert route.look().alerts == ()


def test_lifting_a_ban_ends_the_alert_for_its_violation_and_for_no_later_one(project, either_database, versions):
    route = live(project, versions)
    route.send(excused := violation("v2"))
    assert route.status.tone == "bad"
    lift(project)
    assert (route.status.tone, route.status.alerts, route.status.needs_a_person) == ("good", (), None)
    route.send(excused)
    assert (route.look().alerts, route.status.tone) == ((), "good")
    assert "bad" not in {each.tone for each in (*route.status.releases, *route.status.rollouts)}
    route.send(later := violation("v2"))
    assert (route.status.headline, route.status.tone) == ("safety violation", "bad")
    assert later["id"] in route.status.alerts[0]


def test_a_burning_budget_undoes_a_watched_release_and_an_ordinary_failure_rate_does_not(
    project, either_database, versions
):
    route = live(project, versions, WATCHED)
    route.send(*failing("v2", 4, 4))
    assert watching.check(route.stored).live == "v2"
    route.send(*failing("v2", 60, 300))
    assert watching.check(route.stored).live == "v2"
    route.send(*failing("v2", 200, 300))
    assert watching.check(route.stored).live == "v1"
    assert "the error budget is burning: it failed 264 of 604" in route.status.releases[0].reason
    assert banned(project) == set()


def test_a_burning_budget_is_announced_once_and_so_is_its_end(project, versions, monkeypatch):
    monkeypatch.setenv("SEATRIAL_PUBLIC_URL", "https://seatrial.example")
    posted = []
    with Server(lambda request: posted.append(request.body) or {}) as hook:
        route = live(project, versions, {"notify": hook.url}, monitor={"objective": 0.99})
        route.send(*failing("v2", 100, 400))
        for _ in range(2):
            assert "the limit is 14.4%" in route.look().alerts[0]
        route.send(*failing("v2", 0, 400))
        assert route.look().alerts == ()
    assert [each["what"] for each in posted if "route" in each] == ["evaluating", "rolling_out", "alert", "recovered"]
    name = posted[-1]["route"]
    assert posted[-1]["text"].startswith(f"Route {name}: recovered\nthis is over: ")
    assert posted[-1]["url"] == f"https://seatrial.example/routes/{name}?project=default"


def test_an_outcome_counts_once_whatever_begins_or_ends_between_its_two_reports(project, either_database, versions):
    route = live(project, versions)
    before = outcome("v2", success=None)
    route.send(before)
    route.begin("v3")
    during = outcome("v3", success=None, started_at=time.time())
    route.send(before | {"success": False}, during)
    route.routes.abort("support", None, None)
    assert [
        left.outcome for left in route.routes.report("support", route.status.releases[0].id).rollout_status.left_behind
    ] == [during["id"]]
    route.send(before | {"success": False}, during | {"success": True})
    assert route.routes.report("support", route.status.releases[0].id).rollout_status.left_behind == ()
    assert rows(project, tables.outcomes, tables.outcomes.c.id.in_([before["id"], during["id"]])) == 2


def test_an_unknown_version_is_reported_and_its_violation_stops_a_canary_without_a_ban(project, versions):
    route = live(project, versions)
    route.begin("v3")
    [ignored] = route.send(outcome("3")).ignored
    assert (ignored.reason, route.status.candidate) == ("its version is '3', and 'v2' is live", "v3")
    assert route.status.alerts[0].startswith("evidence is being ignored")
    route.send(violation("3"))
    assert (route.states()["v3"], banned(project)) == ("rolled_back", set())


def test_every_failed_trace_is_kept_and_only_the_sample_of_the_others(project, either_database, versions, monkeypatch):
    route = live(project, versions, TRACED | {"safety": ["leak"]}, monitor={"sample": 0.25})
    trace(route, "refund", n=60)
    trace(route, "wipe", n=3)
    [evaluation] = project.store.unfinished("support.live.")
    kept = project.store.counts(evaluation)
    assert (kept["fail"], 2 <= kept["pass"] <= 32) == (3, True)
    assert (
        rows(project, tables.events, tables.events.c.evaluation == evaluation, tables.events.c.seq == 1) == kept.total()
    )
    assert [count for failure, count in failures.listed(project.store) if "wipe" in failure.title] != []
    counts = route.stored.outcomes_of("v2").counts(route.stored.live_since)
    assert (counts.total, counts.failed) == (63, 3)

    later = time.time() + 3 * watching.DAY
    monkeypatch.setattr(time, "time", lambda: later)
    route.look()
    assert rows(project, tables.outcomes, tables.outcomes.c.rollout == "route/support") == kept.total()
    assert project.store.evaluation(evaluation).finished
    assert list(find_tampering(project.store, evaluation)) == []


def test_a_violation_in_a_trace_undoes_a_watched_release_unless_it_is_another_services(project, versions):
    route = live(project, versions, WATCHED | {"traces": TRACED["traces"] | {"service": "agent"}})
    trace(route, "wipe", service="another")
    assert route.status.live == "v2"
    trace(route, "wipe")
    assert (route.status.live, banned(project)) == ("v1", {"v2"})
    assert "safety violation in support.live." in route.status.releases[0].reason


def test_during_a_canary_a_trace_is_judged_once_and_counts_for_both(project, versions):
    route = live(project, versions, TRACED)
    route.begin("v3")
    sent = trace(route, "refund", version="v3")
    rollout_traces.judge_traces(route.stored.under_way)
    assert rows(project, tables.outcomes, tables.outcomes.c.id.startswith(sent)) == 1
    assert project.store.unfinished("support.live.") == []
    metrics = client(project).get("/metrics").text
    assert 'seatrial_route_labelled{arm="candidate",route="support",version="v3"} 1.0' in metrics


@pytest.mark.parametrize(("today", "drifted"), [(["refund"], False), (["search", "search", "refund"], True)])
def test_a_day_that_differs_from_the_week_before_raises_an_alert(project, versions, today, drifted):
    route = live(project, versions, TRACED, monitor={"sample": 1})
    trace(route, "refund", n=15)
    with project.store.engine.begin() as db:
        db.execute(update(tables.outcomes).values(started=tables.outcomes.c.started - 2 * watching.DAY))
    trace(route, *today, n=15)
    alerts = route.look().alerts
    assert [alert.startswith("v2 has drifted in the last day") for alert in alerts] == [True] * drifted


def test_the_console_shows_a_route_and_undoes_the_version_that_it_showed(project, versions):
    route, http = live(project, versions, WATCHED), client(project)
    route.send(outcome("v2", latency_ms=1500, signals={"tool_error": True}))
    assert 'href="/routes/support"' in http.get("/").text
    page = http.get("/routes/support").text
    assert all(part in page for part in ("v2 is live", "gives the traffic back to v1", "1.5 s"))
    form = {"form": "undo", "by": "on-call", "reason": "complaints"}
    assert http.post("/routes/support/undo", data=form | {"seen": "v9"}).status_code == 409
    assert http.post("/routes/support/undo", data=form | {"seen": "v2"}).status_code == 303
    assert "undone: complaints" in http.get("/routes/support").text
