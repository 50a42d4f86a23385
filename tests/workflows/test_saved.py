"""What earlier releases stored must keep opening, and their workflows must keep replaying."""

import asyncio
import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

import seatrial
from kit.project import ROOT, codes
from kit.save import KEY
from kit.save_in_flight import ANSWERED, DATABASES, REQUESTS_A_RUN, TRIALS
from kit.save_releases import EXPORTED, ROLLOUTS, TOKENS
from kit.service import Served, traffic
from kit.stored_names import stored_names
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api import tokens
from seatrial.api.project.failures import open_failures
from seatrial.api.run import running
from seatrial.api.run.evaluation import Evaluation
from seatrial.api.run.in_process import run_in_process
from seatrial.api.temporal.workers import SANDBOX, WORKFLOWS
from seatrial.evidence.store.integrity import find_tampering
from seatrial.evidence.store.rollout import bans
from seatrial.web.console.evaluation_pages import evaluation_page
from seatrial.web.console.pages import Pages
from seatrial.web.console.rollout_page import rollout_page

SAVED = ROOT / "tests/saved"
RELEASES = sorted(path.parent for path in SAVED.glob("*/evidence.sql.gz"))
IN_FLIGHT = sorted(path.parent for path in SAVED.glob("*/temporal.db.gz"))
DECIDED = sorted(path.parent for path in SAVED.glob("*/store.sql.gz"))


def restore(project, monkeypatch, dump):
    monkeypatch.setenv("SEATRIAL_KEY", KEY)
    (project.path / ".seatrial").mkdir()
    with closing(sqlite3.connect(".seatrial/evidence.db")) as db:
        db.executescript(gzip.decompress(dump.read_bytes()).decode())
    return project.store


def test_every_workflow_has_a_saved_history_and_replays_it():
    saved = [json.loads(gzip.decompress(path.read_bytes())) for path in SAVED.glob("*/*.json.gz")]
    histories = [WorkflowHistory.from_json(each["id"], each["history"]) for each in saved]

    async def replay():
        for history in histories:
            await Replayer(
                workflows=WORKFLOWS, workflow_runner=SANDBOX, data_converter=pydantic_data_converter
            ).replay_workflow(history)

    asyncio.run(replay())
    kinds = {history.events[0].workflow_execution_started_event_attributes.workflow_type.name for history in histories}
    assert len(kinds) == len(WORKFLOWS)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_saved_database_opens_whole_and_its_paused_work_goes_on(project, monkeypatch, release):
    store = restore(project, monkeypatch, release / "evidence.sql.gz")
    pages = Pages(store)
    for stored in store.evaluations():
        assert list(find_tampering(store, stored.id)) == []
        assert stored.id in evaluation_page(pages, Evaluation(store, stored.id)).content
    assert "rolled back" in rollout_page(pages, StoredRollout.get(store, "r")).content
    assert "duplicate_effect" in codes(next(seatrial.evaluation(release / "export.jsonl").runs()))

    async def go_on():
        await running.decide(store, "paused", approved=True, by="lead", reason=None)
        await running.unpause(store, "paused")
        await run_in_process(store, "paused")

    asyncio.run(go_on())
    assert [call.status for call in next(Evaluation(store, "paused").runs()).calls] == ["committed", "committed"]


@pytest.mark.parametrize("release", DECIDED, ids=lambda path: path.name)
def test_saved_scorecards_rollouts_failures_and_tokens_open_whole(project, monkeypatch, release):
    store = restore(project, monkeypatch, release / "store.sql.gz")
    pages = Pages(store)
    assert {stored.id for stored in store.evaluations()} == {*EXPORTED, "failed"}
    for stored in store.evaluations():
        assert list(find_tampering(store, stored.id)) == []
        assert stored.id in evaluation_page(pages, Evaluation(store, stored.id)).content
    assert Evaluation(store, "swept").grids
    [scorecard] = Evaluation(store, "gated").scorecards
    assert "few runs so far" in scorecard.model_dump_json()

    for name, state in ROLLOUTS.items():
        assert state.replace("_", " ") in rollout_page(pages, StoredRollout.get(store, name)).content

    failures = {(failure.state, failure.severity) for failure in open_failures().listed()}
    assert {("triaged", "P0"), ("wont_fix", "P0"), ("duplicate", None)} <= failures

    issued = json.loads((release / "tokens.json").read_text())
    found = {name: tokens.by_digest(store)[tokens.digest_of(store, token)] for name, token in issued.items()}
    assert {name: None if token.revoked else token.role for name, token in found.items()} == TOKENS | {"gone": None}

    banned = {rollout.policy.candidate for rollout in StoredRollout.all(store) if rollout.state.faulted}
    assert {ban.version for ban in bans.in_force(store)} == banned != set()


@pytest.mark.parametrize("release", DECIDED, ids=lambda path: path.name)
def test_a_saved_export_gives_the_runs_of_its_store(project, monkeypatch, release):
    store = restore(project, monkeypatch, release / "store.sql.gz")
    for name in EXPORTED:
        stored = [run.model_dump(exclude={"id"}) for run in Evaluation(store, name).runs()]
        exported = seatrial.evaluation(release / f"{name}.jsonl")
        assert stored
        assert [run.model_dump(exclude={"id"}) for run in exported.runs()] == stored


@pytest.mark.parametrize("release", IN_FLIGHT, ids=lambda path: path.name)
def test_no_name_that_was_stored_or_sent_has_gone(release):
    saved = set(gzip.decompress((release / "names.txt.gz").read_bytes()).decode().splitlines())
    # A scorecard's comparison always held null in this field, so nothing is lost with it.
    never_set = {name for name in saved if name.startswith("scorecard.gates.comparison.whole_runs")}
    assert saved - stored_names() - never_set == set()


@pytest.mark.slow
@pytest.mark.parametrize("release", IN_FLIGHT, ids=lambda path: path.name)
def test_a_killed_evaluation_and_a_canary_go_on_in_their_own_workflows(project, model, monkeypatch, release):
    monkeypatch.setenv("SEATRIAL_KEY", KEY)
    for saved, database in DATABASES.items():
        project.write(f".seatrial/{database}", gzip.decompress((release / saved).read_bytes()))
    project.write(".seatrial/temporal/made", "")
    served = Served(project)

    assert project.json("resume", "killed")["counts"]["pass"] == TRIALS
    assert len(model.requests) == TRIALS * REQUESTS_A_RUN - ANSWERED

    assert served.reaches(state="canary", weight=50)["evidence"]["candidate"] == [0, 20]
    served.send([{**outcome, "id": f"new-{outcome['id']}"} for outcome in traffic(50)])
    served.reaches(weight=100)
    served.send([{"id": "unsafe", "arm": "candidate", "success": False, "safety_violation": True}])
    served.reaches(state="rolled_back", weight=0)
