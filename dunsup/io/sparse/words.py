"""The names of a sparse matrix's columns."""

from __future__ import annotations

import gzip
import re
import warnings
import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema
from dunsup.io.columns import Column, ReadOptions, require_in_all
from dunsup.io.csv.head import GZIP_START
from dunsup.io.files import find_files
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


def name_columns(inputs: Sequence[SparseInput], options: ReadOptions) -> None:
    """Give all inputs the vocabulary's words, if there is one, and check that they agree."""
    first = inputs[0]
    for input in inputs:
        if options.vocabulary is not None:
            input.words = _fitting(tuple(options.vocabulary), input)
        if (input.n_columns, input.words, input.dtype) != (
            first.n_columns,
            first.words,
            first.dtype,
        ):
            raise ValueError(
                f"{first.file.name} and {input.file.name} differ in their columns or their type."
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
    columns = {word: column for column, word in enumerate(words)}
    targets = np.array([columns.get(name, -1) for name in data.schema.names or ()], np.int32)
    if not (targets >= 0).any():
        raise ValueError("The input has none of the wanted words. Check its vocabulary.")
    if absent := len(columns) - len(np.unique(targets[targets >= 0])):
        warnings.warn(
            f"The input lacks {absent:,} of the {len(columns):,} words, which count as 0.",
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


def _moved(targets: Vector, n_columns: int, block: Block) -> Rows:
    entries = scipy.sparse.coo_array(block.values)
    columns = targets[entries.col]
    kept = columns >= 0
    places = entries.row[kept], columns[kept]
    return scipy.sparse.csr_array((entries.data[kept], places), (block.n_rows, n_columns))
