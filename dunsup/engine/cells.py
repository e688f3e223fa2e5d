"""Which of a grid's cells are columns: those that hold values, or those that a model has."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.engine import passes
from dunsup.engine.block import Block, Schema
from dunsup.engine.dataset import Dataset
from dunsup.engine.grid import ROUNDING, Coordinate, Grid
from dunsup.numerics.arrays import Array, Matrix, Vector

_REGRID = "Put the input on the grid that the model was fitted on."

_log = logging.getLogger(__name__)


class _Empty(NamedTuple):
    """Whether each column is NaN in all of some rows."""

    columns: Any

    def merge(self, other: _Empty) -> _Empty:
        return _Empty(self.columns & other.columns)


def without_empty_cells(data: Dataset) -> Dataset:
    """Rows on a grid without the cells that are NaN in every row, such as land in a map of the sea.

    That takes a pass, unless the first row has a value in each cell.
    """
    grid = data.schema.grid
    if grid is None or grid.cells is not None or data.dtype.kind != "f":
        return data
    if not data.with_plan(partial(passes.run_each, work=_may_have_empty, blocks=range(1)))[0]:
        return data
    cells = np.flatnonzero(~data.sum(_empty).columns)
    if not len(cells):
        raise ValueError("Every value of the input is missing.")
    if len(cells) == grid.size:
        return data
    message = "Left out %s of the %s cells, which are missing in every row."
    _log.info(message, f"{grid.size - len(cells):,}", f"{grid.size:,}")
    return _taken(data, cells, replace(grid, cells=cells))


def on_grid(data: Dataset, wanted: Grid | None) -> Dataset:
    """The columns that stand for a model's cells, found by their coordinates where there are any.

    Flat rows go by position, and are left as they are unless they have a column for every cell.
    """
    given = data.schema.grid
    if wanted is None or (given is None and data.n_features != wanted.size):
        return data
    given = given or Grid(wanted.shape)
    columns = np.full(given.size, -1)
    columns[slice(None) if given.cells is None else given.cells] = np.arange(given.n_columns)
    columns = _aligned(columns.reshape(given.shape), given, wanted).reshape(-1)
    columns = columns if wanted.cells is None else columns[wanted.cells]
    for column in np.flatnonzero(columns < 0)[:1]:
        raise ValueError(f"The model needs the cell {wanted[column]}, which the input leaves out.")
    return _taken(data, columns, wanted)


def _aligned(columns: Array, given: Grid, wanted: Grid) -> Array:
    """An array on one grid, rearranged to lie on the other."""
    ours, theirs = wanted.dimensions or (), given.dimensions or ()
    # Dimensions of other names, such as lat for latitude, go by position.
    pairs = list(zip(ours, ours if set(ours) == set(theirs) else theirs, strict=False))
    if pairs and len(ours) == len(theirs):
        columns = columns.transpose([theirs.index(name) for _, name in pairs])
        for axis, (our, their) in enumerate(pairs):
            if wanted.labels(our) is not None and given.labels(their) is not None:
                found = _positions(our, wanted.coordinates[our], given.coordinates[their])
                columns = columns.take(found, axis)
    if columns.squeeze().shape != tuple(size for size in wanted.shape if size != 1):
        raise ValueError(f"The model's rows are {wanted}, and the input's are {given}.")
    # A curved grid has no labels to look its cells up by.
    if all(wanted.labels(name) is None for name in ours) and (
        name := wanted.other_coordinate(given)
    ):
        raise ValueError(f"The input's {name} is not the model's. {_REGRID}")
    return columns


def _positions(name: str, wanted: Coordinate, given: Coordinate) -> Vector:
    """Where each wanted label stands among those given. Dates go by position."""
    ours, theirs = wanted.values, given.values
    if " since " in wanted.attributes.get("units", "") or np.array_equal(ours, theirs):
        return np.arange(len(theirs))
    import pandas

    index, nearest = pandas.Index(theirs), {}
    if not index.is_unique:
        raise ValueError(f"The input's {name} is not the model's, and has a label twice.")
    if "f" in (ours.dtype.kind, theirs.dtype.kind) and object not in (ours.dtype, theirs.dtype):
        nearest = {"method": "nearest", "tolerance": ROUNDING * np.abs(ours)}
    order = index.argsort()
    found = index[order].get_indexer(ours, **nearest)
    for label in ours[found < 0][:1]:
        raise ValueError(
            f"The model needs {name}={label!s}, which the input does not have. {_REGRID}"
        )
    return order[found]


def _taken(data: Dataset, columns: Vector, grid: Grid) -> Dataset:
    if np.array_equal(columns, np.arange(data.n_features)):
        return Dataset(data.source, data.schema._replace(grid=grid))
    schema = Schema((len(columns),), data.dtype, sparse=data.schema.sparse, grid=grid)
    return data.map(partial(_take, columns), schema)


def _take(columns: Vector, block: Block) -> Matrix:
    values = block.values
    return values.take(columns, axis=1) if isinstance(values, np.ndarray) else values[:, columns]


def _may_have_empty(load: Callable[[], Block], _: Any) -> bool:
    return bool(np.isnan(load().values[:1]).all(axis=0).any())


def _empty(block: Block) -> _Empty:
    return _Empty(np.isnan(block.values).all(axis=0))
