"""Lists of numbers, such as embeddings. Entry 7 of `vector` is the feature `vector_7`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.io.columns import Column, Columns
from dunsup.numerics.arrays import Matrix

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def stored_type(kind: pa.DataType) -> pa.DataType:
    """The type that holds an extension type's values, such as the lists of a tensor."""
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether a type is a list of numbers."""
    if not isinstance(kind := stored_type(kind), _LISTS):
        return False
    return pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)


def usual_length(lists: pa.Array) -> int | None:
    """The length that most of some lists have: 0 if they have none, and None if all are null.

    Integers, such as tokens or tags, count as a vector only if all their lists are equally long.
    """
    if not (lengths := Counter(pc.list_value_length(lists).drop_null().to_pylist())):
        return None
    length, count = lengths.most_common(1)[0]
    share = 0.5 if pa.types.is_floating(lists.type.value_type) else 1
    return length if count >= share * lengths.total() else 0


@lru_cache(maxsize=8)
def entries(name: str, length: int, kind: pa.DataType, has_nulls: bool) -> Columns:
    """The columns that the entries of a column of lists are."""
    dtype = np.dtype(stored_type(kind).value_type.to_pandas_dtype())
    dtype = np.result_type(dtype, np.float32) if has_nulls and dtype.kind != "f" else dtype
    return {f"{name}_{index}": Column(dtype, None, within=name) for index in range(length)}


def matrix(lists: pa.ChunkedArray, name: str, length: int, origin: Callable[[int], str]) -> Matrix:
    """The lists as rows, not copied if they are in one piece. A null is a row of gaps."""
    whole = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    whole = whole.storage if isinstance(whole, pa.ExtensionArray) else whole
    lengths = pc.list_value_length(whole)
    if (row := pc.index(pc.not_equal(lengths, length), True).as_py()) >= 0:
        raise ValueError(
            f'{origin(row)}, column "{name}": the list has {lengths[row].as_py():,} numbers, and '
            f"the others have {length:,}. Mend it, or make it null and pass --missing drop."
        )
    values = whole.flatten().to_numpy(zero_copy_only=False).reshape(-1, length)
    if not whole.null_count:
        return values
    rows = np.full((len(whole), length), np.nan, np.result_type(values.dtype, np.float16))
    rows[whole.is_valid().to_numpy(zero_copy_only=False)] = values
    return rows
