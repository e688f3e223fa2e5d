"""What all single-cell formats share: genes that have one name, ids, and raw counts."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dunsup.io.arrays.stored import Labels
from dunsup.io.columns import ReadOptions
from dunsup.io.files import File
from dunsup.numerics.arrays import Array

SAMPLE = 2**14
"""How many values tell whether a matrix holds counts."""

_log = logging.getLogger(__name__)


def distinct(file: File, genes: Sequence[str]) -> tuple[str, ...]:
    """The names, with -1, -2 and so on after one that is repeated, as Scanpy has them."""
    names, taken, numbers = list(genes), set(genes), dict[str, itertools.count]()
    if len(taken) == len(names):
        return tuple(names)
    for position, gene in enumerate(genes):
        if gene in numbers:
            variants = (f"{gene}-{number}" for number in numbers[gene])
            names[position] = example = next(name for name in variants if name not in taken)
            taken.add(example)
        numbers.setdefault(gene, itertools.count(1))
    _log.info("Genes of %s that share a name are numbered, as in %s.", file.name, example)
    return tuple(names)


def offered(labels: Mapping[str, Labels], options: ReadOptions) -> dict[str, Labels]:
    """The cells' annotations as columns. Unless the options ask for more, only the first."""
    first = next(iter(labels))
    return {
        name: entry
        for name, entry in labels.items()
        if options.ids is not None or name in (first, options.weights, *options.exclude)
    }


def are_counts(values: Array) -> bool:
    """Whether some of a matrix's values look like raw counts."""
    return bool(values.size and values.min() >= 0 and values.max() > 1 and not np.any(values % 1))


def strings(values: pa.Array) -> list[str]:
    """Labels as names."""
    return values.cast(pa.string()).fill_null("").to_pylist()
