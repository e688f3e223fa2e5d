"""What PCA and truncated SVD share: the choice of solver, and the maps to components and back."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.decomposition.exact import by_covariance, by_tsqr
from dunsup.decomposition.matching import MatchedComponents
from dunsup.decomposition.randomized import Effort, by_iteration, require_room
from dunsup.decomposition.residuals import Residuals
from dunsup.decomposition.spectrum import Spectrum
from dunsup.engine import Dataset, Schema
from dunsup.engine.joining import in_blocks_of
from dunsup.estimator import RowFunction, Transformer, numbered
from dunsup.estimator.base import NumberedOutputs, Result
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.projection import Projection, precision_for
from dunsup.numerics.scatter import Wanted
from dunsup.preprocessing.projecting import projecting

Solver: TypeAlias = Literal["auto", "covariance_eigh", "tsqr", "randomized", "full", "arpack"]

# An exact solver is always quick up to the first of these sides, and seldom past the second.
_SMALL_SIDE, _LARGE_SIDE = 256, 4096
# Each block of a pass fills and adds a sum for every column, however few entries it has.
_BLOCK_BYTES_A_COLUMN = 256


class Decomposition(MatchedComponents, NumberedOutputs, Transformer):
    """A model that maps rows onto orthonormal components."""

    n_components: Any
    n_oversamples: int
    tol: float

    n_components_: int
    components_: Matrix
    singular_values_: Vector
    explained_variance_: Vector
    explained_variance_ratio_: Vector
    solver_: str

    def inverse_transform(self, X: Any) -> Any:
        """The rows that have these components and nothing else. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self.n_components_, self._inverse)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from `inverse_transform(transform(X))`, lazy if `X` is."""
        return self._apply(X, self._reconstruction_error)

    def _centre(self) -> Vector:
        """The point that the components start from."""
        return np.zeros(self.n_features_in_)

    def _scales(self) -> Vector:
        """What each component is divided by."""
        return np.ones(self.n_components_)

    def _solve(
        self, data: Dataset, request: Any, solver: Solver, n_iter: int | str, *, centre: bool
    ) -> Spectrum:
        """The components of `request`: a count, a share of the variance, or None."""
        is_share = request is not None and request < 1
        wanted = (
            Wanted(data.n_features, request) if is_share else Wanted(request or data.n_features)
        )
        if not is_share:
            check_count(request, data)
        chosen = _choose_solver(data, wanted) if solver == "auto" else solver
        if chosen == "covariance_eigh":
            spectrum, is_accurate = by_covariance(data, wanted, centre)
            chosen = chosen if is_accurate or solver != "auto" else "tsqr"
        if chosen in ("tsqr", "full"):
            chosen, spectrum = "tsqr", by_tsqr(data, centre)
        if chosen in ("randomized", "arpack"):
            tol = self.tol or (0.0 if solver == "arpack" else None)
            effort = Effort(self.n_oversamples, tol, None if isinstance(n_iter, str) else n_iter)
            require_room(wanted, effort, data.n_features)
            if data.schema.sparse:
                data = in_blocks_of(data, _BLOCK_BYTES_A_COLUMN * data.n_features)
            with self._iterating(data) as (rows, seed):
                wanted = wanted._replace(number=min(wanted.number, rows.n_rows))
                chosen, spectrum = "randomized", by_iteration(rows, wanted, centre, effort, seed)
        self.solver_ = chosen
        if is_share:
            count = min(spectrum.count_for(request), max(1, spectrum.rank))
        else:
            check_count(request, data)
            count = request or min(spectrum.n_samples, data.n_features)
        return spectrum.padded(count).first(count)

    def _adopt(self, spectrum: Spectrum, divisor: float) -> None:
        self.n_components_ = len(spectrum.components)
        self.components_ = spectrum.components
        self.singular_values_ = spectrum.singular_values
        self.explained_variance_ = spectrum.spreads / divisor
        self.explained_variance_ratio_ = spectrum.shares

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"reconstruction_error": self._reconstruction_error}

    def _transformation(self, schema: Schema) -> RowFunction:
        centre, values = self._centre(), self.singular_values_
        # A row's parts along the leading components cancel on their way into the last that
        # is not empty.
        size = np.hypot(values.max(), np.sqrt(self.n_rows_ * (centre @ centre)) * schema.sparse)
        precision = precision_for(schema.dtype, size, values[values >= 1e-12 * values.max()].min())
        matrix = self.components_.T / self._scales()
        project = Projection.of(matrix, precision, sparse=schema.sparse, centre=centre)
        return projecting(project, schema, numbered("component", self.n_components_, schema.dtype))

    def _inverse(self, schema: Schema) -> RowFunction:
        matrix = self.components_ * self._scales()[:, None]
        restore = Projection.of(matrix, schema.dtype, sparse=schema.sparse, offset=self._centre())
        return projecting(restore, schema, self._feature_schema(schema.dtype))

    def _reconstruction_error(self, schema: Schema) -> RowFunction:
        residuals = Residuals.of(self.components_, self._centre(), schema.sparse)
        error = partial(residuals.weighted_squares, np.zeros(self.n_components_), 1.0, 0.0)
        return RowFunction(error, single("reconstruction_error", schema.dtype))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_


def check_count(n_components: int | None, data: Dataset) -> None:
    """Raise if there are fewer columns than components, or fewer rows as far as is known."""
    lengths = data.layout.lengths
    if lengths is not None and not any(lengths):
        raise ValueError("The input has no rows.")
    limits = [(data.n_features, "columns", "n_features")]
    limits += [] if lengths is None else [(sum(lengths), "rows", "n_samples")]
    for limit, what, name in limits:
        if n_components is not None and n_components > limit:
            raise ValueError(
                f"n_components={n_components} is more than the number of {what} ({name}={limit})."
            )


def _choose_solver(data: Dataset, wanted: Wanted) -> Solver:
    """The solver that should be quickest. It looks at the shape of the input and nothing else."""
    n, d = data.layout.nominal_rows, data.n_features
    side = min(n, d)
    exact: Solver = "tsqr" if 2 * n <= d else "covariance_eigh"
    if wanted.share < 1:
        return exact if side <= _LARGE_SIDE else "randomized"
    if d <= _SMALL_SIDE or 4 * wanted.number >= side or (d <= 1000 and n >= 10 * d):
        return exact
    # Rough counts of operations at the speed of a matrix product, for about ten passes.
    width, entries = wanted.number + 25, n * data.layout.row_bytes / 8
    sparse = data.schema.sparse
    iterating = (400 * entries if sparse else 40 * n * d) * width + 400 * d * width**2
    summing = 50 * entries**2 / max(n, 1) if sparse else n * d * d
    solving = 40 * n * n * d if exact == "tsqr" else summing + 15 * d**3
    return exact if solving <= iterating else "randomized"
