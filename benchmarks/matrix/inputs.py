"""The matrix's data. It is unlike that of the cases, on which the kernels were tuned."""

from functools import cache

import numpy as np
import scipy.sparse

_SEED, _GROUPS = 2027, 7
SPARSE_COLUMNS, _ENTRIES = 3000, 45


@cache
def groups(n_rows: int) -> np.ndarray:
    """Each row's group. The groups' sizes fall as 1 / rank."""
    shares = 1 / np.arange(1, _GROUPS + 1)
    return np.random.default_rng(_SEED).choice(_GROUPS, n_rows, p=shares / shares.sum())


@cache
def measurements(n_rows: int, n_columns: int) -> np.ndarray:
    """Positive rows in groups, with heavy tails and correlated columns."""
    random = np.random.default_rng([_SEED, n_columns])
    rank = min(n_columns, 24)
    centres = 3 * random.standard_normal((_GROUPS, rank))
    mixing = random.standard_normal((rank, n_columns)) / np.arange(1, rank + 1)[:, None] ** 0.5
    rows = (centres[groups(n_rows)] + random.standard_t(8, (n_rows, rank))) @ mixing
    rows += 0.3 * random.standard_normal(rows.shape, np.float32)
    return rows - rows.min()


def with_gaps(rows: np.ndarray) -> np.ndarray:
    """A value in fifty is missing."""
    return np.where(np.random.default_rng(_SEED).random(rows.shape) < 0.02, np.nan, rows)


def atoms(count: int, n_columns: int) -> np.ndarray:
    """Directions of unit length."""
    directions = np.random.default_rng(_SEED).standard_normal((count, n_columns))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


@cache
def counts(n_rows: int, n_columns: int = SPARSE_COLUMNS) -> scipy.sparse.csr_array:
    """Documents whose words follow Zipf's law, in another order for each group."""
    random = np.random.default_rng([_SEED, n_columns])
    orders = np.array([random.permutation(n_columns) for _ in range(_GROUPS)])
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), 2 + random.poisson(_ENTRIES, n_rows))
    topics = np.where(random.random(len(rows)) < 0.7, groups(n_rows)[rows], 0)
    ranks = (n_columns ** random.random(len(rows))).astype(int) - 1
    entries = np.ones(len(rows)), (rows, orders[topics, ranks].astype(np.int32))
    return scipy.sparse.csr_array(entries, (n_rows, n_columns))


@cache
def documents(n_rows: int) -> list[str]:
    """Those counts as text."""
    matrix = counts(n_rows)
    words = np.array([f"w{np.base_repr(i, 36).lower()}" for i in range(matrix.shape[1])], object)
    tokens = np.split(words[matrix.indices], matrix.indptr[1:-1])
    return list(map(" ".join, tokens))


def few_labels(n_rows: int) -> np.ndarray:
    """The groups of the first 200 rows, and -1 for the others."""
    return np.where(np.arange(n_rows) < 200, groups(n_rows), -1)


def forget() -> None:
    """Free the data that has been made."""
    for make in groups, measurements, counts, documents:
        make.cache_clear()
