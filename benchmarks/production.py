"""How often the comparisons within tenants and on signals stop an equal candidate, and a planted regression."""

import os
from statistics import fmean

from measure import report

from kit.decisions import policy
from kit.production import Version, roll_out

ROLLOUTS = int(os.environ.get("ROLLOUTS", 400))
USUAL = Version()


def groups_and_signals():
    def played(candidate, control=USUAL, **keys):
        return [roll_out(policy(**keys), candidate, control, seed) for seed in range(ROLLOUTS)]

    equal = played(Version())
    stopped = fmean(bool(end.evidence.worse_groups) or end.over_budget for end in equal)
    report("An equal candidate is stopped by a group or a signal", "50 tenants, 5 tasks", stopped, at_most=0.05)
    report("An equal candidate is promoted", "share", fmean(end.ending == "promoted" for end in equal), at_least=0.95)

    named = fmean("'t25'" in end.reason for end in played(Version(broken_for="t25")))
    report("A tenant with 2% of the traffic that always fails is named", "share", named, at_least=0.95)
    waits = fmean(end.over_budget for end in played(Version(gives_up=0.55)))
    report("A candidate that gives up on 55% waits for a person", "share", waits, at_least=0.95)
    scarce = played(Version(more_failures=0.5, labelled=0.1), Version(labelled=0.1))
    report("One that fails 60% is rolled back", "one label in ten", fmean(end.faulted for end in scarce), at_least=0.95)
