"""What the atoms are learned from: sums over the rows X and their codes Z, with the weights W."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import row_norms

from dunsup.decomposition.dictionary.coding import (
    Coded,
    Coder,
    Rule,
    coder_bytes,
    scratch_bytes,
)
from dunsup.engine import Block, Dataset
from dunsup.engine.merging import merge
from dunsup.engine.team import in_parts
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, require_finite
from dunsup.numerics.compiling import kernel

# A batch is cut by its size alone, so that the number of threads changes no bit.
_PART_ROWS, _MOST_PARTS, _PARTS_BYTES = 256, 16, 2**25
# With fewer rows x atoms than this, waking the threads takes longer than they save.
_WORTH_SHARING = 2**16


class Costs(NamedTuple):
    """How well and how sparsely some rows are coded."""

    weight: float
    squares: float
    """Of the rows themselves."""
    squared_error: float
    penalty: float
    uses: Vector
    """For each atom, the weight of the rows whose codes have it."""

    @classmethod
    def none(cls, n_atoms: int) -> Costs:
        return cls(0.0, 0.0, 0.0, 0.0, np.zeros(n_atoms))

    @property
    def objective(self) -> float:
        return self.squared_error / 2 + self.penalty

    @property
    def nonzero_share(self) -> float:
        return float(self.uses.mean() / self.weight)

    def with_tile(self, coder: Coder, tile: Coded, weights: Vector) -> Costs:
        codes = tile.codes
        if isinstance(codes, np.ndarray):
            uses = weights @ (codes != 0)
        else:
            uses = np.bincount(codes.indices, weights.repeat(np.diff(codes.indptr)), len(self.uses))
        return Costs(
            self.weight + float(weights.sum()),
            self.squares + float(weights @ row_norms(tile.values, squared=True)),
            self.squared_error + float(weights @ coder.squared_errors(tile)),
            self.penalty + float(weights @ coder.rule.penalties(codes)),
            self.uses + uses,
        )


class Statistics(NamedTuple):
    """With the codes held fixed, these give the objective for any atoms."""

    costs: Costs
    code_products: Matrix
    """`Z.T @ W @ Z`."""
    row_products: Matrix
    """`Z.T @ W @ X`."""

    @classmethod
    def none(cls, n_atoms: int, n_columns: int) -> Statistics:
        products = np.zeros((n_atoms, n_atoms)), np.zeros((n_atoms, n_columns))
        return cls(Costs.none(n_atoms), *products)


def costs_of(rows: Block | Dataset, atoms: Matrix, rule: Rule) -> Costs:
    """Code float rows, and sum the costs."""
    return _summed(_costs, rows, atoms, rule, 8 * len(atoms))


def statistics_of(rows: Block | Dataset, atoms: Matrix, rule: Rule) -> Statistics:
    """Code float rows, and sum all that a step needs."""
    return _summed(_statistics, rows, atoms, rule, statistics_bytes(*atoms.shape))


def statistics_bytes(n_atoms: int, n_columns: int) -> int:
    """The size of one `Statistics`."""
    return 8 * n_atoms * (n_atoms + n_columns)


def _summed(
    summing: Callable[[Block, Coder], Any],
    rows: Block | Dataset,
    atoms: Matrix,
    rule: Rule,
    nbytes: int,
) -> Any:
    """A pass over a data set, or a block's parts on this process's threads."""
    if isinstance(rows, Dataset):
        (n_atoms, n_columns), sparse = atoms.shape, rows.schema.sparse
        scratch = scratch_bytes(n_atoms, n_columns, sparse, rows.layout.block_rows)
        scratch += coder_bytes(n_atoms, n_columns)
        coder = Coder.of(atoms, rule, sparse)
        return rows.sum(summing, coder, scratch=scratch, statistic_bytes=nbytes)
    coder = Coder.of(atoms, rule, scipy.sparse.issparse(rows.values))
    n_parts = min(round(rows.n_rows / _PART_ROWS), _MOST_PARTS, _PARTS_BYTES // nbytes)
    if n_parts <= 1 or rows.n_rows * len(atoms) < _WORTH_SHARING:
        return summing(rows, coder)
    weights = rows.weights_or_ones()

    def of_part(part: int) -> Any:
        span = slice(rows.n_rows * part // n_parts, rows.n_rows * (part + 1) // n_parts)
        return summing(Block(rows.values[span], weights[span]), coder)

    return reduce(merge, in_parts(of_part, n_parts))


def _costs(block: Block, coder: Coder) -> Costs:
    require_finite(block.values)
    costs, weights = Costs.none(len(coder.atoms)), block.weights_or_ones()
    for tile in coder.tiles(block.values):
        costs = costs.with_tile(coder, tile, weights[tile.span])
    return costs


def _statistics(block: Block, coder: Coder) -> Statistics:
    costs, code_products, row_products = Statistics.none(*coder.atoms.shape)
    all_weights = block.weights_or_ones()
    for tile in coder.tiles(block.values):
        codes, weights = canonical(tile.codes), all_weights[tile.span]
        costs = costs.with_tile(coder, tile, weights)
        _add_products(code_products, codes, weights, codes)
        _add_products(row_products, codes, weights, tile.values)
    return Statistics(costs, code_products, row_products)


def _add_products(sums: Matrix, codes: Rows, weights: Vector, rows: Rows) -> None:
    """`sums += codes.T @ W @ rows`."""
    if isinstance(codes, np.ndarray):
        sums += (codes.T * weights) @ rows
    elif isinstance(rows, np.ndarray):
        _add_dense(sums, (codes.data, codes.indices, codes.indptr), weights, rows)
    else:
        entries = ((each.data, each.indices, each.indptr) for each in (codes, rows))
        _add_sparse(sums, next(entries), weights, next(entries))


@kernel
def _add_dense(sums: Matrix, codes: tuple[Vector, ...], weights: Vector, rows: Matrix) -> None:
    data, atoms, starts = codes
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1]):
            code, atom = weights[row] * data[entry], atoms[entry]
            for j in range(rows.shape[1]):
                sums[atom, j] += code * rows[row, j]


@kernel
def _add_sparse(
    sums: Matrix, codes: tuple[Vector, ...], weights: Vector, rows: tuple[Vector, ...]
) -> None:
    (data, atoms, starts), (values, columns, row_starts) = codes, rows
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1]):
            code, atom = weights[row] * data[entry], np.uintp(atoms[entry])
            for other in range(np.uintp(row_starts[row]), np.uintp(row_starts[row + 1])):
                sums[atom, np.uintp(columns[other])] += code * values[other]
