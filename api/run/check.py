"""Validate files without running them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from ...common.formatting import some_of
from ...evaluators.run.judge import RunIdentity, judge
from ...evidence.record import idle_run
from ...evidence.verdicts import Verdict
from ...scenarios.formats.assertions import Unchanged
from ...scenarios.formats.scenario import Case
from ...scenarios.loader import Loader, Source

MOST_NAMED = 10


def checked_cases(
    sources: Sequence[Source], loader: Loader | None = None, select: Callable[[list[Case]], list[Case]] = list
) -> tuple[list[Case], list[str]]:
    """Returns the scenarios in some paths, and the warnings about them."""
    loader = loader or Loader()
    cases = loader.cases(sources, select)
    idle = [
        case.scenario.id
        for case in cases
        if case.scenario.expect.criteria and not case.scenario.self_test and _passes_by_doing_nothing(case)
    ]
    if len(idle) > MOST_NAMED:
        summary = f"an agent that does nothing passes {len(idle):,} of {len(cases):,} scenarios"
        return cases, [*loader.warnings, f"{summary}: {some_of(idle, MOST_NAMED)}"]
    each = [f"{loader.places[name]}: an agent that does nothing passes {name}" for name in idle]
    return cases, [*loader.warnings, *each]


def without_expectations(cases: Sequence[Case]) -> Iterator[str]:
    for scenario in (case.scenario for case in cases if not case.scenario.expect.criteria):
        yield f"{scenario.id} has no `expect`, so only --sweep can judge it"


def _passes_by_doing_nothing(case: Case) -> bool:
    if case.scenario.expect.same_state_as:
        # Calls of real tools are not made until the scenario is run, so their outcome is not known yet.
        return False
    if case.world.source and _outcome_depends_on_the_rows(case):
        # Nor is a real state read until then.
        return False
    run = idle_run(case.setting, {name: case.state.get(name, []) for name in case.world.collections})
    return judge(run, case.scenario.expect, RunIdentity(id="", scenario="")).verdict is Verdict.PASS


def _outcome_depends_on_the_rows(case: Case) -> bool:
    expect = case.scenario.expect
    assertions = chain(expect.outcome, *expect.any_outcome)
    return not all(isinstance(assertion, Unchanged) for assertion in assertions)
