"""Asks the gate what to play next, for `run --until-decided`.

All that it knows is in the store, so it gives the same answer after a pause or a kill.
"""

import random
from collections import Counter
from collections.abc import Mapping
from itertools import chain, zip_longest

from ....evaluators.release.scorecard import Check
from ....evaluators.release.suite.trials import further_trials, round_for_the_next_baseline, unsafe_checks
from ....evidence.events import EndCause
from ....evidence.store.evaluations import Assignment, EvaluationState, Store
from ....evidence.store.spend import OPEN_STATES
from ....scenarios.formats.profile import NEW_VIOLATIONS
from ...messages import RunRef
from ...plan import StoppingRule, plan_of, played_together
from ...release import checks_so_far
from ...threads import in_thread
from ..runner import EvaluationRunner


async def next_trials(runner: EvaluationRunner, candidate: str) -> list[RunRef]:
    chosen = await in_thread(_choose, runner, candidate)
    if not isinstance(chosen, Check):
        return chosen
    reason = f"the gate had already failed on {chosen.name}"
    for side in await in_thread(played_together, runner.store, candidate):
        running = EvaluationState.RUNNING
        await in_thread(runner.store.move, side, running, start=[running], reason=reason)
        await runner.close_unjudged(side, EndCause.CANCELLED, reason)
    return []


def _choose(runner: EvaluationRunner, candidate: str) -> list[RunRef] | Check:
    """Returns the runs to make next, or the safety check whose failure makes the rest of a round pointless."""
    store, rule = runner.store, plan_of(runner.store, candidate).until_decided
    assert rule is not None
    sides = played_together(store, candidate)
    checks, evidence = checks_so_far(store, rule)
    unsafe = unsafe_checks(rule.profile, checks)
    wanted = further_trials(rule.profile, checks, evidence)
    if rule.is_next_baseline and not wanted and _has_room_for_a_round(runner, candidate, len(evidence.trials)):
        wanted = round_for_the_next_baseline(rule.profile, checks, evidence)
    pending = _pending(runner, sides)

    of_the_baseline = [run for run in pending if run.evaluation != candidate]
    may_not_be_new = unsafe and all(check.metric == NEW_VIOLATIONS for check in unsafe)
    if may_not_be_new and (of_the_baseline or wanted.baseline):
        # The candidate waits until it is known whether the baseline has this violation too.
        pending = of_the_baseline
    elif unsafe and pending:
        return unsafe[0]
    if not pending and not _has_ended(store, sides):
        _assign(runner, rule, dict(zip(reversed(sides), (wanted.candidate, wanted.baseline), strict=False)))
        pending = _pending(runner, sides[:-1] if unsafe else sides)
    return [] if _has_ended(store, sides) else pending


def _pending(runner: EvaluationRunner, sides: list[str]) -> list[RunRef]:
    """Returns the runs that are assigned and not yet judged, taking the sides in turn."""
    batches = ([RunRef(side, number) for number in runner.next_batch(RunRef(side, 0))] for side in sides)
    return [run for run in chain.from_iterable(zip_longest(*batches)) if run]


def _has_room_for_a_round(runner: EvaluationRunner, side: str, scenarios: int) -> bool:
    """Whether two more rounds would fit, at the cost so far. A cap that cut one short would undo the gate's pass."""
    runs = runner.store.counts(side).total()
    return runner.meter(side).budget.has_room_for(runs, runs + 2 * scenarios)


def _has_ended(store: Store, sides: list[str]) -> bool:
    """Whether either side has reached a cap or was cancelled. That ends the other too."""
    for stored in map(store.evaluation, sides):
        if stored.state not in OPEN_STATES:
            for side in sides:
                store.move(side, EvaluationState(stored.state), start=OPEN_STATES, reason=stored.reason)
            return True
    return False


def _assign(runner: EvaluationRunner, rule: StoppingRule, wanted: Mapping[str, Mapping[str, int]]) -> None:
    """Assigns each side its further trials, unless that would take one of them past its cap on runs."""
    store = runner.store
    # Both sides are shuffled by the same seed, so that the two runs of a pair are made at about the same time.
    seed = f"{plan_of(store, rule.candidate).seed}/{store.counts(rule.candidate).total()}"
    assigned = {side: store.counts(side).total() for side in wanted}
    further = {side: _further_runs(store, side, trials, random.Random(seed)) for side, trials in wanted.items()}
    for side, runs in further.items():
        budget = runner.meter(side).budget
        if runs and budget.caps.runs and assigned[side] + len(runs) > budget.caps.runs:
            budget.exhaust("runs")
            return
    for side, runs in further.items():
        store.assign(side, assigned[side] + 1, runs)


def _further_runs(store: Store, side: str, wanted: Mapping[str, int], shuffler: random.Random) -> list[Assignment]:
    documents, trials = {}, Counter[str]()
    for row in store.runs(side):
        documents[row.scenario] = row.document
        trials[row.scenario] += 1
    runs = [
        Assignment(scenario, documents[scenario], trial)
        for scenario in sorted(wanted)
        for trial in range(trials[scenario] + 1, wanted[scenario] + 1)
    ]
    shuffler.shuffle(runs)
    return sorted(runs, key=lambda run: run.trial - trials[run.scenario])
