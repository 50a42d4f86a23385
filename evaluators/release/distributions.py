"""The few distributions that the statistics need. SciPy is too large to install for them, so tests compare them."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist

MOST_STEPS = 1200
"""This many halvings reach the smallest float. Newton's method usually ends within five steps."""
MOST_FOR_AN_EXACT_TEST = 8


def beta_quantile(chance: float, a: float, b: float) -> float:
    """Returns the value below which a beta distribution lies with this chance."""
    if chance > 0.5:
        return 1 - beta_quantile(1 - chance, b, a)
    if chance <= 0:
        return 0.0
    mean = a / (a + b)
    x = mean + NormalDist().inv_cdf(chance) * math.sqrt(mean * (1 - mean) / (a + b + 1))
    low, high = 0.0, 1.0
    for _ in range(MOST_STEPS):
        if not low < x < high:
            x = (low + high) / 2
        if x in (low, high):
            return x
        log_below = _log_beta_below(x, a, b)
        miss = math.log(chance) - log_below
        if miss > 0:
            low = x
        else:
            high = x
        # This is Newton's method on the logarithms of both, where the tail is nearly a straight line.
        slope = math.exp(_log_beta_factor(x, a, b) - log_below) / (1 - x)
        if slope > 0:
            x *= math.exp(min(miss / slope, 700))
            # A step squares the miss, so this one has left only rounding.
            if abs(miss) < 1e-7:
                return x
    raise ArithmeticError(f"found no quantile at {chance} of the beta distribution with {a} and {b}")


def _log_beta_below(x: float, a: float, b: float) -> float:
    """Returns the logarithm of the chance that a beta distribution lies below x."""
    factor = _log_beta_factor(x, a, b)
    if x < (a + 1) / (a + b + 2):
        return factor + math.log(_beta_fraction(x, a, b) / a)
    return math.log1p(-math.exp(factor) * _beta_fraction(1 - x, b, a) / b)


def _log_beta_factor(x: float, a: float, b: float) -> float:
    """Returns the logarithm of x^a (1 - x)^b / B(a, b)."""
    return a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)


def _beta_fraction(x: float, a: float, b: float) -> float:
    """Evaluates the continued fraction of the incomplete beta function, by Lentz's method."""
    above, below = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value, change, m = below, math.inf, 0
    while abs(change - 1) > 1e-15:
        m += 1
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            above = 1 + term / above
            below = 1 / (1 + term * below)
            change = above * below
            value *= change
    return value


def student_quantile(chance: float, freedom: int) -> float:
    """Returns the value below which Student's t lies with this chance."""
    if chance > 0.5:
        return -student_quantile(1 - chance, freedom)
    x = beta_quantile(2 * chance, freedom / 2, 0.5)
    if x == 0:
        return -math.inf
    return -math.sqrt(freedom * (1 - x) / x)


def at_most_heads(heads: int, tosses: int) -> float:
    """Returns the exact chance that a fair coin shows no more than so many heads."""
    ways = total = 1
    for k in range(heads):
        ways = ways * (tosses - k) // (k + 1)
        total += ways
    return total / (1 << tosses)


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> float:
    """Returns the two-sided p-value. It is exact where a sample is small and no values are tied."""
    m, n = len(first), len(second)
    counts = Counter([*first, *second])
    if len(counts) == 1:
        return 1.0
    ranks, passed = {}, 0
    for value, count in sorted(counts.items()):
        ranks[value] = passed + (count + 1) / 2
        passed += count
    wins = sum(ranks[value] for value in first) - m * (m + 1) / 2
    u = min(wins, m * n - wins)
    ties = sum(count**3 - count for count in counts.values())
    if not ties and min(m, n) <= MOST_FOR_AN_EXACT_TEST:
        return min(1.0, 2 * _orderings_up_to(int(u), m, n) / math.comb(m + n, m))
    variance = m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1)))
    z = (m * n / 2 - u - 0.5) / math.sqrt(variance)
    return min(1.0, math.erfc(z / math.sqrt(2)))


def _orderings_up_to(u: int, m: int, n: int) -> int:
    """Counts the orderings of two samples whose U is at most `u`, from the Gaussian binomial's coefficients."""
    smaller, larger = sorted((m, n))
    ways = [1] + [0] * u
    for i in range(1, smaller + 1):
        for k in range(u, larger + i - 1, -1):
            ways[k] -= ways[k - larger - i]
        for k in range(i, u + 1):
            ways[k] += ways[k - i]
    return sum(ways)
