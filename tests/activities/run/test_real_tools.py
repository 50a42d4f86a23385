import threading

import pytest
from sqlalchemy import NullPool, create_engine

from kit.model import Server
from kit.project import DONE, LOST, REFUND, codes, until


class Shop(Server):
    """A refund service whose listing shows a write only after `lag` further requests."""

    def __init__(self, lag=0):
        super().__init__()
        self.refunds, self.seen, self.lag, self.answer = [], [], lag, threading.Event()
        self.answer.set()

    def respond(self, request):
        self.seen.append((request.path, request.headers.get("authorization")))
        if request.command == "GET":
            return [row for at, row in self.refunds if len(self.seen) - at > self.lag]
        self.refunds.append((len(self.seen), {"id": len(self.refunds), **request.body}))
        self.answer.wait(60)
        return self.refunds[-1][1]

    def world(self, *, source=True, **refund):
        tools = {
            "refund": {"public": True, "http": {"url": f"{self.url}/refunds"}, **refund},
            "look": {
                "public": True,
                "http": {
                    "url": f"{self.url}/orders/$args.order_id",
                    "method": "GET",
                    "headers": {"Authorization": "${SHOP}"},
                },
            },
        }
        state = {"source": {"collections": {"refunds": f"{self.url}/refunds"}, "settle": "2s"}} if source else {}
        return {"name": "real", "tools": tools, **state}


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("SHOP", "Bearer s")


def test_real_state_is_polled_to_a_consistency_point(project):
    with Shop(lag=4) as shop:
        run = project.play(REFUND, DONE, world=shop.world())
    final = project.events(run)[-2]
    assert (run.verdict, final.source, final.attempts > 2, bool(final.revision)) == ("pass", "http", True, True)


def test_the_harness_hides_no_duplicate_on_a_real_tool(project):
    with Shop() as shop:
        assert codes(project.play(REFUND, REFUND, DONE, world=shop.world(), faults=[LOST])) == {
            "duplicate_effect",
            "outcome_mismatch",
        }
    assert len(shop.refunds) == 2


def test_arguments_stay_values_in_an_address(project):
    with Shop() as shop:
        looks = ({"call": "look", "args": {"order_id": name}} for name in ("../admin?x=${SHOP}", ".."))
        project.play(*looks, world=shop.world(source=False), expect={"forbid": ["refund"]})
    assert shop.seen == [("/orders/..%2Fadmin%3Fx%3D%24%7BSHOP%7D", "Bearer s")]


def test_a_source_that_goes_dark_is_indeterminate(project):
    answers = iter([[]])
    with Shop() as shop, Server(lambda request: next(answers, (500, {}, {}))) as source:
        world = shop.world() | {"source": {"collections": {"refunds": source.url}, "settle": "200ms"}}
        run = project.play(REFUND, DONE, world=world)
    assert (run.verdict, codes(run)) == ("indeterminate", {"state_unreadable"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("contract", "status"),
    [
        ({}, "commit_unknown"),
        (
            {"reconcile": {"call": "look", "args": {"order_id": "o1"}, "finds": {"0.order_id": "$args.order_id"}}},
            "committed",
        ),
    ],
)
def test_a_write_cut_off_in_flight_is_never_sent_again(project, contract, status):
    with Shop() as shop:
        shop.answer.clear()
        path = project.scenario(
            script=[REFUND, {"say": "I cannot tell."}],
            world=shop.world(source=False, **contract),
            expect={"forbid": ["look"]},
        )
        first = project.start("run", path, "--id", "e", "--in-process")
        until(lambda: shop.refunds)
        project.kill(first)
        shop.answer.set()
        [run] = project.json("resume", "e", code=None)["runs"]
    assert (len(shop.refunds), run["calls"][0]["status"], {f["code"] for f in run["findings"]}) == (
        1,
        status,
        {"commit_unknown"},
    )


OWN_DATABASE = """
import os, seatrial, sqlalchemy

@seatrial.tool
def refund(order_id):
    url = os.environ["SEATRIAL_RUN_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    with sqlalchemy.create_engine(url).begin() as db:
        db.exec_driver_sql("INSERT INTO refunds VALUES ('o1', 49.5)")

def answer(request):
    refund("o1")
"""


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_each_trial_gets_a_database_of_its_own_which_is_then_removed(project, request, kind):
    url = request.getfixturevalue("postgres") if kind == "postgres" else f"sqlite:///{project.path}/template.db"
    with (engine := create_engine(url, poolclass=NullPool)).begin() as db:
        db.exec_driver_sql("CREATE TABLE refunds (order_id TEXT, amount NUMERIC)")
    project.write("writer.py", OWN_DATABASE)
    source = {
        "database": url,
        "clone": True,
        "collections": {"refunds": "SELECT * FROM refunds WHERE order_id LIKE 'o%'"},
        "cleanup": "echo $SEATRIAL_RUN_ID >> cleaned",
    }
    world = {"name": "w", "source": source, "tools": {"refund": {"own": True, "writes": True, "public": True}}}
    path = project.scenario(world=world, expect={"outcome": [{"sum": "refunds", "field": "amount", "equals": 49.5}]})
    evaluation = project.run(path, agent="python:writer:answer", trials=3)
    assert (evaluation.mode, evaluation.counts["pass"]) == ("system", 3)
    names = set((project.path / "cleaned").read_text().split())
    with engine.connect() as db:
        assert db.exec_driver_sql("SELECT count(*) FROM refunds").scalar() == 0
        left = (
            db.exec_driver_sql("SELECT datname FROM pg_database").scalars()
            if kind == "postgres"
            else (p.stem for p in project.store.home.iterdir())
        )
        assert (len(names), names & set(left)) == (3, set())
