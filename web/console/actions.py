"""The console's forms. Each applies to the state that its page showed, or comes back on that page with the reason."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from ...api.project.evaluations import EvaluationCommand, LocalEvaluations
from ...api.project.failures import Approve, Close, FailureChange, Triage
from ...api.project.rollouts import LocalRollouts
from ...api.rollout.left_behind import ticked_outcomes
from ...api.rollout.status import get_rollout
from ...api.rollout.steering import Command
from ...api.run.status import get_approval
from ...common.errors import BadInput, Conflict
from ..requesters import Operator, Pipeline, Requester, UrgentPipeline
from .evaluation_pages import evaluation_page
from .failure_pages import failure_page
from .pages import Page, Pages, RefusedForm, url
from .release_page import release_page
from .rollout_page import rollout_page
from .route_pages import route_page
from .routes import pages_for, respond

router = APIRouter(include_in_schema=False)

TYPED_TEXT = ("by", "reason", "owner")
"""After a conflict only these are kept. A choice from a list was made on a state that is gone."""


@dataclass(frozen=True)
class SentForm:
    """The fields of a form, each with all its values."""

    fields: dict[str, list[str]]

    def __getitem__(self, name: str) -> str:
        return next(iter(self.fields.get(name, ())), "").strip()

    def required(self, name: str, problem: str) -> str:
        if not self[name]:
            raise BadInput(problem)
        return self[name]

    @property
    def seen(self) -> str:
        """The state that the form was shown on."""
        return self.required("seen", "That page was out of date, so nothing was done. This one is not.")

    def carry_out(
        self, requester: Requester, action: Callable[[], object], page: Callable[[Pages], Page], back: str
    ) -> Response:
        try:
            action()
        except BadInput as refusal:
            moved = isinstance(refusal, Conflict)
            typed = {name: values for name, values in self.fields.items() if not moved or name in TYPED_TEXT}
            pages = replace(pages_for(requester), refused=RefusedForm(self["form"], str(refusal), typed))
            return respond(pages, page(pages), 409 if moved else 400)
        return RedirectResponse(back, 303)


async def _sent(request: Request) -> SentForm:
    form = await request.form(max_fields=2000)
    return SentForm({name: [str(value).replace("\0", "") for value in form.getlist(name)] for name in form})


Sent = Annotated[SentForm, Depends(_sent)]


@router.post("/evaluations/{name}/{command}")
def steer_evaluation(name: str, command: EvaluationCommand, requester: Pipeline, form: Sent) -> Response:
    evaluations = LocalEvaluations(requester.store, requester.name(form["by"], "the console"))

    def steer() -> None:
        if (now := evaluations.status(name)).finished:
            raise Conflict(f"{name} has ended since you looked: {now.reason or 'it has finished'}")
        reason = form.required("reason", "Give a reason for cancelling.") if command == "cancel" else None
        asyncio.run(evaluations.steer(name, command, reason))

    return _on_evaluation(form, requester, name, steer)


@router.post("/approvals/{name}/{answer}")
def answer_approval(name: str, answer: Literal["approve", "reject"], requester: Operator, form: Sent) -> Response:
    evaluations = LocalEvaluations(requester.store, requester.name(form["by"], otherwise=""))

    def decide() -> None:
        asyncio.run(evaluations.decide(name, approved=answer == "approve", reason=form["reason"] or None))

    return _on_evaluation(form, requester, get_approval(requester.store, name).evaluation, decide)


@router.post("/rollouts/{name}/abort")
def abort_rollout(name: str, requester: UrgentPipeline, form: Sent) -> Response:
    return _steer(name, "abort", requester, form)


@router.post("/rollouts/{name}/pause")
def pause_rollout(name: str, requester: Pipeline, form: Sent) -> Response:
    return _steer(name, "pause", requester, form)


@router.post("/rollouts/{name}/settle")
def settle_effects(name: str, requester: Operator, form: Sent) -> Response:
    def settle() -> None:
        form.required("outcomes", "Tick the outcomes whose effects have been dealt with.")
        rollouts = requester.rollouts(form["by"] or "the console")
        rollouts.settle(name, ticked_outcomes(get_rollout(requester.store, name), form.fields["outcomes"]))

    return _on_rollout(form, requester, name, settle)


@router.post("/rollouts/{name}/{command}")
def advance_rollout(name: str, command: Literal["resume", "promote"], requester: Operator, form: Sent) -> Response:
    return _steer(name, command, requester, form)


@router.post("/routes/{name}/{command}")
def steer_route(name: str, command: Literal["undo", "abort"], requester: UrgentPipeline, form: Sent) -> Response:
    """The form was shown on the live version that it undoes, or on the release that it aborts."""
    routes = requester.routes(form["by"] or "the console")

    def steer() -> None:
        reason = form.required("reason", "Give a reason.")
        if command == "undo":
            routes.undo(name, reason, form.seen)
        else:
            routes.abort(name, form.seen, reason)

    def page(pages: Pages) -> Page:
        """A refused abort comes back on its own release, since the route's page may offer to abort another."""
        if command == "abort" and form["seen"]:
            return release_page(pages, name, form["seen"])
        return route_page(pages, name)

    return form.carry_out(requester, steer, page, url("routes", name))


@router.post("/failures/{name}/triage")
def triage(name: str, requester: Operator, form: Sent) -> Response:
    def asked() -> Triage:
        return Triage(
            severity=form.required("severity", "Choose a severity."),
            owner=form["owner"],
            layers=tuple(form.fields.get("layers", ["unknown"])),
            take_up=bool(form["take_up"]),
            seen=_history_seen(form),
        )

    return _on_failure(form, requester, name, asked)


@router.post("/failures/{name}/approve")
def approve_proposal(name: str, requester: Operator, form: Sent) -> Response:
    return _on_failure(form, requester, name, lambda: Approve(seen=_history_seen(form)))


@router.post("/failures/{name}/close")
def close_failure(name: str, requester: Operator, form: Sent) -> Response:
    """The form was shown on the owner for whom it closes the failure."""
    return _on_failure(form, requester, name, lambda: Close(owner=form.seen))


def _on_failure(form: SentForm, requester: Requester, name: str, asked: Callable[[], FailureChange]) -> Response:
    def change() -> None:
        requester.failures(form["by"] or "the console").change(name, asked())

    return form.carry_out(requester, change, lambda pages: failure_page(pages, name), url("failures", name))


def _history_seen(form: SentForm) -> int:
    return int(form.seen) if re.fullmatch("[0-9]{1,9}", form.seen) else -1


def _steer(name: str, command: Command, requester: Requester, form: SentForm) -> Response:
    rollouts = LocalRollouts(requester.store, requester.name(form["by"], "" if command == "promote" else "the console"))

    def steer() -> None:
        if command == "abort":
            form.required("reason", "Give a reason for aborting.")
        seen = form["seen"] or None if command in ("pause", "abort") else form.seen
        rollouts.steer(name, command, form["reason"], None, seen)

    return _on_rollout(form, requester, name, steer)


def _on_rollout(form: SentForm, requester: Requester, name: str, action: Callable[[], object]) -> Response:
    return form.carry_out(
        requester, action, lambda pages: rollout_page(pages, get_rollout(requester.store, name)), url("rollouts", name)
    )


def _on_evaluation(form: SentForm, requester: Requester, name: str, action: Callable[[], object]) -> Response:
    return form.carry_out(
        requester, action, lambda pages: evaluation_page(pages, pages.stored(name)), url("evaluations", name)
    )
