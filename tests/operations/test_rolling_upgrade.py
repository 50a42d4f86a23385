"""The runbook's upgrade to the next release, and its way back, while rollouts go on."""

import json

import pytest
from sqlalchemy import text

from kit.cluster import Cluster
from kit.next_release import NEXT, REVISION, next_release
from kit.postgres import Postgres
from kit.project import until
from kit.rollouts import VIOLATION, flag_weight
from kit.service import Served, traffic
from kit.temporal import Workflow
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.temporal import search
from seatrial.api.temporal.deployments import build_id

pytestmark = pytest.mark.postgres


@pytest.fixture
def cluster(project, monkeypatch):
    with Postgres() as database:
        yield Cluster(project, database, monkeypatch, workers=0)
        project.store.engine.dispose()


def stop(served):
    served.process.terminate()
    served.project.finish(served.process)


def start(served, name):
    router = {"flagd": {"file": f"{name}.json", "flag": "agent"}}
    served.start(id=name, candidate=f"{name}-v2", router=router)
    served.reaches(name, weight=25)


def advance(served, name, old, new):
    served.send(traffic(old), name)
    served.reaches(name, weight=new)


def workflow_of(project, name):
    return Workflow(project.store, StoredRollout.get(project.store, name).workflow_id)


def builds_of(workflow):
    tasks = (event.workflow_task_completed_event_attributes for event in workflow.fetch_history().events)
    return {task.deployment_version.build_id or task.worker_version.build_id for task in tasks} - {""}


def test_services_are_replaced_one_by_one_and_back_while_violations_take_the_traffic_away(project, cluster):
    later = next_release(project.path / "next")
    first, second = Served(project), Served(project)
    start(first, "unsafe")
    start(first, "healthy")
    healthy = workflow_of(project, "healthy")
    began = healthy.describe()
    assert began.typed_search_attributes[search.AGENT] == "healthy-v2"

    third = Served(project, **later)
    stop(first)
    with project.store.engine.connect() as db:
        assert db.scalar(text("SELECT version_num FROM alembic_version")) == REVISION
    advance(third, "unsafe", 25, 50)
    second.send([VIOLATION], "unsafe")
    assert flag_weight(project, "unsafe.json") == 0
    third.reaches("unsafe", state="rolled_back", weight=0)

    stop(second)
    advance(third, "healthy", 25, 50)
    assert healthy.describe().run_id == began.run_id
    assert len(builds_of(healthy) - {build_id()}) == 1
    start(third, "newer")
    newer = workflow_of(project, "newer")
    unreadable = newer.describe().run_id

    back = Served(project)
    stop(third)
    advance(back, "healthy", 50, 100)
    advance(back, "newer", 25, 50)
    assert newer.describe().run_id != unreadable
    back.send([VIOLATION], "newer")
    assert flag_weight(project, "newer.json") == 0
    assert json.loads(StoredRollout.get(project.store, "newer").stored_state)["region"] == "north"

    with project.store.engine.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = :next"), {"next": NEXT})
    until(lambda: back.process.poll() is not None)
    project.finish(back.process, code=2)
    assert "cannot run beside" in back.process.errors()
