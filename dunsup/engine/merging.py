"""The fixed-order tree in which the blocks' statistics are merged."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from dask.task_spec import Task, TaskRef

from dunsup.engine.blas import one_blas_thread
from dunsup.engine.job import Graph


def merge(left: Any, right: Any) -> Any:
    """Merge two statistics, changing neither.

    None stands for no rows. A record with a `merge` method uses it, and other tuples are merged
    field by field. The rest is added, which joins lists in the order of the rows.
    """
    if left is None or right is None:
        return right if left is None else left
    if hasattr(left, "merge"):
        return left.merge(right)
    if isinstance(left, tuple):
        fields = map(merge, left, right)
        return left._make(fields) if hasattr(left, "_make") else tuple(fields)
    return left + right


class Forest(NamedTuple):
    """The statistics of any blocks, merged as far as the tree allows.

    So forests may be merged in any order and grouping, and the total has the same bits.
    """

    trees: dict[tuple[int, int], Any]
    """The statistic of each whole subtree, by its first block and its number of blocks."""

    @classmethod
    def of(cls, block: int, statistic: Any) -> Forest:
        return cls({(block, 1): statistic})

    def merge(self, other: Forest) -> Forest:
        trees = dict(self.trees)
        for (first, size), statistic in other.trees.items():
            while (sibling := (first ^ size, size)) in trees:
                pair = (trees.pop(sibling), statistic)
                statistic = merge(*pair) if first & size else merge(*pair[::-1])
                first, size = first & ~size, 2 * size
            trees[first, size] = statistic
        return Forest(trees)

    def total(self) -> Any:
        """The statistic of a forest that has all blocks."""
        total = None
        for place in sorted(self.trees, reverse=True):
            total = merge(self.trees[place], total)
        return total


def merge_tasks(name: str, keys: Sequence[Hashable], fan_in: int) -> tuple[Graph, Hashable]:
    """Tasks that merge the results of `keys`, and the key of the last.

    The merges form one binary tree whatever power of two `fan_in` is: it only says how large a
    subtree one task works through.
    """
    graph: Graph = {}
    while len(keys) > 1:
        groups = [keys[first : first + fan_in] for first in range(0, len(keys), fan_in)]
        keys = [(name, len(graph) + index) for index in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            graph[key] = Task(key, _merge_subtree, *map(TaskRef, group))
    return graph, keys[0]


@one_blas_thread()
def _merge_subtree(*statistics: Any) -> Any:
    while len(statistics) > 1:
        statistics = tuple(map(merge, statistics[::2], (*statistics[1::2], None)))
    return statistics[0]
