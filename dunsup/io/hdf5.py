"""HDF5 files, which netCDF-4 and AnnData's h5ad are too.

h5py lets one thread at a time into a process's files. So it only says where the chunks are, and
tasks fetch and inflate them side by side. It reads the rest itself: strings, and rare filters.
"""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numcodecs
import numpy as np

from dunsup.io import foreign
from dunsup.io.arrays.choosing import input_of
from dunsup.io.arrays.contiguous import Contiguous
from dunsup.io.arrays.stored import Index, Stored, Tree, optional
from dunsup.io.columns import ReadOptions
from dunsup.io.files import File
from dunsup.io.format import Input
from dunsup.io.single_cell import tenx
from dunsup.numerics.arrays import Array

_DAMAGE = (KeyError, RuntimeError, zlib.error)
_MARK_BYTES = 16
_DEFLATE, _SHUFFLE = 1, 2
# h5py is the quicker with chunks below this size.
_SMALL_CHUNK = 2**13
# Chunks that lie within this many bytes are fetched at once. A server is slow to answer.
_LOCAL_FETCH, _REMOTE_FETCH = 2**20, 2**23
_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"
# What netCDF stores for a missing float if no attribute names a fill value.
_NETCDF_FILL = 9.969209968386869e36


class _Dataset(Stored):
    """One of a file's arrays."""

    def __init__(self, file: File, node: Any) -> None:
        self._file, self._path = file, node.name
        self.shape, self.dtype = node.shape, node.dtype
        self.chunks = node.chunks or (1, *node.shape[1:])
        self.dimensions, self.attributes = _dimensions(node), _attributes(node)
        if self.dtype.kind == "f" and float(node.fillvalue) == _NETCDF_FILL:
            self.attributes = {"_FillValue": _NETCDF_FILL, **self.attributes}

    def read(self, index: Index) -> Array:
        if self._direct is not None:
            return self._direct.read(index)
        with _opened(self._file) as root:
            _require_readable(self._file, node := root[self._path])
            return node[index]

    @cached_property
    def _direct(self) -> Stored | None:
        """What reads the array without h5py, if it is stored plainly enough."""
        with _opened(self._file) as root:
            node = root[self._path]
            filters = [code for code, *_ in _filters(node)]
            h5t = _h5py(self._file).h5t
            if self.dtype.kind not in "iuf" or node.id.get_type() != h5t.py_create(self.dtype):
                return None
            if root.userblock_size:  # Versions of HDF5 disagree on where offsets then start.
                return None
            if node.chunks is None:
                offset = node.id.get_offset()
                return offset and Contiguous(self._file, offset, self.shape, self.dtype)
            is_large = math.prod(self.chunks) * self.dtype.itemsize >= _SMALL_CHUNK
            if is_large and filters in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE]):
                chunked = _Chunked(self._file, node, filters)
                return chunked if chunked.is_uniform else None
        return None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_direct": self._direct}  # The chunks are located once for all tasks.


class _Chunked(Stored):
    """Chunks at known places in a file."""

    def __init__(self, file: File, node: Any, filters: list[int]) -> None:
        self._file, self._filters, self._fill = file, filters, node.fillvalue
        self.shape, self.dtype, self.chunks = node.shape, node.dtype, node.chunks
        counts = [-(-size // step) for size, step in zip(self.shape, self.chunks, strict=True)]
        self._spans = np.zeros((*counts, 2), np.int64)
        self.is_uniform = True
        """Whether every chunk went through all the filters."""
        node.id.chunk_iter(self._locate)

    def read(self, index: Index) -> Array:
        values = np.empty([part.stop - part.start for part in index], self.dtype)
        overlaps = [list(_overlaps(*pair)) for pair in zip(index, self.chunks, strict=True)]
        wanted = [tuple(zip(*each, strict=True)) for each in itertools.product(*overlaps)]
        wanted.sort(key=lambda entry: self._spans[entry[0]][0])
        spans = [self._spans[number].tolist() for number, _, _ in wanted]
        with self._file.reading(zlib.error, ValueError):
            for (_, source, target), stored in zip(wanted, self._fetched(spans), strict=True):
                values[target] = self._decoded(stored)[source] if stored else self._fill
        return values

    def _locate(self, chunk: Any) -> None:
        number = tuple(at // step for at, step in zip(chunk.chunk_offset, self.chunks, strict=True))
        self._spans[number] = chunk.byte_offset, chunk.byte_offset + chunk.size
        self.is_uniform &= not chunk.filter_mask

    def _fetched(self, spans: Sequence[list[int]]) -> Iterator[memoryview]:
        """The bytes of each of these ascending ranges."""
        reach = _LOCAL_FETCH if self._file.is_local else _REMOTE_FETCH
        first, content = 0, memoryview(b"")
        for number, (start, stop) in enumerate(spans):
            if stop > first + len(content):
                ends = (end for _, end in itertools.islice(spans, number, None))
                near = itertools.takewhile((start + reach).__ge__, ends)
                first, content = start, memoryview(self._file.read(start, max(near, default=stop)))
            yield content[start - first : stop - first]

    def _decoded(self, stored: Any) -> Array:
        size = math.prod(self.chunks) * self.dtype.itemsize
        if _DEFLATE in self._filters:
            stored = zlib.decompress(stored, bufsize=size)
        if _SHUFFLE in self._filters:
            stored = numcodecs.Shuffle(self.dtype.itemsize).decode(stored)
        return np.frombuffer(stored, self.dtype).reshape(self.chunks)


def open_files(files: Sequence[File], options: ReadOptions) -> list[Input]:
    """Read the description of the chosen array of each file."""
    return tenx.told_apart([_open(file, options) for file in files])


def _open(file: File, options: ReadOptions) -> Input:
    foreign.refuse_by_start(file, file.read(0, _MARK_BYTES))
    with _opened(file) as root:
        tree = Tree(file, root, partial(_as_array, file), _attributes, _DAMAGE)
        # These store a table's columns, or a matrix's genes, where the rows would be taken from.
        if any("pandas_type" in (tree.group(name) or ()) for name in tree.members("")):
            raise foreign.refusal(file, "an HDFStore of pandas")
        if {"matrix", "row_attrs", "col_attrs"} <= set(root):
            raise foreign.refusal(file, "a Loom file")
        return input_of(tree, options)


def _h5py(file: File) -> Any:
    return optional("h5py", "hdf5", f"Reading {file.name}")


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    # Through a stream, HDF5 takes no lock on the file, and follows no link to another.
    h5py = _h5py(file)
    with file.reading(*_DAMAGE), file.open(in_order=False) as stream, h5py.File(stream) as root:
        yield root


def _as_array(file: File, node: Any) -> Stored | None:
    if getattr(node, "shape", None) is None:
        return None
    array = _Dataset(file, node)
    return None if str(array.attributes.get("NAME")).startswith(_NO_VARIABLE) else array


def _filters(node: Any) -> list[tuple[Any, ...]]:
    """What an array's chunks went through: each filter's code, flags, settings and name."""
    settings = node.id.get_create_plist()
    return [settings.get_filter(number) for number in range(settings.get_nfilters())]


def _require_readable(file: File, node: Any) -> None:
    if node.is_virtual or node.external:
        raise ValueError(
            f"{file.name}: the values of {node.name} are in other files. Give those, or copy the "
            "array into a file of its own."
        )
    for code, _, _, name in _filters(node):
        if not _h5py(file).h5z.filter_avail(code):
            raise ValueError(
                f"{file.name} is compressed with {name.decode(errors='replace') or code}, which "
                "h5py lacks. Save it with gzip, or set HDF5_PLUGIN_PATH to that filter's folder."
            )


def _attributes(node: Any) -> dict[str, Any]:
    """Those of words and numbers, as Zarr would give them."""
    attributes = {}
    for name in node.attrs.keys() - {"DIMENSION_LIST", "REFERENCE_LIST"}:
        with suppress(OSError, TypeError):  # h5py has no type for some.
            value = np.asarray(node.attrs[name])
            words = [
                v.decode(errors="replace") if type(v) is bytes else v
                for v in value.ravel().tolist()
            ]
            if value.dtype.kind in "biuf":
                attributes[name] = value.flat[0] if value.size == 1 else value
            elif all(isinstance(word, str) for word in words):
                attributes[name] = words if value.ndim else words[0]
    return attributes


def _dimensions(node: Any) -> tuple[str, ...] | None:
    """The names of the scales that netCDF attaches to an array's axes."""
    scales = [node] if node.is_scale else [axis[0] for axis in node.dims if len(axis)]
    names = tuple((scale.name or "").rpartition("/")[2] for scale in scales)
    return names if names and all(names) and len(names) == node.ndim else None


def _overlaps(part: slice, step: int) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that a range meets along an axis: its number, and the overlap in it and there."""
    for number in range(part.start // step, -(-part.stop // step)):
        start, stop = max(part.start, number * step), min(part.stop, (number + 1) * step)
        inside = slice(start - number * step, stop - number * step)
        yield number, inside, slice(start - part.start, stop - part.start)
