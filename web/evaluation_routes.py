"""Routes that start, steer and report evaluations. No request can name code or a file."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from seatrial.api import durable, planning, running
from seatrial.api.evaluation import Evaluation
from seatrial.api.status import Status, status_of
from seatrial.api.timeline import Timeline
from seatrial.evidence import approvals
from seatrial.evidence.store import Store, StoredEvaluation
from seatrial.gateway.declared import Declared, unknown
from seatrial.scenarios.agents import BUNDLED_AGENTS
from seatrial.scenarios.config import load_config
from seatrial.scenarios.files import BadInput
from seatrial.scenarios.loader import bundled_suites
from seatrial.web.rollout_routes import DECIDED
from seatrial.web.service import Body, Serving, Shape

router = APIRouter(prefix="/v1", tags=["evaluations"])

Command = Literal["pause", "resume", "cancel"]


class Asked(Declared):
    suite: str
    agent: str | None = None
    id: str | None = None
    trials: int | None = None
    seed: int | None = None
    tags: list[str] = []
    sweep: Literal["single", "pairs"] | None = None


ASKED = Shape(Asked)


@router.post("/evaluations", status_code=201, openapi_extra=ASKED.openapi)
async def start_evaluation(body: Body, service: Serving) -> Status:
    """For a suite and an agent that are bundled, or named in seatrial.yaml. The caps are that file's defaults."""
    stored = await asyncio.to_thread(_created, service.store, ASKED.read(body))
    await durable.hand_over(service.client, service.store, stored)
    return status_of(service.store, stored)


def _created(store: Store, asked: Asked) -> StoredEvaluation:
    config = load_config(Path.cwd())
    for what, name, known in (
        ("suite", asked.suite, {*config.suites, *bundled_suites()}),
        ("agent", asked.agent, {*config.agents, *BUNDLED_AGENTS}),
    ):
        if name is not None and name not in known:
            raise BadInput(unknown(what, name, known))
    given = asked.model_dump(exclude={"suite", "id"})
    [template] = planning.templates_for(store, partial(planning.selected, [asked.suite]), [given])
    return planning.create(store, template, asked.id, store.shared_queue)


@router.get("/evaluations")
def list_evaluations(service: Serving) -> dict[str, list[Status]]:
    return {"evaluations": [status_of(service.store, stored) for stored in service.store.evaluations()]}


@router.get("/evaluations/{name}")
def get_evaluation(name: str, service: Serving) -> StreamingResponse:
    """What `seatrial show ID --json` prints."""
    return StreamingResponse(Evaluation(service.store, name).as_json(), media_type="application/json")


@router.get("/evaluations/{name}/runs/{number}")
def get_run(name: str, number: str, service: Serving) -> dict[str, Any]:
    return Timeline.of(service.store, f"{name}/{number}").as_json()


@router.post("/evaluations/{name}/{command}")
async def steer_evaluation(name: str, command: Command, service: Serving) -> Status:
    await {"pause": running.pause, "resume": running.unpause, "cancel": running.cancel}[command](service.store, name)
    return status_of(service.store, service.store.evaluation(name))


@router.get("/approvals")
def list_approvals(service: Serving) -> dict[str, list[approvals.Question]]:
    return {"approvals": approvals.waiting(service.store)}


@router.post("/approvals/{name}/{answer}", openapi_extra=DECIDED.openapi)
async def answer_approval(
    name: str, answer: Literal["approve", "reject"], body: Body, service: Serving
) -> approvals.Question:
    decided = DECIDED.read(body)
    return await running.decide(service.store, name, approved=answer == "approve", by=decided.by, reason=decided.reason)
