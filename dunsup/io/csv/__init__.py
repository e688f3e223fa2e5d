"""Delimited text, plain or gzipped.

`records` finds where records end, `ranges` cuts a file there, `head` works out what the columns
are, and `parsing` turns a range into a block.
"""

from dunsup.io.csv.reading import open_files
from dunsup.io.csv.writing import write

__all__ = ["open_files", "write"]
