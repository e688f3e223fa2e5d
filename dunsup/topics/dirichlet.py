"""The functions of the Dirichlet distribution, on `Lanes` of positive numbers.

Each moves its argument up with Γ(x + 1) = x Γ(x), to where an asymptotic series is accurate.
"""

import math
from typing import Any

from dunsup.numerics.compiling import inlined
from dunsup.numerics.elementary import exp, log, reciprocal
from dunsup.numerics.simd import fma, splat, where_less

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


@inlined
def _cubic(x: Any, a: float, b: float, c: float, d: float) -> Any:
    return fma(fma(fma(splat(x, d), x, splat(x, c)), x, splat(x, b)), x, splat(x, a))


@inlined
def log_gamma_and_digamma(x: Any) -> tuple[Any, Any]:
    """log Γ(x) and its derivative ψ(x), in float64 to within 2e-10, for x up to 1e50."""
    pair, y = x * (x + splat(x, 5)), x + splat(x, 6)
    product = _cubic(pair, 0, 24, 10, 1)  # x (x + 1) ... (x + 5)
    slope = (x + x + splat(x, 5)) * _cubic(pair, 24, 20, 3, 0)
    log_y, inverse, half = log(y), reciprocal(y), splat(x, 0.5)
    square = inverse * inverse
    stirling = fma(y - half, log_y, splat(x, _LOG_ROOT_2PI) - y)
    stirling = fma(inverse, _cubic(square, 1 / 12, -1 / 360, 1 / 1260, -1 / 1680), stirling)
    digamma = log_y - half * inverse - square * _cubic(square, 1 / 12, -1 / 120, 1 / 252, -1 / 240)
    return stirling - log(product), digamma - slope * reciprocal(product)


@inlined
def exp_digamma(x: Any, shift: Any) -> Any:
    """exp(ψ(x) + shift), to the accuracy of float32, for a `shift` of at most 1 / x."""
    pair, z = x * (x + splat(x, 3)), x + splat(x, 3.5)
    steps = (x + x + splat(x, 3)) * (reciprocal(pair) + reciprocal(pair + splat(x, 2)))
    inverse = reciprocal(z)
    series = _cubic(inverse * inverse, 1 / 24, -37 / 5760, 10313 / 2903040, 0)
    exponent, zero = shift - steps, splat(x, 0)  # Only rounding can make it positive.
    return fma(inverse, series, z) * exp(where_less(exponent, zero, exponent, zero))
