"""A judged run's spans. They come from the stored evidence, which is already redacted."""

from seatrial.activities.plan import Plan
from seatrial.evidence.runlog import read_events
from seatrial.evidence.store import RunId, Store
from seatrial.evidence.telemetry import genai
from seatrial.evidence.verdicts import RunResult


def spans_of(store: Store, plan: Plan, run: RunResult) -> list[genai.Projected]:
    return genai.project(run, read_events(store, RunId.parse(run.id)), plan.agent.name, virtual=plan.mode.virtual)
