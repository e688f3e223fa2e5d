"""What all topic models share: a weight for each word in each topic, and the words that lead."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Schema
from dunsup.estimator import Transformer, numbered
from dunsup.estimator.parameters import Count, check_parameters
from dunsup.numerics.arrays import Matrix, Vector


class TopicModel(Transformer):
    """A model whose `components_` are topics, and whose result is `topic_0`, `topic_1`, ..."""

    components_: Matrix
    topic_shares_: Vector

    def top_words(self, n: Count = 10, vocabulary: Any = None) -> list[list[str]]:
        """The `n` heaviest words of each topic, from the heaviest down.

        Parameters
        ----------
        n : int
        vocabulary : sequence of str, or mapping from word to column, optional
            The word of each column. By default the columns' names, or else `x0`, `x1`, ...
        """
        check_is_fitted(self)
        check_parameters(TopicModel.top_words, {"n": n})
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

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Vector:
        """The names of the result's columns. `input_features` is only checked."""
        check_is_fitted(self)
        if input_features is not None:
            known = getattr(self, "feature_names_in_", input_features)
            if not np.array_equal(known, input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
        return np.array(self._topic_schema(np.float64).names, object)

    def _topic_schema(self, dtype: Any) -> Schema:
        return numbered("topic", len(self.components_), dtype)


class CountModel(TopicModel):
    """A topic model that gives counts a probability, and so takes none that is negative."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def leading_columns(topics: Matrix, count: int) -> Matrix:
    """The columns of each row's largest values, in falling order. Ties go to the first."""
    count, leading = min(count, topics.shape[1]), []
    for topic in topics:
        candidates = np.flatnonzero(topic >= np.partition(topic, -count)[-count])
        leading.append(candidates[np.argsort(-topic[candidates], kind="stable")[:count]])
    return np.array(leading)
