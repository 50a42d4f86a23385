"""Reads and triages a project's failures."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from pydantic import ConfigDict

from ...common.errors import NotFound
from ...common.inputs.declared import Declared, Duration, Many, added_field
from ...evidence.failures import KnownFailure, StoredReport
from ...evidence.store import audit_log
from ...evidence.store.evaluations import RunId, Store
from ..client import Server, configured_server
from ..feedback import failures, waivers
from ..feedback.failures import CountedFailure
from ..feedback.regression import AddedExpectations, scenario_files
from ..feedback.reports import FailureReport, ReportReceipt, reports_of, take_report
from ..home import login_name, open_store
from ..run.evaluation import Evaluation
from ..run.transfer import fetch_if_uploaded
from .evaluations import RemoteEvaluations

REPORTS_SHOWN = 20


class SeenFailure(CountedFailure):
    """A failure, with each run or rollout in which it was seen, the latest first."""

    seen_in: list[str]
    reports: tuple[StoredReport, ...] = ()
    """The latest of what people said of it."""


class FailureChange(Declared):
    """The base of the requests that move a failure on."""

    model_config = ConfigDict(defer_build=False)
    route: ClassVar[str]

    by: str = ""


class Triage(FailureChange):
    """A failure's severity and owner, and where its root cause lies."""

    route = "triage"

    severity: str
    owner: str
    layers: Many[str] = ()
    take_up: bool = added_field(default=False)
    """Whether to end its won't-fix, or its mark as a duplicate."""
    seen: int | None = None
    """The length of its `history` when the sender saw it. The change is refused if that has grown."""


class Advance(FailureChange):
    """The evidence that moves a failure on: an evaluation, or else a rollout."""

    route = "advance"

    evaluation: str | None = None
    rollout: str | None = None


class Close(FailureChange):
    """The owner's word that a failure's fix has been promoted."""

    route = "close"

    owner: str | None = added_field()
    """Its owner, where that is a team for which the sender speaks."""


class WontFix(FailureChange):
    """Why a failure is set aside, and for how long."""

    route = "wont-fix"

    reason: str
    period: Duration


class Approve(FailureChange):
    """A second person's agreement to lower a P0 or to set it aside."""

    route = "approve"

    seen: int | None = None
    """The length of its `history` when the sender saw it. The change is refused if that has grown."""


class Duplicate(FailureChange):
    """The failure that this one is the same as."""

    route = "duplicate"

    of: str


class ScenarioRequest(Declared):
    """The run that a failure's scenario is to go by, and what the agent should have done in it."""

    model_config = ConfigDict(defer_build=False)

    run: str | None = None
    expect: AddedExpectations | None = None


class Failures(Protocol):
    """A project's failure registry, in a store or on the service."""

    def listed(self) -> list[CountedFailure]: ...

    def get(self, name: str) -> SeenFailure: ...

    def report(self, report: FailureReport) -> ReportReceipt: ...

    def scenario(self, name: str, asked: ScenarioRequest, folder: Path | None) -> dict[str, str]: ...

    def change(self, name: str, change: FailureChange) -> KnownFailure: ...


def open_failures(by: str | None = None) -> Failures:
    server, by = configured_server(), by or login_name()
    return RemoteFailures(server, by) if server else LocalFailures(open_store(), by)


@dataclass(frozen=True)
class LocalFailures(Failures):
    """The failure registry of a store, as one person sees and changes it."""

    store: Store
    by: str

    def listed(self) -> list[CountedFailure]:
        return failures.list_failures(self.store)

    def get(self, name: str) -> SeenFailure:
        places = [each.place for each in failures.get_failure(self.store, name)[1]]
        counted = next(each for each in self.listed() if each.id == name)
        return SeenFailure(**dict(counted), seen_in=places, reports=tuple(reports_of(self.store, name, REPORTS_SHOWN)))

    def report(self, report: FailureReport) -> ReportReceipt:
        return take_report(self.store, report, self.by)

    def scenario(self, name: str, asked: ScenarioRequest, folder: Path | None) -> dict[str, str]:
        failure, _ = failures.get_failure(self.store, name)
        return scenario_files(self.store, failure, asked.run, folder, asked.expect)

    def change(self, name: str, change: FailureChange) -> KnownFailure:
        store, by = self.store, self.by
        match change:
            case _ if audit_log.is_repeat(store.engine):
                return failures.get_failure(store, name)[0]
            case Triage():
                return failures.triage(
                    store, name, by, change.severity, change.owner, change.layers, change.seen, take_up=change.take_up
                )
            case Advance(evaluation=str(evaluation)):
                return failures.advance_by_evaluation(name, by, Evaluation(store, evaluation))
            case Advance():
                return failures.advance_by_rollout(store, name, by, change.rollout or "")
            case WontFix():
                return waivers.wont_fix(store, name, by, change.reason, time.time() + change.period)
            case Duplicate():
                return waivers.duplicate(store, name, by, change.of)
            case Approve():
                return waivers.approve(store, name, by, change.seen)
            case Close():
                return failures.close(store, name, by, change.owner)
        raise TypeError(f"{type(change).__name__} is no change to a failure")


@dataclass(frozen=True)
class RemoteFailures(Failures):
    """The failure registry of the token's project on the service."""

    server: Server
    by: str

    def listed(self) -> list[CountedFailure]:
        return self.server.get(dict[str, list[CountedFailure]], "failures")["failures"]

    def get(self, name: str) -> SeenFailure:
        return self.server.get(SeenFailure, "failures", name)

    def report(self, report: FailureReport) -> ReportReceipt:
        body = report.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return self.server.post(ReportReceipt, "failures", body=body | {"by": self.by})

    def scenario(self, name: str, asked: ScenarioRequest, folder: Path | None) -> dict[str, str]:
        """An upload holds no world, so the scenario of an uploaded run is made here, where its files are."""
        failure = self.get(name)
        with suppress(NotFound):
            evaluation = RunId.parse(asked.run or failure.example).evaluation
            if RemoteEvaluations(self.server, self.by).status(evaluation).uploaded_by:
                fetch_if_uploaded(store := open_store(), evaluation)
                return scenario_files(store, failure, asked.run, folder, asked.expect)
        if asked.expect:
            body = asked.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            files = self.server.post(dict[str, str], "failures", name, "scenario", body=body)
        else:
            files = self.server.get(dict[str, str], "failures", name, "scenario", run=asked.run)
        return {Path(file).name: text for file, text in files.items()}

    def change(self, name: str, change: FailureChange) -> KnownFailure:
        body = change.model_copy(update={"by": self.by})
        return self.server.post(KnownFailure, "failures", name, change.route, body=body)
