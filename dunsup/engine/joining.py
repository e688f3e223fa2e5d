"""Fewer and larger blocks, for passes whose statistic is as large as a block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dunsup.engine import settings
from dunsup.engine.block import Block, join_blocks
from dunsup.engine.dataset import Dataset
from dunsup.engine.sources import Plan, Source


def in_blocks_of(data: Dataset, least_bytes: int) -> Dataset:
    """The rows in blocks of about this size or more, up to `dunsup.block-size`. Cache them.

    The blocks of an input that does not say how many rows it has are left as they are.
    """
    plan = data.layout
    n_blocks, size = len(plan.parts), max(1, plan.block_bytes)
    # A power of two keeps the usual numbers of cores evenly busy.
    n_groups = 2
    while 2 * n_groups * least_bytes <= n_blocks * size or (
        n_groups < n_blocks and -(-n_blocks // n_groups) * size > settings.block_size()
    ):
        n_groups *= 2
    if plan.lengths is None or plan.guessed_rows or 2 * n_groups > n_blocks:
        return data
    edges = (n_blocks * group // n_groups for group in range(n_groups + 1))
    return Dataset(_Joined(data.source, [range(*span) for span in pairwise(edges)]), data.schema)


@dataclass(eq=False)
class _Joined:
    inner: Source
    groups: Sequence[range]

    def plan(self, *, use_cache: bool) -> Plan:
        plan = self.inner.plan(use_cache=use_cache)
        lengths = [sum((plan.lengths or ())[group.start : group.stop]) for group in self.groups]
        nbytes = plan.block_bytes * max(map(len, self.groups))
        return plan._replace(
            parts=plan.grouped(self.groups, [_joined] * len(self.groups)),
            lengths=lengths,
            block_rows=max(lengths),
            block_bytes=nbytes,
            task_bytes=plan.task_bytes + 2 * nbytes,
            borrowed=False,
        )

    def record(self, lengths: Sequence[int]) -> None:
        pass

    def recover(self) -> None:
        self.inner.recover()


def _joined(blocks: Iterator[Block]) -> Block:
    return join_blocks(list(blocks))
