"""Turns a conversation into the parts of a scenario: what the user said, what tools answered and what the agent did."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...agent.ports import Limits, Symptom
from ...common.digests import canonical
from ...common.values import Row, is_identifier, leaves, normalized
from ...evaluators.run.loops import loops
from ...evaluators.run.writes.doubts import NO_RESULT
from ...evaluators.run.writes.duplicates import duplicates
from ...evidence.events import Basis, Call, CallStatus, Reply, UserTurn
from ...evidence.findings import Code
from ...evidence.record import RunRecord
from ...evidence.secrets.redaction import MASK
from ...scenarios.formats.expectations import Conduct
from ...scenarios.formats.recording import ANY_VALUE
from .tools import LoggedTools

MAX_SHARED_CHARACTERS = 2_000_000
HEADROOM = 2
"""A candidate may take this many times the steps and the calls of a long conversation."""


@dataclass(frozen=True)
class Exchange:
    """A turn of the user, with the agent's calls and replies up to the next one."""

    said: list[str]
    calls: list[Call]
    replies: list[str]


@dataclass(frozen=True)
class LoggedConversation:
    """A logged conversation or a stored run, which is to be played again."""

    run: RunRecord
    tools: LoggedTools

    def scenario(self) -> Row:
        script = [step for exchange in self._exchanges for step in _steps(exchange)]
        scenario: Row = {"request": ["\n\n".join(exchange.said) for exchange in self._exchanges]}
        usual, steps, calls = Limits(), HEADROOM * len(script), HEADROOM * len(self.run.calls)
        if steps > usual.steps or calls > usual.calls:
            scenario["limits"] = {"steps": max(steps, usual.steps), "calls": max(calls, usual.calls)}
        return scenario | {"recording": self.recording, "script": script}

    @cached_property
    def recording(self) -> list[Row]:
        answered = (call for call in self.run.all(Call) if call.failure != NO_RESULT and not call.unrecorded)
        return [self._logged(call) | self._answer(call) for call in answered if self._can_be_made(call)]

    @property
    def is_cut_off(self) -> bool:
        """Whether the log ends while the agent is at work: after a read, or before a call's result."""
        last = next((event for event in reversed(self.run.events) if isinstance(event, Call | Reply | UserTurn)), None)
        return isinstance(last, Call) and (not last.writes or last.failure == NO_RESULT)

    def expectations(self) -> Row:
        """Returns the rules, with the logged writes as the expected ones. A loop that the log shows only warns."""
        rules = self.tools.rules
        writes = self._expected_writes(rules)
        times = Counter((write["call"], canonical(normalized(write["args"]))) for write in writes)
        # The list of writes says how often each is wanted, as when a booking is cancelled and made again.
        repeated = [tool for (tool, _), count in times.items() if count > 1]
        looped = [found.code for found in loops(self.run, rules) if found.severity == "fail"]
        allowances = {
            "may_repeat": tuple(dict.fromkeys([*rules.may_repeat, *repeated])),
            "tolerate": tuple(dict.fromkeys([*rules.tolerate, *(code for code in looped if code not in rules.strict)])),
        }
        return {"same_writes_as": writes} | conduct_in(rules.model_copy(update=allowances))

    def _expected_writes(self, conduct: Conduct) -> list[Row]:
        """Returns the writes that took effect. One that the agent committed twice by mistake is expected once."""
        repeats = {found.events[-1] for found in duplicates(self.run, conduct) if found.code is Code.DUPLICATE_EFFECT}
        expected: list[Row] = []
        in_doubt = set()
        for call in self.run.calls:
            if not (call.writes and self._can_be_made(call) and self._took_effect(call)):
                continue
            if call.seq not in repeats and call.effect not in in_doubt:
                expected.append(self._logged(call))
            if call.status is CallStatus.COMMIT_UNKNOWN:
                in_doubt.add(call.effect)
        return expected

    @cached_property
    def _exchanges(self) -> list[Exchange]:
        """Messages that the user sent in a row make one turn. A last one that nothing answered is left out."""
        exchanges = [Exchange([], [], [])]
        for event in self.run.events:
            latest = exchanges[-1]
            if isinstance(event, UserTurn) and event.text.strip():
                if latest.said and (latest.calls or latest.replies):
                    exchanges.append(Exchange([], [], []))
                exchanges[-1].said.append(event.text)
            elif isinstance(event, Call):
                latest.calls.append(event)
            elif isinstance(event, Reply) and latest.said:
                latest.replies.append(event.answer.text)
        return [each for each in exchanges if each.calls or each.replies] or exchanges

    def _can_be_made(self, call: Call) -> bool:
        return call.tool in self.tools.names and call.raw_args is None

    def _logged(self, call: Call) -> Row:
        ignored = self.tools.ignored[call.tool]
        turn = next(turn for turn, each in enumerate(self._exchanges, 1) if call.seq in {c.seq for c in each.calls})
        args = {name: value for name, value in call.args.items() if name not in ignored}
        if MASK.search(canonical(args)):
            args = _with_unseen_masks_open(args, self._masks_shown_before(call))
        logged: Row = {"call": call.tool, "args": args}
        if ignored:
            logged["ignore"] = ignored
        if turn > 1:
            logged["turn"] = turn
        return logged

    def _masks_shown_before(self, call: Call) -> set[str]:
        shown: list[Any] = []
        for event in self.run.events:
            if event.seq >= call.seq:
                break
            if isinstance(event, UserTurn):
                shown += [event.text, event.instructions]
            elif isinstance(event, Call):
                shown += [event.result, event.failure and event.failure.message]
        return set(MASK.findall(canonical(shown)))

    def _answer(self, call: Call) -> Row:
        answer: Row = {"error": call.failure.message} if call.failure else {"result": call.result}
        if call.failure and call.failure.symptom is not Symptom.FAILED:
            answer["symptom"] = call.failure.symptom.value
        if not call.writes:
            return answer
        if call.failure:
            return answer | ({"committed": True} if self._took_effect(call) else {})
        if call.refused:
            return answer | {"committed": False}
        if call.committed and call.decided_by not in (Basis.RESULT, Basis.DECLARATION):
            return answer | {"committed": True}
        return answer

    def _took_effect(self, write: Call) -> bool:
        """A write of unknown fate counts as the dangerous case, unless the agent looked and then sent it again."""
        if write.status is not CallStatus.COMMIT_UNKNOWN:
            return write.committed and not write.refused
        looked = False
        for later in self.run.calls:
            if later.seq > write.seq and later.effect == write.effect:
                return not looked
            looked = looked or (later.seq > write.seq and not later.writes and later.informed)
        return True


def _with_unseen_masks_open(value: Any, shown: Collection[str]) -> Any:
    """An agent must pass on a mask that it was shown. Any other hid a value of its own, such as a key."""
    if isinstance(value, dict):
        return {name: _with_unseen_masks_open(item, shown) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_unseen_masks_open(item, shown) for item in value]
    if isinstance(value, str):
        return MASK.sub(lambda mask: mask[0] if mask[0] in shown else ANY_VALUE, value)
    return value


def conduct_in(expect: Conduct) -> Row:
    """Returns the expectations that a recorded world can decide, as they are written in a file."""
    conduct = expect.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=set(Conduct.model_fields))
    claims = conduct.get("claims", ())
    conduct["claims"] = [claim for claim in claims if all("call" in fact for fact in claim.get("needs", ()))]
    return {key: value for key, value in conduct.items() if value}


@dataclass
class SeenRead:
    """What all the conversations show of one read with one set of arguments."""

    answers: set[str] = field(default_factory=set)
    conversations: set[int] = field(default_factory=set)
    before_any_write: Row | None = None
    """What was only ever seen after a write need not have been so when a conversation began."""

    @property
    def holds_for_everybody(self) -> bool:
        """With no id among its arguments, a read may answer by who asks, so one conversation does not show that."""
        read = self.before_any_write
        if read is None or "result" not in read or len(self.answers) > 1:
            return False
        if any(is_identifier(name) and ANY_VALUE not in str(value) for name, value in leaves(read["args"])):
            return True
        return len(self.conversations) > 1 and ANY_VALUE not in canonical(read["args"])


def shared_reads(conversations: Sequence[LoggedConversation]) -> list[Row]:
    """Returns the reads that name their subject and got the same result wherever they were made."""
    reads: defaultdict[str, SeenRead] = defaultdict(SeenRead)
    for number, conversation in enumerate(conversations):
        has_written = False
        for call in conversation.recording:
            if call["call"] in conversation.tools.rules.writes:
                has_written = True
            elif call["args"] or "ignore" in call:
                seen = reads[canonical([call["call"], normalized(call["args"])])]
                seen.answers.add(canonical([call.get("result"), call.get("error")]))
                seen.conversations.add(number)
                if not has_written and seen.before_any_write is None:
                    seen.before_any_write = {key: value for key, value in call.items() if key != "turn"}
    shared, size = [], 0
    for seen in reads.values():
        length = sum(map(len, seen.answers))
        if seen.before_any_write and seen.holds_for_everybody and size + length <= MAX_SHARED_CHARACTERS:
            shared.append(seen.before_any_write)
            size += length
    return shared


def _steps(exchange: Exchange) -> list[Row]:
    """Returns the steps that answer a turn, which end in one message."""
    chosen = defaultdict(list)
    for call in exchange.calls:
        arguments = {"args": call.args} if call.raw_args is None else {"raw_args": call.raw_args}
        chosen[call.chosen].append({"call": call.tool} | arguments)
    steps = [calls[0] if len(calls) == 1 else {"together": calls} for calls in chosen.values()]
    return [*steps, {"say": "\n".join(exchange.replies)}]
