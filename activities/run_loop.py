"""Runs have an event loop and a thread of their own.

They write to the database at every step. A slow write there holds up no heartbeat, and no request to the service.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
THREADS = 256


class RunLoop:
    """An event loop in a thread, to which callers on another loop hand their work."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(THREADS, "seatrial-run"))
        self._work: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, name="seatrial-runs", daemon=True)
        self._thread.start()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Returns the work's result.

        A caller that is cancelled cancels the work and waits for it to end. So a real write that is in flight is
        stored before Temporal gives the run to another worker.
        """
        started: Future[asyncio.Task[T]] = Future()
        ended: Future[None] = Future()

        def start() -> None:
            task = self._loop.create_task(work)
            self._work.add(task)
            task.add_done_callback(self._work.discard)
            task.add_done_callback(lambda _: ended.set_result(None))
            started.set_result(task)

        self._loop.call_soon_threadsafe(start)
        ending = asyncio.wrap_future(ended)
        try:
            await asyncio.shield(ending)
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(lambda: started.result().cancel())
            await asyncio.wait([ending])
            raise
        return started.result().result()

    async def close(self, last: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Cancels the work that is left, waits for it to end, and then runs `last`."""

        async def wind_up() -> None:
            # A second cancellation would cut short a run's wait for its write.
            await _cancel({task for task in self._work if not task.cancelling()})
            await asyncio.gather(*self._work, return_exceptions=True)
            await last()
            await _cancel(asyncio.all_tasks() - {asyncio.current_task()})

        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(wind_up(), self._loop))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
