"""Short vectors for kernels whose speed depends on what stays in registers.

A value of type `Lanes` is two of the processor's vector registers of floats. Four of them make
eight independent chains of multiply-adds, which keeps AVX2, AVX-512 and NEON cores busy alike.
`+`, `-` and `*` work lane by lane. These functions exist only inside kernels. Arrays are
C-contiguous and are addressed by flat position, with no check of bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray


def _register_bytes() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    enabled = features.split(",")
    return 64 if "+avx512f" in enabled else 32 if "+avx" in enabled else 16


LANES_BYTES = 2 * _register_bytes()


def lanes_of(dtype: DTypeLike) -> int:
    """How many values of this type one `Lanes` holds."""
    return LANES_BYTES // np.dtype(dtype).itemsize


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line, so that no load of lanes straddles two."""
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As `aligned_empty`, filled with zeros."""
    return _aligned(np.zeros, shape, dtype)


def _aligned(
    allocate: Callable[..., Any], shape: tuple[int, ...], dtype: DTypeLike
) -> NDArray[Any]:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(size + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


class Lanes(types.Type):
    """Numba's type for a short vector of floats."""

    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or LANES_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    """For intrinsics: the picked lanes of two vectors, which are numbered one after the other."""
    picks = list(picks)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(first, second, mask)


@intrinsic
def lane_count(_: Any, array: Any) -> Any:
    """`lanes_of(array.dtype)`, as a constant."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


def _read(builder: Any, address: Any, element: Any, count: int) -> Any:
    pointer = builder.bitcast(address, ir.VectorType(element, count).as_pointer())
    return builder.load(pointer, align=1)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    wanted = context.get_value_type(signature.return_type)
    stored = context.get_value_type(signature.args[0].dtype)
    vector = _read(builder, _address(context, builder, signature, arguments), stored, wanted.count)
    if isinstance(stored, ir.IntType):
        return builder.sitofp(vector, wanted)
    return vector if stored == wanted.element else builder.fpext(vector, wanted)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The lanes that start at a flat position."""
    return Lanes(array.dtype)(array, types.intp), _emit_load


@intrinsic
def load_float64(_: Any, array: Any, position: Any) -> Any:
    """Lanes of float64 from a flat position of an array of either float type."""
    return Lanes(types.float64)(array, types.intp), _emit_load


@intrinsic
def load_like(_: Any, array: Any, position: Any, like: Any) -> Any:
    """Lanes of the type of `like`, from an array of narrower floats or of signed integers."""
    return like(array, types.intp, like), _emit_load


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Write the lanes from a flat position on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _write(builder, _address(context, builder, signature, arguments), arguments[2])

    return types.void(array, types.intp, Lanes(array.dtype, lanes.count)), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch the cache line of a flat position, which may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        prototype = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        for_reading, into_all_caches, as_data = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, into_all_caches, as_data])

    return types.void(array, types.intp), emit


def _emit_splat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    blank = context.get_value_type(signature.return_type)(ir.Undefined)
    first = builder.insert_element(blank, arguments[1], ir.IntType(32)(0))
    return shuffle(builder, first, blank, [0] * blank.type.count)


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, of the type of the lanes `like`, or of the array's."""
    return Lanes(like.dtype, getattr(like, "count", None))(like, like.dtype), _emit_splat


@intrinsic
def register(_: Any, array: Any, value: Any) -> Any:
    """As `splat`, for lanes that are one register wide."""
    return Lanes(array.dtype, Lanes(array.dtype).count // 2)(array, array.dtype), _emit_splat


def _lane_by_lane(operation: str, lanes: Lanes, n_arguments: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        name = f"llvm.{operation}.v{lanes.count}f{lanes.dtype.bitwidth}"
        prototype = ir.FunctionType(vector, [vector] * n_arguments)
        return builder.call(get_or_insert_function(builder.module, prototype, name), arguments)

    return lanes(*[lanes] * n_arguments), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the processor has it."""
    return _lane_by_lane("fmuladd", a, 3)


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""
    return _lane_by_lane("sqrt", lanes, 1)


def _where(relation: str, lanes: Lanes) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(relation, *arguments[:2]), *arguments[2:])

    return lanes(*[lanes] * 4), emit


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a < b`, and `otherwise` in the rest."""
    return _where("<", a)


@intrinsic
def where_equal(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a == b`, and `otherwise` in the rest."""
    return _where("==", a)


def _half_to_half(combine: Callable[..., Any], lanes: Lanes) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        while (half := vector.type.count // 2) > 0:
            low = shuffle(builder, vector, vector, range(half))
            high = shuffle(builder, vector, vector, range(half, 2 * half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, added half to half."""
    return _half_to_half(ir.IRBuilder.fadd, lanes)


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """The largest of the lanes, none of which is NaN."""
    return _half_to_half(lambda to, a, b: to.select(to.fcmp_ordered("<", a, b), b, a), lanes)


SQUARE = 8
"""The side of the squares that `transpose_square` moves."""


@intrinsic
def transpose_square(
    _: Any, source: Any, starts: Any, target: Any, position: Any, step: Any
) -> Any:
    """Write element `j` of the run at `starts[i]` to `target[position + j * step + i]`.

    `starts` is a tuple of `SQUARE` flat positions in `source`, and each run is `SQUARE` long.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        origin = context.make_array(source)(context, builder, arguments[0]).data
        goal = context.make_array(target)(context, builder, arguments[2]).data
        element = context.get_value_type(source.dtype)
        addresses = [
            builder.gep(origin, [builder.extract_value(arguments[1], i)]) for i in range(SQUARE)
        ]
        runs = [_read(builder, address, element, SQUARE) for address in addresses]
        for size in (1, 2, 4):  # Swap the off-diagonal quarters of ever larger squares.
            low = [j + SQUARE - size if j & size else j for j in range(SQUARE)]
            for i in (i for i in range(SQUARE) if not i & size):
                pair = runs[i], runs[i + size]
                runs[i] = shuffle(builder, *pair, low)
                runs[i + size] = shuffle(builder, *pair, [j + size for j in low])
        address = builder.gep(goal, [arguments[3]])
        for run in runs:
            _write(builder, address, run)
            address = builder.gep(address, [arguments[4]])

    return types.void(source, starts, target, types.intp, types.intp), emit


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, arguments: getattr(builder, instruction)(*arguments)

    def on_lanes(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's.
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None

    overload(operation, jit_options={"forceinline": True})(on_lanes)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
