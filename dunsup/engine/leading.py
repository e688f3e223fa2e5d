"""The first rows of a data set."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

from dunsup.engine.block import Block
from dunsup.engine.dataset import Dataset
from dunsup.engine.sources import Origin


def first_rows(data: Dataset, count: int) -> Dataset:
    """This many rows, without their ids, in the blocks that they had. The others are never read."""
    lengths = data.lengths()
    if not 0 < count <= sum(lengths):
        raise ValueError(f"Cannot take {count:,} rows of an input that has {sum(lengths):,}.")
    last = bisect_left(list(accumulate(lengths)), count)
    plan, rest = data.layout, count - sum(lengths[:last])
    cut = plan.parts[last]._replace(load=partial(_cut, plan.loaders()[last], rest))
    plan = plan._replace(
        parts=[*plan.parts[:last], cut], lengths=[*lengths[:last], rest], guessed_rows=None
    )
    return Dataset(Origin(plan), data.schema._replace(ids=None))


def _cut(load: Callable[..., Block], n_rows: int, *needs: Any) -> Block:
    block = load(*needs)
    weights = None if block.weights is None else block.weights[:n_rows]
    return Block(block.values[:n_rows], weights, origin=block.origin)
