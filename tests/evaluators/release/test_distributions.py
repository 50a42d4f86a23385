"""Our own distributions give SciPy's figures."""

import itertools
import random

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from seatrial.evaluators.release import distributions
from seatrial.evaluators.release.statistics import RESAMPLES, power_of_pairs

CHANCES = [1e-12, 1e-6, 0.001, 0.00625, 0.0125, 0.025, 0.2, 0.49, 0.5, 0.8, 0.975, 0.9875, 1 - 1e-6]
SIZES = [1, 2, 3, 7, 30, 200, 5000, 100_000, 10_000_000]


@pytest.mark.parametrize("chance", [0, *CHANCES, 1])
def test_beta_quantiles_are_scipys(chance):
    for a, b in itertools.product(SIZES, SIZES):
        tolerance = 1e-10 if a + b < 10_000 else 1e-7
        expected = special.betaincinv(a, b, chance)
        assert distributions.beta_quantile(chance, a, b) == approx(expected, rel=tolerance, abs=1e-15), (a, b)


@pytest.mark.parametrize("chance", CHANCES)
def test_students_quantiles_are_scipys(chance):
    for freedom in [*range(1, 40), 200, 5000, 100_000]:
        expected = special.stdtrit(freedom, chance)
        assert distributions.student_quantile(chance, freedom) == approx(expected, rel=1e-7), freedom


def test_a_fair_coins_chances_are_scipys():
    for tosses in [*range(1, 30), 200]:
        for heads in range(tosses + 1):
            assert distributions.at_most_heads(heads, tosses) == approx(special.bdtr(heads, tosses, 0.5), rel=1e-11)


@pytest.mark.parametrize("digits", [0, 1, 12])
def test_mann_whitneys_p_values_are_scipys_with_ties_and_without(digits):
    draw = random.Random(digits)
    for m, n, shift in itertools.product([1, 2, 8, 9, 60], [3, 8, 9, 150], [-2, 0, 0.5, 9]):
        first = [round(draw.gauss(0, 1), digits) for _ in range(m)]
        second = [round(draw.gauss(shift, 1), digits) for _ in range(n)]
        if len({*first, *second}) > 1:
            expected = stats.mannwhitneyu(first, second).pvalue
            assert distributions.mann_whitney(first, second) == approx(expected, rel=1e-10, abs=0), (m, n, shift)


def test_samples_of_one_value_do_not_differ():
    assert distributions.mann_whitney([1, 1], [1, 1, 1]) == 1


@pytest.mark.parametrize(("margin", "flips"), [(0.05, 0.0), (0.05, 0.1), (0.02, 0.05), (0.3, 0.99)])
def test_the_power_of_pairs_is_the_one_that_scipy_gives(margin, flips):
    for n in [1, 5, 86, 87, 300, 900, 3000, 50_000]:
        gains, losses, _ = np.random.default_rng(0).multinomial(n, [flips / 2, flips / 2, 1 - flips], RESAMPLES).T
        gained = np.where(gains > 0, special.betaincinv(np.maximum(gains, 1), n - gains + 1, 0.0125), 0)
        lost = np.where(losses < n, special.betaincinv(losses + 1, np.maximum(n - losses, 1), 0.9875), 1)
        assert power_of_pairs(n, margin, flips, 0.05) == np.mean(gained - lost >= -margin), n


def test_a_quantile_below_the_smallest_float_is_zero():
    assert distributions.beta_quantile(1e-300, 0.5, 0.5) == approx(0, abs=1e-320)
