"""A sample of the rows in two dimensions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dunsup.decomposition import PCA
from dunsup.engine import aside
from dunsup.estimator.pictures import Axis, Layer, Plot, Points, Tags
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense
from dunsup.wording import shortened

_MOST_DIMENSIONS, _MOST_TAGS = 50, 60
# A flat view is kept if it shows this share of the variance between the groups.
_ENOUGH_SHOWN = 0.8
# So much of the variance within groups counts too, or two groups would give only one direction.
_WITHIN = 0.05
_PERPLEXITY, _ITERATIONS = 30, 400


class View(NamedTuple):
    """Two coordinates for each row, and what they are."""

    points: Matrix
    x: Axis
    y: Axis
    meaning: str = ""

    @classmethod
    def of_columns(cls, values: Rows, names: list[str]) -> View:
        """The first two columns as they are. A lone one is drawn against the rows' order."""
        points = dense(values[:, :2]).astype(np.float64)
        if len(names) > 1:
            return cls(points, Axis(names[0]), Axis(names[1]))
        order = Axis("order in the input", names=())
        return cls(np.column_stack([points, np.arange(len(points))]), Axis(names[0]), order)

    @classmethod
    def of_rows(cls, values: Rows, groups: Vector | None) -> View:
        """The flat view that best shows the groups or, where none does, one that is unfolded."""
        points, blank = _reduced(values), Axis(names=())
        points -= points.mean(axis=0)
        total = between = points.T @ points
        if groups is not None:
            means = group_means(points, groups)
            between = means.T @ means
        directions = np.linalg.eigh(between + _WITHIN * total)[1][:, :-3:-1]
        shown = np.trace(directions.T @ between @ directions)
        if groups is None or shown >= _ENOUGH_SHOWN * between.trace() or len(points) <= _PERPLEXITY:
            best = "in which the rows vary most" if groups is None else "that part the groups best"
            return cls(points @ directions, blank, blank, f"The axes are the directions {best}.")
        from sklearn.manifold import TSNE

        unfolding = TSNE(perplexity=_PERPLEXITY, max_iter=_ITERATIONS, random_state=0)
        meaning = "Similar rows lie close together (t-SNE). Long distances mean little."
        with threadpool_limits(1):  # Its threads spin on a busy machine, and change the bits.
            return cls(unfolding.fit_transform(points / points.std()), blank, blank, meaning)

    def plot(self, groups: Vector | None, dots: str, names: list[str] | None) -> Plot:
        """The map. `dots` is a sentence on what a dot stands for, and `names` are the groups'."""
        low, high = np.quantile(self.points, [0.01, 0.99], axis=0)
        reach = np.where(high > low, high - low, np.inf)
        near = ((low - reach <= self.points) & (self.points <= high + reach)).all(axis=1)
        points, groups = self.points[near], None if groups is None else groups[near]
        layers: list[Layer] = [
            Points(points[:, 0], points[:, 1], groups, 5 if len(points) > 500 else 7)
        ]
        if groups is not None:
            layers.append(_tags(points, groups, names))
        left_out = "" if near.all() else f" Left out, as far off: {(~near).sum():,}."
        return Plot("Map", self.x, self.y, layers, f"{dots}{left_out} {self.meaning}", wide=True)


def group_means(points: Matrix, groups: Vector) -> Matrix:
    """For each row, the mean of its group."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), points.shape[1]))
    np.add.at(sums, numbers, points)
    return (sums / sizes[:, None])[numbers]


def _reduced(values: Rows) -> Matrix:
    """Dense rows of a few columns, and at least two."""
    if min(values.shape) > _MOST_DIMENSIONS:
        with aside():
            values = PCA(_MOST_DIMENSIONS, iterated_power=4, random_state=0).fit_transform(values)
    elif values.shape[1] > _MOST_DIMENSIONS:
        values = np.linalg.qr(dense(values).T).R.T
    return np.pad(dense(values).astype(np.float64), [(0, 0), (0, max(0, 2 - values.shape[1]))])


def _tags(points: Matrix, groups: Vector, names: list[str] | None) -> Tags:
    """The numbers of the largest groups, each on the row that is nearest to its middle."""
    labels, sizes = np.unique(groups[groups >= 0], return_counts=True)
    labels = labels[np.argsort(-sizes, kind="stable")[:_MOST_TAGS]]
    places = np.empty((len(labels), 2))
    for place, label in zip(places, labels, strict=True):
        members = points[groups == label]
        gaps = abs(members - np.median(members, axis=0)) / (np.ptp(points, axis=0) + 1e-300)
        place[:] = members[gaps.sum(axis=1).argmin()]
    return Tags(
        places[:, 0], places[:, 1], [shortened(names[i], 20) if names else str(i) for i in labels]
    )
