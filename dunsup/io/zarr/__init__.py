"""Zarr arrays of versions 2 and 3, and the groups in which we store values with their ids."""

from dunsup.io.zarr.reading import open_files
from dunsup.io.zarr.sparse import write as write_sparse
from dunsup.io.zarr.writing import write

__all__ = ["open_files", "write", "write_sparse"]
