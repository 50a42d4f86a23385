"""What playing a run and closing it both go by: its case, its record and its real state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...evidence.events import (
    EndCause,
    Event,
)
from ...evidence.record import RunRecord
from ...evidence.store.evaluations import Store
from ...evidence.store.runlog import RunLog
from ...gateway.refusal import Halt
from ...scenarios.formats.scenario import Case
from ...scenarios.sweeps import sweep
from ..connections import Connections
from ..models.metering import Meter
from ..plan import load_case
from .preflight import variables_named
from .recorded import RecordedRun, recorded_run
from .reference.stored import with_stored_reference
from .trials.sweep import own_faults, with_outcome_of_the_original
from .world.shared_world import SharedWorldSession

if TYPE_CHECKING:
    from .world.real_state import RealState

NO_DEADLINE = 1e9


@dataclass(frozen=True)
class ClaimedRun:
    """A run that this worker has claimed."""

    log: RunLog
    meter: Meter
    connections: Connections
    session: SharedWorldSession | None = None

    @property
    def case(self) -> Case:
        """The case, with the outcome of its reference calls once those have been made on a real source."""
        return with_stored_reference(self._stored_case, self.log.events)

    @cached_property
    def _stored_case(self) -> Case:
        case = load_case(self.store, self.log.row.document)
        case = with_outcome_of_the_original(self.store, self.log.run.evaluation, case)
        case = self.session.case(case) if self.session else case
        if self.meter.plan.debug:
            limits = case.scenario.limits.model_copy(update={"deadline": NO_DEADLINE})
            case = replace(case, scenario=case.scenario.model_copy(update={"limits": limits}))
        self.log.redactor.protect_variables(variables_named(self.meter.plan, case))
        self.log.protect(case.setting)
        return case

    @property
    def store(self) -> Store:
        return self.meter.budget.store

    @property
    def record(self) -> RunRecord:
        return RunRecord(self.log.events, replace(self.case.setting, reader=self.meter.plan.reader))

    @cached_property
    def own_faults(self) -> sweep.Faults:
        return own_faults(self.store, self.log.run, self.log.row.document)

    @cached_property
    def recorded(self) -> RecordedRun:
        plan, row = self.meter.plan, self.log.row
        source = plan.replay or plan.rejudged or ""
        if found := recorded_run(self.store, source, row.scenario, row.trial, row.document):
            return found
        raise Halt(EndCause.DIVERGED, "the recording has no such scenario and trial; record it again")

    @property
    def name(self) -> str:
        return f"seatrial_{self.store.keys.sign('name', str(self.log.run))[:16]}"

    @cached_property
    def real(self) -> "RealState | None":
        if self.case.world.source is None or not self.meter.plan.makes_calls:
            return None
        from ..agents.process_state import ProcessState
        from .world.real_state import RealState

        directory = Path(self.case.world_file).parent
        source, home = self.case.world.source, self.store.home
        return (ProcessState if source.python else RealState)(
            source,
            directory,
            self.name,
            home,
            self.connections.http,
            self._runs_overlap,
            Path(self.meter.plan.directory),
        )

    @property
    def _runs_overlap(self) -> bool:
        plan = self.meter.plan
        return bool(plan.load) or (plan.concurrency > 1 and bool(plan.runs != 1 or plan.sweep))

    def append(self, *events: Event, at: float = 0.0) -> None:
        earlier: Sequence[Event] = self.log.events
        at = round(max(at, earlier[-1].at if earlier else 0), 6)
        self.log.append(
            *(e.model_copy(update={"seq": seq, "at": at}) for seq, e in enumerate(events, len(earlier) + 1))
        )
