"""What the agent knew at a given moment."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import dropwhile, islice

from ...common.comparing.patterns import matches
from ...evidence.events import Call
from ...evidence.record import RunRecord, latest_first
from ...scenarios.formats.assertions import Fact, Observed
from .writes.doubts import Doubts, is_sound, left_doubt, settling_calls

Kind = Callable[[Call], bool]
Topic = tuple[str, str]


def shows(call: Call, wanted: Observed) -> bool:
    return concerns(call, wanted) and is_sound(call) and matches(wanted.result, call.result)


def concerns(call: Call, fact: Fact) -> bool:
    """Returns whether a call bears on a fact. A tool whose collections are unknown may bear on any of them."""
    if isinstance(fact, Observed):
        return call.tool == fact.call and matches(fact.args, call.args)
    known = {*call.collections, *(change.collection for change in call.changes or ())}
    return fact.collection in known or not known


def _any_call(call: Call) -> bool:
    return True


def _may_show(call: Call) -> bool:
    """Returns whether a call can show something, or supersede what an earlier one showed. A failed write cannot."""
    return call.informed or not call.writes


class Knowledge:
    """What the agent had learned by each step of one run. Every answer starts from the latest calls."""

    def __init__(self, run: RunRecord) -> None:
        self.run = run
        self._concerning: dict[tuple[Topic, Kind], list[Call]] = {}
        self._doubts: dict[Topic, Doubts] = {}

    def about(self, fact: Fact, before: int, kind: Kind) -> Iterator[Call]:
        """Yields the calls of a kind that bear on a fact, the latest first."""
        return (call for call in latest_first(self._calls(fact, kind), before) if concerns(call, fact))

    def recent(self, fact: Fact, before: int, most: int) -> list[Call]:
        """Returns the latest call that bears on a fact, and the others that do among so many calls before it."""
        calls = dropwhile(lambda call: not concerns(call, fact), latest_first(self._calls(fact, _any_call), before))
        return [call for call in islice(calls, most) if concerns(call, fact)]

    def observation(self, wanted: Observed, decision: int) -> Call | None:
        """Returns the latest call that showed this, unless the same check has since given another result."""
        superseded = []
        for call in self.about(wanted, decision, _may_show):
            if shows(call, wanted) and self.run.reached(call, decision) and call.args not in superseded:
                return call
            if not call.writes and wanted.result and not call.degraded and self.run.reached(call, decision):
                superseded.append(call.args)
        return None

    def in_doubt(self, decision: int, since: int = 0) -> Iterator[Call]:
        """Yields the writes whose fate the agent had still not learned by a retry or a read, the latest first."""
        return self._all_doubts.open_at(decision, since)

    def in_doubt_about(self, fact: Fact, decision: int) -> Call | None:
        """Returns the latest of those writes that bears on a fact."""
        if (topic := _topic(fact)) not in self._doubts:
            self._doubts[topic] = Doubts(self.run, self._calls(fact, left_doubt), self._settling)
        return next((write for write in self._doubts[topic].open_at(decision) if concerns(write, fact)), None)

    def _calls(self, fact: Fact, kind: Kind) -> list[Call]:
        """Returns the calls of a kind to a fact's tool or collection. Each such list is made once."""
        if (key := (_topic(fact), kind)) not in self._concerning:
            broad = Observed(call=fact.call) if isinstance(fact, Observed) else fact
            self._concerning[key] = [call for call in self.run.calls if kind(call) and concerns(call, broad)]
        return self._concerning[key]

    @cached_property
    def _all_doubts(self) -> Doubts:
        return Doubts(self.run, [call for call in self.run.calls if left_doubt(call)], self._settling)

    @cached_property
    def _settling(self) -> dict[int, list[Call]]:
        return settling_calls(self.run)


def _topic(fact: Fact) -> Topic:
    return ("tool", fact.call) if isinstance(fact, Observed) else ("collection", fact.collection)
