"""The nearest-neighbours estimator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.engine.held import Piece
from dunsup.engine.inputs import as_dataset, is_lazy
from dunsup.engine.regroup import Stored
from dunsup.estimator import RowFunction, numbered
from dunsup.estimator.base import Result
from dunsup.estimator.parameters import Count, check_parameters
from dunsup.neighbours.ids import packed_ids, with_neighbours_ids
from dunsup.neighbours.index import Index, Lookup
from dunsup.neighbours.metrics import Metric, Space
from dunsup.neighbours.model import RowModel, per_row
from dunsup.neighbours.search import BYTES_A_NEIGHBOUR, graph_of, neighbours_of, own_neighbours
from dunsup.numerics.arrays import Matrix, Rows


class NearestNeighbors(RowModel):
    """Find each row's nearest rows and their distances.

    Exact. Of rows that are equally far, the earlier is the nearer. The model is the rows
    themselves, which may exceed memory. Their ids, if they have any, are held in memory.

    Parameters
    ----------
    n_neighbors : int
        The number of neighbours of each row.
    metric : str
        The distance. "haversine" takes latitude and longitude in radians, and "haversine-km"
        takes them in degrees and measures in kilometres.
    metric_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`. The default is that of the rows.

    Attributes
    ----------
    n_samples_fit_ : int

    Examples
    --------
    >>> distances, rows = NearestNeighbors(1).fit([[0.0], [1.0], [3.0]]).kneighbors()
    >>> distances.ravel().tolist(), rows.ravel().tolist()
    ([1.0, 1.0, 2.0], [1, 0, 1])
    """

    method = "neighbors"
    keeps_ids = True

    def __init__(
        self,
        n_neighbors: Count = 5,
        *,
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params

    def fit(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """Keep the rows of `X`, which are checked in one pass. `y` is not used."""
        return super().fit(X)

    @property
    def n_samples_fit_(self) -> int:
        return self.n_rows_

    def kneighbors(
        self, X: Any = None, n_neighbors: Count | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's neighbours, nearest first, and their row numbers.

        Both have the shape (n_rows, n_neighbors), and are lazy if `X` is. With no `X` they are for
        the model's own rows, none of which is its own neighbour. Those are found at once, and
        come as a `Dataset` if the model was fitted on a lazy input.
        """
        count = self._count(n_neighbors, of_own_rows=X is None)
        if X is None:
            pair = self._of_own_rows(count)
        elif is_lazy(X):
            pair = [self._apply(X, partial(self._half, count, half)) for half in (0, 1)]
        else:
            table = self._apply(X, partial(self._table, count))
            pair = [table[:, count:].copy(), table[:, :count].astype(np.int64)]
        return tuple(pair) if return_distance else pair[1]

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: Count | None = None,
        mode: Literal["connectivity", "distance"] = "connectivity",
    ) -> scipy.sparse.csr_array:
        """`kneighbors` as a sparse matrix in memory, of ones or of distances."""
        check_parameters(type(self).kneighbors_graph, {"mode": mode})
        count = self._count(n_neighbors, of_own_rows=X is None)
        queries = None if X is None else self._matched(X)
        n_rows = self.n_rows_ if queries is None else queries.layout.nominal_rows
        work = f"A graph of {n_rows:,} rows with {count:,} neighbours each"
        require_memory(32 * n_rows * count, work, "Write the results of kneighbors to a file")
        table = np.asarray(self._all_results(queries, count))
        values = table[:, count:] if mode == "distance" else np.ones((len(table), count))
        return graph_of(values, table[:, :count].astype(np.int64), self.n_rows_)

    def results_table(self, data: Dataset, names: Sequence[str], training: bool) -> Dataset:
        count = self._count(None, of_own_rows=training)
        table = self._all_results(None if training else data, count)
        return table if self._ids_ is None else with_neighbours_ids(table, self._ids_)

    def _fit(self, data: Dataset, X: Any) -> None:
        if data.schema.weighted:
            raise ValueError("Neighbours have no use for weights. Leave out --weights.")
        data = data.cache()
        data.floats().sum(_check, self._learn_space(data))
        self._ids_, self._was_lazy_ = packed_ids(data), is_lazy(X)
        self._keep(data, X)

    def _count(self, n_neighbors: int | None, *, of_own_rows: bool) -> int:
        check_is_fitted(self)
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        check_parameters(type(self).__init__, {"n_neighbors": count})
        if count > (most := self.n_rows_ - of_own_rows):
            raise ValueError(
                f"n_neighbors is {count:,}, and a row has only {most:,} "
                f"{'others' if of_own_rows else 'samples'} to choose from. Ask for fewer."
            )
        return count

    def _own(self, count: int, *, lasting: bool) -> Stored:
        self._announce_search(self.n_rows_, self.n_rows_)
        index = Index.of(self._searched(), self._space)
        return own_neighbours(index, count, lasting=lasting)

    def _of_own_rows(self, count: int) -> list[Any]:
        rows = self._rows_ if self._was_lazy_ else None
        found = self._own(count, lasting=self._was_lazy_)
        return [per_row(found, half, _halves(count)[half], rows, rows) for half in (0, 1)]

    def _all_results(self, queries: Dataset | None, count: int) -> Dataset:
        if queries is None:
            found = self._own(count, lasting=False)
            return found.beside(as_dataset(self._rows_), _stored_table, _table_schema(count))
        queries = self._queries(self._matched(queries))
        return self._table(count, queries.schema).on(queries)

    def _results(self) -> dict[str, Result]:
        return {"neighbors": partial(self._table, self.n_neighbors)}

    def _table(self, count: int, schema: Schema) -> RowFunction:
        index = self._index()
        scratch = index.query_bytes(BYTES_A_NEIGHBOUR * count)
        return RowFunction(partial(_table, index, count), _table_schema(count), scratch)

    def _half(self, count: int, half: int, schema: Schema) -> RowFunction:
        function = partial(_half, self._index(), count, half)
        return self._table(count, schema)._replace(function=function, schema=_halves(count)[half])


def _halves(count: int) -> tuple[Schema, Schema]:
    return numbered("distance", count, np.float64), numbered("neighbor", count, np.int64)


def _table_schema(count: int) -> Schema:
    distances, numbers = _halves(count)
    names = (*(numbers.names or ()), *(distances.names or ()))
    dtypes = (numbers.dtype,) * count + (distances.dtype,) * count
    return Schema((2 * count,), distances.dtype, names, column_dtypes=dtypes)


def _check(block: Block, space: Space) -> None:
    space.check(block.values)


def _stored_table(block: Block, arrays: Piece) -> Matrix:
    return np.hstack(arrays[::-1])


def _table(index: Lookup, count: int, values: Rows) -> Matrix:
    return np.hstack(neighbours_of(index, count, values)[::-1])


def _half(index: Lookup, count: int, half: int, values: Rows) -> Matrix:
    return neighbours_of(index, count, values)[half]
