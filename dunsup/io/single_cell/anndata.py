"""AnnData in HDF5 or Zarr.

Since its version 0.7 a table such as `obs` is a group with an array for each column. Before, it
was one array of records, whose categories stood in `uns`.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dunsup.io.arrays.compressed import CompressedInput, Layout, layout_of
from dunsup.io.arrays.dense import ArrayInput
from dunsup.io.arrays.naming import chosen
from dunsup.io.arrays.stored import Index, Labels, Stored, Tree, as_arrow
from dunsup.io.columns import Column, ReadOptions
from dunsup.io.format import Input
from dunsup.io.single_cell import genes
from dunsup.io.sparse.labelled import LabelledInput
from dunsup.io.tables import number_column
from dunsup.numerics.arrays import Array
from dunsup.wording import listed

_CELLS = "obs_names"

_log = logging.getLogger(__name__)


class _Matrix(NamedTuple):
    """A matrix with a row for each cell."""

    path: str
    stored: Stored | Layout
    genes: str | None
    """The table that has a row for each of its columns."""


class _Field(Stored):
    """One field of an array of records."""

    def __init__(self, records: Stored, name: str) -> None:
        self._records, self._name, kind = records, name, records.dtype[name]
        self.shape, self.dtype = (*records.shape, *kind.shape), kind.base
        self.chunks = (*records.chunks, *kind.shape)

    def read(self, index: Index) -> Array:
        return self._records.read(index[:1])[self._name][:, *index[1:]].copy()


def is_anndata(tree: Tree) -> bool:
    """Whether a group has AnnData's tables of cells and of genes."""
    return all(
        "_index" in (tree.group(path) or ()) or _fields(tree, path) for path in ("obs", "var")
    )


def open_tree(tree: Tree, options: ReadOptions) -> Input:
    """The matrix that the options name, or else `X`, with its cells' and genes' names."""
    file, matrices = tree.file, _matrices(tree)
    name = options.array or ("X" if "X" in matrices else "")
    shapes = {name: matrix.stored.shape for name, matrix in matrices.items()}
    found = chosen(file, shapes, "raw/X" if name in ("raw", "raw.X") else name)
    (path, stored, of_genes), shape = matrices.pop(found), shapes[found]
    if not options.array and matrices:
        _log.info(
            "Reading %s of %s. --array picks another: %s.", found, file.name, listed(matrices)
        )

    labels = genes.offered(_table(tree, "obs", shape[0], _CELLS), options)
    names = None
    if of_genes is not None:
        index = next(iter(_table(tree, of_genes, shape[-1], "genes").values()))
        names = genes.distinct(file, genes.strings(index.read(0, shape[-1])))
    input: ArrayInput | LabelledInput
    if isinstance(stored, Stored):
        column = number_column(stored.dtype.newbyteorder("="))
        features = None if names is None else dict.fromkeys(names, column)
        input = ArrayInput(file, stored, features=features, labels=labels)
        corner = zip(shape, [4, genes.SAMPLE, *shape[2:]], strict=False)
        sample = stored.read(tuple(slice(0, min(sizes)) for sizes in corner))
    else:
        matrix = CompressedInput(tree, path, stored)
        input, sample = LabelledInput(matrix, labels, names), matrix.first_values(genes.SAMPLE)
    input.raw_counts = of_genes is not None and genes.are_counts(sample)
    return input


def _matrices(tree: Tree) -> dict[str, _Matrix]:
    """All that can be the input, by the names of today's layout."""
    places: list[tuple[str, str, str | None]] = [("X", "X", "var")]
    places += [("raw/X", "raw/X", "raw/var"), ("raw/X", "raw.X", "raw.var")]
    for group, of_genes in ("layers", "var"), ("obsm", None):
        places += [(f"{group}/{n}", f"{group}/{n}", of_genes) for n in tree.members(group)]
    found = {}
    for name, path, of_genes in places:
        if sparse := layout_of(tree, path):
            found[name] = _Matrix(path, sparse, of_genes)
        elif (array := tree.array(path)) and array.shape and array.dtype.kind in "biuf":
            found[name] = _Matrix(path, array, of_genes)
    for name, field in _fields(tree, "obsm").items():
        found[f"obsm/{name}"] = _Matrix("obsm", field, None)
    return found


def _fields(tree: Tree, path: str) -> dict[str, Stored]:
    records = tree.array(path)
    return {name: _Field(records, name) for name in records.dtype.names or ()} if records else {}


def _table(tree: Tree, path: str, n_rows: int, index_name: str) -> dict[str, Labels]:
    """A table's columns. The first is its index, which takes this name if it has none."""
    marks, columns = tree.group(path) or {}, dict[str, Labels]()
    if fields := _fields(tree, path):
        for name, field in fields.items():
            categories = tree.array(f"uns/{name}_categories") if columns else None
            columns[name] = _column(tree, n_rows, field, categories=categories)
    elif "_index" in marks:
        for name in [marks["_index"], *marks.get("column-order", ())]:
            inner = f"{path}/{name}"
            if values := tree.array(inner):
                categories = tree.array(f"{path}/__categories/{name}")
                columns[name] = _column(tree, n_rows, values, categories=categories)
            elif codes := tree.array(f"{inner}/codes"):
                levels = tree.array(f"{inner}/categories/values") or tree.needed(
                    f"{inner}/categories"
                )
                columns[name] = _column(tree, n_rows, codes, categories=levels)
            else:
                values, mask = tree.needed(f"{inner}/values"), tree.array(f"{inner}/mask")
                columns[name] = _column(tree, n_rows, values, mask=mask)
    else:
        raise tree.file.damaged(f"the table {path} is missing")
    (name, index), *others = columns.items()
    return dict([(index_name if name in ("_index", "index") else name, index), *others])


def _column(
    tree: Tree,
    n_rows: int,
    values: Stored,
    *,
    categories: Stored | None = None,
    mask: Stored | None = None,
) -> Labels:
    if values.shape[:1] != (n_rows,):
        raise tree.file.damaged("its names are not as many as its cells or its genes")
    column, read = Labels.of_stored(values)
    if categories is not None and values.dtype.kind in "iu":
        kind = Labels.of_stored(categories).column.id_type
        return Labels(Column(None, kind, "id", True), partial(_categorical, values, categories))
    if mask is not None:
        return Labels(column._replace(nullable=True), partial(_masked, read, mask))
    return Labels(column, read)


def _categorical(codes: Stored, categories: Stored, start: int, stop: int) -> pa.Array:
    numbers = codes.rows(start, stop)
    return as_arrow(categories.whole()).take(pa.array(numbers, mask=numbers < 0))


def _masked(read: Callable[[int, int], pa.Array], mask: Stored, start: int, stop: int) -> pa.Array:
    return read(start, stop).take(pa.array(np.arange(stop - start), mask=mask.rows(start, stop)))
