"""The clusters of a model's rows, whether or not the model can label other rows."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.estimator import Clusterer
from dunsup.estimator.results import single
from dunsup.metrics.silhouette import Metric
from dunsup.neighbours.model import RowModel
from dunsup.numerics.arrays import Rows, Vector
from dunsup.semi_supervised.base import Classifier

_SAMPLE_BYTES = 2**27


class Sizes(NamedTuple):
    """The weight of the rows that have each label, the lowest label first."""

    labels: Vector
    weights: Vector
    noise: float

    def merge(self, other: Sizes) -> Sizes:
        return _sizes(
            np.append(self.labels, other.labels),
            np.append(self.weights, other.weights),
            self.noise + other.noise,
        )

    @property
    def total(self) -> float:
        return float(self.weights.sum() + self.noise)


def has_labels(estimator: Any) -> bool:
    """Whether an estimator puts rows into clusters."""
    return isinstance(estimator, Clusterer) or "label" in estimator.result_names()


def labels_of(model: Any, data: Dataset) -> Dataset:
    """The number of each row's cluster or class, or -1 for noise, lazily.

    For a model that cannot label other rows, these must be the rows that it was just fitted on.
    """
    if "label" in model.result_names():
        data, results = model.row_results(data)
        labels = results["label"].on(data)
        if (names := label_names(model)) is not None and not labels.schema.classes:
            return labels.map(partial(_places, names), single("label", np.int32))
        return Dataset(labels.source, labels.schema._replace(classes=None))
    labels = getattr(model, "labels_", None)
    if labels is None or model.n_rows_ != data.n_rows:
        raise ValueError(f"{model.method} has labels only for the rows that it was just fitted on.")
    if isinstance(labels, Dataset):
        return labels
    return data.map(partial(_own_part, np.asarray(labels, np.int32)), single("label", np.int32))


def label_names(model: Any) -> Vector | None:
    """What those numbers stand for, if they are not themselves what users see."""
    return (
        model.classes_ if isinstance(model, Classifier) else getattr(model, "cluster_labels_", None)
    )


def metric_of(model: Any) -> Metric:
    """The distance by which a model's clusters are judged."""
    return "cosine" if getattr(model, "metric", None) == "cosine" else "euclidean"


def points_of(model: Any, values: Rows) -> Rows:
    """The points between which that distance is taken, for some rows."""
    return model.straightened(values) if isinstance(model, RowModel) else values


def cluster_sizes(labels: Dataset) -> Sizes:
    """The sizes of the clusters. One pass."""
    return labels.sum(_block_sizes)


def sample_size(data: Dataset, wanted: int) -> int:
    """The rows of a sample that is held in memory: fewer than wanted if they are very long."""
    return max(2, min(wanted, int(_SAMPLE_BYTES / data.layout.row_bytes)))


def _places(classes: Vector, block: Block) -> Vector:
    return np.searchsorted(classes, block.values).astype(np.int32)


def _own_part(labels: Vector, block: Block) -> Vector:
    return labels[block.start : block.start + block.n_rows]


def _block_sizes(block: Block) -> Sizes:
    labels, weights = np.asarray(block.values), block.weights_or_ones()
    return _sizes(labels[labels >= 0], weights[labels >= 0], weights[labels < 0].sum())


def _sizes(labels: Vector, weights: Vector, noise: float) -> Sizes:
    totals = np.bincount(labels, weights)
    found = np.flatnonzero(totals)
    return Sizes(found, totals[found], float(noise))
