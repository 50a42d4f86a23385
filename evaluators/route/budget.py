"""Tells whether the live version is burning its error budget, on evidence that a few bad conversations cannot give."""

import math
from collections.abc import Callable

from ...common.formatting import format_duration
from ...evidence.outcomes import ConversationCounts
from ...scenarios.formats.production.release import Monitoring
from ...scenarios.formats.production.rollout import RolloutSettings
from ..feedback.drift import FAST_BURN, SHORT_WINDOW
from ..rollout.evidence import FailureCount

WINDOWS = (3600.0, 6 * 3600.0, 24 * 3600.0)
"""The longer ones are for traffic or labels that are too thin to show anything in an hour."""
BY_CHANCE = 1e-4
"""The most often that one window of a version which is right at the limit may look as if it were burning."""


def burning_budget(
    settings: RolloutSettings, monitor: Monitoring, counts_in: Callable[[float], ConversationCounts]
) -> str | None:
    """Says how the budget is burning, or returns None. `counts_in` gives the conversations of the last seconds."""
    limit = failure_limit(settings, monitor)
    for window in WINDOWS:
        long = _failure_counts(settings, counts_in(window))
        shown = [i for i, count in enumerate(long) if _is_shown_above(count, limit)]
        if not shown:
            continue
        short = _failure_counts(settings, counts_in(window * SHORT_WINDOW))
        for i in shown:
            is_still_going_on = short[i].failed >= limit * short[i].of
            if is_still_going_on:
                return f"it failed {long[i]} in the last {format_duration(window)}, and the limit is {limit:.1%}"
    return None


def failure_limit(settings: RolloutSettings, monitor: Monitoring) -> float:
    if monitor.objective is None:
        return settings.max_failure_rate
    return min(settings.max_failure_rate, FAST_BURN * (1 - monitor.objective))


def _failure_counts(settings: RolloutSettings, counts: ConversationCounts) -> list[FailureCount]:
    """Counts among all conversations, since many teams label only what went wrong.

    A random sample of labels gives a rate too. The rules see every trace, so their failures are no part of that.
    """
    among_all = FailureCount(counts.failed, counts.total)
    if settings.labels != "sampled":
        return [among_all]
    by_rules = counts.failed_by_rules
    return [among_all, FailureCount(counts.failed - by_rules, counts.labelled - by_rules)]


def _is_shown_above(count: FailureCount, limit: float) -> bool:
    """Chernoff's bound on the chance of so many failures at the limit."""
    if count.failed <= limit * count.of:
        return False
    if limit == 0:
        return True
    passed = count.of - count.failed
    surprise = count.failed * math.log(count.failed / (count.of * limit))
    if passed:
        surprise += passed * math.log(passed / (count.of * (1 - limit)))
    return math.exp(-surprise) <= BY_CHANCE
