"""The steps that jobs put before a method when the input is text."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.estimator import Estimator
from dunsup.io.sparse.words import read_vocabulary
from dunsup.text import CountVectorizer, TfidfTransformer
from dunsup.topics.base import TopicModel
from dunsup.workflow.methods import Method, Option

# These give readable topics with no tuning. In Python the defaults are scikit-learn's.
_FOR_WORDS = {"stop_words": "common", "keep_numbers": False}
_DEFAULTS = {"keep_marks": True, "min_df": "auto", "max_df": "auto", "max_features": 50_000}
# Reading has options for the first three, and the method decides the last.
_NOT_TYPED = ("encoding", "decode_error", "vocabulary", "dtype")

_log = logging.getLogger(__name__)


def text_options() -> dict[str, Option]:
    """The vectorizer's options, with the defaults that jobs give them."""
    defaults = _DEFAULTS | _FOR_WORDS
    return {
        name: option._replace(default=defaults.get(name, option.default))
        for name, option in Method(CountVectorizer).options.items()
        if name not in _NOT_TYPED
    }


def vectorizer(typed: Mapping[str, Any], vocabulary: str | None, *, is_last: bool) -> Estimator:
    """The step that counts words, with a vocabulary file's words if there is one."""
    values: dict[str, Any] = _DEFAULTS | {"dtype": "int64" if is_last else "float32"}
    if typed.get("analyzer", "word") == "word" and vocabulary is None:
        values |= _FOR_WORDS
    if vocabulary is not None:
        if {"min_df", "max_df", "max_features"} & set(typed):
            raise ValueError(
                "--vocabulary fixes the words. Leave out --min-df, --max-df and --max-features."
            )
        values["vocabulary"] = list(read_vocabulary(vocabulary))
    return Method(CountVectorizer).build(values | dict(typed))


def is_text_step(step: Estimator) -> bool:
    """Whether a step counts words or weights their counts."""
    return isinstance(step, CountVectorizer | TfidfTransformer)


def is_topic_model(step: Estimator) -> bool:
    """Whether a step finds topics. Such a step takes counts as they are.

    NMF is one only once it has been fitted on words, so it gets TF-IDF first.
    """
    return isinstance(step, TopicModel) or hasattr(step, "topic_shares_")


def count_words(step: CountVectorizer, documents: Dataset) -> Dataset:
    """Fit the step, say what it found, and return the cached counts."""
    counts = step.fit_transform(documents)
    n_tokens, n_empty = counts.sum(_totals)
    _log.info(
        "Counted %s tokens of %s words. %s of %s documents were left empty.",
        *(f"{number:,}" for number in (n_tokens, counts.n_features, n_empty, counts.n_rows)),
    )
    return counts


def _totals(block: Block) -> tuple[int, int]:
    rows: Any = block.values
    return int(rows.data.sum(dtype=np.int64)), int(np.count_nonzero(np.diff(rows.indptr) == 0))
