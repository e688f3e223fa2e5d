"""Components whose columns are words, read as topics."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.estimator.parameters import Count, check_parameters
from dunsup.numerics.arrays import Matrix


class LeadingWords:
    """Gives `top_words` to an estimator that has `components_`."""

    components_: Matrix
    n_features_in_: int

    def top_words(self, n: Count = 10, vocabulary: Any = None) -> list[list[str]]:
        """The `n` heaviest words of each topic, from the heaviest down.

        Parameters
        ----------
        n : int
        vocabulary : sequence of str, or mapping from word to column, optional
            The word of each column. By default the columns' names, or else `x0`, `x1`, ...
        """
        check_is_fitted(self)
        check_parameters(LeadingWords.top_words, {"n": n})
        if vocabulary is None:
            vocabulary = getattr(self, "feature_names_in_", None)
        elif hasattr(vocabulary, "items") and not hasattr(vocabulary, "dtype"):
            vocabulary = sorted(vocabulary, key=vocabulary.get)
        leading = leading_columns(self.components_, n)
        if vocabulary is None:
            return [[f"x{column}" for column in columns] for columns in leading]
        if len(words := list(vocabulary)) != self.n_features_in_:
            raise ValueError(
                f"The vocabulary has {len(words):,} words, and the model {self.n_features_in_:,}."
            )
        return [[str(words[column]) for column in columns] for columns in leading]


def leading_columns(topics: Matrix, count: int) -> Matrix:
    """The columns of each row's largest values, in falling order. Ties go to the first."""
    count, leading = min(count, topics.shape[1]), []
    for topic in topics:
        candidates = np.flatnonzero(topic >= np.partition(topic, -count)[-count])
        leading.append(candidates[np.argsort(-topic[candidates], kind="stable")[:count]])
    return np.array(leading)
