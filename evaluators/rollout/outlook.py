"""Says what a rollout waits for, about how long that will take and when it times out."""

import math
from collections.abc import Iterator, Sequence

from ...common.formatting import clock_time, format_duration, plural, timestamp
from ...common.models import Frozen
from ...scenarios.formats.production.rollout import RolloutPolicy
from . import sequential
from .decision import GATE_BLOCKS, PROBES, blockers, calm_since, undecided_signals
from .evidence import StageEvidence, Streak
from .state import NOT_STARTED, RolloutState
from .tally import comparison_size

ENOUGH_TO_ESTIMATE = 30
"""Below this many conversations, an arm's failure rate says too little, and the usual one is assumed."""
USUAL_FAILURES = 0.1
SHORTEST_SILENCE, SILENT_GAPS = 60.0, 20
"""Traffic has stopped when nothing has come for this many seconds, and for this many of its usual gaps."""


class Outlook(Frozen):
    """What an open rollout needs before it moves on."""

    summary: str
    """All of it, in whole sentences."""
    seconds_left: float | None = None
    """An estimate from the traffic so far. It is None where no estimate can be made."""
    times_out_at: str | None = None
    blocker: str | None = None
    """What holds it, however much traffic comes."""
    last_outcome_at: str | None = None


def outlook(
    policy: RolloutPolicy,
    state: RolloutState,
    now: float,
    last_outcome: float | None = None,
    known_blockers: Sequence[str] = (),
) -> Outlook | None:
    """`known_blockers` are those that the state does not show, such as a P0 that has just been opened."""
    if state.ending:
        return None
    blocker = "; and ".join(_blockers(policy, state, known_blockers)) or None
    waits_for = _awaited_action(policy, state)
    lacking = {waits_for: math.inf} if waits_for else dict(_lacking(policy, state, now, last_outcome))
    seconds = math.inf if blocker else max(lacking.values(), default=math.inf)
    deadline = None if state.since is None or state.cleared else state.since + policy.inconclusive_timeout

    sentences = [_what_it_waits_for(blocker, ", and for ".join(lacking))]
    if seconds < math.inf:
        sentences.append(f"That should take about {_rounded_up(seconds)}.")
    if not state.cleared and _missing_labels(state.evidence, now) not in lacking:
        sentences.extend(_notes_on_waiting_conversations(state.evidence, now))
    if last_outcome is not None:
        sentences.append(f"The last outcome came {_rounded_up(now - last_outcome)} ago.")
    if deadline is not None:
        sentences.append(_timeout(policy, deadline, now))
    return Outlook(
        summary=" ".join(sentences),
        seconds_left=seconds if seconds < math.inf else None,
        times_out_at=None if deadline is None else timestamp(deadline),
        blocker=blocker,
        last_outcome_at=None if last_outcome is None else timestamp(last_outcome),
    )


def _rounded_up(seconds: float) -> str:
    return format_duration(max(math.ceil(seconds), 0))


def _blockers(policy: RolloutPolicy, state: RolloutState, known: Sequence[str]) -> Iterator[str]:
    yield from known
    if state.reason.startswith(GATE_BLOCKS) and not any(each.startswith(GATE_BLOCKS) for each in known):
        yield state.reason
    if state.since is not None and not state.cleared:
        yield from blockers(policy, state)


def _timeout(policy: RolloutPolicy, at: float, now: float) -> str:
    if at <= now:
        return f"It timed out at {clock_time(at)}."
    then = "rolls back" if policy.on_timeout == "roll_back" else "holds and alerts"
    return f"It times out in {_rounded_up(at - now)}, at {clock_time(at)}, and then {then}."


def _missing_labels(evidence: StageEvidence, now: float) -> str:
    return (
        f"the missing label of {plural(evidence.unlabelled, 'conversation')}, which keeps {evidence.waiting:,} from "
        f"counting (the oldest is waited for {_rounded_up((evidence.held_until or now) - now)} more)"
    )


def _what_it_waits_for(blocker: str | None, needs: str) -> str:
    if blocker and needs:
        return f"It is held, since {blocker}. It also waits for {needs}."
    if blocker:
        return f"It is held, since {blocker}."
    return f"It waits for {needs or 'its next look'}."


def _notes_on_waiting_conversations(evidence: StageEvidence, now: float) -> Iterator[str]:
    if evidence.unlabelled and evidence.held_until:
        missing = plural(evidence.unlabelled, "conversation")
        yield f"A label is missing for {missing}, which keeps {evidence.waiting:,} from counting."
        yield f"The oldest is waited for {_rounded_up(evidence.held_until - now)} more."


def _awaited_action(policy: RolloutPolicy, state: RolloutState) -> str | None:
    if state.router_error:
        return "the router to take the weight"
    if state.paused:
        why = f" ({state.pause_reason})" if state.pause_reason else ""
        return f"a person to resume or abort it, since it is paused{why}"
    if state.phase(policy) == "awaiting_approval":
        return "a person to promote or abort it"
    if state.cleared:
        return f"{policy.controller} to raise the weight" if policy.controller else "its next look"
    if state.stage == NOT_STARTED:
        return "a worker to admit it"
    return "the router to take the weight" if state.since is None else None


def _lacking(
    policy: RolloutPolicy, state: RolloutState, now: float, last_outcome: float | None
) -> Iterator[tuple[str, float]]:
    """Yields each thing that the stage lacks, with the seconds that it should take, which may be infinite."""
    evidence = state.evidence
    if not policy.on_probes_alone:
        yield from _lacking_traffic(policy, state, now, last_outcome)
    if policy.ladder[state.stage].tested:
        yield from ((f"this to clear: {lack}", math.inf) for lack in undecided_signals(policy, evidence))
    periods = {guard.name: guard.every for guard in policy.guards}
    for name, every in (periods | ({PROBES: policy.probes.every} if policy.probes else {})).items():
        streak = state.guards.get(name, Streak())
        missing = policy.promote_after - streak.clean
        if missing > 0:
            seconds = math.inf if streak.last == "breach" else missing * every
            yield f"{plural(missing, 'more clean reading')} of {name}", seconds
    if (cooling := calm_since(policy, state) + policy.cooldown - now) > 0:
        yield f"the cooldown to end in {_rounded_up(cooling)}", cooling


def _lacking_traffic(
    policy: RolloutPolicy, state: RolloutState, now: float, last_outcome: float | None
) -> Iterator[tuple[str, float]]:
    evidence = state.evidence
    needed = _conversations_needed(policy, state)
    if not needed:
        return
    if evidence.candidate_without_label and (needed == math.inf or not evidence.candidate.of):
        labelled = f"{evidence.candidate.of:,} of {evidence.candidate_conversations:,}"
        yield f"more labels or fewer failures, since it cannot pass on the {labelled} that are labelled", math.inf
        return
    if needed == math.inf:
        yield "the candidate to do better, since at its present failure rate it cannot pass", math.inf
        return
    if not evidence.candidate_conversations and not evidence.waiting:
        yield f"about {plural(int(needed), 'candidate conversation')}, of which none has been reported", math.inf
        return

    # Those that wait are of both arms, and have come already. The shadow stage runs each request on both.
    waiting = evidence.waiting * (state.weight(policy) or 50) / 100
    for_each_label = max(evidence.candidate_conversations, 1) / max(evidence.candidate.of, 1)
    more = math.ceil(needed * for_each_label - waiting)
    if evidence.unlabelled and (more <= 0 or _is_a_label_overdue(policy, evidence)):
        yield _missing_labels(evidence, now), math.inf
    elif more <= 0:
        yield f"{plural(evidence.waiting, 'conversation')} to go quiet", policy.conversation_timeout
    if more > 0:
        yield _wait_for_conversations(
            policy, state, more, evidence.candidate_conversations + waiting, now, last_outcome
        )


def _wait_for_conversations(
    policy: RolloutPolicy, state: RolloutState, more: int, seen: float, now: float, last_outcome: float | None
) -> tuple[str, float]:
    """Describes a wait for `more` conversations, and returns how long it takes at the pace of the `seen` ones."""
    wanted = f"about {plural(more, 'more candidate conversation')}"
    began = state.since or now
    if _has_traffic_stopped(began, seen, last_outcome or now, now):
        return f"{wanted}, but its traffic has stopped", math.inf
    until_they_count = max(policy.conversation_timeout, policy.label_deadline if policy.labels == "sampled" else 0)
    return wanted, more * (now - began) / seen + until_they_count


def _has_traffic_stopped(since: float, seen: float, last_outcome: float, now: float) -> bool:
    usual_gap = (last_outcome - since) / seen
    return now - last_outcome > max(SHORTEST_SILENCE, SILENT_GAPS * usual_gap)


def _is_a_label_overdue(policy: RolloutPolicy, evidence: StageEvidence) -> bool:
    """Some conversations are always under way. One is overdue when most of those behind it have their labels."""
    return policy.labels == "all" and evidence.unlabelled < evidence.waiting / 2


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
