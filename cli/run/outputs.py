"""Prints a finished evaluation, writes its files, and gives the exit code that follows."""

import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from ...api.home import open_store
from ...api.outputs import Outputs
from ...api.project.evaluations import RemoteEvaluations, open_evaluations
from ...api.reports.comparisons import of_two_agents
from ...api.reports.summary import EvaluationSummary
from ...api.results.sweep import SweepSummary
from ...api.run.evaluation import Evaluation
from ...common.formatting import plural
from ...common.inputs.writing import write_text
from ...evidence.verdicts import Decision
from ...public import write_outputs
from ..release.report import show_comparison, show_scorecard
from ..terminal import exit_code, next_command, print_json, say
from .load_report import show_load
from .report import show_evaluation

__all__ = ["Outputs", "report", "show", "write_pages"]


def report(evaluation: Evaluation, outputs: Outputs, as_json: bool, baseline: Evaluation | None = None) -> int:
    """Reports an evaluation that this command has made, perhaps together with a baseline."""
    folder = outputs.save or Path(os.path.relpath(evaluation.store.home / "sweeps" / evaluation.id))
    comparison, beside = (of_two_agents(baseline, evaluation), [baseline]) if baseline else (None, [])
    saved, scorecard = write_outputs(replace(outputs, save=folder), evaluation, comparison, *beside)
    if load := evaluation.load_report:
        print_json(load) if as_json else show_load(load)
        return exit_code(load.verdict)
    if as_json:
        grids = [grid.summary for grid in evaluation.grids]
        sys.stdout.writelines(
            evaluation.as_json(SweepSummary(grids=grids, saved=saved) if grids else None, scorecard, comparison)
        )
    else:
        # What decides the exit code comes first.
        if scorecard:
            show_scorecard(scorecard)
            say()
        show_evaluation(EvaluationSummary.of(evaluation))
        if saved:
            again = shlex.join(["seatrial", "run", str(folder), "--agent", evaluation.plan.agent.name])
            next_command(again, f"It saved {plural(len(saved), 'failing case')}. To try a fix")
        if comparison and not evaluation.plan.until_decided:
            say("\nAgainst the baseline:")
            show_comparison(comparison)
    return exit_code(scorecard.decision if scorecard else evaluation.verdict)


def show(name: str, junit: Path | None, html: Path | None, as_json: bool) -> None:
    """Prints a stored evaluation, from here or from the service."""
    summary = (evaluations := open_evaluations(name)).summary(name)
    if junit:
        write_text(junit, evaluations.file(name, "junit"))
    if html:
        write_pages(name, html)
    if summary.load:
        print_json(summary.load) if as_json else show_load(summary.load)
    elif as_json:
        sys.stdout.writelines(evaluations.document(name))
    else:
        if summary.scorecard and summary.scorecard.decision is not Decision.PASS:
            show_scorecard(summary.scorecard)
            say()
        show_evaluation(summary)


def write_pages(name: str, file: Path) -> None:
    evaluations = open_evaluations(name)
    if isinstance(evaluations, RemoteEvaluations):
        write_text(file, evaluations.pages(name))
    else:
        from ...web.console.single_file import one_file

        write_text(file, one_file(Evaluation(open_store(), name)))
