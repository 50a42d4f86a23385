"""These models describe a scenario's `script`, the steps that the scripted model gives in order."""

import json
from typing import Self

from pydantic import Field, model_validator

from ...agent.ports import Ending, ToolCall
from ...common.inputs.declared import Declared, Duration, Many, validation_error
from ...common.values import Row


class ScriptedCall(Declared):
    """A tool call that the scripted model asks for."""

    call: str | None = None
    """The tool to call."""
    args: Row = {}
    """Its arguments."""
    raw_args: str | None = None
    """The argument text exactly as the model is to write it."""
    id: str = ""
    """The id that the model gives the call."""

    @property
    def as_asked(self) -> ToolCall:
        arguments = json.dumps(self.args) if self.raw_args is None else self.raw_args
        return ToolCall(id=self.id, name=self.call or "", arguments=arguments)


class Step(ScriptedCall):
    """One reply of the scripted model: a `call`, several calls `together`, or something to `say`."""

    together: tuple[ScriptedCall, ...] | None = Field(None, min_length=1)
    """Several calls in one turn."""
    say: str | None = None
    """The answer to the user."""
    ending: Ending | None = None
    """The ending that the answer declares."""
    claims: Many[str] | None = None
    """The names of the claims that the answer lists."""
    takes: Duration = 0.0
    """How long the model thinks, on the virtual clock."""
    tokens: int = Field(0, ge=0)
    """How many tokens the turn uses."""

    @model_validator(mode="after")
    def _is_one_step(self) -> Self:
        self.one_of("call", "together", "say")
        if any(call.call is None for call in self.calls):
            raise validation_error("each of these needs a call", "together")
        return self

    @property
    def calls(self) -> tuple[ScriptedCall, ...]:
        return self.together or ((self,) if self.call is not None else ())
