"""Rows that lie near a subspace of few dimensions."""

from functools import partial

import numpy as np

from dunsup.datasets.tiles import FloatType, drawn, float_dtype
from dunsup.engine import Dataset, Schema, require_memory
from dunsup.engine.blas import one_blas_thread
from dunsup.estimator.parameters import Count, Fraction, Seed, check_parameters, draw_seed
from dunsup.numerics.arrays import Matrix
from dunsup.numerics.streams import branch


def make_low_rank(
    n_samples: Count = 100,
    n_features: Count = 100,
    *,
    effective_rank: Count = 10,
    tail_strength: Fraction = 0.5,
    random_state: Seed = None,
    dtype: FloatType = "float64",
) -> Dataset:
    """Gaussian rows whose variance lies mostly in a few random directions.

    The standard deviation along direction i is the i-th singular value of scikit-learn's
    `make_low_rank_matrix`: `(1 - t) exp(-(i / r)²) + t exp(-i / 10r)`. The rows are lazy, and do
    not depend on the block size. The directions are held in memory.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_features : int
        The number of columns.
    effective_rank : int
        About how many directions are strong (r).
    tail_strength : float
        The share of the slowly fading noise (t).
    random_state : int, generator or None
        The seed.
    dtype : float32 or float64
        The type of the values.

    Examples
    --------
    >>> X = make_low_rank(1000, 50, effective_rank=2, tail_strength=0, random_state=0)
    >>> int(np.linalg.matrix_rank(X.compute(), tol=0.1))
    5
    """
    check_parameters(make_low_rank, locals())
    seed, kind = draw_seed(random_state), float_dtype(dtype)
    rank = min(n_samples, n_features)
    require_memory(4 * 8 * rank * n_features, "Drawing the directions", "Ask for fewer columns")
    steps = np.arange(rank) / effective_rank
    spreads = (1 - tail_strength) * np.exp(-(steps**2)) + tail_strength * np.exp(-steps / 10)
    # Fainter directions would add nothing but subnormal numbers, which are slow.
    spreads = spreads[spreads > np.finfo(kind).eps ** 2]
    random = np.random.default_rng(branch(seed, "directions"))
    with one_blas_thread():
        directions = np.linalg.qr(random.standard_normal((n_features, len(spreads)))).Q
    draw = partial(_rows, (directions * spreads).T.astype(kind, order="C"))
    return drawn(draw, Schema((n_features,), kind), n_samples, n_features, seed)


def _rows(directions: Matrix, random: np.random.Generator, n_rows: int) -> Matrix:
    return random.standard_normal((n_rows, len(directions)), directions.dtype) @ directions
