"""The files and the release decision that a finished evaluation is turned into."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..common.errors import BadInput
from ..common.inputs.writing import write_text
from ..evaluators.release.scorecard import Scorecard
from .client import configured_server
from .project.releases import open_releases
from .release.profiles import load_profile, profile_at
from .reports.junit import TestCase, gates_as_cases, junit, runs_as_cases
from .results import sweep
from .run.evaluation import Evaluation
from .run.transfer import export


class Written(NamedTuple):
    """The scenarios in which a sweep's failures were saved, and the release decision."""

    saved: list[Path]
    scorecard: Scorecard | None


@dataclass(frozen=True)
class Outputs:
    """The options that say how a finished evaluation is gated and written to files."""

    junit: Path | None = None
    html: Path | None = None
    profile: Path | None = None
    baseline: str | None = None
    save: Path | None = None
    record: Path | None = None

    def check(self, *, detach: bool = False, until_decided: bool = False) -> None:
        """Refuses a bad profile, baseline, token or output path now, before hours are spent on the runs."""
        is_gated_later = (self.profile or self.baseline) and not until_decided
        if detach and any((self.junit, self.html, is_gated_later)):
            raise BadInput("--detach does not wait for results; give the other options to `seatrial resume`")
        if detach and configured_server():
            raise BadInput("with SEATRIAL_SERVER the runs are made here, where the agent is, so leave out --detach")
        if self.profile:
            load_profile(self.profile)
        (releases := open_releases()).check_can_publish()
        if self.baseline:
            releases.stored_id(self.baseline)
        for path in filter(None, (self.junit, self.html, self.record)):
            nearest = next(place for place in (path, *path.resolve().parents) if place.exists())
            if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
                raise BadInput(f"{path}: cannot write a file there")

    def write(self, evaluation: Evaluation, pages: Callable[[], Iterable[str]], *beside: Evaluation) -> Written:
        """`pages` gives the console's pages as one file. `beside` was made by the same command, as a baseline."""
        saved, scorecard = sweep.save_failures(evaluation.swept, self.save) if self.save else [], None
        releases = open_releases()
        for made in (*beside, evaluation):
            releases.publish(made)
        rule = evaluation.plan.until_decided
        if rule or self.profile or self.baseline:
            profile = rule.profile if rule and not self.profile else profile_at(self.profile)
            own_baseline = rule.baseline if rule else next((each.id for each in beside), None)
            baseline = releases.stored_id(self.baseline) if self.baseline else own_baseline
            scorecard = releases.gate_own(evaluation, profile, baseline)
        suites: dict[str, Callable[[], Iterable[TestCase]]] = {evaluation.id: partial(runs_as_cases, evaluation)}
        if self.junit:
            write_text(self.junit, junit(suites | ({"gate": partial(gates_as_cases, scorecard)} if scorecard else {})))
        if self.record and not evaluation.stored.stopped:
            write_text(self.record, export(evaluation))
        if self.html:
            write_text(self.html, pages())
        return Written(saved, scorecard)
