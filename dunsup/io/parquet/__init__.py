"""Parquet files, and folders of parts.

`reading` cuts a file into pieces. `lists` makes features of embeddings, `partitions` makes columns
of the folders' names, and `conditions` chooses rows.
"""

from dunsup.io.parquet.reading import open_files
from dunsup.io.parquet.writing import write, write_parts

__all__ = ["open_files", "write", "write_parts"]
