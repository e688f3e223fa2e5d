"""A pass over two data sets with the same rows, such as an input and its labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dunsup.engine.block import Block
from dunsup.engine.dataset import Dataset
from dunsup.engine.sources import Derived, Plan, Source
from dunsup.numerics.arrays import Rows


def sum_zipped(
    data: Dataset, other: Dataset, kernel: Callable[..., Any], *args: Any, **sizes: int
) -> Any:
    """As `data.sum`, with `kernel(block, values, *args)`: `other` has the same blocks of rows."""
    return _zipped(data, other).sum(_unzipped, kernel, *args, **sizes)  # type: ignore[arg-type]


def map_zipped(data: Dataset, other: Dataset, kernel: Callable[[Block, Any], Rows]) -> Dataset:
    """The rows with the values `kernel(block, values)`, which keep the schema, lazily."""
    return _zipped(data, other).map(partial(_replaced, kernel), data.schema)


def _zipped(data: Dataset, other: Dataset) -> Dataset:
    if list(data.lengths()) != list(other.lengths()):
        raise ValueError("The two inputs do not have the same rows.")
    return Dataset(_Zipped(data.source, other.source), data.schema)


@dataclass(eq=False)
class _Zipped(Derived):
    other: Source

    def recover(self) -> None:
        self.inner.recover()
        self.other.recover()

    def plan(self, *, use_cache: bool) -> Plan:
        plan, other = self.inner.plan(use_cache=use_cache), self.other.plan(use_cache=use_cache)
        parts = [
            part._replace(
                load=partial(_zip, part.load, load_other, len(part.needs)),
                needs=part.needs + beside.needs,
            )
            for part, beside, load_other in zip(
                plan.parts, other.parts, other.loaders(), strict=True
            )
        ]
        return plan._replace(
            parts=parts,
            graph=plan.graph | other.graph,
            task_bytes=plan.task_bytes + other.task_bytes,
        )


def _zip(
    load: Callable[..., Block], load_other: Callable[..., Block], n_needs: int, *needs: Any
) -> Block:
    return load(*needs[:n_needs])._replace(beside=load_other(*needs[n_needs:]).values)


def _unzipped(block: Block, kernel: Callable[..., Any], *args: Any) -> Any:
    return kernel(block, block.beside, *args)


def _replaced(kernel: Callable[[Block, Any], Rows], block: Block) -> Block:
    return block._replace(values=_unzipped(block, kernel), beside=None)
