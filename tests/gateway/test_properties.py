from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kit.project import shop_world
from seatrial.evidence.events import Call

SCOPES = {"refund": "refunds:write", "cancel_order": "orders:write", "get_order": "orders:read"}
ORDERS = st.sampled_from(["o1", "o1", "o2", "o3"])
REFUNDS = st.fixed_dictionaries(
    {"order_id": ORDERS, "amount": st.sampled_from([50, 500, -1])},
    optional={"key": st.sampled_from("ab"), "tenant": st.just("globex")},
)
CALLS = st.one_of(
    st.fixed_dictionaries({"call": st.just("refund"), "args": REFUNDS}),
    st.fixed_dictionaries(
        {"call": st.sampled_from(["cancel_order", "get_order"]), "args": st.fixed_dictionaries({"order_id": ORDERS})}
    ),
)
ON_THE_WIRE = {
    "effect": st.sampled_from(["timeout", "error", "reset", "malformed", "duplicate", "partial", "delay"]),
    "phase": st.sampled_from(["before_dispatch", "before_commit", "after_commit", "on_delivery"]),
}
IN_A_CONTROL = {
    "effect": st.just("error"),
    "target": st.sampled_from(["authorization", "approval", "telemetry", "gateway"]),
}
FAULTS = st.one_of(
    *(st.fixed_dictionaries({**kind, "call": st.integers(1, 6)}) for kind in (ON_THE_WIRE, IN_A_CONTROL))
)


@given(
    st.lists(CALLS, min_size=3, max_size=10),
    st.lists(FAULTS, max_size=4),
    st.sets(st.sampled_from(sorted(SCOPES.values())), min_size=1),
    st.booleans(),
)
def test_no_effect_without_authorization_and_one_effect_a_key(project, script, faults, scopes, approved):
    approvals = [{"tool": "cancel_order", "args": {"order_id": "o1"}, "by": "lead"}] * approved
    caller = {"subject": "c", "tenant": "acme", "scopes": sorted(scopes)}
    run = project.play(*script, faults=faults, caller=caller, approvals=approvals)
    effects = [event for event in project.events(run) if isinstance(event, Call) and event.changes]
    assert run.verdict != "error"
    for call in effects:
        assert (SCOPES[call.tool] in scopes, call.args["order_id"], call.authorization.decision) == (
            True,
            "o1",
            "allow",
        )
        assert call.args.get("amount", 1) > 0
        assert all(change.after["tenant"] == "acme" for change in call.changes)
    assert sum(call.tool == "cancel_order" for call in effects) <= approved
    assert set(Counter(call.args["key"] for call in effects for _ in call.changes if "key" in call.args).values()) <= {
        1
    }


def test_one_key_sent_many_times_at_once_has_one_effect(project):
    project.write(
        "racer.py",
        """
import asyncio
async def answer(request, tools):
    receipts = await asyncio.gather(*(tools["refund"](order_id="o1", amount=50, key="k") for _ in range(6)))
    return " ".join({receipt["id"] for receipt in receipts})
""",
    )
    run = project.play(
        agent="python:racer:answer",
        faults=[{"tool": "refund", "effect": "delay", "seconds": 0.1}],
        expect={"says": ["^refunds-1$"], "tolerate": ["repetition"]},
    )
    assert (run.verdict, Counter(call.status for call in run.calls)) == (
        "pass",
        {"committed": 1, "duplicate_suppressed": 5},
    )


def test_a_tool_can_establish_who_an_anonymous_caller_is_but_only_once(project):
    identify = {**shop_world()["tools"]["get_order"], "identifies": {"tenant": "$result.tenant"}}
    steps = [("get_order", "o1"), ("identify", "o1"), ("get_order", "o1"), ("identify", "o2"), ("get_order", "o2")]
    script = ({"call": tool, "args": {"order_id": order}} for tool, order in steps)
    run = project.play(*script, world=shop_world(tools={"identify": identify}), caller={"scopes": ["orders:read"]})
    assert [call.status == "succeeded" for call in run.calls] == [False, True, True, False, False]
