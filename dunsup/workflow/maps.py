"""Centres or components of images and maps, written in the shape of the input."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import zarr

from dunsup.engine.grid import Grid
from dunsup.io.arrays.cubes import labelled
from dunsup.io.arrays.stored import optional
from dunsup.io.formats import NPY, ZARR, by_suffix
from dunsup.io.frames import rows_of
from dunsup.io.writing import writer_for
from dunsup.storage.locations import Location, zarr_store


def write_maps(table: pd.DataFrame, grid: Grid, name: str, target: str, draft: Location) -> None:
    """Write rows of a grid's columns to the draft of a target. Cells that were left out are NaN."""
    format, values = by_suffix(target), grid.unflatten(table.to_numpy())
    if target.lower().endswith(".nc"):
        optional("h5netcdf", "xarray", f"Writing {target}")
        draft.write_bytes(_cube(grid, name, table).to_netcdf(engine="h5netcdf"))
    elif format is ZARR and grid.dimensions:
        _cube(grid, name, table).to_zarr(zarr_store(draft), consolidated=False)
    elif format is ZARR:
        zarr.create_array(zarr_store(draft), data=values, config={"write_empty_chunks": True})
    elif format is NPY:
        writer_for(target)(rows_of(values), draft)
    elif grid.dimensions:
        cells = _cube(grid, name, table).to_dataframe()
        labels = [column for column in cells.columns if column != name]
        writer_for(target)(rows_of(cells.set_index(labels, append=True)), draft)
    else:
        writer_for(target)(
            rows_of(pd.DataFrame(values.reshape(len(table), -1), table.index)), draft
        )


def _cube(grid: Grid, name: str, table: pd.DataFrame) -> Any:
    """A `DataArray`, along the first level of the table's index."""
    taken = {*(grid.dimensions or ()), *grid.coordinates}
    levels = {
        f"{name}_{level}" if level in taken else level: np.asarray(labels)
        for level, labels in table.index.to_frame().items()
    }
    along = next(iter(levels))
    labels = {level: (along, values) for level, values in levels.items()}
    return labelled(grid.unflatten(table.to_numpy()), grid, along, labels).rename(name)
