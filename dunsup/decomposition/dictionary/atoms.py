"""The atoms' side of learning: where they start, how they move, and what replaces the dead."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import row_norms

from dunsup.decomposition.dictionary.coding import Coder, Rule
from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Vector, dense, take_rows
from dunsup.numerics.compiling import kernel

# Atoms move one after another. Those of a group get what the others add from one matrix product.
_GROUP = 16
# A residual that is this small a share of its row is rounding, and no direction for an atom.
_ROUNDING = 1e-6


class Learner(NamedTuple):
    """The problem: codes by a rule, in atoms of length 1 that may have to be non-negative."""

    rule: Rule
    positive_atoms: bool

    def seeded(self, sample: Block, n_atoms: int, seed: int) -> Matrix:
        """Rows drawn by their weight and length, and random directions if those run out."""
        random = np.random.default_rng(seed)
        masses = sample.weights_or_ones() * row_norms(sample.values.astype(np.float64))
        keys = masses / random.standard_exponential(len(masses))
        rows = dense(take_rows(sample.values, np.argsort(-keys, kind="stable")[:n_atoms]))
        atoms = np.abs(random.standard_normal((n_atoms, rows.shape[1])))
        atoms = self.allowed(atoms, atoms)
        atoms[: len(rows)] = self.allowed(self._turned(rows.astype(np.float64)), atoms[: len(rows)])
        return atoms

    def allowed(self, directions: Matrix, fallback: Matrix) -> Matrix:
        """The atom nearest to each direction, or that of `fallback` where there is none."""
        directions = directions.clip(0) if self.positive_atoms else directions
        lengths = row_norms(directions)[:, None]
        return np.divide(directions, lengths, out=fallback.copy(), where=lengths > 0)

    def moved(
        self, atoms: Matrix, code_products: Matrix, row_products: Matrix, n_sweeps: int = 1
    ) -> Matrix:
        """New atoms. Each in turn becomes the best for the codes, given the others."""
        atoms = atoms.copy()
        for _ in range(n_sweeps):
            for first in range(0, len(atoms), _GROUP):
                group = slice(first, first + _GROUP)
                pulls = row_products[group] - code_products[group] @ atoms
                _move(atoms[group], code_products[group, group].copy(), pulls, self.positive_atoms)
        return atoms

    def revived(self, atoms: Matrix, dead: Vector, rows: Block) -> Matrix:
        """New atoms, in which those numbered `dead` are what is left of the worst coded rows."""
        if not len(dead):
            return atoms
        coder = Coder.of(atoms, self.rule, scipy.sparse.issparse(rows.values))
        codes, errors = coder.codes_and_errors(rows.values)
        worst = np.argsort(-errors * rows.weights_or_ones(), kind="stable")[: len(dead)]
        values = take_rows(rows.values, worst).astype(np.float64)
        left = coder.residuals(values, take_rows(codes, worst))
        left[row_norms(left) <= _ROUNDING * row_norms(values)] = 0
        atoms, dead = atoms.copy(), dead[: len(worst)]
        atoms[dead] = self.allowed(self._turned(left), atoms[dead])
        return atoms

    def _turned(self, directions: Matrix) -> Matrix:
        """With the signs that lose the least to clipping, if codes can take either."""
        if self.rule.positive or not self.positive_atoms:
            return directions
        is_negative = (directions * abs(directions)).sum(axis=1, keepdims=True) < 0
        return np.where(is_negative, -directions, directions)


@kernel
def _move(atoms: Matrix, code_products: Matrix, pulls: Matrix, positive: bool) -> None:
    n_atoms, n_columns = atoms.shape
    best = np.empty(n_columns)
    for atom in range(n_atoms):
        if not code_products[atom, atom] > 0:
            continue
        rate, size = 1 / code_products[atom, atom], 0.0
        for j in range(n_columns):
            value = atoms[atom, j] + rate * pulls[atom, j]
            best[j] = max(value, 0.0) if positive else value
            size += best[j] ** 2
        if not 0 < size < np.inf:
            continue
        scale = 1 / np.sqrt(size)
        for j in range(n_columns):
            atoms[atom, j], best[j] = scale * best[j], scale * best[j] - atoms[atom, j]
        for other in range(atom + 1, n_atoms):
            shared = code_products[other, atom]
            for j in range(n_columns):
                pulls[other, j] -= shared * best[j]
