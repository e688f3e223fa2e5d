"""What is settled before the first step: the watched rows, the shards and the memory."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset, iterate, n_threads, require_memory
from dunsup.neural.feeding import Feed, filled_width
from dunsup.neural.network import Shapes
from dunsup.neural.schedule import Rounds
from dunsup.numerics.arrays import Vector
from dunsup.sampling.draws import sample_by_weight
from dunsup.sampling.epochs import Portion

# The same rows are compared from lap to lap, so a few thousand show a gain of well under 1%.
_MOST_WATCHED, _WATCHED_BYTES = 2048, 2**25
_FEWEST_HELD_OUT = 30
# By default a shard has at least this many batches in an epoch. Many short rounds learn little.
_SHARD_BATCHES = 192
_MOST_SHARDS = 8
# Of the weights: a shard has them, two running means and a gradient, in JAX and again in NumPy.
_SHARD_COPIES = 10


def watched_rows(data: Dataset, share: float, weight: float, seed: int) -> tuple[Block, Vector]:
    """The rows whose loss is followed, and the numbers of those that training must leave out.

    If this share of the rows is too few to tell anything, a sample of the training rows serves.
    """
    most = int(np.clip(_WATCHED_BYTES // data.layout.row_bytes, _FEWEST_HELD_OUT, _MOST_WATCHED))
    count = min(most, int(share * data.n_rows))
    if count >= _FEWEST_HELD_OUT:
        numbers = np.sort(np.random.default_rng(seed).choice(data.n_rows, count, replace=False))
        rows = data.sum(Portion(numbers).take).block()
        if (
            rows.n_rows >= _FEWEST_HELD_OUT
            and rows.weights_or_ones().sum() < weight * (1 + share) / 2
        ):
            return rows, numbers
    return sample_by_weight(data, most, weight, seed), np.empty(0, np.int64)


class _Shards(NamedTuple):
    number: int


def plan_rounds(
    data: Dataset, held_out: Vector, batch_size: int, shapes: Shapes, n_shards: int | None
) -> Rounds:
    """The rounds for this many shards, or for as many as the threads and the rows make useful."""
    worthwhile = int(np.clip(data.n_rows // (_SHARD_BATCHES * batch_size), 1, _MOST_SHARDS))
    count = min(n_shards or min(n_threads(), worthwhile), data.n_rows)
    # As the state of a loop, the number is kept by a fit that resumes on other workers.
    kept = iterate("shards", _Shards, lambda: _Shards(count), lambda state: state, max_iter=0)
    return Rounds.of(data, held_out, batch_size, _n_weights(shapes), kept.state.number)


def shard_bytes(data: Dataset, rounds: Rounds, feed: Feed, shapes: Shapes) -> int:
    """The memory of one shard's task. A network that is too large for the limit is refused."""
    sizes = [4 * math.prod(map(filled_width, shape)) for shape in shapes.values()]
    units = sum(filled_width(shape[0]) for shape in shapes.values() if len(shape) == 1)
    rows = 2 * int(rounds.epochs.portion_rows * data.layout.row_bytes) + 3 * feed.stack_bytes
    nbytes = _SHARD_COPIES * sum(sizes) + 3 * 4 * feed.batch_size * units + rows
    require_memory(
        nbytes + (7 + 3 * rounds.n_shards) * sum(sizes),
        f"Training a network of {_n_weights(shapes):,} weights",
        "Lower hidden_layer_sizes, n_components, batch_size or n_shards, or use fewer columns",
    )
    return nbytes


def _n_weights(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))
