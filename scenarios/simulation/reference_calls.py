"""Makes a solution's calls on a scenario's simulated state, with no agent and no faults, to see what they leave."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...agent.ports import ToolError
from ...common.runtime.blocking import wait_for
from ...common.values import Row, State, brief, fill
from ...evidence.events import Change
from ...evidence.state import changed
from ...gateway.tools.contract import Invocation
from ...gateway.tools.schemas import violation
from ..formats.assertions import AnyStateAssertion
from ..formats.expectations import ReferenceCall
from ..formats.scenario import Case
from ..references import Problem
from .backends import SimulatedBackend
from .expected_changes import Solution, names_in, touches_a_row_twice
from .tools import simulated_backends

MOST_LEFT_OUT = 12
"""With more writes than this, the states that leave one of them out are not tried."""


@dataclass
class Rehearsal:
    """What some calls did."""

    states: list[State]
    """The state before the first write, and after each."""
    arguments: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    writes: list[ReferenceCall] = field(default_factory=list)
    """The writes that went through, with their arguments filled in."""
    names: list[set[tuple[str, Any]]] = field(default_factory=list)
    """The ids and keys that each of those brought into its rows, with their places."""


def with_reference_state(case: Case) -> tuple[Case, list[Problem]]:
    """Returns a case whose `same_state_as` has become part of its `outcome`, and what was wrong with the calls."""
    expect, source = case.scenario.expect, case.world.source
    if source and expect.same_state_as:
        # Calls of real tools are made when the scenario is run.
        return case, []
    if source:
        no_rows: State = {name: [] for name in (*source.collections, *source.holds)}
        return with_reference_outcome(case, Solution(case, no_rows, [], no_rows).assertions()), []
    first, solution = rehearsed(case, expect.same_state_as or ())
    resolved = with_reference_outcome(case, solution.assertions())
    if case.world.has_code:
        first.problems += problems_with_times(solution)
    if not resolved.scenario.expect.outcome:
        first.problems.append(Problem(("expect", "same_state_as"), "the world has no state to compare"))
    return resolved, first.problems


def with_reference_outcome(case: Case, assertions: Iterable[AnyStateAssertion]) -> Case:
    """Returns a case that has these assertions in place of its `same_state_as`."""
    expect = case.scenario.expect
    resolved = expect.model_copy(update={"outcome": (*expect.outcome, *assertions), "same_state_as": None})
    return replace(case, scenario=case.scenario.model_copy(update={"expect": resolved}))


def problems_with_times(solution: Solution) -> Iterator[Problem]:
    for name, takes_any_value in sorted(solution.times_ahead().items()):
        if name.rpartition(".")[2] not in solution.case.scenario.expect.volatile:
            doubt = f"{name} gets a time to come; if that is reckoned from now, it cannot be compared"
            advice = "name it under volatile, and test it in a check"
            yield Problem(("expect", "same_state_as"), f"{doubt}, so {advice}", fatal=takes_any_value)


def rehearsed(case: Case, calls: Sequence[ReferenceCall]) -> tuple[Rehearsal, Solution]:
    backends = simulated_backends(case.world, case.world_file, case.scenario.recording)

    async def rehearse() -> tuple[Rehearsal, Solution]:
        first = await _make(case, backends, calls)
        writes = [i for i, call in enumerate(calls) if backends[call.call].writes]
        again = await _make(case, backends, calls) if case.world.has_code and writes else first
        partial = []
        if len(writes) > 1 and touches_a_row_twice(first.states):
            partial += first.states[1:-1]
            if len(writes) <= MOST_LEFT_OUT:
                for left_out in writes[:-1]:
                    partial += (await _make(case, backends, [*calls[:left_out], *calls[left_out + 1 :]])).states[1:]

        def derived() -> set[Any]:
            return wait_for(_derived_names(case, backends, first))

        return first, Solution(case, case.state, first.arguments, first.states[-1], again.states[-1], partial, derived)

    return wait_for(rehearse())


async def _derived_names(case: Case, backends: Mapping[str, SimulatedBackend], first: Rehearsal) -> set[Any]:
    """Returns the ids and keys that each write brings in whenever it is made: first, last, or once more.

    A counter or a random id gives way to another in one of these, and an id that follows from the arguments does not.
    """
    derived, generated = set(), set()
    for i, (write, names) in enumerate(zip(first.writes, first.names, strict=True)):
        states = [first.states[0], first.states[i + 1]]
        if i + 1 < len(first.writes):
            states.append((await _make(case, backends, first.writes[i + 1 :], first.states[i])).states[-1])
        for state in states:
            for others in (await _make(case, backends, [write], state)).names:
                taken = {place for place, _ in others - names}
                generated |= {name for place, name in names - others if place in taken}
        derived |= {name for _, name in names}
    return derived - generated


def _names_brought_in(changes: Sequence[Change]) -> set[tuple[str, Any]]:
    return {name for change in changes for name in set(names_in(change.after)) - set(names_in(change.before))}


async def _make(
    case: Case, backends: Mapping[str, SimulatedBackend], calls: Sequence[ReferenceCall], start: State | None = None
) -> Rehearsal:
    state, caller = start or case.state, case.scenario.caller
    for fault in () if start else case.scenario.faults:
        state = changed(state, fault.concurrent_write(state))
    made, performed = Rehearsal([state]), Counter[str]()
    result: Any = None
    for i, call in enumerate(calls):
        backend, place = backends[call.call], ("expect", "same_state_as", i)
        args = fill(call.args, {"result": result, "caller": caller.facts})
        # An anonymous caller is identified along the way, so its calls see every tenant's rows.
        owner = case.world.owner_field if caller.tenant else None
        try:
            if problem := violation(backend.tool.parameters, args):
                raise ValueError(f"invalid arguments: {problem}")
            effect = await backend.perform(
                Invocation(call.call, args, caller, state, owner, performed[call.call], 0, 1)
            )
            if effect.failure:
                raise ToolError(effect.failure.message, effect.failure.symptom)
        except Exception as error:
            if backend.writes or not isinstance(error, ToolError):
                made.problems.append(Problem(place, f"the call of {call.call} fails: {error}"))
            continue
        result, performed[call.call] = effect.result, performed[call.call] + 1
        if backend.writes:
            made.states.append(state := changed(state, effect.changes or ()))
            made.arguments.append(fill(call.args, {"caller": caller.facts}))
            made.writes.append(ReferenceCall(call=call.call, args=args))
            made.names.append(_names_brought_in(effect.changes or ()))
            if not effect.changes:
                unjudged = f"{call.call} changes no state here, so it is not judged; it answers {brief(result)}"
                made.problems.append(Problem(place, unjudged, fatal=False))
    return made
