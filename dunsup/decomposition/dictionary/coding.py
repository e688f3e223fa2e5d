"""From rows to codes, by any of the algorithms, and what the codes cost."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import row_norms

from dunsup.decomposition.dictionary.pursuit import STRIDE, Pursuit
from dunsup.decomposition.dictionary.smooth import Descent
from dunsup.decomposition.dictionary.support import padded
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, dense, stack
from dunsup.numerics.projection import Projection
from dunsup.numerics.simd import aligned_zeros

Algorithm: TypeAlias = Literal["l1", "l0", "log", "exp", "lars", "threshold"]

# Rows are coded a tile of this many values at a time, which takes long enough to hide Python.
_TILE_VALUES = 2**18
# The arrays of a tile's size that coding and summing hold at once.
_TILES_HELD = 6
# A pursuit takes about two steps for each atom that it keeps. This many would be going in circles.
_MOST_STEPS_AN_ATOM = 100
_MOST_SMOOTH_STEPS = 1000


class Rule(NamedTuple):
    """What a row's code is to be."""

    algorithm: Algorithm
    alpha: float
    """0 for the algorithms that count atoms."""
    n_nonzero: int | None
    """For those, the most atoms in a code. None is a tenth of the columns."""
    positive: bool
    max_iter: int | None

    @property
    def is_smooth(self) -> bool:
        """Whether codes are small and not zero, and so are held as dense arrays."""
        return self.algorithm in ("log", "exp")

    def penalties(self, codes: Rows) -> Vector:
        """What each row's code adds to the objective, beside half its squared error."""
        if not self.is_smooth:
            return self.alpha * abs(codes).sum(axis=1)
        each = np.log1p(codes**2) if self.algorithm == "log" else -np.expm1(-(codes**2))
        return self.alpha * each.sum(axis=1)


class Coded(NamedTuple):
    """A tile of rows with their codes, in float64."""

    span: slice
    values: Rows
    correlations: Matrix
    codes: Rows


class Coder(NamedTuple):
    """Codes rows. A row's code has the same bits whatever rows come with it."""

    atoms: Matrix
    rule: Rule
    gram: Matrix
    """Its rows are padded, as the correlations are."""
    correlate: Projection
    descent: Descent | None

    @classmethod
    def of(cls, atoms: Matrix, rule: Rule, sparse: bool) -> Coder:
        """Prepare for dense or for sparse rows."""
        n_atoms, width = len(atoms), padded(len(atoms), STRIDE)
        gram = aligned_zeros((n_atoms, width), np.float64)
        gram[:, :n_atoms] = atoms @ atoms.T
        correlate = Projection.of(atoms.T, np.float64, sparse=sparse)
        descent = None
        if rule.is_smooth:
            most_steps = int(rule.max_iter or _MOST_SMOOTH_STEPS)
            descent = Descent.of(gram[:, :n_atoms], rule.alpha, rule.algorithm == "log", most_steps)
        return cls(atoms, rule, gram, correlate, descent)

    @property
    def most_nonzero(self) -> int:
        """The most atoms that a code can have."""
        (n_atoms, n_columns), rule = self.atoms.shape, self.rule
        if rule.is_smooth or rule.algorithm == "threshold":
            return n_atoms
        wanted = n_atoms if rule.algorithm == "l1" else rule.n_nonzero or max(1, n_columns // 10)
        return int(min(wanted, n_atoms, n_columns))

    def tiles(self, values: Rows) -> Iterator[Coded]:
        """Code canonical float rows, some at a time."""
        step = _tile_rows(len(self.atoms), values.shape[1], scipy.sparse.issparse(values))
        for first in range(0, values.shape[0], step):
            span = slice(first, first + step)
            tile = canonical(values[span].astype(np.float64, copy=False))
            correlations = self._correlations(tile)
            yield Coded(span, tile, correlations, self._codes(correlations))

    def codes_and_errors(self, values: Rows) -> tuple[Rows, Vector]:
        """The codes of a few rows, and their `squared_errors`."""
        found = [(tile.codes, self.squared_errors(tile)) for tile in self.tiles(values)]
        codes, errors = zip(*found, strict=True)
        return stack(list(codes)), np.concatenate(errors)

    def squared_errors(self, tile: Coded) -> Vector:
        """Each row's squared distance from what its code restores."""
        if isinstance(tile.values, np.ndarray):
            return row_norms(self.residuals(tile.values, tile.codes), squared=True)
        # Sparse rows may be very wide, so they are never restored.
        n_atoms = len(self.atoms)
        doubled = 2 * tile.correlations[:, :n_atoms] - _times(tile.codes, self.gram[:, :n_atoms])
        explained = np.einsum("ij,ij->i", dense(tile.codes), doubled)
        return np.maximum(row_norms(tile.values, squared=True) - explained, 0)

    def residuals(self, values: Rows, codes: Rows) -> Matrix:
        """What the codes leave of the rows."""
        restored = _times(codes, self.atoms)
        return np.subtract(dense(values), restored, out=restored)

    def _correlations(self, tile: Rows) -> Matrix:
        correlations = self.correlate.apply(tile)
        spare = self.gram.shape[1] - len(self.atoms)
        return np.pad(correlations, [(0, 0), (0, spare)]) if spare else correlations

    def _codes(self, correlations: Matrix) -> Rows:
        rule, rank = self.rule, min(self.atoms.shape)
        if self.descent:
            return self.descent.codes(correlations)
        if rule.algorithm == "threshold":
            given = correlations[:, : len(self.atoms)]
            within = given.clip(-np.inf if rule.positive else -rule.alpha, rule.alpha)
            return scipy.sparse.csr_array(given - within)
        # The lasso goes on at full rank, by exchanging atoms.
        most_atoms = self.most_nonzero + (rule.algorithm == "l1")
        most_steps = int(rule.max_iter or _MOST_STEPS_AN_ATOM * rank)
        pursuit = Pursuit(
            rule.alpha, most_atoms, most_steps, rule.positive, rule.algorithm == "lars"
        )
        return pursuit.codes(correlations, np.require(self.gram, requirements="W"), rank)


def coder_bytes(n_atoms: int, n_columns: int) -> int:
    """The memory of a `Coder`, and of making it."""
    return 8 * 3 * n_atoms * (n_atoms + n_columns)


def scratch_bytes(n_atoms: int, n_columns: int, sparse: bool, n_rows: int) -> int:
    """The memory that coding this many rows needs."""
    width = padded(n_atoms, STRIDE) + _TILES_HELD * (n_atoms + (0 if sparse else n_columns))
    n_rows = min(n_rows, _tile_rows(n_atoms, n_columns, sparse))
    return 8 * (n_rows * width + min(n_atoms, n_columns) ** 2)


def _tile_rows(n_atoms: int, n_columns: int, sparse: bool) -> int:
    return max(48, _TILE_VALUES // max(padded(n_atoms, STRIDE), 0 if sparse else n_columns))


def _times(codes: Rows, matrix: Matrix) -> Matrix:
    """`codes @ matrix`, in which a row's bits are its own."""
    if scipy.sparse.issparse(codes):
        return codes @ matrix
    return Projection.of(matrix, np.float64).apply(canonical(codes))
