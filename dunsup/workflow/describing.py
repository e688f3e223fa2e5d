"""What a fitted model holds: as JSON, and as tables to export."""

from __future__ import annotations

import math
from itertools import dropwhile
from typing import Any

import numpy as np
import pandas as pd

from dunsup.decomposition.words import leading_columns
from dunsup.engine import aside
from dunsup.engine.grid import Grid
from dunsup.estimator.saving import read_model, steps_of
from dunsup.io.frames import rows_of
from dunsup.io.writing import writer_for
from dunsup.topics.base import CountModel
from dunsup.workflow.documents import is_topic_model
from dunsup.workflow.maps import write_maps
from dunsup.workflow.running import outputs

WORDS_SHOWN = 10
_WORDS_EXPORTED = 100
_SHORT_VECTOR = 1000
# These stand once in the description, or have a value for each row.
_NOT_DESCRIBED = ("feature_names_in_", "n_rows_", "labels_", "transduction_", "labelled_", "words_")
# Centres are not taken back through these, so they keep each word's weight or each level's share.
_COUNTING = ("count", "tfidf", "one-hot")


def feature_names(model: Any) -> list[str] | None:
    """The names of the columns that a model or one of its steps takes, if they have any."""
    names = getattr(steps_of(model)[0][1], "feature_names_in_", None)
    return None if names is None else list(names)


def describe(model: Any, n_words: int = WORDS_SHOWN) -> dict[str, Any]:
    """The steps with their parameters and small fitted attributes, in JSON's types."""
    steps = [step for _, step in steps_of(model)]
    return {
        "steps": [
            {
                "method": step.method,
                "parameters": _plain(step.get_params(deep=False)),
                **_plain(_small_attributes(step)),
                **({"top_words": step.top_words(n_words)} if is_topic_model(step) else {}),
            }
            for step in steps
        ],
        "n_rows": _plain(getattr(steps[0], "n_rows_", None)),
        "feature_names": _plain(getattr(steps[0], "words_", feature_names(model))),
    }


def centres(model: Any) -> pd.DataFrame:
    """Each cluster's centre in the input's units, or as weights of words.

    The index is its label and its size.
    """
    *preparing, last = (step for _, step in steps_of(model))
    preparing = list(dropwhile(lambda step: step.method in _COUNTING, preparing))
    if not hasattr(last, "cluster_centers_"):
        raise ValueError(f"A model of {last.method} has no centres.")
    values = last.cluster_centers_
    for step in reversed(preparing):
        if not hasattr(step, "inverse_transform"):
            raise ValueError(f"The centres cannot be taken back through {step.method}.")
        values = np.asarray(step.inverse_transform(values))
    sizes = last.cluster_sizes_
    sizes = sizes.astype(np.int64) if (sizes == sizes.round()).all() else sizes
    labels = getattr(last, "cluster_labels_", range(len(sizes)))
    index = pd.MultiIndex.from_arrays([labels, sizes], names=["label", "size"])
    return pd.DataFrame(values, index, _column_names([*preparing, last][0], values.shape[1]))


def components(model: Any) -> pd.DataFrame:
    """The components of the last step that has any, as weights on that step's input."""
    step = _with_components(model)
    n_components, n_columns = step.components_.shape
    index = pd.RangeIndex(n_components, name="component")
    return pd.DataFrame(step.components_, index, _column_names(step, n_columns))


def topics(model: Any, n_words: int = _WORDS_EXPORTED) -> pd.DataFrame:
    """A row for each leading word of each topic.

    Its weight is the word's probability or, for LSA, its entry of the component.
    """
    last = steps_of(model)[-1][1]
    if not is_topic_model(last):
        raise ValueError(f"A model of {last.method} has no topics.")
    weights = last.components_
    if isinstance(last, CountModel):
        weights = weights / weights.sum(axis=1, keepdims=True)
    columns = leading_columns(weights, n_words)
    numbers = np.indices(columns.shape)[0].ravel()
    levels = [numbers, last.topic_shares_[numbers], np.concatenate(last.top_words(n_words))]
    index = pd.MultiIndex.from_arrays(levels, names=["topic", "share", "word"])
    return pd.DataFrame({"weight": weights[numbers, columns.ravel()]}, index)


EXPORTS: dict[str, Any] = {"centres": centres, "components": components, "topics": topics}


def export(
    model_path: str, what: str, target: str, *, overwrite: bool, n_words: int | None = None
) -> None:
    """Write one of the `EXPORTS` of a stored model. `n_words` is for the topics."""
    if n_words is not None and what != "topics":
        raise ValueError(f"--words does not apply to --export {what}.")
    model = read_model(model_path).model
    with outputs([target], [model_path], overwrite=overwrite) as (draft,), aside():
        table = EXPORTS[what](model, *filter(None, [n_words]))
        table.index.names = [
            f"cluster_{name}" if name in table.columns else name for name in table.index.names
        ]
        step = _with_components(model) if what == "components" else steps_of(model)[0][1]
        if what != "topics" and (grid := step.grid) and grid.n_columns == len(table.columns):
            write_maps(table, grid, what, target, draft)
        else:
            writer_for(target)(rows_of(table), draft)


def _with_components(model: Any) -> Any:
    for _, step in reversed(steps_of(model)):
        if step.method != "dbscan" and hasattr(step, "components_"):  # DBSCAN's are core rows.
            return step
    raise ValueError(f"A model of {steps_of(model)[-1][1].method} has no components.")


def _column_names(step: Any, count: int) -> list[str]:
    return feature_names(step) or (step.grid or Grid((count,))).names()


def _small_attributes(step: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(step).items()
        if name.endswith("_") and not name.startswith("_") and name not in _NOT_DESCRIBED
        if np.isscalar(value)
        or (isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= _SHORT_VECTOR)
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
