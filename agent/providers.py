"""Sends requests to the model providers, and tells what their failures mean."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING

from ..common.errors import SHAPE_ERRORS
from ..common.formatting import format_number
from ..common.runtime.timeouts import awake_timeout
from ..common.values import brief, well_formed
from .accounts import address_of, headers_of, unconfigured
from .dialects.base import Destination, Json
from .dialects.streams import Relay
from .ports import Failure, ModelError, Symptom

if TYPE_CHECKING:
    import httpx2

STATUSES = {
    400: Symptom.INVALID,
    401: Symptom.DENIED,
    403: Symptom.DENIED,
    404: Symptom.NOT_FOUND,
    408: Symptom.TIMEOUT,
    409: Symptom.CONFLICT,
    422: Symptom.INVALID,
    429: Symptom.RATE_LIMITED,
    504: Symptom.TIMEOUT,
}
ACCOUNT_TROUBLE = re.compile(
    r"""["'](insufficient_quota|billing_error|billing_hard_limit_reached|billing_not_active|budget_exceeded)\\?["']"""
    r"|credit balance is too low|API usage limits|Budget has been exceeded|ExceededBudget|crossed budget"
    r"|API key not valid|API key expired|Incorrect API key|invalid_api_key|invalid x-api-key"
)
"""Providers and gateways send these as a 400, 422 or 429 too, but neither a wait nor another request cures them."""
ABOUT_THE_REQUEST = (400, 413, 422)
PROVIDERS_ERROR = re.compile(r'"error"\s*:|"(object|type)"\s*:\s*"(error|\w+(Error|_error))"')
"""An error, nested or flat. An answer without this may be from something on the way, such as a firewall."""
NOT_THE_REQUESTS_FAULT = (401, 402, 502, 503, 529)
NAMED_STATUSES = {
    "invalid_request_error": 400,
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_is_overloaded": 503,
    "timeout_error": 504,
    "overloaded_error": 529,
}
"""An error under a 200 has one of these, or a status as its code. Any other is taken for the server's trouble."""
BROKEN_OFF = ("error", "insufficient_system_resource", "network_error")
"""The `finish_reason`s with which a server says that it could not finish."""
UNFINISHED = ("queued", "in_progress", "cancelled")
RETRY_DELAY = re.compile(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"')
"""Gemini names its wait in the error's `RetryInfo`, and sends no header."""
LARGEST_EVENT = 64 * 2**20


class ProviderError(ModelError):
    """A provider answered with an error."""

    may_be_billed = False
    """Whether its model had begun to work by then."""


class ProviderUnusable(ProviderError):
    """The provider or the account is at fault, so any other request would have failed too."""


class RequestRefused(ProviderError):
    """A provider refused a request for what it holds, as when it is too long."""

    def __init__(self, answer: str, status: int) -> None:
        super().__init__(f"{status} {brief(answer, 300)}", symptom_of(status))
        self.status = status
        self.verbatim = Failure(symptom=symptom_of(status), message=answer, status=status)


def symptom_of(status: int) -> Symptom:
    return STATUSES.get(status, Symptom.UNAVAILABLE if status >= 500 else Symptom.FAILED)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds to wait, from `retry-after-ms` or else from Retry-After, which holds seconds or a date."""
    milliseconds = headers.get("retry-after-ms", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", milliseconds):
        return float(milliseconds) / 1000
    text = headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        return max(seconds, 0)
    return None


class Providers:
    """The HTTP client for all providers. It never retries, so that every request is counted."""

    @cached_property
    def _http(self) -> "httpx2.AsyncClient":
        import httpx2

        limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
        # Its own timeouts are for each read, which a reply that drips would never exceed.
        return httpx2.AsyncClient(timeout=None, limits=limits, follow_redirects=True)

    async def post(self, to: Destination, body: Json, timeout: float, relay: Relay | None = None) -> Json:
        """Returns the whole response. If it comes as a stream, `relay` gets each event on the way."""
        import httpx2

        if problem := unconfigured(to.provider):
            raise ProviderUnusable(problem, Symptom.DENIED)
        if relay:
            relay.start()
        address, headers = address_of(to.provider), headers_of(to.provider) | dict(to.headers)
        try:
            async with (
                awake_timeout(timeout),
                self._http.stream("POST", address + to.path, json=body, headers=headers) as response,
            ):
                if relay and response.is_success and "event-stream" in response.headers.get("content-type", ""):
                    return await _streamed(response, relay)
                await response.aread()
            if not response.is_success:
                raise _failure(response.status_code, response.text, retry_after(response.headers))
            whole: Json = well_formed(response.json())
            _require_finished(whole)
        except TimeoutError:
            raise ModelError(f"no whole answer within {format_number(timeout)} s", Symptom.TIMEOUT) from None
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeEncodeError):
            raise ProviderUnusable("its address or its key is not well formed", Symptom.DENIED) from None
        except httpx2.HTTPError:
            raise ProviderUnusable(f"no answer from {httpx2.URL(address).host}", Symptom.CONNECTION_RESET) from None
        except SHAPE_ERRORS:
            raise ModelError("the answer was not the JSON of a reply", Symptom.MALFORMED) from None
        return whole

    async def close(self) -> None:
        if "_http" in vars(self):
            await self._http.aclose()


async def _streamed(response: "httpx2.Response", relay: Relay) -> Json:
    import httpx2

    done = False
    async for sent in httpx2.EventSource(response, LARGEST_EVENT):
        if not sent.data or (done := done or sent.data == "[DONE]"):
            continue
        data = well_formed(json.loads(sent.data))
        if error := _error_in(data):
            raise _failure_of(error)
        relay.take(data)
    if not (done or relay.stream.ended):
        raise ModelError("the stream ended before the reply did", Symptom.CONNECTION_RESET)
    whole = relay.stream.whole()
    _require_finished(whole)
    return whole


def _require_finished(response: Json) -> None:
    """Raises if a response that came with a 200 is an error, or a reply that its model has not finished."""
    if error := _error_in(response):
        failure = _failure_of(error)
        failure.may_be_billed = any(response.get(key) for key in ("usage", "choices", "output"))
        raise failure
    if response.get("status") in UNFINISHED:
        # It is not asked for again, since the provider may still write it and bill for it.
        failure = ProviderError(f"the response is {response['status']}, and holds no finished reply")
        failure.may_be_billed = True
        raise failure


def _error_in(data: Json) -> Json | None:
    """Returns the error that a response or one event of a stream reports."""
    choices = data.get("choices") or ()
    for part in (data, data.get("response") or {}, *choices):
        if error := part.get("error"):
            return error if isinstance(error, dict) else {"message": error}
    if "error" in (data.get("type"), data.get("object")):
        return data
    if data.get("status") == "failed" or data.get("type") == "response.failed":
        return {"message": "the response failed"}
    for choice in choices:
        if choice.get("finish_reason") in BROKEN_OFF:
            return {"message": f"the reply broke off with the finish_reason {choice['finish_reason']}"}
    return None


def _failure_of(error: Json) -> ProviderError:
    """Returns the failure for an error that came with a 200, as if it had come with the status that it stands for."""
    code, kind = str(error.get("code")), str(error.get("type"))
    numbered = int(code) if re.fullmatch("[45][0-9][0-9]", code) else None
    status = numbered or NAMED_STATUSES.get(code) or NAMED_STATUSES.get(kind) or 500
    return _failure(status, json.dumps({"error": error}), None)


def _failure(status: int, text: str, wait: float | None) -> ProviderError:
    unpaid = ACCOUNT_TROUBLE.search(text)
    if status in ABOUT_THE_REQUEST and PROVIDERS_ERROR.search(text) and not unpaid:
        return RequestRefused(text, status)
    delay = RETRY_DELAY.search(text)
    if wait is None and delay:
        wait = float(delay[1])
    kind = ProviderUnusable if unpaid or status in NOT_THE_REQUESTS_FAULT else ProviderError
    return kind(f"{status} {brief(text, 300)}", Symptom.DENIED if unpaid else symptom_of(status), wait)
