"""Timeouts that leave out the time in which this process was stalled, and so could not have seen an answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

STEP = 0.25
"""Time is counted in steps of this length. One that ends later than this again was a stall, and is not counted."""


@asynccontextmanager
async def awake_timeout(seconds: float) -> AsyncIterator[None]:
    """Works as `asyncio.timeout` does, but counts only the time in which the event loop was running."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def count(left: float, since: float) -> None:
        nonlocal timer
        now = loop.time()
        left -= now - since if now - since <= 2 * STEP else 0
        if left > 0:
            timer = loop.call_later(min(left, STEP), count, left, now)
        else:
            timeout.reschedule(now)

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(min(seconds, STEP), count, seconds, loop.time())
        try:
            yield
        finally:
            timer.cancel()
