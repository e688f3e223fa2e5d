"""Elementary functions of `Lanes`, to within a few units in the last place.

Like those of `simd`, they exist only inside kernels. A lane's result depends on that lane alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

# ln 2 in two parts, the first so short that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 355 / 512, -2.1219444005469058e-4
# The terms of each series after which the rest is below rounding, by the bits of the type.
_EXP_TERMS = {32: 8, 64: 14}
_LOG_TERMS = {32: 5, 64: 10}


class _Writer:
    """Writes instructions on vectors of one float type, and on their bits."""

    def __init__(self, builder: Any, lanes: Any, vector: Any) -> None:
        self.builder, self.width = builder, lanes.dtype.bitwidth
        self.limits = np.finfo(f"float{self.width}")
        self.floats, self.integers = vector, ir.VectorType(ir.IntType(self.width), lanes.count)

    def number(self, value: float) -> Any:
        return self.floats([float(value)] * self.floats.count)

    def integer(self, value: int) -> Any:
        return self.integers([value] * self.floats.count)

    def bits(self, x: Any) -> Any:
        return self.builder.bitcast(x, self.integers)

    def from_bits(self, bits: Any) -> Any:
        return self.builder.bitcast(bits, self.floats)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        name = f"llvm.fmuladd.v{self.floats.count}f{self.width}"
        prototype = ir.FunctionType(self.floats, [self.floats] * 3)
        function = get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(function, [a, b, c])

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        value = self.number(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = self.fma(value, x, self.number(coefficient))
        return value

    def where(self, x: Any, relation: str, limit: float, then: float, otherwise: Any) -> Any:
        holds = self.builder.fcmp_ordered(relation, x, self.number(limit))
        return self.builder.select(holds, self.number(then), otherwise)


@intrinsic
def exp(_: Any, lanes: Any) -> Any:
    """e to the power of each lane.

    The last factor of 2 at both ends of the normal range is given up: those results are 0 and
    infinity. So no result is subnormal, which would slow down what follows.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        code = _Writer(builder, lanes, x.type)
        limits = code.limits
        lowest, highest = (limits.minexp + 1) * math.log(2), (limits.maxexp - 1) * math.log(2)
        # exp(x) = 2ⁿ exp(rest). Adding this rounds to n, and leaves n's exponent in the low bits.
        rounder = code.number(1.5 * 2.0**limits.nmant + limits.maxexp - 1)
        bounded = code.where(x, "<", lowest, 0, x)
        rounded = code.fma(bounded, code.number(1 / math.log(2)), rounder)
        n = builder.fsub(rounded, rounder)
        rest = code.fma(n, code.number(-_LN2_LOW), code.fma(n, code.number(-_LN2_HIGH), bounded))
        series = [1 / math.factorial(i) for i in range(_EXP_TERMS[code.width])]
        power = code.from_bits(builder.shl(code.bits(rounded), code.integer(limits.nmant)))
        value = builder.fmul(code.polynomial(rest, series), power)
        return code.where(x, "<", lowest, 0, code.where(x, ">", highest, math.inf, value))

    return lanes(lanes), emit


@intrinsic
def log(_: Any, lanes: Any) -> Any:
    """The natural logarithm of each lane, which must be positive, finite and not subnormal."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        code = _Writer(builder, lanes, x.type)
        one, shift = code.number(1), code.integer(code.limits.nmant)
        # x = 2ⁿ m with m between √½ and √2, and log(m) = 2 atanh(s) with s = (m - 1) / (m + 1).
        above = builder.sub(code.bits(x), code.bits(code.number(math.sqrt(0.5))))
        exponent = builder.ashr(above, shift)
        m = code.from_bits(builder.sub(code.bits(x), builder.shl(exponent, shift)))
        s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
        series = [2 / (2 * i + 1) for i in range(_LOG_TERMS[code.width])]
        log_m = builder.fmul(s, code.polynomial(builder.fmul(s, s), series))
        n = builder.sitofp(exponent, code.floats)
        return code.fma(n, code.number(_LN2_HIGH), code.fma(n, code.number(_LN2_LOW), log_m))

    return lanes(lanes), emit


@intrinsic
def reciprocal(_: Any, lanes: Any) -> Any:
    """1 divided by each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        return builder.fdiv(_Writer(builder, lanes, x.type).number(1), x)

    return lanes(lanes), emit
