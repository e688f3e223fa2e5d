"""The atoms that a row's code uses, with what solves least squares on them.

That is a square matrix M with `M.T @ M = inverse(G)`, where G is those atoms' Gram matrix. Unlike
solving with a Cholesky factor, multiplying by it has no chain of dependent steps. These functions
exist only inside kernels, and their vectors are padded to whole lanes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined
from dunsup.numerics.simd import aligned_zeros, fma, lane_count, lanes_of, load, splat, store, total

# A squared distance this small a share of the terms that it is the difference of is rounding.
_ROUNDING = 64 * np.finfo(np.float64).eps


class Support(NamedTuple):
    """Room for a row's atoms. The first `count` are in use, and the next is about to join."""

    atoms: Vector
    codes: Vector
    signs: Vector
    factor: Matrix
    """M. Its rows in use are zero past column `count`."""
    given: Vector
    solved: Vector

    @classmethod
    def for_up_to(cls, n_atoms: int) -> Support:
        width = padded(n_atoms + 1, lanes_of(np.float64))
        codes, signs, given, solved = aligned_zeros((4, width), np.float64)
        factor = aligned_zeros((n_atoms, width), np.float64)
        return cls(np.zeros(width, np.intp), codes, signs, factor, given, solved)


def padded(count: int, unit: int) -> int:
    """The least multiple of `unit` that holds `count`."""
    return -(-count // unit) * unit


@inlined
def solve(support: Support, count: int) -> float:
    """Set `solved = inverse(G) @ given`, and return `given @ solved`."""
    factor, solved, product = support.factor, support.solved, 0.0
    _clear(solved, count + 1)
    for i in range(count):
        part = _dot(factor[i], support.given, count)
        _add_multiple(solved, part, factor[i], count)
        product += part * part
    return product


@inlined
def distance_from_span(support: Support, count: int, gram: Matrix) -> float:
    """The joining atom's squared distance from the span of the others, or 0 if that is rounding.

    `solved` is then the combination of the others that is nearest to it.
    """
    atoms = support.atoms
    products = gram[atoms[count]]
    for i in range(count):
        support.given[i] = products[atoms[i]]
    size = products[atoms[count]]
    distance = size - solve(support, count)
    for i in range(count):
        size += support.solved[i] ** 2 * gram[atoms[i], atoms[i]]
    return distance if distance > _ROUNDING * size and count < len(support.factor) else 0.0


@inlined
def admit(support: Support, count: int, distance: float) -> None:
    """Extend M by the joining atom, right after `distance_from_span` has given `distance`."""
    row, scale = support.factor[count], 1 / math.sqrt(distance)
    _clear(row, len(row))
    _add_multiple(row, -scale, support.solved, count)
    row[count] = scale


@inlined
def dismiss(support: Support, count: int, place: int) -> None:
    """Take out the atom at `place`. The last takes its place, and the joining one the last's."""
    factor, mixed, last = support.factor, support.solved, count - 1
    # A reflection of M's rows leaves the atom in the last of them alone, which is then dropped.
    mirror, length = support.given, 0.0
    for i in range(count):
        mirror[i] = factor[i, place]
        length += mirror[i] ** 2
    length = math.copysign(math.sqrt(length), mirror[last])
    mirror[last] += length
    _clear(mixed, count)
    for i in range(count):
        _add_multiple(mixed, mirror[i], factor[i], count)
    scale = -1 / (length * mirror[last])
    for i in range(last):
        _add_multiple(factor[i], scale * mirror[i], mixed, count)
        factor[i, place] = factor[i, last]
        factor[i, last] = 0.0
    _move(support, last, place)
    _move(support, count, last)


@inlined
def _move(support: Support, source: int, target: int) -> None:
    support.atoms[target] = support.atoms[source]
    support.codes[target] = support.codes[source]
    support.signs[target] = support.signs[source]


@inlined
def _clear(vector: Vector, count: int) -> None:
    for j in range(0, count, lane_count(vector)):
        store(vector, j, splat(vector, 0))


@inlined
def _dot(a: Vector, b: Vector, count: int) -> float:
    sums = splat(a, 0)
    for j in range(0, count, lane_count(a)):
        sums = fma(load(a, j), load(b, j), sums)
    return total(sums)


@inlined
def _add_multiple(target: Vector, multiple: float, source: Vector, count: int) -> None:
    for j in range(0, count, lane_count(target)):
        store(target, j, fma(splat(target, multiple), load(source, j), load(target, j)))
