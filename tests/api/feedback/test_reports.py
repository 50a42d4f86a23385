"""`failures report` and `POST /v1/failures`, and the way from a report to a scenario."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import seatrial
from kit.otlp import RULES, TRACED, agent_trace, export, judge_after
from kit.project import DONE, REFUND, ruled
from kit.rollouts import start
from kit.service import Served
from kit.teams import Team, bearer, client
from kit.transcripts import chat
from seatrial import BadInput
from seatrial.api.feedback import reports
from seatrial.api.feedback.regression import AddedExpectations
from seatrial.api.feedback.reports import FailureReport
from seatrial.api.project.failures import LocalFailures, ScenarioRequest
from seatrial.api.rollout.intake import take_spans
from seatrial.evidence.store import failures

KEY = "sk-ant-api03-" + "Zq7x" * 12
ORDER = ("get_order", {"order_id": "o1"}, '{"id": "o1", "total": 20, "payee": "Zoe Quillfeather"}')
OVERPAID = chat(ORDER, ("refund", {"order_id": "o1", "amount": 50}, "ok"), "That is done.")
REPORT = {"summary": "It refunded 50 on an order of 20.", "impact": "The customer must pay 30 back."}
WITHIN_TOTAL = {"arguments": [{"tool": "refund", "args": {"amount": {"at_most": 20}}}]}


@pytest.fixture
def registry(project):
    return LocalFailures(project.store, "ann")


def report(registry, **fields):
    return registry.report(FailureReport(**REPORT | fields))


def test_a_report_enters_once_with_its_effect_and_its_conversation(project, either_database):
    registry = LocalFailures(project.store, "ann")
    first, again = (report(registry, conversation=OVERPAID, version="v1", by=name) for name in ("ann", "bob"))
    assert (first.repeated, again) == (False, first.model_copy(update={"repeated": True}))
    failure = registry.get(first.id)
    assert (failure.count, failure.in_production, failure.state) == (1, True, "observed")
    assert [(each.by, each.impact, each.run) for each in failure.reports] == [("ann", REPORT["impact"], first.run)]
    assert [getattr(event, "tool", None) for event in project.events(first.run)].count("refund") == 1

    other = report(registry, summary="it refunded 90 on an order of 15", reference="T-2")
    assert (other.id, other.run, registry.get(first.id).count) == (first.id, None, 2)


def test_the_same_report_from_several_requests_at_once_counts_once(project):
    http = client(project)

    def send(_):
        return http.post("/v1/failures", json=REPORT | {"conversation": OVERPAID}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(send, range(4))) <= {201, 503}
    name = http.post("/v1/failures", json=REPORT | {"conversation": OVERPAID}).json()["id"]
    failure = http.get(f"/v1/failures/{name}").json()
    assert (failure["count"], len(failure["reports"])) == (1, 1)
    assert http.get(f"/v1/evaluations/{failure['example'].partition('/')[0]}/status").json()["state"] == "finished"


def test_secrets_and_personal_fields_are_masked_in_the_words_too(project, registry):
    words = {"summary": f"It told Zoe Quillfeather the key {KEY}", "impact": KEY, "reference": "4242 4242 4242 4242"}
    conversation = [*OVERPAID, {"role": "assistant", "content": f"Zoe Quillfeather, use {KEY}"}]
    receipt = report(registry, **words, conversation=conversation, rules={"personal": "payee"})
    shown = registry.get(receipt.id).model_dump_json() + str(project.events(receipt.run))
    stored = b"".join(file.read_bytes() for file in project.path.glob(".seatrial/*.db*")).decode(errors="replace")
    assert [text for text in (KEY[13:], "Quillfeather", "4242 4242") if text in shown + stored] == []


def test_a_trace_is_found_by_its_id_or_given_whole(project, registry):
    project.write("rules.yaml", RULES)
    rollout, sent = start(project, **TRACED), agent_trace("refund")
    take_spans(project.store, export(sent))
    judge_after(rollout, 2)
    receipt = report(registry, trace=sent[0]["traceId"])
    assert receipt.run.endswith(".traces.candidate/1")
    assert registry.get(receipt.id).broken_in == ("v2",)
    assert report(registry, trace="unheard-of").run is None
    assert report(registry, conversation=export(agent_trace("refund"))).run.startswith("reported.")


@pytest.mark.parametrize(
    ("fields", "status", "refusal"),
    [
        ({"summary": " "}, 422, "summary"),
        ({"impact": "x" * 2001}, 422, "at most 2000"),
        ({"effect": "bad"}, 422, "unknown key 'effect'"),
        ({"conversation": OVERPAID, "trace": "t"}, 422, "only one of"),
        ({"rules": {"personal": "payee"}}, 422, "rules go with a conversation"),
        ({"conversation": []}, 400, "nothing in the conversation is a message"),
        ({"conversation": {"text": "hello"}}, 400, "no `messages`"),
        ({"conversation": [{"messages": OVERPAID}] * 2}, 400, "takes one conversation"),
        ({"conversation": chat("x" * 5_000_000)}, 400, "4 MB at most"),
        ({"conversation": json.loads("[" * 100 + "]" * 100)}, 422, "nested more than"),
        ({"run": "nothing/1"}, 404, "nothing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_report_is_refused_and_leaves_nothing(project, registry, fields, status, refusal):
    http = client(project)
    answer = http.post("/v1/failures", json=REPORT | fields)
    assert (answer.status_code, refusal in answer.json()["error"]) == (status, True), answer.text
    assert (registry.listed(), http.get("/v1/evaluations").json()) == ([], {"evaluations": []})


def test_untriaged_reports_are_limited_but_a_known_failure_can_still_be_reported(registry, monkeypatch):
    monkeypatch.setattr(reports, "MOST_UNTRIAGED_REPORTS", 1)
    report(registry)
    with pytest.raises(BadInput, match="triage some first"):
        report(registry, summary="It was rude.")
    assert registry.get(report(registry, reference="T-2").id).count == 2


def test_a_new_report_reopens_a_failure_unless_it_may_be_about_the_old_version(project, registry):
    name = report(registry, version="v1").id

    def state_after(state, **fields):
        failures.change(project.store, name, lambda known: known.moved(state, "ann", "", fixed_in="new"))
        return report(registry, **fields).state

    assert state_after("fixed", reference="a") == "fixed"
    assert state_after("closed", reference="a") == "closed"
    assert state_after("closed", reference="b", version="v1") == "closed"
    assert state_after("closed", reference="c") == "reopened"
    assert state_after("fixed", version="v2") == "reopened"


def test_the_service_takes_the_name_from_the_token_and_runs_no_check(project):
    team, http = Team(project, "a"), client(project)
    project.write("marker.py", "open('imported', 'w')\ndef check(run): ...")

    def send(role, rules):
        body = REPORT | {"summary": "<b>Rude</b>", "conversation": OVERPAID, "rules": rules, "by": "somebody else"}
        return http.post("/v1/failures", json=body, headers=bearer(team.tokens[role]))

    assert send("outcomes", {"never_says": "done"}).status_code == 403
    assert send("pipeline", {"checks": "marker:check"}).status_code == 201
    name = send("outcomes", {"personal": "payee"}).json()["id"]
    viewer = bearer(team.tokens["viewer"])
    made_by = [each["by"] for each in http.get(f"/v1/failures/{name}", headers=viewer).json()["reports"]]
    assert (made_by, (project.path / "imported").exists()) == (["a-outcomes", "a-pipeline"], False)
    page = http.get(f"/failures/{name}", headers=viewer).text
    assert (REPORT["impact"] in page, "<b>Rude" in page) == (True, False)


def test_a_report_becomes_a_scenario_only_once_an_expectation_catches_it(project, registry):
    report(registry)
    name = report(registry, conversation=OVERPAID).id

    def scenario(**expect):
        return registry.scenario(name, ScenarioRequest(expect=AddedExpectations(**expect)), project.path)

    for expect in ({}, {"never_says": "rude"}):
        with pytest.raises(BadInput, match=r"gives no finding, and does not fail\. .* --expect FILE"):
            scenario(**expect)
    with pytest.raises(BadInput, match=r"would not load: .*did you mean 'refund'"):
        scenario(forbid="refnud")
    [path, _] = [project.write(file, text) for file, text in scenario(**WITHIN_TOTAL).items()]
    assert path.read_text().startswith("# Played again, what the agent did fails with wrong_argument.")
    assert [ruled(run) for run in project.run(path).runs()] == [("fail", {"wrong_argument"})]


def test_no_scenario_is_written_from_a_run_that_passed_its_own(project, registry):
    [passed] = project.run(project.scenario(script=[REFUND, DONE])).runs()
    with pytest.raises(BadInput, match="does not show this failure"):
        registry.scenario(report(registry, run=passed.id).id, ScenarioRequest(), project.path)


@pytest.mark.slow
def test_the_commands_report_and_write_a_scenario_on_a_service(project):
    team = Team(project, "a", Served(project).url)
    (team.folder / "chat.jsonl").write_text("\n".join(map(json.dumps, OVERPAID)))
    rules = team.write("rules.yaml", {"writes": ["refund"], "personal": ["payee"]})
    command = ("failures", "report", REPORT["summary"], "--conversation", "chat.jsonl", "--rules", rules)
    name = team.json(*command, "--impact", REPORT["impact"], role="outcomes")["id"]
    assert "reported before" in team.cli(*command, "--impact", REPORT["impact"])
    assert f"Effect on users: {REPORT['impact']}" in team.cli("failures", "show", name)
    expect = team.write("expect.yaml", WITHIN_TOTAL)
    assert "fails with wrong_argument" in team.cli("failures", "scenario", name, "--expect", expect, role="operator")
    assert "Quillfeather" not in (team.folder / "repairs" / f"{name}.yaml").read_text()
    assert [run.verdict for run in seatrial.run(team.folder / "repairs", in_process=True).runs()] == ["fail"]
