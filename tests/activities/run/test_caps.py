import time

import pytest

from kit.project import DONE, LIVE, REFUND, codes, until
from seatrial import BadInput

PRICES = {"prices": {"as_of": "2026-12-01", "per_million_tokens": {"stand-in": {"input": 1000, "output": 5000}}}}


def test_a_live_model_is_refused_without_a_cap_and_a_cost_cap_without_a_price(project, model):
    with pytest.raises(BadInput, match="--max-tokens or --max-cost"):
        project.run(project.scenario(), agent="openai:stand-in")
    with pytest.raises(BadInput, match="price of 'stand-in'"):
        project.run(project.scenario(), agent="openai:stand-in", max_cost=1)
    assert not model.requests


@pytest.mark.parametrize(
    ("cap", "most"),
    [({"max_tokens": 6000}, 50), ({"max_cost": 6}, 30), ({"max_model_calls": 20}, 20), ({"max_runs": 5}, 15)],
)
def test_sixteen_runs_at_once_stay_within_each_cap_and_the_rest_are_reported(
    project, model, either_database, cap, most
):
    project.write("seatrial.yaml", PRICES)
    evaluation = project.run(
        project.scenario(), agent="openai:stand-in", trials=40, concurrency=16, **{"max_tokens": 10**6, **cap}
    )
    assert most // 2 < len(model.requests) <= most
    assert (evaluation.verdict, evaluation.counts["fail"], evaluation.metrics["success_rate"].denominator) == (
        "inconclusive",
        0,
        40,
    )
    assert "runs were not made: the cap of" in evaluation.notes[0]


def test_the_cap_on_time_ends_runs_in_progress(project, model):
    model.hold_from = 1
    runs = project.run(
        project.scenario(), agent="openai:stand-in", trials=3, max_tokens=10**6, max_duration="1s"
    ).runs()
    assert [codes(run) for run in runs] == [{"not_run"}] * 3


def test_requests_are_paced_across_runs(project, model):
    times, think = [], model.think
    model.think = lambda messages: times.append(time.monotonic()) or think(messages)
    project.run(project.scenario(), agent="openai:stand-in", trials=4, max_tokens=10**6, requests_per_minute=600)
    # The first four may come late and together. The other eight get their turns after that, 0.1 s apart.
    assert times[-1] - times[0] > 0.65


def test_cost_counts_failed_runs_and_an_unknown_price_is_not_free(project, model):
    paths = [project.scenario("good"), project.scenario("bad", expect={"says": ["never said"]})]
    unpriced = project.run(*paths, agent="openai:stand-in", max_tokens=10**6).metrics["cost_per_verified_success"]
    project.write("seatrial.yaml", PRICES)
    priced = project.run(*paths, agent="openai:stand-in", max_cost=100).metrics["cost_per_verified_success"]
    assert (unpriced.value, unpriced.status) == (None, "indeterminate")
    assert (priced.value, priced.versions["prices"]) == (pytest.approx(6 * 0.2), "2026-12-01")


@pytest.mark.slow
def test_spending_stays_within_the_cap_across_a_kill(project, model):
    model.hold_from = 20
    path = project.scenario(script=[REFUND, DONE])
    first = project.start("run", path, *LIVE, "--max-model-calls", 60, "--trials", 40, "--concurrency", 16, "--id", "e")
    until(lambda: len(model.requests) >= 30)
    project.kill(first)
    model.released.set()
    report = project.json("resume", "e", code=3)
    assert len(model.requests) <= report["spent"]["model_calls"] == 60
    assert report["not_run"] > 0
