"""Signing in to the console with a token or through OpenID Connect, and signing out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from ...api.tokens import Permission, Person
from ...common.errors import NotFound
from ...common.logs import log_event
from ..access import COOKIE, SESSION_LASTS, Credential
from ..service import CurrentService, Service
from ..sign_in.openid import ATTEMPT_LASTS, CALLBACK, OpenIdClient
from ..sign_in.provider import NotAdmitted
from .pages import Page, Pages, as_sentence
from .routes import respond

router = APIRouter(include_in_schema=False)

ATTEMPT_COOKIE = "seatrial_sign_in"
OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,1500}")
"""A browser would take two slashes, or a slash and a backslash, for the start of another site's address."""


@router.get("/login")
def sign_in_form(request: Request, service: CurrentService, next: str = "/", unsent: bool = False) -> Response:
    if problem := request.state.problem:
        return _refused(service, next, problem, unsent=unsent)
    return _form(service, next, "You were signed out, so nothing was done. Please do it again." if unsent else None)


@router.post("/login")
def sign_in(
    request: Request, service: CurrentService, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    try:
        credential = service.tokens.of_token(token.strip())
    except NotAdmitted as problem:
        return _refused(service, next, problem)
    if credential is None:
        return _form(service, next, "The service does not know this token, or it has been revoked.")
    if not credential.identity.may(Permission.READ):
        return _form(service, next, f"{credential.identity.refusal(Permission.READ).capitalize()}.")
    return _signed_in(request, service, credential, next, secure=request.headers.get("origin", "").startswith("https:"))


@router.get("/login/start")
def go_to_provider(service: CurrentService, next: str = "/") -> Response:
    client = _openid(service)
    try:
        address, attempt = client.begin(_own_path(next))
    except NotAdmitted as problem:
        return _refused(service, next, problem)
    response = RedirectResponse(address, 303, {"Cache-Control": "no-store"})
    response.set_cookie(
        ATTEMPT_COOKIE, attempt, ATTEMPT_LASTS, path=CALLBACK, httponly=True, samesite="lax", secure=client.is_secure
    )
    return response


@router.get(CALLBACK)
def return_from_provider(
    request: Request, service: CurrentService, state: str = "", code: str = "", error: str = ""
) -> Response:
    client, wanted = _openid(service), "/"
    try:
        attempt = client.attempt_of(request.cookies.get(ATTEMPT_COOKIE, ""), state)
        wanted = attempt.wanted
        person = client.finish(attempt, code, error)
        service.tokens.of_person(person)
    except NotAdmitted as problem:
        log_event("sign-in refused", error=problem.detail)
        return _refused(service, wanted, problem)
    log_event("signed in", by=person.name)
    response = _signed_in(request, service, person, wanted, secure=client.is_secure)
    response.delete_cookie(ATTEMPT_COOKIE, path=CALLBACK)
    return response


@router.post("/logout")
def sign_out(request: Request, service: CurrentService) -> Response:
    service.tokens.end_session(request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _openid(service: Service) -> OpenIdClient:
    if service.tokens.openid is None:
        raise NotFound("this service has no OpenID Connect provider")
    return service.tokens.openid


def _own_path(wanted: str) -> str:
    return wanted if OWN_PATH.fullmatch(wanted) else "/"


def _signed_in(
    request: Request, service: Service, holder: Credential | Person, wanted: str, *, secure: bool
) -> Response:
    service.tokens.end_session(request.cookies.get(COOKIE, ""))
    session = service.tokens.begin_session(holder)
    response = RedirectResponse(_own_path(wanted), 303)
    # `lax` lets a link from another site arrive signed in. No GET changes anything in a project.
    response.set_cookie(COOKIE, session, SESSION_LASTS, httponly=True, samesite="lax", secure=secure)
    return response


def _refused(service: Service, wanted: str, problem: NotAdmitted, *, unsent: bool = False) -> Response:
    message = as_sentence(problem.detail)
    if unsent:
        message += " Nothing was done."
    return _form(service, wanted, message, problem.status_code)


def _form(service: Service, wanted: str, problem: str | None = None, status: int = 401) -> Response:
    pages = Pages(service.store)
    content = pages.section("login", wanted=wanted, problem=problem, has_provider=service.tokens.openid is not None)
    return respond(pages, Page("Sign in", content), status if problem else 200)
