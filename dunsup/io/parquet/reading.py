"""Parquet files as pieces."""

from __future__ import annotations

import datetime
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dunsup.engine import Block, memory_limit
from dunsup.engine.block import RowNumbers
from dunsup.engine.inputs import TEXT_GROWTH
from dunsup.io.columns import (
    Column,
    Columns,
    ReadOptions,
    Selection,
    require_distinct,
    require_in_all,
)
from dunsup.io.files import File
from dunsup.io.format import Piece, row_bytes
from dunsup.io.parquet import conditions, lists, partitions
from dunsup.io.parquet.conditions import Bounds, Condition
from dunsup.io.parquet.decoding import Groups, opened
from dunsup.io.spelling import spelling
from dunsup.io.tables import SomeRows, block_of_table, columns_of, matrix_of
from dunsup.numerics.arrays import Matrix

# What a decoder holds of each column: a page as stored and as decoded, and a dictionary.
_DECODER_BYTES = 3 * 2**20
# The share of the memory limit that the decoders of one stream may have.
_DECODER_SHARE = 1 / 8
# Decoding lists holds two levels of 16 bits for each entry, in buffers that grow by doubling.
_LIST_ENTRY_BYTES = 16
_JUDGED_LISTS, _JUDGED_BATCHES = 64, 256
_BOUNDED = (int, float, str, datetime.date)

_log = logging.getLogger(__name__)


class _Recipe(NamedTuple):
    """How a block is made of a file's stored columns."""

    selection: Selection
    lengths: Mapping[str, int]
    """Those of the lists that hold features."""
    keys: Mapping[str, pa.Scalar]
    where: Condition | None
    counters: Mapping[str, range]


class ParquetInput:
    """One Parquet file."""

    named, flat = True, False

    def __init__(self, file: File, keys: Mapping[str, pa.Scalar], where: Condition | None) -> None:
        self.file, self.counted = file, where is None
        with opened(file) as reader:
            schema, metadata = reader.schema_arrow, reader.metadata
            vectors = [field for field in schema if lists.holds_numbers(field.type)]
            self._lengths = {field.name: _list_length(reader, field) for field in vectors}
        self._groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self._leaves = {metadata.schema.column(i).path: i for i in range(metadata.num_columns)}
        for path, leaf in list(self._leaves.items()):
            if (name := path.rsplit(".", 2)[0]) in self._lengths:
                self._leaves[name] = leaf
        self._keys = {name: key for name, key in keys.items() if name not in schema.names}
        for name, key in self._keys.items():
            schema = schema.append(pa.field(name, key.type))
        self._counters = _counters(schema, metadata.num_rows)
        for name in self._counters:
            schema = schema.append(pa.field(name, pa.int64(), nullable=False))
        columns = self._columns(schema)
        columns |= {name: columns[name]._replace(aside="index") for name in self._counters}
        columns |= {name: columns[name]._replace(aside="partition key") for name in keys}
        self.columns: Columns = columns
        self._where = where and where.typed(partial(self._field, schema))
        self.wanted = [
            index
            for index, group in enumerate(self._groups)
            if self._where is None or self._where.may_hold(self._bounds(group))
        ]
        """The row groups that may have a row that is asked for."""

    def nbytes(self, selection: Selection) -> int:
        return sum(self._sizes(selection).values())

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        room = int(memory_limit() * _DECODER_SHARE)
        tested = [test.name for test in self._where.tests()] if self._where else []
        needed = dict.fromkeys(self.columns[n].within or n for n in [*selection.needed, *tested])
        names = [name for name in needed if name not in self._keys and name not in self._counters]
        lengths = {name: self._lengths[name] for name in names if name in self._lengths}
        recipe = _Recipe(selection, lengths, self._keys, self._where, self._counters)
        firsts = [0, *accumulate(group.num_rows for group in self._groups)]
        for indices, nbytes in self._runs(selection, block_bytes):
            n_rows = firsts[indices.stop] - firsts[indices.start]
            # A group somewhat above the size is not worth the stream that dividing it takes.
            count = 1 if nbytes <= 2 * block_bytes else -(-nbytes // block_bytes)
            decoder_bytes = min(_DECODER_BYTES, 1 + 2 * nbytes // max(1, len(names)))
            band = min(len(names), max(1, room // decoder_bytes))
            batch_rows = -(-n_rows // count)
            scratch = band * decoder_bytes + _LIST_ENTRY_BYTES * batch_rows * sum(lengths.values())
            groups = Groups(self.file, indices, names, n_rows, batch_rows, band, uuid.uuid4().hex)
            for index, start in enumerate(range(0, n_rows, max(1, batch_rows))):
                rows = min(batch_rows, n_rows - start)
                load = partial(_load, groups, recipe, index, firsts[indices.start] + start)
                yield Piece(load, rows, nbytes * rows // n_rows, scratch)

    def _columns(self, schema: pa.Schema) -> dict[str, Column]:
        # Floats hold gaps as they are, so their statistics are not worth a look.
        others = [field.name for field in schema if not pa.types.is_floating(field.type)]
        gapless = {name for name in others if self._has_nulls_in_share(name, 0)}
        columns: list[tuple[str, Column]] = []
        n_rows = sum(group.num_rows for group in self._groups)
        for name, column in columns_of(self.file.name, schema, gapless).items():
            if length := self._lengths.get(name):
                kind = schema.field(name).type
                columns += lists.entries(name, length, kind, name not in gapless).items()
            elif name in self._lengths:
                columns.append((name, column._replace(aside="lists of unequal lengths")))
            elif not column.aside and n_rows and self._has_nulls_in_share(name, 1):
                columns.append((name, column._replace(aside="empty")))
            else:
                columns.append((name, column))
        require_distinct(self.file.name, [name for name, _ in columns])
        return dict(columns)

    def _field(self, schema: pa.Schema, name: str) -> pa.Field:
        """The column that a condition names."""
        if name not in schema.names:
            name = {spelling(known): known for known in schema.names}.get(spelling(name), name)
        require_in_all({self.file.name: self.columns}, [name], " It is named in --where.")
        if self.columns[name].id_type is None:
            raise ValueError(f'--where cannot test "{name}", which is or stands in a list.')
        return schema.field(name)

    def _bounds(self, group: Any) -> Bounds:
        assert self._where is not None
        bounds = {name: (key.as_py(), key.as_py()) for name, key in self._keys.items()}
        for test in self._where.tests():
            if test.value is None or test.name not in self._leaves:
                continue
            found, kind = group.column(self._leaves[test.name]).statistics, type(test.value.as_py())
            # Statistics do not give every type as its values are.
            is_known = found and found.has_min_max and type(found.min) is kind
            if is_known and kind in _BOUNDED and found.min <= found.max:
                bounds[test.name] = found.min, found.max
        return bounds

    def _runs(self, selection: Selection, block_bytes: int) -> Iterator[tuple[range, int]]:
        """Neighbouring row groups that fit a block together, and their size."""
        run, total = range(0), 0
        for index, nbytes in self._sizes(selection).items():
            if run and (index != run.stop or total + nbytes > block_bytes):
                yield run, total
                run, total = range(0), 0
            run, total = range(run.start if run else index, index + 1), total + nbytes
        if run:
            yield run, total

    def _sizes(self, selection: Selection) -> dict[int, int]:
        """The size of each wanted group once it is decoded."""
        leaves = [self._leaves[name] for name in selection.ids.names if name in self._leaves]
        sizes, of_row = {}, row_bytes(selection)
        for index in self.wanted:
            group = self._groups[index]
            stored_ids = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
            sizes[index] = max(group.num_rows * of_row, stored_ids)
            if selection.text in self._leaves:
                stored_text = group.column(self._leaves[selection.text]).total_uncompressed_size
                sizes[index] += TEXT_GROWTH * (stored_text + 8 * group.num_rows)
        return sizes

    def _has_nulls_in_share(self, name: str, share: int) -> bool:
        """Whether the statistics say that none of a column's values is null, or that all are."""
        if name not in self._leaves:
            return False
        chunks = (group.column(self._leaves[name]) for group in self._groups if group.num_rows)
        counts = ((chunk.statistics, share * chunk.num_values) for chunk in chunks)
        return all(s is not None and s.has_null_count and s.null_count == n for s, n in counts)


def open_files(files: Sequence[File], options: ReadOptions) -> list[ParquetInput]:
    """Read the footer of each file, but of those whose partition is not asked for."""
    where = None if options.where is None else conditions.parse(options.where)
    keyed = list(zip(files, partitions.keys_of(files), strict=True))
    wanted = [(file, keys) for file, keys in keyed if _may_hold(where, keys)]
    inputs = [ParquetInput(file, keys, where) for file, keys in wanted or keyed[:1]]
    if where is not None:
        inputs = [input for input in inputs if input.wanted]
        if not inputs:
            raise ValueError(f'The input has no rows where "{options.where}".')
        _log.info(
            "Reading rows where %s, in %s of %s files.",
            options.where,
            *(f"{len(found):,}" for found in (inputs, files)),
        )
    return inputs


def _may_hold(where: Condition | None, keys: Mapping[str, pa.Scalar]) -> bool:
    def field(name: str) -> pa.Field:
        return pa.field(name, keys[name].type if name in keys else pa.null())

    bounds = {name: (key.as_py(), key.as_py()) for name, key in keys.items()}
    return where is None or where.typed(field).may_hold(bounds)


def _counters(schema: pa.Schema, n_rows: int) -> dict[str, range]:
    """A named index of evenly spaced integers, of which pandas stores only the ends."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    found = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None
    }
    # The parts of a partitioned frame each carry the range of the whole.
    return {n: ids for n, ids in found.items() if len(ids) == n_rows and n not in schema.names}


def _list_length(reader: pq.ParquetFile, field: pa.Field) -> int:
    if isinstance(kind := lists.stored_type(field.type), pa.FixedSizeListType):
        return kind.list_size
    batches = reader.iter_batches(_JUDGED_LISTS, columns=[field.name], use_threads=False)
    lengths = (
        lists.usual_length(batch[0].cast(kind)) for batch in islice(batches, _JUDGED_BATCHES)
    )
    return next((length for length in lengths if length is not None), 0)


def _load(groups: Groups, recipe: _Recipe, index: int, first: int) -> Block:
    table = groups.table(index)
    origin: Any = RowNumbers(first, groups.file.name)
    for name, key in recipe.keys.items():
        if recipe.where is not None or name in recipe.selection.needed:
            table = table.append_column(name, pa.repeat(key, len(table)))
    for name, counter in recipe.counters.items():
        ids = counter[first : first + len(table)]
        table = table.append_column(name, pa.array(np.arange(ids.start, ids.stop, ids.step)))
    if recipe.where is not None:
        passes = recipe.where.holds(table)
        origin = SomeRows(origin, np.flatnonzero(passes.to_numpy()))
        table = table if len(origin.rows) == len(table) else table.filter(passes)
    values = _with_entries(table, recipe, origin) if recipe.lengths else None
    return block_of_table(table, recipe.selection, origin, values=values)


def _with_entries(table: pa.Table, recipe: _Recipe, origin: Any) -> Matrix:
    """The features, of which some or all are entries of lists."""
    features, dtype = recipe.selection.features, recipe.selection.dtype
    parts = [lists.matrix(table[name], name, n, origin) for name, n in recipe.lengths.items()]
    names = [f"{name}_{index}" for name, n in recipe.lengths.items() for index in range(n)]
    stored = set(table.column_names)
    if plain := [name for name in features if name in stored]:
        parts.append(matrix_of(table.select(plain), dtype, origin))
    values = (
        parts[0].astype(dtype, copy=False)
        if len(parts) == 1
        else np.hstack(parts, dtype=dtype, casting="unsafe")
    )
    if (*names, *plain) == features:
        return values
    positions = {name: index for index, name in enumerate([*names, *plain])}
    return values.take([positions[name] for name in features], axis=1)
