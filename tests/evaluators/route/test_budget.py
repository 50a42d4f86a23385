"""When an error budget counts as burning."""

import random

import pytest

from seatrial.evaluators.route.budget import burning_budget
from seatrial.evidence.outcomes import ConversationCounts
from seatrial.scenarios.formats.production.release import Monitoring, ReleaseRollout


def burns(counts_in, objective=None, **keys):
    settings = ReleaseRollout(stages=[100], router={"ofrep": {"flag": "agent"}}, **keys)
    return burning_budget(settings, Monitoring(objective=objective), counts_in) is not None


def steady(total, failed, labelled=None, by_rules=0):
    return lambda seconds: ConversationCounts(total, failed, total if labelled is None else labelled, by_rules, 0)


@pytest.mark.parametrize(
    ("counts", "keys", "burning"),
    [
        (steady(0, 0), {}, False),
        (steady(7, 7), {}, False),
        (steady(8, 8), {}, True),
        (steady(10_000, 2_000), {}, False),
        (steady(10_000, 2_000), {"objective": 0.99}, True),
        (steady(10_000, 4_000), {"objective": 0.5}, True),
        # Only the complaints are labelled.
        (steady(1_000, 50, labelled=50), {}, False),
        (steady(1_000, 60, labelled=100), {"labels": "sampled"}, True),
        (steady(1_000, 105, labelled=190, by_rules=100), {"labels": "sampled"}, False),
    ],
)
def test_it_burns_only_where_the_rate_is_shown_to_be_above_the_limit(counts, keys, burning):
    assert burns(counts, **keys) == burning


def test_an_incident_that_is_over_does_not_burn():
    def counts_in(seconds):
        failed = 500 if seconds >= 3600 else 0
        return ConversationCounts(total := round(seconds / 6), failed, total, 0, 0)

    assert not burns(counts_in)


@pytest.mark.parametrize(("rate", "fewest", "most"), [(0.1, 0, 0), (0.25, 0, 1), (0.6, 50, 50)])
def test_a_day_of_500_conversations_looked_at_after_each(rate, fewest, most):
    def is_undone(seed):
        chance, failures = random.Random(seed), [0]

        def counts_in(seconds):
            total = min(round(seconds * 500 / 86400), len(failures) - 1)
            return ConversationCounts(total, failures[-1] - failures[-1 - total], total, 0, 0)

        for _ in range(500):
            failures.append(failures[-1] + (chance.random() < rate))
            if burning_budget(settings, monitor, counts_in):
                return True
        return False

    settings, monitor = ReleaseRollout(stages=[100], router={"ofrep": {"flag": "agent"}}), Monitoring()
    assert fewest <= sum(map(is_undone, range(50))) <= most
