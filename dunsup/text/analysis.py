"""From a block's documents to its terms: preparing, splitting, stop words and n-grams."""

from __future__ import annotations

import logging
import re
import warnings
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dunsup.numerics.arrays import BadValue, Vector
from dunsup.text.splitting import split
from dunsup.text.stop_words import StopWords
from dunsup.text.strings import Strings, by_hash, numbered

_TWO_CHARACTERS = re.compile(r"\w\w")


class Tally(NamedTuple):
    """How often each document of a block holds each of the block's own terms."""

    terms: Strings
    hashes: Vector
    """Of the terms, which are in the order of these."""
    counts: scipy.sparse.csc_array
    """Shape (documents, terms)."""


class _Tokens(NamedTuple):
    """Document i is the terms with the numbers `codes[starts[i]:starts[i + 1]]`."""

    terms: Strings
    codes: Vector
    starts: Vector

    @classmethod
    def of(cls, tokens: Strings, starts: Vector) -> _Tokens:
        return cls(*numbered(tokens), starts)

    def without(self, dropped: Vector) -> _Tokens:
        if not dropped.any():
            return self
        positions = np.flatnonzero(~dropped[self.codes])
        numbers = np.cumsum(~dropped, dtype=np.int32) - 1
        codes, starts = numbers[self.codes[positions]], np.searchsorted(positions, self.starts)
        return _Tokens(self.terms.filter(~dropped), codes, starts)

    def ngrams(self, n: int) -> _Tokens:
        if n == 1:
            return self
        lengths = np.maximum(np.diff(self.starts) - n + 1, 0)
        starts = np.concatenate([[0], np.cumsum(lengths)])
        firsts = np.arange(starts[-1]) + np.repeat((self.starts - starts)[:-1], lengths)
        words = [self.terms.take(self.codes[k:][firsts]) for k in range(n)]
        joined = pc.binary_join_element_wise(*words, pa.scalar(" ", self.terms.type))
        del words, firsts
        return _Tokens.of(joined, starts)


class Analysis(NamedTuple):
    """How a document becomes terms. The default tokens take no Python code for each document."""

    encoding: str
    decode_error: str
    prepare: Callable[[Any], str] | None
    tokenize: Callable[[Any], Iterable[str]] | None
    """None for the tokens that `split` finds."""
    splitting: dict[str, Any]
    """The options of `split`."""
    stop_words: StopWords
    keep_numbers: bool
    ngram_sizes: range

    def tally(self, documents: Strings | list[Any]) -> Tally:
        """The terms of some documents."""
        tokens = self._tokens(documents)
        dropped = self.stop_words.among(tokens.terms)
        if not self.keep_numbers:
            dropped |= np.asarray(pc.match_substring_regex(tokens.terms, r"^[\pN_]"))
        tokens = tokens.without(dropped)
        kinds = [tokens.ngrams(n) for n in self.ngram_sizes]
        terms, numbers = kinds[0].terms, np.arange(len(kinds[0].terms))
        if len(kinds) > 1:
            terms = pa.concat_arrays([kind.terms for kind in kinds])
            numbers = np.arange(len(terms))
            if (
                self.tokenize or "runs" in self.splitting
            ):  # Such tokens may hold spaces, and so be n-grams too.
                terms, numbers = numbered(terms)
        hashes, order = by_hash(terms)
        columns = np.empty(len(terms), np.int32)
        columns[order] = np.arange(len(terms), dtype=np.int32)
        ends = np.cumsum([len(kind.terms) for kind in kinds])
        first, *others = (
            _counts(own[kind.codes], kind.starts, len(terms))
            for kind, own in zip(kinds, np.split(columns[numbers], ends[:-1]), strict=True)
        )
        return Tally(terms.take(order), hashes, sum(others, first))

    def _tokens(self, documents: Strings | list[Any]) -> _Tokens:
        if self.tokenize:
            return _tokenized(self._prepared(documents), self.tokenize)
        if self.prepare:
            documents = list(self._prepared(documents))
        if isinstance(documents, list):
            documents = self._strings(documents)
        return _Tokens.of(*split(documents, **self.splitting))

    def _prepared(self, documents: Strings | list[Any]) -> Iterator[Any]:
        listed = documents if isinstance(documents, list) else documents.to_pylist()
        for row, document in enumerate(listed):
            try:
                document = self._decoded(row, document)
                yield self.prepare(document) if self.prepare else document
            except (AttributeError, TypeError):
                _require_text(row, document)
                raise

    def _decoded(self, row: int, document: Any) -> Any:
        if isinstance(document, bytes):
            try:
                return document.decode(self.encoding, self.decode_error)
            except UnicodeError:
                problem = f"the bytes are not {self.encoding}. Set encoding or decode_error."
                raise BadValue(row, None, problem) from None
        return "" if document is None or _is_gap(document) else document

    def _strings(self, documents: list[Any]) -> Strings:
        # Arrow's own conversion would leave a copy in UTF-8 in each of the user's strings.
        encoded = []
        for row, document in enumerate(documents):
            if not isinstance(document, str):
                document = _require_text(row, self._decoded(row, document))
            encoded.append(document.encode(errors="replace"))  # Half a surrogate pair is no letter.
        return pa.array(encoded, pa.large_binary()).view(pa.large_string())


def jieba_words(text: str) -> list[str]:
    """jieba's words of at least two characters."""
    return list(filter(_TWO_CHARACTERS.search, load_jieba().cut(text)))


@cache
def load_jieba() -> Any:
    """A tokenizer with jieba's own dictionary, whatever a program has added to the shared one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import jieba
    except ImportError:
        raise ValueError("The tokenizer jieba is missing: pip install jieba.") from None
    jieba.setLogLevel(logging.WARNING)
    tokenizer = jieba.Tokenizer()
    # Its default is a file of a fixed name in the folder that all users can write to.
    tokenizer.tmp_dir = platformdirs.user_cache_dir("dunsup")
    with suppress(OSError):
        Path(tokenizer.tmp_dir).mkdir(mode=0o700, parents=True, exist_ok=True)
    return tokenizer


def _tokenized(documents: Iterable[Any], tokenize: Callable[[Any], Iterable[str]]) -> _Tokens:
    numbers: dict[str, int] = defaultdict(count().__next__)
    codes, starts = array("i"), [0]
    for document in documents:
        codes.extend(map(numbers.__getitem__, tokenize(document)))
        starts.append(len(codes))
    for term in numbers:
        if not isinstance(term, str):
            raise ValueError(f"Tokens must be strings, and one is {term!r}.")
    terms = pa.array(
        [term.encode(errors="backslashreplace") for term in numbers], pa.large_string()
    )
    return _Tokens(terms, np.frombuffer(codes, np.intc), np.array(starts))


def _counts(columns: Vector, starts: Vector, n_terms: int) -> scipy.sparse.csc_array:
    starts = starts.astype(np.int32) if len(columns) < 2**31 else starts
    ones, shape = np.ones(len(columns), starts.dtype), (len(starts) - 1, n_terms)
    # Transposing is a counting sort, after which a term's repeats in a document are neighbours.
    counts = scipy.sparse.csr_array((ones, columns, starts), shape).tocsc()
    counts.sum_duplicates()
    return counts.copy()


def _is_gap(document: Any) -> bool:
    return (isinstance(document, float) and document != document) or (
        type(document).__name__ == "NAType"
    )


def _require_text(row: int, document: Any) -> str:
    if not isinstance(document, str):
        problem = f"a document must be text, and this is of type {type(document).__name__}."
        raise BadValue(row, None, problem) from None
    return document
