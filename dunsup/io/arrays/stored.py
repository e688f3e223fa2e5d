"""What npy, Zarr and HDF5 have in common: arrays that are read in parts, and groups of them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from dunsup.io.columns import Column
from dunsup.io.files import File
from dunsup.io.tables import number_column
from dunsup.numerics.arrays import Array

Index: TypeAlias = tuple[slice, ...]
"""A start and a stop, within bounds, for each axis."""

# Links can make a group its own member.
_DEEPEST = 12


class Stored:
    """An array that any worker can read a part of."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]
    """The shape of what is decoded as a whole."""
    shard_rows: int | None = None
    """The rows of the chunks that share a file."""
    dimensions: tuple[str, ...] | None = None
    attributes: Mapping[str, Any] = {}

    def read(self, index: Index) -> Array:
        """A part, in a buffer of its own."""
        raise TypeError(f"{type(self).__name__} does not define read.")

    def rows(self, start: int, stop: int) -> Array:
        """Whole rows, in native byte order."""
        values = self.read((slice(start, stop), *(slice(0, size) for size in self.shape[1:])))
        return native(values)

    def whole(self) -> Array:
        return self.rows(0, self.shape[0])


class Tree(NamedTuple):
    """An open Zarr group or HDF5 file. Paths start at its root, which is ""."""

    file: File
    root: Any
    as_array: Callable[[Any], Stored | None]
    attributes_of: Callable[[Any], dict[str, Any]]
    damage: tuple[type[Exception], ...]
    """The errors by which the format's library shows damage."""

    def array(self, path: str) -> Stored | None:
        """The array at a path, if there is one."""
        node = self._node(path)
        with self.file.reading(*self.damage):
            return self.as_array(node) if hasattr(node, "dtype") else None

    def needed(self, path: str) -> Stored:
        """The array at a path, without which the file is damaged."""
        if (array := self.array(path)) is None:
            raise self.file.damaged(f"the array {path} is missing")
        return array

    def group(self, path: str) -> dict[str, Any] | None:
        """The attributes of the group at a path, if there is one."""
        node = self._node(path)
        return None if node is None or hasattr(node, "dtype") else self.attributes_of(node)

    def members(self, path: str) -> list[str]:
        """The names of what a group holds."""
        node = self._node(path)
        with self.file.reading(*self.damage):
            return [] if node is None or hasattr(node, "dtype") else sorted(node.keys())

    def walk(self, is_leaf: Callable[[str], bool], path: str = "") -> Iterator[str]:
        """The paths of all arrays, and of those groups that count as one."""
        for name in self.members(path) if path.count("/") < _DEEPEST else ():
            inner = f"{path}/{name}".lstrip("/")
            if self.group(inner) is None or is_leaf(inner):
                yield inner
            else:
                yield from self.walk(is_leaf, inner)

    def _node(self, path: str) -> Any:
        with self.file.reading(*self.damage):
            return self.root.get(path) if path else self.root


class Labels(NamedTuple):
    """A column beside an array, such as its rows' names or times."""

    column: Column
    read: Callable[[int, int], pa.Array]
    """Picklable. It gives those of the rows from a start to a stop."""

    @classmethod
    def of_stored(cls, array: Stored) -> Labels:
        """The labels in an array of numbers or strings, which are read with their rows."""
        if array.dtype.kind in "biuf":
            column = number_column(array.dtype.newbyteorder("="))._replace(aside="id")
        else:
            column = Column(None, pa.string(), "id")
        return cls(column, partial(_stored_labels, array))

    @classmethod
    def of(cls, values: pa.Array) -> Labels:
        """Labels that are in memory."""
        column = Column(None, values.type, "id", values.null_count > 0)
        return cls(column, partial(_sliced_labels, values))


def native(values: Array) -> Array:
    """The values in this machine's byte order."""
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def as_arrow(values: Array) -> pa.Array:
    """Numbers as they are, and any kind of strings as Arrow's."""
    return (
        pa.array(values) if values.dtype.kind in "biuf" else pa.array(values.tolist(), pa.string())
    )


def optional(module: str, extra: str, purpose: str) -> Any:
    """A module that one of dunsup's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError(f"{purpose} needs {module}: pip install 'dunsup[{extra}]'.") from None


def _stored_labels(array: Stored, start: int, stop: int) -> pa.Array:
    return as_arrow(array.rows(start, stop))


def _sliced_labels(values: pa.Array, start: int, stop: int) -> pa.Array:
    return pa.concat_arrays([values[start:stop]])  # A slice would keep, and spill, all of them.
