"""Generated data of any size, made block by block when it is needed."""

from dunsup.datasets.blobs import make_blobs
from dunsup.datasets.corpus import make_corpus
from dunsup.datasets.low_rank import make_low_rank

__all__ = ["make_blobs", "make_corpus", "make_low_rank"]
