"""One command works on a local evaluation. Another waits, and takes over if the first goes silent."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from seatrial.evidence.store import Store

PRESENCE = 0.5
ABSENT_AFTER = 2.0


@asynccontextmanager
async def attending(store: Store, evaluation: str) -> AsyncIterator[None]:
    async def stay() -> None:
        while True:
            await asyncio.sleep(PRESENCE)
            with suppress(SQLAlchemyError):
                store.attend(evaluation)

    while not store.attend(evaluation, vacant_for=ABSENT_AFTER):
        await asyncio.sleep(PRESENCE / 2)
    present = asyncio.create_task(stay())
    try:
        yield
    finally:
        present.cancel()
        store.attend(evaluation, leave=True)
