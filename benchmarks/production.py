"""How often the comparisons within tenants and on signals stop an equal candidate, and a planted regression."""

import os
import random
from dataclasses import replace
from statistics import fmean, quantiles

from measure import report

from kit.decisions import policy
from kit.production import TENANTS, USUAL, Version, roll_out
from seatrial.evaluators.rollout.groups import GroupTally
from seatrial.evidence.outcomes import Conversation

ROLLOUTS = int(os.environ.get("ROLLOUTS", 250))
"""For the equal candidate. Every other case has a fifth as many."""
GROUPS = 500


def played(candidate, control=USUAL, rollouts=ROLLOUTS // 5, **keys):
    return [roll_out(policy(**keys), candidate, control, seed) for seed in range(rollouts)]


def share(what, ends, holds, **target):
    hits = [bool(holds(end)) for end in ends]
    figures = f"{sum(hits)} of {len(hits)}"
    if target:
        report(what, figures, fmean(hits), **target)
    else:
        print(f"| {what} | {figures} | {fmean(hits):.3g} | none set | |", flush=True)


def is_promoted(end):
    return end.ending == "promoted"


def is_stopped_by_a_group_or_a_signal(end):
    return end.evidence.worse_groups or end.over_budget


def equal_candidates():
    equal = played(USUAL, rollouts=ROLLOUTS)
    share("Equal: stopped by a group or a signal", equal, is_stopped_by_a_group_or_a_signal, at_most=0.05)
    share("Equal: promoted", equal, is_promoted, at_least=0.95)
    scarce = Version(labelled=0.1)
    sampled = played(scarce, scarce, stages=[50], labels="sampled")
    share("Equal, one label in ten, stages [50]: promoted", sampled, is_promoted, at_least=0.95)


def broken_tenants():
    def is_named(end):
        return "'t25'" in end.reason

    broken, reliable = Version(broken_for="t25"), Version(usual_failures=0.1)
    share("A 2% tenant always fails: named", played(broken), is_named, at_least=0.95)
    share("The same, stages [50]", played(broken, stages=[50]), is_named)
    share("The same, the control fails 1%", played(replace(reliable, broken_for="t25"), reliable), is_named)


def other_regressions():
    def waits(end):
        return end.over_budget

    share("Gives up on 55%, and 60% write: waits for a person", played(Version(gives_up=0.55)), waits, at_least=0.95)
    share("The same, 20% write", played(Version(gives_up=0.55, writes=0.2), Version(writes=0.2)), waits)
    scarce = played(Version(more_failures=0.5, labelled=0.1), Version(labelled=0.1))
    share("Fails 60%, one label in ten: rolled back", scarce, lambda end: end.faulted, at_least=0.95)


def conversations_to_name(weight, control_fails, chance):
    """Counts the candidate's conversations until a tenant is named, which always fails and is the 26th to turn up."""
    groups, candidates = GroupTally(policy()), 0
    for tenant in TENANTS[:25]:
        groups.add(Conversation("control", 0, 0, 0, False, False, tenant=tenant))
    while not groups.worse:
        is_candidate = 100 * chance.random() < weight
        candidates += is_candidate
        arm, failed = ("candidate", True) if is_candidate else ("control", chance.random() < control_fails)
        groups.add(Conversation(arm, 0, 0, 0, failed, False, tenant="broken"))
    return candidates


def time_to_name_a_tenant():
    chance = random.Random(0)
    for control_fails in (0, 0.1):
        cells = []
        for weight in (5, 25, 50):
            deciles = quantiles([conversations_to_name(weight, control_fails, chance) for _ in range(GROUPS)], n=10)
            cells.append(f"{deciles[4]:.0f} ({deciles[8]:.0f}) at {weight}%")
        print(f"| The control fails {control_fails:.0%} | {' | '.join(cells)} |", flush=True)


def groups_and_signals():
    time_to_name_a_tenant()
    broken_tenants()
    other_regressions()
    equal_candidates()
