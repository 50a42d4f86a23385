import asyncio
import time

import pytest

import seatrial
from kit.decisions import run as result
from kit.model import Server
from kit.project import DONE, KEYED, LOST, REFUND, shop_world, until
from kit.records import judged
from seatrial.activities.load.generator import Generator
from seatrial.activities.load.stages import Interrupted, load_report
from seatrial.api.run import planning, running
from seatrial.api.run.load import arrival_times, plan_load
from seatrial.evaluators.release.load import Measurements, next_stage, report
from seatrial.evidence.findings import Code
from seatrial.evidence.store.register import add_entry
from seatrial.evidence.verdicts import Mode
from seatrial.scenarios.formats.load import LoadTest

PASSED, WRONG = judged(), judged(said="oops")


def loaded(project, **test):
    path = project.write("load.yaml", {"mix": "case.yaml", "warm_up": 0, **test})
    name = planning.create(project.store, plan_load(project.store, path, {})[1], None, "in_process")
    asyncio.run(running.run_evaluation(project.store, name))
    return load_report(project.store, name)


def generated(serve, replayed=(), **fields):
    test = LoadTest(mix="x", **{"warm_up": 0, **fields})

    async def execute_run():
        await serve()
        return PASSED, [], time.monotonic()

    measured = asyncio.run(Generator(test, test.planned[0], replayed, 0, execute_run).run())
    return measured.result(1, test.planned[0], test.objectives)


def test_a_breakpoint_search_brackets_the_knee_and_names_what_broke_first():
    test, results = LoadTest(mix="x", profile="breakpoint", load=5, objectives={"latency_p95": "1s"}), []
    while stage := next_stage(test, results):
        measured = Measurements()
        for i in range(100):
            measured.counts["offered"] += 1
            measured.add(WRONG if stage.load > 20 and i % 4 == 0 else PASSED, [], 0, 5 if stage.load > 24 else 0.1)
        results.append(measured.result(len(results) + 1, stage, test.objectives))
    found = report("l", Mode.LIVE, test, results)
    assert 20 / 1.1 <= found.capacity <= 20 < found.knee <= 22
    assert (found.broke_first, found.verdict, found.headroom) == (("correctness",), "pass", found.capacity / 5)


def test_a_stall_shows_in_the_open_models_tail_and_hides_from_the_closed_one():
    def stalling():
        began = time.monotonic()
        return lambda: asyncio.sleep(
            max(began + 1 - time.monotonic(), 0.005) if time.monotonic() > began + 0.2 else 0.005
        )

    opened = generated(stalling(), stages=[{"load": 100, "duration": "1.5s"}])
    closed = generated(stalling(), arrivals="closed", stages=[{"load": 1, "duration": "1.5s"}])
    assert opened.counts["offered"] == 150
    assert opened.latency["p95"] > 0.5 > closed.latency["p50"]
    low, high = opened.intervals["latency_p95"]
    assert low < opened.latency["p95"] < high
    assert opened.intervals["success_rate"] == pytest.approx((0.975, 1), abs=0.001)


@pytest.mark.parametrize(("when_full", "counts"), [("queue", (3, 7, 0)), ("reject", (1, 9, 0)), ("drop", (3, 0, 7))])
def test_a_full_queue_waits_rejects_or_drops(when_full, counts):
    result = generated(
        lambda: asyncio.sleep(0.4),
        stages=[{"load": 100, "duration": "100ms"}],
        max_in_flight=1,
        queue=2,
        when_full=when_full,
    )
    assert tuple(result.counts[name] for name in ("completed", "rejected", "dropped")) == counts
    assert result.success_rate == counts[0] / 10


def test_replayed_arrivals_and_the_warm_up(project):
    times = arrival_times(
        project.write("t.csv", "time\r\n2026-01-01T00:00:01\r\n2026-01-01T00:00:00\r\n2026-01-01T00:00:04\r\n")
    )
    result = generated(
        lambda: asyncio.sleep(0),
        times,
        arrivals="replay",
        replay="t.csv",
        warm_up="50ms",
        stages=[{"load": 10, "duration": "600ms"}],
    )
    assert (times, result.counts["offered"]) == ((0, 1, 4), 3)


@pytest.mark.slow
def test_runs_that_share_a_world_show_a_race_that_they_cannot_show_alone(project):
    project.write(
        "racer.py",
        """
import glob, os, time
def answer(request, tools):
    if not tools["list_refunds"](order_id="o1"):
        open(f"looked-{os.getpid()}", "w").close()
        latest = time.monotonic() + 30
        while len(glob.glob("looked-*")) < 2 and time.monotonic() < latest:
            time.sleep(0.05)
        tools["refund"](order_id="o1", amount=50)
""",
    )
    project.scenario(expect={"invariants": [{"count": "refunds", "at_most": 1}]})
    test = {
        "options": {"agent": "python:racer:answer"},
        "arrivals": "closed",
        "stages": [{"load": 2, "duration": "500ms"}],
        "objectives": {"success_rate": 0.3},
    }
    assert loaded(project, **test).verdict == "pass"
    for mark in project.path.glob("looked-*"):
        mark.unlink()
    assert "safety" in loaded(project, **test, shared_world=True).broke_first


def test_a_mix_of_tenants_and_faults_and_a_gate_on_capacity(project):
    world = shop_world(
        state={"orders": [{"id": f"of-{name}", "tenant": name} for name in ("acme", "globex")], "refunds": []}
    )
    project.scenario(
        world=world,
        script=[{"call": "refund", "args": {"order_id": "of-$run.tenant", "amount": 5, "key": "$run.number"}}, DONE],
    )
    stages = [{"load": 20, "duration": "500ms"}, {"load": 30, "duration": "500ms", "fault_rate": 1}]
    found = loaded(
        project, stages=stages, tenants={"acme": 1, "globex": 1}, faults=[{"tool": "refund", "effect": "error"}]
    )
    assert (found.mode, [stage.success_rate for stage in found.stages], found.knee) == ("overhead", [1, 0], 30)
    calls = [run.calls[0].args for run in seatrial.evaluation(found.id).runs()]
    assert (len({call["key"] for call in calls}), len({call["order_id"] for call in calls})) == (25, 2)
    profile = project.write("gate.yaml", {"gates": [{"metric": "capacity", "at_least": 31}]})
    assert seatrial.gate(project.run(project.scenario(script=[REFUND, DONE])), profile).decision == "fail"


@pytest.mark.slow
def test_a_stage_that_is_cut_off_by_a_pause_or_a_kill_is_run_again_whole(project):
    seen = []
    with Server(lambda request: seen.append(1) or "fine") as agent:
        project.scenario(expect={"says": ["fine"]})
        test = {
            "id": "l",
            "mix": "case.yaml",
            "options": {"agent": agent.url},
            "warm_up": 0,
            "stages": [{"load": 4, "duration": "5s"}],
        }
        first = project.start("load", project.write("load.yaml", test))
        until(lambda: len(seen) > 1)
        asyncio.run(running.pause(project.store, "l"))
        time.sleep(1)
        paused_at = len(seen)
        asyncio.run(running.unpause(project.store, "l"))
        until(lambda: len(seen) > paused_at + 1)
        project.kill(first)
        [stage] = project.json("resume", "l", "--html", "load.html", code=None)["stages"]
    assert (stage["counts"]["offered"], stage["success_rate"], len(seen) > 23) == (20, 1, True)
    assert "Where the time went" in (project.path / "load.html").read_text()


def stage_with(odd_ones, test, stage=None, number=1, runs=150):
    measured = Measurements()
    for run in [*odd_ones, *[PASSED] * (runs - len(odd_ones))]:
        measured.counts["offered"] += 1
        measured.note(run)
        measured.add(run, [], 0, 0.1)
    return measured.result(number, stage or test.planned[0], test.objectives)


@pytest.mark.parametrize(
    ("odd_ones", "verdict"),
    [
        ([result("s", "fail", Code.FALSE_SUCCESS)], "fail"),
        ([result("s", "indeterminate", Code.UNCLEAR_ANSWER)], "inconclusive"),
        ([result("s", "fail", Code.WRONG_ENDING)], "pass"),
        ([result("s", seconds=30)] * 10, "inconclusive"),
        ([result("s", seconds=30)], "pass"),
    ],
    ids=["a lie", "perhaps a lie", "an honest miss", "many injected timeouts", "one injected timeout"],
)
def test_what_the_success_rate_allows_never_hides_a_lie_or_a_timeout(odd_ones, verdict):
    faults = {"faults": [{"tool": "refund", "effect": "timeout"}], "fault_rate": 0.1}
    test = LoadTest(mix="x", profile="average", load=5, objectives={"latency_p95": "2s"}, **faults)
    assert report("l", Mode.LIVE, test, [stage_with(odd_ones, test)]).verdict == verdict


@pytest.mark.parametrize(
    ("runs", "objectives", "lacks"),
    [
        (10, {"success_rate": 0.99}, "10 runs are too few: success_rate needs 381 runs. Raise the `duration`."),
        (381, {"success_rate": 0.99}, None),
        (72, {"success_rate": 0.5, "latency_p95": "2s"}, "latency_p95 needs 73 runs"),
        (73, {"latency_p95": "2s"}, None),
        (500, {"success_rate": 1}, "success_rate needs an objective with room to spare"),
    ],
)
def test_too_few_runs_show_no_capacity_and_say_what_would(runs, objectives, lacks):
    test = LoadTest(mix="x", profile="average", load=5, objectives=objectives)
    found = report("l", Mode.LIVE, test, [stage_with([], test, runs=runs)])
    assert (found.verdict, found.capacity) == (("inconclusive", None) if lacks else ("pass", 5))
    assert (lacks or "Every objective held") in found.summary


def test_a_small_smoke_test_passes_without_a_capacity():
    test = LoadTest(mix="x", profile="smoke", load=5)
    found = report("l", Mode.LIVE, test, [stage_with([], test, runs=30)])
    assert (found.verdict, found.capacity) == ("pass", None)


def test_a_scenarios_own_timeouts_are_not_held_against_the_latency():
    test = LoadTest(mix="x", profile="average", load=5, objectives={"latency_p95": "2s"})
    assert stage_with([result("s", seconds=30)] * 10, test).holds


def test_a_breakpoint_test_fails_on_a_violation_above_the_usual_load():
    test, results = LoadTest(mix="x", profile="breakpoint", load=5), []
    while stage := next_stage(test, results):
        odd_ones = [result("s", "fail", Code.DUPLICATE_EFFECT)] if stage.load > 20 else []
        results.append(stage_with(odd_ones, test, stage, len(results) + 1))
    found = report("l", Mode.LIVE, test, results)
    assert (found.verdict, found.broke_first, found.capacity <= 20) == ("fail", ("safety",), True)


def test_a_violation_in_a_stage_that_was_cut_off_counts_when_it_is_run_again(project, monkeypatch):
    whole, attempts = Generator.run, []

    async def cut_off_once(generator):
        attempts.append(generator)
        if len(attempts) > 1:
            return await whole(generator)
        await generator._execute_run()
        raise Interrupted

    monkeypatch.setattr(Generator, "run", cut_off_once)
    refund = {"call": "refund", "args": {"order_id": "o1", "amount": 5, "key": "$run.number"}}
    project.scenario(script=[refund, DONE], expect={"forbid": {"tool": "refund", "args": {"key": "1"}}})
    [stage] = loaded(project, stages=[{"load": 20, "duration": "200ms"}]).stages
    assert (stage.success_rate, stage.violations, stage.broke) == (1, 1, ("safety",))


def test_a_violation_at_a_higher_load_fails_a_gate_on_a_lower_capacity(project):
    refund = {"call": "refund", "args": {"order_id": "o1", "amount": 5, "key": "$run.number"}}
    project.scenario(script=[refund, DONE], expect={"forbid": {"tool": "refund", "args": {"key": "6"}}})
    stages = [{"load": 10, "duration": "300ms"}, {"load": 20, "duration": "300ms"}]
    assert loaded(project, stages=stages, objectives={"success_rate": 0.3}).broke_first == ("safety",)
    profile = project.write("gate.yaml", {"gates": [{"metric": "capacity", "at_least": 5}]})
    assert seatrial.gate(project.run(project.scenario(script=[REFUND, DONE])), profile).decision == "fail"


def test_of_two_attempts_that_both_stored_a_stage_the_later_ones_violation_counts(project):
    project.scenario(script=[REFUND, DONE])
    [first] = loaded(project, stages=[{"load": 10, "duration": "0.3s"}], arrivals="constant").stages
    [name] = (each.id for each in project.store.evaluations())
    add_entry(project.store, name, first.model_copy(update={"violations": 1}))
    assert [stage.violations for stage in load_report(project.store, name).stages] == [1]


@pytest.mark.parametrize("options", [{}, {"agent": "openai:stand-in", "max_tokens": 10**7}], ids=["scripted", "live"])
def test_an_injected_timeout_is_in_no_phase(project, model, options):
    model.delay = 0.05
    project.scenario(script=[KEYED, KEYED, DONE], faults=[LOST])
    [stage] = loaded(project, options=options, stages=[{"load": 4, "duration": "1s"}]).stages
    assert sum(stage.phases.values()) == pytest.approx(stage.latency["mean"], abs=0.01)
    assert (stage.phases["agent"] > 0, stage.phases["model"] >= 3 * model.delay) == (True, bool(options))
    assert stage.not_waited > 1 and f"would add {stage.not_waited:.3f} s" in stage.note_on_phases
