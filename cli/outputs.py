"""Everything that a finished evaluation is turned into, and the exit code that follows."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from seatrial.activities.load.activities import load_report
from seatrial.activities.release import gate
from seatrial.api import sweep
from seatrial.api.evaluation import Evaluation
from seatrial.api.junit import TestCase, junit, runs_as_cases
from seatrial.api.release import gates_as_cases, load_profile
from seatrial.api.transfer import evaluation_or_file, export
from seatrial.cli.decisions import show_comparison, show_scorecard
from seatrial.cli.load_report import show_load
from seatrial.cli.report import show_evaluation
from seatrial.cli.terminal import exit_code, print_json, say, write
from seatrial.evaluators.comparison import Comparison
from seatrial.evidence.store import Store
from seatrial.scenarios.files import BadInput


@dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    junit: Path | None = None
    html: Path | None = None
    profile: Path | None = None
    baseline: str | None = None
    save: Path | None = None
    record: Path | None = None

    @property
    def awaited(self) -> bool:
        return any((self.junit, self.html, self.profile))

    def check(self, store: Store) -> None:
        """Before hours are spent on the runs."""
        if self.profile:
            load_profile(self.profile)
        if self.baseline:
            evaluation_or_file(store, self.baseline)
        for path in filter(None, (self.junit, self.html, self.record)):
            nearest = next(place for place in (path, *path.resolve().parents) if place.exists())
            if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
                raise BadInput(f"{path}: cannot write a file there")

    def report(self, evaluation: Evaluation, comparison: Comparison | None = None) -> int:
        store, grids = evaluation.store, evaluation.grids
        folder = self.save or Path(os.path.relpath(store.home / "sweeps" / evaluation.id))
        saved = sweep.save_failures(grids, folder)
        baseline = self.baseline and evaluation_or_file(store, self.baseline).id
        scorecard = gate(store, evaluation.id, load_profile(self.profile), baseline) if self.profile else None
        suites: dict[str, Callable[[], Iterable[TestCase]]] = {evaluation.id: partial(runs_as_cases, evaluation)}
        if self.junit:
            write(self.junit, junit(suites | ({"gate": partial(gates_as_cases, scorecard)} if scorecard else {})))
        if self.record:
            write(self.record, export(evaluation))
        if self.html:
            from seatrial.web.artefact import one_file

            write(self.html, one_file(evaluation, comparison))
        if evaluation.plan.load:
            load = load_report(store, evaluation.id)
            print_json(load) if self.as_json else show_load(load)
            return exit_code(load.verdict)
        if self.as_json:
            more: dict[str, Any] = (
                {"sweep": {"grids": [grid.as_json() for grid in grids], "saved": list(map(str, saved))}}
                if grids
                else {}
            )
            more |= {
                name: part.model_dump(mode="json")
                for name, part in (("gate", scorecard), ("comparison", comparison))
                if part
            }
            sys.stdout.writelines(evaluation.as_json(**more))
        else:
            show_evaluation(evaluation)
            if saved:
                again = shlex.join(["seatrial", "run", str(folder), "--agent", evaluation.plan.agent.name])
                say(f"Saved {len(saved)} failing cases as scenarios: {again}")
            if comparison:
                show_comparison(comparison)
            if scorecard:
                show_scorecard(scorecard)
        return exit_code(scorecard.decision if scorecard else evaluation.verdict)
