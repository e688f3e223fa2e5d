"""The estimator for a dictionary that is given."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from dunsup.decomposition.dictionary.base import (
    ALGORITHMS,
    Penalty,
    SparseCoding,
    TransformAlgorithm,
)
from dunsup.decomposition.dictionary.coding import Rule
from dunsup.engine import Dataset
from dunsup.estimator.parameters import Count, NonNegative
from dunsup.numerics.arrays import Matrix
from dunsup.numerics.moments import refuse_overflow, require_weight
from dunsup.preprocessing.normalizer import checked_weight


class SparseCoder(SparseCoding):
    """Write each row as a sum of a few atoms of a given dictionary.

    "l1" codes are exact, "l0" codes are greedy, and "log" and "exp" codes are local minima. `fit`
    makes one pass to check the values, and `transform` works without it. Memory grows with
    atoms x (atoms + columns).

    Parameters
    ----------
    dictionary : array of shape (n_components, n_features)
        The atoms, which should have length 1.
    penalty : {"l0", "l1", "log", "exp"}, optional
        As for `DictionaryLearning`. By default "l0".
    transform_algorithm : {"omp", "lasso_lars", "lasso_cd", "lars", "threshold"}, optional
        scikit-learn's way to choose the codes, in the place of `penalty`.
    transform_n_nonzero_coefs : int, optional
        For "l0" and "lars", the most atoms in a code. By default a tenth of the columns.
    transform_alpha : float, optional
        For the others, the weight of the penalty, or the threshold. By default 1.
    transform_max_iter : int, optional
        The most steps for a row's code. By default all that "l1" needs, and 1,000 for the others.
    positive_code : bool
        Whether codes must not be negative.
    split_sign : bool
        Whether to give the codes' positive and negative parts as separate columns.
    sparse_output : bool
        Whether to give the codes as a CSR array.

    Examples
    --------
    >>> atoms = [[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]]
    >>> SparseCoder(atoms, penalty="l1", transform_alpha=0.5).transform([[3.0, 4.0]])
    array([[0. , 0. , 4.5]])
    """

    method = "sparse-coder"

    def __init__(
        self,
        dictionary: np.ndarray,
        *,
        penalty: Penalty | None = None,
        transform_algorithm: TransformAlgorithm | None = None,
        transform_n_nonzero_coefs: Count | None = None,
        transform_alpha: NonNegative | None = None,
        transform_max_iter: Count | None = None,
        positive_code: bool = False,
        split_sign: bool = False,
        sparse_output: bool = False,
    ) -> None:
        self.dictionary = dictionary
        self.penalty = penalty
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.transform_max_iter = transform_max_iter
        self.positive_code = positive_code
        self.split_sign = split_sign
        self.sparse_output = sparse_output

    def __getattr__(self, name: str) -> int:
        # `fit` sets this attribute, so it cannot be a property like the next two.
        if name == "n_features_in_":
            return self.components_.shape[1]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def n_components_(self) -> int:
        """The number of atoms."""
        return len(self.components_)

    @property
    def components_(self) -> Matrix:  # type: ignore[override]
        """The atoms, in float64."""
        atoms = check_array(self.dictionary, dtype=np.float64, order="C", input_name="dictionary")
        refuse_overflow(row_norms(atoms, squared=True), atoms)
        return atoms

    def _fit(self, data: Dataset, X: Any) -> None:
        self._checked(data.schema)
        require_weight(data.sum(checked_weight))

    def _rule(self) -> Rule:
        named = ALGORITHMS[self.transform_algorithm] if self.transform_algorithm else None
        if named and self.penalty not in (None, named):
            raise ValueError(
                f'transform_algorithm "{self.transform_algorithm}" does not give the codes of '
                f'penalty "{self.penalty}". Leave one of them out.'
            )
        return self._transform_rule(named or self.penalty or "l0", 1.0, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
