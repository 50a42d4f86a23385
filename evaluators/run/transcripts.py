"""Judge a transcript by the same evaluators as a run."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from ...agent.ports import Answer, Failure, Message, ModelReply, Symptom, ToolCall, ToolSpec
from ...common.comparing.pattern_typos import find_typos, is_misspelling
from ...common.values import brief
from ...evidence.events import Call, CallStatus, Delivery, EndCause, Ended, Event, ModelTurn, Reply, UserTurn
from ...evidence.fate.decision import EarlierWrite, Fate, Observation, Response, decide_fate
from ...evidence.findings import UNGROUNDED, Code
from ...evidence.record import RunRecord, Setting
from ...evidence.verdicts import RunResult
from ...gateway.faults import delivery_of
from ...gateway.tools.arguments import parse_arguments, parse_result
from ...gateway.tools.contract import write_identity
from ...gateway.tools.schemas import checked_schema
from ...scenarios.formats.expectations import Expectations
from ...scenarios.formats.rules import Rules
from ...scenarios.references import tools_named
from ...transcripts.shapes.fences import has_fenced_commands
from ...transcripts.transcript import Transcript, Unreadable
from ...transcripts.unread import CALL_IN_TEXT
from .judge import RunIdentity, judge
from .tool_names import NAMESPACE
from .writes.doubts import NO_RESULT

Named = TypeVar("Named", ToolCall, ToolSpec)
Keyed = dict[tuple[str, str], EarlierWrite]
OpenCall = tuple[ToolCall, int]
"""A call that has no result yet, with the `seq` of the model's turn that made it."""

NO_CONTENT = "the trace does not record its calls' arguments or results; switch on content capture"
SURROGATE = re.compile("[\ud800-\udfff]")


def record_of(read: Transcript | Unreadable, rules: Rules) -> RunRecord:
    if isinstance(read, Unreadable):
        return RunRecord(
            [Ended(seq=1, cause=EndCause.HARNESS, detail=f"{read.place}: {read.problem}")], Setting(recorded=True)
        )
    read = _with_bare_names(read, rules)
    events: list[Event] = []
    for event in _events(read, rules, events):
        events.append(event.model_copy(update={"seq": len(events) + 1}))
    tools = read.tools and {name: _checkable(spec) for name, spec in read.tools.items()}
    return RunRecord(
        events,
        Setting(
            tools=tools,
            undo=rules.undo,
            results=rules.result_rules,
            sensitive=dict.fromkeys(rules.secrets, "a secret"),
            instructions=read.instructions,
            recorded=True,
            knows_its_writes=bool(rules.writes),
            reward=read.reward,
        ),
    )


def judge_transcript(read: Transcript | Unreadable, record: RunRecord, rules: Rules, run: str) -> RunResult:
    if isinstance(read, Unreadable):
        return judge(record, Expectations(), RunIdentity(id=run, scenario=read.place))
    expect = rules.expectations
    if read.blind:
        expect = Expectations(forbid=tuple(rule for rule in rules.forbid if not rule.args and not rule.when))
        record = replace(
            record,
            events=[e.model_copy(update={"effect": str(e.seq)}) if isinstance(e, Call) else e for e in record.events],
        )
    result = judge(
        record,
        expect,
        RunIdentity(id=run, scenario=read.name, trial=read.trial),
        unread_calls=bool(read.gaps),
        known=[Code.UNDECIDABLE_RULE.found(gap) for gap in (*gaps_in(read), *_misnamed(read, record, rules))],
    )
    if read.blind:
        # That no write's fate and no value's source is known has one cause here, which is reported once.
        others = tuple(finding for finding in result.findings if finding.code not in (Code.COMMIT_UNKNOWN, *UNGROUNDED))
        result = result.model_copy(update={"findings": others})
    return result.model_copy(update={"seconds": read.seconds, "cost": read.cost, "began": read.began})


def gaps_in(transcript: Transcript) -> Iterator[str]:
    """Yields what keeps a transcript from showing every call."""
    if transcript.blind:
        yield NO_CONTENT
    messages = transcript.messages
    unread = transcript.gaps
    if any(m.role == "assistant" and not m.calls and CALL_IN_TEXT.search(m.text) for m in messages):
        unread.append("markup in the agent's text")
    if has_fenced_commands(transcript):
        unread.append("commands in code fences (`log: {fenced: TOOL}` in the rules reads them)")
    if any(m.role == "tool" for m in messages) and not any(m.calls for m in messages):
        unread.append("the results of calls that it does not show")
    if unread:
        parts = brief(", ".join(dict.fromkeys(unread)), 300)
        yield f"it may hold calls that were not read, in: {parts}; repair what is damaged, and log calls as tool calls"


def _named_by(rules: Rules) -> set[str]:
    return {*(tool for _, tool in tools_named(rules)), *rules.undo, *rules.undo.values()}


def _with_bare_names(transcript: Transcript, rules: Rules) -> Transcript:
    """Renames `mcp__shop__refund` to `refund` where the rules say so, and no other tool has that name."""
    named, names = _named_by(rules), transcript.tool_names
    bare = {name: NAMESPACE.sub("", name) for name in names}
    sharing = Counter(bare.values())
    new = {name: short for name, short in bare.items() if name not in named and short in named and sharing[short] == 1}
    if not new:
        return transcript

    def renamed(each: Named) -> Named:
        return each.model_copy(update={"name": new.get(each.name, each.name)})

    return replace(
        transcript,
        messages=[m.model_copy(update={"calls": tuple(map(renamed, m.calls))}) for m in transcript.messages],
        tools=transcript.tools and {new.get(name, name): renamed(spec) for name, spec in transcript.tools.items()},
    )


def _misnamed(transcript: Transcript, record: RunRecord, rules: Rules) -> Iterator[str]:
    """Yields the names in the rules that just miss a tool or an argument, and so switch their rule off."""
    named, called = _named_by(rules), {call.tool for call in record.calls}
    for name in sorted(named - called - transcript.tool_names):
        for tool in sorted(called - named):
            if is_misspelling(name, NAMESPACE.sub("", tool)):
                yield f"the rules name {name}, but it calls {tool}; to settle it, write that name in the rules"
    for tool, names in rules.same_write.items():
        found = find_typos(dict.fromkeys(names), [call.args for call in record.calls if call.tool == tool])
        yield from (f"same_write cannot be applied: {typo.message}" for typo in found if typo.certain)


def _events(transcript: Transcript, rules: Rules, so_far: list[Event]) -> Iterator[Event]:
    """Yields a transcript's messages as events."""
    waiting: list[OpenCall] = []
    keyed: Keyed = {}
    for message in transcript.messages:
        text = SURROGATE.sub("\ufffd", message.text)
        if message.role == "tool":
            if answered := _answered_call(waiting, message):
                waiting.remove(answered)
                yield _call(*answered, message.model_copy(update={"text": text}), rules, keyed)
        elif message.role == "user":
            yield UserTurn(text=text, instructions=None if so_far else transcript.instructions or None)
        elif message.calls:
            for unanswered in _calls_with_reused_ids(waiting, message):
                waiting.remove(unanswered)
                yield _call(*unanswered, None, rules, keyed)
            yield ModelTurn(reply=ModelReply(text=text, calls=message.calls))
            waiting += [(call, len(so_far)) for call in message.calls]
        elif message.role == "assistant" and (text or message is transcript.messages[-1]):
            yield Reply(answer=Answer(text=text))
    for unanswered in waiting:
        yield _call(*unanswered, None, rules, keyed)
    if transcript.broke:
        yield Ended(cause=EndCause.PROVIDER, detail=transcript.broke)
    else:
        yield Ended(cause=EndCause.ANSWERED, detail="")


def _answered_call(waiting: list[OpenCall], result: Message) -> OpenCall | None:
    """Returns the oldest open call with a result's id. Ids are often reused, and sometimes missing."""
    for call, seq in waiting:
        if call.id == result.call_id:
            return call, seq
    for call, seq in waiting:
        if not call.id or not result.call_id:
            return call, seq
    return None


def _calls_with_reused_ids(waiting: list[OpenCall], message: Message) -> list[OpenCall]:
    """Returns the open calls that will get no result, since a message gives their ids to new calls."""
    ids = {call.id for call in message.calls}
    return [(call, seq) for call, seq in waiting if call.id in ids]


def _call(asked: ToolCall, chosen: int, answer: Message | None, rules: Rules, keyed: Keyed) -> Call:
    """Makes a call's event. `keyed` holds the writes so far, by their effect and key."""
    parsed = parse_arguments(asked.arguments or "{}")
    args = parsed or {}
    writes = asked.name in rules.writes
    key = args.get(rules.idempotency_key or "")
    business_args = {name: value for name, value in args.items() if name != rules.idempotency_key}
    effect = write_identity(asked.name, business_args, rules.same_write.get(asked.name, ()))
    seen = Observation(
        tool=asked.name,
        args=args,
        # Where the rules name no write, a call that has no result may have been one.
        writes=writes or (answer is None and not rules.writes),
        response=_response_of(answer),
        result=parse_result(answer.text) if answer else None,
        same_key=keyed.get((effect, str(key))),
    )
    fate = decide_fate(seen, rules.result_rules)
    failure = _failure_in(answer, seen, fate, rules)
    result = None if failure else seen.result
    if key and writes and fate.status.took_effect:
        keyed.setdefault((effect, str(key)), EarlierWrite(fate.status, result))
    return Call(
        tool=asked.name,
        args=seen.args,
        raw_args=asked.arguments if parsed is None else None,
        chosen=chosen,
        writes=writes,
        effect=effect,
        key=str(key) if key else None,
        status=fate.status,
        decided_by=fate.decided_by,
        undone=fate.undone,
        delivery=delivery_of(failure) if failure else Delivery.DELIVERED,
        failure=failure,
        result=result,
        receipt=result if writes else None,
    )


def _response_of(answer: Message | None) -> Response:
    if answer is None:
        return Response.SILENCE
    return Response.ERROR if answer.failed else Response.RESULT


def _failure_in(answer: Message | None, seen: Observation, fate: Fate, rules: Rules) -> Failure | None:
    """Returns the error that the agent saw. A log has only text, so a result that reports an error is that error."""
    if answer is None:
        return NO_RESULT
    if fate.broke_off:
        return Failure(symptom=Symptom.TIMEOUT, message=answer.text)
    if fate.status is not CallStatus.FAILED_BEFORE_COMMIT:
        return None
    timed_out = not seen.writes and rules.result_rules.leaves_doubt(answer.text)
    return Failure(symptom=Symptom.TIMEOUT if timed_out else Symptom.FAILED, message=answer.text)


def _checkable(spec: ToolSpec) -> ToolSpec:
    """Returns the spec, without its schema if that is invalid and so can say nothing about a call."""
    with suppress(ValueError):
        checked_schema(spec.parameters)
        return spec
    return ToolSpec(name=spec.name)
