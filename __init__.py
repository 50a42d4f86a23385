"""A reliability harness for tool-using AI agents. The names here are the whole public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .activities.models.reader_kinds import ReaderKind
    from .agent.client import Tools, tool
    from .agent.errors import ToolError
    from .agent.frameworks import wrap_tools
    from .agent.ports import Message, ToolCall
    from .agent.values import Answer, Ending, Request
    from .api.run.evaluation import Evaluation
    from .common.errors import BadInput
    from .evaluators.reading.reader import Question
    from .evaluators.release.definitions import Rate, Ratio
    from .evidence.events import Stance
    from .evidence.verdicts import RunResult
    from .gateway.faults import CleanCall, Fault, FaultKind
    from .gateway.routers.base import Split, WeightedRouter
    from .public import audit, compare, evaluation, gate, rejudge, run
    from .scenarios.checks import Run
    from .scenarios.formats.scenario import Scenario
    from .transcripts.log_formats import LogFormat, LogRecord
    from .transcripts.transcript import Transcript

__all__ = [
    "Answer", "BadInput", "CleanCall", "Ending", "Evaluation", "Fault", "FaultKind", "LogFormat", "LogRecord",
    "Message", "Question", "Rate", "Ratio", "ReaderKind", "Request", "Run", "RunResult", "Scenario", "Split", "Stance",
    "ToolCall", "ToolError", "Tools", "Transcript", "WeightedRouter",
    "audit", "compare", "evaluation", "gate", "rejudge", "run", "tool", "wrap_tools",
]  # fmt: skip

_MODULES = {
    "agent.values": ("Answer", "Ending", "Request"),
    "agent.errors": ("ToolError",),
    "agent.ports": ("Message", "ToolCall"),
    "agent.client": ("Tools", "tool"),
    "agent.frameworks": ("wrap_tools",),
    "common.errors": ("BadInput",),
    "scenarios.checks": ("Run",),
    "scenarios.formats.scenario": ("Scenario",),
    "api.run.evaluation": ("Evaluation",),
    "gateway.faults": ("CleanCall", "Fault", "FaultKind"),
    "transcripts.log_formats": ("LogFormat", "LogRecord"),
    "transcripts.transcript": ("Transcript",),
    "gateway.routers.base": ("Split", "WeightedRouter"),
    "activities.models.reader_kinds": ("ReaderKind",),
    "evaluators.reading.reader": ("Question",),
    "evidence.events": ("Stance",),
    "evaluators.release.definitions": ("Rate", "Ratio"),
    "evidence.verdicts": ("RunResult",),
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
