"""The products of a multiplicative update, for sparse rows X that W @ H should approach.

With the ratios R = X / (W @ H) at the entries of X, the update of W needs R @ H.T and that of H
needs R.T @ W. Topic models and factorization under the Kullback-Leibler loss both come down to
these. H is held as a table with a row for each column of X, whose components lie in lanes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from dunsup.numerics.arrays import Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import reciprocal
from dunsup.numerics.panels import REGISTER_BYTES, register_width
from dunsup.numerics.simd import (
    Lanes,
    aligned_zeros,
    fma,
    load_like,
    register,
    shuffle,
    splat,
    store,
)

BUNDLE = 8
"""The entries of a row that share one sum across lanes, and one division."""

# Adding to a table of sums pays for clearing and merging it from this many entries a column on.
_ENTRIES_FOR_A_TABLE = 16
# A row counts as this many entries, so that waiting rows of W never outgrow a table.
_ENTRIES_OF_A_ROW = 8


def padded_width(n_components: int, dtype: DTypeLike) -> int:
    """The columns of a table: whole registers."""
    step = REGISTER_BYTES // np.dtype(dtype).itemsize
    return -(-n_components // step) * step


@intrinsic
def _totals(_: Any, vectors: Any) -> Any:
    """Lanes that hold the sum of each of a tuple of vectors, whose length is a power of two."""
    lanes, count = vectors.dtype, len(vectors)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [builder.extract_value(arguments[0], i) for i in range(count)]
        run = lanes.count  # Each sum is still spread over this many adjacent lanes.
        while len(parts) > 1 or run > 1:
            pairs = list(zip(parts[::2], parts[1::2] or parts, strict=True))
            size = parts[0].type.count * min(2, len(parts))
            if run == 1:
                parts = [shuffle(builder, *pair, range(size)) for pair in pairs]
                continue
            run //= 2
            low = [i for i in range(size) if not i & run]
            high = [i + run for i in low]
            parts = [
                builder.fadd(shuffle(builder, *pair, low), shuffle(builder, *pair, high))
                for pair in pairs
            ]
        return parts[0]

    return Lanes(lanes.dtype, count)(vectors), emit


@inlined
def row_ratios(
    table: Matrix, places: Vector, entries: Vector, factors: Vector, ratios: Vector, sums: Vector
) -> None:
    """For one row of X and its `factors` in W, set `ratios` to its R and `sums` to its R @ H.T.

    `places` are the flat positions of its columns in the table. They come in whole bundles, filled
    up with entries of 0. No product of `factors` with one of these rows of the table may be 0.
    """
    zero, width, step = register(table, 0), table.shape[1], register_width(table)
    for j in range(0, width, step):
        store(sums, j, zero)
    for i in range(0, len(places), BUNDLE):
        first, second = _four(places, i), _four(places, i + 4)
        left = right = zero, zero, zero, zero
        for j in range(0, width, step):
            factor = load_like(factors, j, zero)
            left = _add_each(left, _rows(table, first, j), factor)
            right = _add_each(right, _rows(table, second, j), factor)
        products = _totals(left + right)
        store(ratios, i, load_like(entries, i, products) * reciprocal(products))
        firsts, seconds = _four(ratios, i), _four(ratios, i + 4)
        for j in range(0, width, step):
            both = _mixed(_rows(table, first, j), firsts) + _mixed(_rows(table, second, j), seconds)
            store(sums, j, load_like(sums, j, zero) + both)


@inlined
def _four(values: Vector, i: int) -> Any:
    at = np.uintp
    return values[at(i)], values[at(i + 1)], values[at(i + 2)], values[at(i + 3)]


@inlined
def _rows(table: Matrix, places: Any, j: int) -> Any:
    like = register(table, 0)
    return (
        load_like(table, places[0] + j, like),
        load_like(table, places[1] + j, like),
        load_like(table, places[2] + j, like),
        load_like(table, places[3] + j, like),
    )


@inlined
def _add_each(sums: Any, rows: Any, factor: Any) -> Any:
    return (
        fma(rows[0], factor, sums[0]),
        fma(rows[1], factor, sums[1]),
        fma(rows[2], factor, sums[2]),
        fma(rows[3], factor, sums[3]),
    )


@inlined
def _mixed(rows: Any, ratios: Any) -> Any:
    a, b, c, d = rows
    so_far = fma(b, splat(a, ratios[1]), a * splat(a, ratios[0]))
    return fma(d, splat(a, ratios[3]), fma(c, splat(a, ratios[2]), so_far))


class Terms(NamedTuple):
    """Some rows' part of R.T @ (weights * W), not yet multiplied out."""

    indptr: Vector
    indices: Vector
    ratios: Vector
    weights: Vector
    factors: Matrix
    """The rows of W, of `padded_width`."""


class ColumnSums(NamedTuple):
    """R.T @ W in float64, as a statistic.

    A table of sums for each small block would cost more than the products, so terms wait, through
    merges, until there are enough of them.
    """

    shape: tuple[int, int]
    """The columns of X and the components."""
    table: Matrix | None = None
    waiting: tuple[Terms, ...] = ()

    def merge(self, other: ColumnSums) -> ColumnSums:
        table = other.table if self.table is None else self.table
        both = ColumnSums(self.shape, table, self.waiting + other.waiting)
        if self.table is None or other.table is None:
            return both._replace(table=both.total(), waiting=()) if both._is_due() else both
        table = np.add(self.table, other.table, out=aligned_zeros(self.table.shape, np.float64))
        return ColumnSums(self.shape, _with_terms(table, both.waiting))

    def including(self, terms: Terms) -> ColumnSums:
        """With more terms. The table is changed in place, so it must be the caller's alone."""
        more = self._replace(waiting=(*self.waiting, terms))
        if self.table is not None:
            return ColumnSums(self.shape, _with_terms(self.table, more.waiting))
        return ColumnSums(self.shape, more.total()) if more._is_due() else more

    def total(self) -> Matrix:
        """The sums, of `padded_width`."""
        if self.table is not None and not self.waiting:
            return self.table
        table = aligned_zeros((self.shape[0], padded_width(self.shape[1], np.float64)), np.float64)
        if self.table is not None:
            table[:] = self.table
        return _with_terms(table, self.waiting)

    def _is_due(self) -> bool:
        size = sum(len(t.ratios) + _ENTRIES_OF_A_ROW * len(t.weights) for t in self.waiting)
        return size >= _ENTRIES_FOR_A_TABLE * self.shape[0]


def _with_terms(table: Matrix, waiting: tuple[Terms, ...]) -> Matrix:
    for terms in waiting:
        _add_terms(tuple(map(read_only, terms)), table)
    return table


@kernel
def _add_terms(terms: tuple[Any, ...], table: Matrix) -> None:
    indptr, indices, ratios, weights, factors = terms
    like, width, step = register(table, 0), table.shape[1], register_width(table)
    for row in range(len(weights)):
        for i in range(indptr[row], indptr[row + 1]):
            place = indices[np.uintp(i)] * width
            ratio = splat(like, weights[row] * ratios[np.uintp(i)])
            for j in range(0, width, step):
                factor = load_like(factors, row * factors.shape[1] + j, like)
                store(table, place + j, fma(ratio, factor, load_like(table, place + j, like)))
