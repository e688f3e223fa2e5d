"""The Frobenius loss: half the sum of the squared errors.

Given one factor, the other is a least-squares problem that needs only two products of the first:
with itself and with X. So a pass improves each block's codes and sums up their products.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dunsup.decomposition.nmf.crosses import cross_bytes, sparse_cross
from dunsup.decomposition.nmf.descent import Improved
from dunsup.decomposition.nmf.problem import Penalty, Problem, require_non_negative
from dunsup.decomposition.nmf.sweeps import swept
from dunsup.engine import Block
from dunsup.engine.held import Held, Piece
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Matrix, Rows, read_only
from dunsup.numerics.gram import dense_cross, tile_bytes
from dunsup.numerics.projection import Projection, precision_for
from dunsup.numerics.ratios import ColumnSums, Terms, padded_width

_ROUNDS, _FIRST_ROUNDS, _MOST_ROUNDS = 1, 8, 500
_UPDATES_A_ROUND = 3
# Products in float32 neither overflow nor underflow while the mean square is within this of 1.
_FLOAT32_RANGE = 1e20
# A sparse block pays for a table of sums of its own from this many entries a column on.
_ENTRIES_FOR_A_TABLE = 8
# The parts are improved in runs of up to this many entries: enough to be worth waking a thread.
_ENTRIES_OF_A_RUN = 100_000


class _Solver(NamedTuple):
    """Improves one factor, given the other's products."""

    gram: Matrix
    """The other factor's product with itself, with the L2 penalty on its diagonal."""
    l1: float
    multiplies: bool = False

    @classmethod
    def of(cls, gram: Matrix, penalty: Penalty, multiplies: bool = False) -> _Solver:
        return cls(gram + penalty.l2 * np.eye(len(gram)), penalty.l1, multiplies)

    def improved(self, factor: Matrix, targets: Matrix, n_rounds: int) -> Matrix:
        """`targets` is the other factor's product with X."""
        if not self.multiplies:
            return swept(factor, targets, self.gram, self.l1, n_rounds)
        gram, limits = self.gram.astype(targets.dtype), np.finfo(targets.dtype)
        for _ in range(_UPDATES_A_ROUND * n_rounds):
            # What has reached zero could never grow again.
            factor = np.maximum(factor, limits.eps**2 * factor.max(axis=1, keepdims=True))
            factor = factor * (targets / np.maximum(factor @ gram + self.l1, limits.tiny))
        return factor.astype(targets.dtype, copy=False)


class Coder(NamedTuple):
    """Finds rows' codes for fixed parts."""

    projection: Projection
    solver: _Solver

    @classmethod
    def of(
        cls, parts: Matrix, penalty: Penalty, sparse: bool, precision: DTypeLike = np.float64
    ) -> Coder:
        projection = Projection.of(parts, precision, sparse=sparse)
        return cls(projection, _Solver.of(parts.T @ parts, penalty))

    def targets(self, values: Rows) -> Matrix:
        return self.projection.apply(values, self.projection.panels.dtype)

    def codes(self, values: Rows) -> Matrix:
        """Each row's best code."""
        require_non_negative(values)
        targets = self.targets(values)
        codes = self.solver.improved(np.zeros_like(targets), targets, _MOST_ROUNDS)
        return codes.astype(values.dtype, copy=False)


class _Products(NamedTuple):
    """Weighted sums over the rows."""

    cross: Matrix | None
    """X.T @ W"""
    pending: ColumnSums | None
    """More of it, from the sparse blocks that are small or need float64."""
    gram: Matrix
    """W.T @ W"""
    penalty: float
    totals: Matrix


class Squares(NamedTuple):
    """Lowers the loss by coordinate descent (HALS) or, if it `multiplies`, as Lee and Seung do."""

    problem: Problem
    multiplies: bool

    @property
    def scale(self) -> float:
        return self.problem.squares / 2

    def improve(self, codes: Held, parts: Matrix, so_far: float | None) -> Improved:
        (data, _, on_codes, on_parts), size = self.problem, parts.shape[1]
        coder = Coder.of(
            parts,
            on_codes,
            data.schema.sparse,
            self._precision(self.scale if so_far is None else so_far),
        )
        coder = coder._replace(solver=coder.solver._replace(multiplies=self.multiplies))
        n_rows, nbytes = data.layout.block_rows, 8 * len(parts) * padded_width(size, np.float64)
        tiles = cross_bytes(len(parts)) if data.schema.sparse else tile_bytes(n_rows, 0)
        codes, (cross, _, gram, penalty, totals) = codes.through(
            data,
            _improve_codes,
            coder,
            on_codes,
            finish=_multiplied_out,
            scratch=32 * n_rows * size + tiles + nbytes,
            statistic_bytes=nbytes,
        )
        parts, gain = _improve_parts(
            parts, cross, gram, _Solver.of(gram, on_parts, self.multiplies)
        )
        loss = max(0.0, self.scale - gain)
        return Improved(codes, parts, totals, loss, loss + penalty + on_parts.of(parts))

    def _precision(self, loss: float) -> np.dtype:
        """The loss is a difference of sums of about `scale`, which float32 may not resolve."""
        mean_square = self.problem.squares / self.problem.moments.weight
        is_in_range = 1 / _FLOAT32_RANGE < mean_square < _FLOAT32_RANGE
        return precision_for(self.problem.data.dtype, self.scale, loss * is_in_range)


def _improve_codes(
    block: Block, held: Piece, coder: Coder, penalty: Penalty
) -> tuple[Piece, _Products]:
    values, weights, targets = block.values, block.weights, coder.targets(block.values)
    if held:
        codes = coder.solver.improved(held[0], targets, _ROUNDS)
    elif coder.solver.multiplies:
        codes = coder.solver.improved(np.ones_like(targets), targets, _FIRST_ROUNDS)
    else:
        codes = coder.solver.improved(np.zeros_like(targets), targets, _FIRST_ROUNDS)
    size, each = codes.shape[1], block.weights_or_ones()
    cross = pending = None
    if isinstance(values, np.ndarray):
        cross = dense_cross(values, weights, np.zeros(values.shape[1]), codes)
    elif codes.dtype == np.float32 and values.nnz >= _ENTRIES_FOR_A_TABLE * values.shape[1]:
        cross = sparse_cross(values, weights, codes)
    else:
        padded = np.zeros((len(codes), padded_width(size, np.float64)), codes.dtype)
        padded[:, :size] = codes
        terms = Terms(values.indptr, values.indices, values.data, each, padded)
        pending = ColumnSums((values.shape[1], size)).including(terms)
    gram = dense_cross(read_only(codes), weights, np.zeros(size), codes)
    totals = (each.astype(codes.dtype) @ codes).astype(np.float64)
    return (codes,), _Products(cross, pending, gram, penalty.of(codes, weights), totals)


def _improve_parts(
    parts: Matrix, cross: Matrix, gram: Matrix, solver: _Solver
) -> tuple[Matrix, float]:
    """Better parts, and how far their loss lies below that of zeros. Threads share the rows."""
    better, n_runs = np.empty_like(cross), 2 ** (parts.size // _ENTRIES_OF_A_RUN).bit_length()

    def improve(run: int) -> float:
        rows = slice(len(parts) * run // n_runs, len(parts) * (run + 1) // n_runs)
        better[rows] = new = solver.improved(parts[rows], cross[rows], _ROUNDS)
        return float(np.vdot(cross[rows], new) - np.vdot(gram, new.T @ new) / 2)

    return better, sum(in_parts(improve, n_runs))


def _multiplied_out(products: _Products) -> _Products:
    cross = products.cross
    if products.pending is not None:
        rest = products.pending.total()[:, : len(products.gram)]
        cross = rest if cross is None else cross + rest
    return products._replace(cross=np.ascontiguousarray(cross), pending=None)
