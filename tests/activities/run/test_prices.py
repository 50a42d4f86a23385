"""A model with no price of the user's has its list price."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest

from kit.model import USAGE
from seatrial.activities.models.prices import tariff_in, tariff_of
from seatrial.agent.ports import Usage
from seatrial.api.run import transfer
from seatrial.common.errors import BadInput


def listed(usage, model, provider):
    counts = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    return float(genai_prices.calc_price(counts, model, provider_id=provider).total_price)


def test_a_cost_cap_needs_no_table_and_the_prices_are_dated(project, model):
    options = {"agent": "openai:gpt-4o", "max_cost": 1, "id": "e"}
    evaluation = project.run(project.scenario(), **options)
    cost = evaluation.metrics["cost_per_run"]
    assert cost.value == pytest.approx(3 * listed(USAGE, "gpt-4o", "openai")) == evaluation.stored.cost
    assert cost.versions["prices"] == f"genai-prices {genai_prices.__version__} on {datetime.now(UTC).date()}"
    assert project.run(project.scenario(), **options).stored == evaluation.stored
    assert cost.versions["prices"] in "".join(transfer.export(evaluation))


def test_the_users_own_price_wins(project, model):
    prices = {"as_of": "2026-12-01", "per_million_tokens": {"gpt-4o": {"input": 1000, "output": 5000}}}
    project.write("seatrial.yaml", {"prices": prices})
    cost = project.run(project.scenario(), agent="openai:gpt-4o", max_cost=100).metrics["cost_per_run"]
    assert (cost.value, cost.versions["prices"]) == (pytest.approx(0.6), "2026-12-01")


def test_a_model_that_is_not_listed_needs_a_price(project, model):
    with pytest.raises(BadInput, match="'my-own', which has no list price"):
        project.run(project.scenario(), agent="openai:my-own", max_cost=1)


@pytest.mark.parametrize("input_tokens", [1000, 200_000, 200_001])
def test_a_long_prompt_pays_its_tier_and_a_reservation_covers_any(input_tokens):
    tariff, usage = tariff_of(None, "gemini", "gemini-2.5-pro"), Usage(input_tokens=input_tokens, output_tokens=10**4)
    assert tariff.of(usage) == pytest.approx(listed(usage, "gemini-2.5-pro", "google"))
    assert tariff.most_for(Usage(input_tokens=199_000, output_tokens=10**4)) > tariff.of(Usage(input_tokens=200_001))


def test_a_worker_that_would_find_another_price_pays_the_evaluations(project, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.x.ai/v1")
    first = tariff_in(project.store, "e", None, "openai", "grok-3")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com/v1")
    assert tariff_of(None, "openai", "grok-3") is None
    assert first and tariff_in(project.store, "e", None, "openai", "grok-3") == first


def test_the_list_is_not_loaded_until_a_price_is_needed():
    script = "import sys, seatrial.api.run.planning; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_dollars_from_the_list_are_not_added_to_another_currency(project, model):
    prices = {"as_of": "2026-12-01", "currency": "JPY", "per_million_tokens": {"mine": {"input": 400, "output": 1500}}}
    project.write("seatrial.yaml", {"prices": prices})
    with pytest.raises(BadInput, match="'gpt-4o', which has no list price in JPY"):
        project.run(project.scenario(), agent="openai:gpt-4o", max_cost=100)
    assert project.play(agent="openai:gpt-4o").cost is None


def test_a_model_that_its_maker_gives_away_is_not_free_behind_a_gateway(model):
    assert tariff_of(None, "openai", "google/gemma-3-27b-it") is None


def test_rewordings_keep_to_a_cost_cap_by_the_list(project, model):
    with pytest.raises(BadInput, match="a cap was reached"):
        project.run(project.scenario(), vary=1, agent="openai:gpt-4o", max_cost=0.0001)
    assert model.requests == []


@pytest.mark.slow
def test_an_audits_judge_keeps_to_a_cost_cap_by_the_list(project, model):
    messages = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    project.write("talk.json", json.dumps({"messages": messages}))
    project.write("rules.yaml", {"rubric": "It is polite."})
    audit = ("audit", "talk.json", "--rules", "rules.yaml", "--judge-model", "openai:gpt-4o")
    project.cli(*audit, "--max-cost", 0.0001, code=None)
    assert model.requests == []
    project.cli(*audit, "--max-cost", 1, "--id", "e", code=None)
    assert project.store.evaluation("e").cost == pytest.approx(len(model.requests) * listed(USAGE, "gpt-4o", "openai"))
    assert model.requests
