"""Sets of lanes as the bits of an integer, for kernels that visit only some of a tile's rows."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def less_mask(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit `i` says whether `a < b` in lane `i`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(a.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), emit


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    """The number of lanes in a mask."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """The lowest lane of a mask that is not empty. `mask & (mask - 1)` holds the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        never_empty = ir.IntType(1)(1)
        return builder.cttz(*arguments, never_empty)

    return types.int64(types.int64), emit
