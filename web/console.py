"""The console's routes: pages, and the forms on them."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qs, quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api import failures as repairing
from seatrial.api import release, rollouts, running
from seatrial.api.evaluation import Evaluation
from seatrial.evidence import failures
from seatrial.evidence.store import Store
from seatrial.evidence.verdicts import Verdict
from seatrial.web.access import COOKIE
from seatrial.web.evaluation_routes import Command, steer_evaluation
from seatrial.web.pages import Pages
from seatrial.web.service import Body, Serving

router = APIRouter(include_in_schema=False)

POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src "
    "'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)


async def _pages(service: Serving) -> Pages:
    return Pages(service.store, service.workflow_url)


async def _form(body: Body) -> dict[str, str]:
    return {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}


Rendering = Annotated[Pages, Depends(_pages)]
Form = Annotated[dict[str, str], Depends(_form)]


def page(pages: Pages, title: str, section: str, status: int = 200) -> Response:
    return HTMLResponse(pages.whole(title, section), status, {"Content-Security-Policy": POLICY})


def _back(*path: str) -> Response:
    return RedirectResponse("/" + "/".join(quote(part, safe="") for part in path), 303)


@lru_cache(maxsize=32)
def _sealed(store: Store, name: str, seal: str) -> Evaluation:
    """A finished evaluation's figures never change."""
    return Evaluation(store, name)


def _evaluation(store: Store, name: str) -> Evaluation:
    seal = store.evaluation(name).seal
    return _sealed(store, name, seal) if seal else Evaluation(store, name)


@router.get("/")
def home(pages: Rendering) -> Response:
    return page(pages, "Seatrial", pages.home())


@router.get("/console.js")
def script() -> Response:
    return FileResponse(Path(__file__).parent / "templates" / "console.js")


@router.get("/login")
def login_form(pages: Rendering) -> Response:
    return page(pages, "Sign in", pages.section("login", wrong=False))


@router.post("/login")
def login(request: Request, form: Form, pages: Rendering, service: Serving) -> Response:
    if not service.tokens.operates(form.get("token", "")):
        return page(pages, "Sign in", pages.section("login", wrong=True), 401)
    response, secure = _back(), request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, service.tokens.session, httponly=True, samesite="strict", secure=secure)
    return response


@router.get("/evaluations/{name}")
def evaluation(
    name: str, pages: Rendering, verdict: Verdict | None = None, after: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> Response:
    return page(pages, name, pages.evaluation(_evaluation(pages.store, name), verdict and verdict.value, after))


@router.get("/evaluations/{name}/{number}")
def run(name: str, number: str, pages: Rendering) -> Response:
    return page(pages, f"{name}/{number}", pages.run(f"{name}/{number}"))


@router.post("/evaluations/{name}/{command}")
async def steer(name: str, command: Command, service: Serving) -> Response:
    await steer_evaluation(name, command, service)
    return _back("evaluations", name)


@router.get("/compare")
def compare(baseline: str, candidate: str, pages: Rendering, level: str = "workflow", margin: float = 0.05) -> Response:
    paired = release.compare(
        _evaluation(pages.store, baseline), _evaluation(pages.store, candidate), level, margin, 0.05
    )
    title = f"{candidate} against {baseline}"
    return page(pages, title, pages.section("comparison", paired=paired, title=title))


@router.post("/approvals/{name}/{answer}")
async def answer_approval(name: str, answer: Literal["approve", "reject"], form: Form, service: Serving) -> Response:
    decision = running.decide(
        service.store, name, approved=answer == "approve", by=form.get("by", ""), reason=form.get("reason")
    )
    return _back("evaluations", (await decision).evaluation)


@router.get("/rollouts/{name}")
def rollout(name: str, pages: Rendering) -> Response:
    return page(pages, name, pages.rollout(StoredRollout.get(pages.store, name)))


@router.post("/rollouts/{name}/{command}")
def steer_rollout(
    name: str, command: Literal["pause", "resume", "promote", "abort"], form: Form, service: Serving
) -> Response:
    by = form.get("by", "" if command == "promote" else "the console")
    rollouts.steer(service.store, name, command, by, form.get("reason"))
    return _back("rollouts", name)


@router.get("/failures")
def registry(pages: Rendering) -> Response:
    return page(pages, "Failures", pages.section("failures", listed=failures.listed(pages.store)))


@router.get("/failures/{name}")
def failure(name: str, pages: Rendering) -> Response:
    return page(pages, name, pages.failure(name))


@router.post("/failures/{name}/triage")
def triage(name: str, form: Form, service: Serving) -> Response:
    layers = form.get("layers", "").replace(",", " ").split()
    repairing.triage(
        service.store, name, form.get("by", "the console"), form.get("severity", ""), form.get("owner", ""), layers
    )
    return _back("failures", name)
