"""Webhooks, which take a rollout's weight or its notices."""

from typing import TYPE_CHECKING, Any

from ..common.inputs.declared import Declared
from .tools.remote import each_with_environment, with_environment

if TYPE_CHECKING:
    import httpx2

TIMEOUT = 5.0


class Webhook(Declared):
    """An address and its headers, in which `${NAME}` is read from the environment."""

    url: str
    """The address."""
    headers: dict[str, str] = {}
    """Sent with each request."""

    @classmethod
    def expand(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value

    def send(self, method: str, body: Any = None) -> "httpx2.Response":
        """Sends a request and returns its successful response.

        A failure raises an `OSError` that leaves the address out, since a webhook's address is often its secret.
        """
        import httpx2

        url, headers = with_environment(self.url), each_with_environment(self.headers)
        try:
            response = httpx2.request(method, url, json=body, headers=headers, timeout=TIMEOUT)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise OSError(f"the webhook gave no answer ({type(error).__name__})") from None
        if not response.is_success:
            raise OSError(f"the webhook answered {method} with {response.status_code}")
        return response
