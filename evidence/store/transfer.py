"""An evaluation as a file: JSON Lines of its redacted evidence, closed by a checksum and a signature."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from ...common.formatting import YEAR_9999
from ...common.models import Frozen
from ..events import Event, event_adapter
from ..verdicts import RunResult
from . import integrity
from .evaluations import Assignment, RunId, Store, StoredEvaluation
from .runlog import Fenced, RunLog, kept_rows

FORMAT = 1
Moment = Annotated[float, Field(ge=0, le=YEAR_9999)]


class CarriedEvaluation(Frozen):
    """What an export holds of its evaluation's row."""

    id: str
    created: Moment
    finished: Moment
    state: Literal["finished", "capped", "cancelled"]
    reason: str | None
    model_calls: int
    tokens: int
    cost: float
    seconds: float
    retries: int = Field(0, ge=0, lt=2**31)
    reserved_calls: int = Field(0, ge=0, lt=2**63)
    reserved_tokens: int = Field(0, ge=0, lt=2**63)
    reserved_cost: float = Field(0.0, allow_inf_nan=False)


class CarriedRun(NamedTuple):
    """A run's result and its redacted events, with the exact payloads that a recording has."""

    result: RunResult
    events: list[Event]
    exact: dict[int, bytes]


def exported(store: Store, stored: StoredEvaluation, plan: dict[str, Any], reports: Any) -> Iterator[str]:
    checksum = hashlib.sha256()
    head = {
        "seatrial_export": FORMAT,
        "evaluation": {name: asdict(stored)[name] for name in CarriedEvaluation.model_fields},
        "plan": plan,
    } | ({"reports": reports} if reports else {})
    for value in chain([head], _runs(store, stored.id, recording=plan["record"])):
        checksum.update((line := json.dumps(value)).encode())
        yield line + "\n"
    signed = {"key": store.keys.sign("id")[:8], "signature": store.keys.sign("export", checksum.hexdigest())}
    yield json.dumps({"sha256": checksum.hexdigest(), **signed}) + "\n"


def _runs(store: Store, evaluation: str, *, recording: bool) -> Iterator[dict[str, Any]]:
    """Yields each run for export. Only a recording takes its exact payloads along, and they stay encrypted."""
    for row in store.runs(evaluation):
        events = kept_rows(store, RunId(evaluation, row.number))
        exact = {event.seq: base64.b64encode(event.exact).decode() for event in events if event.exact and recording}
        yield {
            "result": json.loads(row.result),
            "events": [json.loads(event.body) for event in events],
            "exact": exact,
        }


def checked(store: Store, values: Iterable[Any]) -> tuple[dict[str, Any], str]:
    """Verifies an export, and returns its header and checksum. Raises `ValueError` if it was cut short or edited."""
    checksum, head, last = hashlib.sha256(), None, None
    for value in values:
        if head is None and (not isinstance(head := value, dict) or "seatrial_export" not in head):
            raise ValueError("this is no exported evaluation")
        if head["seatrial_export"] != FORMAT:
            raise ValueError("it was exported by a newer Seatrial; upgrade this one")
        checksum.update(json.dumps(last).encode() if last else b"")
        last = value
    if head is None or not isinstance(last, dict) or last.get("sha256") != checksum.hexdigest():
        raise ValueError("it was cut short or edited after it was exported")
    if last.get("key") == store.keys.sign("id")[:8] and last["signature"] != store.keys.sign("export", last["sha256"]):
        raise ValueError("it was edited after it was exported")
    return head, last["sha256"]


def runs_in(values: Iterable[Any], name: str) -> Iterator[CarriedRun]:
    """Yields an export's runs, as those of the evaluation with this name."""
    for number, run in enumerate((value for value in values if "result" in value), 1):
        yield CarriedRun(
            RunResult.model_validate({**run["result"], "id": str(RunId(name, number))}),
            [event_adapter().validate_python(event) for event in run["events"]],
            {int(seq): base64.b64decode(data) for seq, data in run["exact"].items()},
        )


def restore(store: Store, stored: StoredEvaluation, carried: CarriedEvaluation, values: Iterable[Any]) -> None:
    """Chain and seal the evidence again under this store's key, keeping its dates.

    Raises `Fenced` if another file has taken the id meanwhile.
    """

    def require_ours() -> None:
        if not store.has(stored.id) or store.evaluation(stored.id).plan != stored.plan:
            raise Fenced(stored.id)

    for number, (result, events, exact) in enumerate(runs_in(values, stored.id), 1):
        require_ours()
        store.assign(stored.id, number, [Assignment(result.scenario, "", result.trial)])
        if log := RunLog.claim(store, RunId(stored.id, number)):
            log.restore(events, exact)
            log.close(result, keep_exact=True)
    require_ours()
    integrity.seal_evaluation(store, stored.id, **carried.model_dump(exclude={"id"}))
