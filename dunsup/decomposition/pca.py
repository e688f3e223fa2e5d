"""Principal component analysis."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.decomposition.base import Decomposition, Solver
from dunsup.decomposition.dimension import most_likely_count
from dunsup.decomposition.residuals import Residuals
from dunsup.engine import Dataset, Schema, require_memory
from dunsup.engine.inputs import weighted
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.parameters import Count, CountOrZero, NonNegative, Seed, Share
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Vector, float_type
from dunsup.numerics.moments import degrees_of_freedom, refuse_underflow


class PCA(Decomposition):
    """Principal component analysis: the directions in which the rows vary most.

    Up to about a thousand columns it is exact and makes one pass, with memory that grows as the
    square of the columns. For a few components of more columns it iterates until they are
    accurate, with a pass each time and memory for columns times components. Sparse rows are
    centred without being made dense.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        How many components to keep, or the share of the variance that they must exceed. "mle"
        keeps those that stand out from the noise. The default keeps all.
    whiten : bool
        Scale each component of the result to variance 1.
    svd_solver : {"auto", "covariance_eigh", "tsqr", "randomized", "full", "arpack"}
        "auto" chooses by the shape of the input, and changes to "tsqr", with a second pass, if
        the covariance cannot resolve the components. "full" is "tsqr", and "arpack" is
        "randomized" run to the last digits.
    tol : float
        The residual of each component, as a share of its variance, at which the randomized solver
        stops. 0 leaves that to the solver.
    iterated_power : int or "auto"
        A fixed number of iterations for the randomized solver, in the place of `tol`.
    n_oversamples : int
        How many directions the randomized solver follows beyond `n_components`.
    random_state : int, generator or None
        The seed of the randomized solver's start.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, by falling variance. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        Each component's variance, its share of all variance, and its singular value.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components that are left out.
    n_components_, n_samples_ : int
    solver_ : str
        The solver that gave the result.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 3)) * [10, 5, 0.1]
    >>> model = PCA(0.99).fit(X)
    >>> model.explained_variance_ratio_.round(1), model.transform(X).shape
    (array([0.8, 0.2]), (1000, 2))
    """

    method = "pca"

    def __init__(
        self,
        n_components: Count | Share | Literal["mle"] | None = None,
        *,
        whiten: bool = False,
        svd_solver: Solver = "auto",
        tol: NonNegative = 0.0,
        iterated_power: CountOrZero | Literal["auto"] = "auto",
        n_oversamples: Count = 10,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.random_state = random_state

    @property
    def n_samples_(self) -> int:
        return self.n_rows_

    def score_samples(self, X: Any) -> Any:
        """Each row's log density under probabilistic PCA. The result is lazy if `X` is."""
        return self._apply(X, self._log_density)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows. One pass."""
        data, results = self.row_results(self._matched(X))
        return results["log_density"].mean(weighted(data, sample_weight))

    def get_covariance(self) -> Matrix:
        """The covariance of probabilistic PCA: that of the components, and noise elsewhere."""
        check_is_fitted(self)
        along = np.maximum(self.explained_variance_, self.noise_variance_)
        return self._symmetric(along, self.noise_variance_)

    def get_precision(self) -> Matrix:
        """The inverse of `get_covariance()`."""
        check_is_fitted(self)
        return self._symmetric(*self._precisions())

    def _fit(self, data: Dataset, X: Any) -> None:
        request = None if self.n_components == "mle" else self.n_components
        spectrum = self._solve(data, request, self.svd_solver, self.iterated_power, centre=True)
        refuse_underflow(spectrum.spreads, spectrum.mean)
        freedom = degrees_of_freedom(spectrum.weight, spectrum.typical_weight)
        n_directions = min(spectrum.n_samples, data.n_features)
        if self.n_components == "mle":
            if n_directions < data.n_features:
                raise ValueError('n_components="mle" needs at least as many rows as columns.')
            spectrum = spectrum.first(most_likely_count(spectrum.spreads, spectrum.n_samples))
        self._adopt(spectrum, freedom)
        self.mean_ = spectrum.mean
        n_left_out = max(0, n_directions - self.n_components_)
        self.noise_variance_ = spectrum.remainder / freedom / n_left_out if n_left_out else 0.0
        # A direction with no more spread than rounding gives is empty, and is not blown up.
        epsilon = np.finfo(float_type(data.dtype)).eps if data.dtype.kind == "f" else 0.0
        sizes = self.mean_**2 + self.explained_variance_ @ self.components_**2
        from_solver = (64 * np.finfo(np.float64).eps) ** 2 * self.explained_variance_[0]
        self._rounding_ = float(epsilon) ** 2 / 4 * (self.components_**2 @ sizes) + from_solver

    def _centre(self) -> Vector:
        return self.mean_

    def _scales(self) -> Vector:
        if not self.whiten:
            return super()._scales()
        variances = self.explained_variance_
        return np.sqrt(np.where(variances > self._rounding_, variances, variances.max() or 1.0))

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"log_density": self._log_density}

    def _precisions(self) -> tuple[Vector, float]:
        """The inverse variance along each component, and along every other direction."""
        # Where the training rows do not vary at all, the density is very narrow and still finite.
        least = np.maximum(
            self._rounding_, np.finfo(np.float64).eps ** 2 * (not self._rounding_.any())
        )
        along = 1 / np.maximum(self.explained_variance_, np.maximum(self.noise_variance_, least))
        is_complete = self.n_components_ == self.n_features_in_
        return along, 0.0 if is_complete else 1 / max(self.noise_variance_, least.min())

    def _log_density(self, schema: Schema) -> RowFunction:
        (along, away), n_others = self._precisions(), self.n_features_in_ - self.n_components_
        log_determinant = np.log(along).sum() + (n_others and n_others * np.log(away))
        constant = (log_determinant - self.n_features_in_ * np.log(2 * np.pi)) / 2
        residuals = Residuals.of(self.components_, self.mean_, schema.sparse)
        density = partial(residuals.weighted_squares, -along / 2, -away / 2, constant)
        return RowFunction(density, single("log_density", schema.dtype))

    def _symmetric(self, along: Vector, away: float) -> Matrix:
        """The matrix with these eigenvalues along the components, and `away` elsewhere."""
        size = self.n_features_in_
        require_memory(8 * size**2, f"A matrix of {size:,} x {size:,}", "Use components_")
        matrix = (self.components_.T * (along - away)) @ self.components_
        matrix.flat[:: size + 1] += away
        return matrix
