"""A workflow contract: what an agent is for, what is at stake, and who answers for it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ...common.inputs.declared import Declared, Duration, Many, validation_error

Risk = Literal["text_only", "read_only", "writes", "money", "irreversible"]


class WorkflowContract(Declared):
    """A statement of what an agent is for, what is at stake, and who answers for it."""

    goal: str
    """What the agent is for."""
    risk: Risk
    """What is at stake, which decides the level that is enough."""
    agent: str
    """Its name in evaluations and rollouts."""
    world: Many[str] = ()
    """The names of the worlds that stand for this workflow. By default, any."""
    owners: Many[str] = Field(min_length=1)
    """Who answers for it."""
    irreversible_actions: Many[str] = ()
    """What it can do that cannot be undone."""
    threat_model: Many[str] = ()
    """Risk classes, each of which needs a hostile scenario that the agent passes."""
    max_age: Duration = 30 * 86400.0
    """How old its evidence may be."""

    @model_validator(mode="after")
    def _fits_its_actions(self) -> Self:
        if self.irreversible_actions and self.risk not in ("money", "irreversible"):
            raise validation_error("a workflow with irreversible actions has the risk irreversible, or money", "risk")
        return self
