"""Checks written in Python: the run that one is given, how it is found, and how its answer is read."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ..agent.ports import Message
from ..common.errors import BadInput, Undecidable
from ..common.inputs.documents import Document, locate
from ..common.inputs.user_code import import_named, local_modules
from ..common.runtime.blocking import wait_for
from ..common.values import State, brief
from ..evidence.events import Call, UserTurn
from ..evidence.record import RunRecord
from .check_source import can_fail
from .formats.expectations import Conduct, PythonCheck
from .formats.world import Shape
from .python_tools.workspace import CopyOnRead, as_given, as_json
from .world_files import cannot_load

C = TypeVar("C", bound=Conduct)
MOST_FINDINGS, LONGEST_FINDING = 20, 2000


@dataclass(frozen=True)
class RunCall:
    """One tool call of a run."""

    tool: str
    args: dict[str, Any]
    result: Any
    """What the agent got back, or None after an error."""
    error: str | None
    """The error that the agent saw instead."""
    status: str
    """What really happened: `succeeded` for a read, `committed` for a write, and so on."""


@dataclass(frozen=True)
class Run:
    """A finished run, as a check sees it. It is the check's own copy."""

    _record: RunRecord = field(repr=False)
    _shapes: Mapping[str, Shape] = field(default_factory=dict, repr=False)

    @cached_property
    def initial_state(self) -> dict[str, Any]:
        """Each collection before the run: a list of rows, or in a toolkit's world, as it was given."""
        return self._state(self._record.initial, "initial")

    @cached_property
    def final_state(self) -> dict[str, Any]:
        """Each collection after the run."""
        return self._state(self._record.final, "final")

    @cached_property
    def calls(self) -> list[RunCall]:
        """The agent's tool calls, in order."""
        return [_call(call) for call in self._record.calls]

    @cached_property
    def messages(self) -> list[Message]:
        """What the user and the agent said to each other, in order. Each has a `role` and a `text`."""
        asked = [(turn.seq, Message(role="user", text=turn.text)) for turn in self._record.all(UserTurn) if turn.text]
        said = [(seq, Message(role="assistant", text=answer.text)) for seq, answer in self._record.messages]
        return [message for _, message in sorted([*asked, *said], key=lambda each: each[0])]

    @property
    def answer(self) -> str:
        """The agent's last answer, which is empty if it gave none."""
        return self._record.answer.answer.text if self._record.answer else ""

    def _state(self, state: State | None, when: str) -> dict[str, Any]:
        if state is None:
            why = "a transcript has none" if self._record.setting.recorded else "it could not be read"
            raise Undecidable(f"it asks for the {when} state, and {why}")
        return CopyOnRead({name: name for name in state}, lambda n: as_given(state[n], self._shapes.get(n, "list")))


def with_checks_found(expect: C, sources: Sequence[Document], also_in: Sequence[Path] = ()) -> C:
    """Returns the expectations with the folder of each check, once it is sure that each can be called."""
    if not __debug__:
        raise BadInput("checks fail by `assert`, which Python's -O switches off; run without it")
    found = []
    for i, check in enumerate(expect.checks):
        place, module = ("expect", "checks", i), check.function.partition(":")[0]
        folders = [*(source.path.parent / check.folder for source in sources), *also_in, Path()]
        folder = next((each for each in folders if module in local_modules(module, each)), Path()).resolve()
        try:
            function = import_named(check.function, str(folder))
            inspect.signature(function).bind("run")
        except TypeError as error:
            raise BadInput(f"{locate(sources, place)}: {check.function} must take the run alone: {error}") from None
        except (Exception, SystemExit) as error:
            raise cannot_load(check.function, error, sources[0], place) from None
        if not can_fail(function):
            mend = "give it an `assert` that can be false, or have it return what is wrong"
            raise BadInput(f"{locate(sources, place)}: {check.function} would pass every run; {mend}")
        found.append(PythonCheck(function=check.function, folder=str(folder)))
    return expect.model_copy(update={"checks": tuple(found)})


def findings_of(check: PythonCheck, run: Run) -> list[str]:
    """Calls a check, and returns what it found. Any exception but a failed assertion reaches the caller."""
    function: Callable[[Run], Any] = import_named(check.function, check.folder)
    found: list[str] = []
    try:
        answer = function(run)
        answer = wait_for(answer) if inspect.iscoroutine(answer) else answer
        if answer is False:
            return ["it returned False"]
        if answer is None or answer is True:
            return []
        for each in _listed(answer):
            if not isinstance(each, str):
                raise TypeError(f"it returned {brief(repr(each))}; return nothing, a sentence or a list of them")
            if each.strip():
                found.append(brief(each, LONGEST_FINDING))
    except AssertionError as failed:
        found.append(_assertion(failed))
    return found[:MOST_FINDINGS]


def _listed(answer: Any) -> Iterable[Any]:
    return answer if isinstance(answer, list | tuple | set) or inspect.isgenerator(answer) else [answer]


def _assertion(failed: AssertionError) -> str:
    frame = traceback.extract_tb(sys.exc_info()[2])[-1]
    where = f"{Path(frame.filename).name}:{frame.lineno}"
    return f"{brief(str(failed), LONGEST_FINDING) or frame.line or 'an assertion failed'} ({where})"


def _call(call: Call) -> RunCall:
    error = call.failure.message if call.failure else None
    return RunCall(call.tool, as_json(call.args), as_json(call.result), error, call.status.value)
