"""The steps of a model: those that prepare the rows, and last the method's estimator."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dunsup.engine import Dataset
from dunsup.estimator import Estimator
from dunsup.io import gaps
from dunsup.io.columns import ReadOptions
from dunsup.preprocessing import ColumnWeighter, LogScaler, Normalizer, OneHotEncoder, SimpleImputer
from dunsup.text import CountVectorizer
from dunsup.workflow.documents import count_words, is_text_step, is_topic_model, vectorizer
from dunsup.workflow.methods import SEED, Method, flag_of, methods


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What is done to the rows before the method sees them. Each field is an option's value."""

    normalize_total: bool | str | float = False
    """What each row is to sum to. True stands for 10,000."""
    log: bool | Sequence[str] = False
    """The columns to take the logarithm of. True stands for all numbers."""
    tfidf: bool | None = None
    standardize: bool = False
    column_weights: str | None = None
    pca: str | float | None = None


_USUAL_TOTAL = 10_000
_NOTHING, _AS_USUAL = Preparation(), ReadOptions()

_log = logging.getLogger(__name__)


def build_steps(
    method: str,
    parameters: Mapping[str, Any],
    preparation: Preparation = _NOTHING,
    reading: ReadOptions = _AS_USUAL,
    text: Mapping[str, Any] = {},
) -> list[Estimator]:
    """The unfitted steps. `text` holds those of the vectorizer's options that were given."""
    known, vocabulary = methods(), next(iter(reading.other_inputs), None)
    if method == CountVectorizer.method:
        if any(vars(preparation).values()):
            raise ValueError("count takes text, so no step can come before it.")
        return [vectorizer({**text, **parameters}, vocabulary, is_last=True)]
    if text and reading.text is None:
        raise ValueError(f"{flag_of(next(iter(text)))} is for documents, so it needs --text.")
    last = known[method].build(parameters)
    steps = [] if reading.text is None else [vectorizer(text, vocabulary, is_last=False)]
    takes_weights = bool(steps) and not (is_topic_model(last) or is_text_step(last))
    steps += _for_table(preparation, reading, last)
    if takes_weights if preparation.tfidf is None else preparation.tfidf:
        steps.append(known["tfidf"].build({}))
    if preparation.standardize:
        steps.append(known["standardize"].build({}))
    if preparation.column_weights is not None:
        flags = {"weights": "--column-weights"}
        steps.append(Method(ColumnWeighter).build({"weights": preparation.column_weights}, flags))
    if preparation.pca is not None:
        seed = {SEED: parameters[SEED]} if SEED in parameters else {}
        values = {"n_components": preparation.pca, **seed}
        steps.append(known["pca"].build(values, {"n_components": "--pca"}))
    return [*steps, last]


def training_rows(
    steps: Sequence[Estimator], data: Dataset, *, reused: bool
) -> tuple[Sequence[Estimator], Dataset]:
    """The steps that are still to be fitted, and their input, which is decoded only once.

    Text comes back counted. `reused` says that the rows are needed again after one fit.
    """
    if isinstance(steps[0], CountVectorizer):
        return steps[1:], count_words(steps[0], data)
    if data.schema.raw_counts and not any(map(_takes_counts, steps)):
        _log.info(
            "The input holds raw counts, so the result will mostly follow each cell's total. "
            "The usual cure is --normalize-total --log."
        )
    drops_rows = gaps.drops_rows(data)
    if len(steps) > 1 or reused or drops_rows:  # A lone iterative method keeps a cache of its own.
        data = (data if data.dtype == np.float16 else data.floats()).cache()
    if drops_rows and not gaps.tell_dropped(data, data.schema):
        raise ValueError("Every row has a gap. Pass --missing mean, or --exclude those columns.")
    return steps, data


def prepare(steps: Sequence[Any], data: Dataset) -> Dataset:
    """Fit some preparing steps in turn, and return the rows as they leave the last, lazily."""
    for step in steps:
        if (
            isinstance(step, LogScaler)
            and step.columns is None
            and isinstance(steps[0], OneHotEncoder)
        ):
            step.set_params(columns=list(steps[0].passed_))
        data = step.fit(data).transform(data)
    return data


def _takes_counts(step: Estimator) -> bool:
    return isinstance(step, Normalizer | LogScaler) or is_text_step(step) or is_topic_model(step)


def _for_table(preparation: Preparation, reading: ReadOptions, last: Estimator) -> list[Estimator]:
    """The steps that turn a table's levels, gaps and skewed amounts into plain numbers."""
    if reading.missing not in ("error", "drop", "mean"):
        raise ValueError(f'--missing is error, drop or mean, and not "{reading.missing}".')
    if reading.text is not None and reading.missing != "error":
        raise ValueError(
            "A missing document is an empty one, so --missing does not apply to --text."
        )
    steps: list[Estimator] = []
    if reading.categorical and not isinstance(last, OneHotEncoder):
        steps.append(OneHotEncoder())
    if reading.missing == "mean":
        steps.append(SimpleImputer())
    if (total := preparation.normalize_total) is not False:
        if reading.categorical:
            raise ValueError(
                "--normalize-total is for rows of counts, so it takes no --categorical."
            )
        values = {"norm": "l1", "length": _USUAL_TOTAL if total is True else total}
        steps.append(Method(Normalizer).build(values, {"length": "--normalize-total"}))
    if log := preparation.log:
        steps.append(
            LogScaler(None if log is True else [log] if isinstance(log, str) else list(log))
        )
    return steps
