"""The files of `scipy.sparse.save_npz`. Ours also hold the columns' names, as bytes of JSON."""

from __future__ import annotations

import json
import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from dunsup.engine import Block, Dataset
from dunsup.io.columns import ReadOptions, Selection
from dunsup.io.files import File
from dunsup.io.format import Piece
from dunsup.io.npy import read_header
from dunsup.io.sparse.rows import MOST_COLUMNS, Entries, Span, SparseInput, checked_rows
from dunsup.numerics.arrays import Rows, Vector

_NAMES = "feature_names"
_CHUNK_ENTRIES = 2**19
# zipfile raises RuntimeError for flags and methods that it does not know.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, UnicodeError)


class _Member:
    """An array of the archive, which is read forwards."""

    def __init__(self, archive: zipfile.ZipFile, name: str, kinds: str = "iu") -> None:
        try:
            self._stream = archive.open(f"{name}.npy")
            shape, _, self.dtype = read_header(self._stream)
        except (ValueError, OSError) as error:
            raise zipfile.BadZipFile(f"its array {name} cannot be read: {error}") from None
        self.left = math.prod(shape)
        if self.dtype.kind not in kinds or not self.dtype.itemsize:
            raise zipfile.BadZipFile(f"its array {name} holds {self.dtype}")
        if self.left * self.dtype.itemsize > archive.getinfo(f"{name}.npy").file_size:
            raise EOFError(f"its array {name} is too short")

    def read(self, count: int) -> Vector:
        content = self._stream.read(count * self.dtype.itemsize)
        if len(content) != count * self.dtype.itemsize:
            raise EOFError("an array is too short")
        self.left -= count
        return np.frombuffer(content, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)

    def whole(self) -> Vector:
        return self.read(self.left)

    def chunks(self) -> Iterator[Vector]:
        while self.left:
            yield self.read(min(self.left, _CHUNK_ENTRIES))


class NpzInput(SparseInput):
    """One file."""

    def __init__(self, file: File) -> None:
        self.file = file
        with _opened(file) as archive:
            if not {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
                raise ValueError(
                    f"{file.name} is not a matrix of scipy.sparse.save_npz. Save a dense array "
                    "with numpy.save."
                )
            layout = _Member(archive, "format", "SU").whole().tobytes()
            self._layout = layout.replace(b"\0", b"").decode()
            shape, data = _Member(archive, "shape").whole(), _Member(archive, "data", "biufc")
            has_names = f"{_NAMES}.npy" in archive.namelist()
            names = _Member(archive, _NAMES).whole().tobytes() if has_names else None
        if self._layout not in ("csr", "csc", "coo") or len(shape) != 2:
            raise ValueError(f"{file.name} is a {self._layout} array. Save its tocsr() of 2 axes.")
        if data.dtype.kind == "c":
            raise ValueError(f"{file.name} holds {data.dtype}, not real numbers.")
        self.n_rows, self.n_columns = shape.tolist()
        self.dtype, self.n_entries = data.dtype.newbyteorder("="), data.left
        if self._layout != "csr" or self.n_columns not in range(MOST_COLUMNS + 1):
            self.require_plausible_shape()  # CSR bears its rows out with a pointer for each.
        if names is not None:
            with file.reading(ValueError, TypeError, RecursionError):
                self.words = tuple(map(str, json.loads(names)))
            if len(self.words) != self.n_columns:
                raise file.damaged("its names are not as many as its columns")

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        if self._layout != "csr":
            entries = partial(_entries, self.file, self._layout, (self.n_rows, self.n_columns))
            return self.gathered_pieces(entries, selection, block_bytes)
        with _opened(self.file) as archive:
            indptr = _Member(archive, "indptr")
            indptr.read(1)
            spans = list(
                self.spans((c.astype(np.int64) for c in indptr.chunks()), selection, block_bytes)
            )
        decode = partial(_rows, self.file, spans, self.n_columns)
        return self.forward_pieces(spans, decode, selection)


def open_files(files: Sequence[File], options: ReadOptions) -> list[NpzInput]:
    """Read the shape of each matrix."""
    return list(map(NpzInput, files))


def write(data: Dataset, path: Path) -> None:
    """Write CSR, uncompressed. Its three arrays grow side by side, so they start as files."""
    index_type = np.int32 if data.n_features < 2**31 else np.int64
    dtypes: dict[str, Any] = {"data": data.dtype, "indices": index_type, "indptr": np.int64}
    with ExitStack() as stack:
        files = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in dtypes
        }
        files["indptr"].write(bytes(8))
        n_rows = n_entries = 0
        for rows in stack.enter_context(closing(data.stream(_values))):
            arrays = rows.data, rows.indices, rows.indptr[1:].astype(np.int64) + n_entries
            for (name, dtype), array in zip(dtypes.items(), arrays, strict=True):
                files[name].write(array.astype(dtype, copy=False).data)
            n_rows, n_entries = n_rows + rows.shape[0], n_entries + rows.nnz
        small: dict[str, Any] = {"format": b"csr", "shape": (n_rows, data.n_features)}
        if data.schema.names:
            small[_NAMES] = np.frombuffer(json.dumps(data.schema.names).encode(), np.uint8)
        archive = stack.enter_context(zipfile.ZipFile(path, "w"))
        for name, value in (small | {"_is_array": True}).items():
            with archive.open(f"{name}.npy", "w") as member:
                npy_format.write_array(member, np.asarray(value))
        for name, dtype in dtypes.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _copy_array(files[name], np.dtype(dtype), member)


def _copy_array(source: IO[bytes], dtype: np.dtype[Any], target: IO[bytes]) -> None:
    shape = (source.tell() // dtype.itemsize,)
    header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(target, header)
    source.seek(0)
    shutil.copyfileobj(source, target)


def _values(block: Block) -> Any:
    return block.values


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    with file.reading(*_DAMAGE), file.open() as stream, zipfile.ZipFile(stream) as archive:
        yield archive


def _rows(file: File, spans: Sequence[Span], n_columns: int) -> Iterator[Rows]:
    with _opened(file) as archive:
        data, indices, indptr = (
            _Member(archive, "data", "biuf"),
            _Member(archive, "indices"),
            _Member(archive, "indptr"),
        )
        indptr.read(1)
        for start, stop, first, last in spans:
            pointers = np.concatenate(
                [[first], indptr.read(stop - start)], dtype=np.int64, casting="unsafe"
            )
            entries = data.read(last - first), indices.read(last - first)
            yield checked_rows(file, *entries, pointers, n_columns)


def _entries(file: File, layout: str, shape: tuple[int, int]) -> Iterator[Entries]:
    with _opened(file) as archive:
        by_columns, done = layout == "csc", 0
        row_numbers = _Member(archive, "indices" if by_columns else "row")
        column_numbers = _Member(archive, "indptr" if by_columns else "col")
        ends = column_numbers.whole()[1:] if by_columns else None
        for values in _Member(archive, "data", "biuf").chunks():
            rows = row_numbers.read(len(values))
            if ends is None:
                columns = column_numbers.read(len(values))
            else:
                columns = ends.searchsorted(done + np.arange(len(values)), side="right")
            for numbers, count in zip((rows, columns), shape, strict=True):
                if numbers.min() < 0 or numbers.max() >= count:
                    raise file.damaged("it has entries outside its shape")
            done += len(values)
            yield rows, columns, values
