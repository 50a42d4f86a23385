"""Makes a Python tool's call a real write, from the moment that its code acts outside the state."""

import asyncio
import threading
from collections.abc import Callable

from ...common.watching.acts import Act
from ...gateway.tools.contract import Invocation


class OutsidePermit:
    """Asks the run whether a call may act outside. Any thread may ask, but only the run's loop touches its journal."""

    def __init__(self, call: Invocation, is_harmless: Callable[[Act], bool]) -> None:
        self.loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._call, self._is_harmless = call, is_harmless
        self._granted = self._expired = False

    def __call__(self, act: Act) -> None:
        if self._granted or self._is_harmless(act):
            return
        if threading.get_ident() == self._loop_thread:
            self._ask()
        else:
            asyncio.run_coroutine_threadsafe(self._ask_on_the_loop(), self.loop).result()

    def expire(self) -> None:
        """The thread of a call that was given up goes on, and must not begin to act."""
        self._expired = True

    async def _ask_on_the_loop(self) -> None:
        self._ask()

    def _ask(self) -> None:
        if self._expired:
            raise RuntimeError("the call is over")
        self._call.before_acting_outside()
        self._granted = True
