"""Cell Ranger's matrices from 10x Genomics, which store a row for each gene.

One is a folder of `matrix.mtx`, `barcodes.tsv` and `features.tsv` or `genes.tsv`, or an HDF5 file.
"""

from __future__ import annotations

import gzip
import logging
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dunsup.io.arrays.compressed import CompressedInput, Layout
from dunsup.io.arrays.naming import chosen, only_one
from dunsup.io.arrays.stored import Labels, Tree, as_arrow
from dunsup.io.columns import Column, ReadOptions
from dunsup.io.files import File, companions
from dunsup.io.single_cell import genes
from dunsup.io.sparse import coordinates
from dunsup.io.sparse.labelled import LabelledInput
from dunsup.io.sparse.rows import SparseInput
from dunsup.wording import listed

_EXPRESSION = "Gene Expression"
_BARCODE = "barcode"

_log = logging.getLogger(__name__)


def open_matrix_market(files: Sequence[File], options: ReadOptions) -> list[SparseInput]:
    """Matrix Market files. One that has Cell Ranger's other files beside it has their names."""
    inputs: list[SparseInput] = []
    for file in files:
        if beside := companions(file):
            inputs.append(_open_folder(file, beside, options))
        elif not options.array:
            inputs.append(
                coordinates.open_matrix_market(file, n_words=len(options.vocabulary or ()))
            )
        else:
            raise only_one(file, options.array)
    return told_apart(inputs)


def told_apart(inputs: list[Any]) -> list[Any]:
    """The inputs, with each cell's file as an id if several have barcodes: samples share those."""
    if len(inputs) > 1 and all(_BARCODE in input.columns for input in inputs):
        for input in filter(lambda input: isinstance(input, LabelledInput), inputs):
            read = partial(_repeated, input.file.name)
            input.label_first("file", Labels(Column(None, pa.string(), "id"), read))
    return inputs


def is_tenx(tree: Tree) -> bool:
    """Whether an HDF5 file is laid out as Cell Ranger's are."""
    return bool(_genomes(tree))


def open_tree(tree: Tree, options: ReadOptions) -> SparseInput:
    """The matrix of an HDF5 file. Before version 3, Cell Ranger wrote one for each genome."""
    shapes = {path: tree.needed(f"{path}/shape").whole().tolist()[::-1] for path in _genomes(tree)}
    is_current = tree.group("matrix/features") is not None
    path = "matrix" if is_current else chosen(tree.file, shapes, options.array)
    matrix, barcodes = (
        CompressedInput(tree, path, Layout(shapes[path])),
        tree.needed(f"{path}/barcodes"),
    )

    def strings(name: str) -> list[str]:
        return genes.strings(as_arrow(tree.needed(f"{path}/{name}").whole()))

    names = strings("features/name" if is_current else "gene_names")
    _require_fit(matrix, barcodes.shape[0], len(names))
    kinds = strings("features/feature_type") if is_current else [_EXPRESSION] * len(names)
    kind = options.array if is_current else None
    input = _of_kind(matrix, Labels.of_stored(barcodes), names, kinds, kind)
    input.raw_counts = genes.are_counts(matrix.first_values(genes.SAMPLE))
    return input


def _repeated(name: str, start: int, stop: int) -> pa.Array:
    return pa.repeat(name, stop - start)


def _genomes(tree: Tree) -> list[str]:
    needed = {"barcodes", "data", "indices", "indptr", "shape"}
    return [path for path in tree.members("") if needed <= set(tree.members(path))]


def _open_folder(file: File, beside: dict[str, File], options: ReadOptions) -> SparseInput:
    for missing in {"barcodes", "features"} - beside.keys():
        raise ValueError(
            f"{file.name} has {next(iter(beside.values())).name} beside it, as Cell Ranger's "
            f"matrices do, but no {missing}.tsv. Put that there too."
        )
    barcodes, features = _columns(beside["barcodes"])[0], _columns(beside["features"])
    matrix = coordinates.open_matrix_market(file, transposed=True)
    _require_fit(matrix, len(barcodes), len(features[0]))
    names = genes.strings(features[:2][-1])
    is_typed = len(features) > 2 and not re.fullmatch(r"\d+", features[2][0].as_py())
    kinds = genes.strings(features[2]) if is_typed else [_EXPRESSION] * len(names)
    input = _of_kind(matrix, Labels.of(barcodes), names, kinds, options.array)
    input.raw_counts = matrix.dtype.kind == "i"
    return input


def _columns(file: File) -> list[pa.Array]:
    """The columns of a small table of text with tabs and no header."""
    content = file.read(0, file.size)
    with file.reading(EOFError, zlib.error, pa.ArrowInvalid):
        content = gzip.decompress(content) if file.name.endswith(".gz") else content
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content + b"\n"),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types={f"f{n}": pa.string() for n in range(3)}),
        )
    return [pc.utf8_trim_whitespace(column).combine_chunks() for column in table.columns[:3]]


def _require_fit(matrix: SparseInput, n_barcodes: int, n_features: int) -> None:
    if (matrix.n_rows, matrix.n_columns) != (n_barcodes, n_features):
        raise ValueError(
            f"{matrix.file.name} has {matrix.n_columns:,} features x {matrix.n_rows:,} cells, and "
            f"comes with {n_features:,} features and {n_barcodes:,} barcodes. Their files need a "
            "line for each, and no header."
        )


def _of_kind(
    matrix: SparseInput,
    barcodes: Labels,
    names: Sequence[str],
    kinds: Collection[str],
    wanted: str | None,
) -> LabelledInput:
    """One kind of feature, since counts of antibodies or guides are not on the scale of genes'."""
    counts = Counter(kinds)
    shapes = {kind: (matrix.n_rows, count) for kind, count in counts.items()}
    kind = chosen(matrix.file, shapes, wanted or (_EXPRESSION if _EXPRESSION in counts else None))
    kept = np.flatnonzero([each == kind for each in kinds])
    if not wanted and len(counts) > 1:
        others = listed(other for other in counts if other != kind)
        _log.info("Reading %s of %s. --array picks another: %s.", kind, matrix.file.name, others)
    words = genes.distinct(matrix.file, [names[position] for position in kept.tolist()])
    return LabelledInput(matrix, {_BARCODE: barcodes}, words, kept if len(counts) > 1 else None)
