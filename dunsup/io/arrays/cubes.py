"""To and from `xarray.DataArray`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dunsup.engine import Block, Dataset, Schema, aside, collections, cutting
from dunsup.engine.block import RowNumbers
from dunsup.engine.grid import Grid
from dunsup.engine.inputs import as_dataset
from dunsup.io.arrays.bands import Run, is_across_rows, runs
from dunsup.io.arrays.conventions import ENCODINGS, described_grid, row_axis
from dunsup.io.arrays.stored import Index, Stored, optional
from dunsup.numerics.arrays import Array, Rows, dense


class _Variable(Stored):
    """A variable whose values xarray or Dask fetches a part at a time."""

    def __init__(self, cube: Any) -> None:
        self._variable, self.shape, self.dtype = cube.variable, cube.shape, cube.dtype
        stored = {cube.dims[0]: 1} | dict(cube.encoding.get("preferred_chunks", {}))
        sizes = {name: max(each) for name, each in cube.variable.chunksizes.items()} or stored
        self.chunks = tuple(int(np.max(sizes.get(name, size))) for name, size in cube.sizes.items())

    def read(self, index: Index) -> Array:
        return np.asarray(self._variable[index].compute(scheduler="synchronous"))


def cube_dataset(cube: Any, *, keep_chunks: bool = False) -> Dataset:
    """A data set of a `DataArray`, with rows along its first dimension."""
    if cube.attrs.keys() & set(ENCODINGS):
        packed = cube.to_dataset(name="values")
        cube = _xarray().decode_cf(packed, decode_times=False, decode_timedelta=False)["values"]
    if not cube.dims:
        raise ValueError("Expected an array of rows and columns, not a single value.")
    cube = cube.transpose(_along(cube), ...)
    schema = Schema.of(cube.shape, cube.dtype)._replace(grid=_grid(cube))
    array = _Variable(cube)
    if cube.chunks is None and not cube.encoding.keys() & {"source", "preferred_chunks"}:
        data = as_dataset(cube.to_numpy())
    elif cube.chunks and (
        not is_across_rows(array, schema.row_bytes) or collections.is_on_cluster(cube.data)
    ):
        data = collections.from_collection(cube.data, keep_chunks=keep_chunks)
    else:
        size = cutting.block_bytes(cube.nbytes)
        parts = list(runs(array, max(1, schema.row_bytes), size))
        lengths = [run.stop - run.start for run in parts]
        n_rows = max(lengths, default=0)
        data = Dataset.from_loaders(
            [partial(_load, run, schema._replace(grid=None)) for run in parts],
            schema,
            lengths=lengths,
            block_rows=n_rows,
            block_bytes=n_rows * schema.row_bytes,
        )
    return Dataset(data.source, schema)


def cube_like(cube: Any, results: Dataset) -> Any:
    """Results for the rows of a `DataArray` as another, which is lazy if Dask holds that one."""
    along, schema = _along(cube), results.schema
    grid = schema.grid or _grid_of_results(schema)
    whole = Schema((grid.size,), np.result_type(schema.dtype, np.float32))
    if schema.sparse or grid.cells is not None:
        results = results.map(partial(_every_cell, Grid((grid.size,), cells=grid.cells)), whole)
    with aside():
        values = results.to_dask() if cube.chunks else results.compute()
    labels = {name: labels for name, labels in cube.coords.items() if labels.dims == (along,)}
    result = labelled(values.reshape(-1, *grid.shape), grid, along, labels)
    return result if schema.row_shape else result.rename(schema.names and schema.names[0])


def labelled(values: Any, grid: Grid, along: str, labels: Mapping[str, Any]) -> Any:
    """A `DataArray` of rows that have the grid's shape, with these labels along the rows."""
    xarray = _xarray()
    dimensions = grid.dimensions or [f"dim_{1 + axis}" for axis in range(len(grid.shape))]
    stored = xarray.Dataset(coords={name: tuple(each) for name, each in grid.coordinates.items()})
    coordinates = xarray.decode_cf(stored, decode_timedelta=True).coords
    return xarray.DataArray(values, coordinates, (along, *dimensions)).assign_coords(labels)


def _xarray() -> Any:
    return optional("xarray", "xarray", "A result with coordinates")


def _along(cube: Any) -> Any:
    return cube.dims[row_axis(list(map(str, cube.dims)))]


def _grid(cube: Any) -> Grid | None:
    along, *across = cube.dims
    coders, coordinates = _xarray().coders, {}
    for name, labels in cube.coords.variables.items():
        if labels.dims and along not in labels.dims:
            labels = labels.to_base_variable()
            for coder in coders.CFDatetimeCoder(), coders.CFTimedeltaCoder():
                labels = coder.encode(labels)
            coordinates[str(name)] = list(map(str, labels.dims)), labels.to_numpy(), labels.attrs
    return described_grid(cube.shape[1:], list(map(str, across)), coordinates) if across else None


def _grid_of_results(schema: Schema) -> Grid:
    """No dimension for a label, `component` for component_0 and so on, and else `feature`."""
    if not schema.row_shape:
        return Grid(())
    name, labels = "feature", np.array(schema.names or range(schema.n_columns))
    if schema.names and (first := re.fullmatch(r"(.+)_0", schema.names[0])):
        numbers = np.arange(schema.n_columns)
        if schema.names == tuple(f"{first[1]}_{number}" for number in numbers):
            name, labels = first[1], numbers
    return described_grid(schema.row_shape, [name], {name: ([name], labels, {})})


def _load(run: Run, schema: Schema) -> Block:
    return Block(schema.flat(run.read()), origin=RowNumbers(run.start))


def _every_cell(grid: Grid, block: Block) -> Rows:
    return grid.unflatten(dense(block.values))
