"""The `openai` client that a Python agent gets as its third argument."""

import os
import ssl
from typing import Any


class TrustsOnFirstUse(ssl.SSLContext):
    """Reads the system's certificates only once a connection needs them. That takes a third of a short run."""

    _has_certificates = False

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        self._read_certificates()
        return super().wrap_socket(*args, **kwargs)

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        self._read_certificates()
        return super().wrap_bio(*args, **kwargs)

    def _read_certificates(self) -> None:
        if not self._has_certificates:
            self.load_default_certs()
            self._has_certificates = True


def openai_client(asynchronous: bool) -> Any:
    import openai

    # The model proxy speaks plain HTTP. An agent with an address of its own gets the SDK's usual client.
    if not os.environ.get("OPENAI_BASE_URL", "").startswith("http://"):
        return openai.AsyncOpenAI() if asynchronous else openai.OpenAI()
    context = TrustsOnFirstUse(ssl.PROTOCOL_TLS_CLIENT)
    if asynchronous:
        return openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(verify=context))
    return openai.OpenAI(http_client=openai.DefaultHttpxClient(verify=context))
