"""Arrow strings as kernels take them, with a hash that is the same everywhere."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from dunsup.numerics.arrays import Vector, read_only
from dunsup.numerics.compiling import inlined, kernel

Strings: TypeAlias = pa.LargeStringArray
"""With no nulls."""

# The constants of FNV-1a, and those with which MurmurHash3 spreads a hash over all of its bits.
_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_SPREAD = np.uint64(0xFF51AFD7ED558CCD), np.uint64(0xC4CEB9FE1A85EC53)
_SHIFT = np.uint64(33)


class Utf8(NamedTuple):
    """String i is `data[offsets[i]:offsets[i + 1]]`."""

    offsets: Vector
    data: Vector

    @classmethod
    def of(cls, strings: Strings) -> "Utf8":
        _, offsets, data = strings.buffers()
        bounds = np.frombuffer(offsets or bytes(8), np.int64)[strings.offset :][: len(strings) + 1]
        return cls(read_only(bounds), read_only(np.frombuffer(data or b"", np.uint8)))

    def strings(self) -> Strings:
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *map(pa.py_buffer, self))


def by_hash(strings: Strings) -> tuple[Vector, Vector]:
    """The strings' hashes in ascending order, and the position of the string of each."""
    hashes = _hashes(*Utf8.of(strings))
    order = np.argsort(hashes)
    return hashes[order], order


@inlined
def are_equal(left: Utf8, i: int, right: Utf8, j: int) -> bool:
    """Whether string i of one array is string j of another."""
    start, other = left.offsets[i], right.offsets[j]
    length = left.offsets[i + 1] - start
    if length != right.offsets[j + 1] - other:
        return False
    for k in range(length):  # noqa: SIM110
        if left.data[start + k] != right.data[other + k]:
            return False
    return True


@kernel
def _hashes(offsets: Vector, data: Vector) -> Vector:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        state = _BASIS
        for position in range(offsets[i], offsets[i + 1]):
            state = (state ^ data[position]) * _PRIME
        for factor in _SPREAD:
            state = (state ^ (state >> _SHIFT)) * factor
        hashes[i] = state
    return hashes
