"""The scripted model: it gives a scenario's steps in order, whatever it is shown."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from seatrial.agent.ports import Ending, ModelReply, Prompt, ToolCall, Usage
from seatrial.evidence.values import Row
from seatrial.gateway.declared import Declared, Duration, Many, mistake


class ScriptedCall(Declared):
    call: str | None = None
    args: Row = {}
    raw_args: str | None = None
    """The argument text exactly as the model is to write it."""
    id: str = ""

    @property
    def as_asked(self) -> ToolCall:
        arguments = json.dumps(self.args) if self.raw_args is None else self.raw_args
        return ToolCall(id=self.id, name=self.call or "", arguments=arguments)


class Step(ScriptedCall):
    together: tuple[ScriptedCall, ...] | None = Field(None, min_length=1)
    say: str | None = None
    ending: Ending | None = None
    claims: Many[str] | None = None
    takes: Duration = 0.0
    """How long the model thinks, on the virtual clock."""
    tokens: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _is_one_step(self) -> Self:
        self.one_of("call", "together", "say")
        if any(call.call is None for call in self.calls):
            raise mistake("each of these needs a call", "together")
        return self

    @property
    def calls(self) -> tuple[ScriptedCall, ...]:
        return self.together or ((self,) if self.call is not None else ())


@dataclass(frozen=True)
class ScriptedModel:
    steps: Sequence[Step]
    position: Callable[[], int]
    """How many replies it has given. That comes from the journal, so it outlives a restart."""
    think: Callable[[float], None]

    async def __call__(self, prompt: Prompt) -> ModelReply:
        if self.position() >= len(self.steps):
            return ModelReply()
        step = self.steps[self.position()]
        self.think(step.takes)
        return ModelReply(
            text=step.say or "",
            calls=tuple(call.as_asked for call in step.calls),
            ending=step.ending,
            claims=step.claims,
            usage=Usage(input_tokens=step.tokens),
        )
