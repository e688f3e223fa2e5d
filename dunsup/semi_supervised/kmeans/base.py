"""What the guided forms of k-means share: some rows do not just go to the nearest centre."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dunsup.cluster.assignment import Assignment, Costs
from dunsup.cluster.kmeans import LloydModel
from dunsup.cluster.tallies import sizes_and_inertia
from dunsup.cluster.ties import Ties
from dunsup.engine import Block, Dataset, Schema, collections
from dunsup.engine.inputs import is_lazy
from dunsup.engine.merging import merge
from dunsup.estimator.results import in_kind_of, single
from dunsup.numerics.arrays import Matrix, Vector, canonical, read_only, take_rows
from dunsup.numerics.distances import paired_squares
from dunsup.numerics.moments import Moments
from dunsup.semi_supervised.base import with_given
from dunsup.semi_supervised.labels import Labels


class GuidedKMeans(LloydModel):
    """Passes go over the free rows as in k-means, and the tied rows join as the means of sets."""

    fit_together: Any = None  # Candidates that share their passes have no guidance.

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset | None:
        return getattr(self, "labels_", None) if training else None

    def _fit_tied(
        self,
        rows: Dataset,
        moments: Moments,
        starts: Sequence[Callable[[], Matrix]],
        ties: Ties,
        members: Labels,
        X: Any,
    ) -> None:
        """Set the fitted attributes, from cached rows. `members` has the set of each tied row."""
        unweighted = rows.map(partial(_unweighted, members), rows.schema)
        free = Assignment(unweighted, self._n_centres)
        run = self._best_run(free, moments, starts, ties)
        self.cluster_centers_ = run.centres.astype(rows.dtype)
        centres = self.cluster_centers_.astype(np.float64)
        clusters = ties.place(centres, run.tied)[members.codes]
        given = Labels(members.rows, clusters, np.arange(len(centres)))
        costs: Costs = merge(self._costs(free, centres, X), rows.sum(_costs, given, centres))
        self.inertia_, self.cluster_sizes_ = self._cost_of(costs.inertia), costs.sizes
        self.labels_ = self._training_labels(costs.labels, given, X)
        self._warn_of_empty_clusters()

    def _training_labels(self, nearest: list[Vector], given: Labels, X: Any) -> Any:
        """Each row's nearest centre, which is known if `X` is in memory, or else its given one."""
        data, (schema, values) = self._matched(X), self._label_column()
        if not is_lazy(X):
            codes = np.concatenate(nearest)
            codes[given.rows] = given.codes
            return schema.worded(values[codes])
        data.lengths()
        clusters = super()._label(data.floats().schema).on(data)
        labels = clusters.map(partial(with_given, given, values), schema)
        return collections.to_frame(labels, X) if collections.is_frame(X) else in_kind_of(X, labels)

    def _label_column(self) -> tuple[Schema, Vector]:
        """The schema of `label`, and what stands there for each cluster."""
        return single("label", np.int32), np.arange(len(self.cluster_centers_), dtype=np.int32)


def labelled_part(block: Block, labels: Labels) -> tuple[Block, Vector]:
    """The rows of a block that have labels, which may be none, and their codes."""
    places, codes = labels.within(block)
    weights = None if block.weights is None else read_only(block.weights[places])
    return Block(canonical(take_rows(block.values, places)), weights), codes.copy()


def _unweighted(members: Labels, block: Block) -> Block:
    places, _ = members.within(block)
    if not len(places):
        return block
    weights = np.ones(block.n_rows) if block.weights is None else block.weights.copy()
    weights[places] = 0
    return block._replace(weights=read_only(weights))


def _costs(block: Block, given: Labels, centres: Matrix) -> Costs:
    rows, clusters = labelled_part(block, given)
    squares = paired_squares(rows.values, centres, clusters)
    sizes, inertia = sizes_and_inertia(rows, clusters, squares, len(centres))
    return Costs(inertia, sizes, [])
