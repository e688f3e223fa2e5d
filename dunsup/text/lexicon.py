"""A vocabulary as tasks use it, to turn a block's own terms into columns."""

from __future__ import annotations

import threading
import uuid
from typing import Any

import numpy as np
import scipy.sparse

from dunsup.numerics.arrays import Vector, read_only
from dunsup.numerics.compiling import kernel
from dunsup.text.analysis import Tally
from dunsup.text.strings import Strings, Utf8, are_equal, by_hash


class Lexicon:
    """Words by column. It travels as their bytes alone, and each process indexes them once."""

    def __init__(self, words: Strings, key: str | None = None) -> None:
        self.words, self._key = words, key or uuid.uuid4().hex
        self._index: tuple[Vector, Vector] | None = None
        self._lock = threading.Lock()

    def counts(self, tally: Tally) -> scipy.sparse.csr_array:
        """The tally with a column for each word. Other terms are left out."""
        with self._lock:
            self._index = self._index or by_hash(self.words)
        hashes, order = self._index
        terms, words = Utf8.of(tally.terms), Utf8.of(self.words)
        columns = _columns(terms, read_only(tally.hashes), words, hashes, order)
        known = np.flatnonzero(columns >= 0)
        known = known[np.argsort(columns[known])]
        rows = tally.counts[:, known].tocsr()
        shape = rows.shape[0], len(self.words)
        return scipy.sparse.csr_array((rows.data, columns[known][rows.indices], rows.indptr), shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.words, self._key)


_latest: dict[str, Lexicon] = {}


def _arrived(words: Strings, key: str) -> Lexicon:
    global _latest
    lexicon = _latest.get(key) or Lexicon(words, key)
    _latest = {key: lexicon}
    return lexicon


@kernel
def _columns(terms: Utf8, wanted: Vector, words: Utf8, hashes: Vector, order: Vector) -> Vector:
    """The column of each term, or -1. Both kinds of hashes ascend."""
    columns = np.full(len(wanted), -1, np.int32)
    first = 0
    for term in range(len(wanted)):
        step = 1
        while first + step <= len(hashes) and hashes[first + step - 1] < wanted[term]:
            first, step = first + step, 2 * step
        while step > 1:
            step //= 2
            if first + step <= len(hashes) and hashes[first + step - 1] < wanted[term]:
                first += step
        slot = first
        while slot < len(hashes) and hashes[slot] == wanted[term]:
            if are_equal(terms, term, words, order[slot]):
                columns[term] = order[slot]
            slot += 1
    return columns
