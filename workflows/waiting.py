"""Waiting for a resume or an approval, holding no worker."""

from contextlib import suppress

from temporalio import workflow

LONGEST_NAP = 60.0


class Waits:
    def __init__(self) -> None:
        self._woken, self._nap = False, 1.0

    @workflow.signal
    def wake(self) -> None:
        self._woken = True

    async def nap(self, argument: object) -> None:
        """The timer stands in for a signal that never came, as when Temporal was down."""
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=self._nap)
        self._woken, self._nap = False, min(2 * self._nap, LONGEST_NAP)
        if workflow.info().is_continue_as_new_suggested():
            workflow.continue_as_new(argument)
