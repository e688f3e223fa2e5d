"""What the k-means estimators share: a model that is a set of centres."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dunsup.cluster.assignment import Assignment, Costs
from dunsup.cluster.groups import labeller
from dunsup.cluster.seeding import seeding_bytes
from dunsup.engine import Block, Dataset, Schema, despite_restarts, require_memory
from dunsup.engine.inputs import is_lazy, weighted
from dunsup.engine.together import Fit, together
from dunsup.estimator import Clusterer, RowFunction, Transformer, numbered
from dunsup.estimator.base import NumberedOutputs, Result
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import check_parameters
from dunsup.estimator.refitting import Moves
from dunsup.estimator.results import single, table_of
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, read_only, require_finite
from dunsup.numerics.distances import distances_to, paired_squares
from dunsup.numerics.moments import Moments, moments_of, refuse_underflow, require_weight
from dunsup.preprocessing.normalizer import normalized

# The centres as they were, are and will be, their means, and their layouts for the search.
_COPIES_OF_CENTRES = 8


class CentroidModel(NumberedOutputs, Clusterer, Transformer):
    """Assigns each row to the nearest of `cluster_centers_`."""

    n_clusters: int
    metric: str
    init: Any
    n_init: Any
    cluster_centers_: Matrix

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`, in one pass."""
        rows = self._comparable(weighted(self._matched(X), sample_weight)).floats()
        return -self._cost_of(rows.sum(_inertia, self._geometry(rows.schema)))

    def fit_from(self, earlier: CentroidModel, X: Any, **guidance: Any) -> Moves:
        """Fit to `X` from the centres of `earlier`, so that cluster i stays i."""
        start = earlier.cluster_centers_
        init, self.init = self.init, start
        try:
            self.fit(X, **guidance)
        finally:
            self.init = init
        return Moves.of_centres(start, self.cluster_centers_)

    @classmethod
    def fit_together(cls, candidates: Sequence[Self], X: Any) -> None:
        """Fit each of the candidates to `X`, with the same result as alone and in fewer passes.

        They share the decoded rows, every pass, and those samples that they would draw alike.
        """
        for candidate in candidates:
            check_parameters(cls.__init__, candidate.get_params(deep=False))
        data = table_of(X)
        for metric in dict.fromkeys(candidate.metric for candidate in candidates):
            alike = [candidate for candidate in candidates if candidate.metric == metric]
            despite_restarts(partial(cls._fit_alike, alike, data, X))

    @classmethod
    def _fit_alike(cls, candidates: Sequence[Self], data: Dataset, X: Any) -> None:
        with candidates[0]._comparable(data).cached_floats() as rows:
            together(rows, [candidate._as_one_of_many(rows, X) for candidate in candidates])

    def _as_one_of_many(self, rows: Dataset, X: Any) -> Fit:
        def fit(shared: Dataset) -> None:
            self._forget()
            with self._training(X, None) as data:
                self._check_size(data)
                self._fit_comparable(shared, X)
                self.n_rows_ = shared.n_rows

        nbytes = self._model_bytes(rows) + seeding_bytes(rows, self._n_centres)
        return Fit(fit, nbytes, Assignment(rows, self._n_centres).hint_bytes)

    def _fit(self, data: Dataset, X: Any) -> None:
        self._check_size(data)
        self._fit_comparable(self._comparable(data), X)

    def _fit_comparable(self, data: Dataset, X: Any) -> None:
        """As `_fit`, for rows that `_comparable` has given."""
        raise TypeError(f"{type(self).__name__} does not define _fit_comparable.")

    @property
    def _n_centres(self) -> int:
        return self.n_clusters

    @property
    def _spherical(self) -> bool:
        return self.metric == "cosine"

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _n_starts(self, if_random: int) -> int:
        if isinstance(self.init, str) or callable(self.init):
            plain = self.init == "random" or callable(self.init)
            return (if_random if plain else 1) if self.n_init == "auto" else self.n_init
        return 1

    def _comparable(self, data: Dataset) -> Dataset:
        """Rows whose Euclidean distances order the centres as the metric does."""
        if not self._spherical:
            return data
        return data.floats().map(_directions, data.floats().schema)

    def _cost_of(self, squares: float) -> float:
        return squares / 2 if self._spherical else squares

    def _model_bytes(self, data: Dataset) -> int:
        return _COPIES_OF_CENTRES * 8 * self._n_centres * data.n_features

    def _check_size(self, data: Dataset) -> None:
        """Refuse what is known not to work before a row is read."""
        work = f"A model of {self._n_centres:,} centres of {data.n_features:,} columns"
        require_memory(
            self._model_bytes(data), work, "Ask for fewer clusters or reduce the columns with --pca"
        )
        if data.layout.lengths is not None and 0 < data.n_rows < self._n_centres:
            raise ValueError(
                f"There are more clusters than rows: {self._n_centres:,} clusters cannot be made "
                f"of {data.n_rows:,} sample{'s' * (data.n_rows != 1)}. Ask for fewer."
            )

    def _moments(self, rows: Dataset) -> Moments:
        """The first pass, which also checks the rows."""
        moments = rows.sum(_moments)
        self._check_size(rows)
        if self._spherical and moments.weight == 0:
            raise ValueError("Every row is zero or has no weight, so none has a direction.")
        require_weight(moments.weight)
        refuse_underflow(moments.squares, moments.mean)
        return moments

    def _costs(self, rows: Assignment, centres: Matrix, X: Any) -> Costs:
        """The costs of the centres as they will be stored, with labels if `X` is in memory."""
        stored = centres.astype(rows.data.dtype, copy=False)
        return rows.costs(stored, keep_labels=not is_lazy(X))

    def _describe(self, costs: Costs, X: Any) -> None:
        """Set the attributes that describe the training rows."""
        self.inertia_, self.cluster_sizes_ = self._cost_of(costs.inertia), costs.sizes
        self.labels_ = self.predict(X) if is_lazy(X) else np.concatenate(costs.labels)

    def _warn_of_empty_clusters(self) -> None:
        if (n_found := np.count_nonzero(self.cluster_sizes_)) < self._n_centres:
            warnings.warn(
                f"Only {n_found} distinct clusters were found, and n_clusters is "
                f"{self._n_centres}. The rows may have no more distinct values than that.",
                ConvergenceWarning,
                stacklevel=users_level(),
            )

    def _results(self) -> dict[str, Result]:
        return {"label": self._label, "distance": self._distance}

    def _label(self, schema: Schema) -> RowFunction:
        return RowFunction(self._geometry(schema).labels, single("label", np.int32))

    def _distance(self, schema: Schema) -> RowFunction:
        return RowFunction(self._geometry(schema).least_distances, single("distance", schema.dtype))

    def _transformation(self, schema: Schema) -> RowFunction:
        columns = numbered("distance", len(self.cluster_centers_), schema.dtype)
        measure = distances_to(self._points(schema), schema.dtype, sparse=schema.sparse)
        return RowFunction(partial(_distances, measure, self._spherical), columns)

    def _geometry(self, schema: Schema) -> _Geometry:
        points = read_only(np.asarray(self._points(schema), np.float64))
        return _Geometry(points, labeller(points, schema), self._spherical)

    def _points(self, schema: Schema) -> Matrix:
        points = np.asarray(self.cluster_centers_)  # Users set these by hand too.
        if points.shape[1:] != schema.row_shape or not len(points):
            raise ValueError(
                f"cluster_centers_ has shape {points.shape}, and the rows have "
                f"{schema.n_columns} columns."
            )
        return points


class _Geometry(NamedTuple):
    points: Matrix
    nearest: Callable[[Rows], Vector]
    spherical: bool

    def labels(self, values: Rows) -> Vector:
        values = canonical(normalized(values)) if self.spherical else values
        return self.nearest(values)

    def least_distances(self, values: Rows) -> Vector:
        return _distances(self._to_nearest, self.spherical, values)

    def least_squares(self, values: Rows) -> Vector:
        """The squared Euclidean distances of the rows, as they are, to their nearest centres."""
        return paired_squares(values, self.points, self.nearest(values))

    def _to_nearest(self, values: Rows) -> Vector:
        return np.sqrt(self.least_squares(values)).astype(values.dtype)


def _distances(euclidean: Callable[[Rows], Matrix], spherical: bool, values: Rows) -> Matrix:
    """Euclidean distances, or 1 - cosine, which is 1 for a row of zeros."""
    if not spherical:
        return euclidean(values)
    costs = euclidean(canonical(normalized(values))) ** 2 / 2
    costs[_is_zero(values)] = 1
    return costs


def _is_zero(values: Rows) -> Vector:
    is_dense = isinstance(values, np.ndarray)
    return np.asarray(np.any(values, axis=1) if is_dense else abs(values).sum(axis=1)) == 0


def _directions(block: Block) -> Block:
    """Rows of unit length. A row of zeros has no direction, and gets no weight."""
    require_finite(block.values)
    is_zero = _is_zero(block.values)
    weights = read_only(block.weights_or_ones() * ~is_zero) if is_zero.any() else block.weights
    return block._replace(values=normalized(block.values), weights=weights)


def _moments(block: Block) -> Moments:
    return moments_of(block.values, block.weights)


def _inertia(block: Block, geometry: _Geometry) -> float:
    require_finite(block.values)
    return float(geometry.least_squares(block.values) @ block.weights_or_ones())
