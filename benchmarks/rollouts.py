"""A rollout's speed and cost, and its error rates beside two simpler rules."""

import asyncio
import json
import math
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from measure import fresh_project, report

from kit import rollouts
from kit.project import ROOT, until
from kit.service import QUICK, Served, traffic
from seatrial.activities.rollout.stages import EvidenceReader
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.rollout.files import load_unresolved
from seatrial.api.temporal.connection import connected
from seatrial.common.inputs.validation import load
from seatrial.evaluators.rollout.evidence import FailureCount
from seatrial.evaluators.rollout.sequential import STAKES
from seatrial.evaluators.rollout.simulation import simulate
from seatrial.evaluators.rollout.tally import StageTally
from seatrial.evidence.outcomes import Conversation
from seatrial.scenarios.formats.production.rollout import RolloutPolicy

ROLLOUTS, CONTROL, HOUR = 2000, 0.1, 3600
BILLED = ("activity_task_scheduled", "timer_started", "workflow_execution_signaled", "workflow_properties_modified")
CONTROL_RATES = {
    "steady at 10%": lambda clock: CONTROL,
    "rising from 2% to 30%": lambda clock: 0.02 + 0.28 * min(clock / 40_000, 1),
    "falling from 30% to 2%": lambda clock: 0.3 - 0.28 * min(clock / 40_000, 1),
    "swinging between 2% and 30%": lambda clock: 0.16 + 0.14 * math.sin(clock / 500),
}


def intake():
    with fresh_project() as project:
        served = Served(project)
        served.start(cooldown="1h")
        batches = [traffic(25, 500) for _ in range(200)]
        began = time.perf_counter()
        for batch in batches:
            served.send(batch)
        report(
            "Outcomes stored a second",
            "100,000 in batches of 500",
            100_000 / (time.perf_counter() - began),
            at_least=2000,
        )
        began = time.perf_counter()
        served.send([{"id": "bad", "arm": "candidate", "success": False, "safety_violation": True}])
        flags = project.path / "flags.json"
        until(lambda: json.loads(flags.read_text())["flags"]["agent"]["targeting"]["fractional"][0][1] == 0)
        report("From a safety violation to weight 0, s", "straight after those", time.perf_counter() - began, at_most=2)


def idle(seconds=300):
    """Counts what Temporal Cloud bills. A look is over before its first heartbeat is due."""

    async def actions(store):
        async with connected(store) as client:
            history = await client.get_workflow_handle(StoredRollout.get(store, "r").workflow_id).fetch_history()
        kinds = Counter(event.WhichOneof("attributes").removesuffix("_event_attributes") for event in history.events)
        return sum(kinds[kind] for kind in BILLED)

    with fresh_project() as project:
        served = Served(project)
        served.start()
        served.reaches(weight=25)
        time.sleep(10)
        before = asyncio.run(actions(project.store))
        time.sleep(seconds)
        made = asyncio.run(actions(project.store)) - before
        report("Temporal actions a day, idle", f"{made} in {seconds} s", made * 24 * HOUR / seconds, at_most=10_000)


def looks():
    """Times a look at 500 new outcomes, early in a stage and late in it."""
    with fresh_project() as project:
        rollout, reader, seconds = rollouts.start(project, cooldown="1h"), EvidenceReader(), []
        for _ in range(200):
            rollouts.send(rollout, traffic(25, 500))
            began = time.perf_counter()
            rollouts.look(rollout, reader)
            seconds.append(time.perf_counter() - began)
        early, late = statistics.median(seconds[10:30]), statistics.median(seconds[-20:])
        figures = f"{early * 1000:.0f} ms to {late * 1000:.0f} ms"
        report("A look, from 10,000 to 100,000 outcomes", figures, late / early, at_most=2)


def conversations_to_pass(policy, random, control_rate, worse_by, most=2000):
    """Plays a 5% stage through the real tally, looking after each candidate conversation. It may never pass."""
    tally, candidates, clock = StageTally(policy, 5, FailureCount()), 0, 0
    while candidates < most:
        for arm in ["control"] * (random.geometric(0.05) - 1) + ["candidate"]:
            clock += 1
            failed = random.random() < control_rate(clock) + (worse_by if arm == "candidate" else 0)
            tally.add(Conversation(arm, clock, clock, clock, failed, unlabelled=False))
        candidates += 1
        if tally.evidence().safe >= 1 / policy.alpha:
            return candidates
    return math.inf


def play_stages(control, worse_by, stages, seed):
    policy, random = RolloutPolicy.model_validate(QUICK | {"window": 50}), np.random.default_rng(seed)
    return [conversations_to_pass(policy, random, CONTROL_RATES[control], worse_by) for _ in range(stages)]


def stage():
    """A stage at the margin is 40,000 conversations long, so the cases are spread over the cores."""
    margin = RolloutPolicy.model_validate(QUICK).margin
    with ProcessPoolExecutor() as pool:
        equal = pool.submit(play_stages, "steady at 10%", 0, 1000, 0)
        worse = {name: pool.submit(play_stages, name, margin, 500, seed) for seed, name in enumerate(CONTROL_RATES, 1)}
        needed = statistics.median(equal.result())
        report("Median candidate conversations, equal arms", "both fail 10%", needed, at_most=330)
        for name, stages in worse.items():
            passed = np.mean(np.isfinite(stages.result()))
            report("Share of candidates at the margin that pass", f"the control is {name}", passed, at_most=0.05)


def passes_at_the_margin(random, control_rate, stages):
    """Restates the default 5% stage on arrays. The stages share one order of arrival, and differ in their labels."""
    candidates, controls, compared, beside, clock = [], [], [], [], 0
    for gap in random.geometric(0.05, 2000):
        for arm in [controls] * (gap - 1) + [candidates]:
            arm.append(control_rate(clock := clock + 1))
            if candidates and len(controls) >= 19:
                compared.append(candidates.pop() + 0.05)
                beside.append(controls[-19:])
                del controls[-19:]
    control_failed, candidate_failed = (
        random.random((stages, *rates.shape), np.float32) < rates
        for rates in (np.float32(beside), np.float32(compared))
    )
    differences = control_failed.mean(axis=2, dtype=np.float32) - candidate_failed
    logs = np.log1p(np.float32(STAKES)[:, None, None] * (differences + 0.05) / 0.95)
    return np.exp(logs.cumsum(axis=2)).mean(axis=0).max(axis=1) >= 20


def at_the_margin():
    """The 500 stages of `stage` cannot tell 4% from 5%, and the real tally is too slow for 20,000."""
    random = np.random.default_rng(0)
    for name, rate in CONTROL_RATES.items():
        passed = np.mean([passes_at_the_margin(random, rate, 200) for _ in range(100)])
        report("Share of 20,000 at the margin that pass", f"the control is {name}", passed, at_most=0.05)


def simple_rule(policy, candidate, random, rule):
    """The same stages, windows, cooldown and timeout, with another rule. Returns (promoted, failures exposed)."""
    exposed = 0
    for stage in policy.ladder:
        controls = round(policy.window * (100 - stage.weight) / stage.weight)
        windows, failed_controls, seconds = [], 0, 0
        while True:
            windows.append(random.binomial(policy.window, candidate))
            failed_controls += random.binomial(controls, CONTROL)
            exposed, seconds = exposed + windows[-1], seconds + (policy.window + controls) * HOUR / 10_000
            verdict = (rule if controls else threshold)(policy, windows, failed_controls, controls * len(windows))
            if verdict is False or seconds > policy.inconclusive_timeout:
                return False, exposed
            if verdict and seconds >= policy.cooldown:
                break
    return True, exposed


def threshold(policy, windows, *_):
    breaches = [failed / policy.window > policy.max_failure_rate for failed in windows[-policy.promote_after :]]
    if breaches[-policy.roll_back_after :] == [True] * policy.roll_back_after:
        return False
    return breaches == [False] * policy.promote_after or None


def z_test(policy, windows, failed_controls, controls):
    """Non-inferiority at the policy's margin, one-sided at 5%, after every window."""
    n = policy.window * len(windows)
    a, b = sum(windows) / n, failed_controls / controls
    z = (a - b - policy.margin) / (math.sqrt(a * (1 - a) / n + b * (1 - b) / controls) or 1)
    return False if z > 1.645 else z < -1.645 or None


def policies():
    example, random = load_unresolved(ROOT / "examples/rollout.yaml")[0], np.random.default_rng(0)
    thin = load(RolloutPolicy, ROOT / "examples/rollout-low-traffic.yaml")
    for candidate in (0.1, 0.15, 0.3):
        cells = []
        for policy, rate in ((example, 10_000 / HOUR), (thin, 3000 / 24 / HOUR)):
            ours = simulate(policy, rate, CONTROL, candidate, ROLLOUTS)
            cells.append(f"{ours.promoted:.1%}, {ours.failures_exposed:,.0f} in {ours.median_seconds / HOUR:.1f} h")
        for rule in (threshold, z_test):
            promoted, exposed = np.mean(
                [simple_rule(example, candidate, random, rule) for _ in range(ROLLOUTS)], axis=0
            )
            cells.insert(-1, f"{promoted:.1%}, {exposed:,.0f}")
        print(f"| {candidate:.0%} | {' | '.join(cells)} |", flush=True)
