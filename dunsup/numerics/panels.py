"""The two inner loops of dense matrix products, written to fill the processor's registers.

A panel is a strip of columns, three vector registers wide, stored row after row. `add_product`
keeps `GROUP` rows of a panel of the result in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
These functions exist only inside kernels. Arrays are C-contiguous and are addressed by flat
position, with no check of bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from dunsup.numerics.simd import LANES_BYTES

REGISTER_BYTES = LANES_BYTES // 2
REGISTERS = 3
GROUP = {64: 8, 32: 4, 16: 6}[REGISTER_BYTES]
"""The rows of the result that `add_product` works on. It divides the width of every panel."""

_WORD = ir.IntType(32)


def panel_width(dtype: DTypeLike) -> int:
    """The columns of a panel of this type."""
    return REGISTERS * REGISTER_BYTES // np.dtype(dtype).itemsize


@intrinsic
def register_width(_: Any, array: Any) -> Any:
    """How many of the array's values one register holds, as a constant."""
    count = REGISTER_BYTES * 8 // array.dtype.bitwidth
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def add_product(_: Any, c: Any, a: Any, b: Any, depth: Any, n_registers: Any, ahead: Any) -> Any:
    """`C += A @ B` for `GROUP` rows of `C` and the first `n_registers` registers of each.

    Each argument is an array, a position in it and steps:

    - `c = (array, start, keep)`: rows of a panel as wide as `b`'s, in its float type or a wider
      one. Unless `keep` holds, they are taken as zero.
    - `a = (array, start, row_step, column_step)`: `GROUP` rows and `depth` columns.
    - `b = (array, start)`: `depth` rows of a panel.
    - `ahead = (array, start, bytes)`: what to prefetch meanwhile, `bytes` for each row of `b`.

    Every entry is one chain of multiply-adds in order of depth, wherever it lies in the group.
    """
    count = REGISTER_BYTES * 8 // b[0].dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code = _Code(context, builder)
        (to, keep), (left, down, across), (right,) = map(code.place, (c, a, b), arguments)
        upcoming, stride = code.place(ahead, arguments[5])
        vector = ir.VectorType(context.get_value_type(b[0].dtype), count)
        stored = ir.VectorType(context.get_value_type(c[0].dtype), count)
        rows = [code.step(left, i, down) for i in range(GROUP)]
        for width in range(1, REGISTERS + 1):
            with builder.if_then(builder.icmp_signed("==", arguments[4], code.index(width))):
                sums = {
                    (i, j): cgutils.alloca_once_value(builder, vector(None))
                    for i in range(GROUP)
                    for j in range(width)
                }
                with cgutils.for_range(builder, arguments[3]) as loop:
                    code.prefetch(upcoming, builder.mul(loop.index, stride))
                    row = code.step(right, loop.index, REGISTERS * count)
                    factors = [code.load(code.step(row, j, count), vector) for j in range(width)]
                    for i in range(GROUP):
                        x = code.splat(builder.load(code.step(rows[i], loop.index, across)), count)
                        for j, factor in enumerate(factors):
                            code.add_to(sums[i, j], x, factor)
                with builder.if_else(keep) as branches:
                    for branch, write in zip(branches, (code.increase, code.store), strict=True):
                        with branch:
                            for (i, j), variable in sums.items():
                                address = code.step(to, i * REGISTERS + j, count)
                                write(address, code.widen(builder.load(variable), stored))

    return types.void(c, a, b, types.intp, types.intp, ahead), emit


@intrinsic
def pack_panel(_: Any, panel: Any, source: Any, shift: Any, roots: Any, sums: Any) -> Any:
    """Fill a panel with `roots * (rows - shift)`, and add `roots @ panel` to `sums`.

    `source = (array, start, row_step, n_columns)`, and the other arguments are `(array, start)`
    but for `roots`, which has a value for each row. Columns past `n_columns` are read as zero.
    """
    count = REGISTERS * REGISTER_BYTES * 8 // panel[0].dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code = _Code(context, builder)
        (to,), (rows, down, n_columns), (centre,) = map(
            code.place, (panel, source, shift), arguments
        )
        (totals,) = code.place(sums, arguments[4])
        scales = context.make_array(roots)(context, builder, arguments[3])
        vector, given, stored = (
            ir.VectorType(context.get_value_type(array[0].dtype), count)
            for array in (panel, source, sums)
        )
        centre = code.load(centre, vector)
        partial_sum = cgutils.alloca_once_value(builder, vector(None))
        # Some processors have no masked load, so whole panels do without.
        with builder.if_else(builder.icmp_signed("<", n_columns, code.index(count))) as branches:
            for branch, wanted in zip(branches, (n_columns, None), strict=True):
                with branch, cgutils.for_range(builder, scales.nitems) as loop:
                    x = code.load(code.step(rows, loop.index, down), given, wanted)
                    root = code.splat(builder.load(code.step(scales.data, loop.index, 1)), count)
                    x = builder.fmul(builder.fsub(code.widen(x, vector), centre), root)
                    code.store(code.step(to, loop.index, count), x)
                    code.add_to(partial_sum, x, root)
        code.increase(totals, code.widen(builder.load(partial_sum), stored))

    return types.void(panel, source, shift, roots, sums), emit


class _Code:
    """Writes LLVM's instructions for vectors of any length."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def index(self, value: Any) -> Any:
        return self.context.get_constant(types.intp, value) if isinstance(value, int) else value

    def place(self, kinds: Any, fields: Any) -> tuple[Any, ...]:
        """The address that `(array, start, *rest)` names, and the rest."""
        array, start, *rest = cgutils.unpack_tuple(self.builder, fields)
        data = self.context.make_array(kinds[0])(self.context, self.builder, array).data
        return self.builder.gep(data, [start]), *rest

    def step(self, address: Any, times: Any, size: Any) -> Any:
        return self.builder.gep(address, [self.builder.mul(self.index(times), self.index(size))])

    def load(self, address: Any, vector: Any, first: Any = None) -> Any:
        """The vector at an address, or its `first` values and zeros."""
        pointer = self.builder.bitcast(address, vector.as_pointer())
        if first is None:
            return self.builder.load(pointer, align=1)
        lanes = ir.VectorType(_WORD, vector.count)(list(range(vector.count)))
        limit = self.splat(self.builder.trunc(first, _WORD), vector.count)
        arguments = [pointer, _WORD(1), self.builder.icmp_signed("<", lanes, limit), vector(None)]
        return self._call(f"llvm.masked.load.{_suffix(vector)}.p0", vector, arguments)

    def store(self, address: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=1)

    def increase(self, address: Any, value: Any) -> None:
        self.store(address, self.builder.fadd(self.load(address, value.type), value))

    def add_to(self, variable: Any, a: Any, b: Any) -> None:
        """`variable += a * b`."""
        arguments = [a, b, self.builder.load(variable)]
        self.builder.store(
            self._call(f"llvm.fmuladd.{_suffix(a.type)}", a.type, arguments), variable
        )

    def splat(self, value: Any, count: int) -> Any:
        blank = ir.VectorType(value.type, count)(ir.Undefined)
        first = self.builder.insert_element(blank, value, _WORD(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(_WORD, count)(None))

    def widen(self, value: Any, vector: Any) -> Any:
        return value if value.type == vector else self.builder.fpext(value, vector)

    def prefetch(self, address: Any, n_bytes: Any) -> None:
        address = self.step(self.builder.bitcast(address, cgutils.voidptr_t), n_bytes, 1)
        for_reading, into_second_level, as_data = _WORD(0), _WORD(2), _WORD(1)
        self._call(
            "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, into_second_level, as_data]
        )

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        prototype = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(function, arguments)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
