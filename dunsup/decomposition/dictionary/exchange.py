"""A way out of the usual local minimum, in which one atom serves for two and two serve for one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.decomposition.dictionary.atoms import Learner
from dunsup.decomposition.dictionary.coding import Coder
from dunsup.engine import Block
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, dense

_MOST_EXCHANGES = 16
# An exchange is sought among this many of the least needed atoms, and of the worst fitting.
_CANDIDATES = 3
_POWER_ITERATIONS = 12
# An atom that is given up is averaged into another if their cosine is above this.
_ALIKE = 0.7


def exchanged(atoms: Matrix, sample: Block, learner: Learner, tol: float) -> tuple[Matrix, float]:
    """Give up one atom and split another, while that lowers the objective by the share `tol`.

    Returns the atoms, which are `atoms` itself if no exchange helps, and the sample's objective.
    """
    sample = sample._replace(values=canonical(sample.values.astype(np.float64, copy=False)))
    fit = _Fit.of(atoms, sample, learner)
    for _ in range(_MOST_EXCHANGES):
        tried = (_Fit.of(each, sample, learner) for each in fit.exchanges(learner))
        better = next((new for new in tried if new.objective * (1 + tol) < fit.objective), None)
        if better is None:
            break
        fit = better
    return fit.atoms, fit.objective


class _Fit(NamedTuple):
    """Rows with their codes in some atoms."""

    atoms: Matrix
    values: Rows
    weights: Vector
    codes: Rows
    errors: Vector
    objective: float

    @classmethod
    def of(cls, atoms: Matrix, rows: Block, learner: Learner) -> _Fit:
        coder = Coder.of(atoms, learner.rule, scipy.sparse.issparse(rows.values))
        (codes, errors), weights = coder.codes_and_errors(rows.values), rows.weights_or_ones()
        objective = float(weights @ (errors / 2 + learner.rule.penalties(codes)))
        return cls(atoms, rows.values, weights, codes, errors, objective)

    def exchanges(self, learner: Learner) -> Iterator[Matrix]:
        """Other atoms, the most promising first."""
        atoms, squares = self.atoms, self.codes**2
        energies, sizes = self.weights @ squares, squares.sum(axis=1)
        cosines = atoms @ atoms.T - np.eye(len(atoms))
        partners = abs(cosines).argmax(axis=1)
        cosines = cosines[np.arange(len(atoms)), partners]
        # What an atom's rows would lose by taking its partner instead.
        needs = energies * (1 - cosines**2)
        # A row's error is blamed on its atoms, in proportion to their squared codes.
        per_square = np.divide(self.weights, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        blames = (per_square * self.errors) @ squares
        worst, spare = (np.argsort(key, kind="stable")[:_CANDIDATES] for key in (-blames, needs))
        for split in worst[blames[worst] > 0]:
            own = dense(squares[:, [split]]).ravel()
            spread = self._spread(split, per_square * own, own)
            for atom in spare[spare != split]:
                new, partner = atoms.copy(), partners[atom]
                if abs(cosines[atom]) > _ALIKE and energies[atom] > 0:
                    turned = np.sign(cosines[atom]) * atoms[atom]
                    new[partner] = energies[partner] * atoms[partner] + energies[atom] * turned
                new[[atom, split]] = atoms[split] + spread, atoms[split] - spread
                changed = (new != atoms).any(axis=1)
                new[changed] = learner.allowed(new[changed], atoms[changed])
                yield new

    def _spread(self, atom: int, weights: Vector, squared_codes: Vector) -> Vector:
        """The main direction in which these rows stray from an atom, at its typical length."""
        atoms, values, codes = self.atoms, self.values, self.codes
        # The residuals are never formed, since sparse rows may be very wide.
        along = np.zeros(len(weights))
        along[np.argmax(weights * self.errors)] = 1
        for _ in range(_POWER_ITERATIONS):
            direction = along @ values - (along @ codes) @ atoms
            direction -= (direction @ atoms[atom]) * atoms[atom]
            direction /= abs(direction).max() or 1
            direction /= np.linalg.norm(direction) or 1
            parts = values @ direction - codes @ (atoms @ direction)
            along = weights * parts
        return direction * np.sqrt((along @ parts) / (weights @ squared_codes))
