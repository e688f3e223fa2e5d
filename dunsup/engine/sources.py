"""Where a data set's blocks come from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, pairwise, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from dunsup.engine.block import Block, Schema
from dunsup.engine.job import Graph, Probe
from dunsup.numerics.arrays import BadValue, Rows, canonical, dense, read_only


class Part(NamedTuple):
    """How a task gets one block: `load(*needs)`."""

    load: Callable[..., Block]
    needs: tuple[Any, ...] = ()
    """Plain values, futures, or references to keys of the plan's graph."""
    slot: Any = None
    """The block's slot in a cache, or a future of it."""
    home: str | None = None
    """The worker that has the slot."""


class Plan(NamedTuple):
    """How one pass gets its blocks, and what that costs. Sizes may be estimates."""

    parts: Sequence[Part]
    graph: Graph
    lengths: Sequence[int] | None
    block_rows: int
    """The rows of the longest block."""
    block_bytes: int
    """The size of the largest block."""
    task_bytes: int
    """The memory that a task needs to get a block."""
    reads: bool = True
    """Whether the blocks have to be read or made, and are not at hand."""
    borrowed: bool = False
    """Whether the values are views of an array of the caller's."""
    guessed_rows: int | None = None
    """All rows, as guessed for an input that does not say. No pass changes this."""
    probes: Sequence[Probe] = ()
    """Files of the input, by which to tell whether a worker can read it."""

    @property
    def row_bytes(self) -> float:
        """The size of a row."""
        return max(1, self.block_bytes / max(1, self.block_rows))

    @property
    def nominal_rows(self) -> int:
        """About the number of rows, for choices that must be the same before and after a pass."""
        return self.guessed_rows or sum(self.lengths or [len(self.parts) * self.block_rows])

    def measured(self, lengths: Sequence[int]) -> Plan:
        """The plan with its lengths, and with larger sizes if the estimate of those was low."""
        growth = max(1, max(lengths) / max(1, self.block_rows))
        sizes = self.block_rows, self.block_bytes, self.task_bytes
        rows, nbytes, task_bytes = (round(size * growth) for size in sizes)
        return self._replace(
            guessed_rows=self.nominal_rows,
            lengths=lengths,
            block_rows=rows,
            block_bytes=nbytes,
            task_bytes=task_bytes,
        )

    def loaders(self, blocks: range | None = None) -> list[Callable[..., Block]]:
        """For each part, or these, a function of its needs that gives the block for a kernel."""
        blocks = blocks or range(len(self.parts))
        starts: Iterator[int] = repeat(-1)
        if self.lengths is not None:
            before = sum(self.lengths[: blocks.start])
            starts = accumulate(self.lengths[blocks.start : blocks.stop], initial=before)
        return [partial(_load, self.parts[block].load, next(starts)) for block in blocks]

    def grouped(
        self, groups: Sequence[range], functions: Sequence[Callable[[Iterator[Block]], Any]]
    ) -> list[Part]:
        """For each group of blocks, a part that hands them to its function one at a time."""
        loaders, parts = self.loaders(), []
        for group, function in zip(groups, functions, strict=True):
            needs = [self.parts[block].needs for block in group]
            load = partial(
                _hand_over, function, loaders[group.start : group.stop], list(map(len, needs))
            )
            parts.append(Part(load, tuple(chain(*needs))))
        return parts


def _hand_over(
    function: Callable[[Iterator[Block]], Any],
    loaders: Sequence[Callable[..., Block]],
    n_needs: Sequence[int],
    *needs: Any,
) -> Any:
    spans = pairwise(accumulate(n_needs, initial=0))
    return function(load(*needs[a:b]) for load, (a, b) in zip(loaders, spans, strict=True))


def _load(load: Callable[..., Block], start: int, *needs: Any) -> Block:
    block = load(*needs)
    return block._replace(values=canonical(block.values), start=start)


class Source(Protocol):
    """Makes the plan of each pass."""

    def plan(self, *, use_cache: bool) -> Plan:
        """The plan. One that uses no cache holds on any scheduler and at any later time."""

    def record(self, lengths: Sequence[int]) -> None:
        """Take note of the blocks' lengths, which a pass has found."""

    def recover(self) -> None:
        """Take note that a pass has met a block that a cache has lost."""


@dataclass(eq=False)
class Origin:
    """The input itself."""

    fixed: Plan

    def plan(self, *, use_cache: bool) -> Plan:
        return self.fixed

    def record(self, lengths: Sequence[int]) -> None:
        if self.fixed.lengths is None:
            self.fixed = self.fixed.measured(lengths)
        elif list(self.fixed.lengths) != list(lengths):
            raise ValueError("The input's rows are not those it had when it was opened.")

    def recover(self) -> None:
        pass


@dataclass(eq=False)
class Derived:
    """A source that stands on another, and has its lengths."""

    inner: Source

    def record(self, lengths: Sequence[int]) -> None:
        self.inner.record(lengths)

    def recover(self) -> None:
        self.inner.recover()


@dataclass(eq=False)
class Mapped(Derived):
    """A kernel's result for each block of another source."""

    kernel: Callable[[Block], Rows | Block]
    before: Schema
    after: Schema
    scratch: int

    def plan(self, *, use_cache: bool) -> Plan:
        plan = self.inner.plan(use_cache=use_cache)
        step = partial(_map, self.kernel, self.before.names, self.after)
        parts = [
            part._replace(load=partial(step, load))
            for part, load in zip(plan.parts, plan.loaders(), strict=True)
        ]
        nbytes = plan.block_rows * self.after.row_bytes
        if self.after.sparse and self.before.sparse:
            growth = (self.after.dtype.itemsize + 4) / (self.before.dtype.itemsize + 4)
            nbytes = int(plan.block_bytes * growth)
        # What was needed to get the block has been freed by the time that the kernel runs.
        task_bytes = max(plan.task_bytes, plan.block_bytes + nbytes + self.scratch)
        return plan._replace(parts=parts, block_bytes=nbytes, task_bytes=task_bytes, borrowed=False)


def _map(
    kernel: Callable[[Block], Rows | Block],
    names: Sequence[str] | None,
    schema: Schema,
    load: Callable[..., Block],
    *needs: Any,
) -> Block:
    block = load(*needs)
    result = block.call(names, kernel, block) if block.n_rows else schema.no_rows()
    block = result if isinstance(result, Block) else block._replace(values=result)
    return block._replace(ids=None) if schema.ids is None else block


@dataclass(eq=False)
class Weighted(Derived):
    """The blocks of one source, with those of another as their weights."""

    weights: Source

    def recover(self) -> None:
        self.inner.recover()
        self.weights.recover()

    def plan(self, *, use_cache: bool) -> Plan:
        plan, weights = self.inner.plan(use_cache=use_cache), self.weights.plan(use_cache=use_cache)
        parts = [
            part._replace(
                load=partial(_weigh, part.load, weight.load, len(part.needs)),
                needs=part.needs + weight.needs,
            )
            for part, weight in zip(plan.parts, weights.parts, strict=True)
        ]
        return plan._replace(
            parts=parts,
            graph=plan.graph | weights.graph,
            task_bytes=plan.task_bytes + 8 * plan.block_rows,
        )


def _weigh(
    load: Callable[..., Block], load_weights: Callable[..., Block], n_needs: int, *needs: Any
) -> Block:
    return with_weights(load(*needs[:n_needs]), dense(load_weights(*needs[n_needs:]).values))


def with_weights(block: Block, weights: Any) -> Block:
    """The block with these weights, which are checked."""
    if weights.size != block.n_rows:
        raise ValueError(f"A block of {block.n_rows:,} rows has {weights.size:,} sample weights.")
    weights = read_only(np.asarray(weights, np.float64).reshape(-1))
    block.call(None, _check_weights, weights)
    return block._replace(weights=weights)


def _check_weights(weights: Any) -> None:
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise BadValue(row, None, f"a weight must be finite and not negative, not {weights[row]}.")
