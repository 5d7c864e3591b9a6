"""Student's t distribution, for any positive number of degrees of freedom."""

import math
from functools import lru_cache
from statistics import NormalDist

_AS_NORMAL = 1e6  # degrees of freedom


def two_tails(t: float, freedom: float) -> float:
    """The probability of a value at least as far from 0 as `t`."""
    if freedom >= _AS_NORMAL or not 0 < t * t < math.inf:
        return math.erfc(abs(t) / math.sqrt(2))
    a, b, x, rest = freedom / 2, 0.5, freedom / (freedom + t * t), t * t / (freedom + t * t)
    if x < (a + 1) / (a + b + 2):
        return _incomplete_beta(a, b, x, rest)
    return 1 - _incomplete_beta(b, a, rest, x)


@lru_cache
def reach(level: float, freedom: float = math.inf) -> float:
    """How far from 0 the middle `level` of the distribution ends."""
    t = -NormalDist().inv_cdf((1 - level) / 2)
    if freedom >= _AS_NORMAL:
        return t
    peak = math.exp(_log_beta(freedom / 2, 0.5)) * math.sqrt(freedom)
    for _ in range(200):  # The tails are convex, so Newton's method rises to the answer.
        density = (1 + t * t / freedom) ** (-(freedom + 1) / 2) / peak
        t += (step := (two_tails(t, freedom) - (1 - level)) / (2 * density))
        if step <= 1e-7 * t:
            break
    return t


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """The regularised one, by its continued fraction and Lentz's method. `rest` is 1 - x."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    fraction = d
    for m in range(1, 5000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in even, odd:
            c, d = 1 + term / c, 1 / (1 + term * d)
            fraction *= c * d
        if abs(c * d - 1) < 1e-13:
            break
    return math.exp(a * math.log(x) + b * math.log(rest) - _log_beta(a, b)) * fraction / a
