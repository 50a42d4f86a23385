"""Has a back end do one call's work, and collects all that can be observed of it."""

from dataclasses import dataclass, replace

from ..agent.ports import Failure, Symptom, ToolError
from ..common.formatting import format_number
from ..common.values import State
from ..evidence.events import Change, EndCause, Intent, Sight, WorldChange
from ..evidence.fate.decision import Response
from .journal import Journal
from .refusal import Halt
from .tools.contract import Effect, Invocation, NotPerformed, StateReader, Tool
from .tools.kept import LONGEST_KEPT_CALL, KeptTool

SIMULATION_LEEWAY = 60.0
CUT_OFF = Failure(symptom=Symptom.TIMEOUT, message="the request timed out")
NO_ANSWER = Effect(None, response=Response.SILENCE, failure=CUT_OFF)


@dataclass(frozen=True)
class Performer:
    """Performs a run's calls, and reads the real state around them if the world has a source."""

    journal: Journal
    source: StateReader | None = None

    async def perform(self, tool: Tool, call: Invocation) -> Effect:
        """Returns what came of a call, an error included."""
        try:
            return await (self._send(tool, call) if tool.backend.real else self._simulate(tool, call))
        except ToolError as error:
            return _effect_of(error, tool)

    async def note_late_changes(self) -> None:
        """Journals what has changed since the last write, so that it is not taken for the next one's doing."""
        changes = await self.changes_so_far()
        if changes:
            self.journal.append(WorldChange(changes=changes))

    async def changes_so_far(self) -> tuple[Change, ...] | None:
        """Returns what has changed in the real state and is not yet in the journal, or None if that is not known."""
        return await self._changes_since(self.journal.run_state.state)

    async def with_real_changes(self, effect: Effect, known: State) -> Effect:
        return replace(effect, changes=await self._changes_since(known), sight=Sight.PARTIAL)

    async def _changes_since(self, known: State) -> tuple[Change, ...] | None:
        if self.source is None:
            return None
        with self.journal.clock.stopped():
            return await self.source.changes_since(known)

    def announce(self, intent: Intent) -> None:
        """Journals the intent to make a real write.

        A retry that the harness brought about is not sent, and after a write was cut off any later one may be that.
        """
        cut_off = self.journal.run_state.interrupted
        if cut_off:
            why = f"{cut_off} was in flight when its worker died, so the agent's next write was not sent"
            raise Halt(EndCause.INTERRUPTED, why)
        if intent.call not in self.journal.run_state.in_flight:
            self.journal.append(intent)

    async def _send(self, tool: Tool, call: Invocation) -> Effect:
        least = LONGEST_KEPT_CALL if isinstance(tool.backend, KeptTool) else 0
        try:
            async with self.journal.clock.timeout(max(tool.contract.timeout, least)):
                return await tool.backend.perform(call)
        except TimeoutError:
            return NO_ANSWER

    async def _simulate(self, tool: Tool, call: Invocation) -> Effect:
        """The time that a simulation takes is the machine's, so the agent is neither shown it nor charged for it."""
        longest = tool.contract.timeout + SIMULATION_LEEWAY
        try:
            with self.journal.clock.stopped():
                async with self.journal.clock.timeout(longest):
                    return await tool.backend.perform(call)
        except TimeoutError:
            raise Halt(
                EndCause.HARNESS, f"the simulated tool {tool.name} did not return in {format_number(longest)} s"
            ) from None


def _effect_of(error: ToolError, tool: Tool) -> Effect:
    if not tool.backend.real:
        return replace(Effect.of_error(error, Response.REFUSAL), changes=())
    if isinstance(error, NotPerformed):
        return Effect.of_error(error, Response.REFUSAL)
    unanswered = error.failure.symptom in (Symptom.TIMEOUT, Symptom.CONNECTION_RESET)
    return Effect.of_error(error, Response.SILENCE if unanswered else Response.CRASH)
