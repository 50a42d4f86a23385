"""Reads, steers and carries a project's evaluations."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol

from ...common.errors import BadInput
from ...common.inputs.files import reading
from ...common.settings import SETTINGS
from ...evidence.store import audit_log
from ...evidence.store.audit_log import Action
from ...evidence.store.evaluations import RunId, Store
from ..client import Server, configured_server
from ..home import login_name, open_store
from ..reports.junit import junit, runs_as_cases
from ..reports.summary import EvaluationSummary
from ..reports.timeline import Timeline
from ..results.rows import as_csv, flat_row
from ..results.sweep import SweepSummary
from ..run import running, status, transfer
from ..run.evaluation import Evaluation
from ..run.status import ApprovalRequest, EvaluationStatus, Verification

__all__ = ["Action", "EvaluationCommand", "Evaluations", "LocalEvaluations", "RemoteEvaluations", "open_evaluations"]

EvaluationCommand = Literal["pause", "resume", "cancel"]
FileFormat = Literal["export", "csv", "junit"]


class Evaluations(Protocol):
    """A project's evaluations, in a store or on the service."""

    def listed(self) -> list[EvaluationStatus]: ...

    def status(self, name: str) -> EvaluationStatus: ...

    def summary(self, name: str) -> EvaluationSummary: ...

    def document(self, name: str) -> Iterable[str]: ...

    def file(self, name: str, form: FileFormat) -> Iterable[str]: ...

    def timeline(self, run: str) -> Timeline: ...

    def add(self, file: Path, name: str | None = None, *, apart: bool = False) -> EvaluationStatus: ...

    async def steer(self, name: str, command: EvaluationCommand, reason: str | None = None) -> EvaluationStatus: ...

    def approvals(self, name: str | None = None) -> list[ApprovalRequest]: ...

    async def decide(self, approval: str, *, approved: bool, reason: str | None) -> ApprovalRequest: ...

    def verify(self, name: str | None) -> Verification: ...

    def actions(self, limit: int) -> list[Action]: ...


def open_evaluations(name: str | None = None, by: str | None = None) -> Evaluations:
    """Returns the service's evaluations if one is set, unless the named one is still under way in this folder."""
    if (server := configured_server()) and not (name and under_way_here(name)):
        return RemoteEvaluations(server, by or login_name())
    return LocalEvaluations(open_store(), by or login_name())


def under_way_here(name: str | None = None) -> list[str]:
    """Returns this folder's unfinished evaluations, or the one to which an evaluation, run or approval belongs."""
    if not SETTINGS.home.is_dir():
        return []
    store = open_store()
    asking = {question.id: question.evaluation for question in status.waiting_approvals(store)}
    wanted = name and asking.get(name, name.partition("/")[0])
    return [each for each in store.unfinished() if wanted in (None, each)]


@dataclass(frozen=True)
class LocalEvaluations(Evaluations):
    """The evaluations in a store, as one person sees and steers them."""

    store: Store
    by: str

    def listed(self) -> list[EvaluationStatus]:
        return status.list_evaluations(self.store)

    def status(self, name: str) -> EvaluationStatus:
        return status.status_of(self.store, name)

    def summary(self, name: str) -> EvaluationSummary:
        return EvaluationSummary.of(Evaluation(self.store, name))

    def document(self, name: str) -> Iterable[str]:
        evaluation = Evaluation(self.store, name)
        grids = [grid.summary for grid in evaluation.grids]
        return evaluation.as_json(SweepSummary(grids=grids, saved=[]) if grids else None, evaluation.gravest_scorecard)

    def file(self, name: str, form: FileFormat) -> Iterable[str]:
        found = Evaluation(self.store, name)
        if form == "junit":
            return junit({name: partial(runs_as_cases, found)})
        return as_csv(flat_row(run, found.plan) for run in found.runs()) if form == "csv" else transfer.export(found)

    def timeline(self, run: str) -> Timeline:
        return Timeline.of(self.store, run)

    def add(self, file: Path, name: str | None = None, *, apart: bool = False) -> EvaluationStatus:
        return self.status(transfer.import_file(self.store, file, name, apart=apart).id)

    async def steer(self, name: str, command: EvaluationCommand, reason: str | None = None) -> EvaluationStatus:
        # A cancellation that was cut off may have runs left to close, so a repeat of it is carried out.
        if command == "cancel":
            await running.cancel(self.store, name, self.by, reason)
        elif not audit_log.is_repeat(self.store.engine):
            await (running.pause if command == "pause" else running.resume_elsewhere)(self.store, name, self.by)
        return self.status(name)

    def approvals(self, name: str | None = None) -> list[ApprovalRequest]:
        return status.waiting_approvals(self.store, name)

    async def decide(self, approval: str, *, approved: bool, reason: str | None) -> ApprovalRequest:
        return await running.decide(self.store, approval, approved=approved, by=self.by, reason=reason)

    def verify(self, name: str | None) -> Verification:
        return status.verify(self.store, name)

    def actions(self, limit: int) -> list[Action]:
        return audit_log.latest(self.store.engine, self.store.keys, limit)


@dataclass(frozen=True)
class RemoteEvaluations(Evaluations):
    """The evaluations of the token's project on the service."""

    server: Server
    by: str

    def listed(self) -> list[EvaluationStatus]:
        return self.server.get(dict[str, list[EvaluationStatus]], "evaluations")["evaluations"]

    def status(self, name: str) -> EvaluationStatus:
        return self.server.get(EvaluationStatus, "evaluations", name, "status")

    def summary(self, name: str) -> EvaluationSummary:
        return self.server.get(EvaluationSummary, "evaluations", name, "summary")

    def document(self, name: str) -> Iterable[str]:
        return self.server.download("evaluations", name)

    def file(self, name: str, form: FileFormat) -> Iterable[str]:
        return self.server.download("evaluations", name, form)

    def pages(self, name: str) -> Iterable[str]:
        """Returns the console's pages of an evaluation, as one file."""
        return self.server.download("evaluations", name, "html")

    def timeline(self, run: str) -> Timeline:
        evaluation, number = RunId.parse(run)
        found = self.server.get(dict[str, Any], "evaluations", evaluation, "runs", str(number))
        return Timeline.from_json(found)

    def add(self, file: Path, name: str | None = None, *, apart: bool = False) -> EvaluationStatus:
        try:
            with reading(file):
                return self.server.post(EvaluationStatus, "uploads", body=file, id=name, apart=apart)
        except BadInput as problem:
            raise BadInput(str(problem).replace(transfer.THE_UPLOAD, str(file))) from None

    async def steer(self, name: str, command: EvaluationCommand, reason: str | None = None) -> EvaluationStatus:
        return self.server.post(EvaluationStatus, "evaluations", name, command, body={"by": self.by, "reason": reason})

    def approvals(self, name: str | None = None) -> list[ApprovalRequest]:
        return self.server.get(dict[str, list[ApprovalRequest]], "approvals", evaluation=name)["approvals"]

    async def decide(self, approval: str, *, approved: bool, reason: str | None) -> ApprovalRequest:
        # The approval is named by its own id, so that a repeat cannot answer the run's next one.
        approval = running.approval_named(self.approvals(), approval)
        answer, body = "approve" if approved else "reject", {"by": self.by, "reason": reason}
        return self.server.post(ApprovalRequest, "approvals", approval, answer, body=body)

    def verify(self, name: str | None) -> Verification:
        return self.server.get(Verification, "verification", evaluation=name)

    def actions(self, limit: int) -> list[Action]:
        return self.server.get(dict[str, list[Action]], "audit-log", limit=limit)["actions"]
