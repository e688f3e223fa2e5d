"""Round Gaussian clusters."""

from functools import partial
from typing import Any

import numpy as np

from dunsup.datasets.tiles import FloatType, drawn, float_dtype
from dunsup.engine import Schema
from dunsup.estimator.parameters import Count, NonNegative, Seed, check_parameters, draw_seed
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.streams import branch


def make_blobs(
    n_samples: Count = 100,
    n_features: Count = 2,
    *,
    centers: Count | np.ndarray = 3,
    cluster_std: NonNegative | np.ndarray = 1.0,
    center_box: tuple[float, float] = (-10.0, 10.0),
    center_std: NonNegative | None = None,
    random_state: Seed = None,
    return_centers: bool = False,
    dtype: FloatType = "float64",
) -> tuple[Any, ...]:
    """Rows from round Gaussian clusters.

    The rows and their labels are lazy. Each row picks its cluster at random. Its values depend on
    the seed and on its number, and not on the block size or on how many rows follow.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_features : int
        The number of columns.
    centers : int or array of shape (n_centers, n_features)
        The number of clusters, or their centres, which then set the number of columns.
    cluster_std : float or array of shape (n_centers,)
        The standard deviation within a cluster.
    center_box : (float, float)
        The range that the centres' coordinates are drawn from, evenly.
    center_std : float, optional
        Draw the centres from a normal distribution with this standard deviation instead.
    random_state : int, generator or None
        The seed.
    return_centers : bool
        Whether to return the centres too.
    dtype : float32 or float64
        The type of the values.

    Returns
    -------
    X : Dataset of shape (n_samples, n_features)
    y : Dataset of shape (n_samples,)
    centers : array of shape (n_centers, n_features), with `return_centers`

    Examples
    --------
    >>> X, y = make_blobs(1000, 8, centers=4, random_state=0)
    >>> X.compute().shape, np.unique(y).tolist()
    ((1000, 8), [0, 1, 2, 3])
    """
    check_parameters(make_blobs, locals())
    seed, kind = draw_seed(random_state), float_dtype(dtype)
    random = np.random.default_rng(branch(seed, "centres"))
    if not isinstance(centers, int | np.integer):
        centres = np.array(centers, kind)
    elif center_std is None:
        centres = random.uniform(*center_box, (centers, n_features)).astype(kind)
    else:
        centres = random.normal(0, center_std, (centers, n_features)).astype(kind)
    if centres.ndim != 2 or not centres.size:
        raise ValueError(f"centers must have a row for each cluster, not shape {centres.shape}.")
    n_centres, n_features = centres.shape
    if np.shape(cluster_std) not in ((), (n_centres,)):
        raise ValueError(f"cluster_std must be one number, or one for each of {n_centres} centres.")
    spreads = np.full(n_centres, cluster_std, kind)

    tiled = partial(drawn, n_rows=n_samples, n_features=n_features, seed=seed)
    X = tiled(partial(_rows, centres.copy(), spreads), Schema((n_features,), kind))
    y = tiled(partial(_labels, n_centres), single("label", np.int32))
    return (X, y, centres) if return_centers else (X, y)


def _labels(n_centres: int, random: np.random.Generator, n_rows: int) -> Vector:
    return random.integers(n_centres, size=n_rows)


def _rows(centres: Matrix, spreads: Vector, random: np.random.Generator, n_rows: int) -> Matrix:
    labels = _labels(len(centres), random, n_rows)
    rows = random.standard_normal((n_rows, centres.shape[1]), centres.dtype)
    if (spreads != 1).any():
        rows *= spreads[labels, np.newaxis]
    rows += centres.take(labels, axis=0)
    return rows
