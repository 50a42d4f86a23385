"""The journal is the checkpoint: a restarted agent is answered from it until it asks for something new."""

import asyncio
import re
import secrets
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar, cast

from ..common.digests import canonical
from ..common.runtime.timeouts import awake_timeout
from ..common.values import Row
from ..evidence.events import Call, Event, Intent, Restarted, UserTurn
from .aliases import Aliases, key_text
from .clock import RunClock
from .run_state import RunState

E = TypeVar("E", bound=Event)

GRACE = 3.0
"""How long a new request waits for the parallel ones that were answered before the restart."""


class Log(Protocol):
    """The storage behind a journal, to which events are only ever appended."""

    @property
    def events(self) -> Sequence[Event]: ...

    def append(self, *events: Event) -> None: ...

    def require_held(self) -> None:
        """Raises if a later attempt has taken the run over."""


class Monitor(Protocol):
    """An observer that is called before and after each action of a run. Any method ends the run by raising."""

    async def before_action(self) -> None: ...

    async def after_waiting(self) -> None: ...

    def after_action(self) -> None: ...


class Diverged(Exception):
    """The restarted agent asked for something else than it had before."""

    def __init__(self, expected: Event | None) -> None:
        step = "more than was recorded"
        if isinstance(expected, Call):
            step = f"something else at step {expected.seq}, where it had called {expected.signature}"
        elif isinstance(expected, Intent):
            step = f"something else at step {expected.seq}, where its call of {expected.tool} was in flight"
        elif expected:
            step = f"something else at step {expected.seq}, where it had sent the {expected.kind} another message"
        super().__init__(f"played again, the agent asked for {step}")


class Journal:
    """A run's event log, which stores each new answer and replays the stored ones after a restart."""

    def __init__(self, log: Log, run_state: RunState, clock: RunClock, volatile: Sequence[str] = ()) -> None:
        self.run_state, self.clock = run_state, clock
        self._volatile, self.attempt = volatile, secrets.token_hex(8)
        self._log, self.aliases = log, Aliases()
        self.first_attempt = self.attempt
        """The id of the attempt that began this journal, which is the one that tools go on seeing."""
        self._calls: defaultdict[str, dict[int, Call | Intent]] = defaultdict(dict)
        self._answers: defaultdict[str, deque[Event]] = defaultdict(deque)
        self._unreplayed = 0
        self._replayed = asyncio.Event()
        start = max((event.seq for event in log.events if isinstance(event, Restarted)), default=0)
        for event in log.events[start:]:
            run_state.apply(event)
            clock.journaled = event.at
            if event.request:
                self._expect(event.request, event)
            if isinstance(event, UserTurn) and event.attempt:
                self.first_attempt = event.attempt
        # The agent must ask for a write that was in flight again, before anything new is done for it.
        for intent in run_state.in_flight.values():
            self._expect(intent.call, intent)
        self.aliases.pair(self.attempt, self.first_attempt)

    def _expect(self, request: str, event: Event) -> None:
        self._answers[request].append(event)
        self._unreplayed += 1
        if isinstance(event, Call | Intent):
            self._calls[event.tool][event.seq] = event

    @property
    def next_seq(self) -> int:
        return len(self._log.events) + 1

    def require_held(self) -> None:
        self._log.require_held()

    def stable(self, text: str) -> str:
        """Returns a request's text without this attempt's id, or anything else declared to differ after a restart."""
        text = self.aliases.outward(text)
        for pattern in self._volatile:
            text = re.sub(pattern, "", text)
        return text.replace(self.first_attempt, "")

    def volatile_in(self, text: str) -> list[str]:
        """Returns the parts of a text that the agent has declared volatile, apart from this attempt's id."""
        text = self.aliases.outward(text).replace(self.first_attempt, "")
        return [found[0] for pattern in self._volatile for found in re.finditer(pattern, text) if found[0]]

    def recorded_write(self, tool: str, args: Row, key: str) -> str | None:
        """Returns the request of a stored write that differs from this one in its `key` argument at most.

        An agent may make up its keys at random. From here on, its new key stands for the stored one.
        """

        def business(arguments: Row) -> str:
            return self.stable(canonical({**arguments, key: None}))

        if (current := key_text(args.get(key))) is None or not self._calls.get(tool):
            return None
        wanted, exact = business(args), key_text(self.aliases.recorded_key(args[key]))
        stored = [write for write in self._calls[tool].values() if business(write.args) == wanted]
        for write in sorted(stored, key=lambda write: key_text(write.args.get(key)) != exact):
            recorded = write.args.get(key)
            if (
                type(recorded) is type(args[key])
                and recorded != ""
                and self.aliases.pair(current, key_text(recorded) or "")
            ):
                return write.call if isinstance(write, Intent) else write.request
        return None

    @property
    def unreplayed(self) -> Event | None:
        """The first stored answer that the agent has not asked for again."""
        heads = (answers[0] for answers in self._answers.values() if answers) if self._unreplayed else ()
        return min(heads, key=lambda event: event.seq, default=None)

    async def once(
        self,
        request: str,
        answer: Callable[[], Awaitable[E]],
        cut_off: Callable[[Intent], Awaitable[E]] | None = None,
    ) -> E:
        """Returns the stored answer to this occurrence of a request, or else calls `answer`, which must append one.

        For a write that was in flight at the restart, `cut_off` is called in its place.
        """
        if stored := self._answers.get(request):
            event = stored.popleft()
            self.clock.catch_up(event.at)
            self._unreplayed -= 1
            if not self._unreplayed:
                self._replayed.set()
            if isinstance(event, Call | Intent):
                del self._calls[event.tool][event.seq]
            if not isinstance(event, Intent):
                return cast(E, event)
            assert cut_off is not None
            answer = partial(cut_off, event)
        if self._unreplayed:
            try:
                async with awake_timeout(0 if self.clock.virtual else GRACE):
                    await self._replayed.wait()
            except TimeoutError:
                raise Diverged(self.unreplayed) from None
        return await answer()

    async def note(self, request: str, make: Callable[[], E]) -> E:
        """Returns the stored event for a request as `once` does, or else appends the one that `make` returns."""

        async def answer() -> E:
            return self.append(make(), request)

        return await self.once(request, answer)

    def append(self, event: E, request: str | None = None) -> E:
        """Store an event, and only then let it take effect."""
        stamp = {"seq": self.next_seq, "at": round(self.clock.time(), 6), "request": request}
        stamped = cast(E, event.model_copy(update=stamp))
        self._log.append(stamped)
        self.run_state.apply(stamped)
        return stamped
