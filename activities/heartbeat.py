"""Tell Temporal that an activity is alive, on a timer, whatever the activity is waiting for."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import activity

EVERY = 0.5


@contextmanager
def heartbeating() -> Iterator[None]:
    """Does nothing where the activity is called in process."""

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(EVERY, beat)

    loop = asyncio.get_running_loop()
    timer = loop.call_later(EVERY, beat) if activity.in_activity() else None
    try:
        yield
    finally:
        if timer:
            timer.cancel()
