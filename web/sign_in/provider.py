"""Asks an identity provider or a proxy for its settings, its keys and its tokens."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import httpx2
from fastapi import HTTPException

from ...common.logs import log_event
from ...gateway.addresses import is_protected

TIMEOUT = 5.0
FRESH_FOR, USABLE_FOR = 300.0, 3600.0
"""A withdrawn key stops counting after the first of these, or after the second while its provider is down."""
BETWEEN_FETCHES = 5.0
"""Anybody can send a token with an unknown key, and must not be able to flood the provider with that."""
WAIT_FOR_FETCH = 1.0


class NotAdmitted(HTTPException):
    """A token or a person is not let in. The message says why, and quotes no secret."""


def unavailable(why: str) -> NotAdmitted:
    return NotAdmitted(503, f"nobody can sign in, since the identity provider {why}")


def ask(method: str, address: object, **options: Any) -> dict[str, Any]:
    """Returns the JSON object with which the provider answers. No redirect is followed."""
    if not isinstance(address, str) or not is_protected(address):
        raise unavailable("names no https:// address for its keys or its tokens")
    try:
        response = httpx2.request(method, address, timeout=TIMEOUT, **options)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise unavailable(f"gave no answer ({type(error).__name__})") from None
    try:
        answer = response.json()
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise unavailable(f"answered {response.status_code} with no JSON object")
    if not response.is_success:
        raise NotAdmitted(
            502, f"the identity provider answered {response.status_code}: {error_code(answer.get('error'))}"
        )
    return answer


def error_code(given: object) -> str:
    """Returns an OAuth error's code. Any other text might quote a secret, or be a stranger's words in our page."""
    is_code = isinstance(given, str) and given.isidentifier() and given.islower() and len(given) <= 40
    return str(given) if is_code else "an error"


class Published:
    """A document that the provider publishes, which is kept for a while."""

    def __init__(self, fetch: Callable[[], dict[str, Any]]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._document: dict[str, Any] = {}
        self._fetched = self._tried = -math.inf
        self._failure = unavailable("has not answered yet")

    def get(self, *, outdated: bool = False) -> dict[str, Any]:
        # The wait is short, so that a slow provider cannot tie up the threads that take violations too.
        if (outdated or time.monotonic() - self._fetched > FRESH_FOR) and self._lock.acquire(timeout=WAIT_FOR_FETCH):
            try:
                self._refresh()
            finally:
                self._lock.release()
        if time.monotonic() - self._fetched > USABLE_FOR:
            raise NotAdmitted(503, self._failure.detail)
        return self._document

    def _refresh(self) -> None:
        if time.monotonic() - self._tried < BETWEEN_FETCHES:
            return
        try:
            self._document = self._fetch()
            self._fetched = time.monotonic()
        except NotAdmitted as failure:
            self._failure = failure
            log_event("identity provider failed", error=failure.detail)
        self._tried = time.monotonic()
