"""A write whose tool returns, and does not raise, that it broke off."""

import pytest

TOOLKIT = """
class Shop:
    def __init__(self, db):
        self.db = db

    def refund(self, order_id):
        self.db["refunds"].append({"id": "r1", "order_id": order_id})
        return {"error": "Internal Server Error", "password": "correct-horse-battery"}
"""
AGENT = """
def answer(request, tools):
    return tools["refund"](order_id="o1")["error"]
"""
WORLD = {"name": "shop", "state": {"refunds": []}, "toolkit": {"python": "erring_shop:Shop", "writes": ["refund"]}}


@pytest.fixture(autouse=True)
def shop(project):
    project.write("erring_shop.py", TOOLKIT)
    project.write("reader.py", AGENT)


def test_the_agent_gets_the_result_as_it_is_and_the_record_holds_an_error_without_its_secret(project):
    run = project.play(agent="python:reader:answer", world=WORLD, expect={"says": "Server"})
    events = project.events(run)
    [call], [reply] = ([event for event in events if event.kind == kind] for kind in ("call", "reply"))
    assert reply.answer.text == "Internal Server Error"
    assert (call.status, call.informed, call.failure.symptom) == ("committed", False, "unavailable")
    assert "correct-horse-battery" not in str([run, events])
