"""The metrics. Each turns rows into points whose reduced distances are in the metric's order."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dunsup.engine import Dataset
from dunsup.numerics.arrays import BadValue, Matrix, Rows, Vector, dense, read_only
from dunsup.numerics.meetings import MAGNITUDES, SQUARES, TANIMOTO, all_pairs
from dunsup.numerics.moments import refuse_overflow
from dunsup.numerics.projection import Projection
from dunsup.preprocessing import Whitener
from dunsup.preprocessing.normalizer import normalized

Metric: TypeAlias = Literal[
    "euclidean", "manhattan", "cosine", "mahalanobis", "tanimoto", "haversine", "haversine-km"
]

_EARTH_KM = 6371.0088
"""The mean radius."""
_MOST_SPARSE_COLUMNS = 10_000
# A latitude of 90 degrees that was converted in float32 is a little over a right angle.
_RIGHT_ANGLE = 1.000001


class Space(NamedTuple):
    """A metric, with what it has learnt from the rows. The fields are plain, for a model file."""

    metric: str
    centre: Vector | None = None
    whitening: Matrix | None = None

    @classmethod
    def of(cls, metric: str, data: Dataset, parameters: Mapping[str, Any] | None = None) -> Space:
        """The metric for these rows. Mahalanobis makes a pass, unless it is given `V` or `VI`."""
        n_columns = data.n_features
        if data.schema.sparse and n_columns > _MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"Neighbours are found among dense rows, and these sparse ones have {n_columns:,} "
                f"columns, of at most {_MOST_SPARSE_COLUMNS:,}. Reduce them first, with --pca 100 "
                "or TruncatedSVD."
            )
        if metric.startswith("haversine") and n_columns != 2:
            raise ValueError(
                f"{metric} takes two columns, latitude and then longitude, and not {n_columns}."
            )
        if metric.startswith("haversine") and _is_longitude_first(names := data.feature_names):
            raise ValueError(
                f"{metric} takes latitude and then longitude, and the columns are the other way "
                f"round. Pass --columns {','.join(reversed(names or ()))}, or swap them."
            )
        if parameters and (metric != "mahalanobis" or list(parameters) not in (["V"], ["VI"])):
            raise ValueError(
                'metric_params is for "mahalanobis", and holds either the covariance "V" or its '
                f'inverse "VI". It has {", ".join(map(str, parameters))} for "{metric}".'
            )
        if metric != "mahalanobis":
            return cls(metric)
        if parameters:
            return cls(metric, np.zeros(n_columns), _root_of(parameters, n_columns))
        whitener = Whitener().fit(data)
        return cls(metric, whitener.mean_, whitener.whitening_)

    @property
    def kind(self) -> int:
        """The kind of reduced distance between points."""
        return {"manhattan": MAGNITUDES, "tanimoto": TANIMOTO}.get(self.metric, SQUARES)

    @property
    def is_euclidean(self) -> bool:
        """Whether the distance is the straight one between points."""
        return self.metric in ("euclidean", "mahalanobis")

    @property
    def is_on_sphere(self) -> bool:
        return self.metric.startswith("haversine")

    @property
    def radius(self) -> float:
        """Of that sphere."""
        return 1.0 if self.metric == "haversine" else _EARTH_KM

    def width(self, n_columns: int) -> int:
        """The columns of the points of rows that have this many."""
        return n_columns + (self.metric not in ("euclidean", "manhattan", "mahalanobis"))

    def check(self, values: Rows) -> None:
        """Raise for float rows that have no distances in this metric."""
        flat = (values if isinstance(values, np.ndarray) else values.data).reshape(-1)
        with np.errstate(all="ignore"):
            if not np.isfinite(4 * (flat @ flat)):  # Points are float64, in which more fits.
                refuse_overflow(4 * np.square(flat, dtype=np.float64).sum(keepdims=True), values)
        if self.is_on_sphere:
            self._check_places(dense(values))

    def points(self, values: Rows) -> Matrix:
        """The float64 point of each row, which depends on that row alone."""
        rows = read_only(np.asarray(dense(values), np.float64))
        if self.whitening is not None and self.centre is not None:
            return Projection.of(self.whitening, np.float64, centre=self.centre).apply(rows)
        if self.metric == "cosine":
            # A row of zeros gets a direction of its own, at a right angle to all others.
            return np.column_stack([normalized(rows), ~rows.any(axis=1)])
        if self.metric == "tanimoto":
            return np.column_stack([rows, np.square(rows).sum(axis=1)])
        if self.is_on_sphere:
            north, east = (rows if self.metric == "haversine" else np.radians(rows)).T
            from_axis = np.cos(north)
            return np.c_[from_axis * np.cos(east), from_axis * np.sin(east), np.sin(north)]
        return rows

    def reduced(self, distances: Any) -> Any:
        """The reduced distances between the points of rows that are this far apart."""
        distances = np.float64(distances)
        if self.is_on_sphere:
            halves = np.minimum(distances / self.radius, math.pi) / 2
            return np.where(halves < math.pi / 2, (2 * np.sin(halves)) ** 2, np.inf)[()]
        if self.metric == "cosine":
            return 2 * distances
        with np.errstate(over="ignore"):
            return distances * distances if self.kind == SQUARES else distances

    def distances(self, reduced: Any) -> Any:
        """The inverse of `reduced`."""
        if self.is_on_sphere:
            return 2 * self.radius * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1))
        if self.metric == "cosine":
            return reduced / 2
        return np.sqrt(reduced) if self.kind == SQUARES else reduced

    def between(self, values: Rows, others: Rows) -> Matrix:
        """The distance of each of a few rows to each of the others."""
        return self.distances(all_pairs(self.points(values), self.points(others), self.kind))

    def _check_places(self, places: Matrix) -> None:
        right_angle = _RIGHT_ANGLE * (math.pi / 2 if self.metric == "haversine" else 90)
        for column, (name, most) in enumerate([("latitude", 1), ("longitude", 4)]):
            for row in np.flatnonzero(abs(places[:, column]) > most * right_angle)[:1]:
                unit, advice = "degrees", "The columns are latitude and then longitude."
                if self.metric == "haversine":
                    unit, advice = "radians", 'For degrees, use the metric "haversine-km".'
                problem = f"{places[row, column]:g} is not a {name} in {unit}. {advice}"
                raise BadValue(int(row), column, problem)


def _is_longitude_first(names: Sequence[str] | None) -> bool:
    """Whether two columns' names say so. In much of the world their values cannot."""
    first, second = (name.lower() for name in names or ("", ""))
    return bool(re.search("lon|lng", first)) and "lat" not in first and "lat" in second


def _root_of(parameters: Mapping[str, Any], n_columns: int) -> Matrix:
    """The whitening of a given covariance, or of its inverse. What does not vary is left out."""
    ((name, given),) = parameters.items()
    matrix = np.asarray(given, np.float64)
    if matrix.shape != (n_columns, n_columns) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be {n_columns} x {n_columns} finite numbers.")
    scales = np.sqrt(abs(matrix.diagonal()))
    scales[scales == 0] = 1
    sizes, directions = np.linalg.eigh((matrix + matrix.T) / 2 / scales / scales[:, None])
    rounding = 16 * n_columns * np.finfo(np.float64).eps * abs(sizes).max()
    if sizes[0] < -1e6 * rounding:
        raise ValueError(
            f"{name} is no covariance or inverse of one: it has a negative eigenvalue."
        )
    power, kept = (-1 if name == "V" else 1), sizes > rounding
    roots = np.where(kept, np.where(kept, sizes, 1) ** (power / 2), 0)
    return scales[:, None] ** power * directions * roots
