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
_FIRST_SLOTS = 2**14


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
    hashes = _hashes(Utf8.of(strings))
    order = np.argsort(hashes)
    return hashes[order], order


def numbered(strings: Strings) -> tuple[Strings, Vector]:
    """The distinct strings, and each string's position among those.

    Arrow's `dictionary_encode` does the same, in several times the memory if most are distinct.
    """
    codes, firsts = _number(Utf8.of(strings))
    return strings.take(firsts), codes


@inlined
def are_equal(left: Utf8, i: int, right: Utf8, j: int) -> bool:
    """Whether string i of one array is string j of another."""
    start, other = left.offsets[i], right.offsets[j]
    length = left.offsets[i + 1] - start
    if length != right.offsets[j + 1] - other:
        return False
    for k in range(length):
        if left.data[np.uint64(start + k)] != right.data[np.uint64(other + k)]:
            return False
    return True


@inlined
def _hash(strings: Utf8, i: int) -> np.uint64:
    state = _BASIS
    for position in range(strings.offsets[i], strings.offsets[i + 1]):
        state = (state ^ strings.data[np.uint64(position)]) * _PRIME
    for factor in _SPREAD:
        state = (state ^ (state >> _SHIFT)) * factor
    return state


@kernel
def _hashes(strings: Utf8) -> Vector:
    hashes = np.empty(len(strings.offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        hashes[i] = _hash(strings, i)
    return hashes


@kernel
def _number(strings: Utf8) -> tuple[Vector, Vector]:
    """Each string's number, and the first position of each number. The table is open addressed."""
    codes = np.empty(len(strings.offsets) - 1, np.int32)
    firsts, tags = np.empty_like(codes), np.empty_like(codes)
    slots, mask, count = np.full(_FIRST_SLOTS, -1, np.int32), _FIRST_SLOTS - 1, 0
    for i in range(len(codes)):
        tag = np.int32(_hash(strings, i) >> _SHIFT)
        slot = tag & mask
        while slots[slot] >= 0:
            code = slots[slot]
            if tags[code] == tag and are_equal(strings, firsts[code], strings, i):
                break
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], firsts[count], tags[count] = count, i, tag
            count += 1
        codes[i] = slots[slot]
        if 2 * count > mask:
            mask = 4 * mask + 3
            slots = _slots(tags[:count], mask + 1)
    return codes, firsts[:count]


@kernel
def _slots(tags: Vector, size: int) -> Vector:
    slots = np.full(size, -1, np.int32)
    for code in range(len(tags)):
        slot = tags[code] & (size - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = code
    return slots
