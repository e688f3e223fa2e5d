"""The label spreading estimator."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.held import Piece
from dunsup.engine.inputs import as_dataset, is_lazy
from dunsup.engine.team import holding
from dunsup.estimator import RowFunction
from dunsup.estimator.caller import users_level, warn_unconverged
from dunsup.estimator.parameters import Count, NonNegative, Positive, Seed, Share
from dunsup.estimator.pictures import Axis, Bars, Picture, Plot
from dunsup.neighbours.affinity import GraphModel
from dunsup.neighbours.metrics import Metric
from dunsup.neighbours.model import fitted_in_kind
from dunsup.neighbours.search import BYTES_A_NEIGHBOUR, neighbours_of
from dunsup.neighbours.summaries import lookup_of
from dunsup.numerics.arrays import Matrix, Rows, dense
from dunsup.semi_supervised.base import Classifier
from dunsup.semi_supervised.labels import Labels
from dunsup.semi_supervised.probabilities import most_probable
from dunsup.semi_supervised.spreading.links import Kernel, Links
from dunsup.semi_supervised.spreading.nodes import Nodes
from dunsup.semi_supervised.spreading.sweeps import BYTES_A_CLASS, spread

_N_BARS = 20


class LabelSpreading(Classifier, GraphModel):
    """Let labels flow along the graph of nearest neighbours, for classes of any shape.

    Exact while that is practical, with about 2 kB for each row in one process. Past that size the
    nodes are landmarks and the labelled rows, and memory does not grow with the rows. The fit reads
    the input once. A new row gets the weighted vote of its nearest nodes. A labelled row keeps its
    label, so with every row labelled this is a nearest-neighbour classifier.

    Parameters
    ----------
    kernel : str
        The strength of a link. For "adaptive" it falls with the distance, as a bell whose width
        follows the node's farthest neighbour. "knn" is scikit-learn's graph of equal, one-way
        links. For "rbf" it is exp(-gamma * distance²).
    gamma : float, optional
        For "rbf", which needs it.
    n_neighbors : int
        The size of a node's neighbourhood, itself included.
    alpha : float
        How much a node takes from its neighbours, between 0 and 1. Near 0 the closest label
        decides, and near 1 all labels of a cluster have a say.
    max_iter : int
        The most sweeps over the graph.
    tol : float
        The fit stops when a sweep changes no probability by more than this.
    metric : str
        The distance. "haversine" takes latitude and longitude in radians, and "haversine-km"
        takes them in degrees.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.
    exact : bool or "auto"
        true to make each distinct row a node, and false to use landmarks. "auto" decides by the
        size of the input, and warns if it uses landmarks.
    n_landmarks : int
        The number of landmarks if the fit is not exact.
    random_state : int, optional
        The seed of the landmarks.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    transduction_ : shape (n_rows,)
        Each row's class. Lazy, and not saved, if the input was lazy.
    label_distributions_ : shape (n_rows, n_classes)
        Each row's probabilities. Lazy in the same way.
    exact_ : bool
    n_unreached_ : int
        The nodes that no label has reached. They follow the nearest node that one has.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    >>> ring = np.c_[np.cos(angles), np.sin(angles)]
    >>> model = LabelSpreading().fit(np.r_[ring, 2 * ring], {0: "inner", 150: "outer"})
    >>> model.predict([[-1.1, 0.0], [1.9, 0.0]]).tolist()
    ['inner', 'outer']
    """

    method = "label-spreading"

    def __init__(
        self,
        kernel: Kernel = "adaptive",
        *,
        gamma: Positive | None = None,
        n_neighbors: Count = 10,
        alpha: Share = 0.9,
        max_iter: Count = 1000,
        tol: NonNegative = 1e-3,
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        exact: bool | Literal["auto"] = "auto",
        n_landmarks: Count = 10_000,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.metric_params = metric_params
        self.exact = exact
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        counts, edges = np.histogram(self._distributions_.max(axis=1).clip(max=1), _N_BARS, (0, 1))
        yield Plot(
            "Agreement of the labels that reach a row",
            Axis("share of the leading class", percent=True),
            Axis("rows" if self.exact_ else "landmarks", from_zero=True, percent=True),
            [Bars((edges[1:] + edges[:-1]) / 2, counts / counts.sum())],
            "Rows at the right hear of one class only. If many lie further left, the graph links "
            "rows of different classes, and more labels or other columns are needed.",
        )

    @property
    def _links(self) -> Links:
        return Links(self.kernel, int(self.n_neighbors), self.gamma or 0.0)

    def _fit_labelled(self, data: Dataset, labels: Labels, X: Any) -> None:
        if (self.kernel == "rbf") != (self.gamma is not None):
            raise ValueError(
                'gamma and kernel="rbf" go together: pass both, or neither for links whose widths '
                "come from the data."
            )
        own_bytes = BYTES_A_CLASS * len(labels.classes)
        with (
            self._iterating_with(data, labels) as (rows, seed),
            holding(*self._choose_nodes(rows.n_rows, rows.n_features, own_bytes)),
        ):
            space = self._learn_space(rows)
            if self.exact_:
                nodes = Nodes.of_each_row(rows, labels, space)
            else:
                self._warn_of_summaries(rows.n_rows, self.n_landmarks, "landmarks")
                nodes = Nodes.of_landmarks(rows, labels, space, self.n_landmarks, seed)
            self._rows_, self._distributions_ = nodes.rows, self._spread(nodes)
        self._set_results(X, data, labels, nodes)

    def _spread(self, nodes: Nodes) -> Matrix:
        """Each node's probabilities."""
        graph = self._links.graph(nodes.rows, self._space)
        masses, self.n_iter_, self.converged_ = spread(
            graph, nodes.seeds, self.alpha, max_iter=self.max_iter, tol=self.tol
        )
        if not self.converged_:
            warn_unconverged("The spreading", self.max_iter, "lower alpha")
        masses = np.where(nodes.seeds.any(axis=1, keepdims=True), nodes.seeds, masses)
        is_reached = masses.any(axis=1)
        self.n_unreached_ = int(np.count_nonzero(~is_reached))
        if self.n_unreached_:
            index = lookup_of(nodes.rows[is_reached], self._space)
            nearest = neighbours_of(index, 1, nodes.rows[~is_reached])[1][:, 0]
            masses[~is_reached] = masses[np.flatnonzero(is_reached)[nearest]]
            warnings.warn(
                f"No label reaches {self.n_unreached_:,} of the {len(masses):,} "
                f"{'distinct rows' if self.exact_ else 'landmarks'}, so they follow the nearest "
                "that one reaches. Label some of them, or raise n_neighbors.",
                stacklevel=users_level(),
            )
        return masses / masses.sum(axis=1, keepdims=True)

    def _set_results(self, X: Any, data: Dataset, labels: Labels, nodes: Nodes) -> None:
        """Set `label_distributions_` and `transduction_`."""
        floats = data.floats().schema
        schema = self._class_columns("probability", floats.dtype)
        if nodes.members is None:
            found = self._probabilities(floats).on(self._queries(data))
        else:
            of_nodes = partial(_of_own_nodes, self._distributions_.astype(schema.dtype))
            found = nodes.members.beside(data if isinstance(X, Dataset) else None, of_nodes, schema)
        found = found.map(partial(_with_given, labels), schema)
        self.label_distributions_ = fitted_in_kind(X, found)
        if not is_lazy(X):
            found = as_dataset(self.label_distributions_)
        self._transduce(X, data, None, most_probable(RowFunction(dense, schema)).on(found))

    def _probabilities(self, schema: Schema) -> RowFunction:
        index, n_neighbors = self._index(), min(self.n_neighbors, len(self._distributions_))
        votes = partial(self._links.votes, index, self._distributions_)
        nbytes = index.query_bytes(BYTES_A_NEIGHBOUR * n_neighbors + 16 * len(self.classes_))
        return RowFunction(votes, self._class_columns("probability", schema.dtype), nbytes)

    def _codes(self, schema: Schema) -> RowFunction:
        return most_probable(self._probabilities(schema))


def _of_own_nodes(distributions: Matrix, block: Block, members: Piece) -> Matrix:
    return distributions[members[0]]


def _with_given(labels: Labels, block: Block) -> Matrix:
    distributions, (places, codes) = np.array(block.values), labels.within(block)
    distributions[places] = 0
    distributions[places, codes] = 1
    return distributions
