"""Validate files without running them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from seatrial.agent.ports import Answer, Ending
from seatrial.evaluators.judge import judge
from seatrial.evidence.events import Cause, Ended, Event, Reply, Snapshot, UserTurn
from seatrial.evidence.record import RunRecord
from seatrial.evidence.verdicts import Verdict
from seatrial.scenarios.loader import Loader
from seatrial.scenarios.scenario import Case


def checked_cases(paths: Sequence[str | Path], loader: Loader | None = None) -> tuple[list[Case], list[str]]:
    """The scenarios in some paths, and the warnings about them."""
    loader = loader or Loader()
    cases = loader.cases(paths)
    idle = [
        f"{loader.places[case.scenario.id]}: an agent that does nothing passes {case.scenario.id}"
        for case in cases
        if not case.scenario.self_test and _passes_by_doing_nothing(case)
    ]
    return cases, [*loader.warnings, *idle]


def _passes_by_doing_nothing(case: Case) -> bool:
    nothing: list[Event] = [
        UserTurn(seq=1, text=""),
        Reply(seq=2, answer=Answer(ending=Ending.COMPLETED)),
        Snapshot(seq=3, when="final", source="journal"),
        Ended(seq=4, cause=Cause.ANSWERED),
    ]
    setting = replace(case.setting, state={name: case.state.get(name, []) for name in case.world.collections})
    return judge(RunRecord(nothing, setting), case.scenario.expect, id="", scenario="").verdict is Verdict.PASS
