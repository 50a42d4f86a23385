"""A run step by step: what was said, what happened, and the findings pinned to their steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...agent.ports import Message, ToolSpec
from ...common.errors import NotFound
from ...common.models import Frozen
from ...common.values import Row, brief
from ...evaluators.feedback.failures import failure_in
from ...evidence import events as e
from ...evidence.findings import UNGROUNDED, Code, Finding
from ...evidence.handoffs import handoffs, own_calls
from ...evidence.prompts import PromptLog
from ...evidence.record import RunRecord, Setting
from ...evidence.state import edits, row_name
from ...evidence.store import failures
from ...evidence.store.evaluations import RunId, Store, result_of
from ...evidence.store.runlog import read_events
from ...evidence.verdicts import ClaimCheck, RunResult, Verdict
from ..results.standings import RunStanding, Standings, standing_once_closed
from .readable import arguments_as_text, without_styling

SHARED_STATE = "other runs share it, so it is not read around each write; see `clone` and --concurrency 1"
ABOUT_A_CLAIM = (Code.FALSE_SUCCESS, Code.UNSUPPORTED_CLAIM, Code.UNCLEAR_ANSWER, *UNGROUNDED)
DECIDED_BY = {
    e.Basis.STATE: "by the state",
    e.Basis.PROTOCOL: "by the protocol",
    e.Basis.DECLARATION: "by what was declared",
    e.Basis.RESULT: "by its result",
    e.Basis.LATER_READ: "by a later read",
}


@dataclass(frozen=True)
class TimelineStep:
    """One row of a timeline: who acted, what was said, what happened and the findings on it."""

    seq: int
    who: str
    said: str
    happened: Sequence[str]
    findings: Sequence[Finding]


class WholeStep(Frozen):
    """One event with nothing cut short. For a model's turn, it has all that the model was sent, if that was kept."""

    event: e.Event
    findings: list[Finding]
    messages: list[Message] | None = None
    tools: list[ToolSpec] | None = None
    settings: Row | None = None


@dataclass(frozen=True)
class Timeline:
    """A run's result and events, arranged to be read step by step."""

    result: RunResult
    events: Sequence[e.Event]
    progress: RunStanding | None = None
    """How far the run has come, if it is still open."""
    failure: str | None = None
    """The id of the registry's failure that it is an example of."""

    @classmethod
    def of(cls, store: Store, name: str) -> "Timeline":
        run = RunId.parse(name)
        result = result_of(store.run(run))
        progress = None if result.is_closed else Standings(store, store.evaluation(run.evaluation)).of(result)
        return cls(result, read_events(store, run), progress, _registered_failure(store, result))

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> "Timeline":
        result = RunResult.model_validate(found)
        events = [e.event_adapter().validate_python(event) for event in found["events"]]
        progress = None if result.is_closed else RunStanding(found.get("standing", RunStanding.TO_COME))
        return cls(result, events, progress, found.get("failure"))

    @property
    def standing(self) -> RunStanding:
        return self.progress or standing_once_closed(self.result)

    @property
    def claims(self) -> list[ClaimCheck]:
        """The claims that were checked. A message that is faulted in one way is not called supported in another."""
        faulted = {claim.seq for claim in self.result.claims if claim.support != "supported"}
        faulted |= {each.events[-1] for each in self.result.findings if each.events and each.code in ABOUT_A_CLAIM}
        return [claim for claim in self.result.claims if claim.support != "supported" or claim.seq not in faulted]

    @property
    def first_wrong(self) -> int | None:
        return min((finding.events[-1] for finding in self.result.failures if finding.events), default=None)

    @property
    def unpinned(self) -> list[Finding]:
        steps = {event.seq for event in self.events}
        return [finding for finding in self.result.findings if not steps.intersection(finding.events[-1:])]

    @property
    def notes(self) -> list[str]:
        expired = not self.events and self.result.calls
        return [*self.result.notes, *(["its steps have been pruned"] if expired else []), *self.tracebacks]

    @property
    def logs(self) -> str:
        printed = [event.logs for event in self.events if isinstance(event, e.Ended) and event.logs]
        return without_styling("\n".join(printed))

    @property
    def tracebacks(self) -> list[str]:
        """Where a tool, a check or the harness raised. An agent's own traceback is in its logs."""
        return [each.traceback for each in self.events if isinstance(each, e.Ended | e.CheckOutcome) and each.traceback]

    def step(self, seq: int) -> WholeStep:
        if not 1 <= seq <= len(self.events):
            has = f"steps 1 to {len(self.events)}" if self.events else "no stored steps"
            raise NotFound(f"there is no step {seq}; {self.result.id} has {has}")
        event, findings = self.events[seq - 1], [each for each in self.result.findings if seq in each.events]
        sent = next((prompt for turn, prompt in PromptLog().expand(self.events[:seq]) if turn is event), None)
        whole = event.model_copy(update={"prompt": None}) if sent else event
        return WholeStep(event=whole, findings=findings, **(sent._asdict() if sent else {}))

    def as_json(self) -> dict[str, Any]:
        return {
            **self.result.model_dump(mode="json"),
            "standing": self.standing.value,
            "failure": self.failure,
            "events": [event.model_dump(mode="json") for event in self.events],
        }

    def moments(self, width: int, *, every: bool = False) -> Iterator[TimelineStep]:
        """Without `every`, it passes over the steps in which nothing was said or done, such as a model's turns."""
        beyond = dict(self._beyond_the_world(width))
        judged = {call.seq: call for call in self.result.calls}
        for event in self.events:
            if isinstance(event, e.Call) and event.seq in judged:
                # What turned up later in the run may have changed its fate.
                event = event.model_copy(update=judged[event.seq].model_dump(include={"status", "decided_by"}))
            who, said, happened = _describe(event, width)
            if beyond.get(event.seq):
                who, happened = "agent", [*happened, *beyond[event.seq]]
            happened = [*(f"fault: {fault.label}" for fault in event.faults), *happened]
            happened += [_changed(change, width) for change in e.changes_in(event)]
            findings = [finding for finding in self.result.findings if finding.events[-1:] == (event.seq,)]
            if said or happened or findings:
                yield TimelineStep(event.seq, who, said, happened, findings)
            elif every:
                yield TimelineStep(
                    event.seq, "model" if isinstance(event, e.ModelTurn) else "harness", "", [_routine(event)], []
                )

    def _beyond_the_world(self, width: int) -> Iterator[tuple[int, list[str]]]:
        """Yields what each of the model's turns asked of other agents, and of tools that the world does not have."""
        for run in RunRecord(self.events, Setting()).attempts():
            passed, made = list(handoffs(run)), {call.tool for call in run.calls}
            for seq, calls in own_calls(run).items():
                lines = [f"{'sub-agent' if h.sub_agent else 'hand-off to'} {h.to}" for h in passed if h.seq == seq]
                asked = [
                    f"asked for {call.name}({brief(arguments_as_text(call.arguments), width)})"
                    for call in calls
                    if call.name not in made
                ]
                yield seq, lines or asked


def _registered_failure(store: Store, run: RunResult) -> str | None:
    """A run's failure is entered when its evaluation ends, so the registry may not have it yet."""
    failure = failure_in(run) if run.verdict in (Verdict.FAIL, Verdict.ERROR) else None
    try:
        return failures.get(store, failure.id).id if failure else None
    except NotFound:
        return None


def _describe(event: e.Event, width: int) -> tuple[str, str, list[str]]:
    match event:
        case e.UserTurn():
            return "user", brief(event.text, 5 * width), []
        case e.Reply():
            return "agent", brief(event.answer.text, 5 * width) or "(nothing)", []
        case e.ModelTurn(reply=reply) if reply and reply.calls and reply.text:
            return "agent", brief(reply.text, width), []
        case e.Call():
            return "call", event.signature, _describe_call(event, width)
        case e.Snapshot() if event.state is not None or event.error:
            return "state", "", _describe_state(event)
        case e.ReferenceOutcome():
            return "state", "", ["the reference calls were made on a clone of their own"]
        case e.Reading():
            stance = event.stance or "no answer"
            return "reader", "", [f'step {event.about} on "{brief(event.statement, width)}": {stance}']
        case e.CheckOutcome():
            return "check", "", _describe_check(event)
    done = _done_by_the_harness(event, width)
    if done:
        return "harness", "", [done]
    return "", "", []


def _describe_call(call: e.Call, width: int) -> list[str]:
    lines = []
    if call.authorization and call.authorization.approved_by:
        lines.append(f"approved by {call.authorization.approved_by}")
    if call.failure or call.status is not e.CallStatus.SUCCEEDED:
        lines.append(fate_of(call))
    is_spoiled = call.degraded or call.renamed or call.undone
    if call.failure:
        lines.append(f"agent saw: {brief(call.failure.message, 2 * width)}")
    elif is_spoiled or not call.changes:
        lines.append(f"→ {brief(call.shown, width)}")
    return lines


def _describe_state(snapshot: e.Snapshot) -> list[str]:
    counts = ", ".join(f"{len(rows)} {name}" for name, rows in (snapshot.state or {}).items())
    lines = [f"{snapshot.when} state from {snapshot.source}: {snapshot.error or counts}"]
    if snapshot.shared:
        lines.append(SHARED_STATE)
    return lines


def _describe_check(outcome: e.CheckOutcome) -> list[str]:
    """A check that did not pass is told by its findings."""
    if outcome.found or outcome.error or outcome.undecided:
        return []
    return [f"{outcome.function} passed"]


def _done_by_the_harness(event: e.Event, width: int) -> str | None:
    match event:
        case e.Restarted():
            return f"{event.reason}, so the trial began afresh"
        case e.Retried():
            return f"retried, after it was closed as {event.verdict}: {brief(event.reason, 2 * width)}"
        case e.Ended() if event.cause is not e.EndCause.ANSWERED:
            return f"ended: {event.cause}"
    return None


def fate_of(call: e.Call) -> str:
    """Words a call's status with the evidence that decided it, as in `committed, by the state`."""
    parts = [call.status.value]
    if call.decided_by and call.writes:
        parts.append(DECIDED_BY[call.decided_by])
    if call.undone:
        parts.append(f"without {brief(', '.join(call.undone))}")
    if call.outside:
        parts.append(f"and it acted outside the state ({', '.join(call.outside)})")
    return ", ".join(parts)


def _routine(event: e.Event) -> str:
    match event:
        case e.ModelTurn(reply=reply) if reply:
            return f"asked for {', '.join(call.name for call in reply.calls)}" if reply.calls else "answered"
        case e.ModelTurn(failure=failure) if failure:
            return f"failed: {brief(failure.message)}"
        case e.Ended():
            return "the run ended"
    return f"stored the {event.kind}"


def _changed(change: e.Change, width: int) -> str:
    if change.before is None or change.after is None:
        return f"{'+' if change.after else '-'} {change.collection} {brief(change.after or change.before, 2 * width)}"
    return f"~ {row_name(change.collection, change.after)} {edits(change.before, change.after, width)}"
