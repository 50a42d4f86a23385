"""The console's pages, as routes."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import AfterValidator

from ...api.rollout.status import get_rollout
from ...common.errors import BadInput, NotFound
from ...evidence.verdicts import Verdict
from ...scenarios.formats.profile import About
from ..requesters import Requester, Viewer
from .evaluation_pages import comparison_page, evaluation_page, gate_comparison_page, run_page, side_by_side_page
from .failure_pages import failure_page, failures_page
from .home_page import home_page
from .pages import Page, Pages, RefusedForm
from .release_page import release_page
from .rollout_page import rollout_page
from .route_pages import route_page

router = APIRouter(include_in_schema=False)

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; style-src "
    "'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    # The Back button must not bring up what was true some time ago.
    "Cache-Control": "no-store",
}


def pages_for(requester: Requester) -> Pages:
    return Pages(
        requester.store,
        requester.service.workflow_url,
        reader=requester.identity,
        signed_in=bool(requester.credential.digest),
        can_sign_out=not requester.credential.is_from_proxy,
        projects=requester.credential.projects,
    )


async def _pages(requester: Viewer) -> Pages:
    return pages_for(requester)


Rendering = Annotated[Pages, Depends(_pages)]
TypedId = Annotated[str, AfterValidator(str.strip)]
"""An id that was pasted often has a space at its end."""


def respond(pages: Pages, page: Page, status: int = 200) -> Response:
    return HTMLResponse(pages.whole(page), status, HEADERS)


@router.get("/")
def home(
    pages: Rendering,
    q: str = "",
    only: Literal["", "running", "pass", "fail", "inconclusive"] = "",
    page: Annotated[int, Query(ge=1, lt=2**31)] = 1,
) -> Response:
    return respond(pages, home_page(pages, q.strip(), only or None, page))


@router.get("/console.js")
def script() -> Response:
    return FileResponse(Path(__file__).parent / "templates" / "console.js", headers={"Cache-Control": "no-cache"})


@router.get("/evaluations/{name}")
def evaluation(
    name: TypedId, pages: Rendering, verdict: Verdict | None = None, after: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> Response:
    return respond(pages, evaluation_page(pages, pages.stored(name), verdict and verdict.value, after))


@router.get("/evaluations/{name}/{number}")
def run(name: TypedId, number: TypedId, pages: Rendering) -> Response:
    return respond(pages, run_page(pages, f"{name}/{number}"))


@router.get("/compare")
def compare(
    baseline: TypedId,
    candidate: TypedId,
    pages: Rendering,
    level: str = "",
    margin: float = 0.05,
    scenario: str = "",
    about: About = "requests",
    gate: str = "",
) -> Response:
    if scenario:
        return respond(pages, side_by_side_page(pages, baseline, candidate, scenario))
    try:
        if gate:
            return respond(pages, gate_comparison_page(pages, baseline, candidate, gate))
        return respond(pages, comparison_page(pages, baseline, candidate, level, margin, about))
    except (BadInput, NotFound) as refusal:
        typed = {"baseline": [baseline], "candidate": [candidate], "level": [level]}
        pages = replace(pages, refused=RefusedForm("compare", str(refusal), typed))
        return respond(pages, home_page(pages), 404 if isinstance(refusal, NotFound) else 400)


@router.get("/rollouts/{name}")
def rollout(name: TypedId, pages: Rendering) -> Response:
    return respond(pages, rollout_page(pages, get_rollout(pages.store, name)))


@router.get("/rollouts/{name}/left-behind/{number}")
def more_to_settle(name: TypedId, number: int, pages: Rendering) -> Response:
    return respond(pages, rollout_page(pages, get_rollout(pages.store, name), number))


@router.get("/routes/{name}")
def route(name: TypedId, pages: Rendering) -> Response:
    return respond(pages, route_page(pages, name))


@router.get("/routes/{name}/releases/{release_id}")
def release(name: TypedId, release_id: TypedId, pages: Rendering) -> Response:
    return respond(pages, release_page(pages, name, release_id))


@router.get("/failures")
def registry(pages: Rendering) -> Response:
    return respond(pages, failures_page(pages))


@router.get("/failures/{name}")
def failure(name: TypedId, pages: Rendering) -> Response:
    return respond(pages, failure_page(pages, name))
