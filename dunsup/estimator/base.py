"""The base classes of all estimators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from dunsup.engine import Dataset, Schema, collections, despite_restarts
from dunsup.engine.blas import one_blas_thread
from dunsup.engine.cells import on_grid, without_empty_cells
from dunsup.engine.checkpoint import checkpointed
from dunsup.engine.grid import Grid
from dunsup.engine.inputs import as_dataset, is_lazy, weighted
from dunsup.estimator.parameters import check_parameters, draw_seed
from dunsup.estimator.results import RowFunction, apply_to, names_of_sparse, same_columns, table_of
from dunsup.numerics.arrays import float_type

Result: TypeAlias = Callable[[Schema], RowFunction]
"""Makes one of a model's results for rows of this schema, whose type is float32 or float64."""


class Estimator(BaseEstimator):
    """A scikit-learn estimator that takes every kind of input.

    A subclass annotates its parameters, writes `_fit`, and names its results in `_results`.
    """

    method: ClassVar[str]
    """The name on the command line."""
    model_rows: ClassVar[tuple[str, ...]] = ()
    """The fitted attributes that are stored even if they are a `Dataset`: the model's own rows."""

    n_features_in_: int
    feature_names_in_: np.ndarray
    n_rows_: int
    grid_: dict[str, Any]
    """The record of a `Grid`, if the rows were images or maps."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the model to the rows of `X`.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask collection, Zarr array or Dataset
            Shape (n_rows, n_features).
        y : None
            Not used. Pipelines pass it.
        sample_weight : array or Dask collection of shape (n_rows,), optional
            A row of weight 2 counts as two rows. A `Dataset` may bring its own weights.
        """
        return self._fit_by(lambda data: self._fit(data, X), X, sample_weight)

    def result_names(self) -> list[str]:
        """The names of `row_results`, which are known before the fit."""
        return list(self._results())

    def row_results(self, data: Dataset) -> tuple[Dataset, dict[str, RowFunction]]:
        """The model's columns of `data`, and all that it can say of each row, by name.

        The first is its main result. The others are what `--with` adds.
        """
        data = self._matched(data)
        return data, {name: _make(result, data) for name, result in self._results().items()}

    @property
    def grid(self) -> Grid | None:
        """The shape and coordinates of the rows that the model was fitted on, if they had any."""
        return Grid.of_record(self.grid_) if hasattr(self, "grid_") else None

    def unflatten(self, rows: Any) -> Any:
        """Rows of the model's columns, such as `components_`, in the shape of its input's rows.

        Cells that were left out are NaN. If the input named its dimensions, this is a `DataArray`.
        """
        check_is_fitted(self)
        grid, rows = self.grid or Grid((self.n_features_in_,)), np.asarray(rows)
        if rows.shape[-1:] != (grid.n_columns,):
            raise ValueError(f"Expected rows of {grid.n_columns:,} columns, not {rows.shape}.")
        values = grid.unflatten(rows.reshape(-1, grid.n_columns))
        if grid.dimensions:
            from dunsup.io.arrays.cubes import labelled

            values = labelled(values, grid, "row", {})
        return values if rows.ndim > 1 else values[0]

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset | None:
        """These results with the rows' ids, if they are not just `row_results` side by side.

        `training` says that `data` is what the model has just been fitted to. One value for
        each row stands for the main result alone, and the others are then put beside it.
        """
        return None

    def stored_parameters(self) -> dict[str, Any]:
        """The parameters in the form in which a model file holds them."""
        return self.get_params(deep=False)

    def _fit_by(self, work: Callable[[Dataset], None], X: Any, sample_weight: Any = None) -> Any:
        """Make a new fit, whose attributes `work` sets. It is given `X` with its weights."""
        self._forget()
        with self._training(X, sample_weight) as data:
            despite_restarts(partial(work, data))
            self.n_rows_ = data.n_rows
        return self

    def _fit(self, data: Dataset, X: Any) -> None:
        """Set the fitted attributes. `data` is the user's `X` with its weights."""
        raise TypeError(f"{type(self).__name__} does not define _fit.")

    def _results(self) -> dict[str, Result]:
        """The results for each row, the main one first."""
        return {}

    @contextmanager
    def _training(self, X: Any, sample_weight: Any, *, reset: bool = True) -> Iterator[Dataset]:
        """Check the parameters and the input. A fit that fails leaves the model unfitted."""
        check_parameters(type(self).__init__, self.get_params(deep=False))
        try:
            with one_blas_thread():
                yield weighted(self._matched(X, reset=reset), sample_weight)
        except BaseException:
            if reset:
                self._forget()
            raise

    def _forget(self) -> None:
        """Remove the fitted attributes."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    @contextmanager
    def _iterating(self, data: Dataset, start: Any = None) -> Iterator[tuple[Dataset, int]]:
        """Give the rows as cached floats and the fit's seed, and checkpoint the body's loops.

        `start` is what the fit goes on from, if its parameters do not say.
        """
        parameters = self.get_params(deep=False) | {"start": start}
        seed = draw_seed(parameters.get("random_state"))
        if hasattr(parameters.get("random_state"), "bytes"):
            parameters["random_state"] = seed  # A generator is known by what it draws.
        with (
            data.cached_floats() as rows,
            checkpointed(self.method, parameters, rows, seed) as seed,
        ):
            yield rows, seed

    def _apply(self, X: Any, result: Result) -> Any:
        """One of the model's results for each row of `X`, in the kind that suits `X`."""
        data = self._matched(X, for_results=True)
        return apply_to(X, data, _make(result, data))

    def _apply_to_results(self, X: Any, n_columns: int, result: Result) -> Any:
        """As `_apply`, for an `X` that is itself a result of the model."""
        data = table_of(X, for_results=True, estimator=self)
        if n_columns == self.n_features_in_ and (grid := self.grid) and _are_alike(data, grid):
            data = on_grid(data, grid)
        if data.n_features != n_columns:
            raise ValueError(f"X has {data.n_features} columns, and {n_columns} are expected.")
        return apply_to(X, data, _make(result, data))

    def _feature_schema(self, dtype: Any, *, sparse: bool = False) -> Schema:
        """The schema of rows with the columns that the model was fitted on."""
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        return Schema((self.n_features_in_,), np.dtype(dtype), names, sparse, grid=self.grid)

    def _matched(self, X: Any, *, reset: bool = False, for_results: bool = False) -> Dataset:
        """`X` as a data set. Its columns become the model's, or are checked against those."""
        if not reset:
            check_is_fitted(self)
        if collections.is_frame(X) or not (is_lazy(X) or names_of_sparse(X)):
            data = table_of(X, for_results=for_results, estimator=self)
            # Names count only where both sides have them. The steps of a pipeline that was fitted
            # on files have names, and hand each other bare arrays when the input is in memory.
            if reset or self._has_other_names(data.schema.names):
                validate_data(self, collections.outline(X), reset=reset, skip_check_array=True)
        else:
            data = table_of(X, for_results=for_results)
            if not reset and self._has_other_names(data.schema.names):
                data = data.select(tuple(self.feature_names_in_))
        if not reset:
            return self._of_known_width(on_grid(data, self.grid))
        data = without_empty_cells(data)
        self.n_features_in_ = data.n_features
        if data.schema.names:
            self.feature_names_in_ = np.array(data.schema.names, dtype=object)
        if data.schema.grid:
            self.grid_ = data.schema.grid.record()
        return data

    def _has_other_names(self, names: Sequence[str] | None) -> bool:
        if names is None or not hasattr(self, "feature_names_in_"):
            return False
        return not same_columns(tuple(names), tuple(self.feature_names_in_))

    def _of_known_width(self, data: Dataset) -> Dataset:
        if data.n_features != (expected := getattr(self, "n_features_in_", data.n_features)):
            raise ValueError(
                f"X has {data.n_features} features, but {type(self).__name__} is expecting "
                f"{expected} features as input."
            )
        return data

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__().items()
        lazy = {name: value for name, value in state if name.endswith("_") and is_lazy(value)}
        rows = {name: as_dataset(lazy[name].compute()) for name in self.model_rows if name in lazy}
        return {name: value for name, value in state if name not in lazy} | rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _are_alike(data: Dataset, grid: Grid) -> bool:
    """Whether the rows lie on such a grid, and are not results such as components."""
    given = data.schema.grid
    return given is not None and (len(given.shape) > 1 or given.dimensions == grid.dimensions)


def _make(result: Result, data: Dataset) -> RowFunction:
    with one_blas_thread():
        return result(data.schema._replace(dtype=float_type(data.dtype), column_dtypes=None))


class _WithSetOutput(TransformerMixin, Estimator):
    """scikit-learn wraps this `transform`, so that `set_output` can make a frame of its result."""

    def transform(self, X: Any) -> Any:
        return self._apply(X, self._transformation)

    def _transformation(self, schema: Schema) -> RowFunction:
        """The function that `transform` applies."""
        raise TypeError(f"{type(self).__name__} does not define _transformation.")


class _LazyStaysLazy:
    """Keeps `set_output` away from lazy results, which it would compute."""

    def transform(self: Any, X: Any) -> Any:
        """Transform each row of `X`. The result is lazy if `X` is."""
        if is_lazy(X):
            return self._apply(X, self._transformation)
        return _WithSetOutput.transform(self, X)

    def fit_transform(
        self: Any, X: Any, y: Any = None, sample_weight: Any = None, **pairs: Any
    ) -> Any:
        """Fit the model to `X`, and return `transform(X)`."""
        return self.fit(X, y, sample_weight=sample_weight, **pairs).transform(X)


class Transformer(_LazyStaysLazy, _WithSetOutput):
    """An estimator with `transform`. A subclass writes `_transformation`."""

    def _results(self) -> dict[str, Result]:
        return {"transform": self._transformation}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class NumberedOutputs(ClassNamePrefixFeaturesOutMixin):
    """Names a transformer's columns as scikit-learn does. A subclass has `_n_features_out`."""

    def get_feature_names_out(self: Any, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`, such as `pca0`."""
        if self._has_other_names(input_features) or not hasattr(self, "feature_names_in_"):
            return super().get_feature_names_out(input_features)
        return super().get_feature_names_out()


class Clusterer(ClusterMixin, Estimator):
    """An estimator with `predict` and `labels_`. Its first result is `label`."""

    labels_: Any

    def predict(self, X: Any) -> Any:
        """The cluster of each row of `X`. The result is lazy if `X` is."""
        return self._apply(X, self._results()["label"])

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **pairs: Any) -> Any:
        """Fit the model to `X`, and return the cluster of each row."""
        self.fit(X, y, sample_weight=sample_weight, **pairs)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)
