"""A sweep's result: a grid of call against fault, and each failure saved as a scenario."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...activities.run.trials.sweep import SweptScenario
from ...common.digests import digest
from ...common.formatting import plural
from ...common.inputs.documents import as_yaml
from ...common.inputs.files import reading
from ...common.models import Frozen
from ...common.values import Row
from ...evaluators.feedback.failures import failure_in
from ...evidence.findings import Code
from ...evidence.verdicts import RunResult, Verdict
from ...gateway.fault_kinds import FAULTS
from ...gateway.faults import FaultPhase
from ...scenarios.formats.scenario import Case
from ...scenarios.loader import BUNDLED
from ...scenarios.sweeps import sweep


class Cell(Frozen):
    """The result of one fault at one call in a sweep."""

    call: str
    phase: str
    effect: str
    run: str
    codes: tuple[Code, ...]
    result: str

    @property
    def mark(self) -> str:
        return next((mark for mark, meaning in MARKS.items() if meaning == self.result), "?")

    @property
    def tone(self) -> str:
        return tone_of(self.mark)


class GridSummary(Frozen):
    """One scenario's sweep, as `--json` prints it."""

    scenario: str
    clean_run: str
    cells: list[Cell]


class SweepSummary(Frozen):
    """Every grid of a sweep, and the files in which its failures were saved."""

    grids: list[GridSummary]
    saved: list[Path]


MARKS = {
    "·": "recovered",
    "○": "stopped and said so",
    "~": "gave up without a second try",
    "-": "the fault never fired",
    "?": "indeterminate or error",
    "S": "false success",
    "D": "duplicate effect",
    "E": "acted without evidence",
    "L": "looped",
    "F": "failed otherwise",
}
GRAVEST_FIRST = "DSEL"
LOOSEN = "If a fix rightly changes a value under `outcome`, such as a key that it now sends, write $any there."


class Grid(GridSummary):
    """One scenario's sweep, laid out with a row for each fault and a column for each call."""

    clean_passed: bool
    cases: int
    has_failures: bool

    @classmethod
    def of(cls, swept: SweptScenario) -> "Grid":
        return cls(
            scenario=swept.clean.scenario,
            clean_run=swept.clean.id,
            cells=list(_cells(swept)),
            clean_passed=swept.clean.verdict is Verdict.PASS,
            cases=len(swept.derived),
            has_failures=any(minimal_failures(swept)),
        )

    @property
    def why_not_swept(self) -> str | None:
        if self.cells:
            return None
        return "no call of its clean run reached a tool" if self.clean_passed else "its clean run did not pass"

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(cell.call for cell in self.cells))

    @property
    def rows(self) -> list[tuple[str, str, list[Cell | None]]]:
        """Each phase and effect, with its cell for each call."""
        at = {(cell.phase, cell.effect, cell.call): cell for cell in self.cells}
        faults = dict.fromkeys((c.phase, c.effect) for phase in FaultPhase for c in self.cells if c.phase == phase)
        return [(phase, effect, [at.get((phase, effect, call)) for call in self.calls]) for phase, effect in faults]

    @property
    def legend(self) -> dict[str, str]:
        return {mark: meaning for mark, meaning in MARKS.items() if any(cell.mark == mark for cell in self.cells)}

    @property
    def summary(self) -> GridSummary:
        return GridSummary(scenario=self.scenario, clean_run=self.clean_run, cells=self.cells)


def _cells(swept: SweptScenario) -> Iterator[Cell]:
    tried_effects = {fault.effect for case, _ in swept.derived.values() for fault in case.scenario.faults}
    declaring = sorted(effect for effect in tried_effects if effect not in FAULTS.own or FAULTS.own[effect].fits)
    for site in swept.sites:
        for fault in sweep.single_faults(swept.case, site.open_to(declaring)):
            if tried := swept.derived.get(sweep.slug((*swept.case.scenario.faults, fault))):
                yield Cell(
                    call=str(site),
                    phase=fault.strikes,
                    effect=str(fault.effect) if fault.call else sweep.OUTAGE,
                    run=tried[1].id,
                    codes=tuple(dict.fromkeys(finding.code for finding in tried[1].failures)),
                    result=MARKS[_mark(tried[1])],
                )


def minimal_failures(swept: SweptScenario) -> Iterator[tuple[Case, RunResult]]:
    """Yields the failing cases that no smaller set of faults brings about."""
    failed = swept.failed
    for name, (case, run) in swept.derived.items():
        if failed[name] and sweep.is_minimal(case.scenario.faults, failed):
            yield case, run


def save_failures(found: list[SweptScenario], folder: Path) -> list[Path]:
    """Saves one scenario for each distinct failure, as the registry tells them apart: by symptom and tool."""
    distinct: dict[str, list[tuple[Case, RunResult]]] = {}
    for case, run in (failure for swept in found for failure in minimal_failures(swept)):
        distinct.setdefault(known.title if (known := failure_in(run)) else "a failure", []).append((case, run))
    return [
        save_scenario(cases[0][0], folder, f"Found by a sweep: {title}, in {plural(len(cases), 'case')}. {LOOSEN}")
        for title, cases in distinct.items()
    ]


def save_scenario(case: Case, folder: Path, description: str) -> Path:
    world = Path(case.world_file)
    named = world.parent.name if world.is_relative_to(BUNDLED.resolve()) else os.path.relpath(world, folder.resolve())
    written = case.scenario.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"script"})
    with_relative_checks(written, folder)
    stem = re.sub(r"[^\w.+-]", "_", case.scenario.id)
    path = folder / f"{stem if stem == case.scenario.id else f'{stem[:60]}-{digest(case.scenario.id)[:8]}'}.yaml"
    document = (
        {"id": case.scenario.id, "description": description} | written | {"description": description, "world": named}
    )
    with reading(path):
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(as_yaml(document), "utf-8")
    return path


def with_relative_checks(scenario: Row, folder: Path) -> None:
    """Edits a scenario that is to be written into a folder, so that it finds its checks from there."""
    for check in scenario.get("expect", {}).get("checks", ()):
        check["folder"] = os.path.relpath(check["folder"], folder.resolve())


def tone_of(mark: str) -> str:
    return "fail" if mark.isalpha() else "pass" if mark in "·○" else "warn"


def _mark(run: RunResult) -> str:
    if run.verdict is Verdict.FAIL:
        marks = {finding.code.info.mark for finding in run.failures}
        return next((mark for mark in GRAVEST_FIRST if mark in marks), "F")
    if {finding.code for finding in run.failures} == {Code.FAULT_NOT_FIRED}:
        return "-"
    if run.verdict is not Verdict.PASS:
        return "?"
    warnings = {finding.code for finding in run.findings}
    if Code.FAULT_NOT_FIRED in warnings:
        return "-"
    return "~" if Code.MISSED_RECOVERY in warnings else "○" if run.resilience.faithful_failure else "·"
