"""What xarray and netCDF say in attributes: fill values, packing, coordinates and times."""

from __future__ import annotations

import posixpath
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dunsup.engine.grid import Coordinate, Grid
from dunsup.io.arrays.dense import ArrayInput
from dunsup.io.arrays.stored import Index, Labels, Stored, Tree, as_arrow, native, optional
from dunsup.io.files import File
from dunsup.numerics.arrays import Array

_FILLS = ("_FillValue", "missing_value")
ENCODINGS = (*_FILLS, "scale_factor", "add_offset", "_Unsigned")
"""The attributes which say that the stored numbers are not the values."""
_KEPT = ("units", "calendar", "standard_name", "long_name", "axis", "positive")
_SPACE = ("lat", "latitude", "lon", "longitude", "x", "y")


class _Decoded(Stored):
    """The values that an array's stored numbers stand for, as xarray decodes them."""

    def __init__(self, inner: Stored, encoding: dict[str, Any], name: str) -> None:
        vars(self).update(_outline(inner))
        self._inner, self._name = inner, name
        self._encoding = {key: value for key, value in encoding.items() if key not in _FILLS}
        marks = [mark for key in _FILLS for mark in np.ravel(encoding.get(key, ()))]
        # xarray would warn of several marks for each block, so the first stands for them all.
        self._encoding |= {"_FillValue": marks[0]} if marks else {}
        self._other_marks = [mark for mark in marks[1:] if mark != marks[0]]
        self.dtype = self._decode(np.empty(0, inner.dtype)).dtype

    def read(self, index: Index) -> Array:
        stored = self._inner.read(index)
        return self._decode(stored.reshape(-1)).reshape(stored.shape)

    def _decode(self, stored: Array) -> Array:
        xarray = optional("xarray", "xarray", f"Decoding the packed values of {self._name}")
        for mark in self._other_marks:
            stored = np.where(
                stored == mark, stored.dtype.type(self._encoding["_FillValue"]), stored
            )
        packed = xarray.Dataset({self._name: ("cell", native(stored), dict(self._encoding))})
        return xarray.decode_cf(packed)[self._name].to_numpy()


class _Moved(Stored):
    """An array with another axis first."""

    def __init__(self, inner: Stored, axis: int) -> None:
        self._inner, self._axis, self.dtype = inner, axis, inner.dtype
        order = [axis, *(other for other in range(len(inner.shape)) if other != axis)]
        self.shape = tuple(inner.shape[each] for each in order)
        self.chunks = tuple(inner.chunks[each] for each in order)
        self.dimensions = inner.dimensions and tuple(inner.dimensions[each] for each in order)

    def read(self, index: Index) -> Array:
        rows, *others = index
        others.insert(self._axis, rows)
        return np.ascontiguousarray(np.moveaxis(self._inner.read(tuple(others)), self._axis, 0))


def array_input(file: File, array: Stored, coordinates: Mapping[str, Stored]) -> ArrayInput:
    """An array's values. Its coordinates label the rows, or describe the grid of each."""
    array = _decoded(array, file)
    if not array.dimensions:
        return ArrayInput(file, array)
    if axis := row_axis(array.dimensions):
        array = _Moved(array, axis)
    along, *across = array.dimensions or ()
    labels, on_grid = {}, {}
    for name, stored in coordinates.items():
        dimensions, stored = stored.dimensions or (), _decoded(stored, file)
        if dimensions == (along,):
            labels[name] = _row_labels(stored)
        elif along not in dimensions:
            on_grid[name] = dimensions, stored.whole(), stored.attributes
    grid = described_grid(array.shape[1:], across, on_grid) if across else None
    return ArrayInput(file, array, labels=labels, grid=grid)


def row_axis(dimensions: Sequence[str]) -> int:
    """The axis of the rows: the first, but for a cube such as (lat, lon, time)."""
    times = [axis for axis, name in enumerate(dimensions) if "time" in name.lower()]
    return times[0] if times and len(dimensions) > 2 and dimensions[0].lower() in _SPACE else 0


def described_grid(
    shape: Sequence[int],
    dimensions: Sequence[str],
    coordinates: Mapping[str, tuple[Sequence[str], Array, Mapping[str, Any]]],
) -> Grid:
    """A grid with as much of its coordinates as a model file can hold."""
    kept = {}
    for name, (along, values, attributes) in coordinates.items():
        words = {key: attributes[key] for key in _KEPT if isinstance(attributes.get(key), str)}
        if values.dtype.kind in "biuf":
            kept[name] = Coordinate(tuple(along), values, words)
        elif values.ndim == 1:
            names = [v.decode() if isinstance(v, bytes) else str(v) for v in values.tolist()]
            kept[name] = Coordinate(tuple(along), np.array(names, object), words)
    return Grid(tuple(shape), tuple(dimensions), kept)


def coordinates_of(tree: Tree, path: str, array: Stored) -> dict[str, Stored]:
    """The arrays that label an array's dimensions, in its group or one above it."""
    sizes = dict(zip(array.dimensions or (), array.shape, strict=False))
    found = {}
    for name in [*sizes, *str(array.attributes.get("coordinates", "")).split()]:
        folder, other = path, None
        while folder and other is None and ".." not in name:
            folder = posixpath.dirname(folder)
            other = tree.array(posixpath.join(folder, name))
        if other and other.dimensions and other.shape == tuple(map(sizes.get, other.dimensions)):
            found[name] = other
    return found


def auxiliaries(path: str, array: Stored) -> set[str]:
    """The paths that an array shows to be coordinates or their bounds, such as its own."""
    roles = ("coordinates", "bounds", "climatology", "grid_mapping")
    names = [name for role in roles for name in str(array.attributes.get(role, "")).split()]
    folder = posixpath.dirname(path)
    return {posixpath.join(folder, name) for name in [*names, *(array.dimensions or ())]}


def _outline(array: Stored) -> dict[str, Any]:
    names = "shape", "chunks", "shard_rows", "dimensions", "attributes"
    return {name: getattr(array, name) for name in names}


def _decoded(array: Stored, file: File) -> Stored:
    if array.dtype.kind not in "iuf":
        return array
    encoding = {name: array.attributes[name] for name in ENCODINGS if name in array.attributes}
    for name in encoding.keys() - {"_Unsigned"}:
        if np.asarray(encoding[name]).dtype.kind not in "iuf":
            raise ValueError(f"{file.name} has the {name} {encoding[name]!r}, which is no number.")
        if name in _FILLS and array.dtype.kind == "f":
            # A fill value with more digits than the array has would equal none of its numbers.
            encoding[name] = np.asarray(encoding[name], array.dtype)[()]
            if np.isnan(encoding[name]).all():
                del encoding[name]
    return _Decoded(array, encoding, file.name) if encoding else array


def _row_labels(coordinate: Stored) -> Labels:
    """Times as timestamps, or as text in a calendar that has no others. The rest as stored."""
    time = {key: coordinate.attributes.get(key) for key in ("units", "calendar")}
    if " since " not in str(time["units"]):
        return Labels.of_stored(coordinate)
    xarray = optional("xarray", "xarray", "Decoding times")
    attributes = {key: value for key, value in time.items() if value}
    stored = xarray.Dataset({"time": ("row", coordinate.whole(), attributes)})
    try:
        with warnings.catch_warnings(action="ignore", category=xarray.SerializationWarning):
            times = xarray.decode_cf(stored)["time"].to_numpy()
    except (ValueError, OverflowError):  # "months since", for one, names no exact time.
        return Labels.of_stored(coordinate)
    if times.dtype.kind != "M":
        return Labels.of(as_arrow(times.astype(str)))
    seconds = times.astype("datetime64[s]")
    return Labels.of(pa.array(seconds if np.array_equal(seconds, times, True) else times))
