"""The density peaks estimator."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dunsup.cluster.peaks.choices import Spacing, candidates, count_centres, followed
from dunsup.cluster.peaks.regions import WIDTHS, Landscape, landscape, on_border
from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.engine.held import Held, Piece, Pieces
from dunsup.engine.regroup import Stored
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import Count
from dunsup.estimator.pictures import Axis, Picture, Plot, Points
from dunsup.estimator.results import single
from dunsup.neighbours.bells import TERMS_A_SECOND, Width
from dunsup.neighbours.closest import NOBODY
from dunsup.neighbours.index import Index, announce_hours
from dunsup.neighbours.metrics import Metric, Space
from dunsup.neighbours.model import NOISE, LabelledRows, per_row
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense, take_rows

# The results for the training rows: the place of each among the stored arrays, and its type.
_STORED = {
    "label": (0, np.int32),
    "density": (2, np.float64),
    "delta": (3, np.float64),
    "halo": (4, np.bool_),
}
# The landscape by slot and by row, and what following the parents takes.
_BYTES_A_ROW = 120
_ROWS_DRAWN = 1000


class DensityPeaks(LabelledRows):
    """Find clusters around rows that are dense and far from any denser row.

    This is the method of Rodriguez and Laio (Science 344, 2014). Each other row joins the cluster
    of its nearest denser row, and of two rows that are equally dense the earlier counts as denser.
    A new row gets the cluster of the nearest training row.

    Exact. The input is read once. Time grows with the rows times their neighbours, and with many
    columns as the square of the rows. About 120 bytes for each row are held in one process.

    Parameters
    ----------
    n_clusters : int, optional
        The number of centres: the rows with the greatest products of density and delta. By
        default, as many as come before the widest gap in those products.
    cutoff : float, optional
        The kernel's width, in the metric's units. By default it makes the average density 2% of
        the rows, and a smaller share of more than 1,000.
    kernel : str
        What another row at distance d adds to the density: exp(-(d / cutoff)²) for "gaussian", and
        for "cutoff" 1 if d is under the cut-off.
    metric : str
        The distance. "haversine" takes latitude and longitude in radians, and "haversine-km"
        takes them in degrees and measures in kilometres.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.

    Attributes
    ----------
    labels_, density_ : shape (n_rows,)
        These and the next two are lazy, and not saved, if the input was lazy.
    delta_ : shape (n_rows,)
        The distance to the nearest denser row. For the densest, that to the farthest row.
    halo_ : shape (n_rows,)
        Whether the row is no denser than some row of its cluster that is within the cut-off of
        another cluster. Such a row's label is less sure.
    cutoff_ : float
    n_clusters_ : int
    center_indices_ : array of shape (n_clusters_,)
        The row number of each centre.
    cluster_centers_ : array of shape (n_clusters_, n_features)
    cluster_sizes_ : array of shape (n_clusters_,)
        The weight of each cluster's rows.
    decision_graph_ : array of shape (at most n_clusters_ + 2,000, 2)
        The density and delta of the centres, of the runners-up, and of a sample of other rows.

    Examples
    --------
    >>> model = DensityPeaks(2, cutoff=1).fit([[0.0], [1.0], [1.5], [10.0], [11.0], [12.0]])
    >>> model.labels_.tolist(), model.center_indices_.tolist()
    ([0, 0, 0, 1, 1, 1], [1, 4])
    """

    method = "density-peaks"

    def __init__(
        self,
        n_clusters: Count | None = None,
        *,
        cutoff: Width | None = None,
        kernel: Literal["gaussian", "cutoff"] = "gaussian",
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.cutoff = cutoff
        self.kernel = kernel
        self.metric = metric
        self.metric_params = metric_params

    def result_names(self) -> list[str]:
        return list(_STORED)

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset | None:
        if training and len(names) == 1:
            return self.labels_
        if training:
            table = self._table_.select(names)
            dtypes = tuple(np.dtype(_STORED[name][1]) for name in names)
            return Dataset(table.source, table.schema._replace(column_dtypes=dtypes))
        if len(names) > 1:
            raise ValueError(
                f'Only the rows that a model is fitted to have a "{names[1]}". Ask for it with '
                "fit --write, and without --fit-rows."
            )
        return None

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        centres, others = np.split(self.decision_graph_, [self.n_clusters_])
        yield Plot(
            "Decision graph",
            Axis("density", from_zero=True),
            Axis("distance to the nearest denser row", from_zero=True),
            [
                Points(others[:, 0], others[:, 1], np.full(len(others), NOISE)),
                Points(centres[:, 0], centres[:, 1], np.arange(len(centres)), size=9),
            ],
            "Centres, in colour, are dense and far from any denser row. A grey dot that stands out "
            "towards the upper right is a cluster that was missed. Those at the left are outliers.",
        )

    def _fit(self, data: Dataset, X: Any) -> None:
        self._check_size(data.layout.nominal_rows if data.layout.lengths else 0)
        data = data.cache()
        space, n_rows = self._learn_space(data), data.layout.nominal_rows
        self._announce_search(2 * n_rows, n_rows)
        index = Index.of(data, space)
        self._check_size(data.n_rows)
        self.cutoff_ = self._cutoff(index)
        rows, numbers = landscape(index, self.cutoff_, gaussian=self.kernel == "gaussian")
        top = np.flatnonzero(rows.parents == NOBODY)
        rows.delta[top] = max(data.floats().sum(_farthest, space, _rows_at(data, top)))

        centres = self._centres(rows, top)
        labels = followed(rows.parents, centres)
        is_halo = _halo(rows, labels, on_border(index, numbers, labels, self.cutoff_))
        self.n_clusters_, self.center_indices_ = len(centres), centres
        self.cluster_centers_ = _rows_at(data, centres)
        self.decision_graph_ = _decision_graph(rows, centres)

        found = _by_block(data, labels, rows.weights > 0, rows.density, rows.delta, is_halo)
        self._keep_labelled(data, X, found, len(centres))
        self.density_, self.delta_, self.halo_ = (
            per_row(found, _STORED[name][0], single(name, _STORED[name][1]), data, X)
            for name in ("density", "delta", "halo")
        )
        if isinstance(X, Dataset):
            schema = Schema((len(_STORED),), np.dtype(np.float64), tuple(_STORED))
            self._table_ = found.beside(data, _side_by_side, schema)

    def _check_size(self, n_rows: int) -> None:
        advice = "Fit on a sample with --fit-rows"
        require_memory(_BYTES_A_ROW * n_rows, f"Density peaks of {n_rows:,} rows", advice)
        if 0 < n_rows < (self.n_clusters or 1):
            raise ValueError(
                f"There are more clusters than rows: {self.n_clusters:,} clusters cannot be made "
                f"of {n_rows:,} sample{'s' * (n_rows != 1)}. Ask for fewer."
            )

    def _cutoff(self, index: Index) -> float:
        n_rows, gaussian = int(index.sizes.sum()), self.kernel == "gaussian"
        may_be_long = gaussian and n_rows**2 / TERMS_A_SECOND > 3600
        if self.cutoff and not may_be_long:
            return float(self.cutoff)
        spacing = Spacing.of(index)
        cutoff = float(self.cutoff or spacing.cutoff(n_rows, gaussian=gaussian))
        if may_be_long:
            seconds = n_rows**2 * spacing.share_within(WIDTHS * cutoff) / TERMS_A_SECOND
            work = f"Exact densities with a cut-off of {cutoff:.3g}"
            announce_hours(seconds, work, 'Give a smaller one, or use the kernel "cutoff"')
        return cutoff

    def _centres(self, rows: Landscape, top: Vector) -> Vector:
        count = self.n_clusters or count_centres(rows, self.cutoff_)
        best = candidates(rows, count)
        centres = np.append(top, best[best != top])[:count]
        if len(centres) < count:
            warnings.warn(
                f"Only {len(centres)} distinct clusters were found, and n_clusters is {count}. "
                "The rows have no more distinct values than that.",
                ConvergenceWarning,
                stacklevel=users_level(),
            )
        return centres

    def _results(self) -> dict[str, Result]:
        return {"label": self._label}

    def _label(self, schema: Schema) -> RowFunction:
        return self._label_within(np.inf)


def _halo(rows: Landscape, labels: Vector, is_on_border: Vector) -> Vector:
    edges, border = np.full(labels.max() + 1, -1.0), is_on_border & (rows.weights > 0)
    np.maximum.at(edges, labels[border].astype(np.intp), rows.density[border])
    return rows.density <= edges[labels]


def _decision_graph(rows: Landscape, centres: Vector) -> Matrix:
    spread = np.linspace(0, len(rows.delta) - 1, _ROWS_DRAWN).astype(np.intp)
    others = np.append(candidates(rows, len(centres) + _ROWS_DRAWN), spread)
    drawn = np.append(centres, np.setdiff1d(others, centres))
    return np.column_stack([rows.density[drawn], rows.delta[drawn]])


def _by_block(data: Dataset, *arrays: Vector) -> Stored:
    spans = pairwise(np.cumsum([0, *data.lengths()]))
    pieces = [Pieces([tuple(array[first:stop] for array in arrays)]) for first, stop in spans]
    return Stored(Held(pieces), data.lengths(), lasting=True)


def _rows_at(data: Dataset, numbers: Vector) -> Matrix:
    """A few distinct rows by their numbers."""
    ascending = np.concatenate(data.floats().sum(_picked, np.sort(numbers)))
    return ascending[numbers.argsort().argsort()]


def _picked(block: Block, numbers: Vector) -> list[Matrix]:
    rows = numbers - block.start
    return [dense(take_rows(block.values, rows[(rows >= 0) & (rows < block.n_rows)]))]


def _farthest(block: Block, space: Space, row: Matrix) -> list[float]:
    return [space.between(row, block.values)[0].max(initial=0, where=block.weights_or_ones() > 0)]


def _side_by_side(block: Block, arrays: Piece) -> Matrix:
    return np.column_stack([arrays[place].astype(np.float64) for place, _ in _STORED.values()])
