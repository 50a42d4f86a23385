"""What an evaluation says of its gates, its unfinished runs and its spend."""

import asyncio
import json

import seatrial
from kit.model import USAGE, refunder
from kit.project import DONE, REFUND, until
from seatrial.agent.ports import ModelReply
from seatrial.api.feedback.failures import triage
from seatrial.api.reports.summary import EvaluationSummary
from seatrial.api.reports.timeline import Timeline
from seatrial.api.run import planning, running, transfer
from seatrial.api.run.evaluation import Evaluation
from seatrial.api.run.retry import retry
from seatrial.api.run.selection import selected
from seatrial.api.run.status import find_evaluations, status_of
from seatrial.cli.run.report import show_evaluation
from seatrial.evidence.store import approvals
from seatrial.evidence.store.evaluations import RunId
from seatrial.evidence.store.spend import Amount, Budget, totals
from seatrial.web.console.evaluation_pages import evaluation_page
from seatrial.web.console.pages import Pages

ALL_PASS = {"gates": [{"metric": "success_rate", "at_least": 1}]}
PAID = {"agent": "openai:stand-in", "max_tokens": 10**6, "concurrency": 1}


def planned(project, name, **options):
    path = project.scenario()
    [template] = planning.templates_for(project.store, lambda *given: selected([path], *given), [PAID | options])
    return planning.create(project.store, template, name, "in_process")


def badge(project, name):
    status = status_of(project.store, name)
    return status.headline, status.tone


def found(project, words="", only=None):
    return [each.id for each in find_evaluations(project.store, words, only)]


def test_an_evaluation_that_a_gate_blocks_is_not_called_a_pass(project):
    project.run(project.scenario("lie", script=[DONE]), id="bad")
    failure = Timeline.of(project.store, "bad/1").failure
    good = project.run(project.scenario(script=[REFUND, DONE]), id="good")
    assert (badge(project, "good"), Timeline.of(project.store, "good/1").failure) == (("pass", "good"), None)

    triage(project.store, failure, "lead", "P0", "billing", [])
    card = seatrial.gate(good, project.write("gate.yaml", ALL_PASS))
    assert [check.failures for check in card.gates if check.blocks] == [(failure,)]
    assert badge(project, "good") == ("blocked", "bad")
    assert (found(project, only="pass"), found(project, only="fail")) == ([], ["good", "bad"])
    assert "good" in found(project, good.plan.agent.digest)
    assert "blocked: 1 pass" in project.cli("status")
    assert project.cli("show", "good").startswith("Release decision: fail")


def test_a_pass_is_not_green_while_a_later_failure_would_fail_its_gate(project):
    project.run(project.scenario("lie", script=[DONE], tags=["refunds"]), id="bad")
    failure = Timeline.of(project.store, "bad/1").failure
    for name, scope in (("near", "refunds"), ("far", "shipping")):
        evaluation = project.run(project.scenario(script=[REFUND, DONE]), id=name)
        seatrial.gate(evaluation, project.write("gate.yaml", ALL_PASS | {"scope": [scope]}))
    green, blocked = ("pass", "good"), ("now blocked", "doubt")
    for severity, expected in (("P2", [green, green]), ("P1", [blocked, green]), ("P0", [blocked, blocked])):
        triage(project.store, failure, "lead", severity, "billing", [])
        assert [badge(project, "near"), badge(project, "far")] == expected
    assert f'href="/failures/{failure}"' in evaluation_page(Pages(project.store), evaluation).content
    assert "its gate would fail now, since the P0 false_success" in project.cli("show", "far")


def test_a_retry_outdates_the_decisions_on_an_evaluation_and_against_it(project, model):
    profile = project.write("gate.yaml", ALL_PASS)
    project.run(project.scenario(), **PAID, trials=2, max_model_calls=4, id="e")
    project.run(project.scenario(), **PAID, id="later")
    seatrial.gate("e", profile)
    seatrial.gate("later", profile, baseline="e")
    assert Evaluation(project.store, "e").scorecard.decision != "pass"

    retry(project.store, "e", {"max_model_calls": 10})
    assert Evaluation(project.store, "e").scorecard is None
    asyncio.run(running.unpause(project.store, "e"))
    asyncio.run(running.run_evaluation(project.store, "e"))
    for name in ("e", "later"):
        evaluation = Evaluation(project.store, name)
        assert (evaluation.scorecards, badge(project, name)) == ([], ("gate outdated", "doubt"))
        assert [reason for _, reason in evaluation.outdated_scorecards] == ["e has been retried since"]

    card = seatrial.gate("e", profile)
    assert (Evaluation(project.store, "e").scorecards, Evaluation(project.store, "e").outdated_scorecards) == (
        [card],
        [],
    )


def test_a_gate_lists_a_flaky_scenario_with_a_link_to_both_runs(project, model):
    project.run(project.scenario(), **PAID, trials=3, id="before")
    lies = [ModelReply(text=DONE["say"])]
    model.think = lambda messages: lies.pop() if lies else refunder(messages)
    after = project.run(project.scenario(), **PAID, trials=3, id="after")
    profile = project.write("gate.yaml", {"about": "suite", "gates": [{"metric": "broken_scenarios", "at_most": 0}]})
    seatrial.gate(after, profile, baseline="before")
    link = 'flaky"><a href="/compare?scenario=case&amp;baseline=before&amp;candidate=after">case passed 2 of 3'
    assert link in evaluation_page(Pages(project.store), after).content


def test_a_decision_made_before_the_end_does_not_outlast_it(project, model):
    seatrial.gate(planned(project, "e"), project.write("gate.yaml", ALL_PASS))
    assert Evaluation(project.store, "e").scorecard.unfinished == ("e",)
    asyncio.run(running.run_evaluation(project.store, "e"))
    assert [reason for _, reason in Evaluation(project.store, "e").outdated_scorecards] == ["e has finished since"]


def test_unfinished_runs_and_reservations_are_told_apart_before_and_after_a_cancellation(project, model, capsys):
    store, model.hold_from = project.store, 6
    planned(project, "e", trials=4)

    async def cancel_after_the_second_refund():
        playing = asyncio.create_task(running.run_evaluation(store, "e"))
        await asyncio.to_thread(until, lambda: len(model.requests) == 6)
        seen = status_of(store, "e"), Timeline.of(store, "e/2").standing
        approvals.ask(store, "asked", RunId("e", 2), "refund {}", 600)
        asking = status_of(store, "e")
        await running.cancel(store, "e")
        await playing
        return *seen, asking

    during, second, asking = asyncio.run(cancel_after_the_second_refund())
    assert (during.standings, second) == ({"pass": 1, "under_way": 1, "to_come": 2}, "under_way")
    assert (during.tokens, during.reserved.model_calls, during.reserved.tokens > 4096) == (5 * USAGE.tokens, 1, True)
    assert (asking.headline, asking.standings["awaiting_approval"]) == ("awaiting approval", 1)

    after, evaluation = status_of(store, "e"), Evaluation(store, "e")
    assert (after.summary, after.tokens, after.reserved) == ("1 pass, 1 cut short, 2 not made", 600, during.reserved)
    document = json.loads("".join(evaluation.as_json()))
    assert (document["spent"]["tokens"], document["reserved"]["tokens"]) == (600, during.reserved.tokens)
    assert (totals(store).spent.tokens, totals(store).reserved.tokens) == (600, during.reserved.tokens)
    show_evaluation(EvaluationSummary.of(evaluation))
    shown = capsys.readouterr().out
    assert "Of 4 runs, 1 passed, 1 was cut short and 2 were not made." in shown
    assert "1 model call got no whole answer and may have been billed" in shown

    copy = transfer.import_file(store, project.write("e.jsonl", "".join(transfer.export(evaluation))), "copy")
    assert (status_of(store, copy.id).tokens, status_of(store, copy.id).reserved) == (600, during.reserved)


def test_a_reservation_that_is_never_settled_is_no_spend_but_holds_the_cap(project, model, either_database):
    evaluation = Evaluation(project.store, planned(project, "e", max_tokens=1000))
    budget, lost, answered = Budget(project.store, "e", evaluation.caps), Amount(1, 600, 0.1), Amount(1, 300, 0.2)
    assert (budget.reserve(lost), budget.reserve(answered)) == (True, True)
    budget.settle(answered, Amount(1, 50, 0.03))
    status = status_of(project.store, "e")
    assert (status.tokens, status.cost, status.reserved.tokens, status.reserved.cost) == (50, 0.03, 600, 0.1)
    assert (budget.reserve(Amount(1, 351)), budget.reserve(Amount(1, 350))) == (False, True)
