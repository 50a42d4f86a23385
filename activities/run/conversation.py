"""The user's side of a run: written turns, or turns played by a model."""

from dataclasses import dataclass, field
from functools import partial

from ...agent.ports import Agent, Message, Prompt, Request
from ...common.digests import digest
from ...evidence.events import EndCause, Reply, UserTurn
from ...gateway.journal import Journal
from ...gateway.refusal import Halt
from ...scenarios.formats.scenario import Case, PlayedUser, Turn
from ...scenarios.users.played import LEAVES, PLAYING
from ..models.live_model import LiveModel
from .monitor import RunMonitor

AROUND_THE_MARK = " \n.*`\"'"


@dataclass
class ConversationDriver:
    """Gives the agent each user turn, and journals the turn and the answer."""

    case: Case
    agent: Agent
    journal: Journal
    monitor: RunMonitor
    user_model: LiveModel
    outside: bool
    """Whether the agent is somebody else's, which may pass its conversation id on."""
    _history: list[Message] = field(default_factory=list)
    _number: int = 1

    async def hold(self) -> None:
        """Plays the conversation to its end."""
        for turn in self.case.scenario.request or ():
            if turn.new_conversation:
                self._history, self._number = [], self._number + 1
            await self.journal.note(digest(["user", turn.say]), partial(self._written, turn))
            self.journal.clock.idle(turn.after)
            await self._answer(turn.say)
        if user := self.case.scenario.user:
            for _ in range(user.turns):
                played = await self.journal.once("user", lambda: self.monitor.guard(lambda: self._played(user)))
                if played.text:
                    await self._answer(played.text)
                if played.leaves or not played.text:
                    return

    def _written(self, turn: Turn) -> UserTurn:
        self.journal.clock.skip(turn.after)
        return UserTurn(text=turn.say, conversation=self._number, idle=turn.after, attempt=self._attempt)

    @property
    def _attempt(self) -> str | None:
        return self.journal.first_attempt if self.outside else None

    async def _played(self, user: PlayedUser) -> UserTurn:
        await self.monitor.before_action()
        flipped = (Message(role="user" if m.role == "assistant" else "assistant", text=m.text) for m in self._history)
        opening = Message(role="user", text="Hello, how can I help?")
        prompt = Prompt([Message(role="system", text=PLAYING + user.instructions), opening, *flipped])
        with self.journal.clock.stopped():
            reply = await self.user_model(prompt)
        text = reply.text.replace(LEAVES, "").strip()
        has_mark = LEAVES in reply.text
        if has_mark and not text.strip(AROUND_THE_MARK):
            text = ""
        # A mark on the opening message is the model's slip: the user has not been answered yet.
        leaves = bool(self._history) and (has_mark or not text)
        if not text and not self._history:
            raise Halt(EndCause.PROVIDER, "the model that plays the user said nothing")
        cost = self.user_model.price(prompt, reply.usage)
        return self.journal.append(
            UserTurn(text=text, leaves=leaves, tokens=reply.usage.tokens, cost=cost, attempt=self._attempt), "user"
        )

    async def _answer(self, text: str) -> None:
        # Each attempt has new ids, so an agent that keeps a conversation's state replays it from the start.
        conversation = f"{self.journal.attempt}-{self._number}"
        request = Request(text, conversation, self.case.world.instructions, (*self._history,), self.case.limits)
        answer = await self.agent(request)
        await self.monitor.require_going_on()
        recorded = answer.model_copy(update={"text": self.journal.aliases.outward(answer.text)})
        await self.journal.note(digest(["reply", self.journal.stable(answer.text)]), lambda: Reply(answer=recorded))
        self._history += [Message(role="user", text=text), Message(role="assistant", text=answer.text)]
