"""A reliability harness for tool-using AI agents. The names here are the whole public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent.client import Tools, tool
    from .agent.errors import ToolError
    from .agent.frameworks import wrap_tools
    from .agent.values import Answer, Ending, Request
    from .api.run.evaluation import Evaluation
    from .common.errors import BadInput
    from .public import audit, compare, evaluation, gate, rejudge, run
    from .scenarios.checks import Run
    from .scenarios.formats.scenario import Scenario

__all__ = [
    "Answer", "BadInput", "Ending", "Evaluation", "Request", "Run", "Scenario", "ToolError", "Tools",
    "audit", "compare", "evaluation", "gate", "rejudge", "run", "tool", "wrap_tools",
]  # fmt: skip

_MODULES = {
    "agent.values": ("Answer", "Ending", "Request"),
    "agent.errors": ("ToolError",),
    "agent.client": ("Tools", "tool"),
    "agent.frameworks": ("wrap_tools",),
    "common.errors": ("BadInput",),
    "scenarios.checks": ("Run",),
    "scenarios.formats.scenario": ("Scenario",),
    "api.run.evaluation": ("Evaluation",),
    "public": ("audit", "compare", "evaluation", "gate", "rejudge", "run"),
}


def __getattr__(name: str) -> Any:
    """Loads only the module that has a name, so that an agent's process does not import the harness."""
    for module, names in _MODULES.items():
        if name in names:
            try:
                return getattr(import_module(f"seatrial.{module}"), name)
            except Exception as error:
                raise ImportError(
                    f"seatrial.{name} needs Seatrial's dependencies, which this interpreter cannot import ({error}). "
                    "An agent with a `python:` of its own has Answer, Ending, Request, ToolError, Tools, tool "
                    "and wrap_tools."
                ) from error
    raise AttributeError(f"module 'seatrial' has no attribute {name!r}")
