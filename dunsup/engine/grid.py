"""The shape that a row had before it was laid flat: an image, or a map with its coordinates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dunsup.numerics.arrays import Array, Matrix, Vector

ROUNDING = 4 * float(np.finfo(np.float32).eps)
"""Coordinates are equal if they differ by this share, which storing them as float32 explains."""

_LATITUDES = ("lat", "latitude", "lats", "nav_lat", "xlat", "tlat")
_NORTH = ("degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen")


class Coordinate(NamedTuple):
    """Labels along some of a grid's dimensions: numbers, or one dimension of strings."""

    dimensions: tuple[str, ...]
    values: Array
    attributes: dict[str, Any]
    """Such as the units. Dates are numbers in units such as "days since 1900-01-01"."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells that the columns stand for, in C order."""

    shape: tuple[int, ...]
    dimensions: tuple[str, ...] | None = None
    coordinates: Mapping[str, Coordinate] = field(default_factory=dict)
    cells: Vector | None = None
    """The flat position of each column, if some cells have been left out."""

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Grid:
        """The grid that `record()` gave, whose arrays may have become lists."""
        coordinates = {}
        for entry in record["coordinates"]:
            values = np.asarray(entry["values"])
            values = values.astype(object) if values.dtype.kind == "U" else values
            attributes = dict(entry["attributes"])
            coordinates[entry["name"]] = Coordinate(tuple(entry["dimensions"]), values, attributes)
        dimensions, cells = record["dimensions"], record["cells"]
        return cls(
            tuple(record["shape"]),
            None if dimensions is None else tuple(dimensions),
            coordinates,
            None if cells is None else np.asarray(cells),
        )

    def record(self) -> dict[str, Any]:
        """The grid in the plain types that a model file holds."""
        coordinates = [
            {
                "name": name,
                "dimensions": dimensions,
                "values": values,
                "attributes": list(attributes.items()),
            }
            for name, (dimensions, values, attributes) in self.coordinates.items()
        ]
        return {**vars(self), "coordinates": coordinates}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def n_columns(self) -> int:
        return self.size if self.cells is None else len(self.cells)

    def unflatten(self, values: Matrix) -> Array:
        """Rows in the grid's shape, with NaN in the cells that were left out."""
        if self.cells is not None:
            whole = np.full((len(values), self.size), np.nan, np.result_type(values, np.float32))
            whole[:, self.cells] = values
            values = whole
        return values.reshape(len(values), *self.shape)

    def latitudes(self) -> Vector | None:
        """Each column's latitude in degrees, if a coordinate gives it."""
        for name, (dimensions, values, attributes) in self.coordinates.items():
            if is_latitude(name, attributes) and self.dimensions:
                order = np.argsort([self.dimensions.index(name) for name in dimensions])
                others = [i for i, name in enumerate(self.dimensions) if name not in dimensions]
                values = np.expand_dims(values.astype(np.float64).transpose(order), others)
                values = np.degrees(values) if "radian" in attributes.get("units", "") else values
                values = np.broadcast_to(values, self.shape).reshape(-1)
                return values if self.cells is None else values[self.cells]
        return None

    def labels(self, dimension: str) -> Vector | None:
        """The coordinate that has a dimension's name."""
        found = self.coordinates.get(dimension)
        return found.values if found and found.dimensions == (dimension,) else None

    def other_coordinate(self, other: Grid) -> str | None:
        """The name of a coordinate that both grids have, with different values."""
        for name in sorted(self.coordinates.keys() & other.coordinates.keys()):
            ours, theirs = self.coordinates[name].values, other.coordinates[name].values
            if ours.shape == theirs.shape and object not in (ours.dtype, theirs.dtype):
                rounding = ROUNDING * ("f" in (ours.dtype.kind, theirs.dtype.kind))
                if not np.allclose(ours, theirs, rounding, 0, equal_nan=True):
                    return name
            elif not np.array_equal(ours, theirs):
                return name
        return None

    def __getitem__(self, column: int) -> str:
        """A column's name in a message, such as "lat=22.5 lon=117.5" or "[3, 14]"."""
        cell = column if self.cells is None else self.cells[column]
        indices = list(map(int, np.unravel_index(cell, self.shape)))
        if self.dimensions is None:
            return str(indices)
        return " ".join(map(self._place, self.dimensions, indices))

    def names(self) -> list[str]:
        """The name of each column in a table."""
        cells = range(self.size) if self.cells is None else self.cells.tolist()
        if self.dimensions is None:
            return [f"column_{cell}" for cell in cells]
        places = [
            [self._place(dimension, index) for index in range(size)]
            for dimension, size in zip(self.dimensions, self.shape, strict=True)
        ]
        names = list(map(" ".join, itertools.product(*places)))
        return [names[cell] for cell in cells]

    def _place(self, dimension: str, index: int) -> str:
        labels = self.labels(dimension)
        return f"{dimension}[{index}]" if labels is None else f"{dimension}={labels[index]!s}"

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:,}" for size in self.shape)
        return sizes if self.dimensions is None else f"{' x '.join(self.dimensions)} ({sizes})"


def is_latitude(name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a coordinate is the latitude, by the CF conventions or by its name."""
    return (
        attributes.get("standard_name") == "latitude"
        or str(attributes.get("units")).lower() in _NORTH
        or name.lower() in _LATITUDES
    )
