"""The rows that a model is given."""

from __future__ import annotations

from typing import Any

from dunsup.engine import Dataset
from dunsup.engine.inputs import as_documents
from dunsup.estimator import Estimator
from dunsup.estimator.parameters import draw_seed
from dunsup.estimator.results import table_of
from dunsup.estimator.saving import steps_of
from dunsup.preprocessing import OneHotEncoder
from dunsup.sampling.subsets import sampled
from dunsup.text import CountVectorizer


def input_of(model: Any, X: Any) -> Dataset:
    """Any input as the data set that a model's first step takes."""
    steps = [step for _, step in steps_of(model)]
    for step in steps:
        if not isinstance(step, Estimator):
            raise ValueError(f"Expected dunsup's estimators, and got a {type(step).__name__}.")
    if isinstance(encoder := steps[0], OneHotEncoder) and not isinstance(X, Dataset):
        if not hasattr(encoder, "encoded_"):  # Which columns hold levels shows only in X itself.
            encoder.set_params(columns=list(encoder.fit(X).encoded_))
        return encoder.row_results(X)[0]
    return as_documents(X) if isinstance(steps[0], CountVectorizer) else table_of(X)


def fitting_sample(data: Dataset, n_rows: int | None, estimator: Any) -> Dataset:
    """The rows that `--fit-rows` asks for, drawn with the estimator's seed."""
    if n_rows is None:
        return data
    return sampled(data, n_rows, draw_seed(getattr(estimator, "random_state", 0)))
