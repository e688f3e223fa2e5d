"""The picture of the top of a hierarchy."""

from __future__ import annotations

import numpy as np

from dunsup.cluster.hierarchy.merges import clusters_after
from dunsup.estimator.pictures import Axis, Layer, Line, Plot, Points, Threshold
from dunsup.numerics.arrays import Matrix, Vector

_FEWEST_BRANCHES, _MOST_BRANCHES = 48, 120


def dendrogram(linkage: Matrix, labels: Vector, name: str) -> Plot:
    """The last merges, above a dot for each branch in the colour of its leaves' `labels`."""
    n_leaves, n_clusters = len(labels), int(labels.max()) + 1
    n_branches = min(n_leaves, int(np.clip(2 * n_clusters, _FEWEST_BRANCHES, _MOST_BRANCHES)))
    n_hidden = n_leaves - n_branches
    nodes, leaves = np.unique(clusters_after(linkage, n_hidden), return_index=True)
    label_of = dict(zip(nodes.tolist(), labels[leaves], strict=True))
    xs: list[float] = []
    ys: list[float] = []
    colours: list[int] = []

    def draw(node: int) -> tuple[float, float]:
        if node in label_of:
            colours.append(label_of[node] if n_clusters <= n_branches else -1)
            return len(colours) - 1, 0.0
        a, b, height, _ = linkage[node - n_leaves]
        (left, below_left), (right, below_right) = draw(int(a)), draw(int(b))
        xs.extend([left, left, right, right, np.nan])
        ys.extend([below_left, height, height, below_right, np.nan])
        return (left + right) / 2, height

    draw(2 * n_leaves - 2)
    layers: list[Layer] = [Line(xs, ys)]
    if 1 < n_clusters < n_branches:
        around_the_cut = linkage[n_leaves - n_clusters - 1 :, 2][:2]
        layers.append(Threshold(f"{n_clusters} clusters", y=float(around_the_cut.mean())))
    layers.append(Points(np.arange(n_branches), np.zeros(n_branches), colours, size=8))
    return Plot(
        "Dendrogram",
        Axis(f"the last {n_branches} branches" if n_hidden else "rows", names=[]),
        Axis(f"{name} linkage", from_zero=True),
        layers,
        "Two branches join at the height of their distance, and each dot has its cluster's colour. "
        "A cut through long upright lines gives clusters that are well apart.",
        wide=True,
    )
