"""The DBSCAN estimator."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from dunsup.cluster.dbscan.radius import NO_RADIUS, SHARES, bend_of, k_distances
from dunsup.cluster.dbscan.regions import dbscan
from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.held import Piece
from dunsup.engine.inputs import is_lazy
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import Count, Positive
from dunsup.estimator.pictures import Axis, Line, Picture, Plot, Threshold
from dunsup.estimator.results import single
from dunsup.neighbours.index import Index
from dunsup.neighbours.metrics import Metric
from dunsup.neighbours.model import LabelledRows, n_kept
from dunsup.numerics.arrays import Rows, Vector

# One cluster with more noise than this is a finding, and no sign of a wrong radius.
_LITTLE_NOISE = 0.01


class DBSCAN(LabelledRows):
    """Find clusters of any shape where rows are dense, and leave the other rows as noise.

    A row with `min_samples` rows within `eps`, itself included, is a core row. Core rows within
    `eps` of each other are in one cluster. Any other row joins the nearest core row within `eps`,
    or is noise, with the label -1.

    Exact, and the same for any blocks. The input is read once, no list of neighbours is made, and
    memory grows with the number of clusters only. With many columns, time grows as the square of
    the rows.

    Parameters
    ----------
    eps : float or "auto"
        The radius, in the metric's units. "auto" takes it from the rows' distances to their
        neighbours.
    min_samples : int
        The rows, or their weight, that a core row has within the radius.
    metric : str
        The distance. "haversine" takes latitude and longitude in radians, and "haversine-km"
        takes them in degrees and measures in kilometres.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.

    Attributes
    ----------
    labels_ : shape (n_rows,)
        Each training row's cluster, numbered in the order of their first core rows. Lazy, and not
        saved, if the input was lazy.
    core_sample_indices_ : shape (n_core_rows,)
        As `labels_`, but a `Dataset` if the input was lazy.
    components_ : shape (n_core_rows, n_features)
        The core rows. A `Dataset` if the input was lazy or sparse.
    eps_ : float
        The radius that was used.
    n_clusters_ : int
    cluster_sizes_ : array of shape (n_clusters_,)
        The weight of each cluster's rows.
    noise_share_ : float
        The share of the weight that is in no cluster.

    Examples
    --------
    >>> model = DBSCAN(1.5, min_samples=2).fit([[0.0], [1.0], [10.0], [11.0], [50.0]])
    >>> model.labels_.tolist(), model.predict([[12.0], [30.0]]).tolist()
    ([0, 0, 1, 1, -1], [1, -1])
    """

    method = "dbscan"

    def __init__(
        self,
        eps: Positive | Literal["auto"] = 0.5,
        *,
        min_samples: Count = 5,
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params

    @property
    def components_(self) -> Any:
        if isinstance(self._rows_, Dataset):
            return self._rows_.map(_without_labels, self._feature_schema(self._rows_.dtype))
        return self._rows_[:, :-1]

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset | None:
        return self.labels_ if training else None

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        curve = k_distances(Index.of(self._matched(data), self._space), self.min_samples)
        yield Plot(
            "Distances to neighbours",
            Axis("rows, from the most crowded to the most isolated", percent=True),
            Axis(f"radius that holds {self.min_samples:,} rows", from_zero=True),
            [Line(SHARES, curve), Threshold(f"eps {self.eps_:.3g}", y=self.eps_)],
            "Rows under the dashed line are the cores of clusters. A good radius is near the "
            f"bend, where crowded rows give way to isolated ones: about {bend_of(curve):.3g}.",
        )

    def _fit(self, data: Dataset, X: Any) -> None:
        data = data.cache()
        space, n_rows = self._learn_space(data), data.layout.nominal_rows
        self._announce_search(n_rows, n_rows)
        index = Index.of(data, space)
        is_given = not isinstance(self.eps, str)
        self.eps_ = float(self.eps) if is_given else bend_of(k_distances(index, self.min_samples))
        # A radius that is itself a distance between rows must hold that pair, despite rounding.
        self.eps_ *= 1 if is_given else 1 + 1e-12
        found, self.n_clusters_ = dbscan(index, self.eps_, self.min_samples, lasting=is_lazy(X))
        self._keep_labelled(data, X, found, self.n_clusters_)
        self.noise_share_ = max(0.0, 1 - float(self.cluster_sizes_.sum() / index.weight))
        cores = found.beside(None, _core_rows, single("row", np.int64), lengths=found.sum(n_kept))
        self.core_sample_indices_ = cores if is_lazy(X) else cores.compute()
        if self.n_clusters_ == 0 or (self.n_clusters_ == 1 and self.noise_share_ < _LITTLE_NOISE):
            self._hint(index)
        elif not is_given and self.eps_ < 2 * NO_RADIUS:
            warnings.warn(
                f"Nearly every row reaches min_samples={self.min_samples:,} alone, by weight or "
                'copies, so "auto" joins no distinct rows. Raise min_samples, or give eps.',
                stacklevel=users_level(),
            )

    def _hint(self, index: Index) -> None:
        outcome = "one cluster of the rows" if self.n_clusters_ else "every row noise"
        advice = f"Give a {'smaller' if self.n_clusters_ else 'larger'} one"
        if index.weight < self.min_samples:
            advice = f"min_samples is {self.min_samples:,}, and all rows weigh {index.weight:g}"
        else:
            with suppress(MemoryError):  # A hint is not worth the fit.
                curve = k_distances(index, self.min_samples)
                if not curve.any():
                    advice = "Nearly all rows are copies of others"
                elif not isinstance(self.eps, str):
                    advice = f'The rows suggest {bend_of(curve):.3g}, which "auto" takes'
        warnings.warn(
            f"An eps of {self.eps_:.3g} makes {outcome}. {advice}.", stacklevel=users_level()
        )

    def _results(self) -> dict[str, Result]:
        return {"label": self._label}

    def _label(self, schema: Schema) -> RowFunction:
        return self._label_within(self.eps_)


def _core_rows(block: Block, arrays: Piece) -> Vector:
    return block.start + np.flatnonzero(arrays[1])


def _without_labels(block: Block) -> Rows:
    return block.values[:, :-1]
