"""exp and log as plain arithmetic, within a few units in the last place.

A loop over them runs on vectors, where the C library's take one number at a time. They also give
the same bits on every machine, so that logits tie across shards.
"""

import math

import numpy as np

from classtally.kernels import Array, kernel

_LN2 = math.log(2)
# ln 2 in two parts; the first is short, so that its whole multiples are exact.
_LN2_HEAD = float(np.float32(_LN2))
_LN2_TAIL = (_LN2 - _LN2_HEAD) + 2.3190468138462996e-17
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_UNDERFLOW = -708.0

# Highest power first: the series of exp(r), and of 2 * atanh(s) / s in s**2.
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(21, 0, -2))


@kernel
def exp(x: float) -> float:
    """For x <= 0. Results below 1e-307 are 0."""
    bounded = max(x, _UNDERFLOW)
    twos = np.floor(bounded * (1 / _LN2) + 0.5)
    rest = (bounded - twos * _LN2_HEAD) - twos * _LN2_TAIL
    power = np.int64(np.int64(np.int32(twos) + 1023) << 52).view(np.float64)
    return float(_polynomial(_EXP_SERIES, rest) * power if x >= _UNDERFLOW else 0.0)


@kernel
def exponentiate(values: Array) -> None:
    for i in range(values.size):
        values[i] = exp(values[i])


@kernel
def log(x: float) -> float:
    """For finite x above 1e-307."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    s = (near_one - 1) / (near_one + 1)
    return float(np.int32(twos) * _LN2 + s * _polynomial(_LOG_SERIES, s * s))


@kernel
def log1p(x: float) -> float:
    """For x >= 0. The second term makes up for the rounding of 1 + x."""
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@kernel
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for i in range(len(coefficients)):
        total = total * x + coefficients[i]
    return total
