"""Categorical columns as a column of zeros and ones for each level."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema, collections
from dunsup.estimator import RowFunction, Transformer
from dunsup.estimator.base import Result
from dunsup.estimator.parameters import Count, Share
from dunsup.io.columns import holds_levels, is_id
from dunsup.io.frames import rows_of
from dunsup.numerics.moments import require_weight
from dunsup.preprocessing.choosing import chosen, names_or_numbers
from dunsup.preprocessing.levels import Source, census, encoded
from dunsup.wording import listed

_MOST_COLUMNS = 10_000

_log = logging.getLogger(__name__)


class OneHotEncoder(Transformer):
    """Give each common level of a categorical column a column of zeros and ones.

    Rare, unseen and missing levels share one more column. The other numbers are passed on, and
    come first. It is exact and makes one pass, with memory for the levels.

    Parameters
    ----------
    columns : list of names or positions, optional
        The columns to encode, which may be a `Dataset`'s ids. By default they are those that
        `read` was given as `categorical`, or a frame's text and categories, or else all.
    min_frequency : int, float or None
        A level is rare below this many rows, or this share of them.
    max_categories : int or None
        The most columns that one categorical column becomes, with the shared one.

    Attributes
    ----------
    encoded_, passed_ : ndarray of str
        The names of the columns that are encoded, and of those that are passed on.
    categories_ : list of ndarray of str
        For each encoded column, the levels that have a column of their own.

    Examples
    --------
    >>> cars = pd.DataFrame({"mpg": [18.0, 31.0], "origin": ["usa", "japan"]})
    >>> encoder = OneHotEncoder().set_output(transform="pandas").fit(cars)
    >>> encoder.transform(cars.assign(origin=["usa", "italy"]))
        mpg  origin_japan  origin_usa  origin_other
    0  18.0           0.0         1.0           0.0
    1  31.0           0.0         0.0           1.0
    """

    method = "one-hot"

    encoded_: np.ndarray
    passed_: np.ndarray
    categories_: list[np.ndarray]

    def __init__(
        self,
        columns: Sequence[str | int] | None = None,
        *,
        min_frequency: Count | Share | None = 0.005,
        max_categories: Count | None = None,
    ) -> None:
        self.columns = columns
        self.min_frequency = min_frequency
        self.max_categories = max_categories

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`, such as `origin_usa` and `origin_other`."""
        check_is_fitted(self)
        names = dict.fromkeys(self.passed_)
        for column, levels in zip(self.encoded_, self.categories_, strict=True):
            for name in (f"{column}_{level}" for level in [*levels, "other"]):
                while name in names:
                    name += "_"
                names[name] = None
        return np.array(list(names), object)

    def _fit(self, data: Dataset, X: Any) -> None:
        names, ids = self._value_names(data.schema), list(data.schema.ids or ())
        is_frame = not isinstance(X, Dataset)
        if self.columns is None:
            wanted = [field.name for field in ids if is_frame or holds_levels(field)] or names
        else:
            wanted = chosen(self.columns, [*names, *(field.name for field in ids)], len(names))
        self.encoded_ = np.array(wanted, object)
        self.passed_ = np.array([name for name in names if name not in wanted], object)
        taken = list(dict.fromkeys([*names, *wanted]))
        self.n_features_in_ = len(taken)
        if data.schema.names is not None:
            self.feature_names_in_ = np.array(taken, object)

        weight, found = data.sum(census, self._sources(data.schema))
        require_weight(weight)
        self.categories_ = [self._common(levels, weight) for levels in found.weights]
        if (width := sum(map(len, self.categories_))) > _MOST_COLUMNS:
            raise ValueError(
                f"The levels would make {width:,} columns, and the limit is {_MOST_COLUMNS:,}. "
                "Raise min_frequency, or set max_categories."
            )
        counts = zip(wanted, self.categories_, found.weights, strict=True)
        shown = (f"{name} ({len(kept):,} of {len(seen):,})" for name, kept, seen in counts)
        _log.info("Levels with a column of their own: %s.", listed(shown))

    def _common(self, weights: Counter[str], total: float) -> np.ndarray:
        """The levels that are not rare, in order."""
        least = self.min_frequency or 0
        least = least * total if least < 1 else least
        ranked = sorted(weights, key=lambda level: (-weights[level], level))
        most = None if self.max_categories is None else self.max_categories - 1
        kept = sorted(level for level in ranked[:most] if weights[level] >= least)
        with suppress(ValueError):
            kept = sorted(kept, key=float)
        return np.array(kept, object)

    def _transformation(self, schema: Schema) -> RowFunction:
        positions = {name: index for index, name in enumerate(self._value_names(schema))}
        kept = [pa.array(levels, pa.string()) for levels in self.categories_]
        passed = [positions[name] for name in self.passed_]
        names = tuple(self.get_feature_names_out())
        function: Any = partial(encoded, passed, self._sources(schema), kept)
        return _Encoding(function, Schema((len(names),), schema.dtype, names))

    def _value_names(self, schema: Schema) -> list[str]:
        """Names count only where the input and the model both have them."""
        if hasattr(self, "categories_") and not hasattr(self, "feature_names_in_"):
            return names_or_numbers(None, schema.n_columns)
        known = (
            list(getattr(self, "feature_names_in_", ())) if schema.names is None else schema.names
        )
        return names_or_numbers(known, schema.n_columns)[: schema.n_columns]

    def _sources(self, schema: Schema) -> list[Source]:
        positions = {name: index for index, name in enumerate(self._value_names(schema))}
        return [Source(name, positions.get(name)) for name in self.encoded_]

    def _matched(self, X: Any, *, reset: bool = False, for_results: bool = False) -> Dataset:
        data = _with_levels(X)
        if data is None or data.schema.ids is None:
            data = super()._matched(X, reset=reset, for_results=for_results)
        elif not reset:
            check_is_fitted(self)
            self._require_columns(data.schema)
        if data.schema.sparse or data.schema.text:
            raise ValueError("OneHotEncoder takes tables, and not sparse rows or documents.")
        return data

    def _require_columns(self, schema: Schema) -> None:
        names = self._value_names(schema)
        available = {*names, *(field.name for field in schema.ids or ())}
        lacking = [name for name in self.passed_ if name not in names]
        lacking += [name for name in self.encoded_ if name not in available]
        if lacking:
            raise ValueError(
                f"The input lacks these columns of the model's: {listed(lacking)}. In read, name "
                "those of levels in categorical."
            )
        if schema.names is None and len(names) != len({*self.passed_, *self.encoded_} & set(names)):
            raise ValueError(
                f"The input has {len(names):,} columns of numbers, unlike the model's."
            )

    def _apply(self, X: Any, result: Result) -> Any:
        if collections.is_frame(X) and _with_levels(X) is not None:
            return collections.to_frame(super()._apply(_with_levels(X), result), X)
        return super()._apply(X, result)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, True
        return tags


class _Encoding(RowFunction):
    """A function of a whole block, whose levels no longer travel among its ids afterwards."""

    @property
    def kernel(self) -> Callable[[Block], Any]:
        return self.function

    def on(self, data: Dataset) -> Dataset:
        fields = list(filter(is_id, data.schema.ids or ()))
        ids = pa.schema(fields, data.schema.ids and data.schema.ids.metadata) if fields else None
        rows = data.map(partial(_encoded_block, self.kernel, ids), self.schema)
        return Dataset(rows.source, rows.schema._replace(ids=ids))


def _encoded_block(kernel: Callable[[Block], Any], ids: pa.Schema | None, block: Block) -> Block:
    kept = None if ids is None or block.ids is None else block.ids.select(ids.names)
    return block._replace(values=kernel(block), ids=kept)


def _with_levels(X: Any) -> Dataset | None:
    """An input as a data set whose ids hold its text, unless it has only numbers."""
    if isinstance(X, Dataset):
        return X
    if isinstance(X, list | np.ndarray) and np.ndim(X) == 2 and len(X):
        if not any(isinstance(cell, str) for cell in X[0]):
            return None
        X = pd.DataFrame(X).add_prefix("x").infer_objects()
    is_frame = collections.is_frame(X) or isinstance(X, pd.DataFrame)
    if not is_frame or X.ndim != 2 or all(dtype.kind in "biuf" for dtype in X.dtypes):
        return None
    return rows_of(X.reset_index(drop=True), needs_numbers=False)
