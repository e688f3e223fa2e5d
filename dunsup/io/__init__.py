"""Files to blocks and blocks to files, with one module or package for each format."""

from dunsup.io.reading import read
from dunsup.io.writing import write

__all__ = ["read", "write"]
