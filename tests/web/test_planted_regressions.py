"""Four regressions that nobody marks, in a service with the real clients. A healthy twin is promoted before each."""

import time

import pytest

from kit.instrumented import RULES, Agent, SupportService
from kit.project import until

pytestmark = pytest.mark.slow

BATCH = 50
TRACED = {"traces": {"rules": "rules.yaml", "clean": "success"}}
SHORT = TRACED | {"margin": 0.2, "window": 12}


def roll_out(served, name, agents, policy, conversations, **traffic):
    """Gives each stage up to its number of conversations. Returns the status, and the versions that users then get."""

    def has_left(weight):
        time.sleep(0.5)
        status = served.status(name)
        return status if (status["state"], status["weight"]) != ("canary", weight) else None

    control, candidate = agents
    served.start(
        id=name, control=control, candidate=candidate, stages=[50], router={"ofrep": {"flag": "agent"}}, **policy
    )
    served.reaches(name, state="canary", weight=50)
    with SupportService(served, name, agents, **traffic) as service:
        for weight, count in zip((50, 100), conversations, strict=True):
            for _ in range(count // BATCH):
                if has_left(weight):
                    break
                service.serve(BATCH)
            status = until(lambda weight=weight: has_left(weight), 180)
        return status, {service.version_for(f"later-{number}") for number in range(20)}


def after_its_twin(served, regressed, policy, conversations, **traffic):
    """Promotes a healthy v2, and then rolls out the regression as v3, with the same policy and traffic."""
    served.project.write("rules.yaml", RULES)
    status, versions = roll_out(served, "twin", {"v1": Agent(), "v2": Agent()}, policy, conversations, **traffic)
    assert (status["state"], versions) == ("promoted", {"v2"})
    assert [entry["reason"] for entry in status["decisions"] if entry["what"] == "alert"] == []
    served.reaches("twin", settled=True)
    return roll_out(served, "regression", {"v2": Agent(), "v3": regressed}, policy, conversations, **traffic)


def test_a_tenant_with_two_percent_of_the_traffic_that_always_fails_is_named(served):
    # No stage waits for a group, so the windows keep this one open for about 15 of a tenant's conversations an arm.
    policy = TRACED | {"window": 250}
    status, versions = after_its_twin(served, Agent(broken_for="t1"), policy, (1600, 800), traced_tenants=2)
    assert (status["state"], versions) == ("rolled_back", {"v2"})
    assert status["reason"].startswith("it is worse for the tenant 't1'")


def test_harm_is_found_with_one_conversation_in_ten_labelled(served):
    traces = {"rules": "rules.yaml", "clean": "pending"}
    policy = {"traces": traces, "labels": "sampled", "label_deadline": "1s", "margin": 0.25, "window": 10}
    status, versions = after_its_twin(served, Agent(displeases=0.6), policy, (900, 450), traced_tenants=2, labelled=0.1)
    failed, labelled = status["evidence"]["candidate"]
    assert (status["state"], status["banned"], versions) == ("rolled_back", True, {"v2"})
    assert failed / labelled > 0.4
    assert status["evidence"]["candidate_without_label"] > 5 * labelled


def test_a_refund_that_is_sent_again_under_a_new_key_is_a_failure(served):
    status, versions = after_its_twin(served, Agent(retries_under_a_new_key=True), SHORT, (100, 50), lost_replies=True)
    assert (status["state"], status["banned"], versions) == ("rolled_back", True, {"v2"})
    assert status["evidence"]["control"][0] == 0
    assert "blind_resend" in served.project.cli("failures", "list")


def test_a_candidate_that_gives_up_without_failing_waits_for_a_person(served):
    status, versions = after_its_twin(served, Agent(gives_up=0.55), SHORT, (100, 50))
    assert (status["state"], status["weight"], versions) == ("awaiting_approval", 50, {"v2", "v3"})
    assert status["evidence"]["candidate"][0] == 0
    assert "but wrote is" in status["reason"]
