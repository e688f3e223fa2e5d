"""`Dataset`: rows in blocks, and the operations that methods are written in."""

from __future__ import annotations

import contextvars
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dunsup.engine import passes, progress, settings
from dunsup.engine.block import Block, Schema
from dunsup.engine.cache import Cache
from dunsup.engine.grid import Grid
from dunsup.engine.job import Probe
from dunsup.engine.ledger import LEDGER
from dunsup.engine.schedulers import Threads, current_scheduler, despite_restarts, process_limit
from dunsup.engine.slot import BlockLost, Slot
from dunsup.engine.sources import Mapped, Origin, Part, Plan, Source, Weighted
from dunsup.numerics.arrays import Array, Rows, dense, entries_of, float_type, stack, with_entries
from dunsup.storage.patience import patiently

Result = TypeVar("Result")

# Each task on a cluster would carry its own copy, and a vocabulary has up to millions.
_MOST_NAMES_SENT = 4096


class Hints:
    """A chain of passes, in which each may leave the next a hint beside every cached block."""

    def __init__(self) -> None:
        self._tag: str | None = None

    def next_tags(self) -> tuple[str | None, str]:
        """The tag of the last pass's hints, and a tag for those of the pass that starts now."""
        last, self._tag = self._tag, uuid.uuid4().hex
        return last, self._tag


@dataclass(frozen=True, eq=False, repr=False)
class _ManyNames:
    """Names for error messages, which stay in this process. Elsewhere, columns go by number."""

    names: Sequence[str] | Grid

    def __getitem__(self, column: int) -> str:
        return self.names[column]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


class Dataset:
    """Rows that are read or computed in blocks, when they are needed, with their ids.

    `dunsup.read` gives one, and so do `transform` and `predict` when they are given one.
    `numpy.asarray` computes it.

    Examples
    --------
    >>> import numpy as np
    >>> from dunsup.engine.inputs import as_dataset
    >>> data = as_dataset(np.eye(3)).cache()
    >>> data.n_rows, data.compute().shape
    (3, (3, 3))
    """

    def __init__(self, source: Source, schema: Schema) -> None:
        self.source, self.schema = source, schema

    @classmethod
    def from_loaders(
        cls,
        loaders: Sequence[Callable[[], Block]],
        schema: Schema,
        *,
        block_rows: int,
        block_bytes: int,
        lengths: Sequence[int] | None = None,
        probes: Sequence[Probe] = (),
    ) -> Dataset:
        """A data set with a picklable function for each block.

        `block_rows` and `block_bytes` are those of the largest decoded block, or estimates. A
        function is called again after an error of storage that may pass.
        """
        parts = [Part(partial(patiently, load)) for load in loaders]
        if not parts:
            parts, lengths = [Part(partial(_empty_block, schema))], [0]
        # Loading holds the stored bytes, the decoded ones and a tidy copy.
        plan = Plan(parts, {}, lengths, block_rows, block_bytes, 3 * block_bytes, probes=probes)
        return cls(Origin(plan), schema)

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns, if they have any."""
        return None if self.schema.names is None else list(self.schema.names)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.schema.n_columns

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self.schema.dtype

    @property
    def n_rows(self) -> int:
        """The number of rows. If no pass has counted them and the input does not say, one does."""
        return sum(self.lengths())

    def compute(self) -> Rows:
        """All values in memory, as a NumPy array or, if they are sparse, a CSR array."""
        plan = self.layout
        if self.schema.text:
            return np.concatenate(self.sum(_listed_text, allow_empty=True) or [np.empty(0, object)])
        if self.schema.sparse or plan.lengths is None or current_scheduler() != Threads():
            values = stack(self.sum(_listed_values, allow_empty=True) or [self.schema.no_rows()])
            return self.schema.worded(values if _is_writable(values) else values.copy())
        values = np.empty((sum(plan.lengths), *self.schema.row_shape), self.dtype)
        self.sum(_copy_into, values, allow_empty=True)
        return self.schema.worded(values)

    def to_dask(self) -> Any:
        """The values as a lazy Dask array, with a chunk for each block. It uses no cache."""
        from dunsup.engine.collections import to_array

        if self.schema.text:
            raise TypeError("These rows are text. Count their words with CountVectorizer first.")
        return to_array(self)

    def cache(self) -> Dataset:
        """The same rows, decoded once for all later passes and kept for as long as they are used.

        Blocks stay in memory up to `dunsup.memory-limit`, and go to disk beyond it.
        """
        return self if isinstance(self.source, Cache) else Dataset(Cache(self.source), self.schema)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.schema.sparse:
            raise TypeError("These rows are sparse. Call compute() to get them as a CSR array.")
        return np.asarray(self.compute(), dtype)

    def __repr__(self) -> str:
        plan = self.layout
        rows = "?" if plan.lengths is None else f"{sum(plan.lengths):,}"
        kind = f"sparse {self.dtype}" if self.schema.sparse else self.dtype
        ids = "" if self.schema.ids is None else f", ids {', '.join(self.schema.ids.names)}"
        columns = "documents" if self.schema.text else f"x {self.n_features:,} {kind}"
        return f"<Dataset of {rows} {columns} in {len(plan.parts)} blocks{ids}>"

    # What follows is for those who write methods.

    @property
    def layout(self) -> Plan:
        """The number, lengths and sizes of the blocks, as far as they are known."""
        return self.source.plan(use_cache=False)

    def lengths(self) -> Sequence[int]:
        """Each block's rows. After this call, every block that a kernel gets has its `start`."""
        if self.layout.lengths is None:
            self.sum(_nothing, allow_empty=True)
        return self.layout.lengths or ()

    def sum(
        self,
        kernel: Callable[..., Any],
        *args: Any,
        hints: Hints | None = None,
        finish: Callable[[Any], Any] | None = None,
        scratch: int = 0,
        statistic_bytes: int = 0,
        allow_empty: bool = False,
    ) -> Any:
        """One pass: `kernel(block, *args)` for each block, merged in a fixed order.

        Parameters
        ----------
        hints
            The kernel is then `kernel(block, hint, *args) -> (statistic, hint)`. It gets the hint
            that it left in the chain's last pass, or None, and gives the same statistic either way.
        finish
            A function of the merged statistic, which runs where that is.
        scratch, statistic_bytes
            The memory that the kernel needs beside the block, and the size of what it returns.
        allow_empty
            Whether to return None, and not to raise, if there are no rows.
        """
        # A second attempt has the same tags, and so takes no hint that the first one has left.
        tags = hints.next_tags() if hints else None
        work = partial(_summarize, kernel, args, _names_for_tasks(self.schema), tags)

        def attempt(plan: Plan) -> Any:
            plan = plan._replace(task_bytes=max(plan.task_bytes, plan.block_bytes + scratch))
            name = getattr(kernel, "__name__", "kernel").strip("_<>")
            last = finish and partial(_finish, finish)
            return passes.run_merged(plan, work, name, statistic_bytes, last)

        lengths, statistic = self.with_plan(attempt)
        self.source.record(lengths)
        if not allow_empty and not any(lengths):
            raise ValueError("The input has no rows.")
        return statistic

    def map(
        self, kernel: Callable[[Block], Rows | Block], schema: Schema, *, scratch: int = 0
    ) -> Dataset:
        """Lazily replace each block's values with `kernel(block)`, which `schema` describes.

        The ids and weights stay with their rows. A kernel that changes them returns a `Block`.
        """
        schema = schema._replace(ids=self.schema.ids, weighted=self.schema.weighted)
        return Dataset(_mapped(self.source, kernel, self.schema, schema, scratch), schema)

    def stream(self, kernel: Callable[[Block], Result]) -> Generator[Result, None, None]:
        """`kernel(block)` for each block that has rows, in order, with few in memory at once."""
        plan, scheduler = self.source.plan(use_cache=True), current_scheduler()
        work = partial(_summarize, kernel, (), _names_for_tasks(self.schema), None)
        # One window is being consumed while the next is computed.
        room = scheduler.memory_limit() // max(1, plan.task_bytes + 2 * plan.block_bytes)
        width, blocks = max(1, min(2 * scheduler.n_threads(), room)), range(len(plan.parts))
        context, lengths = contextvars.copy_context(), []
        with (
            LEDGER.set_aside(2 * width * plan.block_bytes, process_limit(settings.memory_limit())),
            ThreadPoolExecutor(1) as ahead,
            progress.stage("writing", "blocks", len(blocks)) as tick,
        ):

            def run(window: range) -> Any:
                nonlocal plan  # Making a plan for each window would take the square of the blocks.
                with suppress(BlockLost, CancelledError):
                    return passes.run_each(plan, work, window)
                plan, results = self.with_plan(
                    lambda new: (new, passes.run_each(new, work, window))
                )
                return results

            def start(first: int) -> Any:
                return ahead.submit(context.run, run, blocks[first : first + width])

            upcoming = start(0)
            for first in blocks[::width]:
                results = upcoming.result()
                upcoming = start(first + width) if first + width < len(blocks) else None
                for (n_rows,), result in results:
                    lengths.append(n_rows)
                    if n_rows:
                        yield result
                    if tick:
                        tick()
        self.source.record(lengths)

    def floats(self) -> Dataset:
        """The rows as float32 or float64, which is what kernels take."""
        return self._cast(float_type(self.dtype))

    @contextmanager
    def cached_floats(self) -> Iterator[Dataset]:
        """`floats()` for a fit of many passes: decoded once, and freed when the body ends."""
        if isinstance(self.source, Cache):
            yield self.floats()
            return
        if isinstance(self.source, Weighted) and isinstance(self.source.inner, Cache):
            cache = Cache(self.source.weights)
            rows = Dataset(Weighted(self.source.inner, cache), self.schema)
        else:
            # float16 is widened in each pass, to keep twice as many rows in memory.
            stored = self._cast(self.dtype if self.dtype == np.float16 else float_type(self.dtype))
            source = stored.source
            if (schema := stored.schema._replace(ids=None)) != stored.schema:
                source = _mapped(source, _values, stored.schema, schema, 0)
            rows = Dataset(cache := Cache(source), schema)
        try:
            yield rows.floats()
        finally:
            cache.release()

    def select(self, names: Sequence[str]) -> Dataset:
        """The columns of these names, in this order."""
        positions = {name: index for index, name in enumerate(self.schema.names or ())}
        if missing := [name for name in names if name not in positions]:
            listed = ", ".join(f'"{name}"' for name in missing[:10])
            raise ValueError(f"The input lacks {len(missing):,} of the model's columns: {listed}.")
        schema = Schema((len(names),), self.dtype, tuple(names), self.schema.sparse)
        return self.map(partial(_columns, [positions[name] for name in names]), schema)

    def _cast(self, dtype: np.dtype[Any]) -> Dataset:
        if dtype == self.dtype:
            return self
        schema = self.schema._replace(dtype=dtype, column_dtypes=None)
        return self.map(partial(_cast, dtype), schema)

    def with_plan(self, attempt: Callable[[Plan], Result]) -> Result:
        """`attempt(plan)`, again with a new plan for as long as it meets a lost block."""
        while True:
            try:
                with current_scheduler().waiting():
                    return despite_restarts(lambda: attempt(self.source.plan(use_cache=True)))
            except BlockLost:
                self.source.recover()


def _names_for_tasks(schema: Schema) -> Any:
    if not schema.names and schema.grid:
        return _ManyNames(schema.grid) if schema.grid.size > _MOST_NAMES_SENT else schema.grid
    names = schema.names
    return _ManyNames(names) if names and len(names) > _MOST_NAMES_SENT else names


def _mapped(source: Source, kernel: Any, before: Schema, after: Schema, scratch: int) -> Mapped:
    before = before._replace(names=_names_for_tasks(before), grid=None)
    return Mapped(source, kernel, before, after._replace(names=None, grid=None), scratch)


def _summarize(
    kernel: Callable[..., Any],
    args: tuple[Any, ...],
    names: Sequence[str] | None,
    tags: tuple[str | None, str] | None,
    load: Callable[[], Block],
    slot: Slot | None,
) -> tuple[list[int], Any]:
    block = load()
    if block.n_rows == 0:
        return [0], None
    if tags is None:
        return [block.n_rows], block.call(names, kernel, block, *args)
    hint = slot.take_hint(tags[0]) if slot else None
    statistic, hint = block.call(names, kernel, block, hint, *args)
    if slot and hint is not None:
        slot.leave_hint(tags[1], hint)
    return [block.n_rows], statistic


def _finish(finish: Callable[[Any], Any], merged: tuple[list[int], Any]) -> tuple[list[int], Any]:
    lengths, statistic = merged
    return lengths, finish(statistic) if any(lengths) else None


def _empty_block(schema: Schema) -> Block:
    return Block(schema.no_rows(), ids=None if schema.ids is None else schema.ids.empty_table())


def _nothing(block: Block) -> None:
    return None


def _values(block: Block) -> Rows:
    return block.values


def _listed_values(block: Block) -> list[Rows]:
    return [block.values]


def _listed_text(block: Block) -> list[Array]:
    return [np.asarray(block.text, object)]


def _is_writable(values: Rows) -> bool:
    return entries_of(values).flags.writeable


def _copy_into(block: Block, values: Array) -> None:
    values[block.start : block.start + block.n_rows] = dense(block.values)


def _cast(dtype: np.dtype[Any], block: Block) -> Rows:
    return with_entries(block.values, entries_of(block.values).astype(dtype))


def _columns(positions: list[int], block: Block) -> Rows:
    return block.values[:, positions]
