"""The table of formats. A new one is a module and a line here."""

import os

from dunsup.io import csv, npy, parquet, zarr
from dunsup.io.files import File
from dunsup.io.format import Format
from dunsup.storage.atomic import PathLike

ZARR = Format("Zarr", (".zarr",), zarr.open_files, zarr.write)
FORMATS = (
    ZARR,
    Format(
        "Parquet",
        (".parquet", ".pq", ".parq"),
        parquet.open_files,
        parquet.write,
        parquet.write_parts,
    ),
    Format(
        "CSV", (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".txt.gz"), csv.open_files, csv.write
    ),
    Format("npy", (".npy",), npy.open_files, npy.write, holds_ids=False),
)


def by_suffix(path: PathLike) -> Format | None:
    """The format that a name's ending stands for."""
    name = os.fspath(path).rstrip("/" + os.sep).lower()
    return next((format for format in FORMATS if name.endswith(format.suffixes)), None)


def format_of(file: File) -> Format | None:
    """The format of an input, if it is one of ours."""
    if file.is_store:
        return ZARR
    return by_suffix(file.path) or by_suffix(file.path.partition("?")[0])
