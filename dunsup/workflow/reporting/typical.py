"""The documents that are most typical of each topic or cluster."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.decomposition.words import leading_columns
from dunsup.engine import Block, Dataset
from dunsup.engine.zipping import sum_zipped
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense
from dunsup.wording import shortened

# More are fetched than are shown, since some may be copies of each other.
_FETCHED, _SHOWN = 6, 3
_EXCERPT_CHARACTERS, _WORDS_OF_COUNTS, _MOST_IDS = 220, 12, 3
# A document of this many distinct words counts half. One word says little, however typical it is.
_FEW_WORDS = 15


class Document(NamedTuple):
    name: str
    excerpt: str


class _Leaders(NamedTuple):
    """For each group, the best scores so far and the numbers of their rows."""

    scores: Matrix
    rows: Matrix

    def merge(self, other: _Leaders) -> _Leaders:
        return _leaders(np.hstack([self.scores, other.scores]), np.hstack([self.rows, other.rows]))


def of_topics(documents: Dataset, counts: Dataset, mixes: Dataset, topics: Vector) -> list[Any]:
    """For each of these topics, the documents that have the most of it."""
    return _typical(documents, counts, mixes, partial(_shares, topics))


def of_clusters(
    documents: Dataset, words: Dataset, labels: Dataset, chosen: Vector, traits: Matrix
) -> list[Any]:
    """For each chosen cluster, its documents that have the most of its `traits`, words' weights."""
    return _typical(documents, words, labels, partial(_likenesses, chosen, traits.T.copy()))


def _shares(topics: Vector, counts: Rows, mixes: Matrix) -> Matrix:
    return mixes[:, topics]


def _likenesses(chosen: Vector, traits: Matrix, words: Rows, labels: Vector) -> Matrix:
    return np.where(labels[:, None] == chosen, np.maximum(words @ traits, 1e-12), 0)


def _typical(
    documents: Dataset, words: Dataset, results: Dataset, score: Callable[[Rows, Any], Matrix]
) -> list[list[Document]]:
    leaders = sum_zipped(words, results, _block_leaders, score)
    wanted = np.unique(leaders.rows[leaders.scores > 0])
    found = dict(documents.sum(_fetched, wanted, documents.schema.names))
    typical = []
    for scores, rows in zip(*leaders, strict=True):
        distinct: dict[str, Document] = {}
        for row in rows[scores > 0]:
            distinct.setdefault(found[row].excerpt, found[row])
        typical.append(list(distinct.values())[:_SHOWN])
    return typical


def _block_leaders(block: Block, results: Any, score: Callable[[Rows, Any], Matrix]) -> _Leaders:
    n_words = np.diff(scipy.sparse.csr_array(block.values).indptr)
    scores = score(block.values, results).T * (n_words / (n_words + _FEW_WORDS))
    return _leaders(scores, np.broadcast_to(block.start + np.arange(block.n_rows), scores.shape))


def _leaders(scores: Matrix, rows: Matrix) -> _Leaders:
    best = leading_columns(scores, _FETCHED)
    return _Leaders(np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1))


def _fetched(block: Block, wanted: Vector, words: Sequence[str] | None) -> list[Any]:
    rows = block.places_of(np.sort(wanted))
    return [
        (block.start + row, Document(_name(block, row), _excerpt(block, row, words)))
        for row in rows.tolist()
    ]


def _name(block: Block, row: int) -> str:
    if block.ids is None:
        return f"document {block.start + row:,}"
    (ids,) = block.ids.slice(row, 1).to_pylist()
    return " · ".join(shortened(f"{name} {ids[name]}", 40) for name in list(ids)[:_MOST_IDS])


def _excerpt(block: Block, row: int, words: Sequence[str] | None) -> str:
    """The start of a document or, if there are only its counts, its most frequent words."""
    if block.text is not None:
        text = block.text[row]
        text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    else:
        counts = dense(block.values[[row]])
        columns = [j for j in leading_columns(counts, _WORDS_OF_COUNTS)[0] if counts[0, j] > 0]
        text = ", ".join(words[j] if words else f"x{j}" for j in columns)
    start = re.sub(r"([\W_])\1{3,}", r"\1\1\1", text[: 8 * _EXCERPT_CHARACTERS])  # Such as rules.
    return shortened(" ".join(start.split()), _EXCERPT_CHARACTERS)
