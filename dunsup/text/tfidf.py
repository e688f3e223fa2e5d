"""TF-IDF: counts weighted by how few documents hold each word."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import OneToOneFeatureMixin

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction, Transformer
from dunsup.numerics.arrays import BadValue, Rows, Vector, canonical, require_finite
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.normalizer import Norm, normalized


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
        weigh = partial(tfidf, idf=idf, norm=self.norm, sublinear=self.sublinear_tf)
        return RowFunction(weigh, self._feature_schema(schema.dtype, sparse=schema.sparse))


def inverse_document_frequencies(data: Dataset, *, smooth: bool = True) -> Vector:
    """Each column's weight, in one pass. A word of no document is weighted as a word of one."""
    n_documents, holding = data.sum(_document_frequencies, statistic_bytes=8 * data.n_features)
    require_weight(n_documents)
    holding = holding + smooth
    return 1 + np.log((n_documents + smooth) / np.where(holding > 0, holding, 1))


def tfidf(
    values: Rows, idf: Vector | None, norm: Norm | None = "l2", sublinear: bool = False
) -> Rows:
    """New weighted rows, from canonical float rows of counts."""
    is_dense = isinstance(values, np.ndarray)
    rows = scipy.sparse.csr_array(values, copy=True)
    rows.eliminate_zeros()
    if sublinear:
        for position in np.flatnonzero(rows.data < 0)[:1]:
            raise BadValue(
                int(np.searchsorted(rows.indptr, position, side="right")) - 1,
                int(rows.indices[position]),
                f"the count {rows.data[position]:g} is negative, and sublinear_tf takes its "
                "logarithm. Mend the value, or turn sublinear_tf off.",
            )
        np.log(rows.data, out=rows.data)
        rows.data += 1
    if idf is not None:
        rows.data *= idf.take(rows.indices)
    if norm is not None:
        rows = normalized(canonical(rows), norm)
    return rows.toarray() if is_dense else rows


def _document_frequencies(block: Block) -> tuple[float, Vector]:
    values, weights = block.values, block.weights_or_ones()
    require_finite(values)
    if isinstance(values, np.ndarray):
        return weights.sum(), weights @ (values != 0)
    present = (values.data != 0).astype(np.float64)
    pattern = scipy.sparse.csr_array((present, values.indices, values.indptr), values.shape)
    return weights.sum(), weights @ pattern
