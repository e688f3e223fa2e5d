"""The scatter matrix as something to multiply with, which is never formed."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from dunsup.decomposition.bases import combined
from dunsup.engine import Block, Dataset, Schema
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.gram import tile_bytes
from dunsup.numerics.moments import Moments
from dunsup.numerics.projection import Projection


class Operator(NamedTuple):
    """`A = X.T @ (weights * X)`, where `X` is a data set of floats, centred or not."""

    data: Dataset
    moments: Moments
    centre: bool

    def times(self, directions: Matrix) -> Matrix:
        """`A @ directions`, with products in the type of `directions`. One pass."""
        (weight, mean, _), sparse = self.moments, self.data.schema.sparse
        projection = Projection.of(directions, directions.dtype, sparse=sparse, centre=mean)
        n_rows, (n_columns, width) = self.data.layout.block_rows, directions.shape
        size = projection.panels.nbytes if sparse else 8 * n_columns * (width + 8)
        scratch = 8 * n_rows if sparse else 8 * n_rows * width + tile_bytes(n_rows, n_columns)
        product, sums = self.data.sum(
            _there_and_back, projection, scratch=size + scratch, statistic_bytes=size
        )
        # The part of the mean that the rows were not shifted by comes off here.
        left, right = [projection.shift - mean], [sums]
        if not self.centre:
            left, right = [*left, mean], [*right, weight * np.einsum("i,ij", mean, directions)]
        product = np.require(product, directions.dtype, ["A", "C", "W"])
        return combined(np.array(left, product.dtype).T, np.array(right), onto=product)

    def rows_along(self, directions: Matrix) -> Dataset:
        """`X @ directions` in float64, lazily."""
        centre, sparse = self.moments.mean if self.centre else 0.0, self.data.schema.sparse
        projection = Projection.of(directions, np.float64, sparse=sparse, centre=centre)
        schema = Schema(directions.shape[1:], np.dtype(np.float64))
        return self.data.map(partial(_projected, projection), schema)

    @property
    def cancelled(self) -> float:
        """The size of what is added and taken off again, since sparse rows are not shifted."""
        weight, mean, _ = self.moments
        return float(weight * (mean @ mean)) if self.data.schema.sparse else 0.0

    @property
    def fits_float32(self) -> bool:
        """Whether products can be float32 without overflow or underflow."""
        weight, mean, squares = self.moments
        is_convertible = self.data.dtype == np.float32 or self.data.schema.sparse
        largest = (squares + weight * mean**2).sum()
        return is_convertible and squares.sum() > 1e-16 * max(1, weight) and largest < 1e30


def _there_and_back(block: Block, projection: Projection) -> tuple[Matrix, Vector]:
    return projection.there_and_back(block.values, block.weights)


def _projected(projection: Projection, block: Block) -> Matrix:
    return projection.apply(block.values, np.float64)
