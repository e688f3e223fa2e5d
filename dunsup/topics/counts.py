"""Documents as the kernels of topic models take them: checked counts in float32 CSR."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset
from dunsup.numerics.arrays import BadValue, Rows, canonical, require_finite
from dunsup.numerics.moments import require_weight

# A document's length must fit in float32 with room to spare.
_MOST_COUNT = 1e19


class Totals(NamedTuple):
    """The documents and their tokens, each counted by its weight."""

    weight: float
    n_tokens: float


def as_counts(data: Dataset) -> Dataset:
    """The rows as `checked_counts` gives them, lazily."""
    schema = data.schema._replace(dtype=np.dtype(np.float32), sparse=True, column_dtypes=None)
    return data.map(_block_counts, schema)


def checked_counts(values: Rows) -> scipy.sparse.csr_array:
    """Canonical rows as canonical CSR of float32, with no stored zero."""
    require_counts(values)
    if isinstance(values, np.ndarray):
        return canonical(scipy.sparse.csr_array(values.astype(np.float32, copy=False)))
    entries = values.data.astype(np.float32, copy=False), values.indices, values.indptr
    rows = scipy.sparse.csr_array(entries, values.shape)
    if not rows.data.all():
        rows = rows.copy()
        rows.eliminate_zeros()
    return canonical(rows)


def require_counts(values: Rows) -> None:
    """Raise `BadValue` at the first value that cannot be a count. Fractions can."""
    stored = values if isinstance(values, np.ndarray) else values.data
    if stored.min(initial=0) >= 0 and float(stored.max(initial=0)) <= _MOST_COUNT:
        return
    require_finite(values)
    entries = scipy.sparse.coo_array(values.astype(np.float64))
    first = np.argmax((entries.data < 0) | (entries.data > _MOST_COUNT))
    value = entries.data[first]
    problem = (
        "Negative values in data cannot be counts of words. Pass the counts as they are, "
        "without centring them."
        if value < 0
        else f"The most is {_MOST_COUNT:g}. Scale the counts down."
    )
    raise BadValue(int(entries.row[first]), int(entries.col[first]), f"it is {value:g}. {problem}")


def totals_of(data: Dataset, *, allow_empty: bool = False) -> Totals:
    """Check the counts and add them up. One pass."""
    totals = data.sum(_totals)
    require_weight(totals.weight)
    if totals.n_tokens == 0 and not allow_empty:
        raise ValueError(
            "Every document is empty, so there are no topics to find. Keep more words in the "
            "vocabulary, with a lower min_df or fewer stop words."
        )
    return totals


def _block_counts(block: Block) -> Rows:
    return checked_counts(block.values)


def _totals(block: Block) -> Totals:
    values, weights = block.values, block.weights
    require_counts(values)
    if weights is not None:
        return Totals(float(weights.sum()), float((weights @ values).sum()))
    stored = values if isinstance(values, np.ndarray) else values.data
    return Totals(block.n_rows, float(stored.sum(dtype=np.float64)))
