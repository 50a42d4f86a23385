"""Limits how fast each token may send requests."""

import math
import threading
import time

from fastapi import HTTPException

from ..common.formatting import format_number

BURST_SECONDS = 10


class RateLimit:
    """A token bucket for each token, kept in this process."""

    def __init__(self, per_second: float) -> None:
        self._per_second, self._lock = per_second, threading.Lock()
        self._paid_until: dict[str, float] = {}

    def take(self, token: str) -> None:
        """Counts a request, or refuses it with 429 and the seconds after which it will be let in."""
        with self._lock:
            now = time.monotonic()
            paid_until = max(self._paid_until.get(token, now), now)
            if (wait := paid_until - now - BURST_SECONDS) < 0:
                self._paid_until[token] = paid_until + 1 / self._per_second
                return
        refusal = f"a token may send {format_number(self._per_second)} requests a second"
        raise HTTPException(429, refusal, {"Retry-After": str(math.floor(wait) + 1)})
