"""The passes that count words. Each document is split once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.cache import Cache
from dunsup.numerics.arrays import BadValue
from dunsup.text.analysis import Analysis, Tally
from dunsup.text.lexicon import Lexicon
from dunsup.text.vocabulary import Terms

# Blocks that finding the terms needs, for each term that a token gives, if all are distinct.
_SCRATCH_BLOCKS = 3


class Counting(NamedTuple):
    """How documents become rows of counts."""

    analysis: Analysis
    terms_per_token: int
    binary: bool
    dtype: np.dtype[Any]

    def counts(self, documents: Dataset, lexicon: Lexicon, names: tuple[str, ...]) -> Dataset:
        """The counts of a known vocabulary, lazily."""
        kernel = partial(_count, self, lexicon)
        schema = self._schema(documents, names)
        return documents.map(kernel, schema, scratch=self._scratch(documents))

    @contextmanager
    def tallied(self, documents: Dataset, *, with_rows: bool) -> Iterator[Dataset]:
        """Cached blocks whose text is their `Terms` and, if wanted, their `Tally`'s counts."""
        kernel = partial(_tally, self, with_rows)
        schema = self._schema(documents, ())
        tallies = documents.map(kernel, schema, scratch=self._scratch(documents))
        cache = Cache(tallies.source)
        try:
            yield Dataset(cache, tallies.schema._replace(sparse=False))
        finally:
            cache.release()

    def counts_of_tallied(
        self, tallied: Dataset, lexicon: Lexicon, names: tuple[str, ...]
    ) -> Dataset:
        """As `counts`, from what `tallied` gives."""
        schema = self._schema(tallied, names)
        return tallied.map(
            partial(_renumber, self, lexicon), schema, scratch=tallied.layout.block_bytes
        )

    def _schema(self, data: Dataset, names: tuple[str, ...]) -> Schema:
        row_bytes = data.layout.row_bytes
        if data.schema.text:  # Its blocks are sized at four times their text.
            row_bytes *= self.terms_per_token / 2
        size = 1 + int(row_bytes)
        return Schema((len(names),), self.dtype, names or None, sparse=True, sparse_row_bytes=size)

    def _scratch(self, documents: Dataset) -> int:
        return _SCRATCH_BLOCKS * self.terms_per_token * documents.layout.block_bytes


def _tally(counting: Counting, with_rows: bool, block: Block) -> Block:
    tally = counting.analysis.tally(block.text)
    terms = Terms.of(tally, binary=counting.binary)
    return block._replace(text=(terms, tally.counts if with_rows else None))


def _count(counting: Counting, lexicon: Lexicon, block: Block) -> Block:
    return _with_counts(block, counting, lexicon.counts(counting.analysis.tally(block.text)))


def _renumber(counting: Counting, lexicon: Lexicon, block: Block) -> Block:
    terms, counts = block.text
    return _with_counts(block, counting, lexicon.counts(Tally(terms.terms, terms.hashes, counts)))


def _with_counts(block: Block, counting: Counting, rows: scipy.sparse.csr_array) -> Block:
    dtype = counting.dtype
    if counting.binary:
        rows.data = np.ones(rows.nnz, dtype)
    elif dtype.kind != "b" and rows.nnz:
        most = int((np.finfo if dtype.kind == "f" else np.iinfo)(dtype).max)
        if (count := int(rows.data[position := rows.data.argmax()])) > most:
            row = int(np.searchsorted(rows.indptr, position, side="right")) - 1
            problem = f"a word occurs {count:,} times, which {dtype} cannot hold. Widen dtype."
            raise BadValue(row, None, problem)
    rows.data = rows.data.astype(dtype, copy=False)
    return block._replace(values=rows, text=None)
