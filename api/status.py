"""How an evaluation stands, without reading its runs."""

import time

from seatrial.activities.plan import Plan
from seatrial.agent.ports import Frozen
from seatrial.evaluators.figures import timestamp
from seatrial.evidence.store import Phase, Store, StoredEvaluation
from seatrial.evidence.verdicts import Mode, Verdict

SILENT_FOR = 5.0


class Status(Frozen):
    id: str
    state: str
    agent: str
    mode: Mode
    started: str
    done: int
    total: int
    counts: dict[str, int]
    model_calls: int
    tokens: int
    cost: float

    @property
    def summary(self) -> str:
        return ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items() if count)


def status_of(store: Store, stored: StoredEvaluation) -> Status:
    plan, counts = store.get(Plan, stored.plan), store.counts(stored.id)
    silent = time.time() - max(stored.attended, stored.created) > SILENT_FOR
    abandoned = stored.state == Phase.RUNNING and not stored.queue.startswith(store.shared_queue) and silent
    return Status(
        id=stored.id,
        state="interrupted" if abandoned else stored.state,
        agent=plan.agent.name,
        mode=plan.mode,
        started=timestamp(stored.created),
        done=counts.total() - counts[None],
        total=counts.total(),
        counts={v.value: counts[v.value] for v in (Verdict.PASS, Verdict.FAIL, Verdict.INDETERMINATE, Verdict.ERROR)},
        model_calls=stored.model_calls,
        tokens=stored.tokens,
        cost=stored.cost,
    )
