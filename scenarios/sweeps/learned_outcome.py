"""Takes what a sweep's clean run did as the outcome that its cases must reach."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...common.digests import canonical
from ...common.values import MISSING, leaves
from ...evidence.events import Call
from ...evidence.record import RunRecord
from ...evidence.secrets.redaction import MASK
from ...evidence.state import changes_from, identity, key_field
from ..formats.expectations import Arguments, ReferenceCall
from ..formats.scenario import Case, Scenario
from ..simulation.expected_changes import RUN_NAME, UUID, Solution, touches_a_row_twice
from ..simulation.reference_calls import rehearsed


def with_outcome_of(run: RunRecord, case: Case) -> Scenario:
    """Returns a scenario that expects the writes of this run, and no others."""
    writes = [call for call in run.calls if call.committed]
    learned = _from_a_real_state(run, case, writes) if case.world.source else _from_a_simulation(run, case, writes)
    expect = case.scenario.expect
    learned["arguments"] = (*expect.arguments, *learned["arguments"])
    stated = {name: value for name, value in learned.items() if value}
    return case.scenario.model_copy(update={"expect": expect.model_copy(update=stated)})


def learns_from_rows(run: RunRecord, case: Case) -> bool:
    """Returns whether a right run on a real source would change its rows just as this one did."""
    source, initial = case.world.source, run.initial
    if source is None or initial is None or run.final is None or run.shares_its_state:
        return False
    edited = [(change.collection, change.before) for change in changes_from(initial, run.final) if change.before]
    if edited and not source.is_made_anew:
        return False
    fields = {name: key_field(rows) for name, rows in initial.items()}
    keys = canonical([identity(row, fields[name]) for name, row in edited])
    drawn_by_the_setup = source.setup and UUID.search(keys)
    return not (MASK.search(keys) or RUN_NAME.search(keys) or drawn_by_the_setup)


def _from_a_simulation(run: RunRecord, case: Case, writes: Sequence[Call]) -> dict[str, Any]:
    if run.final is None:
        return {"must_write": _unseen(writes), "arguments": ()}
    seen = [call for call in writes if call.changes]
    solution = Solution(case, case.state, [call.args for call in seen], run.final, chosen_by_an_agent=True)
    # Made again, the calls show which values their tools make up, and what unfinished work looks like.
    again, repeated = rehearsed(case, [ReferenceCall(call=call.tool, args=call.args) for call in seen])
    if not again.problems:
        solution = replace(solution, again=repeated.final, partial=repeated.partial, derived=repeated.derived)
    return _from_rows(run, solution, writes)


def _from_a_real_state(run: RunRecord, case: Case, writes: Sequence[Call]) -> dict[str, Any]:
    initial = run.initial or {}
    solution = Solution(case, initial, [call.args for call in writes], run.final or {}, chosen_by_an_agent=True)
    if not learns_from_rows(run, case):
        arguments = _same_arguments(run, solution, writes, only_requested=True)
        return {"must_write": tuple(call.tool for call in writes), "arguments": tuple(arguments)}
    states = [initial, *(state for _, state in run.states())]
    if touches_a_row_twice(states):
        solution = replace(solution, partial=states[1:-1])
    return _from_rows(run, solution, writes)


def _from_rows(run: RunRecord, solution: Solution, writes: Sequence[Call]) -> dict[str, Any]:
    """A wildcard would let any time to come pass. So a write of such a time must have the same arguments."""
    open_times = {place.partition(".")[0] for place, takes_any in solution.times_ahead().items() if takes_any}

    def is_left_open(call: Call) -> bool:
        return any(change.collection in open_times for change in call.changes or ())

    tools = {call.tool for call in writes if is_left_open(call)}
    arguments = _same_arguments(run, solution, [call for call in writes if call.tool in tools])
    return {"outcome": tuple(solution.assertions()), "must_write": _unseen(writes), "arguments": tuple(arguments)}


def _unseen(writes: Sequence[Call]) -> tuple[str, ...]:
    return tuple(call.tool for call in writes if not call.changes)


def _same_arguments(
    run: RunRecord, solution: Solution, writes: Sequence[Call], *, only_requested: bool = False
) -> Iterator[Arguments]:
    """Yields, for the tool of each of these writes, the arguments that a right agent must give it again."""
    for tool in dict.fromkeys(call.tool for call in writes):
        calls = [call for call in run.calls if call.tool == tool and call.raw_args is None]
        pattern = {}
        for name in calls[0].args:
            if all(_must_recur(run, solution, call, name, only_requested=only_requested) for call in calls):
                pattern[name] = {"one_of": list(dict.fromkeys(call.args[name] for call in calls))}
        if pattern:
            yield Arguments(tool=tool, args=pattern)


def _must_recur(run: RunRecord, solution: Solution, call: Call, argument: str, *, only_requested: bool) -> bool:
    """Whether every right agent would give an argument the value that it has in this call."""
    value = call.args.get(argument, MISSING)
    if not isinstance(value, str | int | float) or solution.is_chosen_freely(value) or MASK.search(str(value)):
        return False
    if solution.is_in_the_request(value):
        return True
    if only_requested:
        return False
    receipts = [earlier.receipt for earlier in run.calls if earlier.seq < call.seq]
    return not any(str(value) in str(answered) for _, answered in leaves(receipts))
