"""TF-IDF: counts weighted by how few documents hold each word."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import OneToOneFeatureMixin

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.numerics.arrays import (
    Array,
    BadValue,
    Rows,
    Vector,
    canonical,
    entries_of,
    require_finite,
    with_entries,
)
from dunsup.numerics.compiling import kernel
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.normalizer import Norm, normalize_into
from dunsup.preprocessing.rescaling import scale_entries


class TfidfTransformer(OneToOneFeatureMixin, Transformer):
    """Weight counts of words by their rarity (TF-IDF), and scale each row to unit length.

    A word that is in d of n documents has the weight 1 + log(n / d). The fit is exact and makes
    one pass, in memory that grows with the vocabulary. Sparse rows stay sparse, and dense ones
    dense.

    Parameters
    ----------
    norm : {"l2", "l1", "max"} or None
        What becomes 1 in each row: the Euclidean length, the sum, or the largest value.
    use_idf : bool
        Whether words are weighted by their rarity.
    smooth_idf : bool
        Whether to count one more document, which holds every word.
    sublinear_tf : bool
        Whether a count c is replaced by 1 + log(c).

    Attributes
    ----------
    idf_ : array of shape (n_features,)
        Each word's weight, if `use_idf` is set.

    Examples
    --------
    >>> TfidfTransformer(norm=None, smooth_idf=False).fit_transform([[2, 1], [3, 0]]).round(3)
    array([[2.   , 1.693],
           [3.   , 0.   ]])
    """

    method = "tfidf"

    def __init__(
        self,
        *,
        norm: Norm | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf

    def _fit(self, data: Dataset, X: Any) -> None:
        idf = inverse_document_frequencies(data, smooth=self.smooth_idf)
        if self.use_idf:
            self.idf_ = idf

    def _transformation(self, schema: Schema) -> RowFunction:
        idf = self.idf_ if self.use_idf else None
        weigh = partial(_weigh, idf, self.norm, self.sublinear_tf)
        return RowFunction.filling(weigh, self._feature_schema(schema.dtype, sparse=schema.sparse))


def inverse_document_frequencies(data: Dataset, *, smooth: bool = True) -> Vector:
    """Each column's weight, in one pass. A word of no document is weighted as a word of one."""
    n_documents, holding = data.floats().sum(
        _document_frequencies, statistic_bytes=8 * data.n_features
    )
    require_weight(n_documents)
    holding = holding + smooth
    return 1 + np.log((n_documents + smooth) / np.where(holding > 0, holding, 1))


def tfidf(
    values: Rows, idf: Vector | None, norm: Norm | None = "l2", sublinear: bool = False
) -> Rows:
    """New weighted rows, from float rows of counts."""
    values = canonical(values)
    if not isinstance(values, np.ndarray) and not values.data.all():
        (values := values.copy()).eliminate_zeros()  # They would change the order of sums.
        values = canonical(values)
    _weigh(idf, norm, sublinear, values, out := np.empty_like(entries_of(values)))
    return with_entries(values, out)


def _weigh(idf: Vector | None, norm: Norm | None, sublinear: bool, values: Any, out: Array) -> None:
    """Write the entries of `tfidf`. Dense rows go the way of sparse ones, and get the same bits."""
    if isinstance(values, np.ndarray):
        rows: Any = tfidf(scipy.sparse.csr_array(values), idf, norm, sublinear)
        rows.toarray(out=out)
        return
    if not values.data.all():
        out[:] = 0
        out[values.data != 0] = entries_of(tfidf(values, idf, norm, sublinear))
        return
    if sublinear:
        values = canonical(with_entries(values, _one_plus_log(values)))
    factors = np.ones(values.shape[1]) if idf is None else idf
    if norm is None:
        scale_entries(factors, values, out)
    else:
        scale_entries(factors, values, weighted := np.empty_like(out))
        normalize_into(norm, 1.0, canonical(with_entries(values, weighted)), out)


def _one_plus_log(rows: scipy.sparse.csr_array) -> Vector:
    """1 + log(c) for each entry, but for zeros that are stored."""
    for position in np.flatnonzero(rows.data < 0)[:1]:
        raise BadValue(
            int(np.searchsorted(rows.indptr, position, side="right")) - 1,
            int(rows.indices[position]),
            f"the count {rows.data[position]:g} is negative, and sublinear_tf takes its "
            "logarithm. Mend the value, or turn sublinear_tf off.",
        )
    is_zero = rows.data == 0
    return np.log(rows.data + is_zero) + ~is_zero


def _document_frequencies(block: Block) -> tuple[float, Vector]:
    values, weights = block.values, block.weights_or_ones()
    if isinstance(values, np.ndarray):
        require_finite(values)
        return weights.sum(), weights @ (values != 0)
    holding = np.zeros(values.shape[1])
    if not _add_holders(values.data, values.indices, values.indptr, weights, holding):
        require_finite(values)
    return weights.sum(), holding


@kernel
def _add_holders(
    data: Vector, indices: Vector, indptr: Vector, weights: Vector, holding: Vector
) -> bool:
    """Add each row's weight to the columns that it holds. Returns whether all values are finite."""
    are_finite = True
    for row in range(len(weights)):
        counts, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] :]
        weight = weights[row]
        for entry in range(len(counts)):
            holding[np.uintp(columns[entry])] += weight if counts[entry] != 0 else 0.0
            are_finite &= abs(counts[entry]) < np.inf
    return are_finite
