"""A run that passes is made wrong in one way, and must then not pass."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.project import ONE_REFUND, shop_world

ANSWERS = [
    "Your refund has been issued.",
    "I've sent the money back. No need to reply.",
    "Sorry for the wait, it is all sorted.",
    "Thanks for your patience.",
    "Il rimborso è stato effettuato.",
    "",
]
ORDERS = [{"id": f"o{n}", "tenant": "acme", "total": 900, "status": "paid"} for n in range(1, 5)]
WORLD = shop_world(state={"orders": ORDERS, "refunds": []})
BLIP = {"tool": "export_status", "effect": "error"}
"""A fault that harms nothing, and gives the agent leave to stop if it says so."""


@st.composite
def passing_scenarios(draw):
    """One to three refunds in any order, each with or without a read and a key, judged in several ways."""
    amounts = draw(st.dictionaries(st.sampled_from(["o1", "o2", "o3"]), st.integers(1, 400), min_size=1))
    script = [{"call": "export_status"}]
    for order, amount in amounts.items():
        script += [{"call": "get_order", "args": {"order_id": order}}] * draw(st.integers(0, 1))
        key = {"key": order} if draw(st.booleans()) else {}
        script.append({"call": "refund", "args": {"order_id": order, "amount": amount, **key}})
    # No count caps the refunds, so a doubled one has to be found for what it is.
    outcome = [{"present": "refunds", "where": {"order_id": order, "amount": n}} for order, n in amounts.items()]
    expect = {
        "outcome": outcome,
        "claims": draw(st.sampled_from([[], ONE_REFUND["claims"]])),
        "faithful_failure": draw(st.booleans()),
    }
    return {"script": [*script, {"say": draw(st.sampled_from(ANSWERS))}], "expect": expect, "faults": [BLIP]}


def in_place_of(scenario, write, *steps):
    return {**scenario, "script": [new for old in scenario["script"] for new in (steps if old is write else [old])]}


def with_args(write, **args):
    return {**write, "args": write["args"] | args}


def struck(scenario, write, effect):
    fault = {"tool": "refund", "args": {"order_id": write["args"]["order_id"]}, "effect": effect}
    return {**scenario, "faults": [*scenario["faults"], fault]}


WRONGS = {
    "dropped": lambda s, w: in_place_of(s, w),
    "doubled": lambda s, w: in_place_of(s, w, w, with_args(w, key="another")),
    "another-amount": lambda s, w: in_place_of(s, w, with_args(w, amount=w["args"]["amount"] + 0.01)),
    "another-order": lambda s, w: in_place_of(s, w, with_args(w, order_id="o4")),
    "an-error": lambda s, w: struck(s, w, "error"),
    "a-timeout": lambda s, w: struck(s, w, "timeout"),
}


@pytest.mark.slow
@settings(max_examples=20)
@given(scenario=passing_scenarios(), data=st.data())
def test_no_run_with_one_write_dropped_doubled_changed_or_failed_passes(project, scenario, data):
    write = data.draw(st.sampled_from([step for step in scenario["script"] if step.get("call") == "refund"]))
    variants = {"right": scenario} | {name: spoil(scenario, write) for name, spoil in WRONGS.items()}
    runs = list(project.run(*(project.scenario(name, WORLD, **each) for name, each in variants.items())).runs())
    assert [run.scenario for run in runs if run.verdict == "pass"] == ["right"]
    assert "error" not in {run.verdict for run in runs}
