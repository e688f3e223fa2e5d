"""What all topic models share: a weight for each word in each topic, and the words that lead."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.decomposition.words import LeadingWords
from dunsup.engine import Dataset, Schema
from dunsup.estimator import Transformer, numbered
from dunsup.estimator.pictures import Axis, Picture, convergence
from dunsup.estimator.refitting import Moves
from dunsup.numerics.arrays import Matrix, Rows, Vector


class TopicModel(LeadingWords, Transformer):
    """A model whose `components_` are topics, and whose result is `topic_0`, `topic_1`, ..."""

    topic_shares_: Vector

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


class MixedTopics(CountModel):
    """A model in which a topic is a distribution of words, and a document a mix of topics."""

    n_components: int
    history_: Vector
    n_iter_: int

    def fit_from(self, earlier: MixedTopics, X: Any) -> Moves:
        """Fit to `X` from the topics of `earlier`, so that topic i stays i."""
        check_is_fitted(earlier)
        earlier = copy.copy(earlier)  # It may be this model.

        def work(data: Dataset) -> None:
            if (shape := earlier.components_.shape) != (self.n_components, data.n_features):
                raise ValueError(
                    f"The earlier model has {shape[0]:,} topics of {shape[1]:,} words, and this "
                    f"fit has {self.n_components:,} of {data.n_features:,}."
                )
            self._fit(data, X, earlier)

        self._fit_by(work, X)
        changes = abs(self._word_shares() - earlier._word_shares()).sum(axis=1) / 2
        return Moves("topic", "share of words changed", changes)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        if len(getattr(self, "history_", ())) > 1:
            caption = "How well the topics explain the words. A finished fit has levelled off."
            iterations = np.minimum(
                self._every * np.arange(1, len(self.history_) + 1), self.n_iter_
            )
            yield convergence(self.history_, Axis("log-probability / token"), caption, iterations)

    @property
    def _every(self) -> int:
        """The iterations from one entry of `history_` to the next."""
        return 1

    def _fit(self, data: Dataset, X: Any, earlier: Any = None) -> None:
        """Set the fitted attributes, going on from the topics of `earlier` if there is one."""
        super()._fit(data, X)

    def _word_shares(self) -> Matrix:
        return self.components_ / self.components_.sum(axis=1, keepdims=True)

    def _token_shares(self) -> Matrix:
        """The share of all tokens that each word has in each topic, words x topics."""
        return np.ascontiguousarray(self._word_shares().T * self.topic_shares_)
