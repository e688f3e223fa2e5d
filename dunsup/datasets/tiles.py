"""Rows drawn in tiles of a fixed height, so that no cut into blocks changes a value."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from dunsup.engine import Block, Dataset, Schema, cutting
from dunsup.engine.block import RowNumbers
from dunsup.numerics.arrays import Array
from dunsup.numerics.streams import branch

FloatType: TypeAlias = Literal["float32", "float64"] | type | np.dtype
Draw: TypeAlias = Callable[[np.random.Generator, int], Array]
"""Draws this many rows. It is picklable."""

# Enough to pay for seeding a generator, and few enough to stay in the second-level cache.
_TILE_VALUES = 2**16


def drawn(draw: Draw, schema: Schema, n_rows: int, n_features: int, seed: int) -> Dataset:
    """A lazy data set. Those of one seed and `n_features` have the same tiles and generators."""
    height = max(1, _TILE_VALUES // n_features)
    step = cutting.block_rows(n_rows, schema.row_bytes)
    step -= step % height if step > height else 0
    spans = [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
    rows = min(step, n_rows)
    return Dataset.from_loaders(
        [partial(_block, draw, schema, height, seed, *span) for span in spans],
        schema,
        lengths=[stop - start for start, stop in spans],
        block_rows=rows,
        block_bytes=rows * schema.row_bytes,
    )


def float_dtype(dtype: Any) -> np.dtype[Any]:
    """The type, which is checked to be one that can be drawn."""
    if dtype not in ("float32", "float64", np.float32, np.float64, float):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    return np.dtype(dtype)


def _block(draw: Draw, schema: Schema, height: int, seed: int, start: int, stop: int) -> Block:
    values = np.empty((stop - start, *schema.row_shape), schema.dtype)
    for top in range(start - start % height, stop, height):
        random = np.random.Generator(np.random.SFC64(branch(seed, "rows from", top)))
        first, last = max(start, top), min(stop, top + height)
        values[first - start : last - start] = draw(random, height)[first - top : last - top]
    return Block(values, origin=RowNumbers(start))
