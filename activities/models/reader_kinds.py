"""The readers that are a function in this process: the entailment model, and those that plug-ins add."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ...common.errors import BadInput
from ...evaluators.reading import entailment
from ...evaluators.reading.reader import Question
from ...evidence.events import Stance
from ...evidence.plugins import Plugin, Registry, declared_as
from ...evidence.record import LOCAL, PATTERNS, is_language_model
from ...scenarios.formats.config import no_such_reader
from . import local_model
from .reader_requests import READER_ROUTES


@dataclass(frozen=True)
class ReaderKind:
    """Tells what a message says of a statement. An evaluation chooses it with `--reader NAME`."""

    name: str
    read: Callable[[Question], Stance]


def _adopt(declaration: Any, plugin: Plugin) -> ReaderKind:
    kind = declared_as(ReaderKind, declaration, plugin)

    def read(question: Question) -> Stance:
        with plugin.running():
            stance = kind.read(question)
        if not isinstance(stance, Stance):
            raise plugin.error("must return a seatrial.Stance")
        return stance

    return replace(kind, read=read)


ENTAILMENT = ReaderKind(LOCAL, lambda question: entailment.read(question, local_model.score))
READERS = Registry("reader", "seatrial.readers", {LOCAL: ENTAILMENT}, _adopt, reserved=[PATTERNS, *READER_ROUTES])


def reader_plugins(reader: str | None) -> dict[str, str]:
    """Checks that there is such a reader, and returns its version if it is a plug-in."""
    if reader is None or is_language_model(reader):
        return {}
    if reader != PATTERNS and reader not in READERS:
        raise BadInput(no_such_reader(reader))
    return READERS.versions([reader])
