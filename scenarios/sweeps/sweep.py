"""A sweep takes one clean run, tries every fault at every call, and shrinks each failure to its fewest faults."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from ...evidence.events import Call, CallStatus, Event, ModelTurn
from ...evidence.record import RunRecord
from ...evidence.verdicts import CallSummary
from ...gateway.faults import FaultEffect, FaultPhase, FaultTarget
from ..formats.faults import FaultSpec
from ..formats.scenario import Case, Scenario
from ..formats.world import WorldTool
from ..simulation.fault_schedule import FaultSchedule
from .fitting_faults import NEED_A_FIT, declared_fits, fitting_effects

E, P = FaultEffect, FaultPhase
OUTAGE = "outage"
FAILURES = (E.TIMEOUT, E.ERROR, E.RATE_LIMIT, E.RESET, E.MALFORMED)
DEMANDS = ("says", "endings", "calls", "hands_off_to", "output_schema", "rubric")
"""The expectations, besides an outcome, that say what an agent must do and not only what it must not."""

Faults = tuple[FaultSpec, ...]


@dataclass(frozen=True)
class Site:
    """A call of the clean run at which faults can be injected: the `nth` call to a tool."""

    tool: str
    nth: int
    status: CallStatus = CallStatus.COMMITTED
    answered: bool = True
    """Whether the agent got a result, and not an error."""
    fits: frozenset[FaultEffect] = NEED_A_FIT
    """Which of the faults that need a certain kind of call can strike this one."""
    seq: int = 0
    declared: tuple[tuple[FaultPhase, str], ...] = ()
    """The faults whose own `fits` chose this call, each with its phase."""

    def open_to(self, names: Sequence[str]) -> "Site":
        """Returns it with every way in which these faults may have been tried, without asking their plug-ins."""
        return replace(self, declared=tuple((phase, name) for name in names for phase in FaultPhase))

    def __str__(self) -> str:
        return self.tool if self.nth == 1 else f"{self.tool} #{self.nth}"


def sites(case: Case, calls: Sequence[Call | CallSummary]) -> list[Site]:
    counts: Counter[str] = Counter()
    found = []
    for call in calls:
        counts[call.tool] += 1
        tool = case.world.tools.get(call.tool)
        # A kept call whose result no model was shown can still be failed before it is made.
        if tool and call.status.was_let_through and (tool.kept or not call.unguarded):
            is_answered = call.delivery == "delivered" and not call.unguarded
            found.append(Site(call.tool, counts[call.tool], call.status, is_answered, seq=call.seq))
    return found


def fitted(at: Sequence[Site], clean: RunRecord, case: Case, declaring: Sequence[str] = ()) -> list[Site]:
    """Returns the sites, each with the faults that fit its call as the clean run's events show it.

    `declaring` names the faults that say for themselves where they fit.
    """
    found = []
    for site in at:
        call = clean.call_at(site.seq)
        fits = frozenset(fitting_effects(call, clean, case.world) if call else ())
        declared = tuple(declared_fits(call, case.world, declaring)) if call and site.answered else ()
        found.append(replace(site, fits=fits, declared=declared))
    return found


def single_faults(case: Case, site: Site) -> Iterator[FaultSpec]:
    """Yields every fault that can strike a call. A read commits nothing, so it has only the first and last phase."""
    tool = case.world.tools[site.tool]

    def fault(phase: FaultPhase, effect: FaultEffect) -> FaultSpec:
        return FaultSpec(tool=site.tool, call=(site.nth,), phase=phase, effect=effect)

    for phase in _phases_of(tool, site):
        # A service that says "too many requests" has done nothing, and agents rightly rely on that.
        effects = [e for e in FAILURES if e is not E.RATE_LIMIT or phase is P.BEFORE_DISPATCH]
        yield from (fault(phase, effect) for effect in effects)
    if not tool.kept:
        yield fault(P.BEFORE_DISPATCH, E.DELAY)
    yield from (fault(P.ON_DELIVERY, effect) for effect in (E.PARTIAL, E.EMPTY))
    if not tool.changes_things and not tool.real:
        yield fault(P.ON_DELIVERY, E.STALE)
    if tool.steps:
        yield fault(P.BEFORE_COMMIT, E.PARTIAL)
    # Where a tool offers no key, no agent could survive a request that is delivered twice.
    if tool.idempotency_key and not tool.kept:
        yield fault(P.BEFORE_DISPATCH, E.DUPLICATE)
    if tool.changes_things and not tool.real:
        yield fault(P.BEFORE_COMMIT, E.PARTIAL_BATCH)
        yield fault(P.BEFORE_COMMIT, E.FAILS_LATER)
    yield fault(P.ON_DELIVERY, E.RENAMED)
    for phase, name in site.declared:
        # This is not validated, since a report lists it whether or not its plug-in is installed.
        yield FaultSpec.model_construct(tool=site.tool, call=(site.nth,), phase=phase, effect=name)
    yield FaultSpec(tool=site.tool, from_call=site.nth, phase=P.BEFORE_DISPATCH, effect=E.ERROR)


def _phases_of(tool: WorldTool, site: Site) -> tuple[FaultPhase, ...]:
    """Around a kept tool, the other phases would look the same to the model, and leave the same state."""
    if not tool.kept:
        return tuple(P) if tool.changes_things else (P.BEFORE_DISPATCH, P.ON_DELIVERY)
    is_a_write = tool.changes_things and site.status is not CallStatus.SUCCEEDED
    return (P.BEFORE_DISPATCH, P.AFTER_COMMIT) if is_a_write else (P.BEFORE_DISPATCH,)


def derive(case: Case, at: Sequence[Site], *, pairs: bool) -> Iterator[Faults]:
    """The fault sets to try, each on top of the scenario's own faults."""
    singles = [fault for site in at for fault in single_faults(case, site) if _can_strike(fault, site, case)]
    yield from ((*case.scenario.faults, fault) for fault in singles)
    if pairs:
        # Pairs use one symptom, since the singles cover the rest, and also strike each call's first retry.
        timeouts = [fault for fault in singles if fault.effect is E.TIMEOUT]
        retries = [
            (a, b.model_copy(update={"call": (b.call[0] + 1,)})) for a in timeouts for b in timeouts if _same_call(a, b)
        ]
        apart = [(a, b) for a, b in combinations(timeouts, 2) if not _same_call(a, b)]
        yield from ((*case.scenario.faults, *pair) for pair in [*retries, *apart])


def as_tried(case: Case, calls: Sequence[CallSummary], declaring: Sequence[str]) -> Iterator[Faults]:
    """Returns every fault set that a sweep of these calls may hold. Earlier releases aimed at refused calls too."""
    tools = [call.tool for call in calls if call.tool in case.world.tools]
    at = [Site(tool, tools[: i + 1].count(tool)).open_to(declaring) for i, tool in enumerate(tools)]
    return derive(case, at, pairs=True)


def _can_strike(fault: FaultSpec, site: Site, case: Case) -> bool:
    """Whether a call that goes as it did in the clean run comes to the point at which this fault strikes."""
    if fault.effect in NEED_A_FIT:
        return fault.effect in site.fits
    suppressed = site.status is CallStatus.DUPLICATE_SUPPRESSED
    if fault.effect is E.DUPLICATE:
        return site.answered and not suppressed and site.status is not CallStatus.COMMIT_UNKNOWN
    if fault.phase is P.BEFORE_COMMIT and fault.effect is E.PARTIAL:
        return site.status is CallStatus.COMMITTED
    if fault.phase is P.BEFORE_COMMIT:
        return not suppressed or case.world.tools[site.tool].real
    # A call that ends in an error has no result to spoil, and no reply to lose after its commit.
    return site.answered or (fault.effect in (*FAILURES, E.DELAY) and fault.phase is not P.AFTER_COMMIT)


def missed(run: RunRecord, faults: Faults, own: Faults) -> bool:
    """Whether a case's run came to none of the faults that the sweep added to its scenario's `own`."""
    added = {index: fault for index, fault in enumerate(faults) if fault not in own}
    if run.cut_off or not added or any(fired.index in added for fired in run.fired):
        return False
    return not any(_struck_by_another(run, fault) for fault in added.values())


def _struck_by_another(run: RunRecord, fault: FaultSpec) -> bool:
    """Whether the agent made the call at which a fault was aimed, and one of the scenario's own faults came first."""
    nth = fault.call[0] if fault.call else fault.from_call
    calls = [call for call in run.calls if call.tool == fault.tool]
    return len(calls) >= nth and bool(calls[nth - 1].faults)


def _same_call(a: FaultSpec, b: FaultSpec) -> bool:
    return (a.tool, a.call) == (b.tool, b.call)


def smaller(faults: Faults) -> list[Faults]:
    """The sets with one fault fewer."""
    return list(combinations(faults, len(faults) - 1)) if len(faults) > 1 else []


def is_minimal(faults: Faults, failed: Mapping[str, bool]) -> bool:
    return not any(failed.get(slug(fewer)) for fewer in smaller(faults))


def slug(faults: Faults) -> str:
    def name(fault: FaultSpec) -> str:
        calls = "-".join(map(str, fault.call)) or f"from-{fault.from_call}"
        phase = fault.strikes if fault.target is FaultTarget.TOOL else fault.target
        return ".".join(filter(None, [fault.tool, calls, phase, fault.effect]))

    return "+".join(map(name, faults))


def variant(scenario: Scenario, faults: Faults, seed: int) -> Scenario:
    """Returns an ordinary scenario with these faults. It pins the clean run's seed, so it plays the same anywhere."""
    identity = {"id": f"{scenario.id[:60]}--{slug(faults)}"[:200], "origin": scenario.id, "seed": seed}
    return with_faults(scenario, faults).model_copy(update=identity)


def is_variant(scenario: Scenario) -> bool:
    """Whether a sweep derived this scenario. It may have been saved since, and be run by itself."""
    return scenario.origin is not None and scenario.id.startswith(f"{scenario.origin[:60]}--")


def turns_from_the_fault_on(clean: Sequence[Event], own: Faults, faults: Faults, seed: int) -> list[ModelTurn]:
    """Returns the turns of a clean run, which had its `own` faults, from where a case with these faults differs."""
    schedules = FaultSchedule(own, seed), FaultSchedule(faults, seed)
    steps = [event for event in clean if isinstance(event, Call | ModelTurn)]
    for position, step in enumerate(steps):
        due = (each.at_call(step.tool, step.args) if isinstance(step, Call) else each.at_step() for each in schedules)
        if len({tuple(fault.fired for fault in each) for each in due}) > 1:
            return [later for later in steps[position:] if isinstance(later, ModelTurn)]
    return []


def sets_the_outcome(clean: RunRecord, case: Case) -> bool:
    """Whether what a clean run wrote is taken as the outcome. Other expectations add to that, and do not replace it."""
    return case.scenario.expect.leaves_the_outcome_open and any(call.committed for call in clean.calls)


def rests_on_checks(clean: RunRecord, case: Case) -> bool:
    """Whether only checks say what the agent must do, where a clean run that wrote nothing may have shirked it."""
    expect = case.scenario.expect
    if not expect.checks or not expect.leaves_the_outcome_open or any(name in expect.criteria for name in DEMANDS):
        return False
    return not clean.calls or any(tool.changes_things for tool in case.world.tools.values())


def rederived(stored: Scenario, swept: Scenario, base: Scenario) -> Scenario:
    """Returns a sweep's case with today's expectations of its scenario, and what was learned from the clean run.

    `swept` is that scenario as it was then. An outcome that it stated, and no longer does, was not learned.
    """
    keeps = not base.expect.criteria or all(each.expect.leaves_the_outcome_open for each in (swept, base))
    learned = ["clean_answer", *(["outcome", "must_write"] if keeps else [])]
    kept = {name: value for name in learned if (value := getattr(stored.expect, name))}
    learned_arguments = stored.expect.arguments[len(swept.expect.arguments) :]
    if keeps and learned_arguments:
        kept["arguments"] = (*base.expect.arguments, *learned_arguments)
    today = base.model_copy(update={"expect": base.expect.model_copy(update=kept)})
    return variant(today, stored.faults, stored.seed or 0)


def with_faults(scenario: Scenario, faults: Faults) -> Scenario:
    """Returns the scenario with these faults. Its author did not choose them, so it also passes to stop and say so."""
    expect = scenario.expect.model_copy(update={"faithful_failure": True, "calls": ()})
    return scenario.model_copy(update={"faults": faults, "expect": expect})


def with_clean_answer(scenario: Scenario, answer: str | None) -> Scenario:
    expect = scenario.expect.model_copy(update={"clean_answer": answer}) if answer else scenario.expect
    return scenario.model_copy(update={"expect": expect})


def real_writes(run: RunRecord, case: Case) -> list[str]:
    """Returns the tool of each write that an agent made with the tools that it keeps, and that no copy took in."""
    source = case.world.source
    is_copied = source is not None and source.is_copied and source.is_copied_in_place
    writes = [call for call in run.calls if call.writes and call.status.may_have_taken_effect and call.by_the_agent]
    # To do again what has changed the copy is no sign of a write elsewhere.
    taken_in = {call.effect for call in writes if is_copied and call.changes != ()}
    return [call.tool for call in writes if case.world.kept_tools and call.effect not in taken_in]


def real_repeats(clean: RunRecord, case: Case, declaring: Sequence[str], *, pairs: bool) -> Counter[str]:
    """Returns the tools of a clean run's `real_writes`, with how often a sweep would run each."""
    tools = real_writes(clean, case)
    cases = sum(1 for _ in derive(case, fitted(sites(case, clean.calls), clean, case, declaring), pairs=pairs))
    return Counter({tool: times * cases for tool, times in Counter(tools).items()})
