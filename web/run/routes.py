"""Routes that start, upload, steer and report evaluations. No request can name code or a file."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict

from ...api.home import DEFAULT_PROJECT
from ...api.project.evaluations import Action, EvaluationCommand, LocalEvaluations
from ...api.reports.summary import EvaluationSummary
from ...api.run import planning, selection, transfer
from ...api.run.evaluation import Evaluation
from ...api.run.status import ApprovalRequest, EvaluationStatus, Verification
from ...api.temporal import durable
from ...api.tokens import Identity
from ...common.digests import digest
from ...common.errors import BadInput
from ...common.inputs.declared import Declared, unknown_name
from ...scenarios.formats.config import load_config
from ..console.single_file import one_file
from ..requesters import Anybody, Operator, Pipeline, Requester, Viewer
from ..service import DecisionRequest, JsonRoute

router = APIRouter(prefix="/v1", tags=["evaluations"], route_class=JsonRoute)

MEDIA_TYPES = {"export": "application/jsonl", "csv": "text/csv", "junit": "application/xml", "html": "text/html"}


class StartEvaluationRequest(Declared):
    """The suite to run, the agent to run it against, and the evaluation's options."""

    model_config = ConfigDict(defer_build=False)

    suite: str
    agent: str | None = None
    id: str | None = None
    trials: int | None = None
    seed: int | None = None
    tags: list[str] = []
    sweep: Literal["single", "pairs"] | None = None


@router.get("/token")
def who_am_i(requester: Anybody) -> Identity:
    return requester.identity


@router.post("/evaluations", status_code=201)
async def start_evaluation(asked: StartEvaluationRequest, request: Request, requester: Pipeline) -> EvaluationStatus:
    """For a suite and an agent that are bundled, or that seatrial.yaml gives the project. The caps are its defaults."""
    key = request.headers.get("idempotency-key")
    name = await run_in_threadpool(_created, requester, asked, asked.id or (key and f"run-{digest(key)[:12]}"))
    await durable.hand_over(requester.service.client, requester.store, name)
    return await run_in_threadpool(requester.evaluations().status, name)


def _created(requester: Requester, asked: StartEvaluationRequest, name: str | None) -> str:
    config = load_config(Path.cwd())
    agents, suites = planning.runnable(config, requester.store.project)
    unnamed = config.defaults.agent if requester.store.project != DEFAULT_PROJECT else None
    for what, given, known in (("suite", asked.suite, suites), ("agent", asked.agent or unnamed, agents)):
        if given is not None and given not in known:
            raise BadInput(unknown_name(what, given, known))
    options = asked.model_dump(exclude={"suite", "id"})
    [template] = planning.templates_for(requester.store, partial(selection.selected, [asked.suite]), [options])
    return planning.create(requester.store, template, name, "detached", requester.name())


@router.post("/uploads", status_code=201)
async def upload_evaluation(
    request: Request, requester: Pipeline, id: str | None = None, apart: bool = False
) -> EvaluationStatus:
    """The body is what `seatrial export` writes. With `apart` it is only kept to compare with, under its own id."""
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        async for piece in request.stream():
            file.write(piece)
        file.flush()
        stored = await run_in_threadpool(
            transfer.take_upload, requester.store, Path(file.name), id, apart=apart, by=requester.name()
        )
    return await run_in_threadpool(requester.evaluations().status, stored.id)


@router.get("/evaluations")
def list_evaluations(requester: Viewer) -> dict[str, list[EvaluationStatus]]:
    return {"evaluations": requester.evaluations().listed()}


@router.get("/evaluations/{name}")
def get_evaluation(name: str, requester: Viewer) -> StreamingResponse:
    """What `seatrial show ID --json` prints."""
    return StreamingResponse(requester.evaluations().document(name), media_type="application/json")


@router.get("/evaluations/{name}/status")
def get_status(name: str, requester: Viewer) -> EvaluationStatus:
    return requester.evaluations().status(name)


@router.get("/evaluations/{name}/summary")
def get_summary(name: str, requester: Viewer) -> EvaluationSummary:
    return requester.evaluations().summary(name)


@router.get("/evaluations/{name}/runs/{number}")
def get_run(name: str, number: str, requester: Viewer) -> dict[str, Any]:
    return requester.evaluations().timeline(f"{name}/{number}").as_json()


@router.get("/evaluations/{name}/{form}")
def download(name: str, form: Literal["export", "csv", "junit", "html"], requester: Viewer) -> StreamingResponse:
    pieces = one_file(Evaluation(requester.store, name)) if form == "html" else requester.evaluations().file(name, form)
    return StreamingResponse(pieces, media_type=MEDIA_TYPES[form], headers={"Content-Disposition": "attachment"})


@router.post("/evaluations/{name}/{command}")
async def steer_evaluation(
    name: str, command: EvaluationCommand, requester: Pipeline, decided: DecisionRequest | None = None
) -> EvaluationStatus:
    decided = decided or DecisionRequest()
    return await requester.evaluations(decided.by).steer(name, command, decided.reason)


@router.get("/approvals")
def list_approvals(requester: Viewer, evaluation: str | None = None) -> dict[str, list[ApprovalRequest]]:
    return {"approvals": requester.evaluations().approvals(evaluation)}


@router.post("/approvals/{name}/{answer}")
async def answer_approval(
    name: str, answer: Literal["approve", "reject"], requester: Operator, decided: DecisionRequest | None = None
) -> ApprovalRequest:
    decided = decided or DecisionRequest()
    evaluations = LocalEvaluations(requester.store, requester.name(decided.by, otherwise=""))
    return await evaluations.decide(name, approved=answer == "approve", reason=decided.reason)


@router.get("/verification")
def verify(requester: Viewer, evaluation: str | None = None) -> Verification:
    """Checks the audit log, and an evaluation's evidence if one is named."""
    return requester.evaluations().verify(evaluation)


@router.get("/audit-log")
def read_audit_log(requester: Viewer, limit: Annotated[int, Query(ge=1, le=100_000)] = 50) -> dict[str, list[Action]]:
    return {"actions": requester.evaluations().actions(limit)}
