"""The formats that keep a whole conversation in one JSON record: Seatrial's own, and those that plug-ins add."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..evidence.plugins import Plugin, Registry, declared_as
from .programs import benchmarks, gemini_cli
from .transcript import Transcript, Unreadable


class LogRecord(NamedTuple):
    """One JSON value of a log."""

    value: Any
    name: str
    """A name for it, if it has no id of its own."""
    holder: Any = None
    """The object whose `simulations` or `samples` it is one of, if there is one. A plug-in gets none."""


@dataclass(frozen=True)
class LogFormat:
    """Reads one record of a log into a transcript. Rules choose it with `log: {format: NAME}`."""

    name: str
    read: Callable[[LogRecord], Transcript]


OWN_FORMATS: dict[LogFormat, Callable[[dict[str, Any]], bool]] = {
    LogFormat("gemini_cli", lambda record: gemini_cli.read(record.name, [record.value])): gemini_cli.is_session,
    LogFormat("tau", lambda record: benchmarks.tau(record.value)): lambda value: "traj" in value,
    LogFormat("tau2", lambda record: benchmarks.tau2(record.value, record.holder or {})): (
        lambda value: "termination_reason" in value
    ),
    LogFormat("inspect", lambda record: benchmarks.inspect_sample(record.value)): (
        lambda value: "epoch" in value and "messages" in value
    ),
}
"""Each with the shape by which it is recognised. A plug-in is never guessed, so installing one changes no audit."""


def recognised(value: dict[str, Any]) -> LogFormat | None:
    return next((each for each, has_its_shape in OWN_FORMATS.items() if has_its_shape(value)), None)


@cache
def _transcript_adapter() -> TypeAdapter[Transcript]:
    return TypeAdapter(Transcript)


def _adopt(declaration: Any, plugin: Plugin) -> LogFormat:
    log_format = declared_as(LogFormat, declaration, plugin)

    def read(record: LogRecord) -> Transcript:
        with plugin.running():
            transcript = log_format.read(record)
        if not isinstance(transcript, Transcript):
            raise plugin.error("must return a seatrial.Transcript")
        try:
            checked = _transcript_adapter().validate_python(vars(transcript))
        except ValidationError as error:
            raise plugin.error(f"returned a wrong transcript: {Unreadable.because('', error).problem}") from None
        if not checked.messages:
            raise plugin.error("returned a transcript with no messages")
        _check_numbers(checked, plugin)
        return checked

    return replace(log_format, read=read)


def _check_numbers(transcript: Transcript, plugin: Plugin) -> None:
    for name in ("seconds", "cost", "began"):
        if not 0 <= (getattr(transcript, name) or 0) < math.inf:
            raise plugin.error(f"returned a transcript whose `{name}` is negative or not finite")
    if not math.isfinite(transcript.reward or 0):
        raise plugin.error("returned a transcript whose `reward` is not finite")


LOG_FORMATS = Registry("log format", "seatrial.log_formats", {each.name: each for each in OWN_FORMATS}, _adopt)
