"""Single-cell matrices, with cells as rows and genes as columns.

`anndata` and `tenx` find the matrix and its names, and `genes` has what they share.
"""
