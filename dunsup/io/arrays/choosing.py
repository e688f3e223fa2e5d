"""Which array of a Zarr group or an HDF5 file is the input."""

from __future__ import annotations

from dunsup.io.arrays import conventions
from dunsup.io.arrays.compressed import CompressedInput, layout_of
from dunsup.io.arrays.naming import chosen
from dunsup.io.arrays.stored import Tree
from dunsup.io.columns import ReadOptions
from dunsup.io.format import Input
from dunsup.io.single_cell import anndata, tenx


def input_of(tree: Tree, options: ReadOptions) -> Input:
    """The array that the options name, or else the only one that is no coordinate."""
    if anndata.is_anndata(tree):
        return anndata.open_tree(tree, options)
    if tenx.is_tenx(tree):
        return tenx.open_tree(tree, options)
    shapes, auxiliary = {}, set[str]()
    for path in [""] if layout_of(tree, "") else tree.walk(lambda at: bool(layout_of(tree, at))):
        if sparse := layout_of(tree, path):
            shapes[path] = sparse.shape
        elif array := tree.array(path):
            auxiliary |= conventions.auxiliaries(path, array)
            if array.shape and array.dtype.kind in "biuf":
                shapes[path] = array.shape
    if not options.array:
        shapes = {path: shape for path, shape in shapes.items() if path not in auxiliary}
    path = chosen(tree.file, shapes, options.array)
    if sparse := layout_of(tree, path):
        return CompressedInput(tree, path, sparse)
    array = tree.needed(path)
    return conventions.array_input(tree.file, array, conventions.coordinates_of(tree, path, array))
