"""Decides whether a rollout advances, holds or rolls back.

The workflow calls `decide` through `activities/rollout/stages.py`, and `rollout simulate` calls it too. It only returns
a new state: `activities/rollout/traffic.py` then sets the router to that state's weight.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from ...common.formatting import clock_time, format_duration, format_number, plural
from ...scenarios.formats.production.rollout import RolloutPolicy, read_limit
from . import sequential
from .evidence import ArmUsage, StageEvidence, Streak
from .groups import MOST_GROUPS
from .signals import MISSED_BY_MODELS
from .state import NOT_STARTED, RolloutState

SKEWED = 1000.0
"""A true split reaches this in one stage of a thousand."""
GUARDS, PROBES, TRACES, NOT_ADMITTED = "guards", "probes", "traces", "not admitted"
GATE_BLOCKS = "the gate blocks"
UNEQUAL_LABELS = "the arms are not labelled equally often, so their labels are no fair sample"
MOST_MISSED = 0.25
"""The share of their sample that the models may miss before a stage waits for a person."""
LAST_DATE = 2.5e11
GUARD_GRACE = 30.0
"""How many seconds a guard's next reading may be overdue before its last one no longer lets a stage pass."""

GateCheck = Callable[[], str | None]
"""Why the release gate blocks, if it does. It is asked only when nothing else stands in the way."""


def decide(
    policy: RolloutPolicy, state: RolloutState, evidence: StageEvidence, now: float, gate: GateCheck
) -> RolloutState:
    """Returns the rollout's next state.

    Reasons to roll back come first, then reasons to hold; else the stage passes.
    """
    if state.ending:
        return state
    if state.stage == NOT_STARTED:
        return _admit(policy, state, now, gate)
    if state.since is None:
        return state
    age = now - state.since
    state = replace(state, evidence=evidence, over_budget=False)
    if against := next(_reasons_to_roll_back(policy, state), None):
        return state.stopped(policy, against, now, faulted=True)

    alert = next(_alerts(policy, state), None)
    if reason := _first_reason_to_hold(policy, state, now, gate):
        if age > policy.inconclusive_timeout:
            overdue = f"inconclusive after {format_duration(policy.inconclusive_timeout)}"
            if policy.on_timeout == "roll_back":
                return state.stopped(policy, f"{overdue}: {reason}", now)
            alert = alert or overdue
        return replace(state, reason=reason, cleared=False, alert=alert)
    # This comes after the timeout, so that a worker's restart cannot end a stage that has long waited for a person.
    for guard in policy.guards:
        if now > state.guards[guard.name].at + guard.every + GUARD_GRACE:
            return replace(state, reason=f"{guard.name}: its last reading is out of date", cleared=False, alert=alert)
    return _pass_stage(policy, state, now)


def _first_reason_to_hold(policy: RolloutPolicy, state: RolloutState, now: float, gate: GateCheck) -> str | None:
    if reason := next(_reasons_to_hold(policy, state, now), None):
        return reason
    if blocked := gate():
        return f"{GATE_BLOCKS}: {blocked}"
    return None


def _pass_stage(policy: RolloutPolicy, state: RolloutState, now: float) -> RolloutState:
    """Advances from a stage that has passed, unless a person or a controller must take that step."""
    stage = policy.ladder[state.stage]
    shown = (
        f"no worse than the control by {format_number(policy.margin)}" if stage.tested else "no breach (guards only)"
    )
    reason = f"{stage} showed {shown}"
    if policy.on_probes_alone:
        reason += ", on probes alone"

    concerns = [*_over_budget(policy, state), *_missed_by_models(policy, state.evidence)]
    concerns += [str(signal) for signal in state.evidence.signals if signal.standing == "clearly_worse"]
    if concerns:
        alert = "; ".join(concerns)
        return replace(state, reason=f"{reason}, but {alert}", cleared=True, over_budget=True, alert=alert)
    if state.paused or stage.approval or (policy.controller and stage.weight < 100):
        return replace(state, reason=reason, cleared=True, alert=None)
    return state.advanced(policy, reason, now)


def _admit(policy: RolloutPolicy, state: RolloutState, now: float, gate: GateCheck) -> RolloutState:
    if state.cleared or state.paused:
        return state
    if blocked := gate():
        return state.stopped(policy, f"{NOT_ADMITTED}: {blocked}", now)
    reason = "admitted by the release gate" if policy.admission else "started without an admission gate"
    waits = policy.controller and policy.ladder[0].weight
    return replace(state, reason=reason, cleared=True) if waits else state.advanced(policy, reason, now)


def _reasons_to_roll_back(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    if policy.ladder[state.stage].tested:
        worse, evidence = (
            f"showed it worse than the control by more than {format_number(policy.margin)}",
            state.evidence,
        )
        if evidence.harm >= policy.harm_needed:
            yield f"traffic {worse}: it failed {evidence.candidate}, and the control {evidence.control}"
        if sequential.harm(_probed(state), policy.margin) >= policy.harm_needed:
            yield f"{PROBES} {worse}"
        for signal in evidence.signals:
            if signal.standing == "past_the_margin":
                margin = format_number(policy.signals[signal.name].margin)
                yield f"a signal is worse by more than its margin of {margin}: {signal}"
    if state.evidence.worse_groups:
        yield f"it is worse for {'; and for '.join(map(str, state.evidence.worse_groups))}"
    for name, streak in _streaks(policy, state, always_with_traffic=True):
        if streak.most_breaches >= policy.roll_back_after:
            yield f"{name}: {streak.most_breaches} breaches in a row"


def _alerts(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    yield from _unclear_services(state)
    if _skewed(policy, state):
        yield f"the traffic is not split {policy.ladder[state.stage].weight}% to the candidate"
    yield from _label_alerts(policy, state)
    if worse := [signal.name for signal in state.evidence.signals if signal.standing == "clearly_worse"]:
        yield f"the candidate is clearly worse on {', '.join(worse)}, so the stage will wait for a person"
    yield from _unusable_readings(policy, state)
    for kind in state.evidence.too_many_groups:
        yield f"only the first {MOST_GROUPS:,} values of {kind} are compared one by one"


def _may_be_no_fair_sample(policy: RolloutPolicy, state: RolloutState) -> bool:
    """One look in a hundred finds this of a fair sample, so it can only delay a pass."""
    has_both_arms = 0 < policy.ladder[state.stage].weight < 100
    return policy.labels == "sampled" and has_both_arms and state.evidence.is_labelled_unequally


def _is_no_fair_sample(policy: RolloutPolicy, state: RolloutState) -> bool:
    """Whether the labelled conversations, or the others, are shown not to be split as the traffic is."""
    if not _may_be_no_fair_sample(policy, state):
        return False
    share, evidence = policy.ladder[state.stage].weight / 100, state.evidence
    labelled = sequential.skew(evidence.candidate.of, evidence.control.of, share)
    others = sequential.skew(evidence.candidate_without_label, evidence.control_without_label, share)
    return max(labelled, others) >= SKEWED


def _label_alerts(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    evidence = state.evidence
    missing = evidence.candidate_without_label
    if _is_no_fair_sample(policy, state):
        yield UNEQUAL_LABELS
    elif policy.labels == "all" and missing >= policy.window and missing > evidence.candidate.of:
        yield "most conversations have no label, so no stage can pass; if labels are a sample, set `labels: sampled`"


def blockers(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    """Yields what holds a stage that has begun, and will not end by more of the same traffic."""
    yield from _flaws_in_the_evidence(policy, state)
    if _is_no_fair_sample(policy, state):
        yield UNEQUAL_LABELS
    yield from _unusable_readings(policy, state)


def _unusable_readings(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    for name, streak in _streaks(policy, state, always_with_traffic=True):
        if streak.last == "shared":
            yield f"{name}: the control shares the breach"
        elif streak.last == "unknown" and streak.at:
            yield f"{name}: no data"


def _flaws_in_the_evidence(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    yield from _unclear_services(state)
    # A source that cannot be read may hold a violation.
    yield from (state.troubles[source] for source in (TRACES, PROBES, GUARDS) if source in state.troubles)
    if _skewed(policy, state):
        candidates, controls = state.evidence.candidate_conversations, state.evidence.control_conversations
        yield f"the split is off: {candidates:,} candidate and {controls:,} control conversations"


def _reasons_to_hold(policy: RolloutPolicy, state: RolloutState, now: float) -> Iterator[str]:
    evidence, streaks = state.evidence, _streaks(policy, state, always_with_traffic=False)
    if state.router_error:
        yield "the router has not confirmed the weight"
    yield from _flaws_in_the_evidence(policy, state)
    # Chance must not end a stage that has passed, and has long waited for a person.
    if _is_no_fair_sample(policy, state) or (_may_be_no_fair_sample(policy, state) and not state.cleared):
        yield UNEQUAL_LABELS
    if policy.ladder[state.stage].tested:
        seen, safe = plural(evidence.candidate_conversations, "candidate conversation"), evidence.safe
        if policy.on_probes_alone:
            seen, safe = plural(len(state.probed), "probed scenario"), sequential.safe(_probed(state), policy.margin)
        if safe < 1 / policy.alpha:
            yield f"not yet shown to be no worse than the control, after {seen}"
        yield from undecided_signals(policy, evidence)
    for name, streak in streaks:
        if streak.clean < policy.promote_after:
            yield f"{name}: {streak.clean} of {policy.promote_after} clean in a row"
    if now < (calm := calm_since(policy, state) + policy.cooldown):
        yield f"cooling down until {clock_time(min(calm, LAST_DATE))}"


def undecided_signals(policy: RolloutPolicy, evidence: StageEvidence) -> Iterator[str]:
    """Yields what each declared signal lacks, unless it is shown to be within its margin."""
    compared = {signal.name: signal for signal in evidence.signals}
    for name, declared in policy.signals.items():
        signal = compared.get(name)
        if signal is None or signal.candidate is None or signal.control is None:
            yield f"the signal {name} has not been reported by both arms"
        elif signal.is_flag and declared.margin >= 1:
            yield f"the signal {name} is a flag, so its margin is a share, such as 0.05"
        elif signal.standing == "reported_unequally":
            yield f"one arm reports the signal {name} far more often than the other, so their means cannot be compared"
        elif signal.standing != "no_worse":
            yield f"the signal {name} is not yet shown to be within {format_number(declared.margin)} of the control's"


def calm_since(policy: RolloutPolicy, state: RolloutState) -> float:
    """Returns when the cooldown began, which is the stage's start or its latest breach."""
    return max(
        state.since or 0, *(streak.last_breach for _, streak in _streaks(policy, state, always_with_traffic=True))
    )


def _over_budget(policy: RolloutPolicy, state: RolloutState) -> Iterator[str]:
    """Yields each budget that the candidate exceeds, or that cannot be checked."""
    control_has_no_new_traffic = state.weight(policy) == 100 and state.earlier_usage != ArmUsage()
    control_usage = state.earlier_usage if control_has_no_new_traffic else state.control_usage
    for name, limit in policy.budgets:
        if limit is None:
            continue
        spent, usual = getattr(state.evidence.candidate_usage, name), getattr(control_usage, name)
        amount, is_ratio = read_limit(limit)
        if spent is None or (is_ratio and usual is None):
            arm = "candidate" if spent is None else "control"
            yield f"the budget for {name} cannot be checked, since most of the {arm}'s outcomes do not report it"
        elif spent > (allowed := amount * usual if is_ratio else amount) and not math.isclose(spent, allowed):
            unit = "s" if name == "latency_p95" else ""
            of = f" the control's {format_number(usual, 3)}{unit}" if is_ratio else ""
            budget = limit if is_ratio or unit else format_number(amount)
            yield f"its {name} of {format_number(spent, 3)}{unit} is over the budget of {budget}{of}"


def _missed_by_models(policy: RolloutPolicy, evidence: StageEvidence) -> Iterator[str]:
    """A trace that the models missed may pass for clean, so many of them make a pass mean less than was asked."""
    models = policy.traces.models if policy.traces else None
    missed = next((signal.candidate for signal in evidence.signals if signal.name == MISSED_BY_MODELS), None)
    if models and missed and missed > MOST_MISSED * models.sample:
        yield f"the models missed about {min(missed / models.sample, 1):.0%} of the traces that they were to read"


def _unclear_services(state: RolloutState) -> Iterator[str]:
    for arm, services in state.services.items():
        if len(services) > 1:
            names = " and ".join(map(repr, services))
            yield f"traces with the {arm}'s version come from both {names}; name the agent's as `service` under traces"


def _streaks(policy: RolloutPolicy, state: RolloutState, *, always_with_traffic: bool) -> list[tuple[str, Streak]]:
    """Returns the streaks of the traffic windows, guards and probes, with their names.

    `always_with_traffic` includes traffic even for a rollout on probes alone, since it may count against a candidate.
    """
    names = [*(guard.name for guard in policy.guards), *([PROBES] if policy.probes else [])]
    traffic = [("windows", state.evidence.windows)] if always_with_traffic or not policy.on_probes_alone else []
    return traffic + [(name, state.guards.get(name, Streak())) for name in names]


def _skewed(policy: RolloutPolicy, state: RolloutState) -> bool:
    share, evidence = policy.ladder[state.stage].weight / 100, state.evidence
    candidates, controls = evidence.candidate_conversations, evidence.control_conversations
    return 0 < share < 1 and sequential.skew(candidates, controls, share) >= SKEWED


def _probed(state: RolloutState) -> Counter[float]:
    """Counts the probed scenarios by mean difference. A scenario is one pair, however often it has been run."""
    return Counter(total / n for total, n in state.probed.values())
