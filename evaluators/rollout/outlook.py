"""Says what a rollout waits for, about how long that will take and when it times out."""

import math
from collections.abc import Iterator

from ...common.formatting import clock_time, format_duration, plural, timestamp
from ...common.models import Frozen
from ...scenarios.formats.rollout import RolloutPolicy
from . import sequential
from .decision import PROBES, calm_since, undecided_signals
from .evidence import Streak
from .state import NOT_STARTED, RolloutState
from .tally import comparison_size

ENOUGH_TO_ESTIMATE = 30
"""Below this many conversations, an arm's failure rate says too little, and the usual one is assumed."""
USUAL_FAILURES = 0.1


class Outlook(Frozen):
    """What an open rollout needs before it moves on."""

    summary: str
    """All of it, in whole sentences."""
    seconds_left: float | None = None
    """An estimate from the traffic so far. It is None where no estimate can be made."""
    times_out_at: str | None = None


def outlook(policy: RolloutPolicy, state: RolloutState, now: float) -> Outlook | None:
    if state.ending:
        return None
    if waits_for := _person_or_machine(policy, state):
        needs, seconds, estimate = waits_for, None, ""
    else:
        lacking = dict(_lacking(policy, state, now))
        seconds = max(lacking.values(), default=math.inf)
        needs = ", and for ".join(lacking) or f"this to clear: {state.reason}"
        estimate = f" That should take about {format_duration(math.ceil(seconds))}." if seconds < math.inf else ""
    deadline, timeout = None, ""
    if state.since is not None and not state.cleared:
        at = state.since + policy.inconclusive_timeout
        deadline, then = timestamp(at), "rolls back" if policy.on_timeout == "roll_back" else "holds and alerts"
        timeout = (
            f" It times out in {format_duration(math.ceil(at - now))}, at {clock_time(at)}, and then {then}."
            if at > now
            else f" It timed out at {clock_time(at)}."
        )
    return Outlook(
        summary=f"It waits for {needs}.{estimate}{_held_back(state, now)}{timeout}",
        seconds_left=seconds if estimate else None,
        times_out_at=deadline,
    )


def _held_back(state: RolloutState, now: float) -> str:
    evidence = state.evidence
    if not (evidence.unlabelled and evidence.held_until) or state.cleared:
        return ""
    left = format_duration(max(math.ceil(evidence.held_until - now), 0))
    return (
        f" A label is missing for {plural(evidence.unlabelled, 'conversation')}, which keeps {evidence.waiting:,} from"
        f" counting. The oldest is waited for {left} more."
    )


def _person_or_machine(policy: RolloutPolicy, state: RolloutState) -> str | None:
    if state.paused:
        why = f" ({state.pause_reason})" if state.pause_reason else ""
        return f"a person to resume or abort it, since it is paused{why}"
    if state.phase(policy) == "awaiting_approval":
        return "a person to promote or abort it"
    if state.cleared:
        return f"{policy.controller} to raise the weight" if policy.controller else "its next look"
    if state.stage == NOT_STARTED:
        return "a worker to admit it"
    return "the router to take the weight" if state.since is None or state.router_error else None


def _lacking(policy: RolloutPolicy, state: RolloutState, now: float) -> Iterator[tuple[str, float]]:
    """Yields each thing that the stage lacks, with the seconds that it should take, which may be infinite."""
    evidence, age = state.evidence, now - (state.since or now)
    if not policy.on_probes_alone and (more := _conversations_needed(policy, state)):
        seen = evidence.candidate_conversations + evidence.waiting
        if evidence.candidate_without_label and (more == math.inf or not evidence.candidate.of):
            labelled = f"{evidence.candidate.of:,} of {evidence.candidate_conversations:,}"
            yield f"more labels or fewer failures, since it cannot pass on the {labelled} that are labelled", math.inf
        elif more == math.inf:
            yield "the candidate to do better, since at its present failure rate it cannot pass", math.inf
        elif not seen:
            yield f"about {plural(int(more), 'candidate conversation')}, of which none has been reported", math.inf
        else:
            more *= max(evidence.candidate_conversations, 1) / max(evidence.candidate.of, 1)
            yield f"about {plural(int(more), 'more candidate conversation')}", more * age / seen
    if policy.ladder[state.stage].tested:
        yield from ((f"this to clear: {lack}", math.inf) for lack in undecided_signals(policy, evidence))
    periods = {guard.name: guard.every for guard in policy.guards}
    for name, every in (periods | ({PROBES: policy.probes.every} if policy.probes else {})).items():
        if (missing := policy.promote_after - state.guards.get(name, Streak()).clean) > 0:
            yield f"{plural(missing, 'more clean reading')} of {name}", missing * every
    if (cooling := calm_since(policy, state) + policy.cooldown - now) > 0:
        yield f"the cooldown to end in {format_duration(math.ceil(cooling))}", cooling


def _conversations_needed(policy: RolloutPolicy, state: RolloutState) -> float:
    evidence, stage = state.evidence, policy.ladder[state.stage]
    windows = max(policy.promote_after - evidence.windows.clean, 0)
    for_windows = windows and windows * policy.window - evidence.candidate.of % policy.window
    if not stage.tested or evidence.safe >= 1 / policy.alpha:
        return for_windows
    a, b = (
        count.failed / count.of if count.of >= ENOUGH_TO_ESTIMATE else USUAL_FAILURES
        for count in (evidence.candidate, evidence.control)
    )
    if policy.labels == "all" and evidence.candidate_without_label:
        a += (1 - a) * evidence.candidate_without_label / evidence.candidate_conversations
    candidates, controls = comparison_size(stage.weight)
    variance = a * (1 - a) / candidates + b * (1 - b) / controls
    in_all = sequential.comparisons_needed(b - a, variance, policy.margin, policy.alpha)
    return max(for_windows, candidates * max(in_all - evidence.pairs, evidence.pairs // 10, 1))
