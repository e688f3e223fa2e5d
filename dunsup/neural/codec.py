"""A fitted network at work, without JAX. A row's result has the same bits in any company."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dunsup.neural.network import Layer, Network, Weights, through
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, canonical, dense
from dunsup.numerics.projection import Projection

# Rows go through all layers in tiles, whose widest layer has about this many values.
_TILE_VALUES, _FEWEST_ROWS = 2**17, 48


class Codec(NamedTuple):
    """The network's maps in the input's units, for rows and codes of one float type."""

    network: Network
    projections: dict[Layer, Projection]
    mean: Vector
    dtype: np.dtype[Any]

    @classmethod
    def of(
        cls,
        network: Network,
        weights: Weights,
        mean: Vector,
        scale: float,
        dtype: Any,
        sparse: bool,
    ) -> Codec:
        """`sparse` says whether the rows are. Codes and reconstructions are dense."""
        takes_rows = {network.encoder[0], network.spread if len(network.encoder) == 1 else None}
        projections = {}
        for layer in network.layers:
            matrix, bias = layer.matrix(weights).astype(np.float64), weights[layer.bias]
            if layer in takes_rows:
                # Sparse rows are not centred, so their products may cancel.
                precision = np.float64 if sparse else dtype
                projections[layer] = Projection.of(
                    matrix / scale, precision, sparse=sparse, centre=mean, offset=bias
                )
            else:
                size = np.float64(scale if layer == network.decoder[-1] else 1)
                projections[layer] = Projection.of(matrix * size, dtype, offset=bias * size)
        return cls(network, projections, mean, np.dtype(dtype))

    def tiled(self, function: Callable[[Codec, Rows], Array]) -> Callable[[Rows], Array]:
        """`function(self, tile)` for any number of rows."""
        return partial(self._in_tiles, function)

    def encode(self, rows: Rows) -> Matrix:
        return through(self.network.encoder, rows, self._affine)

    def decode(self, codes: Rows) -> Matrix:
        return self._from_mean(dense(codes)) + self.mean

    def log_variances(self, rows: Rows) -> Matrix:
        """Those of the rows' random codes."""
        assert self.network.spread
        return through([*self.network.encoder[:-1], self.network.spread], rows, self._affine)

    def squared_errors(self, rows: Rows, codes: Matrix | None = None) -> Vector:
        """The rows' squared distances from what these codes, or their own, are decoded to."""
        gaps = dense(rows) - self.mean
        gaps -= self._from_mean(self.encode(rows) if codes is None else codes)
        return np.square(gaps, out=gaps).sum(axis=1)

    def _from_mean(self, codes: Matrix) -> Matrix:
        return through(self.network.decoder, codes.astype(self.dtype, copy=False), self._affine)

    def _affine(self, layer: Layer, rows: Rows) -> Matrix:
        return self.projections[layer].apply(canonical(rows))

    def _in_tiles(self, function: Callable[[Codec, Rows], Array], rows: Rows) -> Array:
        widest = max(projection.n_outputs for projection in self.projections.values())
        step, n_rows = max(_FEWEST_ROWS, _TILE_VALUES // widest), rows.shape[0]
        first = function(self, rows[:step])
        results = np.empty((n_rows, *first.shape[1:]), self.dtype)
        results[:step] = first
        for start in range(step, n_rows, step):
            results[start : start + step] = function(self, rows[start : start + step])
        return results
