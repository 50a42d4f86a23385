"""Compares and gates a project's evaluations, each named by its id or given as an exported file."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import ConfigDict

from ...activities import release
from ...common.errors import BadInput, NotFound
from ...common.inputs.declared import Declared
from ...common.inputs.writing import write_text
from ...evaluators.release.comparison import Comparison
from ...evaluators.release.scorecard import Scorecard
from ...evidence.store import audit_log
from ...evidence.store.evaluations import Store
from ...evidence.store.register import add_entry
from ...scenarios.formats.profile import About, Profile
from ..client import Server, configured_server
from ..home import login_name, open_store
from ..release.profiles import problems_in
from ..reports import comparisons
from ..run import transfer
from ..run.evaluation import Evaluation
from ..tokens import Identity, Permission
from .evaluations import RemoteEvaluations


class GateRequest(Declared):
    """A gate profile, as its file has it, and the id of the evaluation to compare with."""

    model_config = ConfigDict(defer_build=False)

    profile: Profile | None = None
    """By default the built-in one, which needs a baseline."""
    baseline: str | None = None
    by: str = ""


class Releases(Protocol):
    """Release decisions on a project's evaluations, in a store or on the service."""

    def stored_id(self, name: str) -> str: ...

    def compare(
        self, baseline: str, candidate: str, level: str | None, margin: float, alpha: float, about: About
    ) -> Comparison: ...

    def gate(self, name: str, profile: Profile, baseline: str | None) -> Scorecard: ...

    def check_can_publish(self) -> None: ...

    def publish(self, evaluation: Evaluation) -> None: ...

    def gate_own(self, evaluation: Evaluation, profile: Profile, baseline: str | None) -> Scorecard: ...


def open_releases() -> Releases:
    server = configured_server()
    return RemoteReleases(server, login_name()) if server else LocalReleases(open_store(), login_name())


@dataclass(frozen=True)
class LocalReleases(Releases):
    """Release decisions on the evaluations in a store."""

    store: Store
    by: str

    def stored_id(self, name: str) -> str:
        """Returns the id of an evaluation that a user has named, or given as a file."""
        return transfer.evaluation_or_file(self.store, name).id

    def compare(
        self, baseline: str, candidate: str, level: str | None, margin: float, alpha: float, about: About
    ) -> Comparison:
        sides = Evaluation(self.store, baseline), Evaluation(self.store, candidate)
        return comparisons.compare(*sides, level, margin, alpha, about)

    def gate(self, name: str, profile: Profile, baseline: str | None) -> Scorecard:
        for place, problem in problems_in(profile):
            raise BadInput(f"profile.{'.'.join(map(str, place))}: {problem}")
        if audit_log.is_repeat(self.store.engine):
            return release.scorecard(self.store, name, profile, baseline)
        return release.gate(self.store, name, profile, baseline, self.by)

    def check_can_publish(self) -> None:
        """What is made here is in the store already."""

    def publish(self, evaluation: Evaluation) -> None:
        """It is in the store already."""

    def gate_own(self, evaluation: Evaluation, profile: Profile, baseline: str | None) -> Scorecard:
        return self.gate(evaluation.id, profile, baseline)


@dataclass(frozen=True)
class RemoteReleases(Releases):
    """Release decisions on the service, to which it first sends what was made here."""

    server: Server
    by: str

    def stored_id(self, name: str) -> str:
        evaluations = RemoteEvaluations(self.server, self.by)
        return (evaluations.add(Path(name), apart=True) if Path(name).is_file() else evaluations.status(name)).id

    def compare(
        self, baseline: str, candidate: str, level: str | None, margin: float, alpha: float, about: About
    ) -> Comparison:
        options = {"level": level, "margin": margin, "alpha": alpha, "about": about}
        return self.server.get(Comparison, "comparison", baseline=baseline, candidate=candidate, **options)

    def gate(self, name: str, profile: Profile, baseline: str | None) -> Scorecard:
        written = profile.model_dump(mode="json", by_alias=True, exclude_unset=True)
        body = {"profile": written, "baseline": baseline, "by": self.by}
        return self.server.post(Scorecard, "evaluations", name, "gate", body=body)

    def check_can_publish(self) -> None:
        if not (identity := self.server.get(Identity, "token")).may(Permission.RUN):
            raise BadInput(identity.refusal(Permission.RUN))

    def publish(self, evaluation: Evaluation) -> None:
        """Uploads an evaluation that has finished here."""
        if evaluation.stored.finished and not evaluation.plan.imported:
            with tempfile.TemporaryDirectory() as folder:
                write_text(file := Path(folder, "export.jsonl"), transfer.export(evaluation))
                try:
                    RemoteEvaluations(self.server, self.by).add(file)
                except (BadInput, NotFound) as problem:
                    kept = f"It is kept here. To send it again: seatrial resume {evaluation.id}"
                    raise BadInput(f"{evaluation.id} was not uploaded: {problem}\n{kept}") from None

    def gate_own(self, evaluation: Evaluation, profile: Profile, baseline: str | None) -> Scorecard:
        """Gates what was published, and keeps the scorecard here too. What has not finished is not on the service."""
        if not evaluation.stored.finished:
            return release.gate(evaluation.store, evaluation.id, profile, None, self.by)
        add_entry(evaluation.store, evaluation.id, card := self.gate(evaluation.id, profile, baseline))
        return card
