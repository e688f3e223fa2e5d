"""The table of formats. A new one is a module and a line here."""

import os
import re

from dunsup.io import csv, hdf5, jsonl, npy, parquet, plain, zarr
from dunsup.io.columns import ReadOptions
from dunsup.io.csv.head import read_head, sniff_header
from dunsup.io.csv.records import Dialect
from dunsup.io.files import File
from dunsup.io.format import Format
from dunsup.io.lines import HEAD_BYTES
from dunsup.io.single_cell import tenx
from dunsup.io.sparse import coordinates, ldac, npz
from dunsup.io.spelling import spelling
from dunsup.storage.atomic import PathLike


def _also_gzipped(*suffixes: str) -> tuple[str, ...]:
    return (*suffixes, *(f"{suffix}.gz" for suffix in suffixes))


ZARR = Format(
    "Zarr", (".zarr",), zarr.open_files, zarr.write, write_sparse=zarr.write_sparse, has_arrays=True
)
CSV = Format("CSV", _also_gzipped(".csv", ".tsv", ".txt"), csv.open_files, csv.write)
UCI = Format("a UCI bag of words", _also_gzipped(".uci"), coordinates.open_uci)
LDAC = Format("LDA-C", _also_gzipped(".ldac", ".lda-c"), ldac.open_files)
NPY = Format("npy", (".npy",), npy.open_files, npy.write, holds_ids=False)
PLAIN = Format("plain text", (), plain.open_files)
FORMATS = (
    ZARR,
    Format(
        "Parquet",
        (".parquet", ".pq", ".parq"),
        parquet.open_files,
        parquet.write,
        parquet.write_parts,
    ),
    CSV,
    Format("JSON Lines", _also_gzipped(".jsonl", ".ndjson", ".json"), jsonl.open_files),
    NPY,
    Format(
        "HDF5",
        (".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".nc", ".nc4"),
        hdf5.open_files,
        has_arrays=True,
    ),
    Format("npz", (".npz",), npz.open_files, holds_ids=False, write_sparse=npz.write),
    Format("Matrix Market", _also_gzipped(".mtx", ".mm"), tenx.open_matrix_market, has_arrays=True),
    UCI,
    LDAC,
)

_VAGUE = re.compile(r"\.(txt|dat)(\.gz)?$", re.IGNORECASE)


def by_suffix(path: PathLike) -> Format | None:
    """The format that a name's ending stands for."""
    name = os.fspath(path).rstrip("/" + os.sep).lower()
    return next((format for format in FORMATS if name.endswith(format.suffixes)), None)


def format_of(file: File, options: ReadOptions) -> Format | None:
    """The format of an input by its name, if it is one of ours."""
    if file.is_store:
        return ZARR
    format = by_suffix(file.path) or by_suffix(file.path.partition("?")[0])
    if options.text is not None and (options.document or not format or _VAGUE.search(file.path)):
        return PLAIN
    return format


def format_by_content(file: File, options: ReadOptions) -> Format | None:
    """The format of a .txt or .dat file, if its start tells another than its name does."""
    if not _VAGUE.search(file.path) or options.document or options.encoding:
        return None
    if options.text is None:
        start = read_head(file, HEAD_BYTES).text
        return (
            UCI if coordinates.UCI_START.match(start) else LDAC if ldac.START.match(start) else None
        )
    if file.folder:
        return None
    head = read_head(file, HEAD_BYTES, wanted="text")
    header = next(filter(None, head.text.splitlines()), b"")
    records = Dialect(sniff_header(options.text, header), head.newline).cells(header)
    names = {spelling(cell) for _, cells in records for cell in cells}
    return CSV if spelling(options.text) in names else None
