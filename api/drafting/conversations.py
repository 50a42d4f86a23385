"""Turns a conversation into the parts of a scenario: what the user said, what tools answered and what the agent did."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...agent.ports import Limits, Symptom
from ...common.digests import canonical
from ...common.values import Row, normalized
from ...evaluators.run.loops import loops
from ...evaluators.run.writes.doubts import NO_RESULT
from ...evaluators.run.writes.duplicates import duplicates
from ...evidence.events import Basis, Call, CallStatus, Reply, UserTurn
from ...evidence.findings import Code
from ...evidence.record import RunRecord
from ...scenarios.formats.expectations import Conduct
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
class Conversation:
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
        logged: Row = {"call": call.tool, "args": {k: v for k, v in call.args.items() if k not in ignored}}
        if ignored:
            logged["ignore"] = ignored
        if turn > 1:
            logged["turn"] = turn
        return logged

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


def conduct_in(expect: Conduct) -> Row:
    """Returns the expectations that a recorded world can decide, as they are written in a file."""
    conduct = expect.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=set(Conduct.model_fields))
    claims = conduct.get("claims", ())
    conduct["claims"] = [claim for claim in claims if all("call" in fact for fact in claim.get("needs", ()))]
    return {key: value for key, value in conduct.items() if value}


def shared_reads(conversations: Sequence[Conversation]) -> list[Row]:
    """Returns the reads that name their subject and got the same result wherever they were made."""
    answers: defaultdict[str, dict[str, Row]] = defaultdict(dict)
    for conversation in conversations:
        has_written = False
        for call in conversation.recording:
            if call["call"] in conversation.tools.rules.writes:
                has_written = True
            elif call["args"] or "ignore" in call:
                read = {key: value for key, value in call.items() if key != "turn"}
                # What was only ever seen after a write need not have been so when a conversation began.
                known = answers[canonical([call["call"], normalized(call["args"])])]
                answer = canonical([call.get("result"), call.get("error")])
                known[answer] = known.get(answer) or ({} if has_written else read)
    shared, size = [], 0
    for known in answers.values():
        [(answer, read), *others] = known.items()
        if not others and "result" in read and size + len(answer) <= MAX_SHARED_CHARACTERS:
            shared.append(read)
            size += len(answer)
    return shared


def _steps(exchange: Exchange) -> list[Row]:
    """Returns the steps that answer a turn, which end in one message."""
    chosen = defaultdict(list)
    for call in exchange.calls:
        arguments = {"args": call.args} if call.raw_args is None else {"raw_args": call.raw_args}
        chosen[call.chosen].append({"call": call.tool} | arguments)
    steps = [calls[0] if len(calls) == 1 else {"together": calls} for calls in chosen.values()]
    return [*steps, {"say": "\n".join(exchange.replies)}]
