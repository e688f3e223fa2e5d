"""What clusterers share that work in one process, on all rows or on summaries of them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dunsup.engine import Dataset, Schema
from dunsup.engine.inputs import as_dataset, is_lazy
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.caller import users_level
from dunsup.estimator.results import apply_to, single
from dunsup.neighbours.model import LabelledRows, per_row
from dunsup.neighbours.summaries import Summaries, SummaryModel
from dunsup.numerics.arrays import Matrix, Vector


class SummaryClusterer(LabelledRows, SummaryModel):
    """Clusters `Summaries`. Each row, old or new, has the cluster of the nearest."""

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset | None:
        return self.labels_ if training else None

    def _summaries(
        self, data: Dataset, count: int, noun: str, seed: int, *, distinct: bool = False
    ) -> Summaries:
        """Those that `exact_` calls for. `noun` is what the method calls `count` of them."""
        if self.exact_:
            return Summaries.of_each_row(data, self._learn_space(data), distinct=distinct)
        self._warn_of_summaries(data.n_rows, count, noun)
        return Summaries.of_landmarks(data, self._learn_space(data), count, seed)

    def _set_clusters(self, rows: Matrix, weights: Vector, clusters: Vector, members: Any) -> None:
        """Number the summaries' clusters in their order, and label the `members`, if any."""
        labels, count = _in_order(clusters), getattr(self, "n_clusters", None) or 0
        self.cluster_sizes_ = np.bincount(labels, weights)
        # float32 holds every label up to this one.
        dtype = rows.dtype if len(self.cluster_sizes_) <= 2**24 else np.dtype(np.float64)
        self._rows_ = np.empty((len(rows), rows.shape[1] + 1), dtype)
        self._rows_[:, :-1], self._rows_[:, -1] = rows, labels
        if is_lazy(members):
            look_up = RowFunction(partial(_looked_up, labels), single("label", np.int32))
            self.labels_ = apply_to(members, as_dataset(members), look_up)
        elif members is not None:
            self.labels_ = labels[members]
        if len(self.cluster_sizes_) < count:
            warnings.warn(
                f"Only {len(self.cluster_sizes_)} distinct clusters were found, and n_clusters is "
                f"{count}. The rows have no more distinct values than that.",
                ConvergenceWarning,
                stacklevel=users_level(),
            )

    def _results(self) -> dict[str, Result]:
        return {"label": self._label}

    def _label(self, schema: Schema) -> RowFunction:
        return self._label_within(np.inf)


def members_in_kind(summaries: Summaries, data: Dataset, X: Any) -> Any:
    """The summary of each row of `X`, whose data set is `data`, in the kind that suits `X`."""
    return per_row(summaries.members, 0, single("summary", np.int32), data, X)


def require_enough(n_clusters: int, n_rows: int, count: int, parameter: str) -> None:
    """Raise if there are too few rows, or too few summaries by the parameter that counts them."""
    if 0 < n_rows < n_clusters:
        raise ValueError(
            f"There are more clusters than rows: {n_clusters:,} clusters cannot be made of "
            f"{n_rows:,} sample{'s' * (n_rows != 1)}. Ask for fewer."
        )
    if 0 < count < n_clusters:
        raise ValueError(
            f"{n_clusters:,} clusters cannot be made with {parameter}={count:,}. Raise that."
        )


def _in_order(clusters: Vector) -> Vector:
    places, firsts = np.arange(len(clusters)), np.full(clusters.max() + 1, len(clusters))
    np.minimum.at(firsts, clusters, places)
    first_of_each = firsts[clusters]
    return (np.cumsum(first_of_each == places, dtype=np.int32) - 1)[first_of_each]


def _looked_up(labels: Vector, members: Vector) -> Vector:
    return labels[members.astype(np.intp)]
