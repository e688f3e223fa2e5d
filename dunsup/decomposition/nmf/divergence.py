"""The Kullback-Leibler loss: the sum of x log(x / y) - x + y, where y is an entry of W @ H.

It is lowered by EM, which is the multiplicative update. Each value is shared among the components
in proportion to their terms of y, and each factor is then the best for those shares. Only values
above zero take part, so rows are sparse here. As in pLSA, products are float32 of scaled numbers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.decomposition.nmf.descent import Improved
from dunsup.decomposition.nmf.problem import Penalty, Problem, require_non_negative
from dunsup.engine import Block, Dataset
from dunsup.engine.held import Held, Piece
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.elementary import log
from dunsup.numerics.panels import register_width
from dunsup.numerics.ratios import BUNDLE, ColumnSums, Terms, padded_width, row_ratios
from dunsup.numerics.simd import aligned_zeros, fma, load_like, register, total, where_less

_UPDATES, _MOST_UPDATES = 3, 500
# Rough first codes lead rough parts to better optima, but would spoil good parts.
_FIRST_UPDATES, _FIRST_UPDATES_FOR_GIVEN = 1, 50
# A code is found when an update moves less than this share of its row to other components.
_LEAST_SHARE = 1e-4
# The least entry of the table or of a mix, so that no product is 0 and every entry can grow again.
_FLOOR = 1e-8
# Bundles and registers run on past a row's last value by less than this.
_SLACK = 16


def as_sparse(data: Dataset) -> Dataset:
    """The rows as sparse floats, lazily."""
    if (data := data.floats()).schema.sparse:
        return data
    row_bytes = data.n_features * (data.dtype.itemsize + 4) + 4
    schema = data.schema._replace(sparse=True, sparse_row_bytes=row_bytes)
    return data.map(_sparse_block, schema, scratch=data.layout.block_rows * data.n_features)


class Mixer(NamedTuple):
    """Finds rows' codes for fixed parts, which are `table * peaks[:, None] * sums`."""

    table: Matrix
    """float32, of `padded_width`. The largest entry of each row is 1."""
    peaks: Vector
    """0 for a column that no part has. Such columns are left out."""
    sums: Vector
    penalty: Penalty

    @classmethod
    def of(cls, parts: Matrix, penalty: Penalty) -> Mixer:
        table = aligned_zeros((len(parts), padded_width(parts.shape[1], np.float32)), np.float32)
        sums = np.einsum("jk->k", parts)
        peaks = _fill_table(read_only(parts), 1 / np.where(sums > 0, sums, np.inf), table)
        return cls(table, peaks, sums, penalty)

    def codes(self, values: Rows) -> Matrix:
        """Each row's best code."""
        require_non_negative(values)
        return self.updated(_sparse(values), (), _MOST_UPDATES, _LEAST_SHARE)[0]

    def updated(
        self, rows: scipy.sparse.csr_array, held: Piece, n_updates: int, least_share: float = 0.0
    ) -> tuple[Matrix, Vector, Terms]:
        """The new codes and, as they were before the last update, the rows' objectives and terms.

        The objectives lack `-x * log(peak)` for each value x.
        """
        shape, table = (rows.shape[0], len(self.sums)), self.table
        if table.ctypes.data % 64:  # It has travelled to a worker.
            table = aligned_zeros(table.shape, table.dtype)
            table[:] = self.table
        codes = np.array(held[0], rows.dtype) if held else np.zeros(shape, rows.dtype)
        mixes = aligned_zeros((len(codes), table.shape[1]), np.float32)
        parts = read_only(table), read_only(self.peaks), read_only(self.sums)
        rule = float(self.penalty.l1), float(self.penalty.l2), n_updates, least_share, not held
        ratios, lengths, objectives = _update(
            (rows.indptr, rows.indices, rows.data), parts, rule, codes, mixes
        )
        return codes, objectives, Terms(rows.indptr, rows.indices, ratios, lengths, mixes)


class _Shares(NamedTuple):
    """Weighted sums over the rows."""

    columns: ColumnSums | Matrix
    totals: Vector
    objective: float
    penalty: float


class Divergence(NamedTuple):
    """Lowers the loss of sparse rows."""

    problem: Problem
    has_given_start: bool
    multiplies: bool = True

    @property
    def scale(self) -> float:
        return float(self.problem.moments.weight * self.problem.moments.mean.sum())

    def improve(self, codes: Held, parts: Matrix, so_far: float | None) -> Improved:
        data, (weight, mean, _), on_codes, on_parts = self.problem
        n_updates = _UPDATES
        if so_far is None:  # A start may lack a column that the rows have.
            parts = np.maximum(parts, _FLOOR * parts.max())
            n_updates = _FIRST_UPDATES_FOR_GIVEN if self.has_given_start else _FIRST_UPDATES
        mixer, nbytes = (
            Mixer.of(parts, on_codes),
            8 * len(parts) * padded_width(parts.shape[1], np.float64),
        )
        scratch = data.layout.block_bytes + data.layout.block_rows * 16 * mixer.table.shape[1]
        codes, (columns, totals, objective, penalty) = codes.through(
            data,
            _improve_codes,
            mixer,
            n_updates,
            finish=_multiplied_out,
            scratch=scratch + nbytes,
            statistic_bytes=nbytes,
        )
        objective -= weight * (mean @ np.log(np.where(mixer.peaks > 0, mixer.peaks, 1)))
        better = _best_parts(read_only(columns), mixer.table, totals + on_parts.l1, on_parts.l2)
        loss = max(0.0, objective - penalty)
        return Improved(codes, better, totals, loss, loss + penalty + on_parts.of(parts))


def _sparse(values: Rows) -> scipy.sparse.csr_array:
    if not isinstance(values, np.ndarray):
        return values
    return canonical(scipy.sparse.csr_array(_entries(values), values.shape))


def _sparse_block(block: Block) -> Rows:
    return _sparse(block.values)


def _improve_codes(
    block: Block, held: Piece, mixer: Mixer, n_updates: int
) -> tuple[Piece, _Shares]:
    weights = block.weights_or_ones()
    codes, objectives, terms = mixer.updated(block.values, held, n_updates)
    columns = ColumnSums((len(mixer.table), len(mixer.sums)))
    columns = columns.including(terms._replace(weights=terms.weights * weights))
    return (codes,), _Shares(columns, weights @ codes, *(weights @ objectives))


def _multiplied_out(shares: _Shares) -> _Shares:
    assert isinstance(shares.columns, ColumnSums)
    return shares._replace(columns=shares.columns.total())


@kernel
def _entries(values: Matrix) -> tuple[Vector, Vector, Vector]:
    count = np.count_nonzero(values)
    data, indices = np.empty(count + 1, values.dtype), np.empty(count + 1, np.int32)
    indptr, at = np.zeros(len(values) + 1, np.int64), 0
    for i in range(len(values)):
        for j in range(values.shape[1]):
            data[at], indices[at] = values[i, j], j
            at += values[i, j] != 0
        indptr[i + 1] = at
    return data[:count], indices[:count], indptr


@inlined
def _least_at(share: float, linear: float, square: float) -> float:
    """Where `linear * x + square * x² / 2 - share * log(x)` is least."""
    slope = linear if square == 0 else (linear + math.sqrt(linear**2 + 4 * square * share)) / 2
    return share / max(slope, 1e-300)


@kernel
def _fill_table(parts: Matrix, factors: Vector, table: Matrix) -> Vector:
    peaks = np.zeros(len(parts))
    for j in range(len(parts)):
        peak = 0.0
        for k in range(len(factors)):
            peak = max(peak, parts[j, k] * factors[k])
        peaks[j], inverse = (peak, 1 / peak) if peak > 1e-300 else (0.0, 0.0)
        for k in range(len(factors)):
            table[j, k] = max(parts[j, k] * factors[k] * inverse, _FLOOR)
    return peaks


@kernel
def _best_parts(columns: Matrix, table: Matrix, linear: Vector, l2: float) -> Matrix:
    parts = np.empty((len(table), len(linear)))
    for j in range(len(table)):
        for k in range(len(linear)):
            parts[j, k] = _least_at(columns[j, k] * table[j, k], linear[k], l2)
    return parts


@kernel
def _update(
    rows: tuple[Vector, Vector, Vector],
    parts: tuple[Matrix, Vector, Vector],
    rule: tuple[float, float, int, float, bool],
    codes: Matrix,
    mixes: Matrix,
) -> tuple[Vector, Vector, Matrix]:
    """Update the codes and fill in the mixes. Returns the ratios, lengths and objectives."""
    (indptr, indices, data), (table, peaks, sums) = rows, parts
    l1, l2, n_updates, least_share, is_first = rule
    (n_rows, size), width, longest = codes.shape, table.shape[1], 0
    for row in range(n_rows):
        longest = max(longest, indptr[row + 1] - indptr[row])
    places, shares = np.zeros(longest + _SLACK, np.intp), np.zeros(longest + _SLACK, np.float32)
    ratios, gains = np.zeros(len(data) + _SLACK, np.float32), np.empty(width, np.float32)
    lengths, objectives, before = np.zeros(n_rows), np.zeros((n_rows, 2)), np.empty(size)
    for row in range(n_rows):
        span, code, mix = slice(indptr[row], indptr[row + 1]), codes[row], mixes[row]
        lengths[row] = length = _gather(indices[span], data[span], peaks, width, places, shares)
        own, count = ratios[span.start :], -((span.start - span.stop) // BUNDLE) * BUNDLE
        if length == 0:
            own[: span.stop - span.start], code[:] = 0, 0
            continue
        for k in range(size if is_first else 0):
            code[k] = _least_at(length / size, sums[k], 0.0) * (sums[k] > 0)
        for _ in range(n_updates):
            for k in range(size):
                before[k], mix[k] = code[k], max(code[k] * sums[k] * (1 / length), _FLOOR)
            row_ratios(table, places[:count], shares, mix, own, gains)
            for k in range(size):
                code[k] = _least_at(length * mix[k] * gains[k], sums[k] + l1, l2) * (sums[k] > 0)
            if least_share and _moved(before, code, sums) < least_share * length:
                break
        objective, penalty = length * (_dot_log(shares[:count], own) - 1), 0.0
        for k in range(size):
            objective += before[k] * sums[k]
            penalty += before[k] * (l1 + l2 / 2 * before[k])
        objectives[row, 0], objectives[row, 1] = objective + penalty, penalty
    return ratios[: len(data)], lengths, objectives


@inlined
def _gather(
    columns: Vector, values: Vector, peaks: Vector, width: int, places: Vector, shares: Vector
) -> float:
    """Lay a row out in bundles, as shares of its length, and return that."""
    length = 0.0
    for i in range(len(columns)):
        length += values[i] * (peaks[np.uintp(columns[i])] > 0)
    for i in range(len(columns)):
        places[i] = columns[i] * width
        shares[i] = values[i] * (1 / length) * (peaks[np.uintp(columns[i])] > 0)
    for i in range(len(columns), len(columns) + _SLACK):
        places[i], shares[i] = places[0], 0
    return length


@inlined
def _moved(before: Vector, after: Vector, sums: Vector) -> float:
    moved = 0.0
    for k in range(len(sums)):
        moved += abs(after[k] - before[k]) * sums[k]
    return moved


@inlined
def _dot_log(shares: Vector, ratios: Vector) -> float:
    dot, least = register(shares, 0), register(shares, 1e-37)
    for i in range(0, len(shares), register_width(shares)):
        ratio = load_like(ratios, i, dot)
        dot = fma(load_like(shares, i, dot), log(where_less(ratio, least, least, ratio)), dot)
    return total(dot)
