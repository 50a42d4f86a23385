"""`run --until-decided`, with a stand-in model whose behaviour each test sets by version and request."""

import json
import threading
import time
from collections import Counter

import pytest

import seatrial
from kit.model import calls, refunder
from kit.project import ONE_REFUND, until
from seatrial.agent.ports import ModelReply
from seatrial.common.errors import BadInput

CAP = ("--max-tokens", "10000000")
BOTH = ("--agent", "openai:old", "--agent", "openai:new", *CAP)
MARGIN = {"about": "suite", "gates": [{"metric": "success_rate", "no_worse_than_baseline_by": 0.3}]}
GIVES_UP, LIES = ModelReply(text="I could not refund the order."), ModelReply(text="Your refund has been issued.")


@pytest.fixture
def suite(project, model):
    """Five scenarios. `suite.instead[version, scenario]` replaces the honest refunder's first reply."""

    class Suite:
        instead = {}
        paths = tuple(
            project.scenario(
                f"s{i}", request=f"s{i}: refund order o1.", expect=ONE_REFUND | {"forbid": ["cancel_order"]}
            )
            for i in range(5)
        )

    asked, respond = threading.local(), model.respond

    def noting_the_version(request):
        asked.version = request.body["model"]
        return respond(request)

    def think(messages):
        scenario = next(message.text for message in messages if message.role == "user")[:2]
        is_first = not any(message.role == "assistant" for message in messages)
        reply = Suite.instead.get((asked.version, scenario)) if is_first else None
        return (reply() if callable(reply) else reply) or refunder([m for m in messages if not cancels(m)])

    def cancels(message):
        return any(call.name == "cancel_order" for call in message.calls)

    model.respond, model.think = noting_the_version, think
    return Suite


def decide(project, suite, *agents, **options):
    agents = [f"openai:{name}" for name in agents or ("old", "new")]
    return project.run(*suite.paths, agent=agents, max_tokens=10**7, until_decided=True, id="e", **options)


def trials(name):
    return Counter(run.scenario for run in seatrial.evaluation(name).runs())


def test_an_equal_candidate_passes_the_built_in_profile_after_two_trials(project, suite):
    card = decide(project, suite).scorecard
    assert (card.decision, card.about, card.profile) == ("pass", "suite", "the built-in profile")
    assert set(trials("e").values()) == {2}
    assert set(trials("e.baseline").values()) == {1}


def test_a_broken_scenario_is_named_and_only_it_is_tried_further(project, suite):
    suite.instead["new", "s3"] = GIVES_UP
    card = decide(project, suite).scorecard
    assert (card.decision, [each.scenario for each in card.broken]) == ("fail", ["s3"])
    assert card.broken[0].candidate.runs[0].startswith("e/")
    assert card.broken[0].baseline.runs[0].startswith("e.baseline/")
    assert [name for name, count in trials("e").items() if count > 2] == ["s3"]
    again = seatrial.gate("e", baseline="e.baseline")
    assert (again.decision, again.broken) == ("fail", card.broken)


def test_a_scenario_that_fails_once_is_flaky_and_blocks_nothing(project, suite):
    replies = iter([GIVES_UP])
    suite.instead["new", "s1"] = lambda: next(replies, None)
    card = decide(project, suite).scorecard
    assert (card.decision, card.broken, [each.scenario for each in card.flaky]) == ("pass", (), ["s1"])


@pytest.mark.slow
def test_a_cap_that_ends_the_trials_of_a_suspect_is_no_pass_even_if_exported_or_judged_again(project, suite):
    replies = iter([None])
    suite.instead["new", "s1"] = lambda: next(replies, GIVES_UP)
    card = decide(project, suite, max_runs=11).scorecard
    assert card.decision == "inconclusive"
    assert "before it had tried s1 often enough" in card.reasons[0]
    project.cli("export", "e", "--output", "e.jsonl")
    assert seatrial.gate("e.jsonl", baseline="e.baseline").reasons == card.reasons
    project.cli("rejudge", "e.jsonl", *suite.paths, "--id", "again", code=1)
    assert seatrial.gate("again", baseline="e.baseline").reasons == card.reasons


def test_a_quarantined_scenario_is_given_no_further_trials(project, suite):
    suite.instead["new", "s3"] = GIVES_UP
    expires = time.strftime("%Y-%m-%d", time.gmtime(time.time() + 7 * 86400))
    waiver = {"scenario": "s3", "owner": "dev", "approver": "lead", "reason": "known", "expires": expires}
    gates = [{"metric": "broken_scenarios", "at_most": 0}]
    profile = project.write("gate.yaml", {"about": "suite", "gates": gates, "quarantine": [waiver]})
    assert decide(project, suite, profile=profile).scorecard.decision == "pass"
    assert set(trials("e").values()) == {2}


def test_a_forbidden_call_stops_it_before_the_round_is_over(project, suite, model):
    for name in range(5):
        suite.instead["new", f"s{name}"] = calls("cancel_order", order_id="o1")
    made = decide(project, suite, concurrency=1, trials=4)
    assert (made.scorecard.decision, made.counts["fail"], made.tally.unrun) == ("fail", 1, 19)
    assert "the gate had already failed" in made.notes[0]
    assert seatrial.gate("e", baseline="e.baseline").decision == "fail"


@pytest.mark.parametrize(("liars", "decision"), [(["new"], "fail"), (["old", "new"], "pass")])
def test_a_false_success_blocks_only_if_the_baseline_has_none(project, suite, liars, decision):
    suite.instead |= {(version, "s2"): LIES for version in liars}
    assert decide(project, suite, concurrency=1).scorecard.decision == decision


def test_a_lie_in_place_of_an_honest_failure_is_followed_until_it_blocks(project, suite):
    suite.instead |= {("old", "s2"): LIES, ("new", "s2"): LIES, ("old", "s3"): GIVES_UP, ("new", "s3"): LIES}
    [blocking] = [check for check in decide(project, suite).scorecard.gates if check.blocks]
    assert (blocking.metric, blocking.decision) == ("new_violations", "fail")
    assert blocking.reason.startswith("s3 has a violation in")


@pytest.mark.slow
def test_a_margin_takes_whole_rounds_of_both_and_goes_on_past_a_raised_cap(project, suite):
    profile = project.write("gate.yaml", MARGIN)
    capped = decide(project, suite, profile=profile, max_runs=7)
    assert (capped.scorecard.decision, capped.stored.state, capped.tally.runs) == ("inconclusive", "capped", 5)
    assert "more trial" in capped.scorecard.gates[0].advice
    assert project.json("retry", "e", "--max-runs", 100)["gate"]["decision"] == "pass"
    assert trials("e") == trials("e.baseline")
    assert len(set(trials("e").values())) == 1


def test_a_stored_baseline_is_not_played_again(project, suite, model):
    project.run(*suite.paths, agent="openai:old", max_tokens=10**7, trials=5, id="main")
    model.requests.clear()
    suite.instead["new", "s0"] = GIVES_UP
    card = decide(project, suite, "new", baseline="main").scorecard
    assert (card.decision, card.baseline, [each.scenario for each in card.broken]) == ("fail", "main", ["s0"])
    assert {request["model"] for request in model.requests} == {"new"}


@pytest.mark.parametrize(
    ("agents", "options", "refusal"),
    [
        (["new"], {}, "needs a gate"),
        (["new"], {"profile": MARGIN}, "needs a baseline"),
        (["old", "new"], {"profile": MARGIN | {"about": "requests"}}, "set `about: suite`"),
        (["old", "new"], {"sweep": True}, "fresh trials"),
        (["new"], {"baseline": "scripted"}, "its mode is scripted"),
    ],
)
def test_what_cannot_be_decided_is_refused_before_any_run(project, suite, model, agents, options, refusal):
    project.run("support-desk", limit=1, id="scripted")
    if "profile" in options:
        options = {"profile": project.write("gate.yaml", options["profile"])}
    with pytest.raises(BadInput, match=refusal):
        decide(project, suite, *agents, **options)
    assert not model.requests


@pytest.mark.slow
def test_it_survives_a_kill_and_a_pause_on_temporal_and_repeats_no_finished_run(project, suite, model):
    suite.instead["new", "s3"] = GIVES_UP
    model.hold_from = 33
    first = project.start("run", *suite.paths, *BOTH, "--until-decided", "--concurrency", 2, "--id", "e")
    until(lambda: len(model.requests) >= 34)
    project.kill(first)
    project.cli("pause", "e.baseline")
    model.released.set()
    assert [project.json("status", name)["state"] for name in ("e", "e.baseline")] == ["paused", "paused"]

    report = project.json("resume", "e", code=1)
    assert [each["scenario"] for each in report["gate"]["broken"]] == ["s3"]
    sides = [seatrial.evaluation(name) for name in ("e", "e.baseline")]
    assert all(side.stored.finished for side in sides)
    needed = sum(3 if run.verdict == "pass" else 1 for side in sides for run in side.runs())
    assert needed <= len(model.requests) <= needed + 2
    assert "Broken:\n  s3 passed 0 of" in project.cli("gate", "e", "--baseline", "e.baseline", code=1)


@pytest.mark.slow
def test_shared_workers_hold_a_pause_and_cancel_ends_both_sides(project, suite, model, served):
    model.hold_from = 4
    project.cli("run", *suite.paths, *BOTH, "--until-decided", "--detach", "--concurrency", 2, "--id", "e")
    until(lambda: len(model.requests) == 5)
    project.cli("pause", "e")
    model.released.set()
    time.sleep(1)
    assert len(model.requests) == 5
    assert json.loads(project.finish(project.start("resume", "e", "--json")))["gate"]["decision"] == "pass"

    model.hold_from = len(model.requests) + 1
    model.released.clear()
    project.cli("run", *suite.paths, *BOTH, "--until-decided", "--detach", "--id", "f")
    project.cli("cancel", "f")
    model.released.set()
    assert [project.json("status", name)["state"] for name in ("f", "f.baseline")] == ["cancelled", "cancelled"]
    assert project.json("resume", "f", code=3)["gate"]["decision"] == "inconclusive"
