"""Formats that dunsup does not read, each with a way to convert it."""

from __future__ import annotations

from typing import NamedTuple

from dunsup.io.files import File


class _Foreign(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    starts: tuple[bytes, ...]
    cure: str


def _by_pandas(reader: str) -> str:
    return f'Convert it with pandas.{reader}(path).to_parquet("data.parquet")'


_FOREIGN = (
    _Foreign(
        "a spreadsheet",
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"),
        (b"\xd0\xcf\x11\xe0",),
        "Save the sheet as CSV",
    ),
    _Foreign(
        "a zip archive or an Excel workbook",
        (".zip",),
        (b"PK\x03\x04",),
        "Unpack the archive, or save the sheet as CSV",
    ),
    _Foreign("an archive", (".tar", ".tar.gz", ".tgz", ".7z", ".rar"), (), "Unpack it"),
    _Foreign(
        "compressed, and not by gzip",
        (".bz2", ".xz", ".zst", ".lz4"),
        (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"),
        "Unpack it",
    ),
    _Foreign(
        "an Arrow file", (".feather", ".arrow", ".ipc"), (b"ARROW1",), _by_pandas("read_feather")
    ),
    _Foreign("an ORC file", (".orc",), (), _by_pandas("read_orc")),
    _Foreign("a Stata file", (".dta",), (b"<stata_dta>",), _by_pandas("read_stata")),
    _Foreign("an SPSS file", (".sav",), (b"$FL2",), _by_pandas("read_spss")),
    _Foreign("a SAS file", (".sas7bdat", ".xpt"), (), _by_pandas("read_sas")),
    _Foreign("R data", (".rds", ".rdata", ".rda"), (), 'In R, write.csv(table, "data.csv")'),
    _Foreign("a MATLAB file", (".mat",), (b"MATLAB ",), "Use scipy.io.loadmat and numpy.save"),
    _Foreign(
        "a pickle",
        (".pkl", ".pickle", ".joblib", ".pt", ".pth"),
        (),
        "If you trust it, load it in Python and store it with dunsup.write",
    ),
    _Foreign(
        "a database",
        (".sqlite", ".sqlite3", ".db", ".duckdb"),
        (b"SQLite format 3",),
        "Export the table as Parquet or CSV",
    ),
    _Foreign(
        "netCDF-3",
        (".nc3", ".cdf"),
        (b"CDF\x01", b"CDF\x02", b"CDF\x05"),
        'Run nccopy -k nc4 old.nc new.nc, or xarray.open_dataset(path).to_zarr("data.zarr")',
    ),
    _Foreign("HDF4", (".hdf4", ".h4"), (b"\x0e\x03\x13\x01",), "Run h4toh5 old.hdf new.h5"),
    _Foreign(
        "GRIB",
        (".grib", ".grib2", ".grb", ".grb2"),
        (),
        'Convert it with xarray.open_dataset(path, engine="cfgrib").to_zarr("data.zarr")',
    ),
    _Foreign("an HDFStore of pandas", (), (), _by_pandas("read_hdf")),
    _Foreign(
        "a Loom file",
        (".loom",),
        (),
        'Convert it with anndata.io.read_loom(path).write_h5ad("data.h5ad")',
    ),
    _Foreign(
        "a MuData file",
        (".h5mu",),
        (),
        'Save one modality, as in mudata.read(path)["rna"].write_h5ad("rna.h5ad")',
    ),
    _Foreign(
        "an image",
        (".png", ".jpg", ".jpeg", ".tif", ".tiff"),
        (),
        "Stack the images into one array, and store it with numpy.save",
    ),
    _Foreign("a web page", (".html", ".htm"), (), "Save its table as CSV"),
)
_OURS = {b"PAR1\x15": ".parquet", b"\x93NUMPY": ".npy", b"\x89HDF": ".h5"}


def refuse_by_name(file: File) -> None:
    """Raise if the file's suffix is that of a foreign format."""
    for format in _FOREIGN:
        if file.path.lower().endswith(format.suffixes):
            raise refusal(file, format.name)


def refuse_by_start(file: File, start: bytes) -> None:
    """Raise if a file starts as a foreign format does."""
    for format in _FOREIGN:
        if start.startswith(format.starts):
            raise refusal(file, format.name)


def require_text(file: File, start: bytes) -> None:
    """Raise if a file that is named as text starts as another format does."""
    refuse_by_start(file, start)
    for mark, suffix in _OURS.items():
        if start.startswith(mark):
            raise ValueError(f"{file.name} is not text. End its name in {suffix}.")


def refusal(file: File, name: str) -> ValueError:
    """The error for a file of the foreign format with this name."""
    (format,) = (format for format in _FOREIGN if format.name == name)
    return ValueError(f"{file.name} is {format.name}, which dunsup does not read. {format.cure}.")
