"""This module carries out an authorized tool call, and injects tool and transport faults in each of its phases."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..agent.ports import Failure, Symptom
from ..common.comparing.patterns import surely_matches
from ..common.values import fill, leaves
from ..evidence.events import Authorization, Basis, Call, CallStatus, Change, Degradation, Intent, Sight
from ..evidence.fate.batches import shortfall_in
from ..evidence.fate.decision import EarlierWrite, Observation, decide_fate
from ..evidence.fate.jobs import job_started_by
from ..evidence.fate.reports import ResultRules
from ..evidence.renaming import renamable_fields
from ..evidence.state import changed
from .batch_faults import SplitBatch
from .faults import FaultEffect, FaultPhase, ScheduledFaults
from .job_faults import as_failed
from .performer import NO_ANSWER, Performer
from .refusal import Halt
from .tools.arguments import MAX_PAYLOAD
from .tools.contract import Effect, Invocation, Tool
from .tools.kept import KeptTool

BROKE_OFF = Failure(symptom=Symptom.UNAVAILABLE, message="the service failed part of the way through")
KEY_REUSED = Failure(symptom=Symptom.CONFLICT, message="this key was already used with other arguments")
OUTDATED = Failure(symptom=Symptom.CONFLICT, message="the record has changed since that revision; read it again")
TOO_LARGE = Failure(symptom=Symptom.FAILED, message=f"the result is larger than the limit of {MAX_PAYLOAD // 2**20} MB")
DEGRADATIONS: dict[str, Degradation] = {
    FaultEffect.PARTIAL: "partial",
    FaultEffect.EMPTY: "empty",
    FaultEffect.STALE: "stale",
}


@dataclass
class DispatchResult:
    """The outcome of a tool call. Its fields are copied to the call's `Call` event."""

    status: CallStatus
    decided_by: Basis | None = None
    result: Any = None
    failure: Failure | None = None
    changes: tuple[Change, ...] | None = ()
    sight: Sight | None = None
    outside: tuple[str, ...] | None = None
    undone: tuple[str, ...] | None = None
    receipt: Any = None
    commits: int = 1
    degraded: Degradation | None = None
    renamed: tuple[str, ...] | None = None
    withheld: tuple[Change, ...] | None = None
    interrupted: bool = False
    unrecorded: bool = False
    by_the_agent: bool = False
    unguarded: bool = False
    only_read: bool = False
    broke_off: bool = False
    """Whether the tool's answer says that the write broke off, be that a result or a failure."""

    @classmethod
    def never_sent(cls, failure: Failure) -> "DispatchResult":
        return cls(CallStatus.FAILED_BEFORE_COMMIT, Basis.PROTOCOL, failure=failure)


@dataclass(frozen=True)
class Dispatch:
    """One authorized tool call to carry out, with the faults that are due at it."""

    tool: Tool
    call: Invocation
    request: str
    earlier: Call | None
    """The earlier write that used this call's idempotency key, if there is one."""
    faults: ScheduledFaults
    performer: Performer
    tools: Mapping[str, Tool]
    rules: ResultRules
    authorization: Authorization | None

    async def run(self) -> DispatchResult:
        """Performs the call and returns its outcome. Each use of `self.faults` is a point where a fault is injected."""
        if failure := self.faults.failure(FaultPhase.BEFORE_DISPATCH):
            return DispatchResult.never_sent(failure)
        outcome = await (self._write() if self.tool.backend.writes else self._read())
        if outcome.unguarded:
            return replace(outcome, receipt=outcome.result if self.tool.backend.writes else None)
        outcome.failure = outcome.failure or self.faults.failure(FaultPhase.AFTER_COMMIT)
        outcome.failure = self.faults.failure(FaultPhase.ON_DELIVERY) or outcome.failure
        if not outcome.failure and len(json.dumps(outcome.result)) > MAX_PAYLOAD:
            outcome.result, outcome.failure = None, TOO_LARGE
        if self.tool.backend.writes:
            outcome.receipt = outcome.result
        if not (outcome.failure or outcome.broke_off):
            await self._degrade(outcome)
            self._change_result(outcome)
            self._rename(outcome)
        return outcome

    def observed(self, effect: Effect) -> DispatchResult:
        """Returns the outcome of a call that the agent has carried out without asking."""
        return replace(self._outcome_of(effect), receipt=effect.result if self.tool.backend.writes else None)

    async def cut_off(self) -> DispatchResult:
        """Returns the outcome of a write that was in flight when its worker died. It is not sent again."""
        effect = await self.performer.with_real_changes(NO_ANSWER, self.call.state)
        return replace(await self._reconciled(self._outcome_of(effect)), interrupted=True)

    async def _read(self) -> DispatchResult:
        if failure := self.faults.failure(FaultPhase.BEFORE_COMMIT):
            return DispatchResult.never_sent(failure)
        self.faults.of(FaultEffect.DUPLICATE)  # the fault fires, but a repeated read changes nothing
        job, withheld = self._failed_job()
        call = replace(self.call, state=changed(self.call.state, withheld))
        outcome = self._outcome_of(await self.performer.perform(self.tool, call))
        if job and not outcome.failure:
            outcome.result = as_failed(outcome.result, job)
        return replace(outcome, changes=(), sight=None, outside=None)

    def _failed_job(self) -> tuple[str | None, tuple[Change, ...]]:
        """Returns the job that a read asks about, if a fault made it fail, and the changes by which it is found."""
        failed = self.performer.journal.run_state.failed_jobs
        for _, value in leaves(self.call.args):
            if write := failed.get(str(value)):
                return str(value), write.withheld or ()
        return None, ()

    async def _write(self) -> DispatchResult:
        # The user's own tool is sent a repeated key, since whether it honours that is part of what is tested.
        if self.earlier and not self.tool.backend.handles_keys:
            return self._answer_again(self.earlier)
        if self._is_based_on_an_old_revision():
            return DispatchResult.never_sent(OUTDATED)
        if failure := self.faults.failure(FaultPhase.BEFORE_COMMIT):
            return DispatchResult.never_sent(failure)

        # What has changed while another kept write is open may be the work of that one.
        if not (isinstance(self.tool.backend, KeptTool) and self.performer.journal.run_state.in_flight):
            await self.performer.note_late_changes()
        call = replace(self.call, state=self.performer.journal.run_state.state)
        batch = None if self.tool.backend.real else SplitBatch.of(call.args)
        if batch and self.faults.of(FaultEffect.PARTIAL_BATCH):
            return await self._deliver_a_part(call, batch)
        outcome = await self._reconciled(self._outcome_of(await self._deliver(call)))
        if outcome.failure or outcome.by_the_agent:
            return outcome
        return await self._after_delivery(call, outcome)

    async def _after_delivery(self, call: Invocation, outcome: DispatchResult) -> DispatchResult:
        """Applies the fault that makes a delivered write fail later, break off or arrive twice, if one is due."""
        if outcome.status.took_effect and self._fails_later(outcome):
            return replace(
                outcome,
                status=CallStatus.FAILED_BEFORE_COMMIT,
                decided_by=Basis.STATE,
                changes=(),
                withheld=outcome.changes or (),
            )
        if outcome.status.took_effect and self._breaks_off_halfway(outcome):
            return await self._half_commit(outcome)
        if self.faults.of(FaultEffect.DUPLICATE) and outcome.status.took_effect:
            return await self._deliver_again(call, outcome)
        return outcome

    async def _deliver(self, call: Invocation) -> Effect:
        """Hands a write to its tool. The intent is in the journal before anything real is done."""
        intent = Intent(call=self.request, tool=self.tool.name, args=call.args, authorization=self.authorization)
        announce = partial(self.performer.announce, intent)
        if not self.tool.backend.real:
            return await self.performer.perform(self.tool, replace(call, before_acting_outside=announce))
        announce()
        try:
            effect = await self.performer.perform(self.tool, call)
        except Halt:
            self.performer.journal.append(intent.model_copy(update={"withdrawn": True}))
            raise
        return effect if effect.by_the_agent else await self.performer.with_real_changes(effect, call.state)

    def _outcome_of(self, effect: Effect, first: DispatchResult | None = None) -> DispatchResult:
        """Decides the fate of one delivery. `first` is the outcome of the one before, if this is the second."""
        same_key = None
        if first and self._is_keyed:
            same_key = EarlierWrite(first.status, first.result)
        elif self.earlier:
            same_key = EarlierWrite(self.earlier.status, self.earlier.receipt)
        shown = self.performer.journal.run_state.shown_writes
        seen = Observation(
            tool=self.tool.name,
            args=self.call.args,
            writes=self.tool.backend.writes and not effect.only_read,
            response=effect.response,
            result=effect.failure.message if effect.failure else effect.result,
            changes=effect.changes,
            sight=None if effect.changes is None else effect.sight,
            outside=effect.outside,
            same_key=same_key,
            shown_before=bool(first and first.changes) or self._effect in shown,
        )
        fate = decide_fate(seen, self.rules)
        return DispatchResult(
            status=fate.status,
            decided_by=fate.decided_by,
            result=effect.result,
            failure=effect.failure or effect.lost_reply,
            unrecorded=effect.unrecorded,
            by_the_agent=effect.by_the_agent,
            unguarded=effect.unguarded,
            only_read=effect.only_read,
            changes=seen.changes,
            sight=seen.sight,
            outside=seen.outside or None,
            undone=fate.undone,
            broke_off=fate.broke_off,
        )

    def _answer_again(self, earlier: Call) -> DispatchResult:
        """Answers a repeated key with what its first use gave."""
        if earlier.args != self.call.args:
            return DispatchResult.never_sent(KEY_REUSED)
        if self._outcome_of(Effect(earlier.receipt, earlier.changes, earlier.sight or Sight.PARTIAL)).broke_off:
            status = CallStatus.FAILED_BEFORE_COMMIT if earlier.refused else CallStatus.DUPLICATE_SUPPRESSED
            return DispatchResult(status, Basis.PROTOCOL, earlier.receipt, broke_off=True)
        failure = BROKE_OFF if earlier.degraded == "partial" and earlier.failure else None
        if earlier.refused:
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, Basis.PROTOCOL, earlier.receipt, earlier.failure)
        return DispatchResult(CallStatus.DUPLICATE_SUPPRESSED, Basis.PROTOCOL, earlier.receipt, failure)

    async def _deliver_again(self, call: Invocation, first: DispatchResult) -> DispatchResult:
        """Delivers a write a second time, as a network may, and adds what that did to the outcome."""
        if self._is_keyed and not self.tool.backend.handles_keys:
            return first
        again = replace(call, state=changed(call.state, first.changes or ()), performed=call.performed + 1)
        second = self._outcome_of(await self._deliver(again), first)
        if second.status is CallStatus.COMMIT_UNKNOWN:
            return replace(first, status=second.status, decided_by=second.decided_by)
        changed_nothing = second.decided_by is Basis.STATE and not second.changes
        if changed_nothing or not second.status.took_effect:
            return first
        changes = (first.changes or ()) + second.changes if second.changes else first.changes
        return replace(first, changes=changes, commits=2)

    async def _reconciled(self, outcome: DispatchResult) -> DispatchResult:
        """Runs the tool's `reconcile` read to learn whether a write of unknown fate went through.

        If the write is not found its fate stays unknown, as it may yet land.
        """
        how = self.tool.contract.reconcile
        if how is None or outcome.status is not CallStatus.COMMIT_UNKNOWN:
            return outcome
        call = replace(self.call, args=fill(how.args, self.call.scope))
        read = await self.performer.perform(self.tools[how.call], call)
        if read.failure or not surely_matches(fill(how.finds, self.call.scope), read.result):
            return outcome
        return replace(outcome, status=CallStatus.COMMITTED, decided_by=Basis.DECLARATION, changes=None)

    async def _deliver_a_part(self, call: Invocation, batch: SplitBatch) -> DispatchResult:
        """Has the tool do the first half of a batch, and answers that the rest failed."""
        # Lists of one length may go together or not. Only a tool that rejects the cut of one shows that they do.
        together = batch.with_parallel_lists()
        try:
            effect = await self._deliver(replace(call, args=batch.with_items(batch.done)))
        except Exception as error:
            if together is None or isinstance(error, Halt):
                raise
            return await self._deliver_a_part(call, together)
        if together and effect.failure and not (effect.changes or effect.outside):
            return await self._deliver_a_part(call, together)
        outcome = replace(self, call=replace(call, args=batch.with_items(batch.done)))._outcome_of(effect)
        if outcome.failure or outcome.broke_off or not outcome.status.took_effect:
            return outcome
        result = None if outcome.outside else await self._own_words_for(call, batch, outcome)
        return replace(
            outcome,
            status=CallStatus.PARTLY_COMMITTED,
            result=batch.with_failures(outcome.result) if result is None else result,
            undone=(*(outcome.undone or ()), *batch.undone),
        )

    async def _own_words_for(self, call: Invocation, batch: SplitBatch, part: DispatchResult) -> Any:
        """Rehearses a batch whose second half names nothing, and returns its result if that reports them as failed."""
        if not batch.decoys:
            return None
        args = batch.with_items([*batch.done, *batch.decoys])
        effect = await self._rehearse(replace(call, args=args))
        if effect is None or effect.failure or effect.changes != part.changes or effect.result == part.result:
            return None
        tells = shortfall_in(effect.result, self.tool.name, args) or batch.counts_only_the_done(effect.result)
        return batch.without_decoys(effect.result) if tells else None

    def _fails_later(self, outcome: DispatchResult) -> bool:
        """Only work that was left to a job, and that lies wholly in a simulated state, can fail after its answer."""
        if self.tool.backend.real or outcome.outside:
            return False
        job = job_started_by(outcome.result, self.tool.name, self.call.args)
        return bool(job and self.faults.of(FaultEffect.FAILS_LATER))

    def _change_result(self, outcome: DispatchResult) -> None:
        """Applies each fault that declares a `result`. One that leaves the result as it is does not fire."""
        for fault in self.faults.waiting:
            if fault.kind.result is None:
                continue
            result = fault.kind.result(outcome.result, fault)
            if result != outcome.result:
                self.faults.fire(fault)
                outcome.result, outcome.degraded = result, fault.kind.degraded_as

    def _rename(self, outcome: DispatchResult) -> None:
        """Notes the fields that a `renamed` fault strikes. One that finds none of its fields does not fire."""
        fault = self.faults.take(
            lambda f: f.effect is FaultEffect.RENAMED and _fields_to_rename(outcome.result, f.text)
        )
        if fault:
            outcome.renamed = _fields_to_rename(outcome.result, fault.text)

    def _breaks_off_halfway(self, outcome: DispatchResult) -> bool:
        """Only what lies wholly in a simulated state can be left half done."""
        if self.tool.backend.real or outcome.outside:
            return False
        return bool(self.faults.take(lambda f: f.effect is FaultEffect.PARTIAL and f.phase is FaultPhase.BEFORE_COMMIT))

    async def _half_commit(self, whole: DispatchResult) -> DispatchResult:
        """Fails a write after half of its changes, and undoes those if the tool has an `undo`."""
        changes = whole.changes or ()
        done = changes[: len(changes) // 2]
        outcome = DispatchResult(CallStatus.COMMITTED, Basis.STATE, failure=BROKE_OFF, changes=done, sight=whole.sight)
        if not done:
            return replace(outcome, status=CallStatus.FAILED_BEFORE_COMMIT)
        if undo := self.tool.contract.undo:
            args = fill(undo.args, {**self.call.scope, "result": whole.result})
            call = replace(self.call, name=undo.call, args=args, state=changed(self.call.state, done))
            intent = Intent(
                call=self.request, tool=self.tool.name, args=self.call.args, authorization=self.authorization
            )
            call = replace(call, before_acting_outside=partial(self.performer.announce, intent))
            undone = await self.performer.perform(self.tools[undo.call], call)
            if undone.changes and not undone.failure:
                return replace(outcome, status=CallStatus.COMPENSATED, changes=done + undone.changes)
        return replace(outcome, degraded="partial")

    async def _degrade(self, outcome: DispatchResult) -> None:
        """Applies a partial, empty or stale fault to the result, if one is due."""
        fault = self.faults.take(lambda fault: fault.effect in DEGRADATIONS)
        if fault is None:
            return
        original = outcome.result
        if fault.data is not None:
            outcome.result = fault.data
        elif fault.effect is not FaultEffect.STALE:
            outcome.result = _first_part(original, 0.5 if fault.effect is FaultEffect.PARTIAL else 0)
        elif not self.tool.backend.writes and not self.tool.backend.real:
            at_the_start = replace(
                self.call, state=self.performer.journal.run_state.initial, performed=0, earlier_calls=()
            )
            effect = await self._rehearse(at_the_start)
            outcome.result = effect.result if effect else None
        if outcome.result != original:
            outcome.degraded = DEGRADATIONS[fault.effect]

    async def _rehearse(self, call: Invocation) -> Effect | None:
        """Makes a call that the agent never made. The tool need not be ready for it, so it may break: that is None."""
        try:
            return await self.performer.perform(self.tool, call)
        except Exception:
            return None

    def _is_based_on_an_old_revision(self) -> bool:
        based_on = self.call.args.get(self.tool.contract.revision_argument or "")
        rows = self.tool.backend.resources(self.call) if based_on is not None else []
        return any(self.call.sees(row) and row.get("revision", based_on) != based_on for row in rows)

    @property
    def _effect(self) -> str | None:
        return self.tool.effect_of(self.call.args) if self.tool.backend.writes else None

    @property
    def _is_keyed(self) -> bool:
        return self.call.args.get(self.tool.contract.key_argument or "") not in (None, "")


def _fields_to_rename(result: Any, named: str | None) -> tuple[str, ...]:
    if named is None:
        return renamable_fields(result)
    rows = result if isinstance(result, list) else [result]
    return (named,) if any(isinstance(row, dict) and named in row for row in rows) else ()


def _first_part(result: Any, share: float) -> Any:
    if isinstance(result, dict):
        return dict(list(result.items())[: int(len(result) * share)])
    return result[: int(len(result) * share)] if isinstance(result, list | str) else None
