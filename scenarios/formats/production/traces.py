"""The `traces` section of a rollout's file."""

from typing import Literal

from pydantic import Field

from ....common.inputs.declared import Declared, Many, added_field
from ..config import ModelName, ReaderName


class SampledModels(Declared):
    """The models that read a sample of the traces. What is left out here comes from `defaults` in seatrial.yaml."""

    sample: float = Field(gt=0, le=1)
    """The share of conversations that they read, such as 0.1."""
    reader: ReaderName | None = None
    """What reads the agent's words: `local`, or a model such as openai:MODEL."""
    judge_model: ModelName | None = None
    """Grades the rules' rubric."""
    max_tokens: int | None = Field(None, ge=1)
    """A cap on their tokens, for both arms together."""
    max_cost: float | None = Field(None, gt=0)
    """A cap on their cost, by the `prices` or else list prices."""


class Traces(Declared):
    """How the traces of real traffic are judged and turned into outcomes."""

    rules: str | None = None
    """The file of audit rules that judges each trace."""
    clean: Literal["success", "pending"]
    """Whether a trace that breaks no rule is a success, or awaits a label."""
    service: Many[str] = added_field(())
    """The `service.name` of the agent. It is needed where another service's traces carry the same version."""
    models: SampledModels | None = added_field()
    """Lets the rules use a model as reader or judge, on a sample and under a cap."""
