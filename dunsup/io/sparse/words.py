"""The names of a sparse matrix's columns."""

from __future__ import annotations

import gzip
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema
from dunsup.io.columns import IN_ALL_FILES, Column, ReadOptions, Selection, require_in_all
from dunsup.io.csv.head import GZIP_START
from dunsup.io.files import find_files
from dunsup.io.format import Piece
from dunsup.io.sparse.rows import SparseInput
from dunsup.numerics.arrays import Rows, Vector

_HEADER = re.compile(
    r"\W*(\d*|x|id|(word|term|token|name|feature|gene|vocab)(s|ulary|\W.*|_.*)?)\W*", re.IGNORECASE
)


def read_vocabulary(path: str) -> tuple[str, ...]:
    """The word on each line of a file, which ends at a tab if there is one."""
    file, *others = find_files(path, lambda _: True)
    if others or file.folder or file.is_store:
        raise ValueError(f"The vocabulary {path} must be one file, with a word on each line.")
    content = file.read(0, file.size)
    with file.reading(EOFError, zlib.error):
        content = gzip.decompress(content) if content.startswith(GZIP_START) else content
    try:
        lines = [line.decode("utf-8-sig") for line in content.rstrip(b" \t\r\n").splitlines()]
    except UnicodeDecodeError:
        raise ValueError(f"The vocabulary {file.name} is not UTF-8. Save it as UTF-8.") from None
    if not lines:
        raise ValueError(f"The vocabulary {file.name} is empty. It needs a word on each line.")
    return tuple(line.partition("\t")[0].strip() for line in lines)


def name_columns(inputs: Sequence[SparseInput], vocabulary: Sequence[str] | None) -> None:
    """Give all inputs the vocabulary's words. Inputs with no words must be equally wide."""
    first = inputs[0]
    for input in inputs:
        if vocabulary is not None:
            input.words = _fitting(tuple(vocabulary), input)
        if (input.words is None) != (first.words is None):
            named, bare = (first, input) if first.words else (input, first)
            raise ValueError(
                f"{named.file.name} names its columns and {bare.file.name} does not. If they have "
                "one order, pass --vocabulary."
            )
        if input.words is None and input.n_columns != first.n_columns:
            raise ValueError(
                f"{first.file.name} has {first.n_columns:,} columns and {input.file.name} has "
                f"{input.n_columns:,}."
            )


def matched(
    inputs: Sequence[SparseInput], options: ReadOptions, *, needs_all: bool
) -> Sequence[SparseInput]:
    """The inputs with one type, and with their words in the order in which they are first met."""
    if len({(input.words, input.dtype) for input in inputs}) == 1:
        return inputs
    words = tuple(dict.fromkeys(word for input in inputs for word in input.words or ()))
    excluded = set(options.exclude)
    needed = [word for word in options.columns or words if word not in excluded]
    for input in inputs if needs_all and words else ():
        known = dict.fromkeys(input.words or (), Column(None, None))
        require_in_all({input.file.name: known}, needed, IN_ALL_FILES)
        _require_told_apart(input, needed)
    dtype = np.result_type(*{input.dtype for input in inputs})
    return [_Matched(input, words, dtype) for input in inputs]


def _require_told_apart(input: SparseInput, words: Sequence[str]) -> None:
    """Columns that share a name are numbered in each file's order, so that must be one order."""
    known = set(words)
    twins = [word for word in words if f"{word}-1" in known]
    if twins and (np.diff(_targets(words, input.words or ())) < 0).any():
        raise ValueError(
            f"{input.file.name} has its columns in another order, so those that share a name "
            f"cannot be told apart. Pass --exclude {','.join(f'{w},{w}-1' for w in twins[:8])}, "
            "and likewise for any others."
        )


class _Matched(SparseInput):
    """Another input's rows, with these words as their columns if it has words."""

    def __init__(self, input: SparseInput, words: tuple[str, ...], dtype: np.dtype[Any]) -> None:
        self._input, self.words, self.dtype = input, words or None, dtype
        self.file, self.columns, self.counted = input.file, input.columns, input.counted
        self.n_rows, self.n_columns = input.n_rows, len(words) or input.n_columns
        self.n_entries, self.raw_counts = input.n_entries, input.raw_counts

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        own = self._input.words
        targets = _targets(own, self.words) if own and self.words else np.arange(self.n_columns)
        for piece in self._input.pieces(selection, block_bytes):
            yield piece._replace(
                load=partial(_load, piece.load, targets, self.n_columns, self.dtype)
            )


def chosen_columns(data: Dataset, options: ReadOptions) -> Dataset:
    """The columns that the options choose, by word or else by position."""
    if options.columns is None and not options.exclude:
        return data
    names = data.schema.names or tuple(map(str, range(data.n_features)))
    known, excluded = dict.fromkeys(names, Column(None, None)), set(options.exclude)
    require_in_all({"The input": known}, [*(options.columns or ()), *options.exclude])
    kept = [name for name in dict.fromkeys(options.columns or names) if name not in excluded]
    chosen = with_words(Dataset(data.source, data.schema._replace(names=names)), kept)
    return Dataset(chosen.source, chosen.schema._replace(names=data.schema.names and tuple(kept)))


def with_words(data: Dataset, words: Sequence[str]) -> Dataset:
    """Counts with a column for each of these words. One that the input lacks counts 0."""
    if tuple(words) == data.schema.names:
        return data
    targets, n_words = _targets(data.schema.names or (), words), len(set(words))
    if not (targets >= 0).any():
        raise ValueError("The input has none of the wanted words. Check its vocabulary.")
    if absent := n_words - len(np.unique(targets[targets >= 0])):
        warnings.warn(
            f"The input lacks {absent:,} of the {n_words:,} words, which count as 0.",
            stacklevel=2,
        )
    schema = Schema(
        (len(words),), data.dtype, tuple(words), sparse=True, raw_counts=data.schema.raw_counts
    )
    return data.map(partial(_moved, targets, len(words)), schema)


def _fitting(words: tuple[str, ...], input: SparseInput) -> tuple[str, ...]:
    """The word of each column. Published vocabularies may end in a stray line."""
    if len(words) == input.n_columns + 1 and not _HEADER.fullmatch(words[0]):
        warnings.warn(
            f"The vocabulary has one line more than {input.file.name} has columns, so the last, "
            f'"{words[-1]}", is not used. If the first, "{words[0]}", is a header, remove it.',
            stacklevel=2,
        )
        return words[:-1]
    if len(words) != input.n_columns:
        raise ValueError(
            f"{input.file.name} has {input.n_columns:,} columns, and the vocabulary has "
            f"{len(words):,} words. It needs one line for each, and no header."
        )
    return words


def _targets(names: Sequence[str], words: Sequence[str]) -> Vector:
    """The position of each name among the words, or -1."""
    columns = {word: column for column, word in enumerate(words)}
    return np.array([columns.get(name, -1) for name in names], np.int32)


def _load(load: Callable[[], Block], targets: Vector, n_columns: int, dtype: Any) -> Block:
    block = load()
    return block._replace(values=_moved(targets, n_columns, block).astype(dtype, copy=False))


def _moved(targets: Vector, n_columns: int, block: Block) -> Rows:
    entries = scipy.sparse.coo_array(block.values)
    columns = targets[entries.col]
    kept = columns >= 0
    places = entries.row[kept], columns[kept]
    return scipy.sparse.csr_array((entries.data[kept], places), (block.n_rows, n_columns))
