"""Delimited text, plain or gzipped.

`head` decodes a file's start, `header` finds the table in it, and `outline` puts together how the
file is written. `records` finds where records end, `ranges` cuts a file there, and `parsing` turns
a range into a block, with `wide` for thousands of columns and `footer` for the last rows. `cells`
and `notation` say what the text of a cell means.
"""

from dunsup.io.csv.reading import open_files
from dunsup.io.csv.writing import write

__all__ = ["open_files", "write"]
