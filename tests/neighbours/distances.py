"""Every metric by brute force, and rows that suit it."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from tests.rows import blobs

# With 20 columns, matrix products choose the pairs to measure.
SPACES = [
    *(
        (metric, n_columns)
        for metric in ("euclidean", "manhattan", "cosine", "mahalanobis", "tanimoto")
        for n_columns in (3, 20)
    ),
    ("haversine", 2),
    ("haversine-km", 2),
]


def rows_for(metric, n_columns, n_rows=700, seed=0):
    rows = blobs(n_rows, n_columns, n_blobs=4, spread=3, seed=seed)
    if metric.startswith("haversine"):  # Across the date line, and up to a pole.
        places = np.c_[np.minimum(70 + 4 * rows[:, 0], 90), (4 * rows[:, 1]) % 360 - 180]
        return np.radians(places) if metric == "haversine" else places
    return rows


def distances(metric, queries, rows):
    if metric == "haversine":
        return haversine_distances(queries, rows)
    if metric == "haversine-km":
        return 6371.0088 * haversine_distances(np.radians(queries), np.radians(rows))
    if metric == "tanimoto":
        products = queries @ rows.T
        return 1 - products / ((queries**2).sum(1)[:, None] + (rows**2).sum(1) - products)
    if metric == "mahalanobis":
        return cdist(queries, rows, metric, VI=np.linalg.inv(np.cov(rows.T)))
    return cdist(queries, rows, metric.replace("manhattan", "cityblock"))


def unweighted(metric, rows):
    """The `metric_params` with which weights leave the distances alone."""
    return {"V": np.cov(rows.T)} if metric == "mahalanobis" else None


def typical(all_distances, n_neighbours):
    """A radius that holds about this many rows, and is no distance between two."""
    return 1.0001 * np.median(np.sort(all_distances)[:, n_neighbours])
