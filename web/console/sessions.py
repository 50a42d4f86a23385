"""Signing in to the console with a token, and signing out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from ...api.tokens import Permission
from ..access import COOKIE, SESSION_LASTS
from ..service import CurrentService, Service
from .pages import Page, Pages
from .routes import respond

router = APIRouter(include_in_schema=False)

OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
"""A browser would take two slashes, or a slash and a backslash, for the start of another site's address."""


@router.get("/login")
def sign_in_form(service: CurrentService, next: str = "/", unsent: bool = False) -> Response:
    return _form(service, next, "You were signed out, so nothing was done. Please do it again." if unsent else None)


@router.post("/login")
def sign_in(
    request: Request, service: CurrentService, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    if (credential := service.tokens.of_token(token.strip())) is None:
        return _form(service, next, "The service does not know this token, or it has been revoked.")
    if not credential.identity.may(Permission.READ):
        return _form(service, next, f"{credential.identity.refusal(Permission.READ).capitalize()}.")
    response = RedirectResponse(next if OWN_PATH.fullmatch(next) else "/", 303)
    secure = request.headers.get("origin", "").startswith("https:")
    service.tokens.end_session(request.cookies.get(COOKIE, ""))
    session = service.tokens.begin_session(credential)
    # `lax` lets a link from another site arrive signed in. No GET changes anything.
    response.set_cookie(COOKIE, session, SESSION_LASTS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/logout")
def sign_out(request: Request, service: CurrentService) -> Response:
    service.tokens.end_session(request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _form(service: Service, wanted: str, problem: str | None = None) -> Response:
    pages = Pages(service.store)
    return respond(
        pages, Page("Sign in", pages.section("login", wanted=wanted, problem=problem)), 401 if problem else 200
    )
