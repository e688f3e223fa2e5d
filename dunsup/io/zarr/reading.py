"""Zarr stores: our own results, single arrays, and groups that others wrote."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from dunsup.engine.grid import Grid
from dunsup.io.arrays.choosing import input_of
from dunsup.io.arrays.compressed import CompressedInput, Layout
from dunsup.io.arrays.conventions import array_input
from dunsup.io.arrays.dense import ArrayInput
from dunsup.io.arrays.naming import only_one
from dunsup.io.arrays.stored import Tree
from dunsup.io.columns import ReadOptions
from dunsup.io.files import File
from dunsup.io.format import Input
from dunsup.io.sparse.labelled import LabelledInput
from dunsup.io.tables import number_column
from dunsup.io.zarr import layout
from dunsup.io.zarr.chunks import DAMAGE, ZarrArray
from dunsup.storage.atomic import ZARR_MARKERS


def open_files(files: Sequence[File], options: ReadOptions) -> list[Input]:
    """Read the metadata of each store."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        return [_open(file, options) for file in files]


def _open(file: File, options: ReadOptions) -> Input:
    root = _root(file)
    description: Any = root.attrs.get(layout.ATTRIBUTE)
    as_array = partial(ZarrArray, file, is_ours=bool(description))
    tree = Tree(file, root, as_array, lambda group: dict(group.attrs), DAMAGE)
    array = tree.array("")
    if options.array and (array or description):
        raise only_one(file, options.array)
    if description:
        return _our_rows(tree, description)
    if array is None:
        return input_of(tree, options)
    # The path of one of xarray's variables has its coordinates beside it.
    folder, _, name = file.path.rpartition("/")
    if array.dimensions and any(file.system.exists(f"{folder}/{mark}") for mark in ZARR_MARKERS):
        return _open(file._replace(path=folder), replace(options, array=name))
    return array_input(file, array, {})


def _root(file: File) -> Any:
    if not file.is_store:
        raise ValueError(f"{file.name} is a file, and a Zarr store is a folder. Unpack it.")
    store = (
        zarr.storage.LocalStore(file.path, read_only=True)
        if file.is_local
        else zarr.storage.FsspecStore.from_mapper(file.system.get_mapper(file.path), read_only=True)
    )
    with file.reading(*DAMAGE):
        try:
            root = zarr.open(store, mode="r")
        except FileNotFoundError:
            raise ValueError("it has no Zarr metadata") from None
        # The group's summary of its arrays may be older than they are.
        is_listable = isinstance(root, zarr.Group) and "http" not in file.system.protocol
        return zarr.open_group(store, mode="r", use_consolidated=False) if is_listable else root


def _our_rows(tree: Tree, description: Any) -> Input:
    file = tree.file
    with file.reading(*DAMAGE):
        kind, version = description.get("kind"), description.get("version")
        ids = layout.ids_of(description)
        grid = Grid.of_record(description["grid"]) if "grid" in description else None
    if kind != layout.KIND:
        raise ValueError(f"{file.name} is a dunsup {kind}, not data.")
    if version != layout.FORMAT_VERSION:
        raise ValueError(f"{file.name} has format version {version}. Upgrade dunsup to read it.")
    labels = layout.id_labels(tree, ids)
    if layout.SPARSE in description:
        shape = tree.needed("indptr").shape[0] - 1, description["n_columns"]
        words = tuple(tree.needed("columns").whole().tolist()) if description["named"] else None
        return LabelledInput(CompressedInput(tree, "", Layout(shape)), labels, words)
    values, features = tree.array("") or tree.needed(layout.VALUES), None
    if names := description.get("columns"):
        with file.reading(*DAMAGE):
            dtypes = description.get(
                "column_dtypes", [values.dtype] * np.prod(values.shape[1:], dtype=int)
            )
            features = dict(zip(names, map(number_column, map(np.dtype, dtypes)), strict=True))
    return ArrayInput(file, values, features=features, labels=labels, grid=grid)
