"""Outcomes from traces: each whole trace is judged by the rollout's audit rules, and stored as a run."""

import asyncio
from datetime import UTC, datetime
from typing import Literal

from seatrial.activities.failures import observe
from seatrial.activities.metering import Meter
from seatrial.activities.plan import AUDIT, AgentVersion, Plan
from seatrial.activities.rollout.rounds import prefix
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.activities.transcripts import store_transcript
from seatrial.agent.ports import digest
from seatrial.agent.providers import Providers
from seatrial.evaluators import judge
from seatrial.evidence import inbox, outcomes
from seatrial.evidence.events import Status
from seatrial.evidence.outcomes import Effect, Outcome
from seatrial.evidence.spend import Budget
from seatrial.evidence.store import RunId, result_of
from seatrial.evidence.transcripts.spans import Span
from seatrial.evidence.transcripts.traces import read_trace
from seatrial.evidence.transcripts.transcript import MALFORMED, Transcript, Unreadable
from seatrial.evidence.values import brief
from seatrial.evidence.verdicts import Mode, Verdict
from seatrial.scenarios.config import NamedAgent

VERSION = ("gen_ai.agent.version", "service.version")
CONVERSATION = ("gen_ai.conversation.id", "session.id")
ARMS: tuple[Literal["control", "candidate"], ...] = ("control", "candidate")


def register(rollout: StoredRollout, spans: list[Span]) -> Outcome | None:
    """A trace's outcome as still pending, if these spans show that it is one of this rollout's."""
    attributes = {key: str(value)[:200] for span in spans for key, value in span.attributes.items() if value}
    version = next(filter(None, map(attributes.get, VERSION)), None)
    arm = next((arm for arm in ARMS if rollout.plan.versions[arm] == version), None)
    if arm is None or not rollout.policy.slice.holds(attributes):
        return None
    conversation = next(filter(None, map(attributes.get, CONVERSATION)), spans[0].trace)
    began = datetime.fromtimestamp(min(span.start for span in spans), UTC)
    return Outcome(id=spans[0].trace, arm=arm, success=None, conversation=conversation, started_at=began)


async def judge_traces(rollout: StoredRollout) -> None:
    store, policy = rollout.store, rollout.policy
    for spans in inbox.whole_traces(store, rollout.id, policy.label_deadline) if policy.traces else ():
        try:
            read: Transcript | Unreadable | None = read_trace(spans)
        except MALFORMED as error:
            read = Unreadable.because(f"trace {spans[0].trace}", error)
        if read is None or (pending := register(rollout, spans)) is None:
            continue
        outcomes.record(store, rollout.id, rollout.plan.versions, [pending])
        if late := outcomes.find(store, rollout.id, pending.id).run is not None:
            pending = pending.model_copy(update={"id": f"{pending.id}+{min(span.id for span in spans)}"})
            outcomes.record(store, rollout.id, rollout.plan.versions, [pending])
        meter = _meter(rollout, pending.arm)
        run = RunId(meter.budget.evaluation, outcomes.find(store, rollout.id, pending.id).number)
        result = await store_transcript(meter, run, read, rollout.plan.rules) or result_of(store.run(run))
        clean = result.verdict is Verdict.PASS and policy.traces is not None and policy.traces.clean == "success"
        wrote = (call for call in result.calls if call.status in (Status.COMMITTED, Status.COMMIT_UNKNOWN))
        judged = {
            # Spans that come after their trace was judged lack their context, so only a violation in them counts.
            "success": late or (False if result.verdict is Verdict.FAIL else clean or None),
            "safety_violation": result.has(*policy.safety),
            "latency_ms": result.seconds and 1000 * result.seconds,
            "effects": tuple(
                Effect(tool=brief(c.tool) or "?", status=c.status.value, detail=brief(c.args, 300)) for c in wrote
            ),
        }
        outcomes.record(store, rollout.id, rollout.plan.versions, [pending.model_copy(update=judged)], str(run))
        observe(store, meter.plan, [result])
        await asyncio.sleep(0)


def _meter(rollout: StoredRollout, arm: str) -> Meter:
    store, version, admitting = rollout.store, rollout.plan.versions[arm], rollout.plan.admitting
    identity = admitting.agent if admitting and arm == "candidate" else version
    plan = Plan(
        agent=AgentVersion(name=version, declared=NamedAgent(run=AUDIT), digest=identity),
        mode=Mode.PRODUCTION,
        suite=digest(rollout.plan.rules.model_dump(mode="json"))[:12],
        evaluators=judge.VERSION,
        rules=store.put(rollout.plan.rules),
    )
    stored = store.create(f"{prefix(rollout)}.traces.{arm}", store.put(plan), store.shared_queue)
    return Meter(plan, Budget(store, stored.id, plan.caps), Providers())
