"""Opens an evaluation's errored and unmade runs again, so that they go on from their journals."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...activities.plan import Plan, PlanKind, load_case, plan_of, played_together
from ...activities.run.preflight import preflight_error
from ...activities.run.world.afresh import may_begin_afresh
from ...common.errors import BadInput
from ...common.formatting import format_number
from ...evaluators.run import judge
from ...evidence.events import Event, Restarted, Retried, Snapshot
from ...evidence.record import RunRecord
from ...evidence.store import integrity
from ...evidence.store.evaluations import EvaluationState, RunId, Store, StoredEvaluation, result_of
from ...evidence.store.runlog import RunLog, kept_rows
from ...evidence.store.spend import Caps, reached_cap
from ...evidence.verdicts import Verdict
from ...scenarios.formats.config import Options

UNDECIDED = (Verdict.ERROR, Verdict.INDETERMINATE)


@dataclass(frozen=True)
class Reopened:
    """How many runs were opened again, and how many could not be, for each reason."""

    runs: int
    left: Mapping[str, int]


def retry(store: Store, evaluation: str, given: dict[str, Any]) -> Reopened:
    """Opens the runs again, and leaves the evaluation paused. `given` holds the options that raise its caps.

    A finished evaluation with no run to open is left as it was.
    """
    sides = played_together(store, evaluation)
    caps = {side: _raised(plan_of(store, side), Options().overridden(given)) for side in sides}
    left = Counter[str]()
    has_more = [_can_go_on(store, side, caps[side], left) for side in sides]
    if not any(has_more):
        return Reopened(0, left)
    for side in sides:
        integrity.unseal(store, side, caps[side].model_dump_json())
    reopened = [reopen_runs(store, side, UNDECIDED) for side in sides]
    return Reopened(sum(each.runs for each in reopened), sum((Counter(each.left) for each in reopened), Counter()))


def _can_go_on(store: Store, evaluation: str, caps: Caps, left: Counter[str]) -> bool:
    """Whether an evaluation has anything left to do under these caps. It refuses one that cannot be retried."""
    stored, plan = store.evaluation(evaluation), plan_of(store, evaluation)
    if problem := next(_refusals(store, stored, plan, caps), None):
        raise BadInput(problem)
    first = next(_openable(store, evaluation, UNDECIDED, left), None)
    local = stored.queue != store.shared_queue
    if first and local and (problem := preflight_error(plan, load_case(store, first[0].row.document))):
        raise BadInput(f"{evaluation} cannot go on from here: {problem}")
    is_undecided = plan.until_decided is not None and reached_cap(stored) is not None
    return first is not None or not stored.finished or is_undecided


def reopen_runs(store: Store, evaluation: str, verdicts: Collection[Verdict]) -> Reopened:
    reopened, left = 0, Counter[str]()
    for log, events in _openable(store, evaluation, verdicts, left):
        last = log.events[-1]
        log.reopen(*(e.model_copy(update={"seq": seq, "at": last.at}) for seq, e in enumerate(events, last.seq + 1)))
        reopened += 1
    return Reopened(reopened, left)


def _refusals(store: Store, stored: StoredEvaluation, plan: Plan, caps: Caps) -> Iterator[str]:
    name = stored.id
    if plan.kind is not PlanKind.SCENARIOS or stored.queue == store.rollout_queue:
        yield f"{name} is an audit, an import, a rejudging, a load test or a rollout's own, and cannot be retried"
    if plan.evaluators != judge.VERSION:
        yield f"{name} was judged by another release of Seatrial, whose verdicts may differ; start a new evaluation"
    if stored.queue == store.shared_queue:
        is_busy = stored.state != EvaluationState.PAUSED or (
            store.is_worked_on(name) and store.runs_in_progress(name) > 0
        )
    else:
        is_busy = store.is_worked_on(name)
    if is_busy and not stored.finished:
        yield f"{name} is being worked on; retry it when it has finished or stopped"
    if (cap := reached_cap(stored)) and getattr(caps, cap) == getattr(plan.caps, cap):
        yield f"{name} ended because {stored.reason}; give a higher --max-{cap.replace('_', '-')}"
    yield from integrity.find_tampering(store, name)


def _openable(
    store: Store, evaluation: str, verdicts: Collection[Verdict], left: Counter[str]
) -> Iterator[tuple[RunLog, list[Event]]]:
    """Yields each run that can be made again, with the events that open it, and counts the others in `left`."""
    for row in store.runs(evaluation, verdicts=verdicts):
        if not (result := result_of(row)).retriable:
            continue
        if not kept_rows(store, RunId(evaluation, row.number)):
            left["its journal has been pruned"] += 1
            continue
        if problem := next(integrity.run_tampering(store, row), None):
            left[problem] += 1
            continue
        log, case = RunLog(store, row), load_case(store, row.document)
        reason = "; ".join(finding.message for finding in result.failures)
        failed = any(finding.severity == "fail" for finding in result.findings)
        retried = Retried(verdict=result.verdict, reason=reason, failed=failed)
        record, source = RunRecord(log.events, case.setting).attempts()[-1], case.world.source
        # Another run's `setup` may have wiped this one's state as surely as its own `cleanup`.
        gone = record.cut_off and record.all(Snapshot) and source and source.is_made_anew
        if not gone:
            yield log, [retried]
        elif record.sent_a_real_write and not may_begin_afresh(log.events, case):
            left["it wrote to real state that has since been cleaned up, and a write is never sent twice"] += 1
        elif failed:
            left["it had already failed, and its real state has since been cleaned up"] += 1
        else:
            yield log, [retried, Restarted(reason="its real state had been cleaned up")]


def _raised(plan: Plan, options: Options) -> Caps:
    given = options.model_dump(exclude_none=True)
    raised = {name: given[f"max_{name}"] for name in Caps.model_fields if f"max_{name}" in given}
    for name, cap in raised.items():
        if (old := getattr(plan.caps, name)) is None or cap < old:
            has = "no such cap" if old is None else f"a cap of {format_number(old, 10, commas=True)}"
            raise BadInput(f"--max-{name.replace('_', '-')} can only raise a cap, and the evaluation has {has}")
    return plan.caps.model_copy(update=raised)
