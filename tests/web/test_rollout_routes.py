"""The routes that feed and steer a rollout, on the real application and store. They need no Temporal."""

import json
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from kit.otlp import RULES, TRACED, agent_trace, events, export
from kit.rollouts import VIOLATION, after, flag_weight, look, send, start
from kit.service import QUICK, traffic
from seatrial.api.rollout import steering
from seatrial.api.rollout.planning import plan_rollout, warnings_for
from seatrial.api.temporal.watchdog import Watchdog
from seatrial.web.access import Tokens
from seatrial.web.app import create_app
from seatrial.web.rates import RateLimit
from seatrial.web.service import Service

ARGO = {"router": {"external": "argo"}}
FLAGGER = {"router": {"external": {"controller": "flagger", "canary": "shop/agent"}}, "stages": [100]}
ADMIT, INCREASE, PROMOTE, ROLL_BACK = "confirm-rollout", "confirm-traffic-increase", "confirm-promotion", "rollback"


@pytest.fixture
def http(project):
    store = project.store
    service = Service(store, Watchdog(None, store), Tokens(store), RateLimit(200))
    return TestClient(create_app(service), base_url="http://127.0.0.1")


def argo(http, **told):
    return http.post("/v1/rollouts/r/weight", json=told).json()["verdict"]


def flagger(http, checksum, *hooks, phase="Progressing"):
    """Returns the hooks that get a yes."""
    body = {"name": "agent", "namespace": "shop", "phase": phase, "checksum": checksum}
    return [hook for hook in hooks if http.post(f"/v1/flagger/{hook}", json=body).status_code <= 202]


def test_the_reply_to_outcomes_says_what_was_ignored(project, http):
    start(project)
    sent = [*traffic(50, 2), {"id": "x", "arm": "candidate", "success": False, "version": "2"}]
    assert http.post("/v1/rollouts/r/outcomes", json=sent).json() == {
        "stored": 2,
        "outside_the_slice": 0,
        "ignored": [{"id": "x", "reason": "its version is '2', and the candidate is 'v2'"}],
    }


def test_bad_spans_are_answered_with_a_partial_success_in_either_encoding(project, http):
    project.write("rules.yaml", RULES)
    start(project, **TRACED)
    good, bad = agent_trace("refund"), agent_trace(attributes={"session.id": "a\0b"})
    assert http.post("/v1/traces", json=export(good)).json() == {}
    timeless = agent_trace(startTimeUnixNano="soon")
    answer = http.post("/v1/traces", json=export([*good, *bad, *timeless]))
    assert (answer.status_code, answer.json()["partialSuccess"]["rejectedSpans"]) == (200, "2")

    request = ExportTraceServiceRequest()
    span = request.resource_spans.add().scope_spans.add().spans.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    span.attributes.add(key="session.id").value.string_value = "a\0b"
    answer = ExportTraceServiceResponse.FromString(http.post("/v1/traces", content=request.SerializeToString()).content)
    assert (answer.partial_success.rejected_spans, "session.id" in answer.partial_success.error_message) == (1, True)


def test_a_rollout_that_has_moved_on_is_not_promoted_nor_one_whose_form_does_not_say_what_was_seen(project, http):
    start(project)
    body = {"by": "lead", "reason": "thin traffic", "from_weight": 25}
    assert [http.post("/v1/rollouts/r/promote", json=body).status_code for _ in range(2)] == [200, 400]
    assert "out of date" in http.post("/rollouts/r/promote", data=body).text
    assert flag_weight(project) == 50


def test_argos_background_analysis_learns_of_a_violation_at_once(project, http):
    start(project, **ARGO)
    assert [argo(http, revision="a", **told) for told in ({}, {"weight": 25}, {})] == ["pass", "pending", "pending"]
    http.post("/v1/rollouts/r/outcomes", json=[VIOLATION])
    assert argo(http, revision="a") == "fail"


def test_argos_verdict_is_for_one_revision(project, http):
    rollout = start(project, stages=[100], **ARGO)
    argo(http, revision="a", weight=100)
    after(rollout, traffic(100))
    assert [argo(http, revision=revision, weight=100) for revision in "aba"] == ["pass", "fail", "pass"]


def test_evidence_about_one_revision_of_argos_is_not_carried_over_to_the_next(project, http):
    rollout = start(project, **ARGO)
    argo(http, revision="a", weight=25)
    after(rollout, traffic(25))
    assert [argo(http, revision=revision, weight=25) for revision in "aba"] == ["pass", "fail", "fail"]


def test_flaggers_hooks_find_each_releases_rollout_by_their_canary(project, http):
    assert flagger(http, "a", ADMIT, INCREASE, PROMOTE, ROLL_BACK) == []
    first = start(project, id="first", **FLAGGER)
    assert flagger(http, "a", ADMIT, INCREASE, PROMOTE, ROLL_BACK) == [ADMIT, INCREASE]
    after(first, traffic(100))
    assert flagger(http, "a", PROMOTE, ROLL_BACK) == [PROMOTE]
    assert flagger(http, "b", ADMIT, INCREASE, PROMOTE) == []
    second = start(project, id="second", candidate="v3", **FLAGGER)
    assert flagger(http, "b", ADMIT, INCREASE, PROMOTE, ROLL_BACK) == [ADMIT, INCREASE]
    after(second, [VIOLATION])
    assert flagger(http, "b", INCREASE, PROMOTE, ROLL_BACK) == [ROLL_BACK]


def test_the_next_rollout_does_not_vouch_for_a_revision_that_flagger_has_yet_to_roll_back(project, http):
    first = start(project, id="first", **FLAGGER)
    flagger(http, "a", INCREASE)
    after(first, [VIOLATION])
    second = start(project, id="second", candidate="v3", **FLAGGER)
    assert flagger(http, "a", INCREASE, PROMOTE, ROLL_BACK) == [ROLL_BACK]
    flagger(http, "a", "post-rollout", phase="Failed")
    assert (look(second).state.ending, flagger(http, "b", ADMIT, INCREASE)) == (None, [ADMIT, INCREASE])


def test_a_violation_between_the_promotion_and_flaggers_next_question_rolls_it_back(project, http):
    rollout = start(project, **FLAGGER)
    flagger(http, "a", INCREASE)
    assert after(after(rollout, traffic(100)), [VIOLATION]).state.ending == "promoted"
    assert flagger(http, "a", INCREASE, PROMOTE, ROLL_BACK) == [ROLL_BACK]


def test_a_hook_without_a_checksum_is_never_answered_yes_by_its_canary(project, http):
    start(project, **FLAGGER)
    assert flagger(http, "", ADMIT, INCREASE, PROMOTE) == []


def test_a_genai_event_that_names_no_span_is_rejected_and_other_logs_are_dropped(project, http):
    nowhere = {"traceId": "", "spanId": ""}
    answer = http.post("/v1/logs", json=events(nowhere, {"gen_ai.choice": {}, "user.login": {}}))
    assert (answer.status_code, answer.json()["partialSuccess"]["rejectedLogRecords"]) == (200, "1")
    assert http.post("/v1/logs", content=b"nonsense").status_code == 400


def test_what_is_not_read_is_never_answered_as_stored(http):
    for body in ({"messages": [{"role": "user", "content": "Hello."}]}, []):
        assert "`resourceSpans`" in http.post("/v1/traces", json=body).json()["error"]
    assert http.post("/v1/traces", json={}).status_code == 200
    other = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"eventName": "app.tool_result"}]}]}]}
    assert "nothing was read" in http.post("/v1/logs", json=other).json()["partialSuccess"]["errorMessage"]


def test_a_timeout_beyond_the_calendar_leaves_the_rollouts_readable(project, http):
    start(project, inconclusive_timeout=1e18)
    assert [http.get(path).status_code for path in ("/v1/rollouts", "/", "/rollouts/r")] == [200] * 3


@pytest.mark.parametrize(
    ("route", "body"), [("abort", {"reason": "cut \ud83d"}), ("outcomes", [VIOLATION | {"task": "cut \ud83d"}])]
)
def test_text_that_was_cut_within_a_character_still_takes_the_traffic_away(project, http, route, body):
    start(project)
    assert http.post(f"/v1/rollouts/r/{route}", content=json.dumps(body)).status_code == 200
    assert flag_weight(project) == 0


def test_a_promotion_that_is_overtaken_by_its_own_repeat_is_no_refusal(project, http, monkeypatch):
    start(project)
    steer = steering.steer

    def overtaken(*args):
        steer(*args)
        steer(*args)

    monkeypatch.setattr(steering, "steer", overtaken)
    body = {"by": "lead", "reason": "thin traffic", "from_weight": 25}
    answers = [http.post("/v1/rollouts/r/promote", json=body, headers={"Idempotency-Key": key}) for key in "kl"]
    assert ([answer.status_code for answer in answers], flag_weight(project)) == ([200, 400], 50)


UNKNOWN = {"id": "one", "arm": "candidate", "success": True, "effects": [{"tool": "pay", "status": "commit_unknown"}]}


def test_an_effect_stays_listed_if_it_comes_after_a_settlement_or_its_candidate_is_replaced(project, http):
    def left():
        return [each["what"] for each in http.get("/v1/rollouts/r").json()["left_behind"]]

    send(rollout := start(project), [{"id": "one", "arm": "candidate", "success": None}, VIOLATION])
    assert (http.post("/v1/rollouts/r/settle", json={}).json(), left()) == ({"settled": 1}, [])
    send(rollout, [UNKNOWN])
    assert left() == ["commit_unknown: pay"]
    start(project, replace=True, candidate="v3")
    assert left() == ["commit_unknown: pay"]


def test_a_slip_in_a_form_does_not_renew_the_state_that_was_seen(project, http):
    start(project)
    form = {"form": "promote", "by": "lead", "seen": http.get("/v1/rollouts/r").json()["position"]}
    http.post("/v1/rollouts/r/promote", json={"by": "another", "reason": "thin traffic"})
    assert f'name="seen" value="{form["seen"]}"' in http.post("/rollouts/r/promote", data=form).text


def test_an_old_resume_does_not_lift_a_newer_pause(project, http):
    start(project)
    seen = [http.post(f"/v1/rollouts/r/{each}").json()["position"] for each in ("pause", "resume", "pause")]
    assert [http.post("/v1/rollouts/r/resume", json={"seen": each}).status_code for each in seen[::2]] == [409, 200]


def test_a_control_that_only_names_the_version_behind_a_controller_is_warned_of(project, http):
    policy = QUICK | {"router": {"external": "argo"}}
    send(start(project, **policy), [VIOLATION])
    plans = [
        plan_rollout(project.store, project.write("next.yaml", policy | {"control": each})) for each in ("v1", "v11")
    ]
    assert ["left this route with v1" in " ".join(warnings_for(project.store, plan)) for plan in plans] == [False, True]


def test_an_approval_does_not_promote_a_stage_that_is_no_longer_cleared(project, http):
    rollout = start(project)
    rollout.change(lambda now: replace(now.state, cleared=True))
    seen = rollout.fresh().state.position
    rollout.fresh().change(lambda now: replace(now.state, cleared=False))
    answer = http.post("/v1/rollouts/r/promote", json={"by": "lead", "reason": "approved", "seen": seen})
    assert (answer.status_code, flag_weight(project)) == (409, 25)
