"""Carries an evaluation between machines, as a file."""

import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ...activities.failures import record_failures
from ...activities.models.prices import list_prices_used
from ...activities.plan import Plan, uneven_trials_of
from ...activities.versions import stored_versions
from ...common.errors import SHAPE_ERRORS, BadInput, NotFound
from ...common.inputs.writing import write_text
from ...evidence.store import retention, transfer
from ...evidence.store.audit_log import RepeatedRequest
from ...evidence.store.evaluations import RunId, Store, StoredEvaluation
from ...evidence.store.integrity import find_tampering
from ...evidence.store.leases import Holding, Lease
from ...evidence.store.register import add_entry
from ...evidence.store.runlog import Fenced
from ...evidence.store.transfer import CarriedEvaluation
from ...transcripts.files import values_in
from ...transcripts.transcript import Unreadable
from ..client import configured_server
from .evaluation import CarriedReports, Evaluation
from .planning import evaluation_id
from .running import IN_PROCESS

THE_UPLOAD = "the upload"


def export(evaluation: Evaluation) -> Iterator[str]:
    """Returns the lines of an export file.

    It leaves out the worlds and the agent's command and settings, which can hold secrets.
    """
    if _is_partial_upload(evaluation):
        raise NotFound(f"only a part of {evaluation.id} has been uploaded")
    if not evaluation.stored.finished:
        raise BadInput(f"{evaluation.id} has not finished")
    if problem := next(find_tampering(evaluation.store, evaluation.id), None):
        raise BadInput(problem)
    versions = stored_versions(evaluation.store, evaluation.id)
    uneven_trials = uneven_trials_of(evaluation.store, evaluation.id)
    list_prices = evaluation.plan.list_prices or list_prices_used(evaluation.store, evaluation.id)
    gathered = {"scenarios": versions, "uneven_trials": uneven_trials, "list_prices": list_prices}
    plan = evaluation.plan.portable().model_copy(update=gathered)
    reports = CarriedReports(grids=evaluation.grids, load=evaluation.load_report, repairs=evaluation.repairs)
    carried = reports.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return transfer.exported(evaluation.store, evaluation.stored, plan.model_dump(mode="json"), carried)


def import_file(
    store: Store, path: Path, name: str | None = None, *, apart: bool = False, uploader: str | None = None
) -> Evaluation:
    """Stores an exported evaluation.

    `apart` gives it an id that nothing else has, for a file that is only being consulted. Otherwise an upload counts
    as the project's own work: its failures enter the registry, and a load test's capacity is there for gates.
    """
    try:
        head, checksum = transfer.checked(store, _values(path))
        plan = Plan.model_validate({**head["plan"], "imported": checksum, "uploaded_by": uploader}).portable()
        carried = CarriedEvaluation.model_validate(head["evaluation"])
        name = evaluation_id(name or carried.id[:90] + (f"@{checksum[:8]}" if apart else ""), "")
        reports = _renamed(CarriedReports.model_validate(head.get("reports", {})), name)
        if store.has(name) and _gives_way(Evaluation(store, name), plan, carried, path):
            retention.remove(store, name)
        stored = store.create(name, store.put(plan), IN_PROCESS, by=uploader, what="uploaded evaluation")
        same = store.get(Plan, stored.plan).imported == checksum
        if same and not stored.finished:
            _restore(store, stored, carried, reports, path)
        elif not same and (uploader or stored.created != carried.created):
            raise BadInput(f"the id {name!r} is taken by another evaluation; give --id")
    except SHAPE_ERRORS as error:
        raise BadInput(f"{path}: {Unreadable.because('', error).problem}") from None
    evaluation = Evaluation(store, name)
    if uploader and not apart:
        record_failures(store, plan, store.failed(name))
        if report := evaluation.load_report:
            add_entry(store, plan.agent.digest, report)
    return evaluation


def take_upload(store: Store, file: Path, name: str | None, *, apart: bool, by: str) -> Evaluation:
    try:
        return import_file(store, file, name, apart=apart, uploader=by)
    except BadInput as problem:
        raise BadInput(str(problem).replace(str(file), THE_UPLOAD)) from None
    except Fenced:
        raise RepeatedRequest from None


def evaluation_or_file(store: Store, name: str) -> Evaluation:
    """Finds what a user names in a command: an exported file, or an evaluation here or on the service."""
    if Path(name).is_file():
        return import_file(store, Path(name), apart=True)
    fetch_if_uploaded(store, name)
    return Evaluation(store, name)


def fetch_if_uploaded(store: Store, name: str) -> None:
    """Copies an evaluation here if only the service has it, so that the same work is not begun a second time."""
    if (server := configured_server()) and not store.has(name):
        with tempfile.TemporaryDirectory() as folder:
            try:
                write_text(file := Path(folder, "export.jsonl"), server.download("evaluations", name, "export"))
            except NotFound:
                return
            import_file(store, file, name)


def _restore(
    store: Store, stored: StoredEvaluation, carried: CarriedEvaluation, reports: CarriedReports, path: Path
) -> None:
    """The lease tells an upload that is under way from one that was cut off."""
    lease = Lease(store.engine, stored.id)
    lease.take(Holding(stored.holder, stored.attended))
    try:
        with lease.held():
            add_entry(store, stored.id, reports)
            transfer.restore(store, stored, carried, _values(path))
    except (*SHAPE_ERRORS, NotFound):
        # It can never be finished, and must not hold on to the id.
        retention.remove(store, stored.id)
        raise


def _is_partial_upload(evaluation: Evaluation) -> bool:
    return bool(evaluation.plan.uploaded_by) and not evaluation.stored.finished


def _gives_way(earlier: Evaluation, plan: Plan, carried: CarriedEvaluation, path: Path) -> bool:
    """Whether an imported evaluation gives its id to another file: it was cut off, or the file holds its retry."""
    if earlier.plan.imported in (None, plan.imported):
        return False
    if plan.uploaded_by and _is_partial_upload(earlier):
        if earlier.store.is_worked_on(earlier.id):
            raise RepeatedRequest
        return True
    return earlier.stored.created == carried.created and _is_retry_of(earlier, plan, path)


def _is_retry_of(earlier: Evaluation, plan: Plan, path: Path) -> bool:
    """Whether a file has other results only for the runs that may be retried.

    It reads every run, so a file that cannot be stored is refused while the earlier evaluation is still there.
    """
    results = (run.result for run in transfer.runs_in(_values(path), earlier.id))
    pairs = [
        (old.retriable, new and (old.scenario, old.trial, old.verdict) == (new.scenario, new.trial, new.verdict))
        for old, new in zip_longest(earlier.runs(), results)
        if old
    ]
    kept = all(same or (retriable and same is not None) for retriable, same in pairs)
    return kept and any(retriable for retriable, _ in pairs) and not earlier.plan.differences(plan)


def _renamed(reports: CarriedReports, name: str) -> CarriedReports:
    def here(run: str) -> str:
        return str(RunId(name, RunId.parse(run).number))

    written = reports.model_dump(by_alias=True)
    for grid in written["grids"]:
        grid["clean_run"] = here(grid["clean_run"])
        grid["cells"] = [cell | {"run": here(cell["run"])} for cell in grid["cells"]]
    if load := written["load"]:
        load["id"] = name
        load["stages"] = [stage | {"examples": list(map(here, stage["examples"]))} for stage in load["stages"]]
    return CarriedReports.model_validate(written)


def _values(path: Path) -> Iterator[Any]:
    for found in values_in(path):
        if isinstance(found, Unreadable):
            raise BadInput(f"{found.place}: {found.problem}")
        yield found[1]
