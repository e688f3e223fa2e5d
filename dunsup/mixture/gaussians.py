"""What all mixtures share: a model that is a weighted set of Gaussians."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from dunsup.engine import Dataset, Schema, require_memory
from dunsup.estimator import Estimator, RowFunction
from dunsup.estimator.caller import users_level
from dunsup.estimator.pictures import Axis, Picture, convergence
from dunsup.estimator.results import single
from dunsup.mixture.covariances import Form, inverses
from dunsup.mixture.density import Density
from dunsup.mixture.history import History
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.numerics.arrays import Array, Rows

# Covariances and factors as they were, are and will be, the kernel's layout, sums and their merges.
_COPIES_OF_COVARIANCES = 16


class Gaussians(Estimator):
    """Gives each row a density. A subclass says how many Gaussians it has."""

    covariance_type: str
    max_iter: int
    converged_: bool

    def score_samples(self, X: Any) -> Any:
        """The log density at each row of `X`, which is low for outliers. Lazy if `X` is."""
        return self._apply(X, self._log_density)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        if len(self.lower_bounds_) > 1:
            caption = "How well the mixture fits after each step. The fit ends when it levels off."
            yield convergence(self.lower_bounds_, Axis("bound on the log-likelihood"), caption)

    @property
    def precisions_(self) -> Array:
        """The inverses of `covariances_`."""
        return self._form.public(inverses(self._mixture().factors))

    @property
    def _form(self) -> Form:
        return Form(self.covariance_type)

    @property
    def _n_gaussians(self) -> int:
        raise TypeError(f"{type(self).__name__} does not define _n_gaussians.")

    def _matched(self, X: Any, *, reset: bool = False, for_results: bool = False) -> Dataset:
        data = super()._matched(X, reset=reset, for_results=for_results)
        if data.schema.sparse:
            raise ValueError(
                "A Gaussian mixture needs dense rows, and these are sparse. Reduce them with PCA "
                "or TruncatedSVD first (--pca on the command line), or make them dense."
            )
        return data

    def _mixture(self) -> Mixture:
        spreads = self.covariances_, self.precisions_cholesky_
        n_columns = self.means_.shape[1]
        return Mixture(
            self.weights_, self.means_, *(self._form.internal(s, n_columns) for s in spreads)
        )

    def _density(self) -> Density:
        return self._mixture().density()

    def _model_bytes(self, data: Dataset) -> int:
        n_values = math.prod(self._form.shape(self._n_gaussians, data.n_features))
        return _COPIES_OF_COVARIANCES * 8 * (n_values + self._n_gaussians * data.n_features)

    def _check_size(self, data: Dataset) -> None:
        """Refuse what is known not to work before a row is read."""
        cheaper = (
            'Use covariance_type="diag" (--covariance-type diag), r'
            if self._form.is_matrix
            else "R"
        )
        require_memory(
            self._model_bytes(data),
            f"A mixture of {self._n_gaussians:,} components with {self.covariance_type} "
            f"covariances of {data.n_features:,} columns",
            f"{cheaper}educe the columns with --pca, ask for fewer components",
        )

    def _store_gaussians(self, mixture: Mixture, m_step: MStep, history: History) -> None:
        self.weights_, self.means_, self.reg_covar_ = mixture.weights, mixture.means, m_step.added
        self.covariances_, self.precisions_cholesky_ = map(self._form.public, mixture[2:])
        self.lower_bounds_, self.repairs_, self.lower_bound_ = history[:3]

    def _convergence_notes(self) -> list[str]:
        note = f"The fit did not converge within max_iter={self.max_iter}. Raise max_iter or tol."
        return [note] if self.max_iter and not self.converged_ else []

    def _repair_notes(self) -> list[str]:
        note = (
            f"Components were repaired in {len(self.repairs_)} iterations (see repairs_): one that "
            "lost all its weight took half of another, or one that collapsed was widened."
        )
        return [note] if len(self.repairs_) else []

    def _warn(self, notes: list[str]) -> None:
        for note in notes:
            warnings.warn(note, ConvergenceWarning, stacklevel=users_level())

    def _log_density(self, schema: Schema) -> RowFunction:
        scorer = self._density().for_rows(schema.dtype)
        return RowFunction(scorer.log_densities, single("log_density", schema.dtype))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
