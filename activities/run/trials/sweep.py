"""Carry a sweep forward. What to run next follows from the stored runs alone, so asking twice adds nothing."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ....common.formatting import format_number, plural
from ....evidence.events import Event, ModelTurn, Reply, Restarted
from ....evidence.record import RunRecord
from ....evidence.store.evaluations import Assignment, RunId, Store, result_of
from ....evidence.store.runlog import RunLog, read_events, run_of_trial
from ....evidence.verdicts import RunResult, Verdict
from ....gateway.fault_kinds import FAULTS
from ....scenarios.formats.scenario import Case, Scenario
from ....scenarios.sweeps import sweep
from ....scenarios.sweeps.learned_outcome import with_outcome_of
from ....scenarios.sweeps.sweep import Faults, Site
from ....scenarios.users.rewordings import MARK
from ...plan import Plan, StoredCase, load_case, store_cases
from ...plugins import swept_faults
from ..recorded import recorded_run, stored_events

log = logging.getLogger("seatrial")


@dataclass
class SweptScenario:
    """A scenario's clean run, and what has been derived from it."""

    document: str
    case: Case
    clean: RunResult
    derived: dict[str, tuple[Case, RunResult]] = field(default_factory=dict)
    """By the slug of their faults, each with its worst trial."""

    @property
    def sites(self) -> list[Site]:
        return sweep.sites(self.case, self.clean.calls)

    @property
    def failed(self) -> dict[str, bool]:
        return {name: result.verdict is Verdict.FAIL for name, (_, result) in self.derived.items()}

    def untried(self, clean: Sequence[Event], declaring: Sequence[str], *, pairs: bool) -> Iterator[Faults]:
        sites = sweep.fitted(self.sites, RunRecord(clean, self.case.setting), self.case, declaring)
        failures = (case.scenario.faults for case, result in self.derived.values() if result.verdict is Verdict.FAIL)
        shrunk = (fewer for faults in failures for fewer in sweep.smaller(faults))
        wanted = {sweep.slug(faults): faults for faults in (*sweep.derive(self.case, sites, pairs=pairs), *shrunk)}
        tried = {*self.derived, sweep.slug(self.case.scenario.faults)}
        yield from (faults for name, faults in wanted.items() if name not in tried)


def swept_scenarios(store: Store, evaluation: str) -> list[SweptScenario]:
    """Groups a sweep's runs by the scenario that they came from.

    Each scenario is swept from its first trial that passed.
    """
    bases: dict[str, SweptScenario] = {}
    for row in store.runs(evaluation):
        frozen, result = store.get(StoredCase, row.document), result_of(row)
        case, base = load_case(store, row.document), bases.get(frozen.swept_from or row.scenario)
        if frozen.swept_from and base:
            name = sweep.slug(case.scenario.faults)
            trials = [(case, result), *filter(None, [base.derived.get(name)])]
            base.derived[name] = min(trials, key=lambda trial: list(Verdict).index(trial[1].verdict))
        elif base is None or base.clean.verdict is not Verdict.PASS:
            bases[row.scenario] = SweptScenario(row.document, case, result)
    return list(bases.values())


def extend_sweep(store: Store, evaluation: str, plan: Plan) -> None:
    for name in swept_faults(plan):
        # Any worker may be given this. One without the plug-in fails, so that Temporal gives it to another.
        FAULTS.require(name, plan.plugins)
    assignments, expected = [], list[ModelTurn]()
    first = store.counts(evaluation).total() + 1
    for base in swept_scenarios(store, evaluation):
        if base.clean.verdict is not Verdict.PASS:
            continue
        clean = _clean_events(store, evaluation, base.clean.scenario, base.clean.trial, base.document)
        if not (untried := list(base.untried(clean, swept_faults(plan), pairs=plan.sweep == "pairs"))):
            continue
        scenario, seed = _learned_from(clean, store, base), plan.seed_of(base.case.scenario, base.clean.trial)
        for faults in untried:
            variant = sweep.variant(scenario, faults, seed)
            document = store.put(
                store.get(StoredCase, base.document).model_copy(update={"scenario": variant, "swept_from": scenario.id})
            )
            assignments += [Assignment(variant.id, document, trial) for trial in range(1, plan.trials + 1)]
            bought = sweep.turns_from_the_fault_on(clean, scenario.faults, faults, seed)
            expected += [*bought, *bought[:1]] * plan.trials
    if expected and not plan.mode.virtual:
        log.warning("%s: %s", evaluation, _expected_spend(len(assignments), expected))
    store.assign(evaluation, first, assignments)


def exported_cases(store: Store, evaluation: str, plan: Plan, case: Case) -> list[Case]:
    """Derives a scenario's cases anew from its clean run, for a sweep whose export holds only their runs."""
    results = [result_of(row) for row in store.runs(evaluation) if row.scenario == case.scenario.id]
    clean = next((result for result in results if result.verdict is Verdict.PASS), None)
    if clean is None:
        return []
    base = SweptScenario(store_cases(store, [case])[case.scenario.id], case, clean)
    events = _clean_events(store, evaluation, clean.scenario, clean.trial, base.document)
    scenario, seed = _learned_from(events, store, base), plan.seed_of(case.scenario, clean.trial)
    ran = {row.scenario for row in store.runs(evaluation)}
    found: dict[str, Case] = {}
    wanted = list(sweep.as_tried(case, clean.calls, swept_faults(plan)))
    while wanted:
        variant = sweep.variant(scenario, wanted.pop(), seed)
        if variant.id in ran and variant.id not in found:
            found[variant.id] = replace(case, scenario=variant)
            wanted += sweep.smaller(variant.faults)
    return list(found.values())


def own_faults(store: Store, run: RunId, document: str) -> Faults:
    """Returns the faults that were written in the scenario from which this evaluation derived a case."""
    base = store.get(StoredCase, document).swept_from
    clean = run_of_trial(store, run.evaluation, base, 1) if base else None
    return load_case(store, store.run(clean).document).scenario.faults if clean else ()


def tools_of_the_clean_run(store: Store, run: RunId, document: str) -> set[str]:
    """Returns the tools that were called in the run from which this evaluation derived a case."""
    base = store.get(StoredCase, document).swept_from
    clean = map(result_of, store.runs(run.evaluation, scenario=base))
    return {call.tool for result in clean if result.verdict is Verdict.PASS for call in result.calls}


def has_cases(store: Store, evaluation: str, scenario: str) -> bool:
    """Whether an evaluation holds any case that a sweep derived from this scenario."""
    documents = (row.document for row in store.runs(evaluation) if row.scenario.startswith(f"{scenario[:60]}--"))
    return any(store.get(StoredCase, document).swept_from == scenario for document in documents)


def scenario_shared_with(store: Store, log: RunLog) -> str | None:
    """Returns the scenario whose runs of the same trial share their model replies with this run of a sweep.

    A run that began afresh shares none, since the replies that it had did not lead it to its fault or its end. Nor does
    a case whose clean trial did not pass, or each fault would be blamed for what the model had got wrong without it.
    """
    if any(isinstance(event, Restarted) for event in log.events):
        return None
    base = store.get(StoredCase, log.row.document).swept_from
    if base is None:
        return str(log.row.scenario)
    clean = run_of_trial(store, log.run.evaluation, base, log.row.trial)
    return base if clean and store.run(clean).verdict == Verdict.PASS else None


def _clean_events(store: Store, evaluation: str, scenario: str, trial: int, document: str) -> list[Event]:
    recorded = recorded_run(store, evaluation, scenario, trial, document)
    return recorded.events if recorded else []


def _expected_spend(runs: int, turns: Sequence[ModelTurn]) -> str:
    """Each case is expected to repeat its clean run from the fault on, with one more turn to deal with it.

    Cases that the agent cannot tell apart will spend less, but only playing them shows which those are.
    """
    tokens, costs = (
        sum(turn.reply.usage.tokens for turn in turns if turn.reply),
        [turn.cost for turn in turns if turn.reply],
    )
    cost = "" if None in costs else f", cost {format_number(sum(filter(None, costs)), 3)}"
    spend = f"{plural(len(turns), 'model call')}, {tokens:,} tokens{cost}"
    return f"sweeping {plural(runs, 'run')}; expect up to about {spend}"


def with_outcome_of_the_original(store: Store, evaluation: str, case: Case) -> Case:
    """Where a reworded scenario states no outcome, it must reach the one that its first wording did."""
    original, is_reworded, _ = case.scenario.id.rpartition(MARK)
    if not (is_reworded and case.scenario.expect.leaves_the_outcome_open):
        return case
    first = run_of_trial(store, evaluation, original, 1)
    if first is None or store.run(first).verdict != Verdict.PASS:
        return case
    document = store.run(first).document
    base = load_case(store, document)
    events = stored_events(store, first, document, exact=False) if base.world.source else None
    run = RunRecord(events or _clean_events(store, evaluation, original, 1, document), base.setting).attempts()[-1]
    return replace(case, scenario=case.scenario.model_copy(update={"expect": with_outcome_of(run, base).expect}))


def _learned_from(clean: Sequence[Event], store: Store, base: SweptScenario) -> Scenario:
    """Returns the scenario with how its clean run reported the work and, where it has none, with that run's outcome."""
    if base.case.world.source:
        # What is learned is saved with each failing case, so the secrets in real rows must stay masked.
        clean = stored_events(store, RunId.parse(base.clean.id), base.document, exact=False)
    run = RunRecord(clean, base.case.setting).attempts()[-1]
    scenario = with_outcome_of(run, base.case) if sweep.sets_the_outcome(run, base.case) else base.case.scenario
    gave_up = base.clean.resilience.faithful_failure
    # The answer is saved with each failing case, so it is taken as it was redacted.
    replies = [event for event in read_events(store, RunId.parse(base.clean.id)) if isinstance(event, Reply)]
    return sweep.with_clean_answer(scenario, replies[-1].answer.text if replies and not gave_up else None)
