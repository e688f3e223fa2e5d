"""Drawing one of many weights, sixteen at a time.

The weights are added lane by lane, and the running sums are kept. A draw then picks a lane by its
total and a step within that lane, with no branch that depends on the weights.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import inlined
from dunsup.numerics.simd import Lanes, load_like, shuffle, splat, store

WIDTH = 16
_LANES = Lanes(types.float32, WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on. Other lanes of this width are made from these."""
    return _LANES(), lambda *_: _FLOATS([float(lane) for lane in range(WIDTH)])


@intrinsic
def gather(_: Any, table: Any, indices: Any, position: Any) -> Any:
    """`table[indices[position : position + WIDTH]]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = context.make_array(table)(context, builder, arguments[0]).data
        first = context.make_array(indices)(context, builder, arguments[1]).data
        first, lanes = builder.gep(first, [arguments[2]]), _FLOATS(ir.Undefined)
        for lane in map(ir.IntType(32), range(WIDTH)):
            index = builder.zext(builder.load(builder.gep(first, [lane])), ir.IntType(64))
            lanes = builder.insert_element(lanes, builder.load(builder.gep(values, [index])), lane)
        return lanes

    return _LANES(table, indices, types.intp), emit


@intrinsic
def _running_sums(_: Any, lanes: Any) -> Any:
    """Each lane plus all lanes before it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        for step in 1, 2, 4, 8:
            # Rotating and then masking is quicker than shifting zeros in.
            rotated = shuffle(builder, sums, sums, [(lane - step) % WIDTH for lane in range(WIDTH)])
            mask = _FLOATS([float(lane >= step) for lane in range(WIDTH)])
            earlier = builder.fmul(rotated, mask, flags=["contract"])
            sums = builder.fadd(sums, earlier, flags=["contract"])
        return sums

    return _LANES(lanes), emit


@intrinsic
def last_lane(_: Any, lanes: Any) -> Any:
    """The value of the last lane."""
    last = ir.IntType(32)(WIDTH - 1)
    return types.float32(lanes), lambda _, builder, __, given: builder.extract_element(*given, last)


@intrinsic
def _count_less(_: Any, a: Any, b: Any) -> Any:
    """The number of lanes in which `a < b`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(WIDTH))
        return builder.zext(builder.ctpop(mask), ir.IntType(64))

    return types.int64(a, a), emit


def room_for(n_steps: int) -> int:
    """The scratch of one draw: zeros, the running sums over lanes, and each step's sums."""
    return (2 + n_steps) * WIDTH


@inlined
def note_step(scratch: Vector, at: int, position: int, sums: Any) -> None:
    """Keep the lanes' sums after the weights from `position` on have been added."""
    store(scratch, at + 2 * WIDTH + position, sums)


@inlined
def noted(scratch: Vector, at: int, step: int) -> Any:
    """The lanes' sums after a step, counted from 1, or at 0 the running sums over the lanes."""
    return load_like(scratch, at + (1 + step) * WIDTH, lane_numbers())


@inlined
def sum_lanes(scratch: Vector, at: int, sums: Any) -> Any:
    """Keep and return the running sums over the lanes. The last is the mass of all weights."""
    lanes = _running_sums(sums)
    store(scratch, at + WIDTH, lanes)
    return lanes


@inlined
def locate(scratch: Vector, at: int, n_steps: int, lanes: Any, target: Any) -> int:
    """The position of the weight in which `target` falls. Rounding may put it among the padding."""
    position = lane = _count_less(lanes, splat(lanes, target)) & (WIDTH - 1)
    rest = target - scratch[np.uint64(at + WIDTH + lane - 1)]
    for step in range(n_steps - 1):
        position += WIDTH * (scratch[np.uint64(at + (2 + step) * WIDTH + lane)] < rest)
    return position


@inlined
def share_of(bits: np.uint64) -> np.float32:
    """A number strictly between 0 and 1, from the high half of some random bits."""
    return (np.float32(np.int32(bits >> np.uint64(41))) + np.float32(0.5)) * np.float32(2.0**-23)
