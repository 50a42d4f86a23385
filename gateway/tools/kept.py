"""These tools are the agent's own and unedited. To perform a call is to let the model's request for it through."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field

from .contract import Effect, Invocation
from .own_functions import OwnFunction

LONGEST_KEPT_CALL = 600.0
"""A result comes back only with those beside it, and any of those calls may be a whole sub-agent."""


@dataclass(frozen=True)
class Handover:
    """One call on its way from the model to the agent, and its result on the way back."""

    let_through: asyncio.Future[None] = field(default_factory=asyncio.Future)
    effect: asyncio.Future[Effect] = field(default_factory=asyncio.Future)


HANDOVER: ContextVar[Handover] = ContextVar("handover")


@dataclass(frozen=True)
class KeptTool(OwnFunction):
    """A back end that waits for the agent to answer a call of its model's."""

    async def perform(self, call: Invocation) -> Effect:
        handover = HANDOVER.get(None)
        if handover is None:
            # The agent's code has called its wrapped function without being asked to by a model.
            return await super().perform(call)
        handover.let_through.set_result(None)
        return await handover.effect
