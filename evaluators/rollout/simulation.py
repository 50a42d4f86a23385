"""What a policy does with candidates of known quality, and whether it can finish in time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from statistics import fmean, median

import numpy as np

from ...common.formatting import format_duration
from ...common.models import Frozen
from ...scenarios.formats.production.rollout import RolloutPolicy, Stage, per_second
from . import sequential
from .decision import decide
from .evidence import FailureCount, StageEvidence, measure
from .outlook import USUAL_FAILURES
from .state import RolloutState
from .tally import comparison_size

NO_TRAFFIC = 1e-6
LONG = 3 * 86400


class SimulationResult(Frozen):
    """How many simulated rollouts of one candidate ended in each way, as shares, and what they took."""

    rollouts: int
    promoted: float
    rolled_back: float
    """On evidence."""
    timed_out: float
    median_conversations: float
    median_seconds: float
    failures_exposed: float
    """The mean number of conversations that the candidate failed before the rollout ended."""


@dataclass
class Traffic:
    """Conversations at a steady rate, labelled at once, a window of the candidate's at a time."""

    rate: float
    control: float
    candidate: float
    random: np.random.Generator
    now: float = 0.0
    conversations: int = 0
    exposed: int = 0

    def windows(self, policy: RolloutPolicy, state: RolloutState, deadline: float) -> Iterator[StageEvidence]:
        """Yields the evidence after each window, and once more at the deadline, which cuts the last window off."""
        share, n, size = state.weight(policy) / 100, policy.window, comparison_size(state.weight(policy))
        evidence, differences = StageEvidence(), Counter[float]()
        unmatched = [np.empty(0, bool), np.empty(0, bool)]
        while True:
            controls = int(self.random.negative_binomial(n, share)) if 0 < share < 1 else 0 if share else n
            failed = [self.random.random(n) < self.candidate, self.random.random(controls) < self.control]
            window, beside = (FailureCount(int(np.count_nonzero(arm)), len(arm)) for arm in failed)
            unmatched = [np.concatenate(arm) for arm in zip(unmatched, failed, strict=True)]
            pairs = min(len(arm) // k for arm, k in zip(unmatched, size, strict=True))
            a, b = (arm[: pairs * k].reshape(pairs, k).sum(axis=1) / k for arm, k in zip(unmatched, size, strict=True))
            differences.update((b - a).tolist())
            unmatched = [arm[pairs * k :] for arm, k in zip(unmatched, size, strict=True)]
            arrived = n + controls if share else n
            in_time = min((deadline - self.now) * self.rate / arrived, 1)
            self.conversations += round(in_time * arrived)
            self.exposed += round(in_time * window.failed) if share else 0
            if in_time < 1:
                self.now = deadline
                yield evidence
                return
            self.now += arrived / self.rate
            evidence = StageEvidence(
                candidate=FailureCount(evidence.candidate.failed + window.failed, evidence.candidate.of + n),
                control=FailureCount(evidence.control.failed + beside.failed, evidence.control.of + controls),
                pairs=evidence.pairs + pairs,
                safe=sequential.safe(differences, policy.margin),
                harm=max(evidence.harm, sequential.harm(differences, policy.margin)),
                windows=evidence.windows.after(
                    measure(policy, window, beside if controls else state.earlier_control), self.now
                ),
            )
            yield evidence


def simulate(
    policy: RolloutPolicy, rate: float, control: float, candidate: float, rollouts: int, seed: int = 0
) -> SimulationResult:
    """Simulates rollouts, given the conversations a second and each arm's failure rate.

    Only failures decide: guards, probes, signals and budgets pass, approvals come at once, and a timeout ends it.
    """
    stages = tuple(stage.model_copy(update={"approval": False}) for stage in policy.stages)
    alone = {
        "stages": stages,
        "guards": (),
        "probes": None,
        "budgets": {},
        "signals": {},
        "on_timeout": "roll_back",
        "router": {"ofrep": {"flag": "f"}},
    }
    policy, random = RolloutPolicy.model_validate(policy.model_dump(by_alias=True) | alone), np.random.default_rng(seed)
    played = [(traffic := Traffic(rate, control, candidate, random), _play(policy, traffic)) for _ in range(rollouts)]
    return SimulationResult(
        rollouts=rollouts,
        promoted=fmean(end.ending == "promoted" for _, end in played),
        rolled_back=fmean(end.faulted for _, end in played),
        timed_out=fmean(end.ending != "promoted" and not end.faulted for _, end in played),
        median_conversations=median(each.conversations for each, _ in played),
        median_seconds=median(each.now for each, _ in played),
        failures_exposed=fmean(each.exposed for each, _ in played),
    )


def _play(policy: RolloutPolicy, traffic: Traffic) -> RolloutState:
    state = RolloutState(began=0, stage=0)
    while not state.ending:
        stage, began = state.stage, traffic.now
        state, deadline = replace(state, since=began), began + policy.inconclusive_timeout + NO_TRAFFIC
        for evidence in traffic.windows(policy, state, deadline):
            state = decide(policy, state, evidence, traffic.now, lambda: None)
            if state.ending or state.stage != stage:
                break
    return state


def traffic_needed(policy: RolloutPolicy) -> Iterator[str]:
    """Yields a line on the traffic that each stage needs, and warnings where it may not finish in time.

    Both arms are taken to fail 10%. The figure is the median, and warnings go by what nine rollouts in ten need.
    """
    rate = per_second(policy.expected_traffic) if policy.expected_traffic else None
    if not policy.on_probes_alone:
        for stage in policy.ladder:
            yield from _traffic_for_stage(policy, stage, rate)
        if rate and not policy.finish_within:
            total = sum(conversations_needed(policy, stage)[0] for stage in policy.ladder) / rate
            if total > LONG:
                yield f"that is {format_duration(total)} in all; with finish_within, check proposes stages that fit"
    if policy.cooldown > policy.inconclusive_timeout:
        yield "warning: the cooldown is longer than inconclusive_timeout, so no stage can finish"
    if policy.labels == "sampled" and not policy.on_probes_alone:
        yield "labels are a sample, so these figures and expected_traffic are of labelled conversations alone"
        if policy.label_deadline >= policy.inconclusive_timeout:
            yield "warning: label_deadline is no shorter than inconclusive_timeout, so no stage can finish in time"


def _traffic_for_stage(policy: RolloutPolicy, stage: Stage, rate: float | None) -> Iterator[str]:
    typical, most = conversations_needed(policy, stage)
    needs = f"the {stage} stage needs about {typical:,} conversations"
    if not rate:
        yield needs
        return
    yield f"{needs}, or {format_duration(seconds_for(policy, typical, rate))} at {policy.expected_traffic}"

    timeout = policy.inconclusive_timeout
    if most / rate <= timeout:
        return
    remedies = [f"an inconclusive_timeout of {format_duration(1.05 * most / rate)}"]
    weight = math.ceil(most * (stage.weight or 100) / rate / timeout)
    if weight <= 50:
        remedies.append(f"a weight of {weight}%")
    remedies += ["a wider margin", "guard_only"] if stage.tested else ["a smaller window"]
    chance = "cannot be expected to" if typical / rate > timeout else "may not"
    yield (
        f"warning: the {stage} stage {chance} finish within {format_duration(timeout)}; "
        f"it would with {', or '.join(remedies)}"
    )


def seconds_for(policy: RolloutPolicy, conversations: int, rate: float) -> float:
    """Returns how long a stage lasts that needs so many conversations, with its waits for labels and readings."""
    wait = max(policy.label_deadline if policy.labels == "sampled" else 0, policy.conversation_timeout)
    readings = [policy.promote_after * guard.every for guard in policy.guards]
    return max(conversations / rate + wait, policy.cooldown, *readings)


def conversations_needed(policy: RolloutPolicy, stage: Stage) -> tuple[int, int]:
    """Returns what half of all equal candidates need at this stage, and what nine in ten do."""
    typical, most = _comparisons_needed(stage, policy.margin, policy.alpha)
    return _conversations(policy, stage, typical), _conversations(policy, stage, most)


def _conversations(policy: RolloutPolicy, stage: Stage, pairs: int) -> int:
    share = stage.weight / 100 or 1
    for_windows = policy.window * policy.promote_after / share
    return round(max(for_windows, pairs * sum(comparison_size(stage.weight))))


@cache
def _comparisons_needed(stage: Stage, margin: float, alpha: float) -> tuple[int, int]:
    random, size = np.random.default_rng(0), comparison_size(stage.weight)
    chances = defaultdict[float, float](float)
    for failed in product(*(range(k + 1) for k in size)):
        chances[failed[1] / size[1] - failed[0] / size[0]] += math.prod(map(_chance_of_failures, failed, size))
    step, needed = max(round(0.025 / margin**2), 1), []
    for _ in range(200):
        differences = Counter[float]()
        while stage.tested and sequential.safe(differences, margin) < 1 / alpha and differences.total() < 2000 * step:
            drawn = random.multinomial(step, list(chances.values())).tolist()
            differences.update({difference: n for difference, n in zip(chances, drawn, strict=True) if n})
        needed.append(differences.total())
    return sorted(needed)[100], sorted(needed)[180]


def _chance_of_failures(failed: int, of: int) -> float:
    return math.comb(of, failed) * USUAL_FAILURES**failed * (1 - USUAL_FAILURES) ** (of - failed)
