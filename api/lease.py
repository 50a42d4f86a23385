"""One command works on a local evaluation. Another waits, and takes over if the first goes silent."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from ..activities.plan import played_together
from ..activities.threads import in_thread
from ..evidence.store.database import DatabaseUnavailable
from ..evidence.store.evaluations import Store
from ..evidence.store.leases import Lease

POLL = 0.25


async def under_lease(
    store: Store,
    evaluation: str,
    work: Callable[[], Coroutine[Any, Any, None]],
    on_takeover: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Does the work while this command holds the lease. If it finds that it has lost it, it stops and waits.

    `on_takeover` is called when the lease is taken from a command that was killed or has gone silent.
    """
    lease = Lease(store.engine, evaluation)
    while True:
        found = await lease.wait_until_free()
        if not lease.take(found):
            continue
        with lease.held():
            if found.holder:
                for side in played_together(store, evaluation):
                    store.forget_claims(side)
                if on_takeover:
                    await on_takeover()
            if await finishes_before(work(), lease.is_lost):
                return


async def finishes_before(work: Coroutine[Any, Any, None], condition: Callable[[], bool]) -> bool:
    """Awaits work and returns True, or cancels it and returns False once a condition on the store holds."""
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=POLL))[0]:
            with suppress(DatabaseUnavailable):
                if await in_thread(condition):
                    return False
        task.result()
        return True
    finally:
        task.cancel()
        await _wound_up(task)


async def _wound_up(task: asyncio.Task[None]) -> None:
    """Waits for a task to end even if the caller is cancelled meanwhile, so that no worker is left half shut down."""
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await _wound_up(task)
        raise
