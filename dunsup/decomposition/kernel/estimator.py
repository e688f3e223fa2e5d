"""Kernel principal component analysis."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any, Literal

import numpy as np
import scipy.sparse

from dunsup.decomposition.kernel.similarities import Kernel, Name, Similarities, refuse_overflow
from dunsup.decomposition.kernel.solvers import (
    TILE_VALUES,
    Embedding,
    exact_bytes,
    exactly,
    landmark_bytes,
    through_landmarks,
)
from dunsup.engine import Dataset, Schema, require_memory
from dunsup.engine.team import holding
from dunsup.estimator import RowFunction, Transformer, numbered
from dunsup.estimator.base import NumberedOutputs
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import Count, NonNegative, Positive, Seed
from dunsup.numerics.arrays import Matrix, Rows, canonical, dense, read_only
from dunsup.numerics.moments import Moments
from dunsup.numerics.projection import Projection
from dunsup.numerics.streams import branch
from dunsup.preprocessing.covariance import column_moments
from dunsup.preprocessing.normalizer import normalized
from dunsup.sampling.draws import draw
from dunsup.sampling.landmarks import landmark_rows

# All eigenvectors of this many rows take about 600 MB. It is fixed, so that the result does not
# depend on the machine or on the memory limit.
_PRACTICAL_ROWS = 4000
# Landmarks of wider rows are spread in this many random directions.
_SKETCH_COLUMNS = 64


class KernelPCA(NumberedOutputs, Transformer):
    """Kernel PCA: the directions of most variance in a kernel's feature space, which may be curved.

    Up to 4,000 rows it is exact, with memory that grows as the square of the rows. Beyond that
    every row is projected on the span of well-spread landmarks (Nyström's method), and it is the
    exact PCA of those projections. That takes five passes over rows that are decoded once, with
    memory that grows as the square of the landmarks.

    Parameters
    ----------
    n_components : int or None
        How many components to keep. The default keeps all that have any variance.
    kernel : {"rbf", "poly", "cosine", "linear"}
        exp(-gamma |x - y|²), (gamma x·y + coef0) ** degree, the cosine of x and y, or x·y.
    gamma : float, optional
        By default 1 over the rows' mean squared distance from their mean or, for "poly", from
        zero. For standardized columns that is 1 / n_features.
    degree : int
        Of "poly".
    coef0 : float
        Of "poly".
    remove_zero_eig : bool
        Leave out components with no variance, and not give them as columns of zeros.
    n_landmarks : int
        More come closer to the exact result, at a cost that grows as their square.
    exact : bool or "auto"
        Whether to use all pairs of rows. "auto" does up to 4,000 rows, and warns beyond.
    random_state : int, generator or None
        The seed of the landmarks.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Each component's sum of squares over the training rows, falling.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each one's share of the variance in feature space.
    X_fit_ : ndarray or sparse array of shape (n_basis, n_features)
        The training rows, or the landmarks.
    eigenvectors_ : ndarray of shape (n_basis, n_components)
        Each component as a sum of those rows in feature space, times the root of its eigenvalue.
        In an exact fit without weights, these are the centred kernel matrix's eigenvectors.
    gamma_ : float
    exact_ : bool

    Examples
    --------
    >>> angles = np.linspace(0, 20, 200)
    >>> radii = np.tile([1, 4], 100)
    >>> rings = np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    >>> first = KernelPCA(1, gamma=0.5).fit_transform(rings)[:, 0]
    >>> sorted({(int(radius), bool(x * first[0] > 0)) for radius, x in zip(radii, first)})
    [(1, True), (4, False)]
    """

    method = "kernel-pca"

    def __init__(
        self,
        n_components: Count | None = None,
        *,
        kernel: Name = "rbf",
        gamma: Positive | None = None,
        degree: Count = 3,
        coef0: NonNegative = 1.0,
        remove_zero_eig: bool = False,
        n_landmarks: Count = 1000,
        exact: bool | Literal["auto"] = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.remove_zero_eig = remove_zero_eig
        self.n_landmarks = n_landmarks
        self.exact = exact
        self.random_state = random_state

    @property
    def X_fit_(self) -> Rows:
        if isinstance(basis := self._basis_, np.ndarray):
            return basis
        return scipy.sparse.csr_array(tuple(basis), (len(self._means_), self.n_features_in_))

    def _fit(self, data: Dataset, X: Any) -> None:
        with self._iterating(data) as (rows, seed):
            moments, _ = column_moments(rows)
            self.gamma_ = float(self.gamma or self._usual_gamma(moments))
            is_practical = rows.n_rows <= _PRACTICAL_ROWS
            is_wanted = is_practical if self.exact == "auto" else bool(self.exact)
            self.exact_ = is_wanted or rows.n_rows <= self.n_landmarks
            with np.errstate(over="ignore", invalid="ignore"):
                found = self._exactly(rows) if self.exact_ else self._approximately(rows, seed)
        self._adopt(found, moments.weight)

    def _usual_gamma(self, moments: Moments) -> float:
        about_zero = moments.mean @ moments.mean if self.kernel == "poly" else 0.0
        return 1 / (moments.variance.sum() + about_zero or 1.0)

    def _exactly(self, data: Dataset) -> Embedding:
        # The rows are gathered, joined, shifted and laid out for products.
        nbytes = (
            exact_bytes(data.n_rows, self.n_components) + 8 * data.n_rows * data.layout.row_bytes
        )
        work, advice = (
            f"Exact kernel PCA of {data.n_rows:,} rows",
            "Pass exact=False (--exact false)",
        )
        with holding(int(nbytes), work, advice):
            return exactly(data.sum(draw, 0, 1.0).block(), self._kernel(), self.n_components)

    def _approximately(self, data: Dataset, seed: int) -> Embedding:
        count = self.n_landmarks
        if (self.n_components or 0) > count:
            raise ValueError(
                f"{self.n_components:,} components cannot be found with n_landmarks={count:,}. "
                "Raise that."
            )
        nbytes = int(landmark_bytes(count) + 8 * count * data.layout.row_bytes)
        require_memory(nbytes, work := f"Kernel PCA on {count:,} landmarks", advice := "Use fewer")
        if self.exact == "auto":
            warnings.warn(
                f"The result is not exact: {data.n_rows:,} rows are too many, so they are "
                f"projected on {count:,} landmarks. Pass exact=True (--exact true) to insist, "
                "or exact=False to accept that.",
                stacklevel=users_level(),
            )
        sketch, width = None, data.n_features
        if width > 2 * _SKETCH_COLUMNS:
            random, width = np.random.default_rng(branch(seed, "sketch")), _SKETCH_COLUMNS
            directions = random.standard_normal((data.n_features, width))
            sketch = Projection.of(directions, np.float64, sparse=data.schema.sparse)
        landmarks = landmark_rows(data, count, seed, partial(_points, self.kernel, sketch), width)
        with holding(nbytes, work, advice):
            return through_landmarks(data, landmarks, self._kernel(), self.n_components)

    def _adopt(self, found: Embedding, weight: float) -> None:
        basis, self._centre_, self._means_, coefficients, eigenvalues, total = found
        count = len(eigenvalues)
        if self.n_components and not self.remove_zero_eig:
            count = min(self.n_components, len(self._means_) if self.exact_ else self.n_landmarks)
        if count == 0:
            raise ValueError(
                "To this kernel all rows are the same, or there is only 1 sample, so they have no "
                "components."
            )
        n_empty = count - len(eigenvalues)
        self.eigenvalues_ = np.pad(eigenvalues, (0, n_empty))
        self.eigenvectors_ = np.pad(
            np.ascontiguousarray(coefficients * np.sqrt(eigenvalues)), ((0, 0), (0, n_empty))
        )
        self.explained_variance_ratio_ = self.eigenvalues_ / (max(total, eigenvalues.sum()) or 1)
        self._basis_: Any = (
            np.array(basis)
            if isinstance(basis, np.ndarray)
            else [basis.data, basis.indices, basis.indptr]
        )
        self._weight_ = weight

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, self.degree, self.coef0)

    def _transformation(self, schema: Schema) -> RowFunction:
        kernel, basis, centre = self._kernel(), self.X_fit_, self._centre_
        roots = np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        coefficients = self.eigenvectors_ / roots
        # Rounding in the kernel's values, as a share of each component's standard deviation.
        growth = (np.linalg.norm(coefficients, axis=0) * np.sqrt(self._weight_) / roots).max()
        precision = kernel.precision(basis, centre, schema, growth)
        similarities = Similarities.of(kernel, basis, centre, schema.sparse, precision)
        project = Projection.of(coefficients, precision, centre=self._means_)
        columns = numbered("component", len(roots), schema.dtype)
        return RowFunction(partial(_components, similarities, project), columns)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)


def _points(kernel: Name, sketch: Projection | None, values: Rows) -> Matrix:
    """Where rows lie, for the purpose of spreading landmarks."""
    rows = normalized(canonical(values)) if kernel == "cosine" else values
    if sketch is None:
        return np.asarray(dense(rows), np.float64)
    return sketch.apply(canonical(rows), np.float64)


def _components(similarities: Similarities, project: Projection, values: Rows) -> Matrix:
    result = np.empty((values.shape[0], project.n_outputs), values.dtype)
    for rows, found in similarities.runs(values, TILE_VALUES):
        project.apply_into(read_only(found), result[rows])
    refuse_overflow(result)
    return result
