"""Rows times a matrix, where each row's result has the same bits whatever rows come with it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dunsup.numerics.arrays import Array, Matrix, Rows, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.gram import dense_cross
from dunsup.numerics.panels import GROUP, REGISTERS, add_product, panel_width, register_width
from dunsup.numerics.simd import aligned_zeros, fma, lane_count, lanes_of, load, splat, store

# A tile of this many rows and columns stays in the nearest caches. Every `GROUP` divides the rows.
_TILE_ROWS, _TILE_COLUMNS = 48, 256
# A loop along a row that is shorter than this costs more to start than to run.
_FEW_COLUMNS = 12
# Products in float32 are good to five digits while they are at most this much larger than results.
_FLOAT32_CANCELLATION = 100


class Projection(NamedTuple):
    """The map from `x` to `(x - centre) @ matrix + offset`, laid out for dense or sparse rows."""

    panels: Array
    """The matrix, cut into strips of columns, in the type of the products."""
    shift: Vector
    """What is subtracted from dense rows: the centre, rounded to that type."""
    offsets: Matrix
    """For each strip, the offset less the image of what is not subtracted of the centre."""
    depths: Vector
    """For each strip, the rows past which it is zero. A triangular matrix saves half the work."""
    n_outputs: int

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        precision: DTypeLike,
        *,
        sparse: bool = False,
        centre: Vector | float = 0.0,
        offset: Vector | float = 0.0,
    ) -> Projection:
        """Prepare the map, with products in `precision`."""
        n_inputs, n_outputs = matrix.shape
        width = lanes_of(precision) if sparse else panel_width(precision)
        n_panels = -(-n_outputs // width)
        panels = aligned_zeros((n_panels, n_inputs, width), precision)
        depths = np.full(n_panels, n_inputs)
        for index, panel in enumerate(panels):
            strip = matrix[:, index * width : (index + 1) * width]
            panel[:, : strip.shape[1]] = strip
            if n_inputs == n_outputs and not panel[(index + 1) * width :].any():
                depths[index] = min(n_inputs, (index + 1) * width)
        shift = np.full(n_inputs, 0.0 if sparse else centre, precision)
        offsets = np.zeros(n_panels * width, precision)
        offsets[:n_outputs] = offset - np.einsum(
            "i,ij", np.asarray(centre, np.float64) - shift, matrix
        )
        return cls(panels, shift, offsets.reshape(n_panels, width), depths, n_outputs)

    def apply(self, values: Rows, dtype: DTypeLike | None = None) -> Matrix:
        """The images of canonical float rows, in their type or in `dtype`."""
        result = np.empty((values.shape[0], self.n_outputs), dtype or values.dtype)
        self.apply_into(values, result)
        return result

    def apply_into(self, values: Rows, result: Matrix) -> None:
        """Write the images of the rows to `result`, which may be the memory of `values` itself."""
        panels, shift, offsets = self._writable()
        if isinstance(values, np.ndarray):
            tile = aligned_zeros((_TILE_ROWS, min(_TILE_COLUMNS, len(shift))), shift.dtype)
            sums = aligned_zeros((len(panels), _TILE_ROWS, panels.shape[2]), shift.dtype)
            shifts = np.tile(shift, _TILE_ROWS) if len(shift) <= _TILE_COLUMNS else shift
            _project_dense(
                values, shifts, panels, np.array(self.depths), offsets, tile, sums, result
            )
        else:
            entries = values.data, values.indices, values.indptr
            _project_sparse(*entries, panels, offsets, np.empty_like(offsets[0]), result)

    def there_and_back(self, values: Rows, weights: Vector | None) -> tuple[Matrix, Vector]:
        """`(values - shift).T @ (weights * Y)` and `weights @ Y`, where `Y` is the images."""
        panels, shift, offsets = self._writable()
        each = np.ones(values.shape[0]) if weights is None else np.array(weights)
        if isinstance(values, np.ndarray):
            images = self.apply(values, shift.dtype)
            return dense_cross(values, weights, shift, images), each @ images
        back, sums = aligned_zeros(panels.shape, panels.dtype), np.zeros_like(offsets)
        entries = values.data, values.indices, values.indptr
        _there_and_back_sparse(*entries, each, panels, offsets, back, sums)
        back = back.transpose(1, 0, 2).reshape(len(shift), -1)[:, : self.n_outputs]
        return back, sums.reshape(-1)[: self.n_outputs].astype(np.float64)

    def _writable(self) -> list[Array]:
        # Arrays may reach a worker read-only, and kernels would be compiled again for those.
        return [np.require(array, requirements="W") for array in self[:3]]


def precision_for(dtype: DTypeLike, size: float, least_result: float) -> np.dtype[Any]:
    """The type for products of about `size` that must add up to a result as small as given."""
    return np.dtype(dtype if size <= _FLOAT32_CANCELLATION * least_result else np.float64)


@kernel
def _project_dense(
    values: Matrix,
    shift: Vector,
    panels: Array,
    depths: Vector,
    offsets: Matrix,
    tile: Matrix,
    sums: Array,
    result: Matrix,
) -> None:
    (n_rows, n_inputs), n_outputs = values.shape, result.shape[1]
    lanes, tile_columns = register_width(tile), tile.shape[1]
    width = REGISTERS * lanes
    pace = -(-GROUP // len(panels))  # Spreads the fetch of the next rows over the work on these.
    flat, flat_tile = values.reshape(-1), tile.reshape(-1)
    for first in range(0, n_rows, _TILE_ROWS):
        count, upcoming = min(_TILE_ROWS, n_rows - first), (first + _TILE_ROWS) * n_inputs
        for start in range(0, n_inputs, tile_columns):
            depth = min(tile_columns, n_inputs - start)
            # Whole rows are one run, for which `shift` is repeated, so narrow ones fill vectors.
            n_runs, length = (1, count * depth) if depth == n_inputs else (count, depth)
            for i in range(n_runs):
                run, centre = flat[(first + i) * n_inputs + start :], shift[start:]
                shifted = flat_tile[i * tile_columns :]
                for j in range(length):
                    shifted[j] = run[j] - centre[j]
            for panel in range(len(panels)):
                for i in range(0, count, GROUP):
                    add_product(
                        (sums, (panel * _TILE_ROWS + i) * width, start > 0),
                        (tile, i * tile_columns, tile_columns, 1),
                        (panels, (panel * n_inputs + start) * width),
                        min(depth, max(0, depths[panel] - start)),
                        min(REGISTERS, -((panel * width - n_outputs) // lanes)),
                        (values, upcoming, pace * values.itemsize),
                    )
                    upcoming += pace * depth
        for panel in range(len(panels)):
            _copy_out(sums[panel], offsets[panel], result[first : first + count], panel * width)


@inlined
def _copy_out(sums: Matrix, offset: Vector, result: Matrix, column: int) -> None:
    n_columns = min(len(offset), result.shape[1] - column)
    if n_columns < _FEW_COLUMNS:
        for j in range(n_columns):
            for i in range(len(result)):
                result[i, np.uintp(column + j)] = sums[i, j] + offset[j]
    else:
        for i in range(len(result)):
            for j in range(n_columns):
                result[i, np.uintp(column + j)] = sums[i, j] + offset[j]


@inlined
def _sparse_image(entries: Vector, columns: Vector, panel: Matrix, offset: Vector) -> Any:
    # Two chains of multiply-adds, so that neither waits for the last one's result.
    width, even, odd = lane_count(panel), splat(panel, 0), splat(panel, 0)
    for i in range(len(entries)):
        term = load(panel, columns[i] * width)
        even, odd = odd, fma(splat(panel, entries[i]), term, even)
    return even + odd + load(offset, 0)


@kernel
def _project_sparse(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    panels: Array,
    offsets: Matrix,
    image: Vector,
    result: Matrix,
) -> None:
    for index in range(len(panels)):
        panel, offset = panels[index], offsets[index]
        for row in range(len(result)):
            span = slice(indptr[row], indptr[row + 1])
            store(image, 0, _sparse_image(data[span], indices[span], panel, offset))
            out = result[row, index * len(image) :]
            for j in range(min(len(image), len(out))):
                out[j] = image[j]


@kernel
def _there_and_back_sparse(
    data: Vector,
    indices: Vector,
    indptr: Vector,
    weights: Vector,
    panels: Array,
    offsets: Matrix,
    back: Array,
    sums: Matrix,
) -> None:
    width = lane_count(panels)
    for index in range(len(panels)):
        panel, offset, target, total = panels[index], offsets[index], back[index], splat(back, 0)
        for row in range(len(weights)):
            span = slice(indptr[row], indptr[row + 1])
            entries, columns = data[span], indices[span]
            image = _sparse_image(entries, columns, panel, offset) * splat(back, weights[row])
            total = total + image
            for i in range(len(entries)):
                at = columns[i] * width
                store(target, at, fma(splat(back, entries[i]), image, load(target, at)))
        store(sums, index * width, total)
